"""The claims of housekeeping, each with its evidence."""

from __future__ import annotations

from collections.abc import Iterator
from datetime import date, timedelta
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.answers.doubts import as_shown
from lineage_miner.answers.housekeeping.backing import Backing
from lineage_miner.answers.housekeeping.duplicates import duplicates
from lineage_miner.answers.housekeeping.usage import Usage
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.errors import ConfigError
from lineage_miner.graph.coverage import end_of_logs
from lineage_miner.graph.edges import among, holding
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import last_writes
from lineage_miner.graph.walk import Row, path_to
from lineage_miner.model import STAR
from lineage_miner.store.selections import Among, Between, Condition

KINDS = ("unused_table", "dead_branch", "unused_column", "duplicate")
_IN_THE_WAREHOUSE = ("table", "view", "materialized_view", "stream")
_MOST_DAYS = 3660


class Claim(NamedTuple):
    kind: str
    asset: str
    column: str | None
    detail: str
    others: list[str]
    """The path to a branch's unused end; or a duplicate's twins."""


class Housekeeping(NamedTuple):
    claims: list[Row]
    gaps: list[Row]
    first_day: date
    last_day: date


def housekeeping(inquiry: Inquiry, days: int) -> Housekeeping:
    """Judged by the last `days` of the logs."""
    inquiry.require_logs()
    if not 1 <= days <= _MOST_DAYS:
        raise ConfigError(f"The days to judge by must be from 1 to {_MOST_DAYS:,}.")
    store = inquiry.store
    end = end_of_logs(store, inquiry.moment)
    last = end.date()
    first = max(
        last - timedelta(min(days, last.toordinal()) - 1), min((store.published["logs_from"] or end).date(), last)
    )
    everything = {*store.table("assets")["asset"].to_pylist(), *inquiry.tracer.designs.assets()} - inquiry.absent
    tables = {asset for asset in everything if inquiry.type(asset) in _IN_THE_WAREHOUSE}
    usage = Usage(inquiry, first, last)
    # No log shows who opens an export, a dashboard or a model, so they count as used.
    ends = [Node(asset) for asset in (everything - tables) | usage.used]
    above = inquiry.tracer_of_the_past.reach(
        ends, "upstream", passes=lambda near, hop, far: hop.valid_to is None or hop.valid_to.date() >= first
    )
    alive = {node.asset for node in (*ends, *above)}
    alive |= {new for new in tables - alive if not alive.isdisjoint(inquiry.tracer.former_names(new) - everything)}
    hops = inquiry.tracer.hops([Node(asset) for asset in tables], "upstream")
    sources = {asset: {hop.far for hop in hops[Node(asset)]} for asset in tables}

    claims = [*_dead(inquiry, tables - alive), *_unused_columns(inquiry, tables & alive, usage)]
    for twins in duplicates(inquiry, sources):
        detail = (
            f"made in the same way from {', '.join(twins.sources)}"
            + ", unless their literals differ" * twins.has_literals
        )
        claims.append(Claim("duplicate", twins.assets[0], None, detail, twins.assets[1:]))
    return _backed(inquiry, claims, first, last)


def _dead(inquiry: Inquiry, dead: set[str]) -> Iterator[Claim]:
    hops = inquiry.tracer.hops([Node(asset) for asset in dead], "downstream")
    ends = [Node(asset) for asset in sorted(dead) if dead.isdisjoint(hop.far for hop in hops[Node(asset)])]
    above = inquiry.tracer.reach(ends, "upstream", passes=lambda near, hop, far: far.asset in dead)
    yield from (Claim("unused_table", end.asset, None, "nothing reads it", []) for end in ends)
    for asset in dead - {end.asset for end in ends}:
        path = [node.asset for node in path_to(Node(asset), above)][-2::-1]
        fed = path or sorted(dead & {hop.far for hop in hops[Node(asset)]})  # a cycle has no end
        yield Claim("dead_branch", asset, None, "it feeds only what nothing reads", fed)


def _unused_columns(inquiry: Inquiry, tables: set[str], usage: Usage) -> Iterator[Claim]:
    used = usage.columns_read()
    schemas = holding(inquiry.store.table("schemas"), inquiry.moment)
    schemas = among(schemas, "asset", list(tables - usage.read_blindly)).combine_chunks()
    owners = schemas["asset"].take(pc.list_parent_indices(schemas["columns"]))
    listed = pa.table({"asset": owners, "column": pc.list_flatten(schemas["columns"])})
    unread = listed.filter(pc.not_equal(listed["column"], STAR)).join(used, ["asset", "column"], join_type="left anti")
    nodes = list(map(Node, unread["asset"].to_pylist(), unread["column"].to_pylist()))
    hops = inquiry.tracer.hops(nodes, "downstream")  # a view that stands on it, or a job that runs seldom
    renamed = {node: olds for node in nodes if (olds := inquiry.tracer.formerly(node))}
    of_old = among(used, "asset", [old.asset for olds in renamed.values() for old in olds]).to_pylist()
    read = {Node(**row) for row in of_old}
    for node in nodes:
        if not hops[node] and read.isdisjoint(renamed.get(node, ())):
            yield Claim("unused_column", *node, "nothing reads it", [])


def _backed(inquiry: Inquiry, claims: list[Claim], first: date, last: date) -> Housekeeping:
    store, assets = inquiry.store, {asset for claim in claims for asset in (claim.asset, *claim.others)}
    backing, written = Backing(inquiry, first, last, assets), last_writes(store, assets, inquiry.moment)
    where: list[Condition] = [Among("asset", assets), Between("last_seen", None, inquiry.moment)]
    reads = store.totals("reads", ["asset", "column"], {"last_seen": "max"}, where).to_pylist()
    last_read = {(row["asset"], row["column"]): row["last_seen"] for row in reads}
    rows = []
    for claim in sorted(claims, key=lambda claim: (KINDS.index(claim.kind), claim.asset, claim.column or "")):
        days, gaps = backing.of([claim.asset, *claim.others], columns=claim.kind in KINDS[2:])
        times = {"last_read": last_read.get((claim.asset, claim.column)), "last_write": written.get(claim.asset)}
        rows.append(
            claim._asdict()
            | {"owner": inquiry.owner(claim.asset), "complete_days": days, "gaps": gaps, "sure": days > 0 and not gaps}
            | times
        )
    return Housekeeping(rows, list(map(as_shown, backing.gaps)), first, last)
