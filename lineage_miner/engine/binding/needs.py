"""Which part of each column that a query reads it needs: all of it, some fields, or none."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from lineage_miner.core.fields import PRESENCE, only_needed, path_of, stated, without_presence
from lineage_miner.core.model import STAR, Link, Read
from lineage_miner.engine.binding.scope import Column, Findings, Rows

_Paths = dict[tuple[str, str | None], set[str]]


def narrowed(
    findings: Findings, rows: Rows, kept: Collection[str] | None, links: frozenset[Link]
) -> tuple[Iterator[Read], frozenset[Link]]:
    """The reads of a bound query, each with its field; and its links. `kept` are the only outputs that count."""
    outputs = rows.columns.all if kept is None else [c for name in kept for c in _output(rows, name)]
    used = findings.needed.union(rows.origins, *(column.origins for column in outputs))
    paths: _Paths = defaultdict(set)
    for link in used:
        paths[link[:2]].update([each.source for each in link.fields] or [""])
    for link in findings.named - used:
        paths[link[:2]].update(path_of(without_presence(each.source), PRESENCE) for each in link.maps)
    return _reads(findings.reads, paths), frozenset(_simplest(link, paths) if link.fields else link for link in links)


def _output(rows: Rows, name: str) -> list[Column]:
    return rows.columns.named_loosely(name) or [column.called(name) for column in rows.columns.could_hold(name)]


def _reads(reads: Iterable[Read], paths: _Paths) -> Iterator[Read]:
    for read in reads:
        asset, column, how, _ = read
        own = paths.get((asset, column))
        if column is None or (own and (column == STAR or "" in own)):
            yield read
        elif column == STAR:
            fields = [field for (source, name), its in paths.items() if source == asset for field in _under(name, its)]
            yield from (Read(asset, column, how, field) for field in fields or [None])  # type: ignore[list-item]
        elif own is None:
            yield Read(asset, column, how, "" if (asset, STAR) in paths else None)
        else:
            yield from (Read(asset, column, how, field) for field in only_needed(own) or [""])


def _under(column: str | None, paths: set[str]) -> list[str]:
    """Some paths within a column, as paths within the row."""
    return [path_of(column, path) for path in only_needed(paths) or [""]] if column else []


def _simplest(link: Link, paths: _Paths) -> Link:
    """A link that does not tell a value's presence from the value, unless the query takes fields of that column."""
    if link.source_column != STAR and only_needed(paths.get(link[:2], {""})):
        return link
    maps = (each._replace(source="") if each.source == PRESENCE else each for each in link.fields)
    return link._replace(fields=stated(maps, link.how))
