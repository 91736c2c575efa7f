"""Whether two masked texts differ only in the types of their casts. A type's parameters are with the digests."""

from __future__ import annotations

from typing import NamedTuple

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.graph.column_types import direction, keeps_cast_values
from lineage_miner.parse.sql.comparison import tokens_of
from lineage_miner.parse.sql.text.lexer import Token, closing, key_at, render
from lineage_miner.parse.sql.types import type_name

CAST = "a cast"
"""How the words for such a change start."""
_GO_ON = frozenset("precision varying with without time zone".split())


class Recast(NamedTuple):
    """A cast's old and new type. One is empty where the cast is new or gone."""

    before: str
    after: str

    @property
    def words(self) -> str:
        if self.before and self.after:
            return f"{CAST} {direction(self.before.partition('(?')[0], self.after)}"
        return f"{CAST} {'added' if self.after else 'removed'}"

    @property
    def keeps_values(self) -> bool:
        return all(self) and "?" not in self.before + self.after and keeps_cast_values(*self)


def recasts(before: str, after: str) -> list[Recast]:
    """The casts in which two texts differ; none if they differ in anything else.

    >>> [each.words for each in recasts("a::int + cast(b as bigint)", "a::int8 + cast(b as int)")]
    ['a cast widened', 'a cast narrowed']
    >>> recasts("a::int + b", "a::bigint - b")
    []
    """
    (old_words, old), (new_words, new) = _without_casts(before), _without_casts(after)
    pairs = (Recast(old.get(span, ""), new.get(span, "")) for span in sorted({*old, *new}))
    found = [pair for pair in pairs if pair.before != pair.after]
    if not any(pair.keeps_values for pair in found):  # a plain copy's column is given without its table
        old_words, new_words = ([word.rpartition(".")[2] for word in words] for words in (old_words, new_words))
    return found if old_words == new_words else []


def only_widens(before: str, after: str) -> bool:
    """Whether two texts differ, and only in casts that give the values that they gave."""
    return {cast.keeps_values for cast in recasts(before, after)} == {True}


def types_cast_to(text: str) -> list[str]:
    return [*_without_casts(text)[1].values()]


def _without_casts(text: str) -> tuple[list[str], dict[tuple[int, int], str]]:
    """A text's other words, and its casts' types by the span of words that each converts."""
    tokens, words, types = tokens_of(text), list[str](), dict[tuple[int, int], str]()
    starts: dict[int, int] = {}  # by the index at which a CAST's value ends
    index = 0
    while index < len(tokens):
        end = index + 1
        if tokens[index].key == "cast" and key_at(tokens, end) == "(":
            starts[_start_of_type(tokens, closing(tokens, end))], end = len(words), end + 1
        elif index in starts or tokens[index].key == "::":
            start = index + (tokens[index].key in ("as", "::"))
            end = _end_of_type(tokens, start)
            span, written = (starts.get(index, len(words) - 1), len(words)), render(tokens[start:end])
            name = type_name(written, DIALECTS["postgres"]) or written.replace(" ", "")
            types[span] = f"{types[span]}::{name}" if span in types else name
            end += index in starts
        else:
            words.append(tokens[index].text)
        index = end
    return words, types


def _start_of_type(tokens: list[Token], end: int) -> int:
    """Where the type of a CAST starts, or the AS before it. A text that is made for comparing has no AS."""
    start = end - 1
    while start > 0 and (tokens[start].key in (*_GO_ON, "(", ")", ",", "?") or tokens[start].kind == "number"):
        start -= 1
    return start - (key_at(tokens, start - 1) == "as")


def _end_of_type(tokens: list[Token], start: int) -> int:
    end = start + 1
    while key_at(tokens, end) in _GO_ON or key_at(tokens, end) == "(":
        end = closing(tokens, end) + 1 if tokens[end].key == "(" else end + 1
    return end
