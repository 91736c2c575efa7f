"""Shapes many statements at once, by blanking their literals first so that few distinct texts are left.

The exact shaper, which is far slower, then runs once for each distinct blanked text. If a blank shows in the result,
that literal mattered, and the real text is shaped.
"""

from __future__ import annotations

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import Gap, NotUnderstoodError
from lineage_miner.parse.sql.text.lexer import CURLY_QUOTES, name_patterns, quoted_pattern
from lineage_miner.parse.sql.text.literals import STARTS_STATEMENT
from lineage_miner.parse.sql.text.probes import UNBLANKED
from lineage_miner.parse.sql.text.shape import MAX_TEXT_LENGTH, shape

_OPEN, _CLOSE = "\x01", "\x02"
_WHOLE = np.iinfo(np.int64).max
_MARK = "8642097531"
_LIST_MARK = "nUlL"  # a constant that is not masked, so it shows if its list is not collapsed

_MAX_REMEMBERED_CHARACTERS = 100_000_000
_NOT_YET = -1


@cache
def _cannot_be_blanked(dialect: Dialect) -> str:
    """A pattern for what RE2 cannot lex as the exact shaper does, or where the shaper looks at a literal's value."""
    signs = [rf"[\x00-\x02{CURLY_QUOTES[0]}]", "set_config", STARTS_STATEMENT]
    if not dialect.lexis.backslash_escapes:
        signs.append(r"\be'(?:[^']|'')*\\")
    if dialect.lexis.nested_comments:
        signs.append(r"/\*(?:[^*]|\*+[^*/])*/\*")
    if dialect.lexis.dollar_quotes:
        signs.append(r"\$(?:[a-z_[:^ascii:]][\w[:^ascii:]]*)?\$")
    if dialect.lexis.stages:
        signs.append(r"""@(?:"[^"]*"|[^\s,;()'"])*(?:--|//|/\*|`)""")
    if dialect.lexis.triple_quotes:
        signs += ["'''", '"""']
    if dialect.lexis.executable_comments:
        signs.append(r"/\*!")
    if dialect.lexis.dashes_need_space:
        signs.append(r"--[^[:print:]\t\n\r]")
    if dialect.lexis.raw_strings:
        signs.append(r"""\br['"]""")
    return "(?i)" + "|".join(signs)


@cache
def _lexemes(dialect: Dialect) -> str:
    """A pattern for what is blanked, and for what must be passed over whole."""

    def string(quote: str) -> str:
        if dialect.lexis.triple_quotes:
            return rf"{quote}(?:[^{quote}\\]|\\.)*{quote}"
        return quote + quoted_pattern(quote, dialect.lexis.backslash_escapes) + quote

    constant = rf"(?:-?\d+(?:\.\d+)?|{string(chr(39))})"
    comments = "|".join(
        r"--[ \t]" if m == "--" and dialect.lexis.dashes_need_space else re.escape(m)
        for m in dialect.lexis.line_comments
    )
    key = r"(?:[\w.]+|\w+\([\w.*]*\))(?:\s+(?i:asc|desc))?"
    alternatives = [
        *name_patterns(dialect.lexis),
        # Ordinals are kept, or no statement that has one would take the fast path.
        rf"\b(?i:by)\s+(?:{key}\s*,\s*)*(?:\d+\b)?",  # it never fails, so no list is scanned twice
        UNBLANKED,
        r"\$\d+",
        rf"(?:{comments})[^\n\r]*",
        r"/\*.*?\*/",
        rf"\b(?i:in)\s*\(\s*{constant}(?:\s*,\s*{constant})*\s*\)",
        *map(string, dialect.lexis.string_quotes),
        # Taking all that follows an unclosed quote also saves a scan to the end from each later one.
        rf"(?:[{re.escape(dialect.lexis.string_quotes + dialect.lexis.name_quotes)}]|/\*).*",
        r"\b\d+\b",
    ]
    return "(?s)" + "|".join(alternatives)


@cache
def _kept_widths(dialect: Dialect) -> NDArray[np.int64]:
    """How many bytes of a lexeme stay, by its first byte: enough to tell what it was."""
    widths = np.full(256, _WHOLE)
    for firsts, width in {"0123456789": 0, dialect.lexis.string_quotes + "#": 1, "-/": 2, "iI": 3}.items():
        widths[list(firsts.encode())] = width
    return widths


def blanked(texts: pa.Array, dialect: Dialect) -> pa.Array:
    """The texts with their literals and comments blanked. RE2 only brackets them, as capturing is twice as slow."""
    newline, nothing = (pa.scalar(text, pa.large_string()) for text in ("\n", ""))
    # No closed string or comment ends in a newline, so this tells the unclosed ones, which stay whole.
    ended = pc.binary_join_element_wise(texts.cast(pa.large_string()), newline, nothing)
    marked = pc.replace_substring_regex(ended, _lexemes(dialect), rf"{_OPEN}\0{_CLOSE}").cast(pa.large_binary())
    offsets = np.frombuffer(marked.buffers()[1], np.int64, len(marked) + 1)
    data = np.frombuffer(marked.buffers()[2], np.uint8, offsets[-1])
    brackets = np.flatnonzero(data <= ord(_CLOSE))
    starts, ends = brackets[::2] + 1, brackets[1::2]
    kept = np.minimum(_kept_widths(dialect)[data[starts]], ends - starts)
    return _without(data, offsets, np.where(data[ends - 1] == ord("\n"), ends, starts + kept), ends)


