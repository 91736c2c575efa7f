"""What a change to some tables or columns reaches, and whom to tell."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple, TypedDict

from lineage_miner.graph.doubts import Claim, together
from lineage_miner.graph.fields import Fields
from lineage_miner.graph.names import Node
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Hop, Passes, Reached, Row, Step, paths_of
from lineage_miner.questions.impact.objects import VIEWS, Dependent, Parent
from lineage_miner.questions.impact.usage import only_making_views
from lineage_miner.questions.readers import readers

Effect = Literal["refused", "breaks", "values", "rows", "possible", "stale"]
EFFECTS: dict[Effect, str] = {
    "refused": "makes the database refuse",
    "breaks": "breaks",
    "values": "its values may change",
    "rows": "its rows may change",
    "possible": "may use it: the logs do not tell its columns",
    "stale": "goes stale: a job above it fails or is gone",
}
"""Each effect in words, the gravest first."""
SAME = "the same as what runs"


class Affected(TypedDict):
    """An asset, a column, a consumer or another object that a change reaches."""

    owner: str | None
    asset: str
    column: str | None
    consumer: str | None
    type: str | None
    effect: Effect
    depth: int
    how: str | None
    expression: str | None
    job: str | None
    dormant: bool
    last_read: datetime | None
    path: list[str]
    object: str | None
    """The name of a view, routine, key, trigger or the like whose definition is in the way."""


@dataclass
class Impact:
    affected: list[Affected]
    gaps: list[Row]
    changes: list[Row] | None = None
    """For a proposed change: how it differs from what runs."""
    doubts: list[str] = field(default_factory=list)
    """What keeps it from being shown harmless."""
    assumed: list[str] = field(default_factory=list)
    """The assumptions without which there would be more doubts."""
    base: str | None = None
    """For a dbt manifest: what it was held against, in words."""
    select: str | None = None
    """The dbt selector of the least that must be built again."""
    full_refresh: str | None = None
    """That of the incremental models among them whose old rows or columns would otherwise stay."""

    @property
    def verdict(self) -> Literal["affects", "inconclusive", "harmless"]:
        return "affects" if self.affected else "inconclusive" if self.doubts else "harmless"


class Proposal(NamedTuple):
    """What else a change to SQL does, besides changing some nodes."""

    removed: Collection[Node] = ()
    vanishing: Collection[Node] = ()
    """The copies of removed columns that a `select *` makes, and then stops making without a word."""
    failing: Collection[tuple[Node, Hop]] = ()
    """Columns that come or go, each with an edge to what counts on their being as they are.

    That is a table with its job, a view with no job, or with no asset a consumer that writes nothing known."""
    passes: Passes | None = None
    fixed: Collection[str | None] = ()
    """The jobs whose reads of today no longer count."""
    redefined: Collection[str] = ()
    """The tables that a writer may no longer fit, even if their readers notice nothing."""
    held: Collection[Node] = ()
    """The changed nodes that a key or a view may hold on to."""
    dependents: Collection[Dependent] = ()
    parents: Mapping[str, Parent] = {}
    """The tables that lose the rows of a partition or a child."""
    stale: Collection[Node] = ()
    """The tables that stay, and are no longer refreshed."""
    replaced: Collection[str] = ()
    """The assets that it drops or builds by other code."""


def impact(snapshot: Snapshot, changed: Collection[Node], proposal: Proposal = Proposal()) -> Impact:  # noqa: B008
    fields = Fields(snapshot, [*changed, *proposal.removed, *proposal.vanishing, *proposal.held])
    changed, removed, vanishing, held = map(
        fields.columns, (changed, proposal.removed, proposal.vanishing, proposal.held)
    )
    proposal = proposal._replace(removed=removed, vanishing=vanishing, held=held)
    rows, fixed = _reached(snapshot, changed, proposal, fields), set(proposal.fixed) - {None}
    # A Spark application is the job of all that it writes, and goes on with the rest of its work.
    still_read = {job: snapshot.doubts.plans.read_beside(job, proposal.replaced) for job in fixed if job}
    rows = [row for row in rows if row["consumer"] not in fixed or row["asset"] in still_read[row["consumer"] or ""]]
    once = {(row["asset"], row["column"], row["consumer"]): row for row in rows[::-1]}
    failing = (_failing(snapshot, cause, hop) for cause, hop in proposal.failing)
    once |= {(row["asset"], None, row["consumer"]): row for row in failing}
    for each in sorted(proposal.dependents, key=lambda each: each.effect == "refused"):
        row = _dependent(snapshot, each)
        key = row["asset"], None if each.name == each.asset else f"{each.kind} {each.name}", None
        once[key] = {**once[key], "effect": each.effect, "object": each.name} if key in once else row
    starts = [*changed, *proposal.removed]
    claims: dict[Claim, set[str]] = {
        "dependents": {node.asset for node in (*proposal.removed, *proposal.held)},
        "readers": {node.asset for node in (*changed, *proposal.stale)}
        | {asset for asset, _, _ in once}
        | {*proposal.parents},
        "writers": {*proposal.redefined},
    }
    columns = {*starts, *proposal.held} if any(node.column for node in starts) else ()
    doubted = together([snapshot.doubts.of(assets, claim, columns=columns) for claim, assets in claims.items()])
    return Impact(in_order(once.values()), doubted.gaps, doubts=doubted.sentences, assumed=doubted.assumed)


def _reached(snapshot: Snapshot, changed: Collection[Node], proposal: Proposal, fields: Fields) -> list[Affected]:
    """The assets, columns and consumers that edges and reads lead to. Where one comes twice, the first counts."""

    def passes(near: Node, hop: Hop, far: Node) -> bool:
        above, below = proposal.parents.get(far.asset), proposal.parents.get(near.asset)
        is_kin = (above and near == above.loses) or (below and far.asset in below.partitions)
        is_open = not is_kin and (proposal.passes is None or proposal.passes(near, hop, far))
        return is_open and fields.passes(near, hop, far)

    def reach(starts: Collection[Node]) -> Reached:
        return fields.settled(lambda: snapshot.tracer.reach(starts, "downstream", passes=passes))

    def onward(steps: Reached) -> Reached:
        """Some nodes and all below them, but not their causes, through which a path would lead back to itself."""
        causes = {*gone, *(step.before for step in steps.values())}
        return {node: step for node, step in (reach(steps) | steps).items() if node not in causes}

    def of_a_failure(used: Node, step: Step | None, node: Node | None) -> Effect:
        return "breaks" if used.asset in views and snapshot.type(used.asset) == "view" else "stale"

    def of_a_removal(used: Node, step: Step | None, node: Node | None) -> Effect:
        if (used in gone and node not in gone) or of_a_failure(used, step, node) == "breaks":
            return "breaks"
        return "values" if (node or used).column else "stale"

    affected = partial(_affected, snapshot, fields)
    gone, lost = {*proposal.removed, *proposal.vanishing}, reach(proposal.removed)
    views = {
        each.name: each.cause
        for each in proposal.dependents
        if each.kind in VIEWS and fields.column(each.cause) in gone
    }
    views |= {hop.far: cause for cause, hop in proposal.failing if not hop.job}
    rows = [*affected(proposal.removed, lost, of_a_removal), *affected(changed, reach(changed))]
    parents = {Node(asset): _step(parent.loses, Hop(asset)) for asset, parent in proposal.parents.items()}
    thinned = list(affected((), onward(parents), lambda *_: "rows")) if parents else []
    if any(row["consumer"] or row["asset"] not in proposal.parents for row in thinned):  # or nothing uses the rows
        rows += thinned
    # A job that fails over one column refreshes none of the others, and a view that fails shows none.
    failing = {n: step for n, step in lost.items() if step.before in gone and n not in gone and not step.is_unplaced}
    stale = {Node(node.asset): step for node, step in failing.items() if step.before.column}
    stale |= {Node(hop.far): _step(cause, hop) for cause, hop in proposal.failing if cause.column and hop.far}
    stale |= {Node(view): _step(cause, Hop(view)) for view, cause in views.items() if Node(view) not in lost}
    told = {(row["asset"], row["consumer"]) for row in rows}
    later = [*affected((), lost | onward(stale), of_a_failure)] if stale else []
    later += affected(proposal.stale, reach(proposal.stale), lambda *_: "stale")
    return rows + [row for row in later if (row["asset"], row["consumer"]) not in told]


def _step(cause: Node, hop: Hop) -> Step:
    return Step(cause, hop, 1, False, False, None)


def _dependent(snapshot: Snapshot, dependent: Dependent) -> Affected:
    cause, kind, name, asset, effect = dependent
    return {
        "owner": snapshot.owner(asset or cause.asset), "asset": asset or cause.asset, "column": None, "consumer": None,
        "type": kind, "effect": effect, "depth": 1, "how": None, "expression": None, "job": None,
        "dormant": False, "last_read": None, "path": [str(cause), name], "object": name,
    }  # fmt: skip


def _failing(snapshot: Snapshot, cause: Node, hop: Hop) -> Affected:
    asset, kind = hop.far or cause.asset, "consumer" if not hop.far else "job" if hop.job else snapshot.type(hop.far)
    return {
        "owner": snapshot.owner(hop.far) if hop.far else None, "asset": asset, "column": None, "consumer": hop.job,
        "type": kind, "effect": "breaks", "depth": 1, "how": None, "expression": None,
        "job": hop.job if hop.far else None, "dormant": False, "last_read": None,
        "path": [str(cause), hop.job or hop.far], "object": None,
    }  # fmt: skip


def _of_a_change(used: Node, step: Step | None, node: Node | None) -> Effect:
    return "rows" if step and step.is_indirect and not (node or used).column else "values"


def _affected(
    snapshot: Snapshot,
    fields: Fields,
    starts: Collection[Node],
    reached: Reached,
    effect: Callable[[Node, Step | None, Node | None], Effect] = _of_a_change,
) -> Iterator[Affected]:
    """The nodes reached and their readers.

    `effect` is given what is used, the last step of the way, and the node that uses it unless a consumer does.
    """
    reached = snapshot.tracer.with_jobs_then(reached, "downstream") if reached else reached
    paths = {node: [fields.name(node)] for node in starts} | paths_of(reached, fields.name)
    for node, step in reached.items():
        hop, path = step.hop, paths[node]
        yield {
            "owner": snapshot.owner(node.asset), "asset": node.asset, "column": node.column, "consumer": None,
            "type": snapshot.type(node.asset),
            "effect": "possible" if step.is_unplaced else effect(step.before, step, node),
            "depth": len(path) - 1, "how": hop.how, "expression": hop.expression, "job": hop.job,
            "dormant": hop.dormant, "last_read": None, "path": path, "object": None,
        }  # fmt: skip
    reads = readers(snapshot, [*starts, *reached], {step.hop.job for step in reached.values()}, set_aside=False)
    reads = [read for each in reads if (read := each.of(fields))]
    direct: dict[Node, set[str]] = defaultdict(set)
    for read in (read for read in reads if read.node not in reached):
        direct[read.node].add(read.consumer)
    unharmed = {(node, name) for node, names in direct.items() for name in only_making_views(snapshot, node, names)}
    for read in (read for read in reads if (read.node, read.consumer) not in unharmed):
        last, path = reached.get(read.node), paths[read.node]
        yield {
            "owner": read.owner, "asset": read.node.asset, "column": read.node.column, "consumer": read.consumer,
            "type": read.tool or "consumer",
            "effect": "possible" if last and last.is_unplaced else effect(read.node, last, None),
            "depth": len(path), "how": None, "expression": None, "job": None,
            "dormant": False, "last_read": read.last_seen, "path": [*path, read.consumer], "object": None,
        }  # fmt: skip


def in_order(rows: Iterable[Affected]) -> list[Affected]:
    """Some rows by owner, the nearest first."""
    return sorted(rows, key=_order)


def _order(row: Affected) -> tuple[object, ...]:
    names = (row["asset"], row["consumer"], row["column"], row["object"])
    return row["owner"] is None, row["owner"], row["depth"], *(name or "" for name in names)
