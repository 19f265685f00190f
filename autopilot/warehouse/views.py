"""The audit views, which sql/views/ defines for both warehouses."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

import pyarrow as pa

from autopilot.model import shipped

_DEFINITION = re.compile(r"^-- (.+)\n(?:--.*\n)*CREATE VIEW (\w+) AS\n((?s:.+?));$", re.MULTILINE)


@dataclass(frozen=True)
class View:
    description: str
    name: str
    #: In DuckDB's dialect.
    select: str


@cache
def catalogue() -> dict[str, View]:
    """By name. Each uses only those before it."""
    texts = (
        path.read_text(encoding="utf-8") for path in sorted((shipped.folder("sql") / "views").glob("*.sql"))
    )
    return {found[2]: View(*found.groups()) for text in texts for found in _DEFINITION.finditer(text)}


def listing() -> pa.Table:
    return pa.Table.from_pylist([{"view": v.name, "holds": v.description} for v in catalogue().values()])


def needed_by(sql: str) -> list[View]:
    """In dependency order. A word that only looks like a view's name adds one that is never read."""
    words, needed = _words(sql), []
    for view in reversed(catalogue().values()):
        if view.name in words:
            needed.append(view)
            words |= _words(re.sub("--.*", "", view.select))
    return needed[::-1]


def tables_for(sql: str, tables: Collection[str]) -> Collection[str]:
    """Those that it or its views name. Otherwise all, for SHOW TABLES and for the hint at a misspelt name."""
    words = _words(sql).union(*(_words(re.sub("--.*", "", view.select)) for view in needed_by(sql)))
    return [table for table in tables if table in words] or tables


def for_bigquery(dataset: str) -> list[str]:
    """A CREATE OR REPLACE VIEW statement for each view in `project.dataset`, in dependency order."""
    import sqlglot
    from sqlglot import exp

    def in_dataset(name: str) -> exp.Table:
        return exp.Table(this=exp.to_identifier(f"{dataset}.{name}", quoted=True))

    statements = []
    for view in catalogue().values():
        select = sqlglot.parse_one(view.select, read="duckdb")
        own_names = {cte.alias for cte in select.find_all(exp.CTE)}
        for table in list(select.find_all(exp.Table)):
            if table.name not in own_names:
                table.set("this", in_dataset(table.name).this)
        # No view depends on where nulls sort, and BigQuery refuses NULLS LAST in some windows.
        for order in select.find_all(exp.Ordered):
            order.set("nulls_first", not order.args.get("desc"))
        text = select.sql("bigquery", pretty=True, comments=False, unsupported_level=sqlglot.ErrorLevel.RAISE)
        statements.append(f"CREATE OR REPLACE VIEW {in_dataset(view.name).sql('bigquery')} AS\n{text}")
    return statements


def _words(sql: str) -> set[str]:
    return set(re.findall(r"\w+", sql.lower()))
