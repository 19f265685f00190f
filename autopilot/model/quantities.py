"""Kubernetes quantities, such as 250m and 512Mi, to and from cores and bytes."""

import math
from functools import lru_cache

import numpy as np

from autopilot.model.columns import Amounts
from autopilot.model.units import CPU, GIB, MIB

# Sizes are whole millicores and whole MiB.
_STEPS_PER_UNIT = np.array([1000, 1 / MIB])


@lru_cache(maxsize=4096)
def parse(quantity: str | float) -> float:
    # The package takes half a second to import, and a run on a file rarely needs it.
    from kubernetes.utils.quantity import parse_quantity

    try:
        amount = float(parse_quantity(quantity))
    except ValueError:
        amount = math.nan
    # Older clients read 512mi as half a byte.
    if not 0 <= amount < math.inf or str(quantity).endswith(("mi", "ui", "ni")):
        raise ValueError(f"{quantity!r} is not a quantity; write it like 250m, 2, 512Mi or 1Gi")
    return amount


def round_up(amounts: Amounts) -> Amounts:
    # Rounding first keeps float noise, as in 0.1 + 0.2, from adding a whole step.
    return np.ceil(np.round(amounts * _STEPS_PER_UNIT, 6)) / _STEPS_PER_UNIT


def exact(amount: float, resource: int) -> str:
    """The quantity to write to a cluster."""
    if resource == CPU:
        millicores = round(amount * 1000)
        return f"{millicores}m" if millicores % 1000 else str(millicores // 1000)
    whole_bytes = round(amount)
    for unit, suffix in ((GIB, "Gi"), (MIB, "Mi")):
        if whole_bytes % unit == 0:
            return f"{whole_bytes // unit}{suffix}"
    return str(whole_bytes)


def readable(amount: float, resource: int) -> str:
    """The quantity to show a person, to about three figures."""
    if not math.isfinite(amount):
        return "none"
    if resource == CPU:
        return f"{amount * 1000:.0f}m" if amount < 1 else f"{round(amount, 2):g}"
    return f"{amount / MIB:.0f}Mi" if abs(amount) < GIB else f"{round(amount / GIB, 2):g}Gi"
