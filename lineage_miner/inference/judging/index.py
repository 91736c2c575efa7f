"""Finding the few tables worth comparing, through an inverted index of hashes. No step looks at all pairs."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lineage_miner.inference.sketch import NULL, Column, Hashes, Sketch, distinct, matches
from lineage_miner.model import content_id

_ASKED_PER_COLUMN = 12
_MOST_TABLES = 150
"""A hash that more tables have says nothing, and would cost most."""
_BEST, _BEST_OF_A_COLUMN = 20, 4
_AS_KEYS, _LOOKUPS = 256, 10
"""Added to a column's number when it asks as a foreign key; and how many of those that answer are compared."""
_AS_TOTALS, _SUMMED = 511, 6
"""The same for all of a table's numbers when they ask as subtotals, since siblings outvote the source of a GROUP BY."""
OFFERED = 0
"""In the place of a column, for a hash that a table offers rather than asks for."""

Vote = np.dtype([("child", "i4"), ("column", "i4"), ("parent", "i4"), ("weight", "f4")])
Entry = np.dtype([("hash", "u8"), ("table", "i4"), ("column", "i4"), ("weight", "f4")])


def entries(
    table: int,
    sketch: Sketch,
) -> np.ndarray:
    offered = distinct(np.concatenate(list(_offers(sketch))))
    asked = [_entries(hashes, table, column, weight) for hashes, column, weight in _questions(sketch)]
    return np.concatenate([_entries(offered, table, OFFERED, 0), *asked])


def _entries(hashes: Hashes, table: int, column: int, weight: float) -> np.ndarray:
    rows = np.empty(len(hashes), Entry)
    rows["hash"], rows["table"], rows["column"], rows["weight"] = hashes, table, column, weight / max(len(hashes), 1)
    return rows


def _hashes(*values: int | str) -> Hashes:
    return np.array([content_id(str(value).encode()) for value in values], np.int64).view(np.uint64)


def _as_a_key(column: Column, values: Hashes) -> Hashes:
    """Numeric keys are much alike, so they go by name."""
    return ~values if column.is_words else _hashes(f"key {column.plain_name}")


def _offers(sketch: Sketch) -> Iterator[Hashes]:
    yield from (sketch.group_sizes, *([sketch.echoes.probes] if sketch.echoes else []))
    for column in sketch.columns:
        yield from (column.values, column.subtotals, _hashes(column.plain_name, column.checksum))
        if column.distinct >= 0.98 * sketch.rows:
            yield _as_a_key(column, column.values)


def _questions(sketch: Sketch) -> Iterator[tuple[Hashes, int, float]]:
    """Hashes, the column that asks for them, and what they weigh together."""
    yield sketch.probes[sketch.probes != NULL], len(sketch.columns) + 1, 2
    for number, column in enumerate(sketch.columns, 1):
        yield column.values[:_ASKED_PER_COLUMN], number, 1
        yield _hashes(column.plain_name), number, 0.5
        yield _as_a_key(column, column.values[:_ASKED_PER_COLUMN]), _AS_KEYS + number, 0.5
        yield _hashes(column.checksum), number, 0.3
        yield column.lone_values[:32], number, 0.5
        yield column.subtotals[:32], number, 0.5
        yield column.lone_values[:64], _AS_TOTALS, 0.5
        yield np.array([column.total] * bool(column.total), np.uint64), _AS_TOTALS, 0.1


def votes(shard: np.ndarray) -> np.ndarray:
    """From entries that include all those of their hashes: how much each parent has of what each column asks for."""
    asked, offered = shard[shard["column"] != OFFERED], shard[shard["column"] == OFFERED]
    order = np.argsort(offered["hash"])
    hashes, tables = offered["hash"][order], offered["table"][order]
    spread = np.searchsorted(hashes, asked["hash"], "right") - np.searchsorted(hashes, asked["hash"])
    asked, spread = asked[spread <= _MOST_TABLES], spread[spread <= _MOST_TABLES]
    left, right = matches(asked["hash"], hashes)
    cast = np.empty(len(left), Vote)
    cast["child"], cast["column"], cast["parent"] = asked["table"][left], asked["column"][left], tables[right]
    cast["weight"] = asked["weight"][left] * np.log2(2 * _MOST_TABLES / spread[left])
    return _summed(cast[cast["child"] != cast["parent"]])


def _summed(cast: np.ndarray) -> np.ndarray:
    keys = cast["child"].astype(np.int64) << 36 | cast["parent"].astype(np.int64) << 9 | cast["column"]
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    summed = cast[first]
    summed["weight"] = np.bincount(places, cast["weight"], len(first))
    return summed


def shortlist(cast: np.ndarray) -> list[int]:
    """From one child's votes: the best parents overall, and then the best for each column, as a join needs."""
    if not len(cast):
        return []
    parents, places = np.unique(cast["parent"], return_inverse=True)
    weights = np.zeros((cast["column"].max() + 1, len(parents)))
    np.add.at(weights, (cast["column"], places), cast["weight"])
    weights = weights.round(3)
    totals = weights.sum(0)
    ranked = np.argsort(-totals, kind="stable")
    best = ranked[totals[ranked] >= 0.25 * totals[ranked[:3]].min()][:_BEST].tolist()
    lookups = ranked[weights[_AS_KEYS:_AS_TOTALS].sum(0)[ranked] > 0].tolist()
    best += [place for place in lookups if place not in best][:_LOOKUPS]
    summed = weights[_AS_TOTALS:].sum(0)
    sources = ranked[summed[ranked] > 0.6 * summed.max()].tolist()
    best += [place for place in sources if place not in best][:_SUMMED]
    for column in weights[:_AS_KEYS][weights[:_AS_KEYS].max(1) > 0]:
        near = [place for place in ranked[column[ranked] >= 0.5 * column.max()].tolist() if place not in best]
        if len(best) < 2 * _BEST + _LOOKUPS and (column[best[:_BEST]] >= 0.8 * column.max()).mean() < 0.6:
            best += sorted(near, key=lambda place: -column[place] - totals[place] / 4)[:_BEST_OF_A_COLUMN]
    chosen: list[int] = parents[best].tolist()
    return chosen
