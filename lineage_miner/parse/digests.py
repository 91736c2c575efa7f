"""Keyed digests of a statement's literals. They tell that a literal changed, and where, but not what it is.

They are stored beside the shape, as one text: the key's id, and then an entry for each of the shape's sites.
"""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator, Mapping
from difflib import SequenceMatcher
from functools import cache, lru_cache, partial
from hashlib import blake2b
from typing import Literal, NamedTuple

from lineage_miner.core.dialects import SPARK_PLAN, Dialect
from lineage_miner.core.secret_key import Key
from lineage_miner.parse.plans import literals as of_plans
from lineage_miner.parse.sql.text.lexer import Token, render, split, string_value
from lineage_miner.parse.sql.text.places import (
    DATE_OR_ID_PATTERN,
    Site,
    compared_with,
    places_in,
    sites_in,
    tokens_with_code,
)
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.parse.sql.types import type_name

VALUE, DATE_OR_ID, TYPE, NOT_KNOWN = "v", "d", "t", "?"
"""How an entry starts. A type's parameters are no secret, and follow as they are. An empty entry hides nothing."""
SEPARATOR = "|"
_DIGEST_BYTES = 6
_WHOLE = [Site("the statement", ""), Site("the statement", "")]
"""For its values and for its dates, where masking has rewritten a text so that its places are not the shape's."""
_VERB = re.compile(
    r"\b(?:select|insert|into|create|alter|unload|export|merge|delete|call|exec|execute|function|procedure"
    r"|(?<!for )(?<!do )(?<!key )update)\b"
)
_NEED_A_QUERY = frozenset("insert into create alter unload export".split())


class Digested(NamedTuple):
    """A shape with the digests of one statement that has it. They are None where none were kept."""

    shape: str
    dialect: Dialect
    digests: str | None

    @property
    def key_id(self) -> str:
        """Empty if they were made with no key."""
        return (self.digests or "").partition(SEPARATOR)[0]

    @property
    def sites(self) -> list[Site]:
        sites = _sites(self.shape, self.dialect)
        return sites if self.digests is None or self.digests.count(SEPARATOR) == len(sites) else _WHOLE

    @property
    def entries(self) -> list[str]:
        """One for each site."""
        if self.digests is None:
            return [NOT_KNOWN * site.is_masked for site in self.sites]
        entries = self.digests.split(SEPARATOR)[1:]
        if self.sites is not _WHOLE:
            return entries
        if NOT_KNOWN in entries:
            return [NOT_KNOWN] * len(_WHOLE)
        dates, others = ([each for each in entries if (each[:1] == DATE_OR_ID) == is_date] for is_date in (True, False))
        return [VALUE + "".join(others), DATE_OR_ID + "".join(dates)]

    def statements(self) -> Iterator[tuple[int, Digested]]:
        """Each statement of a text, after the number of its first site."""
        if self.dialect is SPARK_PLAN or self.sites is _WHOLE:
            yield 0, self
            return
        first, entries = 0, self.entries
        for tokens in split(tokens_with_code(self.shape, self.dialect), ";"):
            own = entries[first : first + len(places_in(tokens))]
            yield first, Digested(render(tokens), self.dialect, SEPARATOR.join([self.key_id, *own]))
            first += len(own)


class Difference(NamedTuple):
    """A site at which two statements differ, or may."""

    kind: Literal["value", "date_or_id", "type", "not_known"]
    """`date_or_id` if both literals look like those that differ on every run."""
    expression: str
    place: int
    """The site's number in the second statement."""
    before: str | None = None
    after: str | None = None
    """Only of a type."""
    former_place: int = 0
    """Its number in the first."""


@lru_cache(maxsize=65_536)
def computes_rows(masked: str, dialect: Dialect) -> bool:
    """Whether a shape's literals are part of its logic: it is no plain read, and no INSERT of rows of data.

    >>> from lineage_miner.core.dialects import DIALECTS
    >>> texts = "select a from t for update", "insert into t values (?)", "insert into t select ? from s", "call p(?)"
    >>> [computes_rows(text, DIALECTS["postgres"]) for text in texts]
    [False, False, True, True]
    """
    if dialect is SPARK_PLAN:
        return of_plans.is_write(masked)
    verbs = set(_VERB.findall(masked.lower()))
    return len(verbs) > 1 if "select" in verbs else not verbs <= _NEED_A_QUERY


def digested(sql: str, dialect: Dialect, key: Key | None) -> Digested:
    """The shape and the digests of some SQL. It raises what `shape` does."""
    masked = shape(sql, dialect)
    return Digested(masked, dialect, digests_of(sql, masked, dialect, key))


