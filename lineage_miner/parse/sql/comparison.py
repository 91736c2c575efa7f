"""Reads and compares masked statements, leaving aside what may differ between two spellings of one statement."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from difflib import SequenceMatcher
from itertools import groupby, pairwise

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import STAR
from lineage_miner.parse.sql.text.lexer import (
    BEFORE_TABLE,
    Token,
    find,
    render,
    split,
    string_value,
    tokenize,
    unquoted,
)

_Difference = tuple[slice, slice]

_ANY_DIALECT = DIALECTS["ansi"]
_QUOTE = Token("symbol", "'", "'", True)
_TIGHT = re.compile(r" (?=[),.:])|(?<=[(.:]) |(?<=[<>!|]) (?=[=>|])|(?<=\w) (?=\()")
_DIGITS_IN_A_NAME = re.compile(r"(?<![@$\d])\d+")
_SHOWN_WORD = re.compile(r"\s*(?:\w+|\S)")
_CONTEXT = 5
_MOST_WORDS_ALIGNED = 1000
"""Aligning takes quadratic time. A longer stretch between the first and last difference counts as one."""
_STATED_READ = "-- stated: read"
_FIRST_BUILD = "create table if not exists".split()
_WRITES = frozenset("into insert update delete merge create call execute copy".split())
_BEFORE_A_TABLE = ("from", "join", "using", "update", "into")
_ALSO_BEFORE_A_TABLE = (("identifier", "("), ("swap", "with"), ("rename", "to"))
_CHOOSE_ROWS = set(
    "left right full cross anti semi distinct union all except minus intersect limit top fetch offset sample "
    "tablesample asc desc".split()
)
_KEYWORDS = _CHOOSE_ROWS | set(
    "and asof at before changes connect else end final for group having inner join lateral match_recognize natural "
    "on or order outer pivot prewhere qualify returning select set then timestamp unpivot using version when where "
    "window with".split()
)
_ARRANGE = {*"( ) , ; select from with where and inner outer by".split()}
_OPERATES = _KEYWORDS | set("not in is null true false like ilike between case exists over partition".split())


def tokens_of(text: str) -> list[Token]:
    """The tokens of a masked statement or expression of any dialect, in lower case. A dotted name is one `name`.

    >>> [token.text for token in tokens_of('SELECT o.* FROM `d.s`."My Orders" o')]
    ['select', 'o.*', 'from', 'd.s.my orders', 'o']
    """
    tokens: list[Token] = []
    for token in _lexed(text.lower()):
        is_name = token.kind in ("word", "quoted")
        if (is_name or token.key == STAR) and len(tokens) > 1 and (tokens[-2].kind, tokens[-1].key) == ("name", "."):
            tokens[-2:] = [Token("name", f"{tokens[-2].text}.{unquoted(token)}", "", tokens[-2].spaced)]
        else:
            tokens.append(Token("name", unquoted(token), token.key, token.spaced) if is_name else token)
    return tokens


def _lexed(text: str) -> Iterator[Token]:
    """The tokens of a masked text, with those of the SQL that masking kept in strings, such as a procedure's body."""
    # Masking has removed the comments. What still looks like one is a path in a plan, or an engine's own lineage.
    waiting = tokenize(text.replace("--", "- - ").replace("/*", "/ *"), _ANY_DIALECT)[::-1]
    while waiting:
        token = waiting.pop()
        if token.kind == "string" and len(token.text.split(maxsplit=1)) > 1:
            waiting += [_QUOTE, *reversed(tokenize(string_value(token, _ANY_DIALECT), _ANY_DIALECT)), _QUOTE]
        else:
            yield token


def is_query(text: str) -> bool:
    """Whether a masked statement plainly writes nothing. It serves where the parser failed, and so left no effects.

    >>> is_query('(select "update" from t where (('), is_query("select a into u from t"), is_query("select 1; drop t")
    (True, False, False)
    """
    keys = [token.key for token in tokens_of(text)]
    is_read = text.startswith(_STATED_READ) or next((key for key in keys if key != "("), "") in ("select", "with")
    return is_read and _WRITES.isdisjoint(keys) and ";" not in keys[:-1]


