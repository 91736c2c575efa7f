"""The days that an audit looks at, whether their logs are good enough, and the reads in them."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.assets.matching import PatternIndex
from lineage_miner.core.model import Reason
from lineage_miner.core.wording import listed
from lineage_miner.declared.declarations import Settings
from lineage_miner.declared.recognition import Reader
from lineage_miner.graph.logged_plans import hidden_by
from lineage_miner.questions.audit.findings import Coverage
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition
from lineage_miner.store.tables import NO_LOGS

_MAX_LISTED = 5
_DAYS_OF_A_MONTH = 30
_WHO = ["consumer", "identified_by", "tool", "labels", "account", "role", "client"]
_PATH = [*_WHO, "asset", "via"]
_DAILY = ["day", "statements", "hours", "shape_id", "statement_id"]
_SEPARATOR = "\x1f"  # Arrow cannot group by a list
_SAMPLES = 3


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
    """The days to audit. They end with the logs, so that old logs still give their findings."""
    rows = store.totals("coverage", ["day", "dialect", "status"], {"statements": "sum"}).to_pylist()
    logged = [row for row in rows if row["day"] and row["day"] <= today and row["status"] != NO_LOGS]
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
    """A note on statements that hide reads. However few, they may be all that one reader ran."""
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
    harmless = {reason.value for reason in Reason if not reason.hides_reads}
    hiding: Counter[str | None] = Counter()
    by = ["reason", "detail", "dialect", "shape_id", "account"]
    for when in (Between("day", first, last), Among("day", [None])):
        for gap in store.totals("gaps", by, {"statements": "sum"}, [when]).to_pylist():
            if gap["reason"] not in harmless and not hidden_by(gap, gap["dialect"]):
                hiding[gap["account"]] += gap["statements"]
    return hiding


def _understood(rows: list[dict[str, Any]], hiding: Counter[str | None]) -> tuple[int, int]:
    """The numbers of statements and of understood ones, without those set aside, such as `select 1`."""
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


@dataclass(eq=False, slots=True)
class Read:
    reader: Reader
    asset: str
    via: tuple[str, ...]
    first_seen: datetime
    last_seen: datetime
    people: list[str]
    shape_ids: list[int | None]
    columns: dict[str, set[str]]
    """With their uses. The readers of a shared account's shapes have theirs in common."""
    daily: Any
    """Its rows of the store."""

    @property
    def named(self) -> str:
        """The asset that the statement names."""
        return self.via[0] if self.via else self.asset


class Activity(NamedTuple):
    statements: dict[date, int]
    hours: dict[date, int]
    query_ids: tuple[str, ...]
    shape_id: int | None
    """The last two are of the latest statements."""


def shape_name(shape_id: int) -> str:
    return f"{shape_id % 2**64:016x}"


def load_reads(store: StoreReader, window: Window, shared_accounts: Sequence[str]) -> list[Read]:
    """The window's reads, grouped in Arrow into one for each reader and path to an asset."""
    where = window.days + ([Between("first_seen", None, window.as_of)] if window.as_of else [])
    columns = _columns(store.totals("reads", [*_PATH, "column", "uses"], {}, [*where, Between("column")]))
    wanted = [*_PATH, *_DAILY, "first_seen", "last_seen", "people"]
    rows = _joined(store.select("reads", wanted, [*where, Among("column", [None])]), "via", "people")
    rows = rows.append_column("shape", _unattributed_shapes(rows, shared_accounts))
    rows = rows.set_column(rows.column_names.index("day"), "day", rows["day"].cast(pa.int32()))
    totals = [("first_seen", "min"), ("last_seen", "max"), ("people", "distinct"), ("shape_id", "distinct")]
    paths = rows.group_by([*_PATH, "shape"], use_threads=False).aggregate(totals + [(name, "list") for name in _DAILY])
    plain = _rows(paths, *_PATH, "shape", *(f"{name}_{function}" for name, function in totals))
    daily = zip(*(paths[f"{name}_list"] for name in _DAILY), strict=True)
    reads = []
    for (*who, asset, via, shape, first, last, people, shape_ids), lists in zip(plain, daily, strict=True):
        reader = Reader._make([*who, None if shape is None else shape_name(shape)])
        named = [person for some in people for person in _split(some)]
        used = columns.get((*who, asset, via), {})
        reads.append(Read(reader, asset, _split(via), first, last, named, shape_ids or [None], used, lists))
    return reads


def _rows(table: Any, *names: str) -> Iterable[tuple[Any, ...]]:
    return zip(*(table[name].to_pylist() for name in names), strict=True)


def _joined(rows: Any, *names: str) -> Any:
    for name in names:
        rows = rows.set_column(rows.column_names.index(name), name, pc.binary_join(rows[name], _SEPARATOR))
    return rows


def _split(joined: str | None) -> tuple[str, ...]:
    return tuple(joined.split(_SEPARATOR)) if joined else ()


def _unattributed_shapes(rows: Any, shared_accounts: Sequence[str]) -> Any:
    shared = list(filter(PatternIndex(shared_accounts).matching, pc.unique(rows["account"]).to_pylist()))
    is_shared = pc.is_in(rows["account"], pa.array(shared, pa.string()))
    is_nameless = pc.equal(pc.fill_null(rows["identified_by"], "account"), "account")
    return pc.if_else(pc.and_(is_shared, is_nameless), pc.fill_null(rows["shape_id"], 0), None)


def _columns(rows: Any) -> dict[tuple[Any, ...], dict[str, set[str]]]:
    paths = (
        _joined(rows, "via", "uses")
        .group_by(_PATH, use_threads=False)
        .aggregate([("column", "list"), ("uses", "list")])
    )
    found: dict[tuple[Any, ...], dict[str, set[str]]] = {}
    for *path, names, uses in _rows(paths, *_PATH, "column_list", "uses_list"):
        columns = found[tuple(path)] = defaultdict(set)
        for name, how in zip(names, uses, strict=True):
            columns[name].update(_split(how))
    return found


@cache
def _day(number: int) -> date:
    return date(1970, 1, 1) + timedelta(number)


def activity(reads: Iterable[Read]) -> Activity:
    rows = [row for read in reads for row in zip(*(values.as_py() for values in read.daily), strict=True)]
    rows.sort(key=lambda row: (row[0], row[4] or ""), reverse=True)
    statements: Counter[date] = Counter()
    hours: dict[date, int] = defaultdict(int)
    for number, count, bits, _, _ in rows:
        day = _day(number)
        statements[day] += count
        hours[day] |= bits or 0
    query_ids = tuple(dict.fromkeys(row[4] for row in rows if row[4]))[:_SAMPLES]
    # A statement that also reaches the asset in a more direct way is counted there.
    return Activity({day: count or 1 for day, count in statements.items()}, hours, query_ids, rows[0][3])
