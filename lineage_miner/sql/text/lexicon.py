"""How each dialect spells its words, numbers, quotes and comments, as patterns."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from lineage_miner.dialects import Dialect

CURLY_QUOTES = "\u2018\u2019"
"""ClickHouse takes them for quotes. Elsewhere the statement fails, but is logged all the same."""
STAGE_NAME = r'@(?:"[^"]*"|[\w$.%~])+'
_DOLLAR_STRING = r"\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"


def quoted_pattern(quote: str, backslashes: bool) -> str:
    """What stands between a pair of quotes."""
    return (
        rf"[^{quote}\\]*(?:(?:\\.|{quote}{quote})[^{quote}\\]*)*"
        if backslashes
        else (rf"[^{quote}]*(?:{quote}{quote}[^{quote}]*)*")
    )


def name_patterns(dialect: Dialect) -> list[str]:
    escapes = dialect.name in ("bigquery", "clickhouse")
    return [
        r"\[[^\]]*(?:\]\][^\]]*)*\]" if quote == "[" else quote + quoted_pattern(quote, escapes) + quote
        for quote in dialect.name_quotes
    ]


def has_dollar_quotes(dialect: Dialect) -> bool:
    """Some dialects have them only for the bodies of functions."""
    return dialect.dollar_quotes or dialect.name in ("databricks", "spark", "trino", "athena")


def has_stages(dialect: Dialect) -> bool:
    return dialect.name in ("snowflake", "ansi")


def _string_patterns(dialect: Dialect) -> Iterator[str]:
    yield f"{CURLY_QUOTES[0]}[^{CURLY_QUOTES[1]}]*{CURLY_QUOTES[1]}"
    if dialect.name == "bigquery":
        yield from (rf"[rRbB]{{0,2}}{q * 3}(?:\\.|[^\\])*?{q * 3}" for q in "'\"")
        yield from (rf"[rRbB]{{0,2}}{q}(?!{q}{q})[^{q}\\]*(?:\\.[^{q}\\]*)*{q}" for q in "'\"")
        return
    if dialect.name in ("spark", "databricks"):
        yield from (rf"[rR]{q}[^{q}]*{q}" for q in "'\"")
    yield rf"[eE]'{quoted_pattern(chr(39), True)}'(?!')"
    for q in dialect.string_quotes:
        yield rf"(?:[nNxXbB]|[uU]&|_[a-z0-9]+)?{q}{quoted_pattern(q, dialect.backslash_escapes)}{q}(?!{q})"
    if has_dollar_quotes(dialect):
        yield _DOLLAR_STRING


def _spacing(dialect: Dialect) -> str:
    """White space, and the comments whose end is plain to see."""
    marks = [r"--(?=\s|$)" if (m, dialect.name) == ("--", "mysql") else re.escape(m) for m in dialect.line_comments]
    opening = r"/\*(?!!)" if dialect.name == "mysql" else r"/\*"
    inside = r"[^*/]*(?:(?:/(?!\*)|\*(?!/))[^*/]*)*" if dialect.nested_comments else ".*?"
    return rf"\s*(?:(?:(?:{'|'.join(marks)})[^\n\r]*|{opening}{inside}\*/)\s*)*"


def _kinds(dialect: Dialect) -> dict[str, str]:
    unclosed = [re.escape(quote) for quote in dialect.string_quotes + dialect.name_quotes]
    unclosed += [CURLY_QUOTES[0]] if dialect.name == "bigquery" else [CURLY_QUOTES[0], "[eE]'"]
    if has_dollar_quotes(dialect):
        unclosed.append(r"\$(?:[^\W\d]\w*)?\$")
    word = {
        "bigquery": r"[^\W\d]\w{0,62}(?:-\w{1,62}){1,15}(?=\.[^\W\d]|\.`)|@{0,2}\w+",  # my-project-1.d.t
        "tsql": r"[@#$]{0,2}\w[\w$#@]*",
        "redshift": r"[#$]?\w[\w$]*",
        "mysql": r"@{0,2}\w[\w$]*",
    }.get(dialect.name, r"\$?\w[\w$]*")
    suffix = r"(?:[lLsSyYdDfF]|[bB][dD])?" if dialect.name in ("spark", "databricks") else ""
    money = r"\$?" if dialect.name == "tsql" else ""
    digits = r"\d+(?:_\d+)*"
    decimal = rf"(?:{money}{digits}(?:\.(?:{digits})?)?|(?<![\w)\]`\"])\.{digits})(?:[eE][-+]?\d+)?{suffix}"
    return {
        "block": r"/\*.*",
        "string": "|".join(_string_patterns(dialect)),
        "quoted": "|".join(name_patterns(dialect)),
        "number": rf"(?:0[xX][\da-fA-F_]+|0[bBoO][0-7_]+|{decimal})(?!\w)",
        "unclosed": rf"(?:{'|'.join(unclosed)}).*",
        "word": word,
        "stage": rf"{STAGE_NAME}(?:/(?!\*\s)[^\s,;()'\"]*)?" if has_stages(dialect) else "(?!)",
        "symbol": r"::|:=|=>|->>?|\|[|>]|<=>|[<>!]=|<>|\S",
    }


class Lexicon(NamedTuple):
    """Both match one token with the space and comments before it, or those at the end of the text."""

    pieces: re.Pattern[str]
    """It takes a dollar quote with a tag, or a comment that it cannot step over, to run to the end."""
    named: re.Pattern[str]
    """It has a group for each kind of token."""


@cache
def lexicon(dialect: Dialect) -> Lexicon:
    kinds, spacing = _kinds(dialect), _spacing(dialect)
    # Most tokens could be nothing else, and so need not be tried against all the other kinds.
    plain = r"[(),]|\.(?!\d)|\s*[a-zA-Z][a-zA-Z0-9_]*(?=[\s,.()])|\s*[(),*+?]"
    groups = "|".join(f"(?P<{kind}>{body})" for kind, body in kinds.items())
    # With any group, `findall` would give groups and not pieces.
    anything = "|".join(kinds.values()).replace(_DOLLAR_STRING, r"\$\$.*?\$\$")
    return Lexicon(
        re.compile(rf"{plain}|{spacing}(?:{anything}|\Z)", re.DOTALL),
        re.compile(rf"{spacing}(?:{groups}|\Z)", re.DOTALL),
    )
