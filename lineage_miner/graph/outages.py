"""The times for which logs seem to be lost: they have nothing, though they usually have something then."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import date, datetime, time, timedelta
from typing import NamedTuple

from lineage_miner.core.schedule import LONGEST_PERIOD_DAYS

_HOUR, _DAY = timedelta(hours=1), timedelta(1)
_FEWEST_DAYS = 3
_USUALLY = 0.8
_AROUND = range(-2, 3)  # work starts late and ends early, so only an hour well inside a busy time counts
_SATURDAY = 5


class Outage(NamedTuple):
    start: datetime
    end: datetime

    def __str__(self) -> str:
        first, last = self.start.date(), (self.end - _HOUR).date()
        if self.start.hour or self.end.hour:
            return f"{self.start:%Y-%m-%d %H:%M} to {self.end:{'%H:%M' if first == last else '%Y-%m-%d %H:%M'}} UTC"
        return f"{first} to {last}" if last > first else str(first)


def outages(hours: Mapping[date, int], first: date | None, last: date) -> list[Outage]:
    """Those from `first` to `last`, given a bit for each hour of each day that has a statement.

    An earlier one than the last month no longer counts, since whatever ran during it has come round again.

    >>> [str(each) for each in outages({date(2026, 3, day): 4 for day in (2, 3, 5, 6)}, None, date(2026, 3, 6))]
    ['2026-03-04']
    """
    month = LONGEST_PERIOD_DAYS * _DAY
    until = max((day for day in hours if day <= last), default=last)
    recent = {day: bits for day, bits in hours.items() if until - 2 * month <= day <= last and bits}
    if len(recent) < _FEWEST_DAYS:
        return []
    since = min(max(first or date.min, last - month), until + _DAY)
    lost = {hour for day in _lost_days(recent, last) for hour in _hours_of(day)} | {*_lost_hours(recent)}
    lost = {hour for hour in lost if hour.date() >= since}
    starts, ends = (sorted(hour for hour in lost if hour + step not in lost) for step in (-_HOUR, _HOUR))
    return [Outage(start, end + _HOUR) for start, end in zip(starts, ends, strict=True)]


def _lost_days(hours: Mapping[date, int], last: date) -> Iterator[date]:
    """The days with no statement, in logs that have most days, unless that day of the week never has one."""
    first, until = min(hours), max(hours)
    if 2 * len(hours) > (until - first).days + 1:
        end = max(until, last - _DAY)  # one export may well be a day behind another
        empty = [day for n in range((end - first).days) if (day := first + n * _DAY) not in hours]
        times, worked = Counter(day.weekday() for day in empty if day < until), {day.weekday() for day in hours}
        days_off = {weekday for weekday in range(7) if weekday >= _SATURDAY or times[weekday] > 1} - worked
        yield from (day for day in empty if day.weekday() not in days_off)


def _lost_hours(hours: Mapping[date, int]) -> Iterator[datetime]:
    """The hours with no statement, where other working days, or other days of the weekend, are busy."""
    busy = {hour for day, bits in hours.items() for hour in _hours_of(day) if bits >> hour.hour & 1}
    first, last = min(busy), max(busy)
    watched = {hour for day in hours for hour in _hours_of(day) if first <= hour <= last}
    days, busy_days = Counter(map(_slot, watched)), Counter(map(_slot, busy))

    def is_usually_busy(hour: datetime) -> bool:
        others = days[_slot(hour)] - (hour in watched)
        return others >= _FEWEST_DAYS and busy_days[_slot(hour)] - (hour in busy) >= _USUALLY * others

    return (hour for hour in watched - busy if all(is_usually_busy(hour + n * _HOUR) for n in _AROUND))


def _slot(hour: datetime) -> tuple[bool, int]:
    return hour.weekday() >= _SATURDAY, hour.hour


def _hours_of(day: date) -> Iterator[datetime]:
    return (datetime.combine(day, time(hour)) for hour in range(24))
