"""Columns with new values that follow from a parent's column: hashed keys, buckets, recodings."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from lineage_miner.inference.judging.matches import Link
from lineage_miner.inference.judging.overlap import Overlap, Pair
from lineage_miner.inference.sketch import NULL, Hashes, distinct

_MOST_COLUMNS, _LEAST_REPEATS = 4, 12
_THREE = np.uint64(3)


def derived_columns(overlap: Overlap, linked: set[Pair], own: Hashes, other: Hashes) -> list[Link]:
    """`own` and `other` are the same rows in the child and the parent."""
    child, parent = overlap.child.columns, overlap.parent.columns
    left = [place for place in range(len(child)) if place not in {a for a, _ in linked}]
    wanted = [a for a in left if "digest" in child[a].traits or len(left) <= _MOST_COLUMNS]
    if not wanted or len(own) < 2:
        return []
    used, varieties = {b for _, b in linked}, [len(distinct(column)) for column in other.T]
    links = []
    for a in wanted:
        is_digest, variety = "digest" in child[a].traits, len(distinct(own[:, a]))
        scores = {
            b: 3 * overlap.names[a, b] + (b not in used) + overlap.variety[a, b] + (a == b) / 2
            for b in range(len(parent))
            if variety <= varieties[b] + is_digest
            and _is_function(own[:, a], other[:, b], overlap.names[a, b] > 0.5, is_digest)
        }
        if scores:
            b = max(scores, key=scores.__getitem__)
            change = "hashed" if is_digest else "unhashed" if "digest" in parent[b].traits else "recoded"
            links.append(Link(parent[b].name, child[a].name, "transformation", frozenset({change}), b))
    if len(linked) > 1:
        return links
    return [*links, *hashed_by_count(overlap, [a for a in left if all(child[a].name != e.target for e in links)])]


def hashed_by_count(overlap: Overlap, places: list[int]) -> Iterator[Link]:
    """Where rows cannot be lined up, a digest still has as many values as its source."""
    for place in places:
        column, scores = overlap.child.columns[place], overlap.variety[place] + overlap.names[place] / 2
        if "digest" in column.traits and scores.max() > 0.99:
            source = int(scores.argmax())
            yield Link(
                overlap.parent.columns[source].name, column.name, "transformation", frozenset({"hashed"}), source
            )


def _is_function(results: Hashes, operands: Hashes, is_named_alike: bool, is_digest: bool) -> bool:
    known = (operands != NULL) & (results != NULL)
    results, operands = results[known], operands[known]
    if len(results) < max(2, len(known) / 10):
        return False
    inputs, outputs, both = (len(distinct(hashes)) for hashes in (operands, results, operands * _THREE + results))
    if is_digest:
        return inputs == outputs == both
    # Any column is a function of a unique one, so operands must repeat, and with more than one result.
    by_chance = len(distinct(operands * _THREE + np.roll(results, 1))) - inputs
    return both == inputs and outputs > 1 and by_chance >= (_LEAST_REPEATS / 3 if is_named_alike else _LEAST_REPEATS)
