"""Walks the edges of a store that were valid at one time, across renames."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import datetime
from functools import cache, cached_property
from itertools import repeat
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import DIRECT, STAR
from lineage_miner.graph.cache import SCANS_BEFORE_AN_INDEX
from lineage_miner.graph.declared_edges import DeclaredEdges
from lineage_miner.graph.edges import are_valid_at, dormant_then, is_recurring, jobs_then, recurring_edges, valid_at
from lineage_miner.graph.hints import hinted_edges
from lineage_miner.graph.names import Node
from lineage_miner.graph.overlay import AS_UNPLACED, Instants, When, is_vague, old_columns, old_names
from lineage_miner.graph.schemas import own_columns
from lineage_miner.graph.walk import UNPLACED, Direction, Hop, Passes, Reached, Walk
from lineage_miner.store.reader import StoreReader

_FIELDS = {
    "edges": "source target job method dormant shape_id".split(),
    "column_edges": "source source_column target target_column how expression masked job method dormant fields".split(),
}
_OF_AN_INTERVAL = ["valid_from", "valid_to", "ended_by"]
_OF_THE_PAST = ["valid_from", "last_seen", "dormant_from", "silences"]
_BLANK = ("", *Hop(""))


class _Codes:
    """A number for each row's name. Null is 0."""

    def __init__(self, column: Any) -> None:
        coded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
        chunks = coded.unify_dictionaries().chunks
        self._names = chunks[0].dictionary
        self.count = len(self._names) + 1
        self.rows = np.concatenate([pc.fill_null(chunk.indices, -1).to_numpy() for chunk in chunks]) + 1
        self._known: dict[str | None, int] = {}
        self._scans = 0

    def of(self, name: str | None) -> int | None:
        if not self._known:
            self._known = dict(zip([None, *self._names.to_pylist()], range(self.count), strict=True))
        return self._known.get(name)

    def rows_with(self, codes: Collection[int]) -> Any:
        """The places of the rows that have these numbers, in order."""
        self._scans += 1
        if self._scans > SCANS_BEFORE_AN_INDEX:
            order, starts = self._index
            return np.sort(np.concatenate([order[starts[code] : starts[code + 1]] for code in codes]))
        is_wanted = np.zeros(self.count, bool)
        is_wanted[list(codes)] = True
        return np.flatnonzero(is_wanted.take(self.rows))

    @cached_property
    def _index(self) -> tuple[Any, Any]:
        return np.argsort(self.rows), np.concatenate([[0], np.bincount(self.rows, minlength=self.count).cumsum()])


class _Index:
    """Finds the chosen edges at some nodes among millions. Names stay numbers until an edge is wanted."""

    def __init__(self, edges: Any, direction: Direction, chosen: Any = None) -> None:
        near, far = ("target", "source") if direction == "upstream" else ("source", "target")
        names = {"far": far, "near_column": f"{near}_column", "far_column": f"{far}_column"}
        self._fields = [near, *(names.get(field, field) for field in Hop._fields)]
        self._batches = edges.to_batches() if len(edges) else []
        if self._batches:
            self._starts = np.cumsum([0, *map(len, self._batches)])
            self._assets = _Codes(edges[near])
            self._columns = _Codes(edges[f"{near}_column"]) if f"{near}_column" in edges.column_names else None
            if chosen is not None:
                self._assets.rows *= chosen.to_numpy()

    def at(self, nodes: Collection[Node]) -> Iterator[tuple[Node, list[Hop]]]:
        """The edges at each node. A column also has those of `*` and of no column, and `*` has all of its asset's."""
        found: dict[str, dict[str | None, list[Hop]]] = defaultdict(lambda: defaultdict(list))
        for rows in self._rows_at(nodes):
            near, *fields = (_values(rows, name, default) for name, default in zip(self._fields, _BLANK, strict=True))
            for asset, hop in zip(near, map(Hop._make, zip(*fields, strict=False)), strict=False):
                found[asset][hop.near_column].append(hop)
        for node in nodes:
            if by_column := found.get(node.asset):
                columns = by_column if node.column == STAR else dict.fromkeys((node.column, None, STAR))
                yield node, [hop for column in columns for hop in by_column.get(column, ())]

    def _rows_at(self, nodes: Collection[Node]) -> Iterator[Any]:
        known = [(code, node.column) for node in nodes if self._batches and (code := self._assets.of(node.asset))]
        if not known:
            return
        rows = self._assets.rows_with({code for code, _ in known})
        if columns := self._columns:
            assets, names = self._assets.rows[rows].astype(np.int64), columns.rows[rows]
            pairs = [code * columns.count + (columns.of(column) or 0) for code, column in known]
            wholes = [code for code, column in known if column == STAR]
            is_shared = (names == 0) | (names == columns.of(STAR))
            rows = rows[is_shared | np.isin(assets * columns.count + names, pairs) | np.isin(assets, wholes)]
        ends = np.searchsorted(rows, self._starts)
        for batch, start, first, last in zip(self._batches, self._starts, ends, ends[1:], strict=False):
            if first < last:
                yield batch.take(rows[first:last] - start)


