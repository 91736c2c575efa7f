"""The schema pass: every schema change, in time order, in one task. A chain of `SELECT *` tables needs no more."""

from __future__ import annotations

import heapq
from collections.abc import Iterable, Iterator
from functools import partial, reduce
from itertools import groupby, tee
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace
from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from lineage_miner.assets.names import Systems, in_system
from lineage_miner.assets.rules import Naming
from lineage_miner.collect.histories import row_in
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import CATALOG, DAY, HOUR, TABLE_HISTORY, Day, Outcome, Position, Time
from lineage_miner.engine.changes import Change
from lineage_miner.engine.definitions import (
    BEGINNING,
    DEFAULT_PATH,
    Definition,
    Key,
    SchemaVersion,
    ahead_of,
    in_its_system,
    named_by_rule,
)
from lineage_miner.engine.dependencies import DependencyHistory, Held, Interval, Redefined
from lineage_miner.engine.exports import Export, Exports, Listed
from lineage_miner.engine.refusals import Use, restored_by
from lineage_miner.engine.resolver import Namespace, Resolver
from lineage_miner.engine.schema_registry import (
    History,
    SchemaRegistry,
    Span,
    schema_spans,
    still_needed,
    without_repeats,
)
from lineage_miner.engine.session import BLANK, Session
from lineage_miner.engine.shape_traits import spelled_version
from lineage_miner.engine.transactions import Result, Statement
from lineage_miner.engine.triggers import Triggers
from lineage_miner.engine.views import Views, views_in
from lineage_miner.mining.derive.commits import commit_id
from lineage_miner.mining.derive.counts import ChangeJson, Step
from lineage_miner.mining.derive.partitioning import SCHEMA, TRANSACTION
from lineage_miner.mining.derive.table_states import TableStates
from lineage_miner.mining.spark.arrow_udf import (
    Buckets,
    DayRange,
    EffectsByShape,
    Lookups,
    Rows,
    lookup,
    map_sorted_partitions,
    one_of,
)
from lineage_miner.parse.ir import ALL_TABLES, ColumnType
from lineage_miner.store.frames import hour_bit
from lineage_miner.store.tables import CheckpointRow, DependencyRow, SchemaRow

_ENTRIES = msgspec.json.Decoder(list[SchemaVersion])
_LISTING = msgspec.json.Decoder(Listed)
_PLACE = ("catalog", "schema", "dialect", "system")
_LISTED = ("catalog", "schema", "columns", "types", "nullable")
_LAST = 2**62
UNSURE_DIALECTS = [name for name, dialect in DIALECTS.items() if dialect.log_may_hide_failures]
EXTERNAL_EVIDENCE = ("export", "unknown")
"""Schemas that began by these are worked out afresh by every run."""
ANY_NAME = ""
"""Stands for the name of a lookup that every statement may need."""


class SchemaPassRow(NamedTuple):
    session: int
    generation: int
    session_end: int
    dialect: str
    shape_id: int | None
    at: int
    order: int
    statement_id: str
    account: str | None
    catalog: str | None
    schema: str | None
    outcome: str
    system: str | None
    facts: str | None
    file: str
    line: int
    used_at: int | None
    """Given where the row is not to be run: it ends a day, and stands for the day's last use of its shape."""


class SchemaLookup(NamedTuple):
    """The entries of one table or routine, for the statements that mention its name."""

    name: str
    json: str


class SchemaChangeHours(NamedTuple):
    """A bit for each hour of a day in which a read that mentions a name may begin to mean something else."""

    name: str
    day: Day
    hours: int


class ViewJson(NamedTuple):
    json: str


class InRoutine(NamedTuple):
    """A name that a call, a trigger or a policy may reach, and whose entries every task of the replay gets."""

    name: str


class FinalState(NamedTuple):
    """What is last known of a table."""

    asset: str
    type: str | None
    columns: list[str] | None
    dropped_at: Time | None


class Evidence(NamedTuple):
    """What is known of the tables, apart from the schema changes that are being run."""

    seen_qualified: DataFrame
    exported: DataFrame
    aliases: DataFrame
    checkpoint: DataFrame
    definitions: DataFrame
    """As lookups: the exports that have them, tables' own histories, and the dependencies at the checkpoint."""


class SchemaHistory(NamedTuple):
    schema_lookup: SchemaLookup
    change_hours: SchemaChangeHours
    view: ViewJson
    in_routine: InRoutine
    final_state: FinalState
    schema: SchemaRow
    dependency: DependencyRow
    checkpoint: CheckpointRow
    step: Step
    change: ChangeJson


