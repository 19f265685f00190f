"""A bounded, repeatable sample of a fleet, for work that cannot be split into shards."""

import pandas as pd

from autopilot.model.inventory import CONTAINER_KEY
from autopilot.model.units import WINDOWS_PER_DAY


def expected_samples(containers: pd.DataFrame, days: float) -> pd.Series:
    return containers["replicas"].clip(lower=1).astype(int) * round(days * WINDOWS_PER_DAY)


def within(containers: pd.DataFrame, days: float, max_samples: int) -> pd.DataFrame:
    """Drawn by a hash of the name, so a container's place does not depend on the others. At least one is."""
    lots = pd.util.hash_pandas_object(containers[CONTAINER_KEY], index=False).sort_values(kind="stable")
    samples = expected_samples(containers, days)[lots.index]
    # One huge workload must not crowd out all that follow it.
    fits = samples.index[(samples <= max_samples // 4) | (samples == samples.min())]
    drawn = fits[samples[fits].cumsum() - samples[fits] < max_samples]
    is_whole = samples.sum() <= max_samples
    return (containers if is_whole else containers.loc[drawn]).sort_values(CONTAINER_KEY, ignore_index=True)
