"""Which silences of a log are taken for lost logs."""

import random
from datetime import date, timedelta

import pytest

from lineage_miner.graph.outages import outages

MONDAY = date(2026, 3, 2)
NIGHT, OFFICE, ALWAYS = 1 << 2, sum(1 << hour for hour in range(8, 18)), (1 << 24) - 1


def found(days, last=None, first=None):
    hours = {MONDAY + timedelta(day): bits for day, bits in days.items()}
    since = None if first is None else MONDAY + timedelta(first)
    return list(map(str, outages(hours, since, MONDAY + timedelta(max(days) if last is None else last))))


def log(days, bits, lost=()):
    return {day: bits for day in range(days) if day not in lost}


def without(bits, *hours):
    return bits & ~sum(1 << hour for hour in hours)


@pytest.mark.parametrize(
    ("days", "expected"),
    [
        (log(10, NIGHT, lost=[2, 3]), ["2026-03-04 to 2026-03-05"]),
        (log(14, NIGHT, lost=[5]), ["2026-03-07"]),
        (log(12, OFFICE, lost=[5, 6, 9]), ["2026-03-11"]),
        (log(5, ALWAYS) | {2: without(ALWAYS, 3)}, ["2026-03-04 03:00 to 04:00 UTC"]),
        (log(5, OFFICE) | {3: without(OFFICE, 11, 12, 13)}, ["2026-03-05 11:00 to 14:00 UTC"]),
        (log(12, ALWAYS, lost=[9]) | {8: without(ALWAYS, 22, 23)}, ["2026-03-10 22:00 to 2026-03-12 00:00 UTC"]),
    ],
)
def test_lost_days_and_hours_are_found(days, expected):
    assert found(days) == expected


@pytest.mark.parametrize(
    "days",
    [
        pytest.param(log(8, OFFICE, lost=[5, 6]), id="a first weekend"),
        pytest.param(log(21, OFFICE, lost=[4, 5, 11, 12, 18, 19]), id="a weekend of Friday and Saturday"),
        pytest.param(log(14, OFFICE) | dict.fromkeys([5, 6, 12, 13], NIGHT), id="only a nightly job at weekends"),
        pytest.param(log(5, OFFICE) | {3: without(OFFICE, 16, 17)}, id="an early evening"),
        pytest.param(log(5, NIGHT) | {3: NIGHT << 2}, id="a late job"),
        pytest.param(log(5, ALWAYS) | {0: ALWAYS - 255, 4: 255}, id="where the logs begin and end"),
        pytest.param(dict.fromkeys([0, 7, 14, 21], NIGHT), id="a weekly job"),
    ],
)
def test_an_ordinary_silence_is_none(days):
    assert found(days) == []


def test_one_counts_for_a_month_and_only_in_its_window():
    days = log(60, NIGHT, lost=[10])
    assert [bool(found(days, last)) for last in (9, 11, 45, 46)] == [False, True, True, False]
    assert found(days, 20, first=11) == []


def test_logs_that_stop_while_others_go_on_are_lost_for_good():
    assert found(log(7, NIGHT), last=8) == []
    assert found(log(7, NIGHT), last=200) == ["2026-03-09 to 2026-09-16"]


def test_any_hours_cut_from_a_log_that_never_rests_are_found():
    draw = random.Random(1)
    for _ in range(50):
        day, start = draw.randrange(2, 26), draw.randrange(20)
        end = start + draw.randrange(1, 4)
        days = log(28, ALWAYS) | {day: without(ALWAYS, *range(start, end))}
        assert found(days) == [f"{MONDAY + timedelta(day)} {start:02}:00 to {end:02}:00 UTC"]
