"""The second pass: every statement, in parallel, against the schemas then in force."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from pyspark.sql import DataFrame

from lineage_miner.dialects import DIALECTS
from lineage_miner.mining.intake import MICROSECONDS_PER_DAY
from lineage_miner.mining.lookups import EffectsByShape, entries_in, lookups_for
from lineage_miner.mining.python import Buckets, Lookups, Rows, one_of, walk
from lineage_miner.model import HOWS, Gap, Outcome, Position, Read, Reason, content_id
from lineage_miner.replay.catalog import Timeline
from lineage_miner.replay.connection import Connection
from lineage_miner.replay.flows import Change, sources_of
from lineage_miner.replay.resolver import Resolver
from lineage_miner.replay.transactions import Result, Statement
from lineage_miner.store.rows import Day, GapRow, Time

_MAX_GROUPS = 500_000
_SYSTEM_CATALOG = re.compile(r"(^|\.)(pg_catalog|information_schema)\.", re.IGNORECASE)
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}


class _Row(NamedTuple):
    session: str
    lane: int | None
    dialect: str
    echo: bool
    statement_id: str
    shape_id: int | None
    at: int | None
    order: int
    outcome: str
    account: str | None
    catalog: str | None
    schema: str | None
    client: str | None
    workload: str | None
    gap_reason: str | None
    gap_detail: str | None
    file: str
    mined_at: int


class Reading(NamedTuple):
    """Statements of one consumer and day that read the same set of things."""

    day: Day
    consumer: str
    account: str | None
    client: str | None
    set_id: int
    statements: int
    first_seen: Time
    last_seen: Time


class SetMember(NamedTuple):
    set_id: int
    asset: str
    column: str | None
    uses: int
    """A bit for each of HOWS: Spark merges numbers many times faster than sets."""


class Run(NamedTuple):
    target: str
    at: Time
    order: int
    step: int
    statement_id: str
    workload: str | None
    account: str | None
    shape_id: int
    action: str
    change_id: int


class ChangeJson(NamedTuple):
    change_id: int
    json: str


class Tie(NamedTuple):
    """Two assets whose histories must be folded together."""

    first: str
    second: str


class Verdict(NamedTuple):
    day: Day | None
    mined_at: int
    status: str
    reason: str | None
    statements: int


class Output(NamedTuple):
    reading: Reading
    member: SetMember
    run: Run
    change: ChangeJson
    tie: Tie
    gap: GapRow
    verdict: Verdict


def replay(lanes: DataFrame, shapes: DataFrame, facts: DataFrame, buckets: Buckets) -> DataFrame:
    rows = lanes.select(*_Row._fields, "bucket")
    order = ["session", "lane", "at", "order", "statement_id"]
    return walk(rows, order, lookups_for(rows, shapes, facts), buckets, _replay, Output)


def _replay(lookups: Lookups, rows: Rows) -> Iterator[tuple[Any, ...]]:
    effects, timeline = EffectsByShape(lookups), Timeline(entries_in(lookups), settled=True)
    resolver, tally, wrap = Resolver(timeline), _Tally(timeline), one_of(Output)
    for (session, _, dialect), members in groupby(rows, itemgetter(0, 1, 2)):
        connection = Connection(resolver, DIALECTS[dialect], session)
        for row in map(_Row._make, members):
            outcome = _OUTCOMES[row.outcome]
            statement = Statement(
                effects[row.shape_id], row.at or 0, row.order, row.account, row.catalog, row.schema, outcome, row
            )
            for result in connection.run(statement):
                tally.add(result)
            if tally.is_full():
                yield from map(wrap, tally.drain())
        for result in connection.close():
            tally.add(result)
    yield from map(wrap, tally.drain())


@lru_cache(maxsize=65_536)
def _only_metadata(reads: frozenset[Read]) -> bool:
    return bool(reads) and all(_SYSTEM_CATALOG.search(read.asset) for read in reads)


def verdict_on(result: Result) -> tuple[str, str | None]:
    """Every statement is used, set aside by a rule, or a gap. One that was partly understood is a gap."""
    outcome = result.statement.outcome
    if outcome is Outcome.FAILED:
        return "set_aside", "failed"
    if outcome is Outcome.DISCONNECTED:
        return "set_aside", "not_a_statement"
    if not result.changes and _only_metadata(result.reads):
        return "set_aside", "system_catalog"
    if result.gaps:
        return "gap", min(result.gaps).reason.value
    if result.used:
        return "used", None
    return "set_aside", "rolled_back" if result.rolled_back else "no_lineage"


class _Tally:
    """Counts results, so that far fewer rows leave Python than came in."""

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._rows: list[tuple[Any, ...]] = []
        self._readings: dict[tuple[Any, ...], list[int]] = {}
        self._gaps: dict[tuple[Any, ...], list[Any]] = {}
        self._verdicts: Counter[tuple[Any, ...]] = Counter()
        self._set_ids: dict[frozenset[Read], int] = {}
        self._change_ids: dict[Change, int] = {}
        self._ties: set[Tie] = set()

    def is_full(self) -> bool:
        return len(self._rows) + len(self._readings) + len(self._gaps) > _MAX_GROUPS

    def add(self, result: Result) -> None:
        row: _Row = result.statement.note
        if row.echo:
            return
        if row.gap_reason and result.statement.outcome is Outcome.LOST:
            result.gaps = frozenset([Gap(Reason(row.gap_reason), row.gap_detail or "")])
        at = result.statement.at
        day = None if row.at is None else at // MICROSECONDS_PER_DAY
        status, reason = verdict_on(result)
        self._verdicts[day, row.mined_at, status, reason] += 1
        if status == "set_aside":
            return
        for gap in result.gaps:
            seen = self._gaps.setdefault(
                (day, gap.reason.value, gap.detail, row.account, row.shape_id), [0, (row.file, row.order)]
            )
            seen[:] = seen[0] + 1, min(seen[1], (row.file, row.order))
        if result.reads:
            key = (day, row.workload or row.account or "(unknown)", row.account, row.client, result.reads)
            if span := self._readings.get(key):
                span[:] = span[0] + 1, min(span[1], at), max(span[2], at)
            else:
                self._readings[key] = [1, at, at]
        for position, change in result.changes:
            self._add_run(row, position, change)

    def _add_run(self, row: _Row, position: Position, change: Change) -> None:
        if change not in self._change_ids:
            content = msgspec.json.encode(change._replace(links=sorted(change.links, key=repr)))  # type: ignore[arg-type]
            self._change_ids[change] = content_id(content)
            self._rows.append(ChangeJson(self._change_ids[change], content.decode()))
        if change.other:
            self._ties.add(Tie(change.asset, change.other))
        elif self._timeline.has_scratch:
            scratch = [source for source in sources_of(change.links) if self._timeline.is_scratch(source, position)]
            self._ties.update(Tie(change.asset, source) for source in scratch)
        at, order, step = position
        details = (row.statement_id, row.workload, row.account, row.shape_id or 0, change.verb)
        self._rows.append(Run(change.asset, Time(at), order, step, *details, self._change_ids[change]))

    def _set_id(self, reads: frozenset[Read]) -> int:
        if reads not in self._set_ids:
            uses: dict[tuple[str, str], int] = {}
            for asset, column, how in sorted((read.asset, read.column or "", read.how) for read in reads):
                uses[asset, column] = uses.get((asset, column), 0) | bool(column) << HOWS.index(how)
            id_ = self._set_ids[reads] = content_id(repr(uses).encode())
            self._rows += [SetMember(id_, asset, column or None, bits) for (asset, column), bits in uses.items()]
        return self._set_ids[reads]

    def drain(self) -> list[tuple[Any, ...]]:
        for (*key, reads), (count, first, last) in self._readings.items():
            reading = Reading._make((*key, self._set_id(reads), count, first, last))
            self._rows.append(reading)
        rows = self._rows + list(self._ties)
        rows += [GapRow._make((*key, count, *place)) for key, (count, place) in self._gaps.items()]
        rows += [Verdict._make((*key, count)) for key, count in self._verdicts.items()]
        self._rows = []
        for counted in (self._readings, self._gaps, self._verdicts, self._ties):
            counted.clear()
        return rows
