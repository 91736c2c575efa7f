"""Settings for a process that answers one question and ends. A library has no business making them."""

from __future__ import annotations

import gc
import sys

_OBJECTS_BETWEEN_COLLECTIONS = 500_000
"""A large answer is millions of small objects, none of them garbage."""


class _NoPandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def start_quickly() -> None:
    """pyarrow looks for pandas once, to check an argument. Importing it would be a third of a question's time."""
    import pyarrow as pa

    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    sys.meta_path.insert(0, finder := _NoPandas())
    try:
        pa.array([])
    finally:
        sys.meta_path.remove(finder)
