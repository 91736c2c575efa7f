"""`housekeeping`: what is unused or duplicated, each with its evidence."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple, TypedDict

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.attribution.precedence import is_backup, upkeep_kind
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import PARENT_KINDS, STAR
from lineage_miner.graph.coverage import end_of_logs, statement_texts
from lineage_miner.graph.doubts import together
from lineage_miner.graph.edges import among, grouped, valid_at
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import last_writes
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import UNPLACED, Row, path_to
from lineage_miner.parse.sql.comparison import bare_words, choice_of_rows, is_query, plainly, told_apart
from lineage_miner.questions.answer import as_rows
from lineage_miner.questions.readers import WHO, is_set_aside
from lineage_miner.store.selections import Among, Between, Condition, during
from lineage_miner.store.tables import NO_LOGS

_KINDS = ("unused_table", "dead_branch", "unused_column", "duplicate")
_IN_THE_WAREHOUSE = ("table", "view", "materialized_view", "stream")
_MOST_DAYS = 3660
_STATED = "-- stated"
_NEEDED_IF_USED = ("view", "materialized_view", *PARENT_KINDS)
"""Kinds of dependency that make an asset needed only if the dependent is."""
_KEYS = ("key", "foreign_key", "partition_key")


class _Claim(NamedTuple):
    kind: str
    asset: str
    column: str | None
    detail: str
    others: list[str]
    """The path to a branch's unused end; or a duplicate's twins."""


class ClaimRow(TypedDict):
    """A claim with the logs that stand behind it."""

    kind: str
    asset: str
    column: str | None
    detail: str
    others: list[str]
    owner: str | None
    complete_days: int
    gaps: int
    sure: bool
    doubts: list[str]
    """Why it is not sure, in a few words each."""
    last_read: datetime | None
    last_write: datetime | None


class Housekeeping(NamedTuple):
    claims: list[ClaimRow]
    gaps: list[Row]
    first_day: date
    last_day: date
    doubts: list[str]
    """The claims' doubts in full, with their remedies."""
    assumed: list[str]


class _Twins(NamedTuple):
    assets: list[str]
    sources: list[str]
    has_literals: bool
    """Whether they may differ in literals, as a table for each region does."""


def housekeeping(snapshot: Snapshot, days: int) -> Housekeeping:
    """What is unused or made twice, judged by the last `days` of the logs."""
    snapshot.require_logs()
    if not 1 <= days <= _MOST_DAYS:
        raise ConfigError(f"The days to judge by must be from 1 to {_MOST_DAYS:,}.")
    store = snapshot.store
    end = end_of_logs(store, snapshot.moment)
    last = end.date()
    first = max(
        last - timedelta(min(days, last.toordinal()) - 1), min((store.published["logs_from"] or end).date(), last)
    )
    everything = {
        *store.table("assets")["asset"].to_pylist(),
        *snapshot.tracer.declared_edges.assets(),
    } - snapshot.absent
    tables = {asset for asset in everything if snapshot.type(asset) in _IN_THE_WAREHOUSE}
    usage = _Usage(snapshot, first, last)
    # No log shows who opens an export, a dashboard or a model, so they count as used.
    dependencies = valid_at(store.table("dependencies"), snapshot.moment)
    alive = _needed(snapshot, (everything - tables) | usage.used, dependencies, first)
    alive |= {new for new in tables - alive if not alive.isdisjoint(snapshot.tracer.former_names(new) - everything)}
    hops = snapshot.tracer.hops([Node(asset) for asset in tables], "upstream")
    parts = among(dependencies, "kind", PARENT_KINDS)["asset"].to_pylist()
    sources = {
        a: {hop.far for hop in hops[Node(a)]} - snapshot.tracer.former_names(a) for a in tables.difference(parts)
    }

    claims = [*_dead(snapshot, tables - alive), *_unused_columns(snapshot, tables & alive, usage, dependencies)]
    for twins in _duplicates(snapshot, sources):
        detail = (
            f"made in the same way from {', '.join(twins.sources)}"
            + ", unless their literals differ" * twins.has_literals
        )
        claims.append(_Claim("duplicate", twins.assets[0], None, detail, twins.assets[1:]))
    return _backed(snapshot, claims, first, last)


