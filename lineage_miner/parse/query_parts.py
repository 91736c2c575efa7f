"""Which parts of a query an edit has changed: some items of its SELECTs, or the frame that decides its rows.

Comments, layout, letter case, needless qualifiers and the aliases of tables are no change. Literals are compared by
their digests.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from itertools import pairwise
from typing import NamedTuple

from lineage_miner.core.dialects import Dialect
from lineage_miner.parse.digests import NOT_KNOWN, TYPE, Digested
from lineage_miner.parse.sql.text.lexer import CLOSING, OPENING, Token, closing, key_at, render, tokenize, unquoted
from lineage_miner.parse.sql.text.places import places_in, tokens_with_code
from lineage_miner.parse.sql.types import type_name

_SETS = frozenset("union intersect except minus".split())
_CLAUSES = _SETS | frozenset("from where prewhere group having qualify window order limit offset fetch into ;".split())
_NO_ALIASES = _CLAUSES | frozenset(
    "join inner left right full cross natural asof semi anti lateral on using tablesample sample pivot unpivot for at "
    "before final match_recognize end null true false as".split()
)
_WANT_AN_OPERAND = frozenset(
    "and or not is like ilike in between then else when case zone collate over interval".split()
)
_NOISE = frozenset(("as", "inner", "outer", "asc", ";"))
_LISTS_COLUMNS = re.compile(r"\) as \(|\) in \( select|\) as \w+ \(")
_SYNONYMS = {"!=": "<>"}
_MAKE_ROWS = (
    "unnest", "explode", "posexplode", "inline", "stack", "generate_s", "arrayjoin", "regexp_split_to_table",
    "regexp_matches", "string_to_table", "json_array_elements", "jsonb_array_elements", "json_each", "jsonb_each",
    "json_object_keys", "jsonb_object_keys", "jsonb_path_query",
)  # fmt: skip


class Word(NamedTuple):
    text: str
    table: str = ""
    """What qualifies it."""
    digest: str = ""


class Item(NamedTuple):
    """An entry of a SELECT's list. It stands in the tokens from `start` to `end`, and its alias follows."""

    select: int
    value: tuple[Word, ...]
    name: str | None
    start: int
    end: int
    is_aliased: bool = False

    @property
    def star(self) -> Word | None:
        """Its `*`, if it is one."""
        return self.value[0] if self.value[0].text == "*" else None

    @property
    def makes_rows(self) -> bool:
        return any(a.text.startswith(_MAKE_ROWS) and b.text == "(" for a, b in pairwise(self.value))


@dataclass
class _Select:
    depth: int
    outer: _Select | None
    number: int
    is_in_an_item: bool
    clause: str = "select"
    starts: list[int] = field(default_factory=list)
    """Of its items, and then where one more would start."""
    tables: dict[str, str] = field(default_factory=dict)

    def table(self, alias: str) -> str:
        return self.tables.get(alias) or (self.outer.table(alias) if self.outer else alias)


