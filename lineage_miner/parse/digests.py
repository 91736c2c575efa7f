"""Keyed digests of a statement's literals. They tell that a literal changed, and where, but not what it is.

They are stored beside the shape, as one text: the key's id, and then an entry for each of the shape's places.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from difflib import SequenceMatcher
from functools import cache, lru_cache
from hashlib import blake2b
from typing import Literal, NamedTuple

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.secret_key import Key
from lineage_miner.parse.sql.text.lexer import Token, key_at, render, split, string_value, unquoted
from lineage_miner.parse.sql.text.places import (
    Place,
    compared_with,
    expressions_in,
    is_literal,
    places_in,
    tokens_with_code,
)
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.parse.sql.types import type_name

VALUE, DATE_OR_ID, TYPE, NOT_KNOWN = "v", "d", "t", "?"
"""How an entry starts. A type's parameters are no secret, and follow as they are. An empty entry hides nothing."""
_SEPARATOR = "|"
_DIGEST_BYTES = 6
_DATE = r"\d{4}[-/_][01]?\d(?:[-/_]\d\d?)?(?:[ T_]\d\d:?\d\d[\d:.+Z-]*)?(?!\d)|\d\d?[-/.]\d\d?[-/.]\d{4}|20\d\d[01]\d+"
_ID = r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?!\d*0{6})\d{10,}|(?=\d*[a-f])(?=[a-f]*\d)[\da-f]{16,}"
_DATE_OR_ID = re.compile(rf"(?<![\d.a-f])(?:{_DATE}|{_ID})", re.IGNORECASE)
_MOST_SHOWN, _SHOWN_AROUND = 30, 8


class Digested(NamedTuple):
    """A shape with the digests of one statement that has it. They are None where none were kept."""

    shape: str
    dialect: Dialect
    digests: str | None

    @property
    def key_id(self) -> str:
        """Empty if they were made with no key."""
        return (self.digests or "").partition(_SEPARATOR)[0]

    @property
    def entries(self) -> list[str]:
        if self.digests is None:
            return [NOT_KNOWN * site.is_masked for site in sites_of(self.shape, self.dialect)]
        return self.digests.split(_SEPARATOR)[1:]


class Site(NamedTuple):
    """A place of a shape, as it is told to people and known again in another shape."""

    expression: str
    plain: str
    """The expression without what is a matter of taste: qualifiers, quotes, brackets and letter case."""
    is_masked: bool


class Difference(NamedTuple):
    """A place at which two statements differ, or may."""

    kind: Literal["value", "date_or_id", "type", "not_known"]
    """`date_or_id` if both literals look like those that differ on every run."""
    expression: str
    place: int
    """Its number in the second statement."""
    before: str | None = None
    after: str | None = None
    """Only of a type."""


def digested(sql: str, dialect: Dialect, key: Key | None) -> Digested:
    """The shape and the digests of some SQL. It raises what `shape` does."""
    masked = shape(sql, dialect)
    return Digested(masked, dialect, digests_of(sql, masked, dialect, key))


def digests_of(
    sql: str, masked: str, dialect: Dialect, key: Key | None, parameters: Mapping[str, str] | None = None
) -> str:
    """The digests of some SQL whose shape is known. `parameters` are the values for `$1` and its like, as literals."""
    tokens = tokens_with_code(sql, dialect)
    places, are_masked = places_in(tokens), _are_masked(masked, dialect)
    if len(are_masked) != len(places):
        are_masked = [True] * len(places)
    entries = (
        _entry(tokens, place, dialect, key, parameters or {}) if is_masked else ""
        for place, is_masked in zip(places, are_masked, strict=True)
    )
    return _SEPARATOR.join([_id_of(key), *entries])


@lru_cache(maxsize=16_384)
def _are_masked(masked: str, dialect: Dialect) -> list[bool]:
    """For each place, whether the shape hides it. The digest of a literal that it shows would give away its equals."""
    tokens = tokens_with_code(masked, dialect)
    return [_hides(tokens[start:end]) for start, end, _ in places_in(tokens)]


def _hides(tokens: list[Token]) -> bool:
    return any(is_literal(token) and ("?" in token.text or token.kind == "word") for token in tokens)


