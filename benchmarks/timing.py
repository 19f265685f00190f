"""What a process or a call costs. With `repeats`, that is the cost of the run with the median time."""

import os
import re
import subprocess
import sys
import tempfile
import time
import traceback
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]

# Linux counts a parent's memory towards the peak of its child, so a small process stands between them.
_LAUNCHER = """
import os, sys, time
started = time.perf_counter()
_, status, used = os.wait4(os.posix_spawnp(sys.argv[2], sys.argv[2:], os.environ), 0)
with open(sys.argv[1], "w") as file:
    print(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024, file=file)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float | None = None
    peak_bytes: float | None = None
    #: What the process printed, or the call returned.
    output: Any = None


def process(*command, env=None, repeats=1, prepare=None):
    """`env` adds to the environment. `prepare` is called before each run, and is not timed."""
    env = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})

    def once():
        with tempfile.NamedTemporaryFile("r") as figures:
            launch = [sys.executable, "-I", "-S", "-c", _LAUNCHER, figures.name, *map(str, command)]
            ended = subprocess.run(launch, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True)
            if ended.returncode:
                raise RuntimeError(f"`{' '.join(map(str, command))}` failed:\n{ended.stderr[-3000:]}")
            return Cost(*map(float, figures.read().split()), ended.stdout)

    return median(once, repeats, prepare)


def autopilot(*words, **options):
    return process(Path(sys.executable).with_name("autopilot"), *words, **options)


def call(work, *arguments, repeats=1, prepare=None):
    """The peak is this whole process's, during the call."""

    def once():
        # This resets the peak.
        Path("/proc/self/clear_refs").write_text("5")
        started, cpu_started = time.perf_counter(), time.process_time()
        output = work(*arguments)
        seconds, cpu_seconds = time.perf_counter() - started, time.process_time() - cpu_started
        peak_kib = re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]
        return Cost(seconds, cpu_seconds, int(peak_kib) * 1024, output)

    return median(once, repeats, prepare)


def fork(work, *arguments):
    """Calls it in a fork, so that what it imports is forgotten."""
    started = time.perf_counter()
    if not (child := os.fork()):
        try:
            work(*arguments)
            os._exit(0)
        finally:
            traceback.print_exc()
            os._exit(1)
    _, status, used = os.wait4(child, 0)
    assert not status
    return Cost(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024)


def median(measure, repeats, prepare=None):
    costs = []
    for _ in range(repeats):
        if prepare:
            prepare()
        costs.append(measure())
    return sorted(costs, key=lambda cost: cost.seconds)[repeats // 2]
