"""The rows that go into the replay and come out of it, counted so that far fewer leave Python than came in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec

from lineage_miner.assets.built_in import is_built_in
from lineage_miner.assets.generated import DBT_BUILD
from lineage_miner.assets.names import Systems
from lineage_miner.attribution import Identity, Rule, identify
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.fields import only_needed
from lineage_miner.core.model import (
    DAY,
    HOUR,
    HOWS,
    RUNS_UNTIL,
    SESSION,
    Day,
    Gap,
    Outcome,
    Position,
    Read,
    Reason,
    Time,
    content_id,
)
from lineage_miner.engine.changes import Change, sources_of
from lineage_miner.engine.resolver import Namespace
from lineage_miner.engine.schema_registry import SchemaRegistry
from lineage_miner.engine.transactions import Result
from lineage_miner.engine.views import Reached, Views
from lineage_miner.parse.ir import Name
from lineage_miner.store.tables import CheckpointRow, GapRow, UnknownCallRow

MAX_PEOPLE = 20
_MAX_GROUPS = 500_000
_LAST_STEP = 2**62
_PARTITION = ("session", "partition", "generation", "dialect", "system")
_SETTING = "dialect system shape_id outcome is_replica is_new account role client labels catalog schema".split()


class ReplayRow(NamedTuple):
    session: int | None
    partition: int | None
    generation: int | None
    dialect: str
    system: str | None
    shape_id: int | None
    outcome: str
    is_replica: bool
    is_new: bool
    account: str | None
    role: str | None
    client: str | None
    labels: str | None
    catalog: str | None
    schema: str | None
    statement_id: str
    at: int | None
    order: int
    session_end: int | None
    connection: int | None
    person: str | None
    gap_reason: str | None
    gap_detail: str | None
    file: str
    line: int
    method: str | None
    facts: str | None
    statements: int | None
    """This and the rest are given where the row is the first of several reads, and stands for them all."""
    last: int | None
    hours: int | None
    people: list[str] | None


partition_of: Callable[[ReplayRow], tuple[Any, ...]] = itemgetter(*map(ReplayRow._fields.index, _PARTITION))
"""The key of a row's session partition."""
setting_of: Callable[[ReplayRow], tuple[Any, ...]] = itemgetter(*map(ReplayRow._fields.index, _SETTING))
"""All of a row that bears on what its statement does, and on whom it is counted for."""


class Reading(NamedTuple):
    """Statements of one consumer, day and shape that read the same set of things."""

    day: Day
    consumer: str
    identified_by: str
    tool: str | None
    labels: str | None
    account: str | None
    role: str | None
    client: str | None
    shape_id: int | None
    set_id: int
    statements: int
    first_seen: Time
    last_seen: Time
    hours: int
    statement_id: str
    people: list[str]


class SetMember(NamedTuple):
    asset: str
    via: list[str]
    column: str | None
    uses: int
    """A bit for each of HOWS: Spark merges numbers many times faster than sets."""
    is_most_direct: bool
    fields: list[str] | None


class ReadSet(NamedTuple):
    set_id: int
    members: list[SetMember]


class Step(NamedTuple):
    """One change to one asset."""

    target: str
    at: int
    order: int
    step: int
    statement_id: str
    job: str | None
    account: str | None
    connection: int | None
    shape_id: int | None
    method: str | None
    facts: str | None
    change_id: int


class ChangeJson(NamedTuple):
    change_id: int
    json: str

    @staticmethod
    def of(change: Change) -> ChangeJson:
        content = msgspec.json.encode(change._replace(links=sorted(change.links, key=repr)))  # type: ignore[arg-type]
        return ChangeJson(content_id(content), content.decode())


class ComponentEdge(NamedTuple):
    """Two assets whose histories must be built together."""

    first: str
    second: str


class StatementCount(NamedTuple):
    """How many statements of a day have one status: `used`, `set_aside` or `gap`."""

    day: Day | None
    dialect: str | None
    status: str
    reason: str | None
    is_new: bool
    statements: int


class Replayed(NamedTuple):
    reading: Reading
    read_set: ReadSet
    step: Step
    change: ChangeJson
    component_edge: ComponentEdge
    gap: GapRow
    unknown_call: UnknownCallRow
    statement_count: StatementCount
    checkpoint: CheckpointRow


@lru_cache(maxsize=65_536)
def _only_metadata(reads: frozenset[Read], dialect: str) -> bool:
    engine = DIALECTS[dialect].engine if dialect in DIALECTS else ""
    return bool(reads) and all(is_built_in(read.asset, engine) for read in reads)


