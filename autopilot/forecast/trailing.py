"""Statistics of the last few columns, for every column at once. They skip NaN."""

import numpy as np

from autopilot.model.columns import Flags, Floats


def earlier(values: Floats, n_columns: int) -> Floats:
    shifted = np.full_like(values, np.nan)
    shifted[:, n_columns:] = values[:, : max(values.shape[1] - n_columns, 0)]
    return shifted


def maximum(values: Floats, n_columns: int) -> Floats:
    covered = 1
    while covered < n_columns:
        reach = min(covered, n_columns - covered)
        values = np.fmax(values, earlier(values, reach))
        covered += reach
    return values


def minimum(values: Floats, n_columns: int) -> Floats:
    return -maximum(-values, n_columns)


def total(values: Floats | Flags, n_columns: int) -> Floats:
    """Unlike the others, this gives 0 where nothing was measured."""
    sums = np.where(np.isnan(values), 0, values).cumsum(axis=1, dtype=float)
    sums[:, n_columns:] -= sums[:, :-n_columns].copy()
    return sums


def mean(values: Floats, n_columns: int, min_values: int = 1) -> Floats:
    n_values = total(~np.isnan(values), n_columns)
    return total(values, n_columns) / np.where(n_values >= min_values, n_values, np.nan)


def latest(values: Floats) -> Floats:
    """The last value that was measured."""
    column = np.maximum.accumulate(np.where(np.isnan(values), 0, np.arange(values.shape[1])), axis=1)
    return np.take_along_axis(values, column, axis=1)
