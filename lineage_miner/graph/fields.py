"""Fields of nested columns in questions: what a dotted name means, and which fields a walk has reached.

A field is a node whose column is dotted, as `shipping.zip`. Edges and reads are between whole columns, and each says
which fields it concerns.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable
from functools import cache, lru_cache
from typing import Any, TypeVar

import msgspec

from lineage_miner.core.errors import UnknownNameError
from lineage_miner.core.fields import PRESENCE, FieldMap, is_within, outermost, overlap, path_of, then, usual_map
from lineage_miner.core.model import STAR
from lineage_miner.graph.column_types import types_in
from lineage_miner.graph.names import Node, closest, spelling
from lineage_miner.graph.schemas import ever_known, own_schema
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Hop, Row
from lineage_miner.store.selections import Among

T = TypeVar("T")
Tree = dict[str, "Tree"]
"""The fields of a type, each with its own. It is empty where the type does not list any."""

_HAVE_FIELDS = ("struct", "row", "tuple", "nested", "object", "record")
_TYPE_TOKENS = re.compile(r"[^\s<>(),:]+|[<>(),]")
_CONTAINER_PARTS = ("element", "key", "value")
"""How an ALTER TABLE in Spark or Trino goes into an array or a map."""
_WHOLE = frozenset([""])


@lru_cache(maxsize=4096)
def fields_in(data_type: str) -> Tree:
    """The fields of a type, through its arrays and maps.

    >>> fields_in("array<struct<sku:string,price:decimal(8,2),to:row(zip varchar)>>")
    {'sku': {}, 'price': {}, 'to': {'zip': {}}}
    """
    root: Tree = {}
    open_: list[tuple[Tree, bool]] = [(root, False)]  # for each bracket, its fields and whether it lists them
    current, before = root, ""
    for token in _TYPE_TOKENS.findall(data_type.lower()):
        if token in "<(":
            open_.append((current, before in _HAVE_FIELDS))
        elif token in ">)":
            current = open_.pop()[0] if open_[1:] else root
        elif before in ("<", "(", ",") and open_[-1][1]:
            current = open_[-1][0].setdefault(token, {})
        before = token
    return root


def _tree(snapshot: Snapshot, column: Node) -> Tree:
    typed = types_in(own_schema(snapshot.store, column.asset, snapshot.moment)).get(column.column or "")
    return fields_in(typed.data_type) if typed and typed.data_type else {}


def _fitted(path: str, tree: Tree) -> str:
    """As much of a path as a type has. A cast or an INSERT may have renamed the rest, which could then be any field."""
    parts = path.split(".")
    for depth, part in enumerate(parts):
        if tree and part not in tree and part != PRESENCE:
            return path_of(*parts[:depth])
        tree = tree.get(part, {})
    return path


def column_of(snapshot: Snapshot, node: Node) -> tuple[Node, frozenset[str]]:
    """The column that a node is or lies in, with the paths that it may mean there."""
    parts = (node.column or "").split(".")
    if not parts[1:]:
        return node, _WHOLE
    known = [each.column or "" for each in ever_known(snapshot.lookups, [node.asset])]
    starts = ((spelling(".".join(parts[:width]), known), width) for width in range(len(parts), 0, -1))
    name, width = next((start for start in starts if start[0]), (parts[0], 1))
    column, rest = Node(node.asset, name), [part.lower() for part in parts[width:]]
    paths = {path_of(*rest), path_of(*(part for part in rest if part not in _CONTAINER_PARTS))}
    fitting = {path for path in paths if _fitted(path, _tree(snapshot, column)) == path}
    return column, frozenset(outermost(fitting - {""} or fitting or paths))


def missing_field(snapshot: Snapshot, node: Node) -> str | None:
    """Words for a field that the known type of its column lacks."""
    column, paths = column_of(snapshot, node)
    tree = _tree(snapshot, column)
    if column == node or any(_fitted(path, tree) == path for path in paths):
        return None
    close = closest(min(paths), tree) or list(tree)
    return f"the type of {column} has no field {min(paths)}; it has {', '.join(close[:8])}"


def is_listed(snapshot: Snapshot, node: Node) -> bool:
    """Whether the known type of a field's column has that field."""
    return bool(_tree(snapshot, column_of(snapshot, node)[0])) and not missing_field(snapshot, node)


def node_or_field(snapshot: Snapshot, name: str) -> tuple[Node, str | None]:
    """What `Snapshot.node` gives, or a field of a column, with a caution if nothing shows that it is there."""
    try:
        return snapshot.node(name)
    except UnknownNameError:
        parts = name.strip().split(".")
        for width in range(len(parts) - 1, 1, -1):
            try:
                column, caution = snapshot.node(".".join(parts[:width]))
            except UnknownNameError:
                continue
            if column.column:
                node = Node(column.asset, path_of(column.column, *(part.strip('"`').lower() for part in parts[width:])))
                return node, caution or missing_field(snapshot, node) or _has_no_fields(snapshot, column)
        raise


