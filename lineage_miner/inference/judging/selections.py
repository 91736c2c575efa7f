"""How a child's rows were picked from a parent's, as far as the counts of their values tell."""

from __future__ import annotations

import numpy as np

from lineage_miner.inference.judging.overlap import Pair
from lineage_miner.inference.sketch import Column, Sketch, among

_TELLING_ROWS, _TELLING_VALUES = 5, 4


def is_filter(child: Sketch, parent: Sketch, pairs: list[Pair]) -> bool:
    dropped = 1 - child.rows / parent.rows
    return dropped > 0 and any(_keeps_whole_groups(child.columns[a], parent.columns[b], dropped) for a, b in pairs)


def _keeps_whole_groups(own: Column, other: Column, dropped: float) -> bool:
    known = among(own.values, other.values)
    counts = other.counts[np.searchsorted(other.values, own.values[known])]
    is_telling = (int(counts.sum()) - len(counts)) * dropped >= _TELLING_ROWS
    return is_telling and own.nulls in (0, other.nulls) and np.array_equal(own.counts[known], counts)


def is_deduplicated(child: Sketch, parent: Sketch, pairs: list[Pair]) -> bool:
    """A column has kept all its values: each once, or, as one of several keys, where a sample would have lost some."""
    dropped = 1 - child.rows / parent.rows
    columns = ((child.columns[a], parent.columns[b]) for a, b in pairs)
    whole = [(own, other) for own, other in columns if dropped > 0 and _have_the_same_values(own, other)]
    if any(own.nulls <= 1 and own.counts.max(initial=0) == 1 for own, _ in whole):
        return True
    is_no_sample = any((dropped**other.counts).sum() >= _TELLING_VALUES for _, other in whole)
    return is_no_sample and not is_filter(child, parent, pairs)


def _have_the_same_values(own: Column, other: Column) -> bool:
    limit = np.uint64(min(own.limit, other.limit))
    return np.array_equal(own.values[own.values <= limit], other.values[other.values <= limit])
