"""Room for deeply nested queries, which are bound by recursion."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

_FRAMES = 5_000  # enough for the deepest nesting that the shaper lets through


@contextmanager
def deep_recursion() -> Iterator[None]:
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, _FRAMES))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)
