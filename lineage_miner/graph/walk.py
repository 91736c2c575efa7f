"""Following edges from assets or columns, breadth first, so that cycles and diamonds cost nothing extra."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple

from lineage_miner.core.model import DECLARED, DIRECT, SQL_CODE, STAR
from lineage_miner.graph.names import Node

HINT = "inferred"
UNPLACED = "unplaced"
Direction = Literal["upstream", "downstream"]
Row = dict[str, Any]
_DESIGNED = (SQL_CODE, DECLARED)


class Hop(NamedTuple):
    """An edge, seen from the end at which a walk stands. One between assets has no `how`."""

    far: str
    near_column: str | None = None
    far_column: str | None = None
    how: str | None = None
    expression: str | None = None
    masked: bool = False
    job: str | None = None
    method: str | None = None
    confidence: float = 1.0
    dormant: bool = False
    overdue: bool = False
    valid_from: datetime | None = None
    """This and the rest are given only where ended edges are followed too."""
    valid_to: datetime | None = None
    ended_by: str | None = None
    shape_id: int | None = None
    fields: str | None = None
    """As in `column_edges`. It is always given."""


class Step(NamedTuple):
    """How a walk came to a node. The last three say what lay on the whole way."""

    before: Node
    hop: Hop
    depth: int
    is_indirect: bool
    is_unplaced: bool
    confidence: float | None
    """The product of its hints' confidences; None with no hint."""


Reached = dict[Node, Step]
Passes = Callable[[Node, Hop, Node], bool]
_OUTSET = Step(Node(""), Hop(""), 0, False, False, None)


class Walk:
    def __init__(
        self,
        hops_of: Callable[[list[Node]], Mapping[Node, list[Hop]]],
        has_own_column: Callable[[Node], bool],
        direction: Direction,
        indirect: bool,
        passes: Passes | None = None,
    ) -> None:
        """`hops_of` gives the edges between assets for an asset, and for a column those that may concern it."""
        self._hops_of = hops_of
        self._has_own_column = has_own_column
        self._is_upstream = direction == "upstream"
        self._indirect = indirect
        self._passes = passes

    def from_(self, starts: Iterable[Node], depth: int | None = None) -> Reached:
        """Each node once, by its best way. The starts are left out."""
        reached = dict.fromkeys(starts, _OUTSET)
        frontier, level = list(reached), 0
        while frontier and (depth is None or level < depth):
            level += 1
            found = self._beyond(frontier, reached, level)
            reached |= found
            frontier = list(found)
        return {node: step for node, step in reached.items() if step is not _OUTSET}

    def _beyond(self, frontier: list[Node], reached: Reached, level: int) -> Reached:
        """The nodes one edge on that are new, or that were only reached in a worse way."""
        found: Reached = {}
        hops, passes = self._hops_of(frontier), self._passes
        for node in frontier:
            so_far = reached[node]
            for hop in hops[node]:
                far = Node(hop.far) if node.column is None else self._far_column(node, hop)
                if far is None or (passes and not passes(node, hop, far)):
                    continue
                is_indirect = so_far.is_indirect or not (hop.how is None or hop.how in DIRECT)
                confidence = so_far.confidence
                if hop.method == HINT:
                    confidence = hop.confidence * (1.0 if confidence is None else confidence)
                is_unplaced = so_far.is_unplaced or hop.how == UNPLACED
                known = reached.get(far)
                if known and _standing(known) <= (confidence is not None, is_indirect, is_unplaced):
                    continue
                step = Step(node, hop, level, is_indirect, is_unplaced, confidence)
                if far not in found or _preference(step) < _preference(found[far]):
                    found[far] = step
        return found

    def _far_column(self, node: Node, hop: Hop) -> Node | None:
        near, far = hop.near_column, hop.far_column
        # An unplaced value is in the target somewhere, so it is shown even when only direct edges are asked for.
        if not (self._indirect or hop.how in DIRECT or hop.how == UNPLACED):
            return None
        if near == node.column or near is None:
            return Node(hop.far, far)
        if STAR not in (near, node.column) or (near == STAR and self._is_upstream and self._has_own_column(node)):
            return None
        return Node(hop.far, node.column if near == far == STAR else far)


def _standing(step: Step) -> tuple[bool, bool, bool]:
    """What the logs show is never shown as a hint; and a column that both filters and feeds another, as feeding it."""
    return step.confidence is not None, step.is_indirect, step.is_unplaced


def _preference(step: Step) -> tuple[Any, ...]:
    """Of several edges to one node, the one to show comes first."""
    hop, (asset, column) = step.hop, step.before
    weakness = hop.valid_to is not None, hop.method in _DESIGNED, hop.dormant
    return _standing(step), weakness, asset, column or "", hop.how or ""


def path_to(node: Node, reached: Reached) -> list[Node]:
    """From the start that led to it."""
    path = [node]
    while step := reached.get(path[-1]):
        path.append(step.before)
    return path[::-1]


def paths_of(reached: Reached, name: Callable[[Node], str] = str) -> dict[Node, list[str]]:
    """`path_to` for every node, as names."""
    paths: dict[Node, list[str]] = {}
    for node in reached:
        unknown = [node]
        while (before := reached[unknown[-1]].before) in reached and before not in paths:
            unknown.append(before)
        path = paths.get(before) or [name(before)]
        for each in reversed(unknown):
            path = paths[each] = [*path, name(each)]
    return paths
