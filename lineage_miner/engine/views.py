"""Reads of views, parent tables and wildcards, taken on to what lay beneath them at the time."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from lineage_miner.assets.generated import all_shards
from lineage_miner.core.fields import FieldMap
from lineage_miner.core.model import STAR, Link, Position, Read
from lineage_miner.engine.changes import Contents, bridged, same_columns
from lineage_miner.engine.definitions import Definition, Key
from lineage_miner.engine.schema_registry import SchemaRegistry, alike_in, spans

_MAX_REMEMBERED = 100_000
_NOT_NEEDED = "(not needed)"


class View(NamedTuple):
    asset: str
    start: Position
    end: Position | None
    contents: Contents
    is_member: bool = False
    """Whether this is one of the tables beneath a parent or a wildcard, and not a view's whole query."""


class Reached(NamedTuple):
    read: Read
    via: tuple[str, ...] = ()


class Wildcards:
    """The names such as BigQuery's `sales_*` that statements have used, each of which reads the tables that it fits."""

    def __init__(self, registry: SchemaRegistry) -> None:
        self._registry = registry
        self._by_schema: dict[tuple[str | None, str | None], list[Key]] = {}
        for key, history in registry.histories():
            if key.name.endswith(STAR) and history.external_evidence:
                self._by_schema.setdefault(key[:2], []).append(key)

    def over(self, key: Key) -> list[Key]:
        wildcards = self._by_schema.get(key[:2], ())
        fitting = [
            each for each in wildcards if key.name.startswith(each.name[:-1]) or all_shards(each.name) == key.name
        ]
        is_table = fitting and not key.is_routine and self._registry.by_rule(key) == key
        return [each for each in fitting if each != key] if is_table else []


def views_in(registry: SchemaRegistry) -> Iterator[View]:
    wildcards = Wildcards(registry)
    for key, history in registry.histories():
        over, versions = wildcards.over(key), (*history.external_evidence, *history.defined)
        if not over and not any((found := each.definition) and (found.links or found.parents) for each in versions):
            continue
        for first, definition, end in spans(history.timeline(), alike_in(lambda it: (_shown(it), it.parents))):
            times = first.position, end.position if end else None
            if contents := _shown(definition):
                yield View(key.asset, *times, contents)
            for parent in (*definition.parents, *over) if definition.type != "view" else ():
                yield View(parent.asset, *times, Contents((STAR,), same_columns(key.asset, [STAR])), is_member=True)


def _shown(definition: Definition) -> Contents | None:
    if definition.type != "view" or not definition.links:
        return None
    return Contents(definition.columns, frozenset(link._replace(expression="") for link in definition.links))


def _as_links(read: Read) -> Iterator[Link]:
    """A read as links that can be taken through a view. Those of a column that is not needed have a target."""
    column, path = read.column, read.field or ""
    if column == STAR and path:
        yield from _as_links(read._replace(field=None))
        column, _, path = path.partition(".")
    target = _NOT_NEEDED if read.field is None else None
    yield Link(read.asset, column, target, read.how, fields=(FieldMap(path),) if path else ())


def _as_reads(link: Link) -> Iterator[Read]:
    for each in link.maps:
        path = "" if link.source_column == STAR else each.source
        yield Read(link.source, link.source_column, link.how, None if link.target_column else path)


class Views:
    def __init__(self, views: Iterable[View]) -> None:
        self._by_asset: dict[str, list[View]] = {}
        for view in sorted(views, key=lambda view: view.start):
            self._by_asset.setdefault(view.asset, []).append(view)
        self._changes = sorted(p for views in self._by_asset.values() for v in views for p in (v.start, v.end) if p)
        self._has_view: dict[frozenset[Read], bool] = {}
        self._reached: dict[tuple[frozenset[Read], int], frozenset[Reached]] = {}

    def through(self, reads: frozenset[Read], position: Position) -> frozenset[Reached]:
        if len(self._reached) > _MAX_REMEMBERED:
            self._has_view, self._reached = {}, {}
        if reads not in self._has_view:
            self._has_view[reads] = any(read.asset in self._by_asset for read in reads)
        key = reads, bisect_left(self._changes, position) if self._has_view[reads] else 0
        if key not in self._reached:
            self._reached[key] = frozenset(self._walk(reads, position))
        return self._reached[key]

    def steady_until(self, reads: frozenset[Read], at: int, latest: int) -> int:
        """The first time from `at` on at which these reads may reach something else."""
        index = bisect_left(self._changes, (at,))
        if index < len(self._changes) and any(read.asset in self._by_asset for read in reads):
            return min(self._changes[index][0], latest)
        return latest

    def _walk(self, reads: frozenset[Read], position: Position) -> Iterator[Reached]:
        """Each read behind the views that are named, by its shortest way, since diamonds would multiply the ways."""
        yield from map(Reached, reads)
        for named in {read.asset for read in reads} & self._by_asset.keys():
            seen = {read for read in reads if read.asset == named}
            ways: dict[str, tuple[str, ...]] = {named: ()}
            frontier = {named: set(seen)}
            while frontier:
                level, frontier = frontier, {}
                for asset in sorted(level):
                    for read in sorted(self._behind(asset, level[asset], position) - seen, key=lambda read: read.asset):
                        seen.add(read)
                        frontier.setdefault(read.asset, set()).add(read)
                        yield Reached(read, ways.setdefault(read.asset, (*ways[asset], asset)))

    def shown(self, asset: str, position: Position) -> Contents | None:
        """What a view shows at a position. None for anything else."""
        return next((view.contents for view in self._valid(asset, position) if not view.is_member), None)

    def _valid(self, asset: str, position: Position) -> Iterator[View]:
        views = self._by_asset.get(asset, ())
        return (view for view in views if view.start < position and not (view.end and view.end < position))

    def _behind(self, asset: str, reads: set[Read], position: Position) -> set[Read]:
        wanted = frozenset(link for read in reads for link in _as_links(read))
        found: set[Read] = set()
        for view in self._valid(asset, position):
            links = bridged(wanted, {asset: view.contents})
            found.update(read for link in links if link.source_column for read in _as_reads(link))
            found.update(Read(link.source) for link in view.contents.links)
        return found
