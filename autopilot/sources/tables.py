"""Opens a Parquet or CSV file as the view `raw`, whose rows can be traced to their lines."""

import csv
import gzip
import io
import itertools
import json
import os
import re
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NoReturn, TextIO

import duckdb

from autopilot.clients import duck
from autopilot.model.errors import InputError
from autopilot.model.units import GIB, MIB

MAX_FILE_BYTES = 8 * GIB
#: About what a Parquet file of that size holds.
MAX_PARQUET_ROWS = 1_000_000_000
#: Measurements pack far less well than this. It is not held against a file that unpacks to little.
MAX_PACKING_RATIO, _LITTLE_BYTES = 250, 64 * MIB

# Enough to hold any title that stands above the header.
_HEAD_CHARACTERS = 64 * 1024
_MAX_FOOTER_ROWS = 10
# Enough for a decimal comma in each amount.
_SPARE_COLUMNS = 8
_TOTAL = re.compile(r"(grand |sub)?(totals?|sum|summe|gesamt|average|mean)\b", re.IGNORECASE)


def plain(heading: str) -> str:
    """What is left of a heading without its letter case and the marks between its words."""
    return re.sub(r"[\s_.\-\ufeff\u200b]", "", heading.casefold())


def literal(text: str) -> str:
    return "('" + text.replace("'", "''").replace("\0", "' || chr(0) || '") + "')"


