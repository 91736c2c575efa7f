"""What tables' own histories add to the schema pass: their definitions through time, and their clones."""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from lineage_miner.assets.folders import SESSION_CATALOG
from lineage_miner.assets.locations import dataset_at
from lineage_miner.assets.names import is_location, parts_of
from lineage_miner.collect.histories import SPARK
from lineage_miner.core.model import STAR, Gap, Position
from lineage_miner.engine.changes import Change, same_columns
from lineage_miner.engine.definitions import (
    BEGINNING,
    Attachment,
    Definition,
    Key,
    SchemaVersion,
    ahead_of,
    key_called,
    key_of,
    name_of,
)
from lineage_miner.engine.exports import Exports, Listed
from lineage_miner.engine.intervals import LONGEST_RUN
from lineage_miner.engine.schema_registry import SchemaRegistry
from lineage_miner.parse.ir import Attach, Effects, Name
from lineage_miner.parse.sql.analysis import analyse
from lineage_miner.parse.sql.engine_lineage import with_names
from lineage_miner.store.tables import CommitRow

_KEYS, _UNREAD = "sort order or identifier", "constraint that is not understood"
_SHORTEST_CUT_LIST = 24
"""Spark prints so many fields of a longer list, and a store may have such a list with no mark of the cut."""


class State(NamedTuple):
    """A row with a definition, or one that finds its table gone."""

    key: Key
    at: int
    """When the logged write began that made its commit; with none, the commit's time."""
    row: CommitRow


class TableStates:
    """The states of one schema pass. Each holds from its commit, and completes the logged statement that led to it."""

    def __init__(self, rows: Iterable[tuple[str, int, CommitRow]], exports: Exports) -> None:
        self._exports = exports
        states = sorted(
            (State(key_called(asset), at, row) for asset, at, row in rows),
            key=lambda it: (it.at, it.row.at, it.row.kind != "creation", it.row.version or 0, repr(it)),
        )
        self._waiting, self._of = deque(states), defaultdict[Key, list[State]](list)
        for state in states:
            self._of[state.key].append(state)

    def past(self) -> Iterator[SchemaVersion]:
        """The first definition of each table whose history has lost its start. It overrules the first exports."""
        yield from self._exports.past()
        for key, (first, *_) in self._of.items():
            if first.row.columns and first.row.kind != "creation":
                yield SchemaVersion(key, BEGINNING, replace(_over(None, first), evidence="exported"))

    def completed(self, version: SchemaVersion) -> SchemaVersion:
        """A version with the columns, types and constraints that its statement or its export does not show."""
        told, at = version.definition, version.position[0]
        if not told or version.verb not in ("create", "replace", "catalog") or version.key not in self._of:
            return version
        states = self._of[version.key]
        place = bisect_right(states, at, key=attrgetter("at"))
        held = states[place - 1 : place] if place else states[:1] * (states[0].row.kind != "creation")
        coming = [it for it in states[place : place + 1] if it.at - at <= LONGEST_RUN and version.cause == "statement"]
        # A state of the same columns may be another's doing, so it waits for its own commit.
        for state in (*(it for it in coming if it.row.kind == "creation"), *held, *coming):
            if told.type != "view" and _fits(told.columns, state.row):
                return replace(version, definition=_over(told, state))
        return version

    def apply_until(self, at: int, registry: SchemaRegistry) -> Iterator[tuple[Change, CommitRow]]:
        """Record where the states and the exports up to a time differ from what is known, and yield the clones."""
        while self._waiting and self._waiting[0].at <= at:
            key, time, row = state = self._waiting.popleft()
            self._exports.apply_until(time, registry)
            if registry.takes(position := ahead_of(time)) and (version := self._difference(state, position, registry)):
                registry.record(version)
            if row.source and row.columns and registry.takes(ahead_of(row.at)):
                source = _source(row.source, key, position, registry)
                links, columns = same_columns(source.asset, row.columns), tuple(row.columns)
                yield Change("replace", key.asset, links, columns, None if _is_path(key) else "table"), row
        self._exports.apply_until(at, registry)

    def _difference(self, state: State, position: Position, registry: SchemaRegistry) -> SchemaVersion | None:
        key, _, row = state
        known, last = registry.definition(key, ahead_of(state.at + 1)), registry.last_version(key, position)
        if known and known.type == "view":
            return None
        if not row.columns:  # it may have moved, or have been made again elsewhere
            earlier = [it for it in self._of[key] if it.at <= state.at and it.row.columns]
            is_its = earlier and earlier[-1].row.location == row.location and not (last and last.verb == "rename")
            is_its = is_its and not (last and last.position[0] > row.at - LONGEST_RUN and last.verb == "create")
            return SchemaVersion(key, position, None, "drop", cause="export") if known and is_its else None
        if row.kind == "creation" and not (last and last.definition):
            return SchemaVersion(key, position, _over(None, state), "create")
        if last and not last.definition:  # its files have outlived it
            return None
        new = replace(_over(known, state), evidence="defined")
        is_same = known and new == replace(known, evidence="defined")
        return None if is_same else SchemaVersion(key, position, new, "catalog", cause="export")


