"""What a change to some tables or columns reaches, and whom to tell."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Literal

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.answers.readers import readers
from lineage_miner.graph.names import Node
from lineage_miner.graph.walk import Passes, Reached, Row, Step, paths_of

Effect = Literal["breaks", "values", "rows", "possible", "stale"]
EFFECTS: dict[Effect, str] = {
    "breaks": "uses what goes",
    "values": "its values may change",
    "rows": "its rows may change",
    "possible": "may use it: the logs do not tell its columns",
    "stale": "is not refreshed if a job above it fails",
}
"""The gravest first."""


@dataclass
class Impact:
    affected: list[Row]
    gaps: list[Row]
    changes: list[Row] = field(default_factory=list)
    """For a proposed change: how it differs from what runs."""
    doubts: list[str] = field(default_factory=list)
    """What keeps it from being shown harmless."""

    @property
    def verdict(self) -> Literal["affects", "inconclusive", "harmless"]:
        return "affects" if self.affected else "inconclusive" if self.doubts else "harmless"


def impact(
    inquiry: Inquiry,
    changed: Collection[Node],
    removed: Collection[Node] = (),
    passes: Passes | None = None,
    mended: Collection[str | None] = (),
) -> Impact:
    """`mended` are the jobs whose reads of today no longer count."""
    tracer = inquiry.tracer
    rows: dict[tuple[str | None, ...], Row] = {}

    def add(starts: Collection[Node], reached: Reached, first: Effect | None, rest: Effect | None) -> None:
        for row in _affected(inquiry, starts, reached, first, rest):
            if row["consumer"] is None or row["consumer"] not in mended:
                rows.setdefault((row["asset"], row["column"], row["consumer"]), row)

    lost = tracer.reach(removed, "downstream", passes=passes)
    add(removed, lost, "breaks", None)
    add(changed, tracer.reach(changed, "downstream", passes=passes), None, None)
    # A job that fails over one column refreshes none of the others.
    failing = {Node(n.asset): s for n, s in lost.items() if s.depth == 1 and s.before.column and not s.is_unplaced}
    beyond = tracer.reach(failing, "downstream", passes=passes)
    stale = failing | {node: step._replace(depth=step.depth + 1) for node, step in beyond.items()}
    told = {(row["asset"], row["consumer"]) for row in rows.values()}
    for row in _affected(inquiry, (), stale, "stale", "stale"):
        if (row["asset"], row["consumer"]) not in told:
            rows[row["asset"], None, row["consumer"]] = row

    starts = [*changed, *removed]
    assets = {node.asset for node in starts} | {row["asset"] for row in rows.values()}
    gaps = inquiry.doubts.about(assets, columns=any(node.column for node in starts))
    doubts = inquiry.doubts.serious(gaps) if starts else []
    return Impact(sorted(rows.values(), key=_order), gaps if starts else [], doubts=doubts)


def _affected(
    inquiry: Inquiry, starts: Collection[Node], reached: Reached, first: Effect | None, rest: Effect | None
) -> Iterator[Row]:
    """`first` is the effect one step away and `rest` that beyond, unless they follow from the path."""
    reached = inquiry.tracer.with_jobs_then(reached, "downstream")
    paths = {node: [str(node)] for node in starts} | paths_of(reached)

    def effect(node: Node, step: Step | None, depth: int) -> Effect:
        if step and step.is_unplaced:
            return "possible"
        return (first if depth == 1 else rest) or (
            "rows" if step and step.is_indirect and not node.column else "values"
        )

    for node, step in reached.items():
        hop = step.hop
        yield {
            "owner": inquiry.owner(node.asset), "asset": node.asset, "column": node.column, "consumer": None,
            "type": inquiry.type(node.asset), "effect": effect(node, step, step.depth), "depth": step.depth,
            "how": hop.how, "expression": hop.expression, "job": hop.job, "dormant": hop.dormant, "last_read": None,
            "path": paths[node],
        }  # fmt: skip
    for read in readers(inquiry, [*starts, *reached], {step.hop.job for step in reached.values()}):
        last = reached.get(read.node)
        depth = last.depth + 1 if last else 1
        yield {
            "owner": read.owner, "asset": read.node.asset, "column": read.node.column, "consumer": read.consumer,
            "type": read.tool or "consumer", "effect": effect(read.node, last, depth), "depth": depth,
            "how": None, "expression": None, "job": None, "dormant": False, "last_read": read.last_seen,
            "path": [*paths[read.node], read.consumer],
        }  # fmt: skip


def _order(row: Row) -> tuple[object, ...]:
    return row["owner"] is None, row["owner"], row["depth"], row["asset"], row["consumer"] or "", row["column"] or ""
