"""Shapes for many statements at once.

RE2 blanks the literals and comments of a whole batch. The exact shaper, which is twenty times slower, then runs once
for each distinct blanked text. If a blank shows in the result, that literal mattered, and the real text is shaped.
"""

from __future__ import annotations

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.dialects import Dialect
from lineage_miner.model import Gap, NotUnderstoodError
from lineage_miner.sql.text.shape import MAX_TEXT_LENGTH, shape
from lineage_miner.sql.text.tokens import name_patterns, quoted_pattern

_MAX_REMEMBERED_CHARACTERS = 100_000_000
_BLANK = "\x01\x02"
_MARK = "8642097531"
# What RE2 cannot lex as the exact shaper does, or where the shaper looks at a literal's value.
_NEEDS_EXACT = (
    r"(?i)[\x01\x02]|\$[^\s$]*\$|\b(?:e|r|rb|br)['\"]|\"\"\"|/\*!|/\*(?:[^*]|\*+[^*/])*/\*|@\S*(?:--|//|/\*)|set_config"
)


@cache
def _blanking(dialect: Dialect) -> tuple[str, str]:
    """A pattern, and a replacement that keeps names whole and keeps the delimiters of strings and comments."""
    strings = [f"({q}){quoted_pattern(q, dialect.backslash_escapes)}{q}" for q in dialect.string_quotes]
    constant = rf"(?:\d+|'{quoted_pattern(chr(39), dialect.backslash_escapes)}')"
    comments = "|".join(
        r"--[ \t]" if (m, dialect.name) == ("--", "mysql") else re.escape(m) for m in dialect.line_comments
    )
    kept = "|".join([*name_patterns(dialect), r"\b[bB][yY][\s\w,.]*", r"\$\d+"])
    alternatives = [
        f"({kept})",
        rf"({comments})[^\n\r]*",
        r"(/\*).*?(\*/)",
        rf"(\b[iI][nN]\s*\()\s*{constant}(?:\s*,\s*{constant})*\s*(\))",
        *strings,
        r"\b\d+(?:\.\d+)?\b",
    ]
    quotes = "".join(rf"\{7 + n}" for n in range(len(strings)))
    return "(?s)" + "|".join(alternatives), rf"\2\3\5{quotes}" + "\x01" + r"\1" + "\x02" + rf"{quotes}\4\6"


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
        batch = pa.array(texts, pa.large_string())
        blanked = pc.replace_substring_regex(batch, *_blanking(self._dialect)).to_pylist()
        pattern = _NEEDS_EXACT + ("|'''" if self._dialect.name == "bigquery" else "")
        needs_exact = pc.match_substring_regex(batch, pattern).to_pylist()
        return [
            (None if exact or len(text) > MAX_TEXT_LENGTH else self._shape_of_blanked(key))
            or _shape_or_gap(text, self._dialect)
            for text, key, exact in zip(texts, blanked, needs_exact, strict=True)
        ]

    def _shape_of_blanked(self, key: str) -> str | None:
        if key not in self._known:
            if self._characters > _MAX_REMEMBERED_CHARACTERS:
                self._known, self._characters = {}, 0
            probe = key.replace(f"'{_BLANK}'", f"'x{_MARK}'").replace(f'"{_BLANK}"', f'"x{_MARK}"')
            result = _shape_or_gap(probe.replace(_BLANK, _MARK).replace("\x01", "").replace("\x02", ""), self._dialect)
            self._known[key] = result if isinstance(result, str) and _MARK not in result else None
            self._characters += 2 * len(key)
        return self._known[key]
