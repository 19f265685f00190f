"""Times `autopilot --help` beside a bare Python start."""

import sys

from benchmarks import printing, timing
from benchmarks.printing import Ratio


def measure(folder, quick):
    repeats = 3 if quick else 21
    bare = timing.process(sys.executable, "-c", "pass", repeats=repeats)
    rows = [("`python -c pass`", bare)]
    for words in ("--help", "run --help"):
        cost = timing.autopilot(*words.split(), repeats=repeats)
        assert "Usage" in cost.output
        rows.append((f"`autopilot {words}`", cost, Ratio(cost.seconds / bare.seconds, at_most=10)))
    printing.ratios(f"Medians of {repeats}.", rows)
