"""Starts real servers on loopback, and stops them again."""

import itertools
import os
import random
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]


class MissingServerError(Exception):
    pass


def program(name):
    found = shutil.which(name, path=ROOT / ".servers" / "bin") or shutil.which(name)
    if not found:
        raise MissingServerError(f"{name} is not installed. Run scripts/install-servers, or put it on PATH.")
    return found


# Below the range that outgoing connections draw from, so that none takes a port before its server starts.
# Each pytest worker draws from ports of its own.
_WORKER = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw"))
_PORTS = itertools.cycle(random.sample(range(20_000 + _WORKER % 8, 32_000, 8), 1500))


def free_port():
    while True:
        with socket.socket() as probe, suppress(OSError):
            probe.bind(("127.0.0.1", next(_PORTS)))
            return probe.getsockname()[1]


def wait_for(check, what, seconds=60):
    """Returns the first true result. An exception counts as not yet."""
    deadline, problem = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if result := check():
                return result
        except Exception as error:
            problem = error
        time.sleep(0.1)
    raise TimeoutError(f"waited {seconds} s for {what}") from problem


@contextmanager
def running(name, folder, *arguments):
    with (folder / f"{name}.log").open("wb") as log:
        process = subprocess.Popen([program(name), *arguments], cwd=folder, stdout=log, stderr=log)
    try:
        yield process
    finally:
        # Their data is thrown away, so there is nothing to shut down gracefully.
        process.kill()
        process.wait()
