"""Opens a Parquet or CSV file as the table `raw`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from autopilot.clients import duck
from autopilot.model.errors import InputError
from autopilot.model.units import GIB

MAX_FILE_BYTES = 8 * GIB

# Enough to hold any title that stands above the header.
_HEAD_BYTES = 64 * 1024


def open_as_raw(connection: duck.Connection, path: Path, header_word: bytes) -> None:
    """A CSV's header is the first line with both this word and `timestamp`."""
    with path.open("rb") as file:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is over {MAX_FILE_BYTES // GIB} GiB. Split it by namespace.")
        head = file.read(_HEAD_BYTES)
    pattern = duck.literal_path(path)
    if head.startswith(b"PAR1"):
        connection.register("raw", connection.read_parquet(pattern, hive_partitioning=False))
        return
    lines = head.lower().splitlines()
    header = next((n for n, line in enumerate(lines) if b"timestamp" in line and header_word in line), 0)
    # As text, so that a stray value is reported instead of deciding its column's type.
    options = "header = true, all_varchar = true, null_padding = true, hive_partitioning = false"
    connection.execute(f"CREATE TABLE raw AS FROM read_csv(?, skip = ?, {options})", [pattern, header])


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except duckdb.Error as error:
        cause = " ".join(str(error).split("Possible")[0].split())[:300]
        raise InputError(
            f"{path} cannot be read as Parquet, or as UTF-8 CSV with one kind of line end: {cause}"
        ) from error
