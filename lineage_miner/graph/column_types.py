"""The types of columns, and whether a new type holds all that the old one did."""

from __future__ import annotations

import re
from typing import NamedTuple

from lineage_miner.graph.walk import Row

_SIZES = re.compile(r"\s*\(\s*(\d+)\s*(?:,\s*(\d+)\s*)?\)")
_WIDER_AND_WIDER = [
    ladder.split(", ")
    for ladder in (
        "tinyint, smallint, mediumint, int, integer, bigint",
        "real, double precision",
        "float, double",
        "character varying, text",
        "varchar, text, mediumtext, longtext",
    )
]
_FRACTIONS = ("numeric", "decimal", "number", "real", "float", "double", "double precision")
_INTEGER_DIGITS = {"tinyint": 3, "smallint": 5, "mediumint": 7, "int": 10, "integer": 10, "bigint": 19}
_UNLIMITED_WITH_NO_SIZE = ("numeric", "character varying", "varchar")
_VAGUE = ("array", "user-defined")
"""All that PostgreSQL's `information_schema` says of some types."""


class Typed(NamedTuple):
    data_type: str | None = None
    nullable: bool | None = None


def types_in(interval: Row | None) -> dict[str, Typed]:
    """What an interval of `schemas` knows of each of its columns."""
    if interval is None:
        return {}
    columns = interval["columns"]
    types, nullable = (interval.get(field) or [None] * len(columns) for field in ("types", "nullable"))
    return dict(zip(columns, map(Typed, types, nullable), strict=False))


def _parts(data_type: str) -> tuple[str, tuple[int, int] | None]:
    """A type's name; and its length, or its digits before and after the point."""
    size = _SIZES.search(data_type)
    return _SIZES.sub("", data_type), size and (int(size[1]) - int(size[2] or 0), int(size[2] or 0))


def widens(old: str, new: str) -> bool:
    """Whether every value of the old type stays as it is in the new one.

    >>> [widens("numeric(8,2)", new) for new in ("numeric(10,2)", "numeric", "numeric(8,0)", "numeric(8,3)", "bigint")]
    [True, True, False, False, False]
    """
    (was, old_size), (now, new_size) = _parts(old), _parts(new)
    if was in _INTEGER_DIGITS and now in ("numeric", "decimal", "number"):
        return new_size[0] >= _INTEGER_DIGITS[was] if new_size else True
    if was != now:
        return any(was in ladder and now in ladder[ladder.index(was) :] for ladder in _WIDER_AND_WIDER)
    if old_size and new_size:
        return old_size[0] <= new_size[0] and old_size[1] <= new_size[1]
    return new_size is None and (old_size is None or now in _UNLIMITED_WITH_NO_SIZE)


def narrows(old: str, new: str) -> bool:
    """Whether the new type is of the old one's kind, and rounds, cuts or refuses some of its values.

    >>> [narrows("numeric(8,2)", new) for new in ("numeric(8,0)", "integer", "numeric(10,2)", "text")]
    [True, True, False, False]
    """
    (was, old_size), (now, new_size) = _parts(old), _parts(new)
    if old_size and new_size and old_size[1] < new_size[1]:
        return False  # it keeps more decimals
    loses_fractions = was in _FRACTIONS and now in _INTEGER_DIGITS
    loses_times = was.startswith(("timestamp", "datetime")) and now == "date"
    return not widens(old, new) and (was == now or widens(new, old) or loses_fractions or loses_times)


def direction(old: str, new: str) -> str:
    return "widened" if widens(old, new) else "narrowed" if narrows(old, new) else "changed"


def keeps_cast_values(old: str, new: str) -> bool:
    """Whether a cast to the new type gives what one to the old type did. One with more decimals rounds less."""
    (was, old_size), (_, new_size) = _parts(old), _parts(new)
    decimals = [size and size[1] for size in (old_size, new_size)]
    if was in _INTEGER_DIGITS:
        return widens(old, new) and (decimals[1] == 0 or _parts(new)[0] in _INTEGER_DIGITS)
    return widens(old, new) and (decimals[0] == decimals[1] or "char" in was) and was not in ("real", "float")


def may_be_the_same(first: str, second: str) -> bool:
    """Whether one type only says more than the other, as an export that has lengths does."""
    return first in (*_VAGUE, _parts(second)[0]) or second in (*_VAGUE, _parts(first)[0])
