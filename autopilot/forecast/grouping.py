"""Reductions of samples by group. They skip NaN, and give NaN for a group with nothing measured."""

import numpy as np

from autopilot.model.columns import Floats, Integers


def maximum(group: Integers, values: Floats, n_groups: int) -> Floats:
    # Matching dtypes keep `at` on NumPy's fast path.
    highest = np.full(n_groups, np.nan, dtype=values.dtype)
    np.fmax.at(highest, group, values)
    return highest.astype(float, copy=False)


def total(group: Integers, values: Floats, n_groups: int) -> Floats:
    """Unlike the others, this gives 0 for an empty group."""
    measured = ~np.isnan(values)
    return np.bincount(group[measured], values[measured], minlength=n_groups).astype(float)


def mean(group: Integers, values: Floats, n_groups: int, min_samples: int = 1) -> Floats:
    n_samples = np.bincount(group[~np.isnan(values)], minlength=n_groups)
    return total(group, values, n_groups) / np.where(n_samples >= min_samples, n_samples, np.nan)