class Table:
    """`raw` has the columns `c0`, `c1` and so on, one for each of `headings`, and `row_number`."""

    def __init__(self, connection: duck.Connection, path: Path, wanted: Sequence[str]) -> None:
        """A CSV's header is the first line with the most of the `wanted` headings. The first is the time."""
        self.connection, self.path = connection, path
        #: Empty for Parquet.
        self.separator = ""
        with path.open("rb") as file:
            if path.stat().st_size > MAX_FILE_BYTES:
                raise InputError(f"{path} is over {MAX_FILE_BYTES // GIB} GiB. Split it by namespace.")
            self._magic = file.read(4)
        if self._magic == b"PK\x03\x04":
            raise InputError(f"{path} is a workbook or a ZIP archive. Save or unpack it as CSV.")
        if self._magic == b"PAR1":
            self._open_parquet()
        else:
            with tempfile.TemporaryDirectory() as folder:
                self._open_csv(wanted, Path(folder) / "copy.csv")

    def column(self, heading: str) -> str | None:
        found = [f"c{n}" for n, given in enumerate(self.headings) if plain(given) == plain(heading)]
        if len(found) > 1:
            raise InputError(f"{self.header_place} has {len(found)} columns {heading}. Remove or rename one.")
        return found[0] if found else None

    @property
    def header_place(self) -> str:
        return f"{self.path}, line {self._n_title_lines + 1}" if self.separator else str(self.path)

    def has(self, condition: str) -> bool:
        return bool(self.connection.execute(f"SELECT 1 FROM raw WHERE {condition} LIMIT 1").fetchall())

    def check(self, wrong: str, cause: str, value: str = "''") -> None:
        """Refuses the first row that is `wrong`. In the cause, `{}` stands for its `value`."""
        first = f"SELECT min(row_number), arg_min({value}, row_number) FROM raw WHERE {wrong}"
        row_number, shown = self.connection.execute(first).fetchall()[0]
        if row_number is not None:
            self.refuse(row_number, cause.replace("{}", repr(str(shown)[:60])))

    def refuse(self, row_number: int, cause: str) -> NoReturn:
        if not self.separator:
            raise InputError(f"{self.path}, row {row_number + 1}: {cause}")
        # DuckDB counts rows, which empty lines and line breaks in cells set apart from lines.
        line = next(itertools.islice(self._first_lines(strict=False), row_number + 1, None))
        raise InputError(f"{self.path}, line {line}: {cause}")

    def _first_lines(self, strict: bool) -> Iterator[int]:
        """The line on which each row starts, from the header on."""
        with self._text() as text:
            lines = itertools.islice(text, self._n_title_lines, None)
            reader = csv.reader(lines, delimiter=self.separator, quotechar=self._quote, strict=strict)
            line = self._n_title_lines + 1
            try:
                for row in reader:
                    if row:
                        yield line
                    line = self._n_title_lines + reader.line_num + 1
            except csv.Error as error:
                raise InputError(
                    f"{self.path}, line {line}: a quote is not closed, or is out of place ({error})."
                ) from None

    def _check_quotes(self) -> None:
        for _ in self._first_lines(strict=True):
            pass

    def _scan(self) -> tuple[int, bool]:
        """Refuses a file past the limits. Gives its number of lines, and whether it has quotes."""
        n_lines, has_quotes, last = 0, False, ""
        with self._text() as text:
            while chunk := text.read(MIB):
                # DuckDB can drop a very long line, and say nothing.
                if len(chunk) == MIB and "\n" not in chunk:
                    raise InputError(f"{self.path} has a line of over 1 MiB. Is it CSV?")
                # The descriptor's position is that in the file itself, beneath any unpacking.
                self._check_unpacked(text.buffer.tell(), os.lseek(text.fileno(), 0, os.SEEK_CUR))
                n_lines += chunk.count("\n")
                has_quotes, last = has_quotes or self._quote in chunk, chunk[-1]
        return n_lines + (last != "\n"), has_quotes

    def _check_unpacked(self, n_bytes: int, n_packed_bytes: int) -> None:
        if n_bytes > MAX_FILE_BYTES:
            raise InputError(
                f"{self.path} unpacks to over {MAX_FILE_BYTES // GIB} GiB. Split it by namespace."
            )
        if n_bytes > max(_LITTLE_BYTES, MAX_PACKING_RATIO * n_packed_bytes):
            raise InputError(
                f"{self.path} unpacks to over {MAX_PACKING_RATIO} times its size, which measurements do not. "
                "Look for repeated rows, or give it as plain CSV."
            )

    def _check_parquet_size(self) -> None:
        """By its footer, so that nothing is unpacked."""
        n_rows, n_bytes = self.connection.execute(
            """SELECT coalesce(sum(row_group_num_rows) FILTER (column_id = 0), 0),
                      coalesce(sum(total_uncompressed_size), 0) FROM parquet_metadata(?)""",
            [duck.literal_path(self.path)],
        ).fetchall()[0]
        if n_rows > MAX_PARQUET_ROWS:
            raise InputError(f"{self.path} has over {MAX_PARQUET_ROWS:,} rows. Split it by namespace.")
        # A run of equal rows takes no room even before it is compressed.
        self._check_unpacked(max(n_bytes, n_rows), self.path.stat().st_size)

    def _open_parquet(self) -> None:
        self._check_parquet_size()
        source = f"read_parquet({literal(duck.literal_path(self.path))}, hive_partitioning = false)"
        self.headings = [name for name, *_ in self.connection.execute(f"DESCRIBE FROM {source}").fetchall()]
        columns = ", ".join(f"#{n + 1} AS c{n}" for n in range(len(self.headings)))
        self.connection.execute(
            f"CREATE VIEW raw AS SELECT {columns}, file_row_number AS row_number FROM {source}"
        )

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        """Bytes that are not text become U+FFFD, which is refused only in a cell that is used."""
        with gzip.open(self.path) if self._magic.startswith(b"\x1f\x8b") else self.path.open("rb") as file:
            yield io.TextIOWrapper(file, json.detect_encoding(file.peek(4)[:4]), errors="replace")

    def _open_csv(self, wanted: Sequence[str], copy: Path) -> None:
        self._read_header(wanted, copy)
        time = self.column(wanted[0])
        if time is None or len(self.headings) == 1:
            # Whoever needs the missing column says so.
            return
        n_lines, has_quotes = self._scan()
        if self._n_title_lines or not self._loads_as_it_is():
            self._write_tidy(copy)
            try:
                # The parallel reader cannot pad rows when cells hold line breaks.
                self._load(copy, parallel=False)
            except duckdb.InvalidInputException:
                self._check_quotes()
                raise
        # DuckDB lets a quote that is never closed swallow the rest of the file, and says nothing.
        n_rows = self.connection.execute("SELECT count(*) FROM cells").fetchall()[0][0]
        if has_quotes and n_lines > self._n_title_lines + 1 + n_rows:
            self._check_quotes()
        self._leave_out_other_rows(time)
        self._check_widths()

    def _read_header(self, wanted: Sequence[str], copy: Path) -> None:
        with self._text() as text:
            lines = text.read(_HEAD_CHARACTERS).split("\n")
        scores = [
            (sum(plain(name) in plain(line) for name in wanted), len(re.findall(r"[,;|\t]", line)) > 1)
            for line in lines
        ]
        self._n_title_lines = scores.index(max(scores))
        header = lines[self._n_title_lines]
        # The header alone decides, since decimal commas and ragged rows mislead the sniffer.
        copy.write_text(header.replace(";\t", ";") + "\n", encoding="utf-8")
        sniff = "SELECT Delimiter, Quote FROM sniff_csv(?, header = false, comment = '')"
        found = self.connection.execute(sniff, [duck.literal_path(copy)]).fetchall() if header.strip() else []
        self.separator, quote = found[0] if found else (",", '"')
        self._quote = "'" if quote == "'" else '"'
        cells = csv.reader([header], delimiter=self.separator, quotechar=self._quote, skipinitialspace=True)
        self.headings = [heading.strip() for heading in next(cells)]
        while self.headings and not self.headings[-1]:
            self.headings.pop()
        self._n_spare = max(header.count(self.separator) + 1 - len(self.headings), 0) + _SPARE_COLUMNS

    def _loads_as_it_is(self) -> bool:
        if not self._magic.removeprefix(b"\xef\xbb\xbf").isascii() or b"\0" in self._magic:
            return False
        try:
            self._load(self.path, parallel=True)
        except duckdb.Error:
            return False
        return True

    def _write_tidy(self, copy: Path) -> None:
        """From the header on, unpacked, in UTF-8, and with one kind of line end."""
        with self._text() as text, copy.open("wb") as tidy:
            for _ in range(self._n_title_lines):
                text.readline()
            while chunk := text.read(MIB):
                tidy.write(chunk.encode())

    def _load(self, path: Path, parallel: bool) -> None:
        """As text, so that a stray value is reported instead of deciding its column's type.

        An empty cell is '' and one that a short row lacks is NULL. Spare columns catch long rows.
        """
        columns = {f"c{n}": "VARCHAR" for n in range(len(self.headings) + self._n_spare)}
        self.connection.execute(
            f"""CREATE TABLE cells AS FROM read_csv(
                    $path, delim = $separator, quote = $quote, escape = $quote, columns = {columns},
                    header = true, auto_detect = false, null_padding = true, nullstr = chr(1),
                    compression = 'none', hive_partitioning = false, parallel = {parallel})""",
            {"path": duck.literal_path(path), "separator": self.separator, "quote": self._quote},
        )

    def _leave_out_other_rows(self, time: str) -> None:
        """Empty rows, comments, repeats of the header, and the footer."""
        every_cell = ", ".join(f"c{n}" for n in range(len(self.headings) + self._n_spare))
        heading = literal(self.headings[int(time[1:])])
        self.connection.execute(
            f"""CREATE TABLE others AS SELECT rowid AS row_number FROM cells
                WHERE CASE WHEN regexp_matches({time}, '[0-9]') THEN c0 ^@ '# '
                           ELSE c0 ^@ '#' AND c1 IS NULL OR c0 ^@ '# ' OR contains({time}, {heading})
                                OR regexp_full_match(concat({every_cell}), '[-=+\\s\\pZ\\x1a]*') END"""
        )
        rows = "SELECT *, rowid AS row_number FROM cells"
        kept = f"{rows} WHERE rowid NOT IN (FROM others)"
        last = self.connection.execute(f"{kept} ORDER BY rowid DESC LIMIT {_MAX_FOOTER_ROWS}").fetchall()
        for *cells, row_number in last:
            if not _is_footer(cells, cells[int(time[1:])] or ""):
                break
            self.connection.execute("INSERT INTO others VALUES (?)", [row_number])
        has_others = self.connection.execute("FROM others LIMIT 1").fetchall()
        self.connection.execute(f"CREATE VIEW raw AS {kept if has_others else rows}")

    def _check_widths(self) -> None:
        n_headings = len(self.headings)
        spare = [f"c{n}" for n in range(n_headings, n_headings + self._n_spare)]
        short = f"c{n_headings - 1} IS NULL"
        self.check(short, f"the row has fewer fields than the header's {n_headings}. Is it cut short?")
        if self.has(f"{spare[0]} IS NOT NULL"):
            # A separator at the end of every row is harmless. On only some, it may have moved their cells.
            n_extra = " + ".join(f"({name} IS NOT NULL)::INTEGER" for name in spare)
            self.check(
                f"trim(concat({', '.join(spare)})) <> '' OR {n_extra} > (SELECT min({n_extra}) FROM raw)",
                f"the row has more fields than the header's {n_headings}. Look for a stray separator, "
                "such as a decimal comma without quotes.",
            )


def _is_footer(cells: Sequence[str | None], time: str) -> bool:
    """A total, or a note such as `(288 rows)`. A row with other separators is neither."""
    filled = [cell.strip() for cell in cells if cell and cell.strip()]
    if _TOTAL.match(filled[0] if filled else "") and not re.search(r"\d", time):
        return True
    is_words = len(filled) in (1, 2) and re.search(r"[^\W\d]{3}", filled[0])
    return bool(is_words) and len(re.findall(r"[,;|\t]", filled[0])) < 2


@contextmanager
def explained(path: Path) -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path} is a damaged gzip file: {error}.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (duckdb.Error, csv.Error) as error:
        cause = " ".join(str(error).split("Possible")[0].split())[:300]
        raise InputError(f"{path} cannot be read as Parquet or CSV: {cause}") from error
