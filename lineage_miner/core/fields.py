"""Paths to the fields of a nested value, and how one step of a query maps them.

A path is dotted and in lower case, as `address.zip`. The empty path is the whole value. Arrays and maps add nothing to
a path, so `items.sku` is that field of every element.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable
from functools import lru_cache
from typing import NamedTuple

PRESENCE = "#"
"""As the last part of a path: only whether the value is there, or how many elements it has."""
_MAX_DEPTH = 12


class FieldMap(NamedTuple):
    """One part of a source value goes into one part of a target value."""

    source: str = ""
    target: str = ""
    is_intact: bool = False
    """Whether the fields within that part keep their names and stay apart."""


INTACT, MIXED, PRESENT = FieldMap(is_intact=True), FieldMap(), FieldMap(PRESENCE)


def path_of(*parts: str) -> str:
    return ".".join(filter(None, parts))


def taking(name: str) -> FieldMap:
    """The step that takes a field. Which one a position means is not known, so that uses them all."""
    return FieldMap(name.lower(), "", True) if name and not name.lstrip("$").isdigit() else MIXED


def is_within(path: str, outer: str) -> bool:
    return not outer or path == outer or path.startswith(f"{outer}.")


def overlap(path: str, other: str) -> bool:
    return is_within(path, other) or is_within(other, path)


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that are within no other.

    >>> outermost(["a.b", "a", "ab"]), outermost(["a", ""])
    (['a', 'ab'], [''])
    """
    own = set(paths)
    return sorted(path for path in own if not any(path != other and is_within(path, other) for other in own))


def without_presence(path: str) -> str:
    return path.removesuffix(PRESENCE).removesuffix(".") if path.rpartition(".")[2] == PRESENCE else path


def only_needed(paths: Collection[str | None]) -> list[str] | None:
    """The fields that some reads of one column need. None for all of it.

    A value of which only the presence is asked counts whole, unless a field of it is needed too.

    >>> only_needed({"zip", "#", None}), only_needed({"zip", ""}), only_needed({"#"}), only_needed({None})
    (['zip'], None, None, [])
    """
    if "" in paths:
        return None
    own = set(filter(None, paths))
    every = set(map(without_presence, own))
    found = outermost(p for p in every if p in own or not any(p != other and is_within(other, p) for other in every))
    return None if found == [""] else found


@lru_cache(maxsize=65_536)
def then(first: FieldMap, second: FieldMap) -> FieldMap | None:
    """Two steps as one. None if the second leaves out what the first has filled.

    >>> then(FieldMap("", "address", True), taking("address.zip")), then(FieldMap("", "id"), taking("address"))
    (FieldMap(source='zip', target='', is_intact=True), None)
    """
    source, target, is_intact = first.source, second.target, first.is_intact and second.is_intact
    if is_within(second.source, first.target):
        source = path_of(source, second.source[len(first.target) :].lstrip(".")) if first.is_intact else source
    elif is_within(first.target, second.source):
        target = path_of(target, first.target[len(second.source) :].lstrip(".")) if second.is_intact else target
    elif is_within(first.target, without_presence(second.source)):
        source = path_of(source, PRESENCE) if first.is_intact else source
    else:
        return None
    if max(source.count("."), target.count(".")) >= _MAX_DEPTH:  # a recursive query would never end
        return FieldMap(path_of(*source.split(".")[:_MAX_DEPTH]), path_of(*target.split(".")[:_MAX_DEPTH]))
    return FieldMap(source, target, is_intact)


def usual_map(how: str) -> FieldMap:
    """What becomes of the fields of a column that is used in this way, where nothing more is said."""
    return INTACT if how == "copy" else MIXED


def stated(maps: Iterable[FieldMap | None], how: str) -> tuple[FieldMap, ...]:
    """Some maps as a link holds them: in order, and none at all where they say only the usual."""
    own = set(filter(None, maps))
    return () if own == {usual_map(how)} else tuple(sorted(own))
