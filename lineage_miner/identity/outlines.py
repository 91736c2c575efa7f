"""Cuts the code out of many statements at once, which leaves few distinct texts to read comments from."""

from __future__ import annotations

import re
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.identity.comments import BACKSLASH_ESCAPES, NESTED_COMMENTS, line_marks

_FILLER = r"[; \t\r\n]"
_MAY_END_IN_COMMENT = rf"(?:\*/|--[^\n]*){_FILLER}*$"


def outlines(texts: pa.Array, dialect: str) -> pa.Array:
    """For each text, the bytes of one with the same outer comments.

    The patterns know only what can be read in one way with no look around. A text with anything else stays whole.

    >>> outlines(pa.array(["/* a */ select '-- b' /* c */ from t -- d"]), "ansi").to_pylist()
    [b'/* a */ x -- d']
    """
    texts = texts.cast(pa.large_binary() if pa.types.is_large_string(texts.type) else pa.binary())
    code, nothing = (pa.scalar(text, texts.type) for text in (b"x", b""))
    comment = _comment(dialect, ("--",))
    [leading] = pc.extract_regex(texts, rf"^(?P<leading>(?:{_FILLER}|{comment})*)[A-Za-z(]").flatten()
    has_trailing = pc.match_substring_regex(texts, _MAY_END_IN_COMMENT)
    rest = pc.replace_substring_regex(texts.filter(has_trailing), _through_last_code(dialect), "")
    only_comments = pc.match_substring_regex(rest, rf"^(?:{_FILLER}|{comment})*(?:--[^\n\r]*)?$")
    trailing = pc.replace_with_mask(pa.repeat(nothing, len(texts)), has_trailing, pc.if_else(only_comments, rest, None))
    return pc.coalesce(pc.binary_join_element_wise(leading, trailing, code), texts)


def _comment(dialect: str, marks: tuple[str, ...]) -> str:
    inside = r"[^*/]|/+[^*/]" if dialect in NESTED_COMMENTS else "[^*]"
    return rf"(?:{'|'.join(marks)})[^\n\r]*[\n\r]|/\*(?:{inside}|\*+[^*/])*\*+/"


@cache
def _through_last_code(dialect: str) -> str:
    special = re.escape("'\"`$/-" + "#" * ("#" in line_marks(dialect)) + "[]" * (dialect == "tsql"))
    plain = f"[^{special}]"
    code = [rf"[^{special}\x00-\x20;\x7f-\xff]", rf"-{plain}", rf"/[^{special}*]", r"\$\d"]
    for quote in "'\"`":
        escapes_quote = quote == "'" and dialect in BACKSLASH_ESCAPES and dialect not in ("spark", "databricks")
        inside = rf"(?:[^{quote}\\]|\\{'.' if escapes_quote else f'[^{quote}]'})"
        code += [f"{quote}{inside}+{quote}", quote * 2 + (plain if dialect == "bigquery" else "")]
    if dialect == "tsql":
        code.append(r"\[(?:[^\]]|\]\])*\]")
    return rf"(?s)^(?:{plain}|{_comment(dialect, line_marks(dialect))}|{'|'.join(code)})*(?:{'|'.join(code)})"