def _is_path(key: Key) -> bool:
    return name_of(key).space == "location"


def _fits(columns: tuple[str, ...], row: CommitRow) -> bool:
    """Whether some columns are those of a state, or what a cut has left of them."""
    named, whole = set(columns) - {STAR}, set(row.columns or ())
    may_be_cut = STAR in columns or (row.kind == "creation" and len(named) >= _SHORTEST_CUT_LIST)
    return bool(whole) and (named <= whole if may_be_cut else named == whole)


def _over(known: Definition | None, state: State) -> Definition:
    """A definition with all that a state says. What only a catalog has, such as a foreign key, stays."""
    key, _, row = state
    known = known or Definition(type="location" if _is_path(key) else "table")
    listed = Listed(columns=tuple(row.columns or ()), types=tuple(row.types or ()), nullable=tuple(row.nullable or ()))
    own = [Attachment(attach, key.catalog, tuple(filter(None, [key.schema]))) for attach in _attached(key, row)]
    others = (
        each
        for each in known.attachments
        if each.effect.kind not in ("check", "generated_column", "partition_key")
        if each.effect.name not in (_KEYS, _UNREAD)
    )
    is_table = known.type in ("table", "location")
    told = {"known": "definition", "dialect": SPARK.name} if is_table else {}
    return replace(listed.over(known), attachments=(*others, *own), **told)


def _attached(key: Key, row: CommitRow) -> Iterator[Attach]:
    table, effects = name_of(key), _effects(row.definition) if row.definition else ()
    if row.partitioned_by:
        yield Attach(table, "partition_key", "partition key", tuple(row.partitioned_by))
    if row.keys:
        yield Attach(table, "other", _KEYS, tuple(row.keys))
    if any(isinstance(effect, Gap) for effect in effects):
        yield Attach(table, "other", _UNREAD, tuple(row.columns or ()))
    for attach in (effect for effect in effects if isinstance(effect, Attach)):
        # Only the body tells a struct's field from a column.
        yield with_names(replace(attach, columns=()), lambda name: table if name == Name(("t",)) else name)


@lru_cache(maxsize=4096)
def _effects(definition: str) -> Effects:
    return analyse(definition, SPARK)


def _source(written: str, clone: Key, position: Position, registry: SchemaRegistry) -> Key:
    """The asset that a clone was made from. The logs may have another name for Spark's own catalog."""
    if is_location(written):
        key = Key(None, None, dataset_at(written))
    else:
        parts = parts_of(written, quotes="`")
        key = key_of(Name((*(SESSION_CATALOG, "default")[: max(0, 3 - len(parts))], *parts)))
        beside, known = key._replace(catalog=clone.catalog), registry.named(key.name, position)
        key = beside if key.catalog == SESSION_CATALOG and key not in known and beside in known else key
    meant = registry.meant_by(key, position)
    return meant[0] if len(meant) == 1 else key
