"""An in-memory DuckDB, for the queries that shape and read tables."""

import glob
from pathlib import Path

import duckdb

Connection = duckdb.DuckDBPyConnection


def connect() -> Connection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false")
    return connection


def literal_path(path: Path | str) -> str:
    """DuckDB's readers take patterns, so a name like `usage[1].csv` needs escaping."""
    return glob.escape(str(path))