def shape_uses(statements: DataFrame) -> DataFrame:
    """How often and when each shape ran, by day and by the place where its names resolve."""
    return statements.groupBy("shape_id", "day", *_PLACE).agg(
        F.min("at").alias("first"),
        F.max("at").alias("last"),
        F.count("*").alias("statements"),
        F.collect_set("logged_as").alias("logged_as"),
        F.bit_or(hour_bit()).alias("hours"),
    )


def seen_qualified(uses: DataFrame, shapes: DataFrame) -> DataFrame:
    """Each qualified name in the logs, with the first `day` from which that shows its table to exist."""
    names = uses.join(shapes.select("shape_id", F.explode("spelled").alias("parts")), "shape_id")
    return names.groupBy("parts", *_PLACE).agg(F.min(F.floor(F.col("first") / DAY)).alias("day"))


def with_last_uses(
    changes: DataFrame, changing: DataFrame, statements: DataFrame, shapes: DataFrame, entries: DataFrame
) -> tuple[DataFrame, DataFrame]:
    """The rows and shapes of the pass, with each day's last uses of the tables whose DROP or RENAME may have failed."""
    doubted = entries.where(F.col("json").rlike('"(is_doubted|doubts|links)":'))  # a view may stand on one
    names = changing.where(F.col("role") == SCHEMA).select(F.explode("names").alias("name"))
    names = names.union(doubted.select(F.lower(F.get_json_object("json", "$[0].key[2]"))))
    mentions = shapes.where(F.col("role") < SCHEMA).select("shape_id", F.explode("names").alias("name"))
    users = mentions.join(names, "name", "left_semi")
    uses = statements.where(F.col("dialect").isin(UNSURE_DIALECTS)).join(users, "shape_id", "left_semi")
    last = F.max(F.struct(F.col("at").alias("used_at"), "order", "statement_id", "account", "file", "line"))
    rows = uses.groupBy("shape_id", "day", *_PLACE).agg(last.alias("last")).select("*", "last.*")
    rows = rows.withColumns({"at": (F.unix_date("day") + 1) * F.lit(DAY) - 1, "order": F.lit(_LAST)})
    also = shapes.where(F.col("role") < TRANSACTION).join(users, "shape_id", "left_semi")
    return changes.unionByName(rows, allowMissingColumns=True), changing.union(also.select(*changing.columns))


def export_lookups(exports: DataFrame, objects: DataFrame, shapes: DataFrame, start: int | None) -> DataFrame:
    """The exports that a pass needs, with their objects and shapes: each first one, and those since a day."""
    others = exports.select(
        *(F.col(name).alias(f"other_{name}") for name in ("system", "catalog", "schemas", "exported_at"))
    )
    is_earlier = F.expr(
        "other_system = system and other_catalog <=> catalog and other_exported_at < exported_at"
        " and (size(schemas) = 0 or size(other_schemas) = 0 or arrays_overlap(schemas, other_schemas))"
    )
    first = exports.join(others, is_earlier, "left_anti").withColumn("is_first", F.lit(True))
    later = exports.join(others, is_earlier, "left_semi").withColumn("is_first", F.lit(False))
    wanted = first.union(later).withColumn("at", F.unix_micros("exported_at"))
    wanted = wanted if start is None else wanted.where(F.col("is_first") | (F.col("at") >= start * DAY))
    listed = objects.join(wanted.select(F.explode("objects").alias("object_id")), "object_id", "left_semi")
    return (
        lookup(wanted, "export", F.to_json(F.struct("*")))
        .union(
            lookup(
                listed, "object", F.to_json(F.struct("kind", "name", "shape_id", "dependent", *_LISTED)), "object_id"
            )
        )
        .union(lookup(shapes.join(listed, "shape_id", "left_semi"), "shape", "effects", "shape_id"))
    )