def _has_no_fields(snapshot: Snapshot, column: Node) -> str | None:
    def stored(table: str, asset: str, name: str) -> list[Any]:
        where = [Among(asset, [column.asset]), Among(name, [column.column])]
        return [*filter(None, snapshot.store.totals(table, ["fields"], {}, where)["fields"].to_pylist())]

    if _tree(snapshot, column) or stored("reads", "asset", "column"):
        return None
    for end in ("source", "target"):
        maps = (each for text in stored("column_edges", end, f"{end}_column") for each in _maps(text, None))
        if any(getattr(each, end) not in ("", PRESENCE) for each in maps):
            return None
    return f"no log shows that {column} has fields, so only the uses of all of it are followed"


def paths_in(row: Row, column: str | None) -> Collection[str]:
    """The parts of a column that a row of `reads` or `dependencies` needs. It may be that column's row, or `*`'s."""
    fields: list[str] | None = row["fields"]
    if fields is None or column in (None, STAR):
        return _WHOLE
    if row["column"] != STAR:
        return fields
    name = str(column).lower()
    return [path[len(name) + 1 :] for path in map(str.lower, fields) if is_within(path, name)]


def as_read(snapshot: Snapshot, name: str) -> tuple[Node, Callable[[Row], bool]]:
    """The asset or the column that a name means; and for a field, which of that column's reads need it."""
    try:
        return snapshot.find(name), bool
    except UnknownNameError:
        node, _ = node_or_field(snapshot, name)
        fields = Fields(snapshot, [node])
        if (column := fields.column(node)) == node:
            raise
        if missing := missing_field(snapshot, node):
            raise UnknownNameError(f"{missing[0].upper()}{missing[1:]}.") from None
        return column, lambda row: any(fields.touches(column, path) for path in paths_in(row, column.column))


@lru_cache(maxsize=4096)
def _maps(stored: str | None, how: str | None) -> tuple[FieldMap, ...]:
    return msgspec.json.decode(stored, type=tuple[FieldMap, ...]) if stored else (usual_map(how or ""),)


class Fields:
    """The parts of each column that a walk downstream has reached from some columns and fields."""

    def __init__(self, snapshot: Snapshot, starts: Iterable[Node]) -> None:
        self._tree = cache(lambda column: _tree(snapshot, column))
        self._paths: dict[Node, frozenset[str]] = {}
        self._columns: dict[Node, Node] = {}
        self._left: set[Node] = set()
        self._has_grown = False
        for start in starts:
            self._columns[start], paths = column_of(snapshot, start)
            self._add(self._columns[start], paths)

    def columns(self, starts: Iterable[Node]) -> list[Node]:
        """Some of the starts, with each field's column in its place."""
        return list(dict.fromkeys(map(self.column, starts)))

    def column(self, start: Node) -> Node:
        return self._columns.get(start, start)

    def of(self, column: Node) -> frozenset[str]:
        return self._paths.get(column, _WHOLE)

    def name(self, column: Node) -> str:
        """A column's name, with the field where only one is reached."""
        paths = self.of(column)
        return path_of(str(column), *paths) if len(paths) == 1 else str(column)

    def touches(self, column: Node, path: str) -> bool:
        """Whether a part of a column has anything that is reached."""
        own = self.of(column)
        return own == _WHOLE or any(overlap(_fitted(path, self._tree(column)), each) for each in own)

    def carried(self, near: Node, hop: Hop, far: Node) -> frozenset[str]:
        """The parts of the far column into which an edge takes what is reached of the near one."""
        own = self.of(near)
        if own == _WHOLE and not hop.fields:
            return _WHOLE
        found: set[str] = set()
        for each in _maps(hop.fields, hop.how):
            source = _fitted(each.source, self._tree(near))
            step = each if source == each.source else FieldMap(source, each.target)
            maps = (then(FieldMap("", path), step) for path in own if overlap(path, source))
            found.update(_fitted(made.target, self._tree(far)) for made in maps if made)
        return _WHOLE if found and far.column in (None, STAR) else frozenset(found)

    def is_named(self, near: Node, hop: Hop) -> bool:
        """Whether an edge's statement names a reached field, and does not only take a value that has it."""
        return any(is_within(each.source, path) for each in _maps(hop.fields, hop.how) for path in self.of(near))

    def passes(self, near: Node, hop: Hop, far: Node) -> bool:
        """For a walk: whether an edge takes anything that is reached. It must be the last of the walk's tests."""
        if near.column is None:
            return True
        self._left.add(near)
        if paths := self.carried(near, hop, far):
            self._add(far, paths)
        return bool(paths)

    def settled(self, walk: Callable[[], T]) -> T:
        """The result of a walk, which is repeated while it finds more fields of a column that it has left already."""
        while True:
            self._has_grown = False
            found = walk()
            if not self._has_grown:
                return found

    def _add(self, column: Node, paths: frozenset[str]) -> None:
        known = self._paths.get(column)
        if known is None or not (known == _WHOLE or paths <= known):
            self._paths[column] = _WHOLE if "" in paths else frozenset(outermost(paths.union(known or ())))
            self._has_grown |= column in self._left and self._paths[column] != known
