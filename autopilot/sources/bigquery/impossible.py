"""Values that no container can have. A few are glitches, and count as unknown. Many show a wrong mapping."""

import pyarrow as pa
import pyarrow.compute as pc

from autopilot.forecast.histograms import BUCKETS
from autopilot.model.errors import InputError
from autopilot.model.mapping import AMOUNT_COLUMNS
from autopilot.model.units import CPU, MEMORY, MIB

_MAX_NEGATIVE_SHARE = 0.5
# A guess. Millicores that are read as cores are too large only in the busiest rows.
_MAX_TOO_LARGE_SHARE = 0.05


def is_possible(name: str) -> str:
    """In GoogleSQL."""
    largest = float(BUCKETS[CPU if name.endswith("_cores") else MEMORY].edges[-1])
    return f"{name} BETWEEN 0 AND {largest!r}"


class ImpossibleValues:
    def __init__(self, label: str, row_windows: int) -> None:
        self._label, self._row_windows = label, row_windows
        self._counts: dict[str, int] = {}
        self._examples: dict[str, str] = {}

    def check(self, rows: pa.Table) -> pa.Table:
        """Beside each amount, `rows` has in `impossible_<name>` a value that it leaves out. Drops those."""
        for name in AMOUNT_COLUMNS:
            if rows[f"impossible_{name}"].null_count < len(rows):
                self._note(rows, name)
            if name.endswith("_bytes") and 0 < (pc.max(rows[name]).as_py() or 0) < MIB:
                raise self._refusal(name, "never reaches 1 MiB")
        return rows.drop_columns([f"impossible_{name}" for name in AMOUNT_COLUMNS])

    def warnings(self) -> list[str]:
        return [
            f"{self._label}: {name} is impossible in {count:,} of the samples just read, such as "
            f"{self._examples[name]}. Such values count as unknown."
            for name, count in self._counts.items()
        ]

    def _note(self, rows: pa.Table, name: str) -> None:
        column = f"impossible_{name}"
        n_stated = pc.count(pc.coalesce(rows[name], rows[column])).as_py()
        wrong = rows.filter(pc.is_valid(rows[column])).sort_by("window_start")
        negative, too_large = (wrong.filter(side(wrong[column], 0)) for side in (pc.less, pc.greater))
        if self._are_usual(negative, _MAX_NEGATIVE_SHARE * n_stated):
            raise self._refusal(name, f"has values below zero, such as {_example(negative, column)}")
        if self._are_usual(too_large, _MAX_TOO_LARGE_SHARE * n_stated):
            raise self._refusal(name, f"reaches {_example(too_large, column)}, which no container can")
        self._counts[name] = self._counts.get(name, 0) + len(wrong)
        self._examples.setdefault(name, _example(wrong, column))

    def _are_usual(self, wrong: pa.Table, n_allowed: float) -> bool:
        """One bad moment may be most of a short read."""
        return len(wrong) > n_allowed and len(pc.unique(wrong["window_start"])) > self._row_windows

    def _refusal(self, name: str, cause: str) -> InputError:
        return InputError(f"{self._label}: {name} {cause}. Check its column and unit in usage_columns.")


def _example(rows: pa.Table, column: str) -> str:
    (row,) = rows.slice(0, 1).to_pylist()
    place = f"{row['namespace']}/{row['workload']} at {row['window_start']:%Y-%m-%d %H:%M} UTC"
    return f"{row[column]:.4g} for {place}"
