"""Work on several cores. NumPy, numba, DuckDB and deltalake all let go of the interpreter while they work."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def mapped(work: Callable[[Item], Result], items: Iterable[Item], most_at_once: int = 8) -> Iterator[Result]:
    """In the order of the items. After a failure, those that have not begun are dropped."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, most_at_once)) as pool:
        yield from pool.map(work, items)
