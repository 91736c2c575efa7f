"""Dotted names, whose parts may be in quotes."""

from __future__ import annotations

import re
from functools import cache

_QUOTED = {"`": r"`((?:[^`]|``)+)`", '"': r'"([^"]+)"', "[": r"\[([^\]]+)\]"}


@cache
def _part(quotes: str) -> re.Pattern[str]:
    return re.compile("|".join([*(_QUOTED[quote] for quote in quotes), "([^.]+)"]))


def parts_of(written: str, quotes: str = '`"[') -> list[str]:
    """
    >>> parts_of('a.`b.``c`.[d]'), parts_of('"a.b".[d]', quotes='"')
    (['a', 'b.`c', 'd'], ['a.b', '[d]'])
    """
    found = ((part[0], part[part.lastindex or 0]) for part in _part(quotes).finditer(written))
    return [inner.replace("``", "`") if whole != inner and whole[0] == "`" else inner for whole, inner in found]


def backticked(*parts: str) -> str:
    """As Spark takes any name.

    >>> backticked("delta", "/a.b/`c")
    '`delta`.`/a.b/``c`'
    """
    return ".".join("`" + part.replace("`", "``") + "`" for part in parts)
