"""The comments that stand before or after a statement, which is where tools sign their work."""

from __future__ import annotations

import re
from functools import cache

# This package lies below `dialects`. A test holds these to what that module says.
BACKSLASH_ESCAPES = frozenset("bigquery clickhouse databricks mysql redshift snowflake spark spark_plan".split())
NESTED_COMMENTS = frozenset("clickhouse databricks postgres redshift spark spark_plan tsql".split())
DOUBLE_QUOTED_STRINGS = frozenset("bigquery databricks mysql spark spark_plan".split())
OTHER_LINE_COMMENTS = {"bigquery": ("#",), "clickhouse": ("#", "//"), "mysql": ("#",), "snowflake": ("//",)}

_BLOCK_MARK = re.compile(r"/\*|\*/")
_LINE_END = re.compile(r"[\n\r]|\Z")
_FILLER = re.compile(r"[\s;\ufeff]*")


def outer_comments(text: str, dialect: str) -> list[str]:
    """Their contents, in order.

    >>> outer_comments("/* a */ select '-- b' /* c */ from t -- d", "ansi")
    ['a', 'd']
    """
    leading, at = _run_of_comments(text, 0, dialect)
    end = text.rstrip("; \t\r\n")
    if not end.endswith("*/") and end.find("--", max(at, end.rfind("\n"))) < 0:
        return leading
    trailing: list[str] = []
    skip_code = _code(dialect).match
    while at < len(text):
        code_end = skip_code(text, at).end()  # type: ignore[union-attr]
        if code_end == at:  # a comment that is never closed
            return leading
        trailing, at = _run_of_comments(text, code_end, dialect)
    return leading + trailing


def _run_of_comments(text: str, at: int, dialect: str) -> tuple[list[str], int]:
    """The comments from a place on, and where code resumes."""
    comments = []
    marks = line_marks(dialect)
    while (at := _FILLER.match(text, at).end()) < len(text):  # type: ignore[union-attr]
        if text.startswith("/*", at):
            if (end := _block_end(text, at, dialect)) < 0:
                break
            comments.append(text[at + 2 : end].strip())
            at = end + 2
        elif text.startswith(marks, at):
            end = _LINE_END.search(text, at).start()  # type: ignore[union-attr]
            if text[at] == "-":
                comments.append(text[at + 2 : end].strip())
            at = end
        else:
            break
    return comments, at


def _block_end(text: str, start: int, dialect: str) -> int:
    end = text.find("*/", start + 2)
    if end < 0 or dialect not in NESTED_COMMENTS or text.find("/*", start + 2, end) < 0:
        return end
    depth = 0
    for mark in _BLOCK_MARK.finditer(text, start):
        depth += 1 if mark[0] == "/*" else -1
        if depth == 0:
            return mark.start()
    return -1


@cache
def line_marks(dialect: str) -> tuple[str, ...]:
    return ("--", *OTHER_LINE_COMMENTS.get(dialect, ()))


def _quoted(quote: str, backslashes: bool) -> str:
    """An unclosed quote runs to the end, so that no alternative ever fails and is tried again."""
    body = rf"[^{quote}\\]*(?:\\.?[^{quote}\\]*)*" if backslashes else f"[^{quote}]*"
    return f"{quote}{body}{quote}?"


@cache
def _code(dialect: str) -> re.Pattern[str]:
    """Matches up to the next comment."""
    escapes = dialect in BACKSLASH_ESCAPES
    parts = []
    if dialect == "bigquery":
        parts += [rf"{q * 3}(?:\\.?|[^\\])*?(?:{q * 3}|\Z)" for q in "'\""]
    if dialect in ("spark", "databricks"):
        parts += [r"(?<=\W[rR])" + _quoted(q, False) for q in "'\""]
    if dialect == "tsql":
        parts.append(r"\[[^\]]*(?:\]\][^\]]*)*\]?")
    parts += [
        r"(?<=\W[eE])" + _quoted("'", True),
        _quoted("'", escapes),
        _quoted('"', dialect in DOUBLE_QUOTED_STRINGS or dialect == "clickhouse"),
        _quoted("`", False),
        r"(?<![\w$])(\$(?:[^\W\d]\w{0,62})?\$).*?(?:\1|\Z)",
        rf"(?!/\*|{'|'.join(line_marks(dialect))}).",
    ]
    plain = r"""[^'"`$\[#/-]*"""
    return re.compile(f"{plain}(?:(?:{'|'.join(parts)}){plain})*", re.DOTALL)
