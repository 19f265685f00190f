"""Runs the command line in real processes, forked from one that has only imported the libraries."""

import multiprocessing
import resource
import traceback
from contextlib import suppress

from autopilot.warehouse import delta
from tests.support.product import Result, invoke

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["autopilot.cli.commands", "autopilot.model.overrides", __name__])
CRASHED = 70
_SECONDS = 120


class Command:
    """One process. It stops before and after each warehouse commit, to ask what should go wrong."""

    def __init__(self, number, action, words):
        self.number, self.action = number, action
        self.result, self.was_killed = None, False
        self._pipe, self._its_pipe = _FORKS.Pipe()
        self._process = _FORKS.Process(target=_main, args=(self._its_pipe, [action, *map(str, words)]))

    def run(self, at_commit):
        self._process.start()
        self._its_pipe.close()
        try:
            with suppress(EOFError, ConnectionError):
                while self.result is None:
                    assert self._pipe.poll(_SECONDS), f"{self} hangs"
                    if isinstance(message := self._pipe.recv(), Result):
                        self.result = message
                    else:
                        at_commit(self, message)
        finally:
            self._process.kill()
            self._process.join()

    def go_on(self, trouble=None):
        """Before a commit, `trouble` is the bytes left on the disk. After one, it is whether to fail."""
        self._pipe.send(trouble)

    def is_busy_after(self, seconds):
        return not self._pipe.poll(seconds)

    def kill(self):
        self.was_killed = True
        self._process.kill()

    def __str__(self):
        return f"{self.action} #{self.number}"


def _main(pipe, words):
    write = delta.write_deltalake

    def ask(moment):
        pipe.send(moment)
        return pipe.recv()

    def commit(*arguments, **options):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        if room := ask("before commit"):
            # The kernel then cuts the data file short, as a full disk does.
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
        try:
            write(*arguments, **options)
        except Exception:
            ask("failed commit")
            raise
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        if ask("after commit"):
            raise OSError("the commit was not acknowledged")

    delta.write_deltalake = commit
    try:
        pipe.send(invoke(*words))
    except Exception:
        pipe.send(Result(CRASHED, "", traceback.format_exc()))
