"""The two resources, and time counted in windows.

An array of shape (containers, 2) holds CPU cores in column `CPU` and memory bytes in column `MEMORY`.
"""

from datetime import UTC, datetime

import numpy as np

CPU, MEMORY = 0, 1
RESOURCES = (CPU, MEMORY)
RESOURCE_KEYS = ("cpu", "memory")
RESOURCE_UNITS = ("cores", "bytes")
RESOURCE_LABELS = ("CPU", "memory")
ONLY_CPU = np.array([True, False])
ONLY_MEMORY = np.array([False, True])

MILLICORE = 0.001
MIB = 2**20
GIB = 2**30

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS
HOURS_PER_MONTH = 730
WINDOW_SECONDS = 300
WINDOWS_PER_HOUR = HOUR_SECONDS // WINDOW_SECONDS
WINDOWS_PER_DAY = DAY_SECONDS // WINDOW_SECONDS
#: For this long, a kill or an eviction keeps memory from being lowered.
RECENT_KILL_SECONDS = 7 * DAY_SECONDS
WINDOWS_PER_WEEK = 7 * WINDOWS_PER_DAY


def window_of(moment: datetime) -> int:
    """The number of the window that holds this moment, counted from the Unix epoch."""
    return int(moment.timestamp() // WINDOW_SECONDS)


def start_of(window: int) -> datetime:
    return datetime.fromtimestamp(window * WINDOW_SECONDS, UTC)


def describe_duration(seconds: float) -> str:
    if seconds < 2 * HOUR_SECONDS:
        return f"{seconds / 60:.0f} minutes"
    if seconds < 2 * DAY_SECONDS:
        return f"{seconds / HOUR_SECONDS:.0f} hours"
    return f"{round(seconds / DAY_SECONDS, 1):g} days"
