"""A version never changes, so what is worked out from it can be kept for as long as it is open."""

from __future__ import annotations

from collections.abc import Callable
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

from lineage_miner.store.reader import StoreReader

_T = TypeVar("_T")


def once_per_store(make: Callable[[StoreReader], _T]) -> Callable[[StoreReader], _T]:
    """What `make` gives must not refer to the store, or neither would ever be freed."""
    made: WeakKeyDictionary[StoreReader, _T] = WeakKeyDictionary()

    @wraps(make)
    def remembered(store: StoreReader) -> _T:
        if store not in made:
            made[store] = make(store)
        return made[store]

    return remembered
