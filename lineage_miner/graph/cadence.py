"""How often a consumer reads, and whether a clock or a person seems to start it."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from datetime import date, timedelta
from itertools import pairwise
from statistics import median_low
from typing import Literal, NamedTuple

Label = Literal["hourly", "daily", "weekdays", "weekly", "monthly", "periodic", "irregular", "once"]

_MOSTLY = 0.75
"""The share of days, or of gaps between them, that must fit a pattern. Schedules skip and retry."""
_HOURS_OF_AN_HOURLY_DAY = 16
"""More than a working day, so that a busy person is not taken for a clock."""
_LEAST_DAYS_OF_A_SCHEDULE = 3
_ALL_HOURS = (1 << 24) - 1
_SATURDAY = 5


class Cadence(NamedTuple):
    label: Label
    scheduled: bool


def cadence(hours: Mapping[date, int], no_logs: Collection[date] = ()) -> Cadence:
    """`hours` has a bit for each hour in which it read, for each day on which it did.

    >>> cadence({date(2026, 3, day): 1 << 6 for day in (2, 9, 16)})
    Cadence(label='weekly', scheduled=True)
    """
    days = sorted(hours)
    bits = [hours[day] or 0 for day in days]
    gap = median_low((later - day).days for day, later in pairwise(days)) if len(days) > 1 else None
    if _is_hourly(bits) and gap in (None, 1, 2):
        return Cadence("hourly", True)
    if gap is None:
        return Cadence("once", False)
    label = _rhythm(days, no_logs)
    if label == "irregular" and _has_a_fixed_gap(days, gap):
        label = "periodic"
    return Cadence(label, label != "irregular" and _keeps_its_hours(bits))


class Cadences:
    """Remembers its judgements, since a job reads all its tables at the same times."""

    def __init__(self, no_logs: Collection[date]) -> None:
        self._no_logs = no_logs
        self._known: dict[tuple[object, ...], Cadence] = {}

    def of(self, hours: Mapping[date, int]) -> Cadence:
        key = (*hours, *hours.values())
        if key not in self._known:
            self._known[key] = cadence(hours, self._no_logs)
        return self._known[key]


def _is_hourly(bits: Sequence[int]) -> bool:
    whole_days = bits[1:-1] or [max(bits, key=int.bit_count, default=0)]  # the first and last may be cut short
    return _mostly([day.bit_count() >= _HOURS_OF_AN_HOURLY_DAY for day in whole_days])


def _rhythm(days: Sequence[date], no_logs: Collection[date]) -> Label:
    gaps = [(later - day).days for day, later in pairwise(days)]
    if _mostly([gap in range(26, 36) for gap in gaps]):
        return "monthly"
    if len(days) < _LEAST_DAYS_OF_A_SCHEDULE:
        return "irregular"
    if _mostly([gap % 7 == 0 for gap in gaps]) and median_low(gaps) == 7:
        return "weekly"
    span = (days[0] + timedelta(offset) for offset in range(sum(gaps) + 1))
    active = set(days)
    logged = [day for day in span if day in active or day not in no_logs]
    weekends = [day in active for day in logged if day.weekday() >= _SATURDAY]
    if weekends and sum(weekends) <= (1 - _MOSTLY) * len(weekends):
        is_full = _mostly([day in active for day in logged if day.weekday() < _SATURDAY])
        return "weekdays" if is_full else "irregular"
    return "daily" if _mostly([day in active for day in logged]) else "irregular"


def _has_a_fixed_gap(days: Sequence[date], gap: int) -> bool:
    """Every third day, or Mondays and Thursdays."""
    fixed = gap > 1 and _mostly([(later - day).days == gap for day, later in pairwise(days)])
    active = set(days)
    repeats = [day + timedelta(7) in active for day in days if day + timedelta(7) <= days[-1]]
    return len(days) > _LEAST_DAYS_OF_A_SCHEDULE and (fixed or (len(repeats) > 3 and all(repeats)))


def _keeps_its_hours(bits: Sequence[int]) -> bool:
    """Each day is held against the one before, since schedules get changed. Runs may drift by an hour."""
    pairs = list(pairwise(bits))
    near = [not day & ~_widened(later) and not later & ~_widened(day) for day, later in pairs]
    return all(bits) and _mostly(near) and 2 * sum(day == later for day, later in pairs) >= len(pairs)


def _widened(bits: int) -> int:
    return (bits | bits << 1 | bits >> 1 | bits << 23 | bits >> 23) & _ALL_HOURS


def _mostly(facts: Sequence[bool]) -> bool:
    return sum(facts) >= _MOSTLY * len(facts)
