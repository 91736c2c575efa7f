"""All that the store knows of an asset. What it does not know is None, never a guess."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import datetime
from typing import TypedDict

from lineage_miner.core.model import CATALOG, STAR
from lineage_miner.graph.coverage import readable, statement_texts
from lineage_miner.graph.edges import among, as_they_stood, grouped, valid_at
from lineage_miner.graph.hints import hints
from lineage_miner.graph.names import Node
from lineage_miner.graph.overlay import Instants, old_names
from lineage_miner.graph.runs import latest_checks, latest_runs
from lineage_miner.graph.schemas import dependencies, schemas
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.tracing import effective_edges
from lineage_miner.graph.walk import Row
from lineage_miner.questions.change_notes import with_notes
from lineage_miner.questions.consumers import consumers_of
from lineage_miner.questions.freshness import Freshness, freshness
from lineage_miner.questions.history import histories
from lineage_miner.questions.release import schema_hash
from lineage_miner.questions.sensitive import labels_reaching
from lineage_miner.store.selections import Among

_OF_AN_EDGE = ("job", "method", "valid_from", "last_seen", "dormant", "overdue")
_OF_A_COLUMN_EDGE = ["source", "source_column", "target", "target_column", "how", "expression"]


class _Identity(TypedDict):
    asset: str
    type: str | None
    store_version: int
    as_of: datetime | None
    absent: bool
    first_seen: datetime | None
    dropped_at: datetime | None
    owner: str | None


class _Meaning(TypedDict):
    description: str | None
    terms: list[str]
    tags: list[str]


class Passport(_Identity, _Meaning):
    labels: list[str]
    jobs: list[str]
    latest_run: Row | None
    freshness: Row
    inputs: list[Row]
    feeds: list[Row]
    dependents: list[Row]
    hints: list[Row]
    filters: list[Row]
    joins: list[Row]
    aggregations: list[Row]
    schema: Row
    dictionary: list[Row]
    checks: list[Row]
    consumers: list[Row]
    changes: list[Row]
    gaps: list[Row]
    vague_gaps: int
    caveats: list[str]


def passports(snapshot: Snapshot, assets: Collection[str]) -> dict[str, Passport]:
    """Each asset's passport, with the fields that docs/guides/passports.md lists. Each table is read once for all."""
    store, moment = snapshot.store, snapshot.moment
    seen = {row["asset"]: row for row in among(store.table("assets"), "asset", assets).to_pylist()}
    said, columns = grouped(snapshot.descriptions, "asset"), schemas(store, assets, moment)
    inputs, outputs = _edges(snapshot, assets)
    column_edges = grouped(_column_edges(snapshot, assets), "target")
    hinted, readers = hints(store, moment), grouped(map(dict, consumers_of(store, assets, moment)), "asset")
    hints_into, hints_from = grouped(hinted, "target"), grouped(hinted, "source")
    runs, checks, fresh = _runs(snapshot, assets), latest_checks(store, assets, moment), freshness(snapshot, assets)
    labels: dict[str, dict[str | None, set[str]]] = defaultdict(dict)
    for node, reaching in labels_reaching(snapshot).items():
        labels[node.asset][node.column] = reaching
    caveats, named_by = snapshot.caveats(), grouped(dependencies(store, assets, moment), "asset")
    changes = with_notes(snapshot, histories(store, [*map(Node, assets)], moment))
    gaps, vague_gaps = _gaps(snapshot, assets)
    return {
        asset: {
            **_identity(snapshot, asset, seen.get(asset), runs.get(asset)),
            **_meaning([row for row in said[asset] if row["column"] is None]),
            "labels": _distinct(label for some in labels[asset].values() for label in some),
            "jobs": _distinct(
                [*(e["job"] for e in inputs[asset] if e["method"] != CATALOG), runs.get(asset, {}).get("job")]
            ),
            "latest_run": runs.get(asset),
            "freshness": _freshness(fresh[asset]),
            "inputs": _neighbours(inputs[asset], "source"),
            "feeds": _neighbours(outputs[asset], "target"),
            "dependents": _dependents(named_by[asset]),
            "hints": [_only(h, "source", "target", "confidence") for h in hints_into[asset] + hints_from[asset]],
            "filters": _steps(column_edges[asset], "filter"),
            "joins": _steps(column_edges[asset], "join"),
            "aggregations": _steps(column_edges[asset], "aggregation", "group"),
            "schema": _schema(columns[asset]),
            "dictionary": _dictionary(columns[asset], said[asset], column_edges[asset], labels[asset]),
            "checks": [_only(check, "check", "column", "passed", "at") for check in checks.get(asset, ())],
            "consumers": readers[asset],
            "changes": changes[Node(asset)],
            "gaps": gaps[asset],
            "vague_gaps": vague_gaps,
            "caveats": caveats,
        }
        for asset in assets
    }


def _identity(snapshot: Snapshot, asset: str, seen: Row | None, run: Row | None) -> _Identity:
    first_seen, dropped_at = (
        at if seen and (at := seen[key]) and at <= (snapshot.moment or at) else None
        for key in ("first_seen", "dropped_at")
    )
    return {
        "asset": asset,
        "type": snapshot.type(asset),
        "store_version": snapshot.version,
        "as_of": snapshot.moment,
        "absent": asset in snapshot.absent,
        "first_seen": first_seen,
        "dropped_at": dropped_at,
        "owner": snapshot.owner(asset) or ", ".join(run["owners"] if run else ()) or None,
    }


