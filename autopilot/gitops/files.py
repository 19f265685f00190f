"""The files of a folder or a branch, with the edits that are drafted for them."""

from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager

from autopilot.gitops.documents import Document
from autopilot.model.errors import InputError
from autopilot.model.units import MIB

#: Above the 100 MiB at which GitHub refuses a file.
MAX_FILE_BYTES = 128 * MIB

#: Gives a file's text, or None if there is no such file.
Reader = Callable[[str], str | None]


class FileError(InputError):
    def __init__(self, file: str, cause: object) -> None:
        super().__init__(f"In {file}, {cause}")
        self.file = file


def check_size(file: str, n_bytes: int) -> None:
    if n_bytes > MAX_FILE_BYTES:
        raise InputError(f"{file} is over {MAX_FILE_BYTES // MIB} MiB. Split it.")


@contextmanager
def naming(file: str) -> Iterator[None]:
    try:
        yield
    except FileError:
        raise
    except InputError as error:
        raise FileError(file, error) from None


class Files:
    def __init__(self, read: Reader) -> None:
        self.read = read
        self._documents: dict[str, Document | InputError] = {}
        self._unedited: dict[str, str] = {}

    def document(self, file: str, blank: str | None = None) -> Document:
        """`blank` is the text to start from if the file does not exist."""
        if file not in self._documents:
            text = self.read(file)
            if (text := blank if text is None else text) is None:
                raise InputError(f"There is no file {file}. Create it, or correct git.targets in the config.")
            try:
                self._documents[file], self._unedited[file] = Document(text), text
            except InputError as error:
                self._documents[file] = FileError(file, error)
        if isinstance(found := self._documents[file], InputError):
            raise found
        return found

    def edited(self, but: Container[str]) -> dict[str, str]:
        texts = {}
        for file, unedited in self._unedited.items():
            with naming(file):
                if file not in but and (text := self.document(file).render()) != unedited:
                    texts[file] = text
        return texts
