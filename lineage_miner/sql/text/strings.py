"""String literals to what they hold, and back."""

from __future__ import annotations

import re

from lineage_miner.dialects import Dialect
from lineage_miner.sql.text.lexicon import CURLY_QUOTES
from lineage_miner.sql.text.tokens import Token

MASKED_STRING = "'?'"

_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|[0-3][0-7]{2}|.)"


def _unescaped(escape: str, dialect: Dialect) -> str:
    """A backslash and what follows it, or a doubled quote."""
    body = escape[1:]
    if len(body) > 1 and dialect.name != "mysql":
        code = int(body, 8) if body.isdigit() else int(body[1:], 16)
        return "\ufffd" if 0xD800 <= code <= 0xDFFF else chr(code)
    if dialect.name == "clickhouse" and body not in "ntr\\'\"`":  # so that patterns need no doubling
        return escape
    return _ESCAPES.get(body, body)


def string_value(token: Token, dialect: Dialect) -> str:
    """What a string literal holds."""
    text = token.text
    if text[0] == "$":
        width = text.index("$", 1) + 1
        return text[width:-width]
    if text[0] == CURLY_QUOTES[0]:
        return text[1:-1]
    quote = text[-1]
    prefix, _, _ = text.partition(quote)
    width = 3 if dialect.name == "bigquery" and text.startswith(quote * 3, len(prefix)) else 1
    body = text[len(prefix) + width : -width]
    if prefix.lower() in ("r", "rb", "br"):
        return body
    if dialect.backslash_escapes or prefix.lower() == "e":
        doubled = "" if width == 3 else f"|{quote}{quote}"
        return re.sub(_ESCAPE + doubled, lambda escape: _unescaped(escape[0], dialect), body, flags=re.DOTALL)
    return body.replace(quote * 2, quote)


def string_token(value: str, dialect: Dialect, spaced: bool = True) -> Token:
    body = value.replace("\\", "\\\\").replace("'", "\\'") if dialect.backslash_escapes else value.replace("'", "''")
    return Token("string", f"'{body}'", "", spaced)