def _needed(snapshot: Snapshot, used: set[str], dependencies: Any, first: date) -> set[str]:
    """The assets that are used, or that another table's definition or a routine needs, with all that these need."""
    needs: dict[str | None, set[str]] = defaultdict(set)
    for row in dependencies.group_by(["asset", "kind", "dependent_asset", "on_drop"]).aggregate([]).to_pylist():
        if row["kind"] in _NEEDED_IF_USED:
            needs[row["dependent_asset"]].add(row["asset"])
        elif row["on_drop"] != "goes" and row["dependent_asset"] != row["asset"]:
            needs[None].add(row["asset"])
    needed, new = set[str](), used | needs[None]
    while new:
        above = snapshot.tracer_of_the_past.reach(
            map(Node, new), "upstream", passes=lambda near, hop, far: not hop.valid_to or hop.valid_to.date() >= first
        )
        needed |= (new := new | {node.asset for node in above})
        new = {asset for dependent in new for asset in needs.get(dependent, ())} - needed
    return needed


def _dead(snapshot: Snapshot, dead: set[str]) -> Iterator[_Claim]:
    hops = snapshot.tracer.hops([Node(asset) for asset in dead], "downstream")
    ends = [Node(asset) for asset in sorted(dead) if dead.isdisjoint(hop.far for hop in hops[Node(asset)])]
    above = snapshot.tracer.reach(ends, "upstream", passes=lambda near, hop, far: far.asset in dead)
    yield from (_Claim("unused_table", end.asset, None, "nothing reads it", []) for end in ends)
    for asset in dead - {end.asset for end in ends}:
        path = [node.asset for node in path_to(Node(asset), above)][-2::-1]
        fed = path or sorted(dead & {hop.far for hop in hops[Node(asset)]})  # a cycle has no end
        yield _Claim("dead_branch", asset, None, "it feeds only what nothing reads", fed)


def _unused_columns(snapshot: Snapshot, tables: set[str], usage: _Usage, dependencies: Any) -> Iterator[_Claim]:
    needed = dependencies.filter((pc.field("on_drop") != "goes") | pc.field("kind").isin(_KEYS))
    used = pa.concat_tables([usage.columns_read(), needed.select(["asset", "column"])])
    tables = tables.difference(among(needed, "column", [STAR])["asset"].to_pylist())
    schemas = valid_at(snapshot.store.table("schemas"), snapshot.moment)
    schemas = among(schemas, "asset", list(tables - usage.read_blindly)).combine_chunks()
    owners = schemas["asset"].take(pc.list_parent_indices(schemas["columns"]))
    listed = pa.table({"asset": owners, "column": pc.list_flatten(schemas["columns"])})
    unread = listed.filter(pc.not_equal(listed["column"], STAR)).join(used, ["asset", "column"], join_type="left anti")
    nodes = list(map(Node, unread["asset"].to_pylist(), unread["column"].to_pylist()))
    hops = snapshot.tracer.hops(nodes, "downstream")  # a view that stands on it, or a job that runs seldom
    renamed = {node: olds for node in nodes if (olds := snapshot.tracer.formerly(node))}
    of_old = among(used, "asset", [old.asset for olds in renamed.values() for old in olds]).to_pylist()
    read = {Node(**row) for row in of_old}
    for node in nodes:
        if not hops[node] and read.isdisjoint(renamed.get(node, ())):
            yield _Claim("unused_column", *node, "nothing reads it", [])


