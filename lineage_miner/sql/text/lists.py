"""Lists and rows differ in length from run to run: of the items that look alike, one stands for all."""

from __future__ import annotations

from dataclasses import dataclass, field

from msgspec.structs import replace

from lineage_miner.dialects import Dialect
from lineage_miner.sql.text.tokens import CLOSING, MASKED_STRING, OPENING, Token, render

_PLAIN_VALUES = frozenset(", - + null true false default ::".split())
_QUERY_WORDS = frozenset("select with values table from".split())
_FOLLOWED = OPENING | CLOSING | _QUERY_WORDS | {","}


@dataclass
class _Group:
    """An open bracket, by indexes into the tokens kept so far."""

    start: int
    opener: str = ""
    is_list: bool = False
    commas: list[int] = field(default_factory=list)
    rows: set[str] = field(default_factory=set)
    """The rows of the VALUES clause that is being read within it."""
    rows_end: int = -2


def with_short_lists(tokens: list[Token], dialect: Dialect) -> list[Token]:
    kept: list[Token] = []
    groups = [_Group(-1)]
    for token in tokens:
        if token.key not in _FOLLOWED:
            kept.append(token)
            continue
        key, group = token.key, groups[-1]
        if key in OPENING:
            opener = kept[-1].key if kept else ""
            is_list = (opener, key) in (("in", "("), ("array", "[")) and group.opener != "pivot"
            groups.append(_Group(len(kept), opener, is_list))
        elif key == ",":
            group.commas.append(len(kept))
        elif key in _QUERY_WORDS:
            group.is_list = False
        elif len(groups) > 1:
            groups.pop()
            if group.is_list and len(kept) > group.start + 1:
                kept[group.start + 1 :] = _distinct_items(kept, group, dialect)
                token = replace(token, spaced=False)
            elif _repeats_row(kept, group, groups[-1], dialect):
                del kept[groups[-1].commas.pop() :]
                continue
        kept.append(token)
    return kept


def _distinct_items(kept: list[Token], group: _Group, dialect: Dialect) -> list[Token]:
    items: dict[str, list[Token]] = {}
    for start, end in zip([group.start, *group.commas], [*group.commas, len(kept)], strict=True):
        item = kept[start + 1 : end]
        if _is_constant(item, dialect):
            items.setdefault("", [Token("number", "?", "", False)])
        else:
            items.setdefault(render(item), item)
    distinct: list[Token] = []
    for first, *rest in items.values():
        distinct += [Token("symbol", ",", ",", False), replace(first, spaced=bool(distinct)), *rest]
    return distinct[1:]


def _repeats_row(kept: list[Token], row: _Group, outer: _Group, dialect: Dialect) -> bool:
    """Take note of a bracket that is closing, if it is a row of VALUES, and say whether its like was seen."""
    if row.opener == "values":
        outer.rows.clear()
    elif (row.opener, row.start) != (",", outer.rows_end + 2):
        return False
    values = kept[row.start + 1 :]
    spelling = "" if _is_constant(values, dialect) else render(values)
    if spelling in outer.rows:
        return True
    outer.rows.add(spelling)
    outer.rows_end = len(kept)
    return False


def _is_constant(tokens: list[Token], dialect: Dialect) -> bool:
    has_parameters = dialect.name != "snowflake"  # where $1 is a column
    return all(
        token.text in ("?", MASKED_STRING)
        or token.key in _PLAIN_VALUES
        or (has_parameters and token.key[:1] == "$" and token.key[1:].isdigit())
        for token in tokens
    )