def build_schema_history(
    changes: DataFrame,
    shapes: DataFrame,
    saved: DataFrame,
    evidence: Evidence,
    day_range: DayRange,
    naming: Naming,
) -> DataFrame:
    """Rows of `SchemaHistory`, from the schema changes, their shapes and the saved sessions."""
    changes = changes if "used_at" in changes.columns else changes.withColumn("used_at", F.lit(None).cast("bigint"))
    rows = changes.select(*SchemaPassRow._fields, F.lit(0).cast("bigint").alias("bucket"))
    listed = F.struct(F.col("type").alias("kind"), F.col("table").alias("name"), *_LISTED)
    exported = F.struct("system", F.unix_micros("valid_from").alias("valid_from"), listed.alias("table"))
    lookups = [
        lookup(shapes, "shape", "effects", "shape_id"),
        lookup(saved, "connection", id_="session"),
        lookup(evidence.seen_qualified, "spelled", F.to_json(F.struct("*"))),
        lookup(evidence.exported, "exported", F.to_json(exported)),
        lookup(evidence.checkpoint, "entries"),
        lookup(evidence.aliases, "entries"),
        evidence.definitions,
    ]
    run = partial(schema_history_rows, day_range, naming)
    return map_sorted_partitions(
        rows, ["at", "order", "statement_id"], reduce(DataFrame.union, lookups), Buckets(), run, SchemaHistory
    )


def schema_history_rows(day_range: DayRange, naming: Naming, lookups: Lookups, rows: Rows) -> Iterator[tuple[Any, ...]]:
    start = BEGINNING if day_range.start is None else ahead_of(day_range.start * DAY)
    known = [in_its_system(entry, naming.systems) for entry in entries_in(lookups)]
    effects, wrap = EffectsByShape(lookups), one_of(SchemaHistory)
    objects = {id_ or 0: _LISTING.decode(json) for id_, json in lookups.pop("object", ())}
    listings = [msgspec.json.decode(json, type=Export) for _, json in lookups.get("export", ())]
    exports = Exports(listings, objects, effects, naming)
    named = (msgspec.json.decode(json) for _, json in lookups.pop("state", ()))
    states = TableStates(((asset, int(at), row_in(row)) for asset, at, row in named), exports)
    evidence = _external_evidence(lookups, naming, {version.key: version for version in states.past()})
    registry = SchemaRegistry(
        [*known, *evidence], is_complete=False, start=start, rules=naming.rules, completed=states.completed
    )
    saved = dict(lookups.get("connection", ()))
    yield from map(wrap, _run_side_by_side(rows, registry, effects, saved, states, naming.systems))
    held = (msgspec.json.decode(json, type=Held) for _, json in lookups.get("dependencies", ()))
    first_at = min([day_range.first_at or _LAST, *(export.at for export in listings if day_range.start is None)])
    views = list(views_in(registry))
    dependencies = DependencyHistory(registry, Views(views), naming.systems, held)
    yield from map(wrap, _dependencies(dependencies, day_range, first_at))
    other_names: dict[Key, set[str]] = {}
    for alias in known:
        if alias.same_as:
            other_names.setdefault(registry.by_rule(alias.same_as), set()).add(alias.key.name.lower())
            yield from (wrap(SchemaLookup(key.name.lower(), _encoded([alias]))) for key in (alias.key, alias.same_as))
    histories = list(registry.histories())
    yield from (wrap(ViewJson(_encoded(view))) for view in views)
    triggers = Triggers(histories)
    yield from (wrap(InRoutine(name)) for name in triggers.names())
    behind_reads = triggers.names_behind_reads()
    behind = (it for key, history in histories if key.name.lower() in behind_reads for part in history for it in part)
    ends = [*((view.start, view.end) for view in views), *((it.position, it.committed) for it in behind)]
    view_hours = _hours_by_day(end for pair in ends for end in pair)
    seen_through = {view.asset for view in views}.union(triggers.on_read)
    if triggers.overloads:  # any read may call one
        yield from (wrap(SchemaChangeHours(ANY_NAME, *day)) for day in view_hours.items())
    for key, history in histories:
        entries = [*map(_for_replay, history.external_evidence), *without_repeats([*map(_for_replay, history.defined)])]
        hours = _hours_by_day(end for entry in entries for end in (entry.position, entry.committed))
        days = [*hours.items(), *(view_hours.items() if key.asset in seen_through else ())]  # any may lie beneath it
        names = {key.name.lower(), *other_names.get(key, ())}
        names.update([ALL_TABLES] if key in registry.moved else [])
        if key.name == DEFAULT_PATH or naming.rules.may_hide_behind_another_name(key.asset):
            names = {ANY_NAME}
        yield from (wrap(SchemaLookup(name, _encoded(entries))) for name in names)
        yield from (
            wrap(SchemaChangeHours(name, *day))
            for name in names
            for day in days
            if not day_range.is_before(day[0] * DAY)
        )
        yield from map(wrap, _what_follows(key, history, day_range))


