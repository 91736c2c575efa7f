"""Queries that ask for no rows, as those do with which drivers and tools learn a table's columns."""

from __future__ import annotations

import re

from lineage_miner.parse.sql.text.lexer import Token, find

_FALSE = r"(?:1 = [02]|[02] = 1|1 (?:<>|!=) 1|0 (?:<>|!=) 0|false)"
_CONDITION = rf"(?:where|and) (?:{_FALSE}|\( {_FALSE} \))"
_LIMIT = r"limit 0|(?:first|next) 0 rows?"
_TOP = r"top (?:0|\( 0 \))"
_ENDS_IN_FALSE = re.compile(rf"(?:^| ){_CONDITION}(?: limit \S+)?$")
_ENDS_IN_LIMIT = re.compile(rf"(?:^| )(?:{_LIMIT})(?: only| offset \S+)?$")
_STARTS_WITH_TOP = re.compile(rf"select (?:distinct )?{_TOP}(?: |$)")
_SAYS_SO = re.compile(rf"{_CONDITION}(?=$| [;)]| limit )|(?:{_LIMIT})(?=$| [;)]| only| offset )|{_TOP}(?= )")
_SET_OPERATORS = ("union", "except", "intersect", "minus")
_LONGEST = 8  # in tokens

UNBLANKED = (
    r"\b(?i:where|and)[\s(]+[012]\s*(?:=|<>|!=)\s*[012]\b|\b(?i:limit|top|next)[\s(]+0\b|\b(?i:fetch\s+first)\s+0\b"
)
"""The texts whose numbers the batch shaper must leave for `is_of_a_probe` to see."""


def _spelt(tokens: list[Token]) -> str:
    return " ".join(token.text.lower() for token in tokens)


def asks_for_no_rows(tokens: list[Token]) -> bool:
    """Whether a query plainly gives no row, as with `where 1 = 0`, `limit 0` or `top 0`."""
    end = _spelt(tokens[-_LONGEST:])
    if _ENDS_IN_LIMIT.search(end):
        return True
    if _STARTS_WITH_TOP.match(_spelt(tokens[:_LONGEST])):
        return find(tokens, *_SET_OPERATORS) is None
    where = find(tokens, "where") if _ENDS_IN_FALSE.search(end) else None
    others = ("or", "xor", "||", "by", "|>")
    return where is not None and find(tokens, *_SET_OPERATORS) is None and find(tokens, *others, start=where) is None


def is_of_a_probe(tokens: list[Token], index: int) -> bool:
    """Whether a number is part of such a phrase. It then stays in the shape, since it is no value of the user's."""
    if tokens[index].text not in ("0", "1", "2"):
        return False
    for start in range(max(index - 4, 0), index):
        found = _SAYS_SO.match(_spelt(tokens[start : start + _LONGEST + 1]))
        if found and found[0].count(" ") >= index - start:
            return True
    return False
