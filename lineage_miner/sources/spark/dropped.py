"""Notices the executions that a log lacks. A busy driver drops events, and says so only in its own output."""

from __future__ import annotations

from collections.abc import Iterator

from lineage_miner.core.model import Gap, Reason

DROPPED = Gap(Reason.UNREADABLE_RECORD, "the driver dropped the events of some executions")
_LONGEST_PLANNING = 3_600_000
"""In milliseconds. An execution is numbered before it is planned, and logged after."""
_MOST_AWAITED = 1000


class Numbering:
    """Spark numbers executions in turn. It need not start at 0, since one JVM can run several applications."""

    def __init__(self) -> None:
        self._first: int | None = None
        self._next = 0
        self._now: int | None = None
        self._awaited: dict[int, int | None] = {}
        """The numbers that were passed over, each with when."""
        self._ran: set[int] = set()
        self._ended: set[int] = set()
        """Those of them that had a job, and those that will not start now."""

    def started(self, number: int, at: int) -> None:
        self._used(number, at)
        self._awaited.pop(number, None)

    def ran(self, number: int, at: int | None) -> None:
        self._used(number, at)
        self._ran.update({number} & self._awaited.keys())

    def _used(self, number: int, at: int | None) -> None:
        self._now = at or self._now
        if self._first is None:
            self._first = self._next = number
        new = range(number, self._first) if number < self._first else range(self._next, number + 1)
        if len(self._awaited) < _MOST_AWAITED:
            self._awaited.update(dict.fromkeys(new[:_MOST_AWAITED], self._now))
        self._first, self._next = min(self._first, number), max(self._next, number + 1)

    def ended(self, number: int, at: int | None, error: str | None) -> None:
        """Take note of an end. One that fails while it is planned has no start; before Spark 3.4, no error either."""
        self._used(number, at)
        if error or (error is None and number not in self._ran):
            self._awaited.pop(number, None)
        elif number in self._awaited:
            self._ended.add(number)

    def lost(self, *, is_over: bool) -> Iterator[tuple[int, int | None]]:
        """The first number and the time of each series of executions that never started in the log."""
        lost = {
            number: at
            for number, at in sorted(self._awaited.items())
            if is_over or number in self._ended or (self._now or 0) - (at or 0) > _LONGEST_PLANNING
        }
        return ((number, at) for number, at in lost.items() if number - 1 not in lost)
