"""Exact sums, means and extremes for a few groups of each column, which any GROUP BY on that column must repeat."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lineage_miner.inference.sketch import GROUPS, HALF, WHOLE_TABLE, Floats, Hashes, distinct
from lineage_miner.inference.sketching.cells import Cells, Hasher

_COLUMNS = 40
_NOTHING = np.array([0, 0, np.nan, np.nan])


@dataclass
class Group:
    rows: int
    measures: dict[str, Floats]
    """By column: sum, count, least, greatest."""

    def __add__(self, other: Group) -> Group:
        def both(name: str) -> Floats:
            a, b = self.measures.get(name, _NOTHING), other.measures.get(name, _NOTHING)
            return np.array([a[0] + b[0], a[1] + b[1], np.fmin(a[2], b[2]), np.fmax(a[3], b[3])])

        return Group(self.rows + other.rows, {name: both(name) for name in self.measures | other.measures})


Groups = dict[str | None, dict[int, Group]]
"""By column, the groups of its smallest hashes. Those of any two parts of a table include those of the whole."""


def groups_of(columns: list[Cells], smallest: list[Hashes]) -> Groups:
    measures = [cells for cells in columns if cells.numbers is not None][:_COLUMNS]
    names, rows = [cells.name for cells in measures], len(columns[0].hashes)
    numbers = np.array([cells.numbers for cells in measures]).reshape(len(measures), rows)

    def group(part: Floats) -> Group:
        totals = np.nansum(part, 1), (~np.isnan(part)).sum(1), np.fmin.reduce(part, 1), np.fmax.reduce(part, 1)
        return Group(part.shape[1], dict(zip(names, np.column_stack(totals), strict=True)))

    groups: Groups = {None: {WHOLE_TABLE: group(numbers)}}
    for cells, values in zip(columns[:_COLUMNS], smallest, strict=False):
        groups[cells.name] = {
            int(value): group(numbers.compress(cells.hashes == value, 1)) for value in values[:GROUPS]
        }
    return groups


def merged_groups(first: Groups, second: Groups) -> Groups:
    def both(a: dict[int, Group], b: dict[int, Group]) -> dict[int, Group]:
        return {key: a[key] + b[key] if key in a and key in b else (a | b)[key] for key in sorted(a | b)[:GROUPS]}

    return {name: both(first.get(name, {}), second.get(name, {})) for name in first | second}


def _tagged(keys: list[int], numbers: Floats, hasher: Hasher) -> Hashes:
    """One hash for each number in each row of `numbers`. The lower half depends on the group too."""
    tags = np.repeat(np.array(keys, np.uint64), numbers.shape[1])
    known = np.isfinite(flat := numbers.ravel())
    return distinct(tags[known] << HALF | (hasher.numbers(flat[known]) + tags[known]) >> HALF)


def hashed_subtotals(groups: Groups, name: str, hasher: Hasher, *, lone: bool) -> Hashes:
    chosen = [
        (key, group.measures[name])
        for column, by_value in groups.items()
        for key, group in by_value.items()
        if column != name and (group.rows == 1) == lone and group.measures.get(name, _NOTHING)[1]
    ]
    total, count, least, greatest = np.array([measure for _, measure in chosen]).reshape(-1, 4).T
    forms = [total] if lone else [total, total / count, (total / count).round(1), least, greatest]
    with np.errstate(all="ignore"):
        return _tagged([key for key, _ in chosen], np.column_stack(forms).round(2), hasher)


def hashed_total(groups: Groups, name: str, hasher: Hasher) -> int:
    total, _, least, greatest = groups[None][WHOLE_TABLE].measures.get(name, _NOTHING)
    is_telling = least < greatest and round(total, 2) != 0
    return int(_tagged([WHOLE_TABLE], np.array([[total]]).round(2), hasher).sum()) if is_telling else 0


def hashed_sizes(groups: Groups, hasher: Hasher) -> Hashes:
    sizes = [(key, group.rows) for by_value in groups.values() for key, group in by_value.items()]
    return _tagged([key for key, _ in sizes], np.array([[rows] for _, rows in sizes], float), hasher)