def _backed(snapshot: Snapshot, claims: list[_Claim], first: date, last: date) -> Housekeeping:
    store, assets = snapshot.store, {asset for claim in claims for asset in (claim.asset, *claim.others)}
    backing, written = _Backing(snapshot, first, last, assets), last_writes(store, assets, snapshot.moment)
    where: list[Condition] = [Among("asset", assets), Between("last_seen", None, snapshot.moment)]
    reads = store.totals("reads", ["asset", "column", "client"], {"last_seen": "max"}, where).sort_by("last_seen")
    last_read = {(r["asset"], r["column"]): r["last_seen"] for r in reads.to_pylist() if not is_backup(r["client"])}
    of_kind = {kind: [claim for claim in claims if claim.kind == kind] for kind in _KINDS}
    doubted = {
        kind: snapshot.doubts.of(
            (asset for claim in some for asset in (claim.asset, *claim.others)),
            "sources" if kind == "duplicate" else "dependents",
            columns=kind in _KINDS[2:],
            first=first,
            last=last,
        )
        for kind, some in of_kind.items()
    }
    rows = []
    for claim in sorted(claims, key=lambda claim: (_KINDS.index(claim.kind), claim.asset, claim.column or "")):
        about = [claim.asset, *claim.others]
        doubts = {each.kind: each.reason for each in doubted[claim.kind].doubts if not each.assets.isdisjoint(about)}
        days, gaps = backing.of(about, doubts, columns=claim.kind in _KINDS[2:])
        backed = {"complete_days": days, "gaps": gaps, "sure": days > 0 and not doubts, "doubts": [*doubts.values()]}
        times = {"last_read": last_read.get((claim.asset, claim.column)), "last_write": written.get(claim.asset)}
        rows.append(claim._asdict() | {"owner": snapshot.owner(claim.asset)} | backed | times)
    whole = together(doubted.values())
    return Housekeeping(as_rows(ClaimRow, rows), whole.gaps, first, last, whole.sentences, whole.assumed)


def _duplicates(snapshot: Snapshot, sources: Mapping[str, set[str]]) -> Iterator[_Twins]:
    """The tables that are made in the same way from the same sources, whatever their columns are called."""
    alike = defaultdict(list)
    for target, feeding in sources.items():
        alike[frozenset(feeding)].append(target)
    suspects = [target for feeding, targets in alike.items() if feeding and len(targets) > 1 for target in targets]
    stored = snapshot.store.select("column_edges", where=[Among("target", suspects)])
    into = grouped(valid_at(stored, snapshot.moment).to_pylist(), "target")
    texts = statement_texts(snapshot.store, {edge["shape_id"] for edges in into.values() for edge in edges})
    same: dict[object, list[str]] = defaultdict(list)
    statements = {target: " ".join(sorted({texts.get(e["shape_id"], "") for e in into[target]})) for target in into}
    for target, edges in into.items():
        if not any(edge["how"] == UNPLACED for edge in edges):
            words = bare_words(statements[target])
            same[frozenset(sources[target]), _recipe(edges), (*choice_of_rows(words), *told_apart(words))].append(
                target
            )
    for twins in (sorted(targets) for targets in same.values() if len(targets) > 1):
        yield _Twins(twins, sorted(sources[twins[0]]), any("?" in statements[twin] for twin in twins))


def _recipe(edges: list[Row]) -> frozenset[object]:
    return frozenset(
        (
            column is None,
            frozenset((e["source"], e["source_column"], e["how"], plainly(e["expression"] or "")) for e in each),
        )
        for column, each in grouped(edges, "target_column").items()
    )


