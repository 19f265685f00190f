"""A folder as the destination."""

import contextlib
import shutil
from collections.abc import Iterator
from pathlib import Path

from autopilot.gitops import drafting, files, locking
from autopilot.model.errors import InputError

_STATE = ".autopilot"
_RECEIPTS = f"{_STATE}/receipts.json"


class Folder:
    def __init__(self, path: Path, summary_file: str) -> None:
        self._path, self._summary_file = path, summary_file

    def __str__(self) -> str:
        return str(self._path)

    @classmethod
    def with_hidden_summary(cls, path: Path, name: str) -> "Folder":
        return cls(path, f"{_STATE}/{name}.md")

    @contextlib.contextmanager
    def turn(self, *, look_only: bool) -> Iterator[None]:
        if not look_only:
            self._path.mkdir(parents=True, exist_ok=True)
        with locking.held(self._path) if self._path.exists() else contextlib.nullcontext():
            yield

    def draft(self, request: drafting.Request) -> drafting.Draft:
        return drafting.draft(request, self.read, self.read(_RECEIPTS), may_create=True)

    def read(self, file: str) -> str | None:
        path = self._path / file
        # Only a kustomization's bases are named with `..`, and those are never written.
        if not file.startswith("..") and not path.resolve().is_relative_to(self._path.resolve()):
            raise InputError(f"{file} links to somewhere outside {self._path}. Name the real file instead.")
        if not path.is_file():
            return None
        files.check_size(file, path.stat().st_size)
        return path.read_bytes().decode(errors="surrogateescape")

    def save(self, draft: drafting.Draft, summary: str) -> str:
        # The receipts go first, so that no value is ever written without one.
        for file, text in {_RECEIPTS: draft.receipts, self._summary_file: summary, **draft.texts}.items():
            path = (self._path / file).resolve()
            if text is None:
                path.unlink()
                with contextlib.suppress(OSError):
                    path.parent.rmdir()
            else:
                _replace(path, text)
        return f"The summary is {self._path / self._summary_file}."


def _replace(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(".autopilot-partial")
    partial.unlink(missing_ok=True)
    partial.write_bytes(text.encode(errors="surrogateescape"))
    if path.exists():
        shutil.copymode(path, partial)
    partial.replace(path)
