"""Which days an audit looks at, and whether their logs are good enough to show that all is well."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from typing import Any

from lineage_miner.audit.declarations import Settings
from lineage_miner.audit.findings import Coverage
from lineage_miner.model import Reason
from lineage_miner.phrases import listed
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition

# A statement with only such gaps still shows who read which asset.
_HIDE_NO_READER = {
    Reason.AMBIGUOUS_COLUMN, Reason.UNKNOWN_COLUMN, Reason.UNKNOWN_SCHEMA, Reason.UNQUALIFIED_NAME,
    Reason.OPEN_TRANSACTION,
}  # fmt: skip
_MAX_LISTED = 5
_DAYS_OF_A_MONTH = 30


@dataclass(frozen=True)
class Window:
    today: date
    """The audit's date."""
    first: date
    last: date
    as_of: datetime | None
    coverage: Coverage
    doubts: tuple[str, ...]
    complete_from: date
    """From this day to the last, the logs miss nothing. After the last, if that cannot be said of any."""
    notes: tuple[str, ...]

    @property
    def days(self) -> list[Condition]:
        return [Between("day", self.first, self.last)]


def window_of(store: StoreReader, settings: Settings, today: date, as_of: datetime | None) -> Window:
    """It ends with the logs, not with the audit's date, so that old logs still give their findings."""
    rows = store.totals("coverage", ["day", "dialect", "status"], {"statements": "sum"}).to_pylist()
    logged = [row for row in rows if row["day"] and row["day"] <= today and row["status"] != "no_logs"]
    last = max((row["day"] for row in logged), default=today)
    earliest = min((row["day"] for row in logged), default=today)
    first = max(earliest, last - timedelta(min(settings.window_days, last.toordinal()) - 1))
    days_of: dict[str | None, set[date]] = defaultdict(set, {name.lower(): set() for name in settings.dialects})
    for row in logged:
        if row["day"] >= first and row["dialect"] and (not settings.dialects or row["dialect"] in days_of):
            days_of[row["dialect"]].add(row["day"])
    days_of = days_of or {None: {row["day"] for row in logged}}
    unlogged = _unlogged(rows, days_of, first, last)
    missing = [day for day in unlogged if not _is_quiet(day, settings)]
    hiding = _hiding(store, first, last)
    statements, understood = _understood([row for row in rows if first <= (row["day"] or last) <= last], hiding)
    logs_until = store.published["logs_until"]
    coverage = Coverage(
        statements, understood, settings.coverage_floor, store.published["logs_from"],
        min(logs_until, as_of) if logs_until and as_of else logs_until, tuple(missing),
    )  # fmt: skip
    doubts = (
        tuple(_doubts(coverage, days_of, today, settings)) if logged else (f"The store has no logs up to {today}.",)
    )
    is_sound = coverage.share >= coverage.floor and not any(_is_late(days, last, settings) for days in days_of.values())
    before = max(missing, default=first - timedelta(1)) if is_sound else last
    is_ahead = not as_of and any(row["day"] and row["day"] > today for row in rows)
    notes = [*_unseen_days(earliest, first, last, today if is_ahead else None), *_unseen_readers(hiding)]
    if quiet := len(unlogged) - len(missing):
        notes.append(f"Days without logs that `settings.quiet_days` excuses: {quiet}.")
    return Window(today, first, last, as_of, coverage, doubts, before + timedelta(1), tuple(notes))


def _unseen_days(earliest: date, first: date, last: date, ahead_of: date | None) -> Iterator[str]:
    if earliest < first:
        yield f"Reads before {first} are not judged. --days widens the window."
    elif (last - first).days + 1 < _DAYS_OF_A_MONTH:
        yield "The logs cover less than a month, so a monthly reader may not be in them."
    if ahead_of:
        yield f"Statements dated after {ahead_of} are not judged. Check the logs' time zone, or give --as-of."


def _unseen_readers(hiding: Counter[str | None]) -> Iterator[str]:
    """Too few to fail the floor, they may still be all that one reader ran."""
    if hiding:
        worst_first = sorted(hiding, key=lambda account: (-hiding[account], account or ""))
        accounts = listed([f"{account or 'no account'} ({hiding[account]:,})" for account in worst_first], _MAX_LISTED)
        yield f"Statements that could be hiding a read: {accounts}. `lineage-miner gaps` lists them."


def _is_quiet(day: date, settings: Settings) -> bool:
    return day in settings.quiet_days or day.weekday() in settings.quiet_days


def _unlogged(rows: list[dict[str, Any]], days_of: dict[str | None, set[date]], first: date, last: date) -> list[date]:
    """Days between a dialect's statements on which it has none."""
    missing: set[date] = set()
    for dialect, days in days_of.items():
        if days:
            began = min(row["day"] for row in rows if row["day"] and dialect in (None, row["dialect"]))
            span = (first + timedelta(offset) for offset in range((last - first).days + 1))
            missing |= {day for day in span if began < day < max(days)} - days
    return sorted(missing)


def _is_late(days: set[date], today: date, settings: Settings) -> bool:
    if not days:
        return True
    since = (max(days) + timedelta(offset + 1) for offset in range((today - max(days)).days))
    return sum(not _is_quiet(day, settings) for day in since) > settings.max_log_age_days


def _hiding(store: StoreReader, first: date, last: date) -> Counter[str | None]:
    """By account, the statements that may have read something unknown."""
    harmless = {reason.value for reason in _HIDE_NO_READER}
    hiding: Counter[str | None] = Counter()
    for when in (Between("day", first, last), Among("day", [None])):
        for gap in store.totals("gaps", ["reason", "account"], {"statements": "sum"}, [when]).to_pylist():
            if gap["reason"] not in harmless:
                hiding[gap["account"]] += gap["statements"]
    return hiding


def _understood(rows: list[dict[str, Any]], hiding: Counter[str | None]) -> tuple[int, int]:
    """Statements that were set aside, such as `select 1`, would only flatter the share."""
    used, with_gaps = (sum(row["statements"] for row in rows if row["status"] == status) for status in ("used", "gap"))
    return used + with_gaps, used + with_gaps - min(with_gaps, hiding.total())  # a statement can have several gaps


def _doubts(coverage: Coverage, days_of: dict[str | None, set[date]], today: date, settings: Settings) -> Iterator[str]:
    for dialect, days in days_of.items():
        logs = f"{dialect} logs" if dialect and (len(days_of) > 1 or not days) else "logs"
        if not days:
            yield f"The window has no {logs}, which `settings.dialects` asks for."
        elif _is_late(days, today, settings):
            yield (
                f"The {logs} end on {max(days)}, {(today - max(days)).days} days before the audit's date. "
                f"Mine newer ones, or audit that day with --as-of {max(days)}."
            )
    if missing := coverage.days_without_logs:
        more = f" and {len(missing) - _MAX_LISTED} more days" if len(missing) > _MAX_LISTED else ""
        yield (
            f"Logs are missing for {', '.join(map(str, missing[:_MAX_LISTED]))}{more}. "
            "Mine them, or list days on which nothing ran under `settings.quiet_days`."
        )
    if coverage.statements and coverage.share < coverage.floor:
        yield (
            f"Only {coverage.understood:,} of {coverage.statements:,} statements show who read what, which is under "
            f"the floor of {coverage.floor * 100:g}%. `lineage-miner gaps` lists the rest."
        )
