"""Runs Git in a clone, on objects and refs alone. The checkout, the index and HEAD stay as they are."""

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from autopilot.gitops import files
from autopilot.model.errors import InputError, ServerError
from autopilot.model.git import GitSettings

# Under a cluster's lease, which lasts 120 seconds.
TIMEOUT_SECONDS = 60
_URL = re.compile(r"\w+://\S+|[^\s@]+@[^\s:]+:\S+")
# A Git hook that calls Autopilot hands these down, and they would point at its repository.
_INHERITED = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_PLAIN_FILE = "100644"


class Clone:
    def __init__(self, path: Path, settings: GitSettings) -> None:
        self._path = path
        self._environment = {name: value for name, value in os.environ.items() if name not in _INHERITED} | {
            "GIT_TERMINAL_PROMPT": "0",
            # A folder that is no clone must not pass for the repository around it.
            "GIT_CEILING_DIRECTORIES": str(path.resolve().parent),
            **dict.fromkeys(("GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"), settings.author_name),
            **dict.fromkeys(("GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"), settings.author_email),
        }

    def run(
        self, *words: str, stdin: str = "", index: Path | None = None, no_means: int | None = None
    ) -> str:
        """Gives the output, or nothing if the exit code is `no_means`."""
        try:
            done = subprocess.run(
                ["git", "-C", str(self._path), *words],
                input=_encoded(stdin),
                capture_output=True,
                env=self._environment | ({"GIT_INDEX_FILE": str(index)} if index else {}),
                timeout=TIMEOUT_SECONDS,
            )
        except FileNotFoundError:
            raise ServerError("Git is not installed. Put version 2.38 or later on PATH.") from None
        except subprocess.TimeoutExpired:
            raise ServerError(
                f"git {words[0]} took over {TIMEOUT_SECONDS} seconds in {self._path}."
            ) from None
        if done.returncode not in (0, no_means):
            said = _URL.sub("the remote", " ".join(done.stderr.decode(errors="replace").split()))
            raise ServerError(f"git {words[0]} failed in {self._path}: {said[:500]}")
        return "" if done.returncode else done.stdout.decode(errors="surrogateescape")

    def commit_at(self, ref: str) -> str:
        return self.run("rev-parse", "--verify", "--quiet", f"{ref}^{{commit}}", no_means=1).strip()

    def commit(self, tree: str, parents: Sequence[str], message: str) -> str:
        options = [word for parent in parents if parent for word in ("-p", parent)]
        return self.run("commit-tree", tree, *options, stdin=message).strip()


class Tree:
    """The files of a commit or a tree. An empty name is the empty tree."""

    def __init__(self, clone: Clone, name: str) -> None:
        self._clone, self._name = clone, name
        self._entries = {}
        for line in clone.run("ls-tree", "-r", "-z", name).split("\0")[:-1] if name else ():
            head, _, file = line.partition("\t")
            self._entries[file] = head.split()

    def read(self, file: str) -> str | None:
        mode, kind, blob = self._entries.get(file, ("", "", ""))
        if mode == "120000":
            raise InputError(f"{file} is a symbolic link. Name the real file instead.")
        if kind != "blob":
            return None
        files.check_size(file, int(self._clone.run("cat-file", "-s", blob)))
        return self._clone.run("cat-file", "blob", blob)

    def with_texts(self, texts: Mapping[str, str | None]) -> str:
        """Stores a tree that differs in these files, and gives its name."""
        with tempfile.TemporaryDirectory() as scratch:
            index, copies = Path(scratch, "index"), [Path(scratch, str(n)) for n in range(len(texts))]
            for copy, text in zip(copies, texts.values(), strict=True):
                copy.write_bytes(_encoded(text or ""))
            listed = "".join(f"{copy}\n" for copy in copies)
            blobs = self._clone.run(
                "hash-object", "-w", "--no-filters", "--stdin-paths", stdin=listed
            ).split()
            entries = [
                f"{'0' if text is None else self._entries.get(file, [_PLAIN_FILE])[0]} {blob}\t{file}\0"
                for (file, text), blob in zip(texts.items(), blobs, strict=True)
            ]
            self._clone.run("read-tree", self._name or "--empty", index=index)
            self._clone.run("update-index", "-z", "--index-info", stdin="".join(entries), index=index)
            return self._clone.run("write-tree", index=index).strip()


def _encoded(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
