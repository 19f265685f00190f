"""Keeps what is slow to gather, for as long as the warehouse has nothing new."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

T = TypeVar("T")


class Memo(Generic[T]):
    """One thread gathers at a time, so many visitors at once cost no more memory than one."""

    def __init__(self, n_kept: int = 1) -> None:
        self._n_kept = n_kept
        self._kept: OrderedDict[Hashable, T] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Hashable, gather: Callable[[], T]) -> T:
        with self._lock:
            if key not in self._kept:
                self._kept[key] = gather()
                if len(self._kept) > self._n_kept:
                    self._kept.popitem(last=False)
            return self._kept[key]
