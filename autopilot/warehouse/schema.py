"""The tables' shapes, which sql/tables.sql defines."""

from pathlib import Path
from typing import TypeAlias

import pandas as pd
import pyarrow as pa

from autopilot.clients import duck

#: Raise this with any change to sql/tables.sql, and ship a migration with it.
SCHEMA_VERSION = 1

Rows: TypeAlias = pd.DataFrame | pa.Table


class Schema:
    def __init__(self) -> None:
        self._empty_tables = duck.connect()
        self._empty_tables.execute(_definitions())

    def tables(self) -> list[str]:
        return [name for (name,) in self._empty_tables.execute("SHOW TABLES").fetchall()]

    def empty(self, table: str) -> pa.Table:
        return self._empty_tables.table(table).to_arrow_table()

    def conform(self, table: str, rows: Rows) -> pa.Table:
        """Gives rows the table's columns, types and defaults, and checks its constraints."""
        if not len(rows):
            return self.empty(table)
        with self._empty_tables.cursor() as cursor:
            cursor.register("incoming", rows)
            # Closing the cursor rolls this back.
            cursor.execute(f"BEGIN; INSERT INTO {table} BY NAME FROM incoming")
            return cursor.table(table).to_arrow_table()


def _definitions() -> str:
    package = Path(__file__).parents[1]
    # A wheel has sql/ inside the package, and a checkout has it next door.
    folder = package / "sql" if (package / "sql").is_dir() else package.parent / "sql"
    return (folder / "tables.sql").read_text(encoding="utf-8")