def _names(text: str) -> list[tuple[str, str]]:
    """Each word, after the name that qualifies it."""
    words = (_parts(token) for token in tokens_of(text) if token.key != "as")
    return [("".join(parts[-2:-1]), parts[-1]) for parts in words]


def _parts(token: Token) -> list[str]:
    if token.kind == "stage":
        name, slash, path = token.text[1:].replace('"', "").partition("/")
        return [f"@{name.rpartition('.')[2]}{slash}{path}"]
    return token.text.split(".") if token.kind == "name" else [token.text]


def bare_words(text: str) -> list[str]:
    """A statement's words in lower case, with no quotes and no aliases of tables.

    A column keeps its table only if another table has that column too.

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
    """An expression without its qualifiers, since it alone does not tell what they stand for.

    >>> plainly("ROUND( o.amount*r.rate ,? ) <> '?'")
    "round(amount * rate, ?) <> '?'"
    """
    return joined([word for _, word in _names(expression)])


def query_in(words: list[str]) -> list[str]:
    """A query's words without the CREATE or INSERT around it, which tools add and change.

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


def operations(words: list[str]) -> list[str]:
    """What a statement does, whatever its order and however it is cut into subqueries: no names, and no brackets.

    >>> operations(bare_words("with c as (select * from s) select f(a) from c left outer join u on a = b group by 1"))
    ['=', 'f', 'group', 'join', 'left', 'on']
    """
    return sorted(
        word
        for before, word, after, inside in zip(
            ["", *words], words, [*words[1:], ""], [*words[2:], "", ""], strict=False
        )
        if word not in _ARRANGE and not word.isdecimal() and not (word == STAR and before in ("select", ","))
        if word in _OPERATES or not word[0].isidentifier() or (after == "(" and inside not in ("select", "with"))
    )


def conjuncts(condition: str) -> list[str]:
    """The parts of a condition whose order does not matter.

    >>> conjuncts("b = ? AND a < ?"), conjuncts("b or c and a")
    (['a < ?', 'b = ?'], ['b or c and a'])
    """
    tokens = tokenize(plainly(condition), _ANY_DIALECT)
    parts = split(tokens, "and") if find(tokens, "or", "between") is None else [tokens]
    return sorted(map(render, parts))


def told_apart(words: list[str]) -> list[str]:
    """The columns that need their table's name. Swapping two of them leaves no mark on any edge either."""
    return [word for word in words if "." in word[1:] and word[0].isidentifier()]


