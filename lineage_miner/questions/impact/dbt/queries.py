"""What an edit of a model's query does to its columns and rows."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from functools import lru_cache
from typing import NamedTuple

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import DIRECT, STAR, Gap, Reason
from lineage_miner.engine.binding.writes import Bound, bind
from lineage_miner.engine.definitions import Resolved
from lineage_miner.explanation import effects_of
from lineage_miner.graph.changes import Change
from lineage_miner.graph.column_types import direction, keeps_cast_values
from lineage_miner.parse import ir
from lineage_miner.parse.digests import Digested
from lineage_miner.parse.query_parts import Edit, Item, Query, with_old_names
from lineage_miner.parse.sql.comparison import excerpts, joined

Tables = Callable[[ir.Name], Resolved]
_MARKS = "lineage_miner_marks"
_MOST_RENAMINGS = 10


@lru_cache(maxsize=8192)
def _parsed(query: str, dialect: Dialect) -> tuple[ir.Create | None, tuple[ir.Name, ...], frozenset[Gap]]:
    effects = effects_of(f"create table result as\n{query}", dialect)
    made = next((each for each in effects if isinstance(each, ir.Create) and each.query), None)
    gaps = frozenset(effect for effect in effects if isinstance(effect, Gap))
    return made, tuple(ir.names_in(made)) if made else (), gaps


def bound(query: str, dialect: Dialect, tables: Tables) -> Bound:
    """The columns and the lineage of a query."""
    names = _parsed(query, dialect)[1]
    return _bound(
        query, dialect, tuple(Resolved(_MARKS) if n.parts[-1].lower() == _MARKS else tables(n) for n in names)
    )


@lru_cache(maxsize=1024)
def _bound(query: str, dialect: Dialect, tables: tuple[Resolved, ...]) -> Bound:
    made, names, gaps = _parsed(query, dialect)
    if made is None:
        return Bound(frozenset(), frozenset(), gaps or frozenset([Gap(Reason.UNPARSABLE, "")]), (STAR,))
    found = bind(made, dict(zip(names, tables, strict=True)), {}, dialect)
    return found._replace(gaps=found.gaps | gaps, columns=found.columns or (STAR,))


def is_followed(found: Bound) -> bool:
    """Whether its lineage has all the columns that its parts lead to."""
    return all(gap.reason.hides_only_columns for gap in found.gaps)


class Edited(NamedTuple):
    changes: list[Change]
    """For the columns whose values it may change, whether they are new or not; and for the rows."""
    names: dict[str, str]
    """The old name for each that only takes its place."""
    sees_literals: bool
    redefined: Collection[str] = ()
    """The names of the items that are computed differently, in inner queries too."""


def edited(
    old: Digested, sql: str, digest: Callable[[str], Digested | None], renamed: Mapping[str, str], tables: Tables
) -> Edited | None:
    """How some SQL differs from an old query. `renamed` has the old names of the columns that it can read."""
    if not (digested := digest(sql)):
        return None
    before, after = Query(old), Query(digested)
    names = {new: was for new, was in renamed.items() if was in before.names and new not in before.names}
    edit = Edit(before, after)
    for _ in range(_MOST_RENAMINGS):
        edit = Edit(before, Query(digest(with_old_names(sql, names, before)) or digested)) if names else edit
        if not (more := edit.new_names()):
            break
        names |= more
    if edit.changes_rows or len(edit.new.tokens) != len(after.tokens):
        return Edited([_of_the_rows(edit)], names, edit.sees_literals)
    redefined = {str(new.name) for old, new in edit.pairs() if _change(edit, old, new).breaking}
    return Edited(list(_of_the_items(edit, after, tables)), names, edit.sees_literals, redefined)


def _of_the_rows(edit: Edit) -> Change:
    old, new = edit.frames
    if old == new:
        return Change(None, "logic", "changed", "rows chosen differently", True)
    if [word[:2] for word in old] != [word[:2] for word in new]:
        texts = (joined([".".join(filter(None, (word.table, word.text))) for word in frame]) for frame in (old, new))
        return Change(None, "logic", "changed", "rows chosen differently", True, *excerpts(*texts))
    at = next(n for n in range(len(new)) if old[n] != new[n])
    words = f"rows chosen differently: a literal changed in {edit.new.expression_at(at)}"
    return Change(None, "logic", "changed", words, True)


def _of_the_items(edit: Edit, as_written: Query, tables: Tables) -> Iterator[Change]:
    removed, added = edit.worth_following()
    pairs = {new: old for old, new in edit.pairs()}
    removed = [item for item in removed if item not in pairs.values()]
    for query, items in ((as_written, added), (edit.old, removed)):
        reached = _reached(query, items, tables)
        for item in items:
            change = _change(edit, pairs.get(item), item) if query is as_written else _change(edit, item, None)
            yield from (change._replace(column=column) for column in sorted(reached[item], key=str))


def _change(edit: Edit, old: Item | None, new: Item | None) -> Change:
    before, after = old and edit.old.text_of(old), new and edit.new.text_of(new)
    if old and new and (types := edit.casts(old, new)):
        return Change(None, "logic", "changed", f"cast {direction(*types)}", not keeps_cast_values(*types), *types)
    if old and new and [word.text for word in old.value] == [word.text for word in new.value] and "?" in str(after):
        return Change(None, "logic", "changed", f"a literal changed in {after}", True)
    return Change(None, "logic", "changed", "computed differently", True, before or None, after or None)


def _reached(query: Query, items: list[Item], tables: Tables) -> dict[Item, set[str | None]]:
    """The columns that each item leads to. None stands for the rows, or for all where that cannot be told."""
    if not items:
        return {}
    marks = {item: f"mark_{number}" for number, item in enumerate(items)}
    marked = query.marked({item: f"(select {mark} from {_MARKS})" for item, mark in marks.items()})
    found = bound(marked, query.digested.dialect, tables)
    columns = bound(query.digested.shape, query.digested.dialect, tables).columns
    if not is_followed(found) or len(columns) != len(found.columns):
        return {item: {None} for item in items}
    # A column with no alias is named after its expression, which a mark has changed.
    names = [(shown, None if name == STAR else name) for shown, name in zip(found.columns, columns, strict=True)]
    reached: dict[str, set[str | None]] = {mark: set() for mark in marks.values()}
    for link in (link for link in found.links if link.source == _MARKS and link.source_column):
        reached[str(link.source_column).lower()].update(
            [name for shown, name in names if shown == link.target_column] or [None]
        )
    return {item: reached[mark] for item, mark in marks.items()}


def fed_differently(
    old: Bound, new: Bound, renamed: Mapping[str, Mapping[str, str]], own: Mapping[str, str]
) -> Collection[str | None]:
    """The columns whose sources differ, as they can with the same text when a `*` or a bare name takes others.

    `renamed` has the old names of each source's columns, and `own` those of the query's.
    """
    was = {(k.target_column, k.source, k.source_column, k.how in DIRECT) for k in old.links if k.source_column}
    now = {
        (
            own.get(k.target_column or "", k.target_column),
            k.source,
            renamed.get(k.source, {}).get(k.source_column, k.source_column),
            k.how in DIRECT,
        )
        for k in new.links
        if k.source_column
    }
    new_names = {before: after for after, before in own.items()}
    return {new_names.get(column or "", column) for column, *_ in was ^ now}