def status_of(result: Result, dialect: str = "") -> tuple[str, str | None]:
    """A statement's status and its reason: used, set aside by a rule, or a gap, even if partly understood."""
    outcome = result.statement.outcome
    if outcome in (Outcome.FAILED, Outcome.REPEATED):
        return "set_aside", outcome.value
    if outcome is Outcome.DISCONNECTED:
        return "set_aside", "not_a_statement"
    if (
        not result.changes
        and _only_metadata(result.reads, dialect)
        and not any(gap.reason.hides_other_work for gap in result.gaps)
    ):
        return "set_aside", "system_catalog"
    if result.gaps:
        return "gap", min(result.gaps).reason.value
    if result.used:
        return "used", None
    return "set_aside", "rolled_back" if result.rolled_back else "no_lineage"


@dataclass(slots=True)
class _Seen:
    first: int
    last: int
    statement_id: str
    statements: int = 0
    hours: int = 0
    people: set[str] = field(default_factory=set)


@dataclass(slots=True)
class _Count:
    statements: int = 0
    first_place: tuple[str, int] = ("", 0)


class Counted(NamedTuple):
    """Where a statement is counted. It serves for others like it, until the tally is drained."""

    total: _Count
    gaps: Sequence[_Count] = ()
    """With its unknown calls."""
    seen: _Seen | None = None
    steps: Sequence[tuple[str, int, str | None, int]] = ()
    """Each with its target, its place in the statement, its job and its change."""


