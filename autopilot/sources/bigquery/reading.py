"""Reads windows of usage from BigQuery, in pieces that fit in memory."""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autopilot.clients.bigquery import BigQuery
from autopilot.model.bigquery_source import BigQuerySource
from autopilot.model.config import Config
from autopilot.model.errors import InputError
from autopilot.model.units import WINDOW_SECONDS
from autopilot.sources.bigquery.impossible import ImpossibleValues
from autopilot.sources.bigquery.relations import Relation
from autopilot.sources.bigquery.statements import Statements

# Smaller pieces would cost more, since each scans the whole of its partitions.
ROWS_PER_PIECE = 1_000_000
# Common exports have rows this long, which is not worth a warning in every plan.
NOTABLE_ROW_MINUTES = 15


@dataclass(frozen=True)
class Piece:
    windows: range
    last_partition: datetime | None = None


class Reader:
    def __init__(self, config: Config, source: BigQuerySource, only_cluster: str | None) -> None:
        if not (source.table or source.query):
            raise InputError("usage_bigquery names no table or query. Set one, or give --bigquery TABLE.")
        self._client, self._source = BigQuery(config.bigquery, source.project), source
        is_alone = len(config.clusters) == 1
        self._statements = Statements(
            Relation(self._client, source),
            source,
            config.usage_columns,
            default_cluster=config.clusters[0].name if is_alone else "",
            only_cluster=only_cluster,
            namespaces=config.namespaces,
        )
        if not (is_alone or self.has("cluster")):
            raise InputError(
                f"{source.label} has no column cluster, and the config names several clusters. "
                "Map one under usage_columns."
            )
        self._usual_gap_windows = 1
        self._n_unnamed = 0
        self.impossible = ImpossibleValues(source.label, self._statements.row_windows)

    def has(self, column: str) -> bool:
        return self._statements.columns.has(column)

    def last_window(self, windows: range) -> int | None:
        return self._client.query(*self._statements.last_window(windows))["n"][0].as_py()

    def clusters(self, windows: range) -> list[str]:
        return self._client.query(*self._statements.clusters(windows))["cluster"].to_pylist()

    def plan(self, windows: range) -> list[Piece]:
        """They follow one another from the first window to the last that has rows."""
        found = self._client.query(*self._statements.survey(windows))
        n, n_rows = found["n"].to_numpy(), found["n_rows"].to_numpy()
        if len(n) > 2:
            self._usual_gap_windows = int(np.median(np.diff(n)))
        number = (n_rows.cumsum() - n_rows) // ROWS_PER_PIECE
        pieces, start = [], windows.start
        for own in (number == value for value in np.unique(number)):
            stop = int(n[own][-1]) + 1
            pieces.append(Piece(range(start, stop), pc.max(found["last_partition"].filter(own)).as_py()))
            start = stop
        return pieces

    def rehearse(self, windows: range) -> None:
        """Raises what `fetch` would for bad SQL or a missing right. Nothing is read or billed."""
        self._client.columns_of(*self._statements.usage(windows, None))

    def fetch(self, piece: Piece) -> pa.Table:
        """Rows of the `usage` table, with the sizes that each states."""
        rows = self._client.query(*self._statements.usage(piece.windows, piece.last_partition))
        named = rows.filter(pc.not_equal(rows["workload"], ""))
        self._n_unnamed += len(rows) - len(named)
        return self.impossible.check(named)

    def warnings(self) -> list[str]:
        label, minutes = self._source.label, self._usual_gap_windows * WINDOW_SECONDS // 60
        row_minutes = self._statements.row_windows * WINDOW_SECONDS // 60
        warnings = self.impossible.warnings()
        if self._statements.scans_everything:
            warnings.append(f"{label} is not partitioned by time, so each run may be billed for all of it.")
        if minutes > row_minutes:
            warnings.append(
                f"{label} has rows only every {minutes} minutes. If each stands for that long, set "
                f"usage_columns.row_minutes: {minutes}."
            )
        if row_minutes > NOTABLE_ROW_MINUTES:
            warnings.append(f"CPU is sized from means over {row_minutes} minutes, which hide shorter bursts.")
        if self._n_unnamed:
            warnings.append(f"{self._n_unnamed:,} samples just read name no workload, and are left out.")
        return warnings
