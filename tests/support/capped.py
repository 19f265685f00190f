"""A process whose memory the kernel caps. One serves many tests, since its imports take a while."""

import multiprocessing
import re
import resource
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path

_NAMES = {}


def _start(imports, room_bytes):
    exec(imports, _NAMES)
    used_kib = re.search(r"VmData:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    resource.setrlimit(resource.RLIMIT_DATA, (1024 * int(used_kib) + room_bytes,) * 2)


def _evaluate(expression, names):
    eval(expression, _NAMES | names)


@contextmanager
def process(imports, room_bytes):
    """Gives a function that evaluates an expression there, and raises whatever that does."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _start, (imports, room_bytes)) as pool:
        yield lambda expression, **names: pool.submit(_evaluate, expression, names).result()