class Tally:
    def __init__(self, registry: SchemaRegistry, views: Views, rules: tuple[Rule, ...], systems: Systems) -> None:
        self._systems = systems
        self._registry = registry
        self._views = views
        # Hashing the rules for every statement would cost more than the rest of the lookup.
        self._identify = lru_cache(65_536)(lambda *facts: identify(rules, *facts))
        self.rows: list[tuple[Any, ...]] = []
        """Those that need no adding up, and so may leave at any time."""
        self._readings: dict[tuple[Any, ...], _Seen] = {}
        self._gaps: dict[tuple[Any, ...], _Count] = {}
        self._calls: defaultdict[tuple[Any, ...], _Count] = defaultdict(_Count)
        self._totals: defaultdict[tuple[Any, ...], _Count] = defaultdict(_Count)
        self._set_ids: dict[frozenset[Reached], int] = {}
        self._change_ids: dict[Change, int] = {}
        self._component_edges: set[ComponentEdge] = set()

    def is_full(self) -> bool:
        return len(self._readings) + len(self._gaps) + len(self._calls) > _MAX_GROUPS

    def add(self, result: Result) -> Counted:
        row: ReplayRow = result.statement.note
        counted = Counted(_Count()) if row.is_replica else self._counted(result, row)
        self.count(counted, row)
        return counted

    def count(self, counted: Counted, row: ReplayRow) -> None:
        total, gaps, seen, steps = counted
        at, statements = row.at or 0, row.statements or 1
        total.statements += statements
        for gap in gaps:
            gap.statements += statements
            gap.first_place = min(gap.first_place, (row.file, row.line))
        if seen:
            seen.statements += statements
            seen.hours |= row.hours or 1 << at % DAY // HOUR
            seen.last = max(seen.last, row.last or at)
            if at <= seen.first and (at, row.statement_id) < (seen.first, seen.statement_id):
                seen.first, seen.statement_id = at, row.statement_id
            if row.person or row.people:
                seen.people.update(row.people or [row.person or ""])
        for target, step, job, change_id in steps:
            run = (row.statement_id, job, row.account, row.connection, row.shape_id, row.method, _of_run(row.facts))
            self.rows.append(Step._make((target, at, row.order, step, *run, change_id)))

    def _counted(self, result: Result, row: ReplayRow) -> Counted:
        # The gap of a statement that ran is a doubt about its order, which matters only if it changed something.
        if row.gap_reason and (result.statement.outcome is Outcome.LOST or result.changes):
            result.add_gap(Gap(Reason(row.gap_reason), row.gap_detail or ""))
        at = result.statement.at
        day, dialect = (None, None) if row.at is None else (at // DAY, row.dialect)
        status, reason = status_of(result, row.dialect)
        total = self._totals[day, dialect, status, reason, row.is_new]
        calls = [self._calls[day, name, dialect, row.account, row.shape_id] for name in result.unknown_calls]
        if status == "set_aside":
            return Counted(total, calls)
        place = (dialect, self._database(row)) if result.gaps else ()
        keys = [(day, gap.reason.value, gap.detail, row.account, row.shape_id, *place) for gap in result.gaps]
        gaps = calls + [self._gaps.setdefault(key, _Count(0, (row.file, row.line))) for key in keys]
        target, seen = _target(result) if result.changes else None, None
        identity: Identity = self._identify(row.account, row.role, row.client, row.labels, target)
        if result.reads:
            reached = self._views.through(result.reads, (at, row.order, _LAST_STEP))
            who = (day, identity, row.labels, row.account, row.role, row.client, row.shape_id, reached)
            seen = self._readings.get(who) or self._readings.setdefault(who, _Seen(at, at, row.statement_id))
        job = identity.consumer if identity.is_job else None
        steps = [(change.asset, place[2], job, self._change_id(place, change)) for place, change in result.changes]
        return Counted(total, gaps, seen, steps)

    def _database(self, row: ReplayRow) -> str | None:
        """The one that the log gives a statement, as the names of its assets begin."""
        if row.dialect not in DIALECTS:
            return None
        dialect = self._systems.dialect(row.dialect, row.system)
        key = Namespace.initial(row.catalog, row.schema, None, dialect).key(Name(("",)), dialect)
        return (key._replace(schema=None) if dialect.has_catalogs else key).asset or None

    def _change_id(self, position: Position, change: Change) -> int:
        if (id_ := self._change_ids.get(change)) is None:
            self.rows.append(encoded := ChangeJson.of(change))
            id_ = self._change_ids[change] = encoded.change_id
        if change.other:
            self._component_edges.add(ComponentEdge(change.asset, change.other))
        elif self._registry.has_scratch:
            scratch = [source for source in sources_of(change.links) if self._registry.is_scratch(source, position)]
            self._component_edges.update(ComponentEdge(change.asset, source) for source in scratch)
        return id_

    def _set_id(self, reached: frozenset[Reached]) -> int:
        if reached not in self._set_ids:
            uses: dict[tuple[int, str, str, tuple[str, ...]], int] = {}
            paths: dict[tuple[int, str, str, tuple[str, ...]], set[str | None]] = defaultdict(set)
            for (asset, column, how, path), via in reached:
                key = len(via), asset, column or "", via
                uses[key] = uses.get(key, 0) | bool(column) << HOWS.index(how)
                paths[key].add(path)
            ways: dict[tuple[str, str], tuple[str, ...]] = {}
            members = []
            for key, bits in sorted(uses.items()):
                _, asset, column, via = key
                is_first = ways.setdefault((asset, column), via) == via
                members.append(SetMember(asset, list(via), column or None, bits, is_first, only_needed(paths[key])))
            id_ = self._set_ids[reached] = content_id(msgspec.json.encode(members))
            self.rows.append(ReadSet(id_, members))
        return self._set_ids[reached]

    def drain(self) -> list[tuple[Any, ...]]:
        for (day, identity, *facts, reached), seen in self._readings.items():
            counts = (seen.statements, seen.first, seen.last, seen.hours, seen.statement_id)
            people = sorted(seen.people)[:MAX_PEOPLE]
            reading = Reading._make((day, *identity[:3], *facts, self._set_id(reached), *counts, people))
            self.rows.append(reading)
        rows = self.rows + list(self._component_edges)
        rows += [GapRow._make((*key[:5], n.statements, *n.first_place, *key[5:])) for key, n in self._gaps.items()]
        rows += [UnknownCallRow._make((*key, count.statements)) for key, count in self._calls.items()]
        rows += [StatementCount._make((*key, count.statements)) for key, count in self._totals.items()]
        self.rows.clear()
        for counted in (self._readings, self._gaps, self._calls, self._totals, self._component_edges):
            counted.clear()
        return rows


def _of_run(facts: str | None) -> str | None:
    """A statement's facts, less those that only the replay needs."""
    if not facts or (SESSION not in facts and RUNS_UNTIL not in facts):
        return facts
    kept = {name: fact for name, fact in msgspec.json.decode(facts).items() if name not in (SESSION, RUNS_UNTIL)}
    return msgspec.json.encode(kept).decode() if kept else None


def _target(result: Result) -> str | None:
    """The asset that names an anonymous writer. A scratch table's name says what it becomes, or nothing."""
    written = [change for _, change in result.changes if change.verb in ("add", "replace", "rename")]
    lasting = [change.asset for change in written if not change.scratch]
    built = [name for change in written for name, mark, _ in [change.asset.partition(DBT_BUILD)] if mark]
    return next(iter(lasting[::-1] + built), None)
