"""The columns of the usage format as GoogleSQL, over a relation whose own columns are known."""

import difflib
from collections.abc import Mapping
from typing import Any

from autopilot.model.errors import InputError
from autopilot.model.mapping import REQUIRED_COLUMNS, Column, UsageColumns
from autopilot.sources import headings

NUMBER_TYPES = ("INT64", "FLOAT64", "NUMERIC", "BIGNUMERIC")
_NESTED_TYPES = ("STRUCT", "ARRAY")


class Expressions:
    """Only names that the relation has reach the SQL, and the user's values go into `parameters`."""

    def __init__(self, types: Mapping[str, str], mapping: UsageColumns, label: str) -> None:
        self._types, self._mapping, self._label = types, mapping, label
        self._spellings = {name.lower(): name for name in types}
        self.parameters: dict[str, Any] = {}

    def require_usage(self) -> None:
        if missing := [name for name in REQUIRED_COLUMNS if not self.has(name)]:
            raise InputError(
                f"{self._label} has no column {', '.join(missing)}. Say where each is under usage_columns, "
                f"or name a preset. It has {', '.join(self._types)[:300]}."
            )
        plain_columns = [name for name, sql_type in self._types.items() if sql_type not in _NESTED_TYPES]
        headings.refuse_ignored(self._label, plain_columns, self._mapping, self.has)

    def has(self, name: str) -> bool:
        return self._column(name) is not None

    def find(self, column: str) -> tuple[str, str]:
        """A column of the relation, quoted, and its type. A dot leads into a record."""
        if (name := self._spellings.get(column.strip().lower())) is None:
            close = difflib.get_close_matches(column, self._types, n=1)
            fix = f"Did you mean {close[0]}?" if close else f"It has {', '.join(self._types)[:300]}."
            raise InputError(f"{self._label} has no column {column!r}. {fix}")
        if self._types[name] in _NESTED_TYPES or {"`", "\\"} & set(name):
            raise InputError(f"{self._label}: {name} is no plain column. Give a query that flattens it.")
        return ".".join(f"`{part}`" for part in name.split(".")), self._types[name]

    def text(self, name: str) -> str:
        column = self._column(name)
        return f"NULLIF(TRIM(CAST({self._given(name, column) if column else 'NULL'} AS STRING)), '')"

    def amount(self, name: str) -> str:
        """In cores or bytes. NaN is unknown."""
        if (column := self._column(name)) is None:
            return "CAST(NULL AS FLOAT64)"
        amount = f"{_number(self._given(name, column))} * {column.factor(name)!r}"
        if column.times:
            amount += f" * {_number(self.find(column.times)[0])}"
        if column.per:
            amount += f" / NULLIF({_number(self.find(column.per)[0])}, 0)"
        return f"IF(IS_NAN({amount}), NULL, {amount})"

    @property
    def time_column(self) -> tuple[str, str]:
        return self.find(str(self._time.column))

    @property
    def seconds_per_unit(self) -> float:
        """Of a timestamp that is a number."""
        if self._time.unit is None:
            raise InputError(
                f"{self._label}: {self._time.column} holds numbers. Give usage_columns.timestamp a unit, "
                "such as seconds or microseconds since 1970."
            )
        return self._time.factor("timestamp")

    def moment(self) -> str:
        column, sql_type = self.time_column
        if sql_type in NUMBER_TYPES or self._time.unit:
            microseconds = f"ROUND({_number(column)} * {self.seconds_per_unit * 1e6!r})"
            return f"TIMESTAMP_MICROS(CAST({microseconds} AS INT64))"
        if sql_type == "TIMESTAMP":
            return column
        if self._mapping.time_zone == "UTC":
            return f"CAST({column} AS TIMESTAMP)"
        self.parameters["time_zone"] = self._mapping.time_zone
        return f"TIMESTAMP({column}, @time_zone)"

    @property
    def _time(self) -> Column:
        return self._mapping.timestamp or Column(column="timestamp")

    def _column(self, name: str) -> Column | None:
        return getattr(self._mapping, name) or (Column(column=name) if name in self._spellings else None)

    def _given(self, name: str, column: Column) -> str:
        if column.column:
            return self.find(column.column)[0]
        self.parameters[f"given_{name}"] = column.value
        return f"@given_{name}"


def _number(sql: str) -> str:
    return f"CAST({sql} AS FLOAT64)"