def _entry(tokens: list[Token], place: Place, dialect: Dialect, key: Key | None, parameters: Mapping[str, str]) -> str:
    own = tokens[place.start : place.end]
    if place.kind == "type":
        return TYPE + (type_name(render(own), dialect) or "")
    if len(own) == 1 and own[0].kind in ("word", "symbol") and own[0].key[1:] not in parameters:
        return ""  # a parameter whose value is not logged

    def value(token: Token) -> str:
        if token.kind == "string":
            return f"'{string_value(token, dialect)}'"
        return parameters.get(token.key[1:], token.key) if token.key[:1] == "$" else token.key or token.text

    items = split(own[1:-1], ",") if key_at(tokens, place.start - 1) == "in" and place.kind == "list" else [own]
    values = sorted({" ".join(map(value, item)) for item in items})
    kind = DATE_OR_ID if all(map(_DATE_OR_ID.search, values)) else VALUE
    return _digest(kind, "\0".join([compared_with(tokens, place), *values]), key)


def _digest(kind: str, text: str, key: Key | None) -> str:
    if key is None:
        return NOT_KNOWN
    return kind + blake2b(text.encode(errors="replace"), digest_size=_DIGEST_BYTES, key=_secret(key)).hexdigest()


@cache
def _secret(key: Key) -> bytes:
    return key.for_("literals")


@cache
def _id_of(key: Key | None) -> str:
    return key.id if key else ""


@lru_cache(maxsize=1024)
def sites_of(masked: str, dialect: Dialect) -> list[Site]:
    """A site for each place of a shape."""
    tokens = tokens_with_code(masked, dialect)
    waiting = {place.start: place for place in places_in(tokens)}
    found: dict[int, Site] = {}
    for span in expressions_in(tokens):
        own = [waiting.pop(index) for index in span if index in waiting]
        plain = _plain(tokens, span) if own else ""
        for place in own:
            found[place.start] = Site(_shown(tokens, span, place), plain, _hides(tokens[place.start : place.end]))
    return [found[start] for start in sorted(found)]


def _plain(tokens: list[Token], span: range) -> str:
    kept = (n for n in span if tokens[n].key not in ("(", ")", "as", ".") and key_at(tokens, n + 1) != ".")
    return " ".join(unquoted(tokens[n]).lower() for n in kept)


def _shown(tokens: list[Token], span: range, place: Place) -> str:
    """An expression; of a long one, the part around a place."""
    around = _SHOWN_AROUND if len(span) > _MOST_SHOWN else _MOST_SHOWN
    start, end = max(span.start, place.start - around), min(span.stop, place.end + around)
    return "… " * (start > span.start) + render(tokens[start:end]) + " …" * (end < span.stop)


def matching_places(old: Digested, new: Digested) -> list[tuple[int, int]]:
    """The numbers of the places that two statements have in the same expressions."""
    was, now = ([site.plain for site in sites_of(each.shape, each.dialect)] for each in (old, new))
    if was == now:
        return [(number, number) for number in range(len(now))]
    blocks = SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks()
    pairs = [(a + step, b + step) for a, b, size in blocks for step in range(size)]
    # An expression may also have moved.
    left = [number for number in range(len(was)) if number not in dict(pairs)]
    for number in sorted(set(range(len(now))) - {b for _, b in pairs}):
        if (twin := next((a for a in left if was[a] == now[number]), None)) is not None:
            left.remove(twin)
            pairs.append((twin, number))
    return pairs


def differences(old: Digested, new: Digested) -> Iterator[Difference]:
    """How the literals differ in the expressions that two statements share. Their shapes tell of all others.

    >>> from lineage_miner.core.dialects import DIALECTS
    >>> old, new = (
    ...     digested(sql, DIALECTS["postgres"], Key(b"k" * 16, "a test"))
    ...     for sql in ("select a::numeric(8,2) from t where s = 'paid'", "SELECT a::numeric(8,0) FROM t WHERE s='x'")
    ... )
    >>> [(each.kind, each.expression, each.after) for each in differences(old, new)]
    [('type', 'a::numeric(?,?)', 'numeric(8,0)'), ('value', "s='?'", None)]
    """
    sites, was, now = sites_of(new.shape, new.dialect), old.entries, new.entries
    if len(now) != len(sites) or len(was) != len(sites_of(old.shape, old.dialect)):  # masking has rewritten the text
        if old.digests != new.digests or NOT_KNOWN in now:
            is_known = old.key_id == new.key_id != "" and old.shape == new.shape
            yield Difference("value" if is_known else "not_known", "the statement", -1)
        return
    for first, second in matching_places(old, new):
        before, after, expression = was[first], now[second], sites[second].expression
        if before[:1] == after[:1] == TYPE:
            yield from [Difference("type", expression, second, before[1:], after[1:])] * (before != after)
        elif NOT_KNOWN in (before, after) or (before and after and old.key_id != new.key_id):
            yield Difference("not_known", expression, second)
        elif before != after and before and after:
            yield Difference("date_or_id" if before[0] == after[0] == DATE_OR_ID else "value", expression, second)
