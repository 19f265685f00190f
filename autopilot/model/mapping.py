"""Where a user's own table or file keeps each column of the usage format, and in what unit."""

from typing import Annotated, Any, Literal, Self
from zoneinfo import available_timezones

from pydantic import Field, ValidationInfo, field_validator, model_validator

from autopilot.model.bigquery_source import BigQuerySource
from autopilot.model.settings import Settings, Word
from autopilot.model.sizes import SIZE_COLUMNS

_PERCENT = {"percent": 0.01, "%": 0.01}
_PREFIXES = list(enumerate("KMGT", start=1))
#: For each ending of a column's name, its units in cores, bytes or seconds.
UNITS: dict[str, dict[str, float]] = {
    "_cores": {"cores": 1, "millicores": 1e-3, "m": 1e-3, "microcores": 1e-6, "nanocores": 1e-9} | _PERCENT,
    "_bytes": {"bytes": 1.0, "B": 1.0}
    | {f"{prefix}B": 1000**power for power, prefix in _PREFIXES}
    | {f"{prefix}{end}": 1024**power for end in ("iB", "i") for power, prefix in _PREFIXES}
    | _PERCENT,
    "timestamp": {"seconds": 1, "s": 1, "milliseconds": 1e-3, "ms": 1e-3}
    | {"microseconds": 1e-6, "us": 1e-6, "nanoseconds": 1e-9, "ns": 1e-9},
}
REQUIRED_COLUMNS = ("timestamp", "workload", "cpu_cores", "memory_bytes")
AMOUNT_COLUMNS = ["cpu_cores", "cpu_burst_cores", "memory_bytes", "oom_kills", *SIZE_COLUMNS]
_FOR_FILES = ("date_order", "decimal_mark")
_NAMES = ("cluster", "namespace", "kind", "workload", "pod", "container")


class Column(Settings):
    """A plain string stands for `column`."""

    column: str | None = Field(default=None, min_length=1, coerce_numbers_to_str=True)
    """The column's heading. Plain text in place of the whole block stands for this."""
    value: str | None = Field(default=None, min_length=1, coerce_numbers_to_str=True)
    """The same for every row, instead of a column."""
    unit: str | None = None
    """Such as `millicores`, `percent`, `MiB` or `ms`. See [usage files](usage-files.md#your-own-columns)."""
    times: str | None = None
    """Another column to multiply by, as when usage is a percentage of the cores."""
    per: str | None = None
    """Another column to divide by, as when usage is a sum over pods."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, given: Any) -> Any:
        return {"column": given} if isinstance(given, str) else given

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if (self.column is None) == (self.value is None):
            raise ValueError("give either column or value")
        return self

    @property
    def headings(self) -> list[str]:
        return [heading for heading in (self.column, self.times, self.per) if heading]

    def factor(self, name: str) -> float:
        """What to multiply by to get the cores, bytes or seconds of the format's column `name`."""
        if self.unit is None:
            return 1.0
        units = next((units for ending, units in UNITS.items() if name.endswith(ending)), {})
        for unit, factor in units.items():
            if unit.lower() == self.unit.strip().lower():
                return float(factor)
        raise ValueError(f"the unit must be one of {', '.join(units)}" if units else "it takes no unit")


class UsageColumns(Settings):
    """One that is left out goes by its own name."""

    timestamp: Column | None = None
    """The row's time."""
    cluster: Column | None = None
    """The cluster's name."""
    namespace: Column | None = None
    """The workload's namespace."""
    kind: Column | None = None
    """The workload's kind, such as Deployment."""
    workload: Column | None = None
    """The workload's name."""
    pod: Column | None = None
    """The pod's name."""
    container: Column | None = None
    """The container's name."""
    cpu_cores: Column | None = None
    """CPU usage."""
    memory_bytes: Column | None = None
    """Memory usage."""
    cpu_request_cores: Column | None = None
    """The CPU request in force."""
    cpu_limit_cores: Column | None = None
    """The CPU limit in force."""
    memory_request_bytes: Column | None = None
    """The memory request in force."""
    memory_limit_bytes: Column | None = None
    """The memory limit in force."""
    oom_kills: Column | None = None
    """How many OOM kills the row's time saw."""
    memory_has_peaks: bool | None = None
    """Whether memory is a peak or a frequent sample. A mean never lowers memory. By default false for a
    mapped `memory_bytes`, a query, or rows of over 5 minutes."""
    time_zone: str = "UTC"
    """The zone of times that name none, such as `Europe/Berlin`."""
    cpu_burst_cores: Column | None = None
    """The highest rate within a row's time, where `cpu_cores` is its mean."""
    replicas: Column | None = None
    """How many pods a row stands for. Its amounts are those of one pod."""
    row_minutes: int = Field(default=5, ge=5, le=24 * 60, multiple_of=5)
    """How long a row lasts, from its timestamp on. A multiple of 5."""

    date_order: Annotated[Literal["day-first", "month-first", "year-first"], Word] | None = None
    """For a file: the order within its dates. By default the dates tell."""
    decimal_mark: Literal[".", ","] | None = None
    """For a file: the decimal mark. By default the numbers tell."""

    @field_validator("*")
    @classmethod
    def _fits_its_column(cls, given: Any, info: ValidationInfo) -> Any:
        if isinstance(given, Column):
            name = str(info.field_name)
            given.factor(name)
            if (given.times or given.per) and name in ("timestamp", *_NAMES):
                raise ValueError("only an amount takes times or per")
            if given.value and name == "timestamp":
                raise ValueError("give a column, since rows need times of their own")
            if (given.unit or "").strip().lower() in _PERCENT and name.endswith("_bytes") and not given.times:
                raise ValueError("a percentage of memory needs times, a column of bytes")
        return given

    @field_validator("time_zone")
    @classmethod
    def _known_zone(cls, given: str) -> str:
        zones = {zone.lower(): zone for zone in ("UTC", *available_timezones())}
        if given.strip().lower() not in zones:
            raise ValueError("give a zone of the IANA database, like Europe/Berlin")
        return zones[given.strip().lower()]

    @property
    def for_files_only(self) -> list[str]:
        """Those of its settings that a table would ignore."""
        given = self.model_dump(exclude_defaults=True)
        return [name for name in _FOR_FILES if name in given]

    def has_peaks(self, table: BigQuerySource | None) -> bool:
        """Unless its owner says otherwise, a mapped column, a query or a long row may hold means."""
        if self.memory_has_peaks is not None:
            return self.memory_has_peaks
        if self.memory_bytes:
            return False
        if table and table.preset:
            return True
        return self.row_minutes == 5 and not (table and table.query)
