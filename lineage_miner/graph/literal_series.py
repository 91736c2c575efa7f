"""Which changes of one literal over a job's runs are edits, and which are what a date or an id does on every run."""

from __future__ import annotations

import re
from collections import Counter
from datetime import datetime, timedelta
from itertools import groupby, pairwise
from typing import NamedTuple

from lineage_miner.parse.digests import DATE_OR_ID, TYPE

_ONE_RUN = timedelta(minutes=5)
_AN_HOUR, _A_DAY = timedelta(hours=1), timedelta(hours=25)
_LONGEST_ZONE = timedelta(hours=14)
_ROUTINE = 3
"""What has happened so often is no edit."""
_NAME = re.compile(r"\b(?!as\b)[a-z_]\w*(?![\w.])")
_OF_A_RUN = re.compile(r"(?:\w*_)?(?:batch|run|load|job|etl|execution|snapshot|dt|ts|date|day|hour|week)(?:_?id|_no)?")


class Use(NamedTuple):
    """One statement's entry for the literal."""

    at: datetime
    entry: str
    clearings: int
    """How often the asset had been emptied or replaced by then."""
    number: int
    """By which the caller knows the statement."""


class _Stretch(NamedTuple):
    """Runs in a row that had the same entries. A run has several where it loops, as over regions."""

    entries: frozenset[str]
    runs: list[list[Use]]

    @property
    def start(self) -> datetime:
        return self.runs[0][0].at


class Series:
    def __init__(self, uses: list[Use], expression: str, *, is_view: bool = False) -> None:
        """`uses` are in time order, and were digested under one key. A view keeps its literal with no run."""
        grouped = groupby(_runs(uses), lambda run: frozenset(use.entry for use in run))
        self._stretches = [_Stretch(entries, list(runs)) for entries, runs in grouped]
        self._is_view = is_view
        self._is_named_for_a_run = bool(_OF_A_RUN.fullmatch(" ".join(_NAME.findall(expression.lower()))))
        self._turns = Counter(stretch.entries for stretch in self._stretches)
        self._are_brief = [self._is_brief(*pair) for pair in pairwise(self._stretches)]

    def edits(self, least_runs: int = 1) -> list[tuple[Use, Use]]:
        """The uses before and after each edit of a literal that had stood for so many runs."""
        found = []
        for index, (old, new) in enumerate(pairwise(self._stretches)):
            if len(old.runs) >= least_runs and not (self._moves_on(index) or self._takes_turns(old, new)):
                before = next((use for use in old.runs[-1] if use.entry not in new.entries), old.runs[-1][-1])
                found.append((before, next((u for u in new.runs[0] if u.entry not in old.entries), new.runs[0][0])))
        return found

    @property
    def moves(self) -> bool:
        """Whether it is, of late, a date or an id that the runs keep replacing."""
        if len(self._stretches) < 2:
            return False
        old, new = self._stretches[-2:]
        return self._moves_on(len(self._stretches) - 2) and len(new.runs) <= 2 * len(old.runs)

    @property
    def is_steady(self) -> bool:
        """Whether its last entry has stood for longer than a day's date would."""
        return self._is_view or _span(self._stretches[-1]) > _A_DAY

    def has_lately(self, entry: str) -> bool:
        """Whether the last run had an entry, or it is one of those that take turns."""
        in_turn = (entries for entries, turns in self._turns.items() if turns >= _ROUTINE)
        last = self._stretches[-1].entries
        return entry in last or (self._turns[last] >= _ROUTINE and any(entry in entries for entries in in_turn))

    def _is_brief(self, stretch: _Stretch, following: _Stretch) -> bool:
        is_one_run = len(stretch.runs) == 1 and not self._is_view
        return is_one_run or _AN_HOUR <= following.start - stretch.start <= _A_DAY

    def _takes_turns(self, old: _Stretch, new: _Stretch) -> bool:
        """Whether the entries come and go, as a weekend's does, or those of a loop that once stopped halfway."""
        if old.entries < new.entries or new.entries < old.entries:
            return len(old.runs) < 2 or (len(new.runs) < 2 and new.entries < old.entries)
        return min(self._turns[old.entries], self._turns[new.entries]) >= _ROUTINE

    def _moves_on(self, index: int) -> bool:
        """Whether a stretch ends as those of a date or an id do."""
        old, new = self._stretches[index : index + 2]
        kinds = {entry[0] for entry in old.entries | new.entries}
        if TYPE in kinds:
            return False
        if kinds == {DATE_OR_ID}:
            stood = new.start - old.start if self._is_view else _span(old)
            is_new_month = (old.runs[-1][0].at - _LONGEST_ZONE).month != (new.start + _LONGEST_ZONE).month
            is_rolling = len(self._turns) > _ROUTINE or (len(self._turns) == _ROUTINE and self._are_alike(index))
            return stood <= _A_DAY or is_rolling or (is_new_month and not self._is_view)
        if not self._are_brief[index]:
            return False
        near = range(max(0, index + 1 - _ROUTINE), min(index + 1, len(self._are_brief) + 1 - _ROUTINE))
        is_in_a_chain = any(all(self._are_brief[first : first + _ROUTINE]) for first in near)
        never_stands = all(self._are_brief) and len(self._stretches[-1].runs) <= len(old.runs)
        is_always_new = never_stands and len(self._turns) == len(self._stretches) > 2
        return is_in_a_chain or is_always_new or (self._is_named_for_a_run and all(self._are_brief))

    def _are_alike(self, index: int) -> bool:
        """Whether another stretch lasted about as long as this one."""
        lengths = [new.start - old.start for old, new in pairwise(self._stretches)]
        return any(length >= lengths[index] / 2 for other, length in enumerate(lengths) if other != index)


def _span(stretch: _Stretch) -> timedelta:
    return stretch.runs[-1][-1].at - stretch.start


def _runs(uses: list[Use]) -> list[list[Use]]:
    """The uses, with those of one loop taken together."""
    bursts = [uses[:1]]
    for last, use in pairwise(uses):
        if use.at - last.at < _ONE_RUN and use.clearings == last.clearings:
            bursts[-1].append(use)
        else:
            bursts.append([use])
    if sum(len({use.entry for use in burst}) > 1 for burst in bursts) > 1:
        return bursts
    # With no second burst to go by, a literal that comes twice in a row shows that each statement is a run.
    are_apart = [any(first.entry == second.entry for first, second in pairwise(burst)) for burst in bursts]
    parts = ([[use] for use in burst] if apart else [burst] for burst, apart in zip(bursts, are_apart, strict=True))
    return [run for part in parts for run in part]