def _hours_by_day(positions: Iterable[Position | None]) -> dict[Day, int]:
    hours: dict[Day, int] = {}
    for position in filter(None, positions):
        day, time = divmod(position[0], DAY)
        if position not in (BEGINNING, ahead_of(day * DAY)):
            hours[Day(day)] = hours.get(Day(day), 0) | 1 << time // HOUR
    return hours


def entries_in(lookups: Lookups) -> Iterator[SchemaVersion]:
    """The schema versions among some lookups, each once, though a table's come under each of its names."""
    return (entry for _, json in dict.fromkeys(lookups.get("entries", ())) for entry in _ENTRIES.decode(json))


class _ExportedColumns(msgspec.Struct):
    table: Listed
    system: str = ""
    valid_from: int | None = None


def _external_evidence(lookups: Lookups, naming: Naming, past: dict[Key, SchemaVersion]) -> Iterator[SchemaVersion]:
    """What is known before the log's first word. `past` is what the exports with definitions say."""
    yield from past.values()
    for row in (msgspec.json.decode(json) for _, json in lookups.get("spelled", ())):
        place = (row.get("catalog"), row.get("schema"), naming.systems.dialect(row["dialect"], row.get("system")))
        yield spelled_version(row["parts"], *place, since=ahead_of(row["day"] * DAY))
    for export in (msgspec.json.decode(json, type=_ExportedColumns) for _, json in lookups.get("exported", ())):
        since, table = BEGINNING if export.valid_from is None else ahead_of(export.valid_from), export.table
        key = Key(in_system(table.catalog, export.system, naming.systems.prefixes), table.schema, table.name or "")
        if (meant := named_by_rule(key, naming.rules)) != key:  # a search path still finds it by its own name
            yield SchemaVersion(key, since, Definition(evidence="spelled"))
        if meant not in past or since != BEGINNING:
            yield SchemaVersion(
                meant, since, table.over((meant in past and past[meant].definition) or table.relation())
            )


