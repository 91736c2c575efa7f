"""One pass over a table: each batch gives a part, parts add up in any order, and their sum gives the sketch."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from lineage_miner.inference.sketch import ALL, NULL, Column, Hashes, Sketch, row_hashes
from lineage_miner.inference.sketching.cells import Hasher, cells_of
from lineage_miner.inference.sketching.formulas import operands_of
from lineage_miner.inference.sketching.probes import SEARCHED_COLUMNS, Answers, Probes
from lineage_miner.inference.sketching.subtotals import (
    Groups,
    groups_of,
    hashed_sizes,
    hashed_subtotals,
    hashed_total,
    merged_groups,
)
from lineage_miner.inference.sketching.tallies import Tally

MOST_COLUMNS = 200
_WHOLE_ROWS, _WHOLE_CELLS = 4096, 200_000
_SHARES = (1 / 2, 1 / 4, 1 / 4, 1 / 4, *[1 / 16] * 8)
"""The sample's rows for the columns with most distinct values, as shares of what a table may have and be kept whole."""
_RANDOM_ROWS, _VALUES_OF_MANY = 256, 1024


@dataclass
class Part:
    """It holds plain sums and extremes, so it is never written to the store."""

    rows: int
    width: int
    """Counting the columns beyond MOST_COLUMNS."""
    tallies: dict[str, Tally]
    cells: Hashes
    cutoffs: dict[str, int]
    groups: Groups
    operands: dict[str, list[str]]
    answers: Answers
    searched: list[str]

    @staticmethod
    def of(batch: Any, hasher: Hasher, probes: Probes) -> Part:
        """Of a record batch with at least one row and one column."""
        names = _told_apart(batch.schema.names[:MOST_COLUMNS])
        columns = [cells_of(batch.field(n).with_name(name), batch[n], hasher) for n, name in enumerate(names)]
        tallies = {cells.name: Tally.of(cells, _room(len(names))) for cells in columns}
        cells = np.array([each.hashes for each in columns]).T
        searched = _by_variety(tallies)[:SEARCHED_COLUMNS]
        return Part(
            len(batch),
            batch.num_columns,
            tallies,
            cells,
            dict.fromkeys(names, ALL),
            groups_of(columns, [tally.values for tally in tallies.values()]),
            operands_of(columns),
            probes.answers(cells, [names.index(name) for name in searched]),
            searched,
        )._thinned()

    def __add__(self, other: Part) -> Part:
        names = list(self.tallies | other.tallies)[:MOST_COLUMNS]
        a, b = self._widened(names), other._widened(names)
        return Part(
            a.rows + b.rows,
            max(a.width, b.width),
            {name: (a.tallies[name] + b.tallies[name]).cut_to(_room(len(names))) for name in names},
            np.concatenate([a.cells, b.cells]),
            {name: min(a.cutoffs[name], b.cutoffs[name]) for name in names},
            merged_groups(a.groups, b.groups),
            (a if a.rows >= b.rows else b).operands,
            a.answers.with_(b.answers),
            [name for name in a.searched if name in b.searched],
        )._thinned()

    def _widened(self, names: list[str]) -> Part:
        """Files of one table may differ in their columns. Those that a file lacks are null in it."""
        own = {name: place for place, name in enumerate(self.tallies)}

        def arranged(cells: Hashes) -> Hashes:
            return np.pad(cells, ((0, 0), (0, 1)))[:, [own.get(name, -1) for name in names]]

        return replace(
            self,
            tallies={name: self.tallies.get(name) or Tally() for name in names},
            cells=arranged(self.cells),
            cutoffs={name: self.cutoffs.get(name, ALL) for name in names},
            answers=self.answers._replace(cells=arranged(self.answers.cells)),
        )

    def _thinned(self) -> Part:
        """Cut-offs only ever fall, so the sample stays complete below them however the parts ranked their columns."""
        hashes, room = row_hashes(self.cells), _room(len(self.tallies))
        kept = np.full(len(hashes), self.rows <= room)
        if self.rows > room:
            shares = dict(zip(_by_variety(self.tallies), _SHARES, strict=False))
            for name, column in zip(self.tallies, self.cells.T, strict=True):
                cutoff = _cutoff(column[column != NULL], int(room * shares[name])) if name in shares else 0
                self.cutoffs[name] = min(self.cutoffs[name], cutoff)
                kept |= (column != NULL) & (column <= np.uint64(self.cutoffs[name]))
            kept[np.argpartition(hashes, min(_RANDOM_ROWS, len(hashes) - 1))[:_RANDOM_ROWS]] = True
        self.cells = self.cells[kept][np.argsort(hashes[kept], kind="stable")]
        return self

    def sketch(self, hasher: Hasher, probes: Probes, *, is_partial: bool = False) -> Sketch:
        columns = [self._column(name, tally, hasher) for name, tally in self.tallies.items()]
        echoes = probes.echoes(self.answers, self.searched) if len(self.cells) < self.rows else None
        return Sketch(self.rows, columns, self.cells, hashed_sizes(self.groups, hasher), echoes, is_partial)

    def _column(self, name: str, tally: Tally, hasher: Hasher) -> Column:
        kept = tally if tally.limit == ALL else replace(tally).cut_to(_VALUES_OF_MANY)
        return Column(
            name,
            tally.type,
            tally.final_traits,
            self.rows - tally.filled,
            tally.distinct,
            tally.checksum,
            kept.values,
            kept.counts,
            kept.limit,
            self.cutoffs[name],
            tally.spellings,
            self.operands.get(name, []),
            hashed_subtotals(self.groups, name, hasher, lone=False),
            hashed_subtotals(self.groups, name, hasher, lone=True),
            hashed_total(self.groups, name, hasher),
        )


def _room(width: int) -> int:
    return min(_WHOLE_ROWS, _WHOLE_CELLS // width)


def _by_variety(tallies: dict[str, Tally]) -> list[str]:
    return sorted(tallies, key=lambda name: -tallies[name].distinct)


def _cutoff(hashes: Hashes, rows: int) -> int:
    return ALL if len(hashes) <= rows else int(np.partition(hashes, rows)[rows]) - 1


def _told_apart(names: list[str]) -> list[str]:
    """
    >>> _told_apart(["a", "a", ""])
    ['a', 'a_2', '_3']
    """
    return [name if name and name not in names[:n] else f"{name}_{n + 1}" for n, name in enumerate(names)]
