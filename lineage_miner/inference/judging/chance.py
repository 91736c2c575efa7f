"""Whether two tables could agree as they do without being related."""

from __future__ import annotations

import numpy as np

from lineage_miner.inference.judging.overlap import Pair
from lineage_miner.inference.sketch import NULL, Column, Floats, Hashes, Sketch, among

_CALENDAR = frozenset("year yr quarter month week weekday day dow date hour minute".split())
_ROWS = 64


def bits_of_evidence(child: Sketch, parent: Sketch, pairs: list[Pair], found: Hashes, share: float) -> float:
    """`found` are the distinct rows of the child that the parent has, out of a `share` of those tested."""
    telling = _telling(child, parent, pairs)
    if len(telling) < 2 or not len(found):
        return 0
    first, *others = (_frequency(found[:_ROWS, own], parent, other) for own, other in telling)
    tries, together = parent.rows * first, np.prod(others, axis=0)
    # A counter has every value for certain, so only the other columns can fail to agree.
    is_certain = "counter" in parent.columns[telling[0][1]].traits
    chances = 1 - (1 - together) ** tries if is_certain else -np.expm1(-tries * together)
    chance = float(np.clip(np.mean(chances), 1e-12, 1 - 1e-9))
    if share <= chance:
        return 0
    missed = (1 - share) * np.log2((1 - share) / (1 - chance)) if share < 1 else 0
    return float(len(found) / share * (share * np.log2(share / chance) + missed))


def is_generic(sketch: Sketch, place: int) -> bool:
    """Whether any table might have this column: row numbers, or a part of the calendar."""
    column = sketch.columns[place]
    return column.counts_rows(sketch.rows) or set(column.words) <= _CALENDAR


def _telling(child: Sketch, parent: Sketch, pairs: list[Pair]) -> list[Pair]:
    """Year, month and day agree in any two calendars, and so do row numbers: of each sort only one column counts.
    A constant does not count at all."""
    varying = [(a, b) for a, b in pairs if parent.columns[b].distinct + bool(parent.columns[b].nulls) > 1]
    ranked = sorted(varying, key=lambda pair: -parent.columns[pair[1]].distinct)
    clocks = {column.name for column in parent.columns if "time" in column.traits or column.counts_rows(parent.rows)}
    calendar = [pair for pair in ranked if _is_of_the_calendar(parent.columns[pair[1]], clocks)]
    ranked = [pair for pair in ranked if pair not in calendar[1:]]
    counters = [
        (a, b)
        for a, b in ranked
        if parent.columns[b].counts_rows(parent.rows) or child.columns[a].counts_rows(child.rows)
    ]
    return [pair for pair in ranked if pair not in counters[1:] and child.columns[pair[0]].distinct]


def _is_of_the_calendar(column: Column, clocks: set[str]) -> bool:
    return "time" in column.traits or bool(clocks & set(column.operands)) or set(column.words) <= _CALENDAR


def _frequency(values: Hashes, sketch: Sketch, place: int) -> Floats:
    column = sketch.columns[place]
    counts = np.full(len(values), (sketch.rows - column.nulls) / max(column.distinct, 1))
    known = among(values, column.values)
    counts[known] = column.counts[np.searchsorted(column.values, values[known])]
    return np.where(values == NULL, column.nulls, counts) / sketch.rows