def _edges(snapshot: Snapshot, assets: Collection[str]) -> tuple[dict[str, list[Row]], dict[str, list[Row]]]:
    """The edges into and out of each asset. What was built on a table under an old name still depends on it."""
    store, moment = snapshot.store, snapshot.moment
    tables, renamed = effective_edges(store, "edges", moment, hints=False), old_names(store, Instants(moment))
    sources = [*assets, *(old for asset in assets for old in renamed.get(asset, ()))]
    into, out = (
        grouped(as_they_stood(store, among(tables, end, names).to_pylist(), moment), end)
        for end, names in (("target", assets), ("source", sources))
    )
    return into, {
        asset: out[asset] + [edge for old in renamed.get(asset, ()) for edge in out[old] if edge["target"] != asset]
        for asset in assets
    }


def _column_edges(snapshot: Snapshot, assets: Collection[str]) -> list[Row]:
    read = [*_OF_A_COLUMN_EDGE, "valid_from", "valid_to"]
    logged = valid_at(snapshot.store.select("column_edges", read, [Among("target", assets)]), snapshot.moment)
    tables = logged, among(snapshot.tracer.declared_edges.edges("column_edges"), "target", assets)
    return [edge for table in tables for edge in table.select(_OF_A_COLUMN_EDGE).to_pylist()]


def _runs(snapshot: Snapshot, assets: Collection[str]) -> dict[str, Row]:
    runs = latest_runs(snapshot.store, assets, snapshot.moment)
    texts = statement_texts(snapshot.store, {run["shape_id"] for run in runs.values()})
    return {asset: run | {"statement": readable(texts.get(run["shape_id"]))} for asset, run in runs.items()}


def _freshness(judged: Freshness) -> Row:
    return _only(judged._asdict(), "status", "reason", "last_write", "due") | {
        "target_seconds": judged.target and int(judged.target.total_seconds())
    }


def _gaps(snapshot: Snapshot, assets: Collection[str]) -> tuple[dict[str, list[Row]], int]:
    """The gaps that name each asset; and how many could concern any."""
    named, vague = defaultdict(list), len(snapshot.doubts.about([], columns=True))
    for gap in snapshot.doubts.about(assets, columns=True):
        for asset in gap["names"]:
            named[asset].append({key: value for key, value in gap.items() if key != "names"})
    return named, vague


def _schema(columns: list[Row]) -> Row:
    names = [row["column"] for row in columns]
    is_whole = bool(names) and STAR not in names
    return {
        "columns": [name for name in names if name != STAR],
        "complete": is_whole,
        "since": columns[0]["valid_from"] if columns else None,
        "hash": schema_hash(names),
    }


def _only(row: Row, *fields: str) -> Row:
    return {name: row[name] for name in fields}


def _distinct(values: Iterable[str | None]) -> list[str]:
    return sorted({value for value in values if value})


def _meaning(said: list[Row]) -> _Meaning:
    return {
        "description": next((row["description"] for row in said if row["description"]), None),
        "terms": _distinct(term for row in said for term in row["terms"]),
        "tags": _distinct(tag for row in said for tag in row["tags"]),
    }


def _neighbours(edges: list[Row], end: str) -> list[Row]:
    """The assets at one end of some edges. What only code or a declaration shows has never been seen to run."""
    rows = [
        {"asset": edge[end], **_only(edge, *_OF_AN_EDGE)} | ({"last_seen": None} if edge["runs"] == 0 else {})
        for edge in edges
    ]
    return sorted(rows, key=lambda row: row["asset"])


def _dependents(rows: list[Row]) -> list[Row]:
    """One row for each object that names an asset, with the columns that it names and what a drop of the asset does."""
    objects: dict[tuple[str, str, str | None], list[Row]] = defaultdict(list)
    for row in rows:
        objects[row["kind"], row["dependent"], row["dependent_asset"]].append(row)
    return [
        {"kind": kind, "name": name, "asset": asset, "columns": _distinct(row["column"] for row in own)}
        | {"on_drop": min(own, key=lambda row: (bool(row["column"]), row["on_drop"] != "refused"))["on_drop"]}
        for (kind, name, asset), own in objects.items()
    ]


def _steps(column_edges: list[Row], *hows: str) -> list[Row]:
    """One row for each expression, with the columns that it uses."""
    used: dict[tuple[str, str, str], set[str]] = {}
    for edge in (edge for edge in column_edges if edge["how"] in hows):
        key = edge["how"], edge["target_column"] or "", edge["expression"] or ""
        used.setdefault(key, set()).add(f"{edge['source']}.{edge['source_column']}")
    return [
        {"how": how, "column": column or None, "expression": expression or None, "uses": sorted(columns)}
        for (how, column, expression), columns in sorted(used.items())
    ]


def _dictionary(
    columns: list[Row], said: list[Row], column_edges: list[Row], labels: dict[str | None, set[str]]
) -> list[Row]:
    """A row for each column. If the schema is not whole, also for those that only a description or an edge names."""
    places = {row["column"]: _only(row, "position", "data_type", "nullable") for row in columns}
    into, meanings = grouped(column_edges, "target_column"), grouped(said, "column")
    if STAR in places:
        others = _distinct(name for name in (*into, *meanings, *labels) if name not in places)
        places |= dict.fromkeys(others, places[STAR])
    return [
        {
            "column": name,
            **defined,
            **_meaning(meanings[name]),
            "labels": sorted(labels.get(name, ())),
            "sources": _distinct(f"{edge['source']}.{edge['source_column']}" for edge in into[name]),
            "expressions": _distinct(edge["expression"] for edge in into[name]),
        }
        for name, defined in places.items()
        if name != STAR
    ]
