"""Runs a user's own SQL."""

import difflib
import re

import duckdb
import pyarrow as pa

from autopilot.clients import duck
from autopilot.model.errors import InputError
from autopilot.warehouse import views
from autopilot.warehouse.base import Warehouse
from autopilot.warehouse.schema import Schema


def answer(warehouse: Warehouse, text: str) -> pa.Table:
    """The rows of a query, or of a view or a table that is named alone."""
    name = text.strip().lower()
    if not re.fullmatch(r"[\w-]+", name):
        return warehouse.query(text)
    if name in views.catalogue():
        rows = warehouse.query(f"SELECT * FROM {name}")
        # A view has no order of its own, and its first columns say what a row is about.
        return rows.sort_by([(column, "ascending") for column in rows.column_names])
    if name not in (tables := Schema().tables()):
        close = difflib.get_close_matches(name, [*views.catalogue(), *tables])
        hint = f"Did you mean {' or '.join(close)}?" if close else "`autopilot sql` lists the views."
        raise InputError(f"There is no view or table {name!r}. {hint}")
    return warehouse.query(f"SELECT * FROM {name}")


def on_duckdb(cursor: duck.Connection, sql: str) -> pa.Table:
    """The cursor holds the query's tables. The views that the query names are added to it."""
    try:
        statements = cursor.extract_statements(sql)
        if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
            raise InputError("Give exactly one SELECT statement. A query cannot change the warehouse.")
        for view in views.needed_by(sql):
            cursor.execute(f"CREATE OR REPLACE TEMP VIEW {view.name} AS {view.select}")
        return cursor.sql(sql).to_arrow_table()
    except duckdb.IOException:
        # The storage is at fault, and the warehouse knows where that is.
        raise
    except duckdb.Error as error:
        raise InputError(f"The query failed. {error}") from None
