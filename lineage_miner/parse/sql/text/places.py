"""Where a statement has literals, and in which expressions. A text and its shape have the same places."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from lineage_miner.core.dialects import Dialect
from lineage_miner.parse.sql.text.lexer import (
    CLOSING,
    OPENING,
    Token,
    closing,
    key_at,
    render,
    string_value,
    tokenize,
    unquoted,
)
from lineage_miner.parse.sql.text.literals import is_sized_type

_DATE = r"\d{4}[-/_][01]?\d(?:[-/_]\d\d?)?(?:[ T_]\d\d:?\d\d[\d:.+Z-]*)?(?!\d)|\d\d?[-/.]\d\d?[-/.]\d{4}|20\d\d[01]\d+"
_ID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?!\d*0{6})\d{10,}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{16,}"
DATE_OR_ID_PATTERN = re.compile(rf"-?(?<![\d.a-f])(?:{_DATE}|{_ID})", re.IGNORECASE)
"""What looks like a literal that a scheduler puts in, and that so differs on every run."""
_STARTS_QUERY = frozenset("select with values table from".split())
_OPENS_LIST = {"in": "(", "values": "(", "array": "["}
_MAY_START = frozenset(("", "?", *_OPENS_LIST))
_BEFORE_CODE = frozenset("as do immediate execute".split())
_BEFORE_TYPE = frozenset(("::", "as"))
_COMPARES = frozenset("= <> != < > <= >= like ilike in".split())
_ENDS_EXPRESSION = frozenset(
    ", ; select distinct from where prewhere having qualify on using set by group order union intersect except join "
    "inner cross and or when then else returning begin end loop return".split()
)
_STARTS_EXPRESSION = frozenset("limit offset fetch values".split())
_AROUND_CODE = Token("symbol", "$$", ";", True)
_MOST_DIGITS = 8
_MOST_SHOWN, _SHOWN_AROUND = 30, 8


class Site(NamedTuple):
    """A place of a shape, as it is told to people and known again in another shape."""

    expression: str
    plain: str
    """The expression without what is a matter of taste: qualifiers, quotes, brackets, letter case and casts' types."""
    is_masked: bool = True
    column: str | None = None
    """In a plan, the column that it computes."""


class Place(NamedTuple):
    """One literal, one list of them, or the parameters of a cast's type, by indexes into the tokens."""

    start: int
    end: int
    kind: Literal["literal", "list", "type"]


def tokens_with_code(text: str, dialect: Dialect) -> list[Token]:
    """The tokens of a text, with those of a routine's body or other quoted SQL in place of its string."""
    tokens = tokenize(text, dialect)
    strings = [n for n, token in enumerate(tokens) if token.kind == "string" and tokens[n - 1].key in _BEFORE_CODE]
    for index in reversed(strings):
        if len(tokens[index].text.split(maxsplit=1)) > 1:
            code = tokenize(string_value(tokens[index], dialect), dialect)
            tokens[index : index + 1] = [_AROUND_CODE, *code, _AROUND_CODE]
    return tokens


def places_in(tokens: list[Token]) -> list[Place]:
    """The places of some tokens, in order.

    >>> from lineage_miner.core.dialects import DIALECTS
    >>> tokens = tokenize("select a::numeric(8, 2) from t where s in ('a', 'b') and n > 5", DIALECTS["postgres"])
    >>> [(kind, "".join(token.text for token in tokens[start:end])) for start, end, kind in places_in(tokens)]
    [('type', 'numeric(8,2)'), ('list', "('a','b')"), ('literal', '5')]
    """
    places, done = [], 0
    for index in [n for n, token in enumerate(tokens) if token.key in _MAY_START or token.key[0] == "$"]:
        if index >= done and (place := _place_at(tokens, index)):
            places.append(place)
            done = place.end
    return places


def is_literal(token: Token) -> bool:
    """Whether a token is a literal, the mark that a shape has for one, or a parameter."""
    return token.kind in ("string", "number") or token.key == "?" or (token.key[:1] == "$" and token.key[1:].isdigit())