def _values(rows: Any, name: str, default: Any) -> Any:
    if name not in rows.schema.names:
        return repeat(default)
    column = rows[name]
    return (column.dictionary_decode() if pa.types.is_dictionary(column.type) else column).to_pylist()


def effective_edges(store: StoreReader, table: str, moment: datetime | None, *, hints: bool) -> Any:
    """The valid rows of `edges` or `column_edges`, with the declared edges and perhaps the hints laid over them."""
    tables = [valid_at(store.table(table), moment), DeclaredEdges(store, moment).edges(table)]
    return pa.concat_tables(tables + ([hinted_edges(store, table, moment)] if hints else []), promote_options="default")


def _with(table: Any, name: str, values: Any) -> Any:
    return table.select([other for other in table.column_names if other != name]).append_column(name, values)


class Tracer:
    """Walks the effective graph at one time. It caches its lookups, so that many walks cost little more than one."""

    def __init__(
        self,
        store: StoreReader,
        moment: datetime | None,
        *,
        hints: bool = False,
        ended: bool = False,
        rests: bool = False,
    ) -> None:
        """With `ended`, also follow the edges that had ended by then. With `rests`, those due again count as valid."""
        self._absences = cache(lambda: recurring_edges(store, moment) if rests else set())
        self._store, self._moment = store, moment
        self._with_hints, self._with_ended = hints, ended
        self.declared_edges = DeclaredEdges(store, moment)
        self._tables, self._indexes = cache(self._tables_of), cache(self._indexes_of)
        self._own_columns = cache(lambda asset: own_columns(store, asset, moment))
        self._hops: dict[Direction, dict[Node, list[Hop]]] = {"upstream": {}, "downstream": {}}

    def reach(
        self,
        starts: Iterable[Node],
        direction: Direction,
        depth: int | None = None,
        indirect: bool = True,
        passes: Passes | None = None,
    ) -> Reached:
        if depth is not None and depth < 1:
            raise ConfigError("The depth must be 1 or more. Leave it out to follow edges to their ends.")
        walk = Walk(
            lambda nodes: self.hops(nodes, direction),
            lambda node: node.column in self._own_columns(node.asset),
            direction,
            indirect,
            passes,
        )
        return walk.from_(starts, depth)

    def values_of(self, starts: Iterable[Node], passes: Passes | None = None) -> Reached:
        """The columns that are computed from these, or that a test of them decides, as in CASE, IF and FILTER."""

        def tells(near: Node, hop: Hop, far: Node) -> bool:
            is_test = hop.how == "condition" and far.column is not None
            return (is_test or hop.how in (None, UNPLACED, *DIRECT)) and (passes is None or passes(near, hop, far))

        return self.reach(starts, "downstream", passes=tells)

    def with_jobs_then(self, reached: Reached, direction: Direction) -> Reached:
        """A walk with the jobs of its moment. An interval names the last job that ran it, which may be a later one."""
        if self._moment is None:
            return reached
        order = -1 if direction == "downstream" else 1
        ends = {node: (node.asset, step.before.asset)[::order] for node, step in reached.items()}
        jobs = jobs_then(self._store, {target for _, target in ends.values()}, self._moment)
        for node, pair in ends.items() if jobs else ():
            step = reached[node]
            if pair in jobs and step.hop.job not in jobs[pair]:
                reached[node] = step._replace(hop=step.hop._replace(job=jobs[pair][-1]))
        return reached

    def hops(self, nodes: list[Node], direction: Direction) -> dict[Node, list[Hop]]:
        """The edges at each of these nodes, and at those asked for earlier."""
        known = self._hops[direction]
        new = [node for node in nodes if node not in known]
        # What was built on a table under an old name still depends on it.
        formerly = {node: olds for node in new if direction == "downstream" and (olds := self.formerly(node))}
        found: dict[Node, list[Hop]] = {
            node: [] for node in (*new, *(old for olds in formerly.values() for old in olds))
        }
        for table, of_assets in (("edges", True), ("column_edges", False)):
            if wanted := [node for node in found if (node.column is None) == of_assets]:
                for index in self._indexes(table, direction):
                    for node, hops in index.at(wanted):
                        found[node] += hops
        known |= {node: found[node] for node in new}
        for node, olds in formerly.items():
            known[node] = found[node] + [
                hop._replace(near_column=node.column) if hop.near_column == old.column else hop
                for old in olds
                for hop in found[old]
                if hop.far != node.asset
            ]
        return known

    def formerly(self, node: Node) -> list[Node]:
        """What a table or a column was called before."""
        columns = self._old_columns.get(node, ()) if node.column else ()
        return [
            *(Node(node.asset, old) for old in columns),
            *(Node(old, node.column) for old in self._old_names.get(node.asset, ())),
        ]

    @cached_property
    def _old_columns(self) -> dict[Node, dict[str, When]]:
        return old_columns(self._store, Instants(self._moment))

    def former_names(self, asset: str) -> set[str]:
        return set(self._old_names.get(asset, ()))

    @cached_property
    def _old_names(self) -> dict[str, dict[str, When]]:
        return old_names(self._store, Instants(self._moment))

    def _tables_of(self, table: str) -> list[tuple[Any, Any]]:
        """What the logs show, with which of its rows count; then what is laid over it."""
        store, moment = self._store, self._moment
        shown = list(dict.fromkeys(_FIELDS[table] + ([*_OF_AN_INTERVAL, "shape_id"] if self._with_ended else [])))
        logged = store.coded(table, list(dict.fromkeys([*shown, "valid_to", *(_OF_THE_PAST if moment else ())])))
        chosen = are_valid_at(logged, moment)
        if self._absences() and len(logged):
            chosen = pc.or_(chosen, is_recurring(logged, self._absences()))
        if moment:
            logged = _with(logged, "dormant", dormant_then(store, logged, moment))
        if self._with_ended:
            logged = _with(logged, "valid_to", pc.if_else(chosen, None, logged["valid_to"]))
            chosen = pc.less_equal(logged["valid_from"], moment) if moment else None
        others = [self.declared_edges.edges(table), *([hinted_edges(store, table, moment)] if self._with_hints else ())]
        return [(logged.select(shown), chosen), *((other.drop_columns(_OF_AN_INTERVAL), None) for other in others)]

    def _indexes_of(self, table: str, direction: Direction) -> list[_Index]:
        indexes = [_Index(edges, direction, chosen) for edges, chosen in self._tables(table)]
        return indexes + self._unplaced(indexes, direction) if table == "column_edges" else indexes

    def _unplaced(self, of_columns: list[_Index], direction: Direction) -> list[_Index]:
        """The vague edges between assets that have no edge between columns, as edges from any column."""
        near, far = ("target", "source") if direction == "upstream" else ("source", "target")
        indexes = []
        for edges, chosen in self._tables("edges"):
            is_wanted = is_vague(self._store, edges)
            vague = edges.filter(is_wanted if chosen is None else pc.and_(is_wanted, chosen))
            pairs = list(zip(vague[near].to_pylist(), vague[far].to_pylist(), strict=True))
            nodes = {Node(asset, STAR) for asset, _ in pairs}
            told = {(n.asset, hop.far) for index in of_columns for n, hops in index.at(nodes) for hop in hops}
            vague = vague.filter(pa.array([pair not in told for pair in pairs], pa.bool_()))
            for name, value in AS_UNPLACED.items():
                vague = _with(vague, name, pa.repeat(pa.scalar(value, pa.string()), len(vague)))
            indexes.append(_Index(vague, direction))
        return indexes