def frame_of(words: list[str]) -> list[str]:
    """A statement's words without what its SELECTs list.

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


def differ_only_in_digits(before: str, after: str) -> bool:
    """Whether only the digits in names differ, as when a job names its tables after the day or the run.

    >>> differ_only_in_digits("from t_0301 group by 1", "from t_0302 group by 1")
    True
    >>> differ_only_in_digits("from t group by 1", "from t group by 2")
    False
    """
    return _without_digits(before) == _without_digits(after)


def _without_digits(text: str) -> list[str]:
    return [t.text if t.kind == "number" else _DIGITS_IN_A_NAME.sub("0", t.text) for t in _lexed(text)]


def fill_alike(before: str, after: str, asset: str) -> bool:
    """Whether two texts fill a table in one way, but for the names of tables that only one of them has.

    Statements that cannot bear on the table are left out, and a first build is compared by its query.

    >>> fill_alike("insert into t select a from tmp_xq join u", "insert into t select a from tmp_kp join u", "t")
    True
    >>> fill_alike("insert into t select a from s left join u", "insert into t select a from u left join s", "t")
    False
    >>> fill_alike("create table if not exists t as select a from s", "insert into t (a) select a from s", "t")
    True
    """
    whole = [bare_words(text) for text in (before, after)]
    old, new = (_leading_to(asset.rpartition(".")[2].lower(), words) for words in whole)
    if (old[:5] == _FIRST_BUILD) != (new[:5] == _FIRST_BUILD) and ";" not in (*old[:-1], *new[:-1]):
        old, new = query_in(old), query_in(new)
    return whole[0] != whole[1] and _differ_only_in_table_names(old, new)


def _leading_to(table: str, words: list[str]) -> list[str]:
    """The words of some statements, without those that write a table which is read by none that bears on this one."""
    statements = [list(group) for is_end, group in groupby(words, ";".__eq__) if not is_end]
    if table not in map(_written_by, statements):
        return words
    wanted: set[str | None] = {table, None}
    kept: list[str] = []
    for statement in reversed(statements):
        if _written_by(statement) in wanted:
            wanted.update(word.rpartition(".")[2] for word in statement)
            kept = [*statement, ";", *kept]
    return kept


def _written_by(statement: list[str]) -> str | None:
    is_write = statement[:2] in (["insert", "into"], ["delete", "from"], ["merge", "into"])
    return "".join(statement[2:3]).rpartition(".")[2] if is_write else None


def _differ_only_in_table_names(old: list[str], new: list[str]) -> bool:
    if len(old) != len(new):
        return False
    old_tables, new_tables = _tables_among(old) - {*new}, _tables_among(new) - {*old}
    pairs = {(was.partition("."), now.partition(".")) for was, now in zip(old, new, strict=True) if was != now}
    return all(
        ("".join(was) in old_tables and "".join(now) in new_tables)
        or (was[0] in old_tables and now[0] in new_tables and was[1:] == now[1:])
        for was, now in pairs
    )


def _tables_among(words: list[str]) -> set[str]:
    return {
        word
        for first, lead, word in zip(["", "", *words], ["", *words], words, strict=False)
        if lead in BEFORE_TABLE or lead in ("using", "stage") or (first, lead) in _ALSO_BEFORE_A_TABLE
    }


def only_adds(before: str, after: str, columns: Collection[str]) -> bool:
    """Whether all that is new in the second are items of a list, each of which ends with one of these columns.

    >>> only_adds("select a from t", "select a, x + y as b from t", ["b"])
    True
    >>> only_adds("select a from t", "select a, b from t where b", ["b"])
    False
    """
    old, new = ([unquoted(token) for token in _lexed(text.lower())] for text in (before, after))
    names = {column.lower() for column in columns}

    def is_item(words: list[str]) -> bool:
        bare = [word for word in words if word not in (",", "[", "]")]
        return "," in (words[0], words[-1]) and bool(bare) and bare[-1] in names

    return all(not old[was] and is_item(new[now]) for was, now in _differences(old, new))


def excerpts(before: str, after: str) -> tuple[str, str]:
    """The parts of two texts that differ, each with a few words around it."""
    old, new = _SHOWN_WORD.findall(before), _SHOWN_WORD.findall(after)
    differences = _differences(old, new) or [(slice(0, len(old)), slice(0, len(new)))]
    return _excerpt(old, [was for was, _ in differences]), _excerpt(new, [now for _, now in differences])


def _excerpt(words: list[str], parts: list[slice]) -> str:
    shown = {index for part in parts for index in range(part.start - _CONTEXT, part.stop + _CONTEXT)}
    kept = (word if i in shown else " …" if i == 0 or i - 1 in shown else "" for i, word in enumerate(words))
    return "".join(kept).strip()


def _alike(old: list[str], new: list[str]) -> int:
    """How many words both start with."""
    pairs = enumerate(zip(old, new, strict=False))
    return next((index for index, (was, now) in pairs if was != now), min(len(old), len(new)))


def _differences(old: list[str], new: list[str]) -> list[_Difference]:
    head = _alike(old, new)
    tail = _alike(old[head:][::-1], new[head:][::-1])
    was, now = slice(head, len(old) - tail), slice(head, len(new) - tail)
    if max(len(old[was]), len(new[now])) > _MOST_WORDS_ALIGNED:
        return [(was, now)]
    steps = SequenceMatcher(None, old[was], new[now], autojunk=False).get_opcodes()
    return [(slice(head + a, head + b), slice(head + c, head + d)) for step, a, b, c, d in steps if step != "equal"]
