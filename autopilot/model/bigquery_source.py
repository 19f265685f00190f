"""The table or query in BigQuery that usage comes from."""

import re
from typing import Annotated, Literal, Self

from pydantic import Field, field_validator, model_validator

from autopilot.model.settings import Settings, Word

# An older project's id starts with its domain, as in google.com:google-cluster-data.
_TABLE = re.compile(r"(?P<project>(?:[a-z0-9.-]+:)?[a-z][a-z0-9-]*)\.[A-Za-z0-9_]+\.\w[\w -]*")


class BigQuerySource(Settings):
    table: str | None = None
    """A table or a view, as `PROJECT.DATASET.TABLE`."""
    query: str | None = Field(default=None, min_length=1, repr=False)
    """One `SELECT`, instead of `table`. It may use `@since` and `@until`, the span being read."""
    preset: Annotated[Literal["cloud-monitoring", "clusterdata-2019"], Word] | None = None
    """A known layout, which needs no `usage_columns`."""
    partition_column: str | None = None
    """For a view or a query: the date or time that its table is partitioned by. A table's own is looked
    up."""
    late_hours: float | None = Field(default=None, ge=0, le=9600)
    """How far behind the newest row another may still arrive. By default 6, or the preset's."""
    n_jobs: int = Field(default=20, ge=1, le=100)
    """How many jobs of `clusterdata-2019` to read."""

    @field_validator("table")
    @classmethod
    def _full_name(cls, given: str) -> str:
        name = given.strip().replace("`", "")
        if not _TABLE.fullmatch(name):
            raise ValueError("give it as PROJECT.DATASET.TABLE, with no wildcard")
        return name

    @model_validator(mode="after")
    def _choices_agree(self) -> Self:
        if self.table and self.query:
            raise ValueError("give table or query, not both")
        if self.is_trace and (self.query or (self.table and not self.table.endswith(".instance_usage"))):
            raise ValueError("the preset clusterdata-2019 needs the table instance_usage of one cell")
        if "n_jobs" in self.model_fields_set and not self.is_trace:
            raise ValueError("only the preset clusterdata-2019 takes n_jobs")
        return self

    @property
    def is_trace(self) -> bool:
        """A finished record of machines that are gone, with no cluster behind it."""
        return self.preset == "clusterdata-2019"

    @property
    def project(self) -> str | None:
        """The table's, unless it is a public one, where nobody else may run queries."""
        found = None if self.is_trace else _TABLE.fullmatch(self.table or "")
        return found["project"] if found else None

    @property
    def label(self) -> str:
        """For messages. A query may hold a secret."""
        return self.table or "The query of usage_bigquery"
