"""An expression without its literals. Only columns, operators and the calls around columns are kept."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import lru_cache

INPUT = "\0"
"""Stands for a column in the text of an expression."""
_UNKNOWN_FUNCTION = "function"
_MAX_NESTING = 200
_TOKENS = re.compile(r"\0(?:\.[A-Za-z_]\w{0,127}(?![^\s.,)\]\[]))*|[^\s(),\[\]\0]*[(\[]|[)\],]|[^\s(),\[\]\0]+")
KEPT = frozenset(
    "if AND OR NOT IN INSET LIKE RLIKE CASE WHEN THEN ELSE END else ASC DESC distinct FILTER WHERE as div "
    "= <=> < <= > >= + - * / % & | ^ ~ << >> >>>".split()
)
KEEP_VALUE = frozenset(
    "union outer empty2null knownnotnull knownnullable assertnotnull knownfloatingpointnormalized "
    "normalizenanandzero toprettystring".split()
)
"""The functions that give their argument as it is."""
_NEED_BRACKETS = ("if", "FILTER")
_CHOOSES = re.compile(r"\b(?:if |FILTER |windowspecdefinition)\(")
_CALLED = re.compile(r"-?(?:[A-Za-z_][\w.$]{0,127})?")
_PHASE = re.compile(r"^(?:partial|merge|finalmerge)_")
_TYPE = re.compile(r"[a-z_]+")
_CAST_LITERAL = re.compile(r"(?<![\w.])cast\((?:(?!cast\(| as )[^\0]){0,500} as binary\)")
_LAST_ARGUMENT = re.compile(r"(?<=\0, )[^\0,]{1,500}?(?=\) as binary\)(?:, \d+)?\)$)")


@dataclass(slots=True)
class Group:
    """What a pair of brackets holds, with the name before it."""

    name: str
    opener: str = "("
    terms: list[str | Group] = field(default_factory=list)
    has_input: bool = False


def grouped(text: str) -> Group | None:
    """A text's terms, nested by their brackets; None if those do not pair up."""
    open_ = [Group("")]
    for token in _TOKENS.findall(text):
        if token[-1] in "([":
            open_[-1].terms.append(group := Group(token[:-1], token[-1]))
            open_.append(group)
        elif token in ")]":
            if len(open_) == 1:
                return None
            closed = open_.pop()
            open_[-1].has_input |= closed.has_input
        else:
            open_[-1].terms.append(token)
            open_[-1].has_input |= token[0] == INPUT
        if len(open_) > _MAX_NESTING:
            return None
    return open_[0] if len(open_) == 1 else None


@lru_cache(maxsize=16_384)
def masked(text: str) -> str:
    r"""An expression without its literals. Every INPUT stays, in its order.

    >>> masked("CASE WHEN (\0 = a secret) THEN cast(\0.city as string) ELSE f(b, c) END").replace("\0", "x")
    'CASE WHEN (x = ?) THEN cast(x.city as string) ELSE ? END'
    """
    if INPUT not in text:
        return "?"
    if group := grouped(text) or grouped(_without_keys(text)):
        return _terms(group)
    # A literal holds a bracket, or the nesting is too deep. CASE needs no brackets to be understood.
    words = [token for token in _TOKENS.findall(text) if token[-1] not in "()[]" and token not in _NEED_BRACKETS]
    return f"{_UNKNOWN_FUNCTION}({_terms(Group('', terms=[word for word in words if word != 'as']))})"


def _without_keys(text: str) -> str:
    r"""A text less the literals whose ends are marked by a cast to binary: keys and salts, which often hold brackets.

    >>> masked("aes_encrypt(cast(\0 as binary), cast(k(y as binary), GCM)").replace("\0", "x")
    'aes_encrypt(cast(x as binary), ?)'
    """
    return _LAST_ARGUMENT.sub("?", _CAST_LITERAL.sub("?", text))


def is_misread(text: str) -> bool:
    """Whether an input that only chooses among values would be taken for a value."""
    return bool(_CHOOSES.search(text)) and grouped(text) is None


def _terms(group: Group) -> str:
    words: list[str] = []
    for term in group.terms:
        if term == "merge":
            continue
        word = _word(term)
        if word == "[?]" and not (words and (INPUT in words[-1] or words[-1] == word)):  # it is no subscript
            word = "?"
        if words[-1:] == ["as"] and group.name.endswith("cast"):
            type_ = _TYPE.match(term if isinstance(term, str) else term.name)
            word = word if INPUT in word or not type_ else type_[0]
        if word == "?" and words[-2:] == ["?", ","]:
            words.pop()
        elif word != "?" or not words or not (words[-1] == "?" or words[-1] in ("ASC", "DESC") or "as" in words[-2:]):
            words.append(word)
    return " ".join(words).replace(" ,", ",").replace(" [?]", "[?]").lstrip(", ")


def _word(term: str | Group) -> str:
    if isinstance(term, str):
        return term if term[0] == INPUT or term in KEPT or term == "," else "?"
    if not term.has_input:
        return "[?]" if term.opener == "[" and not term.name else "?"
    # In `concat(POINT(, x, ))` the inner call is two literals.
    is_call = _CALLED.fullmatch(term.name) and term.opener == "(" and term.terms[0] != ","
    name = _PHASE.sub("", term.name) if is_call or not term.name else _UNKNOWN_FUNCTION
    return f"[{_terms(term)}]" if term.opener == "[" and not name else f"{name}({_terms(term)})"
