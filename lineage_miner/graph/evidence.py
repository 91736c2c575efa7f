"""Why one thing is said to feed another: the intervals of the edge, with their runs and statements."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import cache, partial
from itertools import pairwise
from typing import Any

import pyarrow.compute as pc

from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.designs import Designs
from lineage_miner.graph.edges import as_they_stood, in_order
from lineage_miner.graph.fields import WHY
from lineage_miner.graph.names import Node
from lineage_miner.graph.tracing import Tracer
from lineage_miner.graph.walk import Direction, Row
from lineage_miner.model import STAR
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition

_RUNS_LISTED = 5
_RUN_FIELDS = ["at", "statement_id", "job", "account"]
_NO_LOGIC = {"how": None, "masked": False, "expression": None}


def why(store: StoreReader, source: Node, target: Node, moment: datetime | None) -> list[Row]:
    """The edge from one to the other; or, if none holds, also each step of the shortest path that does."""
    designs = Designs(store, moment)
    intervals = partial(_intervals, store, cache(lambda table: designs.edges(table).to_pylist()), moment)
    steps = [intervals(source, target)]
    if all(edge["valid_to"] and (moment is None or edge["valid_to"] <= moment) for edge in steps[0]):
        path = _path(Tracer(store, moment), source, target)
        steps += [intervals(*ends) for ends in pairwise(path) if ends != (source, target)]
    edges = [_with_runs(store, edge, moment) for step in steps for edge in step]
    texts = statement_texts(store, {edge["shape_id"] for edge in edges})
    rows = (_NO_LOGIC | edge | {"statement": texts.get(edge["shape_id"])} for edge in edges)
    return [{name: row[name] for name in WHY} for row in rows]


def _intervals(
    store: StoreReader, designed: Callable[[str], list[Row]], moment: datetime | None, source: Node, target: Node
) -> list[Row]:
    where: list[Condition] = [Among("source", [source.asset]), Among("target", [target.asset])]
    where += [Between("valid_from", None, moment)]
    where += [Among("source_column", [source.column, STAR])] if source.column else []
    where += [Among("target_column", [target.column, STAR, None])] if target.column else []
    table = "column_edges" if source.column or target.column else "edges"
    stored = store.select(table, where=where).to_pylist() + [
        edge
        for edge in designed(table)
        if all(edge[each.column] in each.values for each in where if isinstance(each, Among))
    ]
    stored = [edge for edge in stored if not _passes_by(edge, source, target)]
    return sorted(in_order(as_they_stood(store, stored, moment)), key=lambda edge: edge["valid_from"])


def _passes_by(edge: Row, source: Node, target: Node) -> bool:
    """`*` to `*` carries a column only to one of the same name."""
    is_star = edge.get("source_column") == edge.get("target_column") == STAR
    return is_star and len({source.column, target.column} - {None, STAR}) == 2


def _path(tracer: Tracer, source: Node, target: Node) -> list[Node]:
    """A walk starts from the end that is a column, so that it follows columns."""
    direction: Direction = "upstream" if target.column and not source.column else "downstream"
    start, goal = (target, source) if direction == "upstream" else (source, target)
    rows = tracer.walk(start, direction, None, indirect=True)
    before = {Node(row["asset"], row["column"]): row["via"] for row in rows}
    named = {str(node): node for node in (*before, start)}
    arrivals = [
        n for n in before if n.asset == goal.asset and (not goal.column or n.column in (None, STAR, goal.column))
    ]
    path = [goal] if goal in before else arrivals[:1]
    while path and path[-1] != start:
        path.append(named[before[path[-1]]])
    if len(path) == 2 and path[0] != goal and not goal.column:  # the same edge, seen from one of its columns
        return []
    return path if direction == "upstream" else path[::-1]


def _with_runs(store: StoreReader, edge: Row, moment: datetime | None) -> Row:
    runs = _runs(store, edge, moment)
    recent = runs.sort_by([("at", "descending"), ("statement_id", "descending")]).slice(0, _RUNS_LISTED).to_pylist()
    if edge["runs"] is None and recent:  # its last run was yet to come
        edge = edge | {"runs": len(runs), "statement_id": recent[0]["statement_id"], "shape_id": recent[0]["shape_id"]}
    return edge | {"recent_runs": [{name: run[name] for name in _RUN_FIELDS} for run in recent]}


def _runs(store: StoreReader, edge: Row, moment: datetime | None) -> Any:
    """The runs of its job that wrote the target from the source. For assets, those of any job."""
    first, last = edge["valid_from"], edge["last_seen"] or moment or edge["valid_from"]
    where: list[Condition] = [
        Among("target", [edge["target"]]),
        Between("day", first.date(), last.date()),
        Between("at", first, last),
    ]
    where += [Among("job", [edge["job"]])] if edge["source_column"] else []
    runs = store.select("runs", [*_RUN_FIELDS, "shape_id", "sources"], where).combine_chunks()
    if edge["source"] == edge["target"]:  # a table is not among its own sources
        return runs
    is_source = pc.equal(pc.list_flatten(runs["sources"]), edge["source"])
    return runs.take(pc.list_parent_indices(runs["sources"]).filter(is_source))