def _place_at(tokens: list[Token], index: int) -> Place | None:
    token, end = tokens[index], index + 1
    if token.key in _OPENS_LIST:
        if key_at(tokens, end) != _OPENS_LIST[token.key] or key_at(tokens, end + 1) in _STARTS_QUERY:
            return None
        end = closing(tokens, end) + 1
        while token.key == "values" and (key_at(tokens, end), key_at(tokens, end + 1)) == (",", "("):
            end = closing(tokens, end + 1) + 1
        return Place(index + 1, end, "list")
    if not is_literal(token):
        return None
    while token.kind == "string" and end < len(tokens) and tokens[end].kind == "string":
        end += 1
    return _cast_type(tokens, index) or Place(index, end, "literal")


def _cast_type(tokens: list[Token], index: int) -> Place | None:
    """The type whose first parameter is at an index, as in `::numeric(8, 2)` but not in `char(65)`."""
    if index < 3 or tokens[index - 1].key != "(" or not is_sized_type(tokens[index - 2]):
        return None
    start = index - 2 - (tokens[index - 2].key == "varying")
    end = index + (4 if key_at(tokens, index + 1) == "," else 2)
    is_cast = key_at(tokens, start - 1) in _BEFORE_TYPE or key_at(tokens, start - 2) in ("convert", "try_convert")
    sizes = (token.text for token in tokens[index:end:2])
    has_sizes = all(size == "?" or (size.isdecimal() and len(size) <= _MOST_DIGITS) for size in sizes)
    return Place(start, end, "type") if is_cast and has_sizes and key_at(tokens, end - 1) == ")" else None


def compared_with(tokens: list[Token], place: Place) -> str:
    """The name on the left of a place's comparison; empty if it is in none."""
    is_compared = place.start > 1 and tokens[place.start - 1].key in _COMPARES
    left = tokens[place.start - 2] if is_compared else None
    return unquoted(left).lower() if left and left.kind in ("word", "quoted") else ""


@dataclass
class _Query:
    """A query that is being read, with where its current expression began."""

    start: int
    depth: int = 0
    """Of the brackets and CASE expressions that are open in that expression."""
    awaits_and: bool = False


def _expressions(tokens: list[Token]) -> Iterator[range]:
    """The items of lists and the parts of conditions, inner queries' first."""
    queries = [_Query(0)]
    for index, token in enumerate(tokens):
        key, query = "" if key_at(tokens, index - 1) == "." else token.key, queries[-1]
        if key == "(" and key_at(tokens, index + 1) in _STARTS_QUERY:
            queries.append(_Query(index + 1))
        elif key in OPENING or (key == "case" and key_at(tokens, index - 1) != "end"):
            query.depth += 1
        elif query.depth:
            query.depth -= key in CLOSING or key == "end"
        elif key == ")" and len(queries) > 1:
            yield range(queries.pop().start, index)
        elif key in ("between", "and") and (key == "between" or query.awaits_and):
            query.awaits_and = key == "between"
        elif key in _ENDS_EXPRESSION or key in _STARTS_EXPRESSION or key_at(tokens, index + 1) in ("join", "outer"):
            yield range(query.start, index)
            query.start = index + (key not in _STARTS_EXPRESSION)
    yield from (range(query.start, len(tokens)) for query in reversed(queries))


def sites_in(tokens: list[Token]) -> list[Site]:
    """A site for each place of a shape's tokens."""
    waiting = {place.start: place for place in places_in(tokens)}
    found: dict[int, Site] = {}
    for span in _expressions(tokens):
        own = [waiting.pop(index) for index in span if index in waiting]
        plain = _plain(tokens, span) if own else ""
        for place in own:
            is_masked = any(
                is_literal(t) and ("?" in t.text or t.kind == "word") for t in tokens[place.start : place.end]
            )
            found[place.start] = Site(_shown(tokens, span, place), f"{place.kind} {plain}", is_masked)
    return [found[start] for start in sorted(found)]


def _plain(tokens: list[Token], span: range) -> str:
    kept = (n for n in span if tokens[n].key not in ("(", ")", "as", ".") and key_at(tokens, n + 1) != ".")
    words = (n for n in kept if not (key_at(tokens, n - 1) in _BEFORE_TYPE and is_sized_type(tokens[n])))
    return " ".join(unquoted(tokens[n]).lower() for n in words)


def _shown(tokens: list[Token], span: range, place: Place) -> str:
    """An expression; of a long one, the part around a place."""
    around = _SHOWN_AROUND if len(span) > _MOST_SHOWN else _MOST_SHOWN
    start, end = max(span.start, place.start - around), min(span.stop, place.end + around)
    return "… " * (start > span.start) + render(tokens[start:end]) + " …" * (end < span.stop)