def _without(
    data: NDArray[np.uint8], offsets: NDArray[np.int64], starts: NDArray[np.int64], ends: NDArray[np.int64]
) -> pa.Array:
    """Texts less some ranges of their bytes."""
    cuts = np.empty(2 * len(starts) + 2, np.int64)
    cuts[0], cuts[1:-1:2], cuts[2:-1:2], cuts[-1] = 0, starts, ends, len(data)
    kept = _binary(cuts, pa.py_buffer(data)).take(np.arange(0, len(cuts), 2))
    removed = np.concatenate(([0], np.cumsum(ends - starts)))
    return _binary(offsets - removed[np.searchsorted(ends, offsets)], kept.buffers()[2])


def _binary(offsets: NDArray[np.int64], data: pa.Buffer) -> pa.Array:
    return pa.Array.from_buffers(pa.large_binary(), len(offsets) - 1, [None, pa.py_buffer(offsets), data])


def probe(key: bytes, dialect: Dialect) -> str:
    """A blanked text as a statement, with a mark in place of each blank."""
    parts = key.decode().replace(_CLOSE, _OPEN).split(_OPEN)
    stand_ins = _stand_ins(dialect)
    parts[1::2] = [stand_ins.get(kept, kept) for kept in parts[1::2]]
    return "".join(parts)[:-1]


@cache
def _stand_ins(dialect: Dialect) -> dict[str, str]:
    items = f"{_MARK},'x{_MARK}',{_LIST_MARK})"
    return {
        "": _MARK,
        "/*": f"/*{_MARK}*/",
        **{mark: mark + _MARK for mark in dialect.lexis.line_comments},
        **({"--": f"-- {_MARK}"} if dialect.lexis.dashes_need_space else {}),
        **{quote: f"{quote}x{_MARK}{quote}" for quote in dialect.lexis.string_quotes},
        **{
            word + after: f"{word}{after.strip('(')}({items}"
            for word in ("in", "IN", "In", "iN")
            for after in "( \t\n\f\r"
        },
    }


def _shows_a_blank(shape: str) -> bool:
    return _MARK in shape or _LIST_MARK in shape


def _shape_or_gap(text: str, dialect: Dialect) -> str | Gap:
    try:
        return shape(text, dialect)
    except NotUnderstoodError as error:
        return error.gap


class Shaper:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._known: dict[bytes, str] = {}
        self._characters = 0

    def shapes(self, texts: list[str]) -> list[str | Gap]:
        """What `shape` gives for each text, or the gap that it raises."""
        try:
            distinct, indexes = self.encoded(pa.array(texts, pa.large_string()))
        except UnicodeEncodeError:  # half a surrogate pair
            return [_shape_or_gap(text, self._dialect) for text in texts]
        return [distinct[index] for index in indexes.to_pylist()]

    def encoded(self, texts: pa.Array) -> tuple[list[str | Gap], pa.Array]:
        """The distinct shapes and gaps of some texts, and for each text its index among them."""
        places: dict[str | Gap, int] = {}
        indexes = np.full(len(texts), _NOT_YET, np.int32)
        is_odd = pc.or_(
            pc.match_substring_regex(texts, _cannot_be_blanked(self._dialect)),
            pc.greater(pc.binary_length(texts), MAX_TEXT_LENGTH),
        )
        if len(rows := pc.indices_nonzero(pc.invert(is_odd)).to_numpy()):
            keys = blanked(texts.take(rows) if len(rows) < len(texts) else texts, self._dialect).dictionary_encode()
            known = self._known.get
            shapes = [known(key) or self._shape_of_blanked(key) for key in keys.dictionary.to_pylist()]
            found = [places.setdefault(each, len(places)) if each else _NOT_YET for each in shapes]
            indexes[rows] = np.take(found, keys.indices.to_numpy())
        if len(rows := np.flatnonzero(indexes == _NOT_YET)):
            rest = texts.take(rows).dictionary_encode()
            results = (_shape_or_gap(text, self._dialect) for text in rest.dictionary.to_pylist())
            found = [places.setdefault(each, len(places)) for each in results]
            indexes[rows] = np.take(found, rest.indices.to_numpy())
        return list(places), pa.array(indexes)

    def _shape_of_blanked(self, key: bytes) -> str:
        """The shape of all texts with one blanked text; empty if that does not decide it."""
        if key not in self._known:
            if self._characters > _MAX_REMEMBERED_CHARACTERS:
                self._known.clear()
                self._characters = 0
            result = _shape_or_gap(probe(key, self._dialect), self._dialect)
            self._known[key] = "" if isinstance(result, Gap) or _shows_a_blank(result) else result
            self._characters += 2 * len(key)
        return self._known[key]