class Query:
    """A query's frame and items."""

    def __init__(self, digested: Digested) -> None:
        self.digested, self._dialect = digested, digested.dialect
        self.tokens = tokens_with_code(digested.shape, digested.dialect)
        places, entries = places_in(self.tokens), digested.entries
        is_aligned = len(places) == len(entries)
        self._digests = {place.start: entry for place, entry in zip(places, entries, strict=False) if is_aligned}
        self._left_out: set[int] = set()
        self._in: list[_Select] = []
        self._ordinals: set[int] = set()
        selects = self._find_selects()
        self.items = [item for select in selects if not select.is_in_an_item for item in self._items_of(select)]
        least = min((select.depth for select in selects), default=0)
        self.outermost = {select.number for select in selects if select.depth == least}
        listed = {n for select in selects for n in range(select.starts[0], select.starts[-1] - 1)}
        self.frame = self._words(n for n in range(len(self.tokens)) if n not in listed)
        self.frame += tuple(Word("", digest=entry) for entry in entries if not is_aligned)

    def name_at(self, index: int) -> str | None:
        return _name(self.tokens[index], self._dialect) if 0 <= index < len(self.tokens) else None

    @property
    def names(self) -> dict[str, Token]:
        return {name: token for token in self.tokens if (name := _name(token, self._dialect))}

    @property
    def ctes(self) -> list[str]:
        keys = ["", *(token.key for token in self.tokens), "", ""]
        are_named = (n for n in range(len(self.tokens)) if keys[n] in ("with", "recursive", ","))
        return [self.name_at(n) or "" for n in are_named if keys[n + 2 : n + 4] == ["as", "("]]

    @property
    def pairs_by_position(self) -> bool:
        """Whether the order of some items matters, as in a UNION, or where a CTE lists its columns."""
        keys = " ".join(token.key or "_" for token in self.tokens)
        return not _SETS.isdisjoint(keys.split()) or bool(_LISTS_COLUMNS.search(keys))

    def _find_selects(self) -> list[_Select]:
        tokens, depth, selects = self.tokens, 0, list[_Select]()
        current = outermost = _Select(-1, None, -1, False, "")
        for index, token in enumerate(tokens):
            key = "" if key_at(tokens, index - 1) in (".", "as") and token.kind == "word" else token.key
            depth -= key in CLOSING
            while current.depth > depth or (key == "select" and current.depth == depth):
                current = self._ended(current, index) or outermost
            if key == "select":
                is_in_an_item = current.is_in_an_item or current.clause == "select"
                current = _Select(depth, current, sum(not each.is_in_an_item for each in selects), is_in_an_item)
                current.starts.append(self._first_item(index + 1))
                selects.append(current)
            elif current.depth == depth and index >= current.starts[0]:
                self._follow(current, index, key)
            self._in.append(current)
            depth += key in OPENING
        while current is not outermost:
            current = self._ended(current, len(tokens)) or outermost
        return selects

    @staticmethod
    def _ended(select: _Select, index: int) -> _Select | None:
        select.starts += [index + 1] * (select.clause == "select")
        return select.outer

    def _first_item(self, index: int) -> int:
        index += key_at(self.tokens, index) in ("distinct", "all")
        if key_at(self.tokens, index) in ("on", "top"):
            is_bracketed = key_at(self.tokens, index + 1) == "("
            return closing(self.tokens, index + 1) + 1 if is_bracketed else index + 2
        return index

    def _follow(self, select: _Select, index: int, key: str) -> None:
        """Take in a token that stands directly in a SELECT."""
        before = key_at(self.tokens, index - 1)
        is_clause = key in _CLAUSES and (before, key) not in (
            ("distinct", "from"),
            ("within", "group"),
            ("*", "except"),
        )
        if select.clause == "select" and (is_clause or key == ","):
            select.starts.append(index + 1)
        if is_clause:
            select.clause = key
        if select.clause == "from" and (is_clause or key in ("join", ",")):
            self._take_table(select, index + 1)
        is_whole = key_at(self.tokens, index + 1) in (",", ")", "asc", "desc", "nulls", *_CLAUSES)
        if select.clause in ("group", "order") and before in ("by", ",") and self.tokens[index].text.isdecimal():
            self._ordinals.update([index] * (is_whole or index + 1 == len(self.tokens)))

    def _take_table(self, select: _Select, start: int) -> None:
        """Note what a table's alias stands for, and leave the alias out."""
        end = closing(self.tokens, start) if key_at(self.tokens, start) == "(" else start
        while key_at(self.tokens, end + 1) == ".":
            end += 2
        name, at = self.name_at(end) or "(", end + 1 + (key_at(self.tokens, end + 1) == "as")
        alias = self.name_at(at) if key_at(self.tokens, at) not in _NO_ALIASES and name != "lateral" else None
        taken, outer = set[str](), select
        while outer.outer:
            taken, outer = taken | {*outer.tables.values()}, outer.outer
        select.tables[alias or name] = next(
            each for n in range(len(taken) + 1) if (each := name + "'" * n) not in taken
        )
        self._left_out.update([at] * bool(alias))

    def _items_of(self, select: _Select) -> Iterator[Item]:
        for start, after in pairwise(select.starts):
            end, last = after - 1, after - 2
            name = self.name_at(last) if key_at(self.tokens, last) not in _NO_ALIASES else None
            before = self.tokens[last - 1] if last > start else None
            is_aliased = bool(name and before and _ends_a_value(before))
            if is_aliased:
                end = last - (key_at(self.tokens, last - 1) == "as")
            elif not all(self.name_at(n) or self.tokens[n].key == "." for n in range(start, end)):
                name = None
            if value := self._words(range(start, end)):
                yield Item(select.number, value, name, start, end, is_aliased)

    def _words(self, indexes: Iterable[int]) -> tuple[Word, ...]:
        words: list[Word] = []
        for index in (n for n in indexes if n not in self._left_out and self.tokens[n].key not in _NOISE):
            token = self.tokens[index]
            text = self.name_at(index) or _SYNONYMS.get(token.key, token.text)
            if index in self._ordinals and (item := self._item_numbered(self._in[index], int(token.text))):
                words += item.value
            elif len(words) > 1 and words[-1].text == "." and self.name_at(index - 2):
                table = ".".join(filter(None, (words[-2].table, words[-2].text)))
                words[-2:] = [
                    Word(text, self._in[index].table(table) if key_at(self.tokens, index + 1) != "." else table)
                ]
            else:
                words.append(Word(text, digest=self._digests.get(index, "")))
        return tuple(words)

    def _item_numbered(self, select: _Select, number: int) -> Item | None:
        items = list(self._items_of(select))[:number]
        return items[-1] if len(items) == number > 0 and all(item.value[-1].text != "*" for item in items) else None

    def text_of(self, item: Item) -> str:
        return render(self.tokens[item.start : item.end])

    def expression_at(self, number: int) -> str:
        """The masked expression around the literal that is the frame's word of this number."""
        digest = self.frame[number].digest
        sites = zip(self.digested.sites, self.digested.entries, strict=True)
        return next((site.expression for site, entry in sites if entry == digest), "the statement")

    def marked(self, marks: Mapping[Item, str]) -> str:
        """The query in which some items also depend on other values, so that its lineage tells where they lead."""
        texts = [" " * token.spaced + token.text for token in self.tokens]
        for item, column in marks.items():
            alias = "" if item.is_aliased or not item.name else f" as {self.tokens[item.end - 1].text}"
            texts[item.start] = f" coalesce({texts[item.start]}"
            texts[item.end - 1] += f", {column}){alias} "
        return "".join(texts)


