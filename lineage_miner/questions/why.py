"""Why one thing is said to feed another: the intervals of the edge, with their runs and statements."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate, pairwise
from typing import Any

import pyarrow.compute as pc

from lineage_miner.core.model import STAR
from lineage_miner.graph.coverage import readable, statement_texts
from lineage_miner.graph.declared_edges import DeclaredEdges
from lineage_miner.graph.edges import among, as_they_stood, in_order
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import main_facts
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.tracing import Tracer
from lineage_miner.graph.walk import Direction, Row, path_to
from lineage_miner.questions.answer import as_rows
from lineage_miner.questions.edges import ColumnEdge
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition, during

_RUNS_LISTED = 5
_RUN_FIELDS = ["at", "statement_id", "job", "account"]
_NO_LOGIC = {"how": None, "masked": False, "expression": None}


class Evidence(ColumnEdge):
    recent_runs: list[Row]
    statement: str | None


def why(snapshot: Snapshot, source: Node, target: Node) -> list[Evidence]:
    """The intervals of the edge; and, if none is valid, those of each step of the shortest path that is."""
    store, moment = snapshot.store, snapshot.moment
    edges = _intervals(store, moment, [(source, target)])
    if all(edge["valid_to"] and (moment is None or edge["valid_to"] <= moment) for edge in edges):
        path = _path(Tracer(store, moment), source, target)
        edges += _intervals(store, moment, [ends for ends in pairwise(path) if ends != (source, target)])
    edges = list(_with_runs(store, edges, moment))
    texts = statement_texts(store, {edge["shape_id"] for edge in edges})
    rows = (_NO_LOGIC | edge | {"statement": readable(texts.get(edge["shape_id"]))} for edge in edges)
    return as_rows(Evidence, rows)


def _intervals(store: StoreReader, moment: datetime | None, steps: list[tuple[Node, Node]]) -> list[Row]:
    """The intervals of each step in turn. Each table is read once for all."""
    between: dict[tuple[str, str, str], list[Row]] = {}
    for table in {_table_of(*step) for step in steps}:
        sources, targets = ({node.asset for node in end} for end in zip(*steps, strict=True))
        where: list[Condition] = [
            Among("source", sources),
            Among("target", targets),
            Between("valid_from", None, moment),
        ]
        designed = among(DeclaredEdges(store, moment).edges(table), "target", targets)
        for edge in (*store.select(table, where=where).to_pylist(), *designed.to_pylist()):
            between.setdefault((table, edge["source"], edge["target"]), []).append(edge)
    stored = [
        edge | {"step": place}
        for place, (source, target) in enumerate(steps)
        for edge in between.get((_table_of(source, target), source.asset, target.asset), ())
        if not source.column or edge["source_column"] in (source.column, STAR)
        if not target.column or edge["target_column"] in (target.column, STAR, None)
        if not _passes_by(edge, source, target)
    ]
    return sorted(in_order(as_they_stood(store, stored, moment)), key=lambda edge: (edge["step"], edge["valid_from"]))


def _table_of(source: Node, target: Node) -> str:
    return "column_edges" if source.column or target.column else "edges"


def _passes_by(edge: Row, source: Node, target: Node) -> bool:
    """Whether an edge from `*` to `*` is of no concern, since it carries a column only to one of the same name."""
    is_star = edge.get("source_column") == edge.get("target_column") == STAR
    return is_star and len({source.column, target.column} - {None, STAR}) == 2


def _path(tracer: Tracer, source: Node, target: Node) -> list[Node]:
    """The shortest path. The walk starts from the end that is a column, so that it follows columns."""
    direction: Direction = "upstream" if target.column and not source.column else "downstream"
    start, goal = (target, source) if direction == "upstream" else (source, target)
    reached = tracer.reach([start], direction, None, indirect=True)
    arrivals = [
        n for n in reached if n.asset == goal.asset and (not goal.column or n.column in (None, STAR, goal.column))
    ]
    if not arrivals:
        return []
    nearest = goal if goal in reached else min(arrivals, key=lambda node: (reached[node].depth, node.column or ""))
    path = path_to(nearest, reached)[::-1]
    if len(path) == 2 and path[0] != goal and not goal.column:  # the same edge, seen from one of its columns
        return []
    return path if direction == "upstream" else path[::-1]


def _with_runs(store: StoreReader, edges: list[Row], moment: datetime | None) -> Iterator[Row]:
    """Each edge with the runs of its job that wrote the target from the source. For assets, those of any job."""
    spans = [(edge["valid_from"], edge["last_seen"] or moment or edge["valid_from"]) for edge in edges]
    if not spans:
        return
    where = [
        Among("target", {edge["target"] for edge in edges}),
        *during(min(spans)[0], max(last for _, last in spans)),
    ]
    stored = store.select("runs", [*_RUN_FIELDS, "shape_id", "sources", "target", "facts"], where)
    stored = stored.sort_by([("target", "ascending"), ("at", "descending"), ("statement_id", "descending")])
    counts = stored.group_by("target", use_threads=False).aggregate([([], "count_all")]).sort_by("target")
    sizes = counts["count_all"].to_pylist()
    into = dict(zip(counts["target"].to_pylist(), map(stored.slice, accumulate([0, *sizes]), sizes), strict=True))
    for edge, (first, last) in zip(edges, spans, strict=True):
        runs = _runs(edge, into.get(edge["target"], stored[:0]), first, last)
        recent = runs[:_RUNS_LISTED].to_pylist()
        if edge["runs"] is None and recent:  # its last run was yet to come
            edge |= {"runs": len(runs), "statement_id": recent[0]["statement_id"], "shape_id": recent[0]["shape_id"]}
        yield edge | {
            "recent_runs": [{name: run[name] for name in _RUN_FIELDS} | main_facts(store, run) for run in recent]
        }


def _runs(edge: Row, of_target: Any, first: datetime, last: datetime) -> Any:
    is_its = pc.and_(pc.greater_equal(of_target["at"], first), pc.less_equal(of_target["at"], last))
    is_its = pc.and_(is_its, pc.equal(of_target["job"], edge["job"])) if edge["source_column"] else is_its
    runs = of_target.filter(is_its).combine_chunks()
    if edge["source"] == edge["target"]:  # a table is not among its own sources
        return runs
    is_source = pc.equal(pc.list_flatten(runs["sources"]), edge["source"])
    return runs.take(pc.list_parent_indices(runs["sources"]).filter(is_source))
