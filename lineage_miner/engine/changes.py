"""What a statement does to a lasting asset, and how lineage passes through assets that do not last."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Literal, NamedTuple

from lineage_miner.core.fields import FieldMap, stated, then
from lineage_miner.core.model import DIRECT, STAR, Link, chain
from lineage_miner.parse.ir import AssetType

EdgeKey = tuple[str, str | None, str | None, str]


class Change(NamedTuple):
    verb: Literal["replace", "add", "drop", "rename", "swap", "alter", "restore", "define", "drop_shard"]
    """`define` is no statement's. It says what feeds an asset by its definition, or with no type that it is gone."""
    asset: str
    links: frozenset[Link] = frozenset()
    """What now feeds the asset. For a rename or a swap, its columns under the other name."""
    columns: tuple[str, ...] = ()
    """Its columns, where the change sets them. For `alter`, one column's old and new name; either may be empty."""
    type: AssetType | None = None
    other: str | None = None
    """The name that it had, or that it is swapped with."""
    scratch: bool = False
    is_doubted: bool = False
    """Whether it may have failed. A `restore` then undoes it for the asset, or for the column that it names."""
    is_cascade: bool = False
    """Whether its statement does not name the asset, so that only the schema pass gives it."""
    shard: str = ""
    """Which of the tables that go by the asset's name it concerns."""
    schemas: tuple[str, str] | None = None
    """If its whole schema is renamed or swapped: how the names in the other's schema begin, and those in its own."""


class Contents(NamedTuple):
    """What has gone into a table, for whoever reads from it."""

    columns: tuple[str, ...]
    links: frozenset[Link] = frozenset()


def same_columns(source: str, columns: Iterable[str]) -> frozenset[Link]:
    return frozenset([Link(source), *(Link(source, column, column) for column in columns)])


def moved_name(asset: str, schemas: tuple[str, str]) -> str:
    old, new = schemas
    return new + asset.removeprefix(old) if asset.startswith(old) else asset


def moved_links(links: frozenset[Link], schemas: tuple[str, str]) -> frozenset[Link]:
    """The links, once the sources that were in one schema are in another."""
    return frozenset(link._replace(source=moved_name(link.source, schemas)) for link in links)


@lru_cache(maxsize=65_536)
def sources_of(links: frozenset[Link]) -> tuple[str, ...]:
    return tuple(sorted({link.source for link in links}))


def bridged(links: frozenset[Link], contents: Mapping[str, Contents]) -> frozenset[Link]:
    """The links, with each of those tables replaced by whatever fed it."""
    between = tuple((source, contents[source]) for source in sources_of(links) if source in contents)
    return _bridged(links, between) if between else links


@lru_cache(maxsize=16_384)
def _bridged(links: frozenset[Link], between: tuple[tuple[str, Contents], ...]) -> frozenset[Link]:
    tables = {source: _Inputs(contents) for source, contents in between}
    result: set[Link] = set()
    for link in links:
        result.update(filter(None, tables[link.source].feeding(link)) if link.source in tables else (link,))
    return frozenset(result)


class _Inputs:
    def __init__(self, contents: Contents) -> None:
        self._named = set(contents.columns) - {STAR}
        self._by_column: dict[str | None, list[Link]] = {}
        for link in contents.links:
            self._by_column.setdefault(link.target_column, []).append(link)

    def feeding(self, outer: Link) -> Iterator[Link | None]:
        column = outer.source_column
        if column is None:
            yield from self._by_column.get(None, ())
        elif column == STAR:
            for name, inners in self._by_column.items():
                if name is not None and name not in self._named:
                    target = name if outer.target_column == STAR else outer.target_column
                    yield from (_chained(inner, outer._replace(target_column=target)) for inner in inners)
        else:
            yield from (_chained(inner, outer) for inner in self._by_column.get(column, ()))
            for inner in () if column in self._named else self._by_column.get(STAR, ()):
                yield _chained(inner._replace(source_column=column) if inner.source_column == STAR else inner, outer)


def _chained(inner: Link, outer: Link) -> Link | None:
    """Two links as one. None if the outer one takes only fields that the inner one does not fill."""
    how, masked = chain(inner.how, outer.how), inner.masked or outer.masked
    fields: tuple[FieldMap, ...] = ()
    if inner.fields or outer.fields:
        if not any(maps := [then(first, second) for first in inner.maps for second in outer.maps]):
            return None
        fields = stated(maps, how)
    expression = outer.expression or inner.expression
    return Link(inner.source, inner.source_column, outer.target_column, how, masked, expression, fields)


def together(link: Link, others: Iterable[Link]) -> Link:
    """A link that also stands for other ways to make its edge: with all their fields, and masked only if all are."""
    every = (link, *others)
    fields = stated((each for one in every for each in one.maps), link.how)
    return link._replace(masked=all(one.masked for one in every), fields=fields)


def key_of(link: Link) -> EdgeKey:
    return link.source, link.source_column, link.target_column, "direct" if link.how in DIRECT else link.how


@lru_cache(maxsize=16_384)
def edges_into(target: str, links: frozenset[Link]) -> dict[EdgeKey, Link]:
    """One link for each edge. A table is no source of itself, though one of its columns may feed another."""
    edges: dict[EdgeKey, Link] = {}
    for link in sorted(links, key=lambda link: (DIRECT.get(link.how, 0), link.expression, link.masked)):
        tells_its_value = link.how in DIRECT or link.how == "condition"
        if link.source == target and (not tells_its_value or link.source_column == link.target_column):
            continue
        if link.source != target:
            edges[link.source, None, None, "direct"] = Link(link.source)
        if link.source_column:
            key = key_of(link)
            edges[key] = together(link, [edges[key]]) if key in edges else link  # the strongest step names the edge
    return edges
