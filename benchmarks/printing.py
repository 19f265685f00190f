"""The Markdown tables. A target that is missed is bold."""

import os
import platform
import re
from pathlib import Path
from typing import NamedTuple

from benchmarks.timing import Cost


class Ratio(NamedTuple):
    value: float
    #: As in "of a bare start", or "faster".
    meaning: str = ""
    at_most: float | None = None
    at_least: float | None = None

    def cells(self):
        text, target = f"{self.value:,.{2 if self.value < 10 else 0}f}x {self.meaning}".strip(), ""
        is_missed = False
        if self.at_most is not None:
            target, is_missed = f"at most {self.at_most:.3g}x", self.value > self.at_most
        elif self.at_least is not None:
            target, is_missed = f"at least {self.at_least:.3g}x", self.value < self.at_least
        return [f"**{text}**" if is_missed else text, target]


def hardware():
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    memory_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    print(
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory_bytes / 1e9:.0f} GB, {platform.system()}, Python {platform.python_version()}. "
        f"The load was {os.getloadavg()[0]:.1f} at the start.\n",
        flush=True,
    )


def table(caption, header, rows):
    lines = [f"| {' | '.join(map(str, cells))} |" for cells in (header, *rows)]
    print(caption, "", lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n", flush=True)


def ratios(caption, rows):
    """Each row is a name, a Cost, and perhaps a Ratio."""

    def cells(name, cost, ratio=None):
        spent = [duration(cost.seconds), duration(cost.cpu_seconds), size(cost.peak_bytes)]
        return [name, *spent, *(ratio.cells() if ratio else ["", ""])]

    table(caption, ["Work", "Time", "CPU", "Peak memory", "Ratio", "Target"], [cells(*row) for row in rows])


def growth(caption, unit, costs: dict[int, dict[str, Cost]], slack=1):
    """`costs` has the same works at a small and a large size. None may grow faster than its input."""
    small, large = sorted(costs)

    def cells(name):
        before, after = costs[small][name], costs[large][name]
        grown = Ratio(after.seconds / before.seconds, at_most=slack * large / small)
        times = map(duration, (before.seconds, after.seconds, after.cpu_seconds))
        return [name, *times, size(after.peak_bytes), *grown.cells()]

    header = ["Work", f"{small:,} {unit}", f"{large:,} {unit}", "Its CPU", "Its peak memory"]
    table(caption, [*header, "Growth", "Target"], map(cells, costs[large]))


def duration(seconds):
    if seconds is None:
        return ""
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.{1 if seconds < 100 else 0}f} s"


def size(n_bytes):
    return "" if n_bytes is None else f"{n_bytes / 1e6:,.0f} MB"
