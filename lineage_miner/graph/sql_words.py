"""A masked statement as words, without what may differ between two spellings of it."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from itertools import pairwise

_WORD = re.compile(r"(?:[^\W\d][\w$]*\.)*(?:\w[\w$]*|\*)|\S")
_TIGHT = re.compile(r" (?=[),.:])|(?<=[(.:]) |(?<=[<>!|]) (?=[=>|])|(?<=\w) (?=\()|(?<=') (?=\?)|(?<=\?) (?=')")
_BEFORE_A_TABLE = ("from", "join", "using", "update", "into")
_CHOOSE_ROWS = set(
    "left right full cross anti semi distinct union all except minus intersect limit top fetch offset sample "
    "tablesample asc desc".split()
)
_KEYWORDS = _CHOOSE_ROWS | set(
    "and asof at before changes connect else end final for group having inner join lateral match_recognize natural "
    "on or order outer pivot prewhere qualify returning select set then timestamp unpivot using version when where "
    "window with".split()
)


def _names(text: str) -> list[tuple[str, str]]:
    """Each word, after the name that qualifies it."""
    words = (word.split(".") if word != "." else [word] for word in _WORD.findall(re.sub(r'["`]', "", text.lower())))
    return [("".join(parts[-2:-1]), parts[-1]) for parts in words if parts != ["as"]]


def bare_words(text: str) -> list[str]:
    """In one case, with no quotes and no aliases of tables. A column keeps its table only if another has it too.

    >>> " ".join(bare_words('SELECT o."id", o.k - r.k FROM prod.raw.orders AS o, rates r'))
    'select id , orders.k - rates.k from orders , rates'
    """
    names = [("", ""), ("", ""), *_names(text)]
    qualifiers = defaultdict(set)
    for (_, lead), (qualifier, word) in pairwise(names):
        if qualifier and lead not in _BEFORE_A_TABLE:
            qualifiers[word].add(qualifier)
    used, tables, seen, kept = set().union(*qualifiers.values()), dict[str, str](), Counter[str](), []
    for (_, lead), (_, table), (qualifier, word) in zip(names, names[1:], names[2:], strict=False):
        is_alias = (
            lead in (*_BEFORE_A_TABLE, ",") if word in used else lead in ("from", "join") and word not in _KEYWORDS
        )
        if is_alias and not qualifier and table.isidentifier() and word.isidentifier():
            seen[table] += 1
            tables.setdefault(word, table + "'" * (seen[table] - 1))
        else:
            kept.append((qualifier, word))
    return [
        f"{tables.get(q, q)}.{word}" if q in qualifiers[word] and len(qualifiers[word]) > 1 else word
        for q, word in kept
    ]


def joined(words: list[str]) -> str:
    return _TIGHT.sub("", " ".join(words))


def plainly(expression: str) -> str:
    """With no qualifier at all, since an expression alone does not tell what they stand for.

    >>> plainly("ROUND( o.amount*r.rate ,? ) <> '?'")
    "round(amount * rate, ?) <> '?'"
    """
    return joined([word for _, word in _names(expression)])


def query_in(words: list[str]) -> list[str]:
    """Without the CREATE or INSERT around it, which tools add and change.

    >>> " ".join(query_in(bare_words("create table t__dbt_tmp as (select f(a) from s);")))
    'select f ( a ) from s'
    """
    is_wrapper = words[:1] in (["create"], ["insert"])
    query = words[next((i for i, word in enumerate(words) if word in ("select", "with") and is_wrapper), 0) :]
    while query and (query[-1] == ";" or (query[-1] == ")" and query.count(")") > query.count("("))):
        query.pop()
    return query


def choice_of_rows(words: list[str]) -> list[str]:
    """The keywords that decide which rows come out, and that leave no mark on any edge."""
    return [word for word in words if word in _CHOOSE_ROWS]


def told_apart(words: list[str]) -> list[str]:
    """The columns that need their table's name. Swapping two of them leaves no mark on any edge either."""
    return [word for word in words if "." in word[1:]]


def frame_of(words: list[str]) -> list[str]:
    """All but what its SELECTs list.

    >>> " ".join(frame_of(bare_words("with c as (select distinct a, (select 1) from s) select a from c where b")))
    'with c ( select distinct from s ) select from c where b'
    """
    frame, depth, listing_at = [], 0, None
    for before, word in zip(["", *words], words, strict=False):
        depth += (word == "(") - (word == ")")
        if listing_at is not None and (depth < listing_at or (depth == listing_at and word in ("from", "union"))):
            listing_at = None
        if listing_at is None or (before == "select" and depth == listing_at and word in _CHOOSE_ROWS):
            frame.append(word)
        if listing_at is None and word == "select":
            listing_at = depth
    return frame