def digests_of(text: str, masked: str, dialect: Dialect, key: Key | None, literals: str | None = None) -> str:
    """The digests of a statement whose shape is known. `literals` are those that its record has apart from the text."""
    given = json.loads(literals) if literals else {}
    if dialect is SPARK_PLAN:
        entries = [
            entry
            for values, dates, types in of_plans.in_order(masked, given)
            for entry in (_digest(VALUE, values, key), _digest(DATE_OR_ID, dates, key), types and TYPE + types)
        ]
        return SEPARATOR.join([_id_of(key), *entries])
    tokens = tokens_with_code(text, dialect)
    places, sites = places_in(tokens), _sites(masked, dialect)
    # The digest of a literal that the shape shows would give away its equals.
    shown = [not site.is_masked for site in sites] if len(sites) == len(places) else [False] * len(places)
    entries, entry = [_id_of(key)], _entries(dialect, key)
    for place, is_shown in zip(places, shown, strict=True):
        own = tokens[place.start : place.end]
        if given:
            own = [_with_value(token, given) for token in own]
        kind = "in" if place.kind == "list" and tokens[place.start - 1].key == "in" else place.kind
        entries.append("" if is_shown else entry(kind, compared_with(tokens, place), *own))
    return SEPARATOR.join(entries)


def _with_value(token: Token, parameters: Mapping[str, str]) -> Token:
    value = parameters.get(token.key[1:]) if token.key[:1] == "$" else None
    return Token("string" if value[0] == "'" else "number", value, "", True) if value else token


@cache
def _entries(dialect: Dialect, key: Key | None) -> Callable[..., str]:
    """`_entry`, which remembers: most literals are those of the last run."""
    return lru_cache(maxsize=16_384)(partial(_entry, dialect, key))


def _entry(dialect: Dialect, key: Key | None, kind: str, name: str, *tokens: Token) -> str:
    """The entry for one place. The name that it is compared with is hashed in, or equal values would show as such."""
    if kind == "type":
        return TYPE + (type_name(render(tokens), dialect) or "")
    if len(tokens) == 1 and tokens[0].key:
        return ""  # a parameter whose value is not logged
    words = [token.key or _spelt(token, dialect) for token in tokens]
    values = sorted(set("\1".join(words[1:-1]).split("\1,\1"))) if kind == "in" and "(" not in words[1:] else words
    is_date = all(map(DATE_OR_ID_PATTERN.search, values if kind == "in" else ["".join(values)]))
    return _digest(DATE_OR_ID if is_date else VALUE, "\0".join([name, *values]), key)


def _spelt(token: Token, dialect: Dialect) -> str:
    """One spelling for a string, whatever its quotes and escapes."""
    is_plain = token.kind != "string" or (token.text[0] == "'" and "\\" not in token.text and "''" not in token.text)
    return token.text if is_plain else f"'{string_value(token, dialect)}'"


def _digest(kind: str, text: str, key: Key | None) -> str:
    if not text or key is None:
        return text and NOT_KNOWN
    return kind + blake2b(text.encode(errors="replace"), digest_size=_DIGEST_BYTES, key=_secret(key)).hexdigest()


@cache
def _secret(key: Key) -> bytes:
    return key.for_("literals")


@cache
def _id_of(key: Key | None) -> str:
    return key.id if key else ""


@lru_cache(maxsize=4096)
def _sites(masked: str, dialect: Dialect) -> list[Site]:
    return of_plans.sites_in(masked) if dialect is SPARK_PLAN else sites_in(tokens_with_code(masked, dialect))


def matching_places(old: list[Site], new: list[Site]) -> list[tuple[int, int]]:
    """The numbers of the sites that two statements have in the same expressions."""
    was, now = ([site.plain for site in sites] for sites in (old, new))
    if was == now:
        return [(number, number) for number in range(len(now))]
    blocks = SequenceMatcher(None, was, now, autojunk=False).get_matching_blocks()
    pairs = {a + step: b + step for a, b, size in blocks for step in range(size)}
    for number in sorted(set(range(len(now))) - {*pairs.values()}):  # an expression may also have moved
        if (
            twin := next((a for a, plain in enumerate(was) if plain == now[number] and a not in pairs), None)
        ) is not None:
            pairs[twin] = number
    return list(pairs.items())


def difference(before: str, after: str, expression: str, places: tuple[int, int]) -> Difference:
    """What it is for one site to have two entries that differ."""
    if before[0] == after[0] == TYPE:
        return Difference("type", expression, places[1], before[1:], after[1:], places[0])
    are_dates = before[0] == after[0] == DATE_OR_ID
    return Difference("date_or_id" if are_dates else "value", expression, places[1], former_place=places[0])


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
    sites, was, now = new.sites, old.entries, new.entries
    if (sites is _WHOLE) != (old.sites is _WHOLE):
        yield Difference("not_known", _WHOLE[0].expression, 0)
    for first, second in matching_places(old.sites, sites):
        before, after, expression = was[first], now[second], sites[second].expression
        if not (before and after) and (before == after or new.dialect is SPARK_PLAN):
            continue
        if {NOT_KNOWN, ""} & {before, after} or (old.key_id != new.key_id and before[0] != TYPE):
            yield Difference("not_known", expression, second, former_place=first)
        elif before != after:
            yield difference(before, after, expression, (first, second))
