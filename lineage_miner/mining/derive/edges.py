"""The edge pass: each asset's changes, in time order, become edges with the times in which they are valid."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import cache, partial
from itertools import chain, groupby
from operator import attrgetter
from typing import Any, NamedTuple

import msgspec
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lineage_miner.core.model import DAY, OPENLINEAGE, QUERY_LOG, TABLE_HISTORY, Day, Reason, Time
from lineage_miner.engine.changes import Change, sources_of
from lineage_miner.engine.interval_builder import EdgeIntervalBuilder
from lineage_miner.engine.intervals import Edge, Report, Run
from lineage_miner.mining.derive.commits import could_have_cloned
from lineage_miner.mining.spark.arrow_udf import (
    Buckets,
    DayRange,
    Lookups,
    Rows,
    lookup,
    map_rows,
    map_sorted_partitions,
    needed,
    one_of,
    part,
)
from lineage_miner.sources.records import compact_json
from lineage_miner.store.tables import CheckpointRow, ColumnEdgeRow, EdgeRow, GapRow, JobChangeRow, RunRow

_REMOVALS = ("drop", "rename", "alter")


class IntervalRow(NamedTuple):
    """A step; or, ahead of all steps, a target as it was `saved`."""

    component: str
    target: str
    saved: str | None
    at: int
    statement_id: str
    job: str | None
    account: str | None
    connection: int | None
    shape_id: int | None
    method: str | None
    facts: str | None
    change_id: int
    order: int
    step: int


class Intervals(NamedTuple):
    edge: EdgeRow
    column_edge: ColumnEdgeRow
    run: RunRow
    job_change: JobChangeRow
    gap: GapRow
    checkpoint: CheckpointRow


class _Member(NamedTuple):
    target: str
    component: str


def component_names(edges: Iterable[tuple[Any, ...]]) -> Iterator[_Member]:
    """For each node of some edges, the least name in its connected component."""
    parents: dict[str, str] = {}

    def root(asset: str) -> str:
        while (parent := parents.setdefault(asset, asset)) != asset:
            parents[asset] = parents[parent]
            asset = parent
        return asset

    for first, second in edges:
        low, high = sorted((root(first), root(second)))
        parents[high] = low
    return (_Member(asset, root(asset)) for asset in list(parents))


def components(replayed: DataFrame) -> DataFrame:
    """Each asset whose history depends on another's, with the name of its `component`."""
    return map_rows(part(replayed, "component_edge").repartition(1), component_names, _Member)


def build_intervals(
    replayed: DataFrame, members: DataFrame, targets: DataFrame, day_range: DayRange, buckets: Buckets
) -> DataFrame:
    """Rows of `Intervals`, from each `step` and its `change` in `replayed`, and from the saved `targets`."""
    saved = targets.select(F.col("name").alias("target"), F.col("json").alias("saved"))
    rows = (
        part(replayed, "step")
        .unionByName(saved, allowMissingColumns=True)
        .join(members, "target", "left")
        .withColumn("component", F.coalesce("component", "target"))
        .select(*IntervalRow._fields, buckets.of("component").alias("bucket"))
    )
    changes = lookup(needed(rows, "change_id", part(replayed, "change"), buckets), "change", id_="change_id")
    changes = changes.dropDuplicates(["bucket", "id"]) if buckets.are_many else changes
    by_component = F.when(F.col("component").isNotNull(), F.xxhash64("component"))
    order: list[Column | str] = [by_component, "component", "at", "order", "statement_id", "step"]
    return map_sorted_partitions(rows, order, changes, buckets, partial(interval_rows, day_range), Intervals)


def interval_rows(day_range: DayRange, lookups: Lookups, rows: Rows) -> Iterator[tuple[Any, ...]]:
    encoded, wrap = dict(lookups.get("change", ())), one_of(Intervals)
    for _, members in groupby(map(IntervalRow._make, rows), attrgetter("component")):
        yield from map(wrap, _component_intervals(members, encoded, day_range))