class _Usage:
    """What has been read for its own sake, and not to build something else or to look after it."""

    def __init__(self, snapshot: Snapshot, first: date, last: date) -> None:
        store, self._snapshot = snapshot.store, snapshot
        self._window: list[Condition] = [Between("day", first, last), Between("first_seen", None, snapshot.moment)]
        self._who = WHO if snapshot.declarations else ["consumer", "tool", "client"]
        by = ["asset", *self._who, "via", "shape_id"]
        reads = self._of_consumers(store.totals("reads", by, {}, [*self._window, Among("column", [None])])).to_pylist()
        runs = store.totals("runs", ["shape_id", "job", "target", "sources"], {}, during(None, snapshot.moment))
        building = {
            (key, asset)
            for run in runs.to_pylist()
            for key in (run["shape_id"], run["job"])
            for asset in (run["target"], *run["sources"])
            if key != run["target"]  # a job with no name of its own is known only by its statements
        }
        texts = statement_texts(store, {read["shape_id"] for read in reads})
        self.used: set[str] = set()
        self.read_blindly: set[str] = set()
        """The assets read by a run that does not say which columns."""
        for read in reads:
            named, text = [*read["via"], read["asset"]][0], texts.get(read["shape_id"])
            is_by_its_job = (read["consumer"], named) in building and text is not None and not is_query(text)
            is_by_its_job &= not snapshot.doubts.plans.takes_rows(read["shape_id"])  # it is a whole read or write
            is_to_build = is_by_its_job or (read["shape_id"] is not None and (read["shape_id"], named) in building)
            if not is_to_build or " returning " in (text or "").lower():
                self.used.add(read["asset"])
            if text and text.startswith(_STATED) and " -> " not in text:
                self.read_blindly.add(read["asset"])

    def columns_read(self) -> Any:
        """Each `asset` and `column` that anything has read, to build from or not."""
        by = ["asset", "column", *self._who]
        reads = self._of_consumers(self._snapshot.store.totals("reads", by, {}, [*self._window, Between("column")]))
        self.read_blindly |= set(reads["asset"].filter(pc.equal(reads["column"], STAR)).to_pylist())
        return reads.select(["asset", "column"])

    def _of_consumers(self, reads: Any) -> Any:
        """The reads, less those of crawlers, tests and backups. One account may be a backup and a consumer too."""
        keys = pc.binary_join_element_wise(*(pc.fill_null(reads[name], "") for name in self._who), "\x1f")
        everyone = reads.append_column("key", keys).group_by(["key", *self._who]).aggregate([]).to_pylist()
        keepers = [
            who["key"]
            for who in everyone
            if upkeep_kind(who["consumer"], who["tool"], who["client"]) or is_set_aside(self._snapshot, who)
        ]
        return reads.filter(pc.invert(pc.is_in(keys, pa.array(keepers, pa.string())))) if keepers else reads


class _Backing:
    """Counts the days of complete logs that stand behind a claim.

    A day is complete for an asset if every log has it, and no statement of it that was not understood could concern it.
    """

    def __init__(self, snapshot: Snapshot, first: date, last: date, assets: Collection[str]) -> None:
        store = snapshot.store
        self._naming: dict[str, list[Row]] = defaultdict(list)
        unread: set[date] = set()
        for gap in snapshot.doubts.in_full(assets, columns=True, reads=True):
            for asset in gap["names"] if (gap["last_day"] or last) >= first else ():
                self._naming[asset].append(gap)
            unread.update(gap["days"] if gap["hides_names"] else ())
        coverage = store.table("coverage").to_pylist()
        logged = {row["day"] for row in coverage} - {row["day"] for row in coverage if row["status"] == NO_LOGS}
        self._logged, self._unread = {day for day in logged if day and first <= day <= last}, unread
        self._first_seen: dict[str, date] = {}
        self._database_seen: dict[str, date] = {}
        for row in store.select("assets", ["asset", "first_seen"]).drop_null().to_pylist():
            day, database = row["first_seen"].date(), _database(row["asset"])
            self._first_seen[row["asset"]] = day
            self._database_seen[database] = min(day, self._database_seen.get(database, day))

    def of(self, assets: Collection[str], doubts: Collection[str], *, columns: bool) -> tuple[int, int]:
        """The days that are complete for all of these, given the kinds of doubt; and how many gaps name one."""
        gaps = {id(g): g for asset in assets for g in self._naming[asset] if columns or not g["hides_only_columns"]}
        spoilt = {day for gap in gaps.values() for day in gap["days"]}
        spoilt |= self._logged if "logs" in doubts else self._unread if {"statement", "routine"} & {*doubts} else set()
        # One that only a catalog export shows is watched for as long as its database is.
        began = max(self._first_seen.get(a) or self._database_seen.get(_database(a), date.max) for a in assets)
        return sum(day >= began and day not in spoilt for day in self._logged), len(gaps)


def _database(asset: str) -> str:
    return asset.rsplit(".", 2)[0] if asset.count(".") > 1 else ""
