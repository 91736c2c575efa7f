"""What became of each day's statements, and which days have none."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

from lineage_miner.mining.replayed import Verdict
from lineage_miner.model import Day
from lineage_miner.store.rows import CoverageRow

NO_LOGS = "no_logs"
_LONGEST_HISTORY_DAYS = 3660  # a stray date in 1970 opens no hole of fifty years


def coverage_rows(verdicts: list[Verdict], last_day: int | None) -> list[CoverageRow]:
    counts: Counter[tuple[Day | None, str | None, str, str | None]] = Counter()
    for day, dialect, status, reason, _, statements in verdicts:
        counts[day, dialect, status, reason] += statements
    rows = [CoverageRow(*key, statements) for key, statements in counts.items()]
    return rows if last_day is None else [*rows, *_days_without_logs(rows, last_day)]


def _days_without_logs(rows: list[CoverageRow], last_day: int) -> Iterator[CoverageRow]:
    """By dialect, so that one warehouse's logs do not hide that another's have stopped."""
    logged: dict[str | None, set[int]] = {}
    for row in rows:
        if row.day is not None and last_day - _LONGEST_HISTORY_DAYS <= row.day <= last_day:
            logged.setdefault(row.dialect, set()).add(row.day)
    for dialect, days in logged.items():
        missing = (day for day in range(min(days), last_day + 1) if day not in days)
        yield from (CoverageRow(Day(day), dialect, NO_LOGS, None, 0) for day in missing)
