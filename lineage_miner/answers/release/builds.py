"""What an asset was built from. Each source is taken as it was when it was read, not as it is now."""

from __future__ import annotations

import heapq
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable
from datetime import datetime, timezone
from functools import cache
from typing import Any

from msgspec.structs import replace

from lineage_miner.answers.hashes import hashed, schema_hash
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.answers.release.manifest import Run, Source, State
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.graph.edges import among, grouped
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import FILLING, is_called, runs_at
from lineage_miner.graph.times import holds
from lineage_miner.graph.walk import Row
from lineage_miner.store.selections import Among, during

_LATEST = datetime.max.replace(tzinfo=timezone.utc)
_Key = tuple[str, datetime | None]
"""A state of an asset: its name, and when it was last written."""


class Builds:
    def __init__(self, inquiry: Inquiry, asset: str, moment: datetime | None) -> None:
        """The logs are taken up to `moment`; code and declarations as they are at the time of the inquiry."""
        self._inquiry, self._asset, self._moment = inquiry, asset, moment or _LATEST
        store = self._store = inquiry.store
        ever = inquiry.tracer_of_the_past.reach([Node(asset)], "upstream")
        assets = {asset, *(node.asset for node in ever)}
        into = [Among("target", assets)]
        self._edges = grouped(store.select("edges", where=into).to_pylist(), "target")
        self._designed = grouped(among(inquiry.tracer.designs.edges("edges"), "target", assets).to_pylist(), "target")
        self._schemas = grouped(among(store.table("schemas"), "asset", assets).to_pylist(), "asset")
        where = [*into, Among("action", [*FILLING, "drop"]), *during(None, moment)]
        runs = store.select("runs", ["target", "at", "statement_id", "action", "sources"], where)
        runs = runs.sort_by([("at", "ascending"), ("statement_id", "ascending")])
        self._runs_of: Callable[[str], list[Row]] = cache(lambda asset: among(runs, "target", [asset]).to_pylist())

    def states(self) -> list[State]:
        """Its own first. Only the latest state of each asset is followed, so that a cycle ends."""
        found: dict[_Key, State] = {}
        reads: list[tuple[_Key, Source, _Key]] = []
        followed: set[str] = set()
        pending = [(_LATEST - self._moment, self._asset)]
        while pending:
            age, asset = heapq.heappop(pending)
            then = _LATEST - age
            if (key := self._key(asset, then)) in found:
                continue
            found[key] = self._state(asset, then, asset not in followed)
            followed.add(asset)
            for source in found[key].sources or ():
                reads.append((key, source, self._key(source.asset, source.read_at or then)))
                heapq.heappush(pending, (_LATEST - (source.read_at or then), source.asset))
        return self._with_runs(found, reads)

    def _key(self, asset: str, then: datetime) -> _Key:
        filling = self._filling(asset, then)
        return asset, filling[-1]["at"] if filling else None

    def _filling(self, asset: str, then: datetime) -> list[Row]:
        """The runs whose rows it had, from the last that replaced them all or dropped it."""
        runs = self._runs_of(asset)
        end = start = bisect_right(runs, then, key=lambda run: run["at"])
        while start and runs[start - 1]["action"] == "add":
            start -= 1
        return runs[max(start - 1, 0) : end]

    def _state(self, asset: str, then: datetime, is_followed: bool) -> State:
        filling = self._filling(asset, then)
        columns: list[str] = next((row["columns"] for row in self._schemas[asset] if holds(row, then)), [])
        since, sources = _filled_since(filling), self._sources(asset, then, filling)
        kind = self._inquiry.type(asset)
        return State(asset, kind, None, columns, schema_hash(columns), None, since, sources if is_followed else None)

    def _sources(self, asset: str, then: datetime, filling: list[Row]) -> list[Source]:
        built = filling[-1]["at"] if filling else then
        read = {source: run["at"] for run in filling for source in run["sources"]}
        sources = {}
        for edge in sorted(self._edges[asset], key=lambda edge: edge["valid_from"]):
            # An edge may have ended while rows that came by it are still there.
            if holds(edge, built) or (edge["source"] in read and edge["valid_from"] <= built):
                at = read.get(edge["source"]) or min(built, edge["last_seen"])
                is_view = self._inquiry.type(asset) == "view"
                sources[edge["source"]] = Source(edge["source"], edge["method"], None if is_view else at, None, None)
        for edge in self._designed[asset]:
            sources.setdefault(edge["source"], Source(edge["source"], edge["method"], None, None, edge["review_by"]))
        return [sources[name] for name in sorted(sources) if name != asset]

    def _with_runs(self, found: dict[_Key, State], reads: list[tuple[_Key, Source, _Key]]) -> list[State]:
        wanted = [*found, *((reader, source.read_at) for (reader, _), source, _ in reads)]
        runs: dict[Any, Row] = runs_at(self._store, {(asset, at) for asset, at in wanted if at})
        texts = statement_texts(self._store, {run["shape_id"] for run in runs.values()})
        written = {key: runs[key]["data_version"] for key in found if key in runs}
        versions, sources = dict(written), defaultdict(list)
        for reader, source, key in reads:
            stated = runs.get((reader[0], source.read_at), {}).get("versions_read", {})
            version = next((v for n, v in stated.items() if is_called(self._store, source.asset, n)), written.get(key))
            sources[reader].append(replace(source, version=version))
            versions[key] = versions.get(key) or version
        return [
            replace(
                state,
                version=versions.get(key),
                run=run_of(runs[key], texts) if key in runs else None,
                sources=state.sources and sources[key],
            )
            for key, state in found.items()
        ]


def _filled_since(filling: list[Row]) -> datetime | None:
    if not filling or filling[0]["action"] == "add":
        return None
    is_cleared = not filling[0]["sources"] and len(filling) > 1  # as by the TRUNCATE or CREATE before an INSERT
    at: datetime = filling[is_cleared]["at"]
    return at


def run_of(run: Row, texts: dict[int | None, str]) -> Run:
    text = texts.get(run["shape_id"])
    facts = {key: run[key] for key in ("at", "job", "statement_id", "commit", "repository", "rows_written")}
    return Run(statement_hash=hashed(text) if text else None, **facts)