def _component_intervals(
    rows: Iterator[IntervalRow], encoded: dict[Any, str], day_range: DayRange
) -> Iterator[tuple[Any, ...]]:
    change_of = cache(lambda change_id: msgspec.json.decode(encoded[change_id], type=Change))
    builder, days = EdgeIntervalBuilder(), list(day_range.checkpoints)
    latest: dict[str, RunRow] = {}  # each target's last run, which an event may yet add to
    for row in chain(rows, [None]):
        if row and row.saved:
            builder.resume(row.target, row.saved)
            continue
        while days and (row is None or days[0] * DAY <= row.at):
            day = Day(days.pop(0))
            yield from (CheckpointRow(day, "target", *saved) for saved in builder.checkpoint(day * DAY))
        if row:
            change = change_of(row.change_id)
            run = Run(row.at, row.job, row.statement_id, row.shape_id, row.connection, row.method or QUERY_LOG)
            if change.verb in ("define", "drop_shard"):
                (builder.define if change.verb == "define" else builder.drop_shard)(change, run)
                continue
            if change.verb == "restore":
                if builder.restore(change, run) and not change.other:
                    yield _unknown_outcome(change, row)
                if (undone := latest.get(change.asset)) and undone.at == row.at and undone.action in _REMOVALS:
                    del latest[change.asset]
                continue
            if change.scratch and row.facts and change.links and not change.other:
                run = run._replace(rows=json.loads(row.facts).get("rows_written"))
            if run.method == OPENLINEAGE and builder.merge_duplicate(change, run, _report(row.facts)):
                # An earlier day's runs may be stored already.
                if (logged := latest.get(change.asset)) and logged.day == row.at // DAY:
                    latest[change.asset] = _with_event(logged, row)
                continue
            if run.method == TABLE_HISTORY and (logged := latest.get(change.asset)):
                source = sources_of(change.links)[0]
                if could_have_cloned(logged, source, row.at) and (last := builder.targets[change.asset].last_change):
                    if source not in logged.sources:  # the statement's plan does not name it
                        builder.apply(change, last[1]._replace(method=TABLE_HISTORY))
                        latest[change.asset] = logged._replace(sources=[source])
                    continue
            target, links, run = builder.apply(change, run)
            yield from filter(None, [latest.get(target)])
            sources = [source for source in sources_of(links) if source != target]
            facts = _with_rows(row.facts, run.rows) if change.other else row.facts
            latest[target] = RunRow(
                day=Day(row.at // DAY),
                statement_id=row.statement_id,
                at=Time(row.at),
                job=run.job or target,
                account=row.account,
                target=target,
                action=change.verb,
                sources=sources,
                shape_id=run.shape_id,
                facts=facts,
                methods=[run.method],
            )
    yield from latest.values()
    for name, built in builder.targets.items():
        yield from (_edge_row(name, edge) for edge in chain(built.edges, built.standing))
        for at, run, *noticed in built.jobs.changes:
            yield JobChangeRow._make((at, run.at, name, run.job or name, *noticed, run.statement_id))


def _unknown_outcome(change: Change, row: IntervalRow) -> GapRow:
    """The gap for a use of something that was removed. One of the two statements must have failed."""
    name, place = ".".join((change.asset, *change.columns[:1])), json.loads(row.facts or "{}")
    detail = f"{name} is used after it was dropped or renamed, which is taken to have failed"
    reason = Reason.UNKNOWN_OUTCOME.value
    return GapRow(Day(row.at // DAY), reason, detail, row.account, row.shape_id, 1, place["file"], place["line"])


def _report(facts: str | None) -> Report:
    known = json.loads(facts or "{}")
    started_at = known.get("started_at") and round(datetime.fromisoformat(known["started_at"]).timestamp() * 1e6)
    return Report(started_at, known.get("query_id"))


def _with_rows(facts: str | None, rows: int | None) -> str | None:
    """The facts of a rename or a swap, with the rows that were written to the table that it puts in place."""
    others = {name: fact for name, fact in json.loads(facts or "{}").items() if name != "rows_written"}
    return _as_facts(others if rows is None else others | {"rows_written": rows})


def _as_facts(facts: dict[str, object]) -> str | None:
    return compact_json(facts) if facts else None


def _with_event(logged: RunRow, event: IntervalRow) -> RunRow:
    merged = _as_facts(json.loads(event.facts or "{}") | json.loads(logged.facts or "{}"))
    return logged._replace(facts=merged, methods=sorted([*(logged.methods or ()), OPENLINEAGE]))


def _edge_row(target: str, edge: Edge) -> EdgeRow | ColumnEdgeRow:
    link, run = edge.link, edge.last
    shared: dict[str, Any] = {
        "source": link.source,
        "target": target,
        "job": run.job or target,
        "method": run.method,
        "confidence": 1.0,
        "valid_from": edge.valid_from,
        "valid_to": edge.valid_to,
        "ended_by": edge.ended_by,
        "last_seen": run.at,
        "runs": edge.runs,
        "statement_id": run.statement_id,
        "shape_id": run.shape_id,
        "dormant": False,
        "dormant_from": edge.dormant_from,
        "silences": list(edge.silences),
        "methods": list(edge.methods),
    }
    if link.source_column is None:
        return EdgeRow(**shared)
    return ColumnEdgeRow(
        source_column=link.source_column,
        target_column=link.target_column,
        kind=link.kind,
        how=link.how,
        masked=link.masked,
        expression=link.expression or None,
        fields=msgspec.json.encode(link.fields).decode() if link.fields else None,
        **shared,
    )
