"""Which column is which: line up rows on one column, and see which others then agree."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from lineage_miner.inference.judging.overlap import Overlap, Pair, best_first, one_to_one
from lineage_miner.inference.sketch import NULL, PROBE_ROWS, Hashes, Places, Sketch, matches, probe_id

_ANCHORS, _ROWS, _ROW_PAIRS, _PAIRS_PER_COLUMN = 3, 300, 4000, 4


class Alignment(NamedTuple):
    pairs: list[Pair]
    edited: list[Pair]
    """Of the same name, and the same on many rows but not nearly all."""


def alignments(overlap: Overlap) -> Iterator[Alignment]:
    """The likeliest first."""
    if _was_asked(overlap.child, overlap.parent):
        yield _agreeing(overlap, *_by_probes(overlap))
    for anchor in _anchors(overlap):
        yield _agreeing(overlap, *_by_anchor(overlap, anchor))


def _was_asked(child: Sketch, parent: Sketch) -> bool:
    return parent.echoes is not None and probe_id(child.probes) in parent.echoes.askers.tolist()


def answered_rows(child: Sketch, parent: Sketch, pairs: list[Pair]) -> list[int]:
    """The child's rows that the parent's scan looked for in the columns of these pairs."""
    if parent.echoes is None or not _was_asked(child, parent):
        return []
    searched = {own for own, other in pairs if parent.columns[other].name in parent.echoes.columns}
    probes = child.probes[:, [set(columns) <= searched for columns in child.probe_columns]]
    rows: list[int] = np.flatnonzero(((probes != NULL) & ~np.isin(probes, parent.echoes.crowded)).any(1)).tolist()
    return rows


def _anchors(overlap: Overlap) -> list[Pair]:
    cutoffs = np.array([column.cutoff for column in overlap.parent.columns], np.uint64)
    usable = np.array([np.searchsorted(column.values, cutoffs, "right") for column in overlap.child.columns])
    promise = overlap.contained**2 * np.log2(1 + np.minimum(usable, overlap.shared)) * overlap.variety**0.2
    promise *= (1 + overlap.names + overlap.identical) * (overlap.contained > 0.15)
    # A look-up on a few keys shares few values, but words that are a key of the parent are no coincidence.
    keys = [column.is_words and column.distinct > 0.9 * overlap.parent.rows for column in overlap.parent.columns]
    likeliest = _firsts(best_first(promise))[:_ANCHORS]
    return list(dict.fromkeys([*likeliest, *_firsts(best_first(promise * keys))[:2]]))


def _firsts(ranked: list[Pair]) -> list[Pair]:
    """Each of the child's columns once, so that a join's other side gets its turn."""
    firsts: dict[int, Pair] = {}
    for pair in ranked:
        firsts.setdefault(pair[0], pair)
    return list(firsts.values())


def _by_anchor(overlap: Overlap, anchor: Pair) -> tuple[Hashes, Hashes]:
    child, parent = overlap.child, overlap.parent
    own, other = child.cells[:, anchor[0]], parent.cells[:, anchor[1]]
    rows = np.flatnonzero((own != NULL) & (own <= np.uint64(parent.columns[anchor[1]].cutoff)))[:_ROWS]
    order = np.argsort(other)
    left, right = matches(own[rows], other[order], _ROW_PAIRS)
    return _closest(overlap, child.cells, rows[left], parent.cells, order[right])


def _by_probes(overlap: Overlap) -> tuple[Hashes, Hashes]:
    echoes, probes = overlap.parent.echoes, overlap.child.probes
    assert echoes is not None
    left, right = matches(probes.ravel(), echoes.probes)
    return _closest(overlap, overlap.child.cells[:PROBE_ROWS], left // probes.shape[1], echoes.cells, right)


def _closest(overlap: Overlap, own: Hashes, left: Places, other: Hashes, right: Places) -> tuple[Hashes, Hashes]:
    """For each of the child's rows, the one among its candidates that agrees most."""
    if len(left) and np.diff(left).all():  # a unique key leaves nothing to choose
        return own[left], other[right]
    plausible = np.where(overlap.tested > 2, overlap.contained, 0.5)
    promise = (plausible + overlap.names + overlap.variety / 2) * (plausible > 0.25)
    tops = np.argsort(-promise, axis=1)[:, :_PAIRS_PER_COLUMN]
    closeness = np.zeros(len(left))
    weights = np.log2([2 + column.distinct for column in overlap.parent.columns]).clip(max=8) * (1 + overlap.names)
    theirs = cache(lambda partner: other[:, partner][right])
    for column, partners in enumerate(tops.tolist()):
        values = own[:, column][left]
        for partner in (partner for partner in partners if promise[column, partner]):
            closeness += weights[column, partner] * (values == theirs(partner))
    order = np.lexsort((-closeness, left))
    best = order[np.diff(left[order], prepend=-1) != 0]
    return own[left[best]], other[right[best]]


def _agreeing(overlap: Overlap, own: Hashes, other: Hashes) -> Alignment:
    equal = own[:, :, None] == other[:, None, :]
    filled = own != NULL
    agreed = (equal & filled[:, :, None]).sum(0)
    on_all, on_filled = equal.sum(0) / max(len(own), 1), agreed / np.maximum(filled.sum(0), 1)[:, None]
    is_namesake = overlap.names == 1
    # A column with one value agrees with any other that has it, so it takes a name to link it.
    varies = np.array([column.distinct > 1 for column in overlap.child.columns])[:, None]
    is_telling = (varies | (overlap.names > 0) | (on_all == 1)) & (agreed > 0)
    holds = np.where(is_namesake, on_all >= 0.85, is_telling & (on_all >= 0.9) & (on_filled >= 0.9))
    pairs = one_to_one(holds * (4 * on_all + overlap.names + overlap.identical + overlap.variety / 4))
    taken = [{pair[side] for pair in pairs} for side in (0, 1)]
    edited = [
        (a, b)
        for a, b in overlap.namesakes
        if a not in taken[0] and b not in taken[1] and _is_edited(equal[:, a, b], own[:, a], other[:, b])
    ]
    return Alignment(pairs, edited)


def _is_edited(equal: np.ndarray, own: Hashes, other: Hashes) -> bool:
    """Blanks filled in, values blanked or some replaced, in a column where agreeing so often is no chance."""
    both = (own != NULL) & (other != NULL)
    if both.sum() < 5:
        return False
    agreed = equal[both].mean()
    return bool(agreed >= 0.5 and agreed >= 0.5 + np.mean(own[both] == np.roll(other[both], 1)) / 2)