def _run_side_by_side(
    rows: Rows,
    registry: SchemaRegistry,
    effects: EffectsByShape,
    saved: dict[int | None, str],
    states: TableStates,
    systems: Systems,
) -> Iterator[Step | ChangeJson]:
    """Fill the registry, and yield the steps that the replay cannot know of: cascades, and refusals that show later."""
    resolver = Resolver(registry)
    sessions: dict[tuple[int, int], Session] = {}
    ends: list[tuple[int, tuple[int, int]]] = []
    day = None

    def stated_until(at: int) -> Iterator[Step | ChangeJson]:
        for change, commit in states.apply_until(at, registry):
            run = {"statement_id": commit_id(commit), "account": commit.account, "method": TABLE_HISTORY}
            yield from _step(change, (commit.at, _LAST, 0), **run)

    def restored(row: SchemaPassRow) -> Iterator[Step | ChangeJson]:
        dialect = systems.dialect(row.dialect, row.system)
        namespace = Namespace.initial(row.catalog, row.schema, row.account, dialect)
        use = Use(effects[row.shape_id], row.used_at or row.at, namespace, dialect)
        for position, change in restored_by(use, (row.at, row.order, 0), registry):
            place = _encoded({"file": row.file, "line": row.line})
            yield from _step(change, position, account=row.account, shape_id=row.shape_id, facts=place)

    for row in _with_uses_twice(map(SchemaPassRow._make, rows)):
        while ends and ends[0][0] < row.at:
            yield from _cascaded(sessions.pop(heapq.heappop(ends)[1]).close())
        if day != (day := row.at // DAY):
            for session in sessions.values():
                session.pass_time(row.at)
        yield from stated_until(row.at)
        if row.dialect in UNSURE_DIALECTS:
            yield from restored(row)
        if row.used_at is not None:
            continue
        if (key := (row.session, row.generation)) not in sessions:
            state = BLANK if row.generation else saved.get(row.session, BLANK)
            sessions[key] = Session(resolver, systems.dialect(row.dialect, row.system), str(row.session), state)
            heapq.heappush(ends, (row.session_end, key))
        place = (row.account, row.catalog, row.schema)
        statement = Statement(effects[row.shape_id], row.at, row.order, *place, Outcome(row.outcome), row, row.facts)
        yield from _cascaded(sessions[key].run(statement))
    for session in sessions.values():
        yield from _cascaded(session.close())
    yield from stated_until(_LAST)


def _step(change: Change, position: Position, **run: Any) -> Iterator[Step | ChangeJson]:
    yield (encoded := ChangeJson.of(change))
    blank = Step(change.asset, *position, "", None, None, None, None, None, None, encoded.change_id)
    yield blank._replace(**run)


def _cascaded(results: list[Result]) -> Iterator[Step | ChangeJson]:
    for result in results:
        row: SchemaPassRow = result.statement.note
        for position, change in (each for each in result.changes if each[1].is_cascade):
            yield from _step(
                change, position, statement_id=row.statement_id, account=row.account, shape_id=row.shape_id
            )


def _dependencies(history: DependencyHistory, day_range: DayRange, first_at: int) -> Iterator[tuple[Any, ...]]:
    """The rows of `dependencies` with their checkpoints, and the steps for the edges that definitions give."""

    def rows(found: Iterable[Interval | Redefined], *, is_past: bool = False) -> Iterator[tuple[Any, ...]]:
        for each in found:
            if isinstance(each, Interval):
                yield DependencyRow._make((*each.dependency[:-1], *each[1:], list(each.dependency.fields) or None))
            else:
                position = ahead_of(first_at) if is_past or each.at is None else (each.at, _LAST, 0)
                yield from _step(each.change, position, method=CATALOG)

    if day_range.start is None or day_range.first_at:
        yield from rows(history.begin(None if day_range.start is None else day_range.first_at), is_past=True)
    for day in sorted({*history.days(), *day_range.checkpoints}):
        if day in day_range.checkpoints:
            yield from (
                CheckpointRow(Day(day), "dependencies", it.key.asset, _encoded(it)) for it in history.held.values()
            )
        if not day_range.is_before(day * DAY):
            yield from rows(history.end(day))
    yield from rows(history.still_valid())


def _with_uses_twice(rows: Iterator[SchemaPassRow]) -> Iterator[SchemaPassRow]:
    """The rows, with each day's last uses twice: one use can undo a RENAME, and so change what another means."""
    for (is_use, _), group in groupby(rows, lambda row: (row.used_at is not None, row.at // DAY)):
        for each in tee(group, 2 if is_use else 1):
            yield from each


def _what_follows(key: Key, history: History, day_range: DayRange) -> Iterator[tuple[Any, ...]]:
    for day, entries in still_needed(history, day_range.checkpoints):
        yield CheckpointRow(Day(day), "entries", key.asset, _encoded(entries))
    if key.is_routine:
        return
    for row in map(partial(_schema_row, key), schema_spans(history)):
        if row.valid_to is None or not day_range.is_before(row.valid_to) or row.began_by in EXTERNAL_EVIDENCE:
            yield row
    definitions = [entry.definition for entry in (*history.external_evidence, *history.defined) if entry.definition]
    last = next((definition for definition in reversed(definitions) if definition.evidence != "spelled"), None)
    is_gone = history.defined and history.defined[-1].definition is None
    if last or is_gone:
        dropped_at = Time(history.defined[-1].position[0]) if is_gone else None
        yield FinalState(key.asset, last.type if last else None, list(last.columns) if last else None, dropped_at)


def _schema_row(key: Key, span: Span) -> SchemaRow:
    first, definition, end = span
    began_by = {"exported": "export", "spelled": "unknown"}.get(first.definition.evidence if first.definition else "")
    valid_from = None if first.position == BEGINNING else Time(first.position[0])
    valid = valid_from, Time(end.position[0]) if end else None
    given = {each.column: each for each in definition.types}
    types = [given.get(column) or ColumnType(column) for column in definition.columns] if given else []
    typed = [each.type for each in types] or None, [each.nullable for each in types] or None
    columns = list(definition.columns)
    return SchemaRow(key.asset, definition.type, columns, began_by or first.verb, *valid, *typed, definition.known)


def _for_replay(entry: SchemaVersion) -> SchemaVersion:
    """The version without what the replay never needs, or gets once and not with every night's definition."""
    if (found := entry.definition) and (found.links or found.uses or found.types):
        return replace(entry, definition=replace(found, links=frozenset(), uses=frozenset(), types=()), types_since=())
    return entry


def _encoded(value: object) -> str:
    return msgspec.json.encode(value).decode()


def valid_exports(stored: DataFrame) -> DataFrame:
    """The rows of `catalog` that count. One that is valid for all the past replaces those mined before it."""
    by_table = Window.partitionBy("system", "catalog", "schema", "table")
    correction = F.max(F.when(F.col("valid_from").isNull(), F.col("mined_at"))).over(by_table)
    marked = stored.withColumn("correction", F.coalesce(correction, "mined_at"))
    return marked.where(F.col("mined_at") >= F.col("correction"))
