"""What becomes of the views, routines, keys, triggers and partitions that are defined on what a proposal changes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Literal, NamedTuple

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import CATALOG, PARENT_KINDS, STAR
from lineage_miner.graph.edges import valid_at
from lineage_miner.graph.fields import Fields, paths_in
from lineage_miner.graph.names import Node
from lineage_miner.graph.schemas import dependencies, own_columns
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Row
from lineage_miner.store.selections import Among

VIEWS = ("view", "materialized_view")
_CONSTRAINTS = ("foreign_key", "key", "check", "default", "generated_column")
_LEAST_RUNS = 3
"""A view that was made less often is not remade by a job."""


class Operation(NamedTuple):
    """One thing that a statement does. A `detach` takes away or replaces a view, or what a table has under a name."""

    verb: Literal["drop", "drop_schema", "drop_routine", "rename", "retype", "truncate", "detach"]
    node: Node
    cascade: bool = False


class Dependent(NamedTuple):
    """An object that a change runs into."""

    cause: Node
    kind: str
    name: str
    asset: str | None
    """The view that it is, or the table that it belongs to."""
    effect: Literal["refused", "breaks"]


class Parent(NamedTuple):
    loses: Node
    partitions: set[str]


def _dependent(cause: Node, row: Row, effect: Literal["refused", "breaks"]) -> Dependent:
    return Dependent(cause, row["kind"], row["dependent"], row["dependent_asset"], effect)


class Objects:
    """Runs a proposal's statements against `dependencies`, in order."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._rows = cache(lambda asset: dependencies(snapshot.lookups, [asset], snapshot.moment))
        self._gone: set[Node] = set()
        """Tables, views and columns; and attachments, each as its table with its name."""
        self._detached: set[Node] = set()
        """The attachments among them. MySQL names a key after its first column."""
        self._gone_routines: set[str] = set()
        """The ends of their names, or their schemas."""
        self._found: list[Dependent] = []
        self.renamed: set[Node] = set()

    def today(self, node: Node) -> list[Row]:
        """The objects that name a table, a column or a field."""
        rows, fields = self._rows(node.asset), Fields(self._snapshot, [node])
        column = fields.column(node)
        of_all = [row for row in rows if node.column and row["column"] == STAR and row["kind"] != "foreign_key"]
        rows = [row for row in rows if row["column"] == column.column] + of_all
        return [row for row in rows if any(fields.touches(column, path) for path in paths_in(row, column.column))]

    def on(self, node: Node, *on_drop: str) -> list[Row]:
        """Those of them that are still there, and to which a drop does one of these things."""
        rows = (row for row in self.today(node) if row["on_drop"] in on_drop)
        return [row for row in rows if not self._is_gone(row)]

    def _is_gone(self, row: Row) -> bool:
        name, asset = row["dependent"], row["dependent_asset"]
        if asset:
            outlives = (row["asset"], row["column"]) == (asset, None) and row["on_drop"] != "goes"  # as a publication
            gone = self._detached if row["kind"] == "key" else self._gone
            return Node(asset, name) in gone or (Node(asset) in self._gone and not outlives)
        return any(f".{name}".endswith(f".{each}") or name.rpartition(".")[0] == each for each in self._gone_routines)

    def run(self, operations: Collection[Operation]) -> dict[Node, Operation]:
        """Run one statement. Give the other nodes that it is applied to, each with the operation that leads there."""
        self._gone_routines.update(each.node.asset for each in operations if each.verb == "drop_routine")
        done, along = {each.node: each for each in operations if each.verb != "drop_routine"}, dict[Node, Operation]()
        waiting = list(done.values())
        for node in (each.node for each in waiting if each.verb == "drop_schema" and not each.cascade):
            if node not in self._gone:  # so its schema is not empty
                kind = self._snapshot.type(node.asset) or "table"
                self._found.append(Dependent(node, kind, node.asset, node.asset, "refused"))
        while waiting:
            operation = waiting.pop()
            for node in {*self._along(operation)} - done.keys():
                along[node], done[node] = operation, operation._replace(node=node)
                waiting.append(done[node])
        dropped = [node for node, each in done.items() if each.verb in ("drop", "drop_schema", "detach")]
        self._gone.update(dropped)
        self._detached.update(node for node in dropped if done[node].verb == "detach")
        self._gone_routines.update(n.asset.rpartition(".")[0] for n in dropped if done[n].verb == "drop_schema")
        self.renamed.update(node for node, each in done.items() if each.verb == "rename")
        self._found += [found for each in done.values() for found in self._in_the_way(each, done)]
        constraints = [row for node in dropped for row in self.on(node, "goes") if row["kind"] in _CONSTRAINTS]
        self._detached.update(Node(row["dependent_asset"], row["dependent"]) for row in constraints)
        self._gone.update(Node(row["dependent_asset"], row["dependent"]) for row in constraints)
        return along

    def _along(self, operation: Operation) -> Iterator[Node]:
        verb, (asset, column), cascade = operation
        children = [row for row in self.on(Node(asset), "goes", "refused") if row["kind"] in PARENT_KINDS]
        if verb != "detach" and (column or verb != "rename"):
            is_shared = bool(column) or verb == "truncate"
            yield from (
                Node(row["dependent_asset"], column) for row in children if is_shared or row["on_drop"] == "goes"
            )
        for row in self._blockers(operation) if cascade else ():
            if row["kind"] in (*VIEWS, "child") or verb == "truncate":
                yield Node(row["dependent_asset"])
            elif row["kind"] == "generated_column":
                yield Node(row["dependent_asset"], row["dependent"])

    def _blockers(self, operation: Operation) -> list[Row]:
        verb, node, _ = operation
        rows = [] if verb in ("rename", "detach") else self.on(node, "refused")
        if verb in ("drop", "truncate") and not node.column:  # a key to a partitioned table holds each partition
            whole = [Node(parent) for parent in self._parents(node.asset, ["partition"])]
            rows += [row for parent in whole for row in self.on(parent, "refused") if row["kind"] == "foreign_key"]
        if verb == "retype":
            return [row for row in rows if row["kind"] != "foreign_key"]
        return [row for row in rows if verb != "truncate" or row["kind"] == "foreign_key"]

    def _in_the_way(self, operation: Operation, done: Collection[Node]) -> Iterator[Dependent]:
        verb, node, cascade = operation
        for row in self._blockers(operation):
            if verb == "truncate" and Node(row["dependent_asset"]) in done:
                continue
            if not cascade or row["kind"] == "partition_key":
                yield _dependent(node, row, "refused")
            elif row["kind"] not in _CONSTRAINTS:  # whatever used the trigger, policy or routine loses it
                yield _dependent(node, row, "breaks")
        for parent in self._parents(node.asset) if node.column and verb != "detach" else ():
            inherited = Node(parent, node.column)
            if inherited not in {*done, *self._gone} and node.column in self._columns(parent):
                yield Dependent(node, "parent", parent, parent, "refused")

    def _columns(self, asset: str) -> list[str]:
        return own_columns(self._snapshot.store, asset, self._snapshot.moment)

    def _parents(self, asset: str, kinds: Collection[str] = PARENT_KINDS) -> list[str]:
        """The tables that show the rows of this one, the nearest first."""
        found = [asset]
        for child in found:
            parents = {row["dependent_asset"] for row in self.on(Node(child), "loses_rows") if row["kind"] in kinds}
            found += sorted(parents.difference(found))
        return found[1:]

    def dependents(self, removed: Iterable[Node]) -> list[Dependent]:
        """The objects that block a statement, and those that fail once some nodes are removed."""
        broken = (_dependent(node, row, "breaks") for node in removed for row in self.on(node, "breaks"))
        return [each for each in broken if each.kind != "publication" or each.cause not in self.renamed] + self._found

    def last_column(self, asset: str, dropped: Collection[str], dialect: Dialect) -> Iterator[Dependent]:
        """The refusal to leave a table with no column, if it would be."""
        columns = self._columns(asset)
        if columns and {*columns} <= {*dropped} and not dialect.tables_may_have_no_columns:
            yield Dependent(Node(asset, columns[-1]), "last_column", columns[-1], asset, "refused")

    def losing_rows(self, removed: Iterable[Node]) -> dict[str, Parent]:
        """The parents that stay, and lose a partition or a child."""
        lost = (node for node in removed if not node.column and node not in self.renamed)
        causes = {parent: node for node in lost for parent in self._parents(node.asset)}
        return {parent: Parent(cause, self._partitions(parent)) for parent, cause in causes.items()}

    def _partitions(self, parent: str) -> set[str]:
        rows = self.today(Node(parent))
        return {row["dependent_asset"] for row in rows if (row["kind"], row["on_drop"]) == ("partition", "goes")}

    def following_renames(self) -> set[tuple[Node, str]]:
        """Each renamed node, with an asset that holds on to it. A job that remakes a view still has the old name."""
        held = {
            (node, row["dependent_asset"])
            for node in self.renamed
            for row in self.on(node, "refused", "loses_rows")
            if row["kind"] in (*VIEWS, *PARENT_KINDS, "generated_column")
        }
        remade = self.remade({asset for _, asset in held if self._snapshot.type(asset) == "view"})
        return {(node, asset) for node, asset in held if asset not in remade}

    def remade(self, views: Collection[str]) -> set[str]:
        """Those of some views that a job makes again and again."""
        if not views:
            return set()
        edges = valid_at(self._snapshot.store.select("edges", where=[Among("target", views)]), self._snapshot.moment)
        logged = (edge for edge in edges.to_pylist() if edge["method"] != CATALOG)
        return {edge["target"] for edge in logged if edge["job"] != edge["target"] or edge["runs"] >= _LEAST_RUNS}
