"""The statements that read a span of windows from the user's table."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

from autopilot.model.bigquery_source import BigQuerySource
from autopilot.model.errors import InputError
from autopilot.model.inventory import CONTAINER_KEY
from autopilot.model.kinds import WORKLOAD_APIS
from autopilot.model.mapping import AMOUNT_COLUMNS, UsageColumns
from autopilot.model.sizes import SIZE_COLUMNS
from autopilot.model.units import WINDOW_SECONDS, start_of
from autopilot.sources.bigquery import presets
from autopilot.sources.bigquery.impossible import is_possible
from autopilot.sources.bigquery.mapping import NUMBER_TYPES, Expressions
from autopilot.sources.bigquery.relations import INGESTION_TIME, Partitioning, Relation

Statement = tuple[str, dict[str, Any]]

_POD = ", ".join([*CONTAINER_KEY, "pod"])
# Where a row is that has been streamed in and has no partition yet.
_UNPARTITIONED = "TIMESTAMP '2200-01-01 00:00:00+00'"


class Statements:
    def __init__(
        self,
        relation: Relation,
        source: BigQuerySource,
        mapping: UsageColumns,
        *,
        default_cluster: str,
        only_cluster: str | None,
        namespaces: Sequence[str],
    ) -> None:
        self._relation, self._preset = relation, presets.of(source, mapping)
        if missing := [name for name in self._preset.needs if name not in relation.types]:
            raise InputError(f"{source.label} is no {source.preset} table: it lacks {', '.join(missing)}.")
        self.columns = Expressions(self._preset.gives or relation.types, mapping, source.label)
        self.columns.require_usage()
        self.row_windows = self._preset.row_minutes * 60 // WINDOW_SECONDS
        self._has_replicas = mapping.replicas is not None
        if self._has_replicas and self.columns.has("pod"):
            raise InputError(f"{source.label} names its pods, so leave usage_columns.replicas out.")
        self._default_cluster = default_cluster
        self._wanted = {"cluster": [only_cluster] if only_cluster else [], "namespace": list(namespaces)}
        self._partitioning = _partitioning(relation, source)

    @property
    def scans_everything(self) -> bool:
        if self._partitioning or not self._relation.is_table:
            return False
        return f"`{self._relation.partition_column}`" != self.columns.time_column[0]

    def last_window(self, windows: range) -> Statement:
        """Of every namespace, so that one whose rows have stopped is seen to be stale."""
        return self._over(windows, "SELECT MAX(n) AS n FROM placed", by=["cluster"])

    def clusters(self, windows: range) -> Statement:
        return self._over(windows, "SELECT DISTINCT cluster FROM placed ORDER BY cluster LIMIT 20", by=[])

    def survey(self, windows: range) -> Statement:
        """For each window with rows: about how many `usage` gives, and the last partition that holds one."""
        return self._over(
            windows,
            f"""SELECT n, COUNT(DISTINCT CONCAT({_POD})) AS n_rows, MAX(autopilot_partition) AS last_partition
                FROM placed GROUP BY n ORDER BY n""",
        )

    def usage(self, windows: range, last_partition: datetime | None = None) -> Statement:
        """A row that was exported twice counts once. A mean over a longer span says nothing of bursts."""
        burst = "cpu_burst_cores"
        if self.row_windows == 1:
            burst = f"IF({burst} > cpu_cores OR cpu_cores IS NULL, {burst}, cpu_cores)"
        sorted_out = (
            f"IF({is_possible(a)}, {a}, NULL) AS {a}, IF({is_possible(a)}, NULL, {a}) AS impossible_{a}"
            for a in AMOUNT_COLUMNS
        )
        return self._over(
            windows,
            f"""SELECT TIMESTAMP_SECONDS(n * {WINDOW_SECONDS}) AS window_start, {_POD},
                       AVG(cpu_cores) AS cpu_cores, MAX({burst}) AS cpu_burst_cores,
                       MAX(memory_bytes) AS memory_bytes,
                       SUM(IF(is_original, oom_kills, NULL)) AS oom_kills,
                       MAX(IF(is_original AND oom_kills > 0, NULLIF(memory_limit_bytes, 0), NULL))
                           AS oom_limit_bytes,
                       {", ".join(f"MAX({size}) AS {size}" for size in SIZE_COLUMNS)},
                       {", ".join(f"MAX(impossible_{a}) AS impossible_{a}" for a in AMOUNT_COLUMNS)}
                FROM (SELECT DISTINCT n, is_original, moment, {_POD}, {", ".join(sorted_out)} FROM placed)
                GROUP BY n, {_POD}""",
            last_partition=last_partition,
        )

    def _over(
        self,
        windows: range,
        select: str,
        by: Sequence[str] = ("cluster", "namespace"),
        last_partition: datetime | None = None,
    ) -> Statement:
        """`select` reads `placed`, which has each row once for each window and pod that it stands for."""
        since, until = start_of(max(windows.start - self.row_windows + 1, 0)), start_of(windows.stop)
        parameters: dict[str, Any] = {"since": since, "until": until, "first_window": windows.start}
        parameters |= {"end_window": windows.stop, "default_cluster": self._default_cluster}
        chosen = {f"wanted_{name}": self._wanted[name] for name in by if self._wanted[name]}
        filters = [f"AND {name.removeprefix('wanted_')} IN UNNEST(@{name})" for name in chosen]
        moment, text = self.columns.moment(), self.columns.text
        kinds = " ".join(f"WHEN '{kind.lower()}' THEN '{kind}'" for kind in WORKLOAD_APIS)
        pod, n_pods = "named_pod", "1"
        if self._has_replicas:
            # A row whose count is unknown, or under a half, still shows a pod.
            pod, count = "CAST(replica AS STRING)", f"COALESCE({self.columns.amount('replicas')}, 1)"
            n_pods = f"IF({count} = 0, 0, GREATEST(CAST(ROUND({count}) AS INT64), 1))"
        sql = f"""
            WITH scanned AS ({self._scan(parameters, last_partition)}),
            shaped AS ({self._preset.sql}),
            typed AS (
                SELECT autopilot_partition, {moment} AS moment,
                       DIV(UNIX_SECONDS({moment}), {WINDOW_SECONDS}) AS first_n,
                       COALESCE({text("cluster")}, @default_cluster) AS cluster,
                       COALESCE({text("namespace")}, 'default') AS namespace,
                       CASE LOWER({text("kind")}) {kinds}
                           ELSE COALESCE({text("kind")}, 'Deployment') END AS kind,
                       COALESCE({text("workload")}, '') AS workload,
                       COALESCE({text("container")}, 'main') AS container,
                       COALESCE({text("pod")}, '') AS named_pod, {n_pods} AS n_pods,
                       {", ".join(f"{self.columns.amount(name)} AS {name}" for name in AMOUNT_COLUMNS)}
                FROM shaped WHERE {self._in_time(parameters)}
            ),
            placed AS (
                SELECT * FROM (
                    SELECT typed.*, first_n + later AS n, {pod} AS pod, later + replica = 0 AS is_original
                    FROM typed CROSS JOIN UNNEST(GENERATE_ARRAY(0, n_pods - 1)) AS replica
                    CROSS JOIN UNNEST(GENERATE_ARRAY(0, {self.row_windows - 1})) AS later
                )
                WHERE n >= @first_window AND n < @end_window {" ".join(filters)}
            )
            {select}"""
        return sql, parameters | chosen | self.columns.parameters

    def _in_time(self, parameters: dict[str, Any]) -> str:
        column, sql_type = self.columns.time_column
        if sql_type not in NUMBER_TYPES:
            return f"{self.columns.moment()} >= @since AND {self.columns.moment()} < @until"
        for end in ("since", "until"):
            parameters[f"{end}_number"] = int(parameters[end].timestamp()) * round(
                1 / self.columns.seconds_per_unit
            )
        return f"{column} >= @since_number AND {column} < @until_number"

    def _scan(self, parameters: dict[str, Any], last_partition: datetime | None) -> str:
        """A row may be written long after its time, so only a survey can say in which partition to stop."""
        partition, condition = "CAST(NULL AS TIMESTAMP)", "TRUE"
        if partitioning := self._partitioning:
            column = partitioning.column
            if not self._preset.gives and self.columns.time_column == (column, "TIMESTAMP"):
                condition = f"{column} >= @since AND {column} < @until"
            else:
                partition = f"COALESCE(CAST({column} AS TIMESTAMP), {_UNPARTITIONED})"
                parameters["first_partition"] = partitioning.typed(partitioning.earliest(parameters["since"]))
                condition = f"{column} >= @first_partition"
                if last_partition:
                    parameters["last_partition"] = partitioning.typed(last_partition)
                    condition += f" AND {column} <= @last_partition"
                condition = f"({condition}) OR {column} IS NULL"
        return f"SELECT *, {partition} AS autopilot_partition FROM {self._relation.sql} WHERE {condition}"


def _partitioning(relation: Relation, source: BigQuerySource) -> Partitioning | None:
    name = source.partition_column or relation.partition_column
    if name is None:
        return None
    if name.upper() == relation.partition_column == INGESTION_TIME:
        return Partitioning(INGESTION_TIME, "TIMESTAMP", relation.partition_grain)
    column, sql_type = Expressions(relation.types, UsageColumns(), source.label).find(name)
    if sql_type in ("TIMESTAMP", "DATETIME", "DATE"):
        return Partitioning(column, sql_type, relation.partition_grain)
    if source.partition_column:
        raise InputError(
            f"usage_bigquery.partition_column must hold dates or times, and {name} is {sql_type}."
        )
    return None
