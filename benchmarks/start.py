"""Times `autopilot --help` beside a bare Python start."""

import sys

from benchmarks import printing, timing
from benchmarks.printing import Ratio


def measure(folder, quick):
    repeats = 3 if quick else 21
    bare = timing.process(sys.executable, "-c", "pass", repeats=repeats)
    cost = timing.autopilot("--help", repeats=repeats)
    assert "Usage" in cost.output
    rows = [
        ("`python -c pass`", bare),
        ("`autopilot --help`", cost, Ratio(cost.seconds / bare.seconds, at_most=10)),
    ]
    rows.append(("`autopilot run --help`", timing.autopilot("run", "--help", repeats=repeats)))
    printing.ratios(f"Medians of {repeats}.", rows)
