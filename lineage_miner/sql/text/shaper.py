"""Shapes for many statements at once.

RE2 blanks the literals and comments of a whole batch. The exact shaper, which is far slower, then runs once for each
distinct blanked text. If a blank shows in the result, that literal mattered, and the real text is shaped.
"""

from __future__ import annotations

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.dialects import Dialect
from lineage_miner.model import Gap, NotUnderstoodError
from lineage_miner.sql.text.literals import STARTS_STATEMENT
from lineage_miner.sql.text.shape import MAX_TEXT_LENGTH, shape
from lineage_miner.sql.text.tokens import CURLY_QUOTES, has_dollar_quotes, has_stages, name_patterns, quoted_pattern

_MAX_REMEMBERED_CHARACTERS = 100_000_000
_BLANK = "\x01\x02"
_MARK = "8642097531"
_LIST_MARK = "nUlL"  # a constant that is not masked, so it shows if its list is not collapsed
_BLANK_LIST = re.compile(rf"(\bin\s*\(){_BLANK}\)", re.ASCII | re.IGNORECASE)


@cache
def _needs_exact(dialect: Dialect) -> str:
    """What RE2 cannot lex as the exact shaper does, or where the shaper looks at a literal's value."""
    signs = [rf"[\x01\x02{CURLY_QUOTES[0]}]", "set_config", STARTS_STATEMENT]
    if not dialect.backslash_escapes:
        signs.append(r"\be'(?:[^']|'')*\\")
    if dialect.nested_comments:
        signs.append(r"/\*(?:[^*]|\*+[^*/])*/\*")
    if has_dollar_quotes(dialect):
        signs.append(r"\$(?:[a-z_[:^ascii:]][\w[:^ascii:]]*)?\$")
    if has_stages(dialect):
        signs.append(r"""@(?:"[^"]*"|[^\s,;()'"])*(?:--|//|/\*|`)""")
    signs += {
        "bigquery": ["'''", '"""'],
        "mysql": [r"/\*!", r"--[^[:print:]\t\n\r]"],
        "spark": [r"""\br['"]"""],
        "databricks": [r"""\br['"]"""],
    }.get(dialect.name, [])
    return "(?i)" + "|".join(signs)


@cache
def _blanking(dialect: Dialect) -> tuple[str, str]:
    """A pattern, and a replacement that keeps names whole and keeps the delimiters of strings and comments."""

    def body(quote: str) -> str:
        if dialect.name == "bigquery":  # it has no doubled quotes
            return rf"(?:[^{quote}\\]|\\.)*"
        return quoted_pattern(quote, dialect.backslash_escapes)

    constant = rf"(?:-?\d+(?:\.\d+)?|'{body(chr(39))}')"
    comments = "|".join(
        r"--[ \t]" if (m, dialect.name) == ("--", "mysql") else re.escape(m) for m in dialect.line_comments
    )
    # Ordinals are kept, or no statement that has one would take the fast path.
    key = r"(?:[\w.]+|\w+\([\w.*]*\))(?:\s+(?i:asc|desc))?"
    ordinals = rf"\b(?i:by)\s+(?:{key}\s*,\s*)*(?:\d+\b)?"  # it never fails, so no list is scanned twice
    kept = "|".join([*name_patterns(dialect), ordinals, r"\$\d+"])
    alternatives = [
        f"({kept})",
        rf"({comments})[^\n\r]*",
        r"(/\*).*?(\*/)",
        rf"(\b(?i:in)\s*\()\s*{constant}(?:\s*,\s*{constant})*\s*(\))",
        *(f"({quote}){body(quote)}{quote}" for quote in dialect.string_quotes),
        # Taking all that follows an unclosed quote also saves a scan to the end from each later one.
        rf"((?:[{re.escape(dialect.string_quotes + dialect.name_quotes)}]|/\*).*)",
        r"\b\d+\b",
    ]
    quotes = "".join(rf"\{7 + n}" for n in range(len(dialect.string_quotes)))
    unclosed = rf"\{7 + len(dialect.string_quotes)}"
    return "(?s)" + "|".join(alternatives), rf"\2\3\5{quotes}" + "\x01" + rf"\1{unclosed}" + "\x02" + rf"{quotes}\4\6"


def _probe(blanked: str) -> str:
    """A statement with a mark in place of each blank."""
    text = _BLANK_LIST.sub(rf"\g<1>{_MARK},'x{_MARK}',{_LIST_MARK})", blanked)
    for quote in "'\"":
        text = text.replace(quote + _BLANK + quote, f"{quote}x{_MARK}{quote}")
    return text.replace(_BLANK, _MARK).replace("\x01", "").replace("\x02", "")


def _shape_or_gap(text: str, dialect: Dialect) -> str | Gap:
    try:
        return shape(text, dialect)
    except NotUnderstoodError as error:
        return error.gap


class Shaper:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect
        self._known: dict[str, str | None] = {}
        self._characters = 0

    def shapes(self, texts: list[str]) -> list[str | Gap]:
        """What `shape` gives for each text, or the gap that it raises."""
        try:
            batch = pa.array(texts, pa.large_string())
        except UnicodeEncodeError:  # half a surrogate pair
            return [_shape_or_gap(text, self._dialect) for text in texts]
        blanked = pc.replace_substring_regex(batch, *_blanking(self._dialect)).to_pylist()
        needs_exact = pc.match_substring_regex(batch, _needs_exact(self._dialect)).to_pylist()
        return [
            (None if exact or len(text) > MAX_TEXT_LENGTH else self._shape_of_blanked(key))
            or _shape_or_gap(text, self._dialect)
            for text, key, exact in zip(texts, blanked, needs_exact, strict=True)
        ]

    def _shape_of_blanked(self, key: str) -> str | None:
        if key not in self._known:
            if self._characters > _MAX_REMEMBERED_CHARACTERS:
                self._known, self._characters = {}, 0
            result = _shape_or_gap(_probe(key), self._dialect)
            self._known[key] = None if isinstance(result, Gap) or _MARK in result or _LIST_MARK in result else result
            self._characters += 2 * len(key)
        return self._known[key]