def _name(token: Token, dialect: Dialect) -> str | None:
    return dialect.column_name(unquoted(token), token.kind == "quoted") if token.kind in ("word", "quoted") else None


def _ends_a_value(token: Token) -> bool:
    return token.key in CLOSING or token.key == "?" or (token.kind != "symbol" and token.key not in _WANT_AN_OPERAND)


class Edit:
    """How one query differs from another."""

    def __init__(self, old: Query, new: Query) -> None:
        self.old, self.new = old, new
        words = [word for each in (old, new) for part in (each.frame, *(i.value for i in each.items)) for word in part]
        self._tables = defaultdict(set)
        for word in (word for word in words if word.table):
            self._tables[word.text].add(word.table)
        digests = {word.digest for word in words if word.digest[:1] not in ("", TYPE)}
        self.sees_literals = not digests or (old.digested.key_id == new.digested.key_id and NOT_KNOWN not in digests)
        self.frames = self._plain(old.frame), self._plain(new.frame)
        self.removed, self.added = self._unmatched()

    def _plain(self, words: Iterable[Word]) -> tuple[Word, ...]:
        """Some words without the qualifiers that tell nothing apart, and the digests that cannot be compared."""
        return tuple(
            Word(
                text,
                table if len(self._tables[text]) > 1 else "",
                digest if self.sees_literals or digest.startswith(TYPE) else "",
            )
            for text, table, digest in words
        )

    def _unmatched(self) -> tuple[list[Item], list[Item]]:
        old, new = ([(i.select, self._plain(i.value), i.name) for i in each.items] for each in (self.old, self.new))
        if not self.new.pairs_by_position:
            kept = Counter(old) & Counter(new)
            are_kept = [{n for n, key in enumerate(keys) if key in kept} for keys in (old, new)]
        else:  # where columns pair up by position, one that moves has changed
            blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
            pairs = {a + n: b + n for a, b, size in blocks for n in range(size)}
            shifted = {key[0] for n, key in enumerate(old) if n not in pairs}
            shifted &= {key[0] for n, key in enumerate(new) if n not in pairs.values()}
            starts = [{key[0]: n for n, key in [*enumerate(keys)][::-1]} for keys in (old, new)]
            for a, b in [*pairs.items()]:
                if (select := old[a][0]) in shifted and a - starts[0][select] != b - starts[1][select]:
                    del pairs[a]
            are_kept = [{*pairs}, {*pairs.values()}]
        removed, added = (
            [item for n, item in enumerate(each.items) if n not in own]
            for each, own in zip((self.old, self.new), are_kept, strict=True)
        )
        return removed, added

    @property
    def changes_rows(self) -> bool:
        """Whether it may, whatever the changed items lead to. That includes a `*` that now takes other values."""
        items = (*self.removed, *self.added)
        was, now = ({(i.select, i.star) for i in side if i.star} for side in (self.removed, self.added))
        is_swapped = bool({select for select, _ in was - now} & {select for select, _ in now - was})
        is_modified = any(item.star and {"replace", "rename", "apply"} & {w.text for w in item.value} for item in items)
        return self.frames[0] != self.frames[1] or is_swapped or is_modified or any(item.makes_rows for item in items)

    def worth_following(self) -> tuple[list[Item], list[Item]]:
        """The removed and the added items, but for stars and for the columns that only spell one out."""

        def of(items: list[Item], others: list[Item]) -> list[Item]:
            stars = {(other.select, other.star.table) for other in others if other.star}
            plain = (item for item in items if len(item.value) == 1 and item.value[0].text == item.name)
            spelt_out = {
                item for item in plain for select, table in stars if select == item.select and (
                    "" in (table, item.value[0].table) or table == item.value[0].table
                )
            }  # fmt: skip
            return [item for item in items if not item.star and item not in spelt_out]

        return of(self.removed, self.added), of(self.added, self.removed)

    def new_names(self) -> dict[str, str]:
        """The names that the new query makes up for an item or a CTE that the old one had, each with its old name."""
        known, ctes = self.old.names, (self.old.ctes, self.new.ctes)
        pairs = [(b, a) for a, b in zip(*ctes, strict=False) if len(ctes[0]) == len(ctes[1]) and a not in ctes[1]]
        names = {(item.select, item.name) for item in self.new.items}
        gone = {(i.select, self._plain(i.value)): i.name for i in self.removed if (i.select, i.name) not in names}
        for item in (item for item in self.added if item.is_aliased):
            pairs += [(item.name or "", gone.pop((item.select, self._plain(item.value)), None) or "")]
        return {new: old for new, old in pairs if old and new not in known}

    def pairs(self) -> Iterator[tuple[Item, Item]]:
        """The changed items that have kept their names."""
        removed = {(item.select, item.name): item for item in self.removed if item.name}
        return ((removed[key], item) for item in self.added if (key := (item.select, item.name)) in removed)

    def casts(self, old: Item, new: Item) -> tuple[str, str] | None:
        """The old and the new type, if two items differ in one cast and in nothing else."""
        was, now = self._plain(old.value), self._plain(new.value)
        differing = [n for n, (a, b) in enumerate(zip(was, now, strict=False)) if a != b]
        if len(was) != len(now) or len(differing) != 1 or not (at := differing[0]):
            return None
        if was[at].digest[:1] == now[at].digest[:1] == TYPE:
            return was[at].digest[1:], now[at].digest[1:]
        is_cast = was[at - 1].text == "::" or (was[0].text == "cast" and at == len(was) - 2)
        before, after = (type_name(each[at].text, self.new.digested.dialect) for each in (was, now))
        return (before, after) if is_cast and before and after else None


def with_old_names(sql: str, names: Mapping[str, str], old: Query) -> str:
    """Some SQL in which each of these names is replaced by the one that an older query had for it."""
    dialect, spelt = old.digested.dialect, old.names
    return "".join(
        " " * token.spaced + spelt.get(names.get(_name(token, dialect) or "", ""), token).text
        for token in tokenize(sql, dialect)
    )


def names_in(text: str, columns: Iterable[str]) -> list[str]:
    """Those of some columns whose names are among the words of a text, in any letter case."""
    words = set(re.findall(r"\w+", text.lower()))
    return sorted(column for column in columns if column.lower() in words)
