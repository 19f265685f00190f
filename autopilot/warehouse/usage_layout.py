"""How usage lies in Delta's files, so that a shard reads little but its own rows.

Each hour's file holds the whole fleet. Left so, every shard would read all of the history, and a run's
cost would grow with the square of the fleet. So a day that has ended is rewritten, sorted by name.
"""

from collections import Counter
from datetime import timedelta
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import ColumnProperties, DeltaTable, WriterProperties

from autopilot.model.usage import SIGNALS
from autopilot.warehouse.base import Condition

_DAY = timedelta(days=1)

WRITER_PROPERTIES = WriterProperties(
    # A reader skips whole groups. This is an hour of 2,700 pods' containers, or a day of 110.
    max_row_group_size=32_768,
    compression="SNAPPY",
    # Measurements seldom repeat.
    column_properties={signal: ColumnProperties(dictionary_enabled=False) for signal in SIGNALS},
)


def scattered_days(usage: DeltaTable) -> list[list[Condition]]:
    """Each day of a source that lies in several files of a few hours, but for the source's last day."""
    files = pa.table(usage.get_add_actions(flatten=True)).to_pandas()
    if files.empty:
        return []
    first, last, source = files["min.window_start"], files["max.window_start"], files["min.source"]
    day = first.dt.floor("D")
    is_piece = (last - first < _DAY / 2) & (day < last.groupby(source).transform("max").dt.floor("D"))
    n_pieces = Counter(zip(source[is_piece], day[is_piece], strict=True))
    return [
        [("source", "=", name), ("window_start", ">=", start), ("window_start", "<", start + _DAY)]
        for (name, start), count in sorted(n_pieces.items())
        if count > 1
    ]


def by_name(rows: duckdb.DuckDBPyRelation, scratch: Path) -> pa.RecordBatchReader:
    """Through a file, since a large fleet's day does not fit in memory."""
    rows.order("namespace, kind, workload, container, pod, window_start").to_parquet(str(scratch / "day"))
    file = pq.ParquetFile(scratch / "day")
    return pa.RecordBatchReader.from_batches(file.schema_arrow, file.iter_batches())
