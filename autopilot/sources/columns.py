"""Reads the columns of a usage file as their types, or names the value that cannot be read."""

from collections.abc import Sequence
from pathlib import Path

from autopilot.clients import duck
from autopilot.forecast.histograms import BUCKETS
from autopilot.model.errors import InputError
from autopilot.model.units import CPU, MEMORY, MIB

_MISSING = "('', 'na', 'n/a', 'nan', 'null', 'none', '-')"
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_DAY_FIRST = [date + time for date in ("%d/%m/%Y", "%d.%m.%Y", "%d-%m-%Y") for time in _TIMES]
_MONTH_FIRST = [date + time for date in ("%m/%d/%Y", "%m-%d-%Y") for time in _TIMES]


class TypedColumns:
    """Builds SQL expressions over the table `raw`, checking every value first."""

    def __init__(self, connection: duck.Connection, path: Path) -> None:
        self._connection, self._path = connection, path
        self._columns: dict[str, tuple[str, str]] = {}
        for name, sql_type, *_ in connection.execute("DESCRIBE raw").fetchall():
            plain_name = "_".join(name.lower().replace("-", " ").split())
            self._columns[plain_name] = ('"' + name.replace('"', '""') + '"', sql_type)

    @property
    def names(self) -> list[str]:
        return list(self._columns)

    def require(self, names: Sequence[str]) -> None:
        if len(self.names) == 1 and all(name in self.names[0] for name in names):
            raise InputError(
                f"{self._path} has rows with more fields than its header. Look for a stray separator, "
                "such as a decimal comma."
            )
        if missing := [name for name in names if name not in self.names]:
            raise InputError(
                f"{self._path} has no column {', '.join(missing)}. It needs {', '.join(names)}, "
                f"and has {', '.join(self.names)[:300]}."
            )

    def quoted(self, name: str) -> str:
        return self._columns[name][0]

    def text(self, name: str) -> str:
        return f"nullif(trim({self.quoted(name)}::VARCHAR), '')" if name in self._columns else "NULL::VARCHAR"

    def number(self, name: str) -> str:
        if name not in self._columns:
            return "NULL::DOUBLE"
        column, sql_type = self._columns[name]
        if sql_type == "VARCHAR":
            column = f"CASE WHEN lower(trim({column})) NOT IN {_MISSING} THEN trim({column}) END"
        else:
            column = f"nullif({column}::DOUBLE, 'NaN')"
        number = f"TRY_CAST({column} AS DOUBLE)"
        self._refuse(
            name, f"({column}) IS NOT NULL AND {number} IS NULL", "a plain number, like 0.25 or 1048576"
        )
        largest = BUCKETS[CPU if name.endswith("_cores") else MEMORY].edges[-1]
        self._refuse(
            name, f"{number} NOT BETWEEN 0 AND {largest}", f"between 0 and {largest:.4g}; check its unit"
        )
        if name.endswith("_bytes"):
            in_larger_units = f"{number} > 0 AND (SELECT max({number}) FROM raw) < {MIB}"
            self._refuse(name, in_larger_units, "in bytes, and no row reaches 1 MiB; check its unit")
        return number

    def timestamp(self, name: str) -> str:
        """A time with no zone is UTC."""
        column, sql_type = self._columns[name]
        if sql_type.startswith(("TIMESTAMP", "DATE")):
            return f"{column}::TIMESTAMPTZ"
        text = self.text(name)
        unix_time = f"TRY_CAST({text} AS DOUBLE)"
        # Seconds since 1970 have 10 digits from 2001 to 2286, and each finer unit has 3 more.
        from_unix = f"try(to_timestamp({unix_time} / 1000 ** floor((log10({unix_time}) - 9) / 3)))"
        # Bounding the digits keeps a date like 20270102150405 from passing for a Unix time.
        is_unix = f"{unix_time} >= 1e9 AND try(log10({unix_time})) % 3 < 0.6"
        year_first = f"regexp_matches({text}, '^[0-9]{{4}}[^0-9]')"
        spellings = {
            "iso": f"CASE WHEN {year_first} THEN TRY_CAST({text} AS TIMESTAMPTZ) END",
            "unix": f"CASE WHEN {is_unix} THEN {from_unix} END",
            "day first": f"try_strptime({text}, {_DAY_FIRST})::TIMESTAMPTZ",
            "month first": f"try_strptime({text}, {_MONTH_FIRST})::TIMESTAMPTZ",
        }
        unread = {
            key: f"{text} IS NOT NULL AND ({s} IS NULL OR year({s}) < 1990)" for key, s in spellings.items()
        }
        fitting = [key for key in spellings if self._first_value(name, unread[key]) is None]
        fix = "a time like 2027-01-02T15:04:05Z, spelled the same way in every row"
        if not fitting:
            self._refuse(name, unread["iso"], fix)
        if fitting == ["day first", "month first"]:
            differs = f"{spellings['day first']} <> {spellings['month first']}"
            self._refuse(name, differs, f"{fix}, since this could have the day or the month first")
        return spellings[fitting[0]]

    def _first_value(self, name: str, condition: str) -> str | None:
        found = self._connection.execute(
            f"SELECT {self.text(name)} FROM raw WHERE {condition} LIMIT 1"
        ).fetchall()
        return found[0][0] if found else None

    def _refuse(self, name: str, condition: str, expected: str) -> None:
        if (value := self._first_value(name, condition)) is not None:
            raise InputError(f"{self._path}: the column {name} holds {value[:60]!r}. It must be {expected}.")
