"""Statements that start with a query or with WITH: plain reads, SELECT INTO, and CTEs that write."""

from __future__ import annotations

from itertools import pairwise

from msgspec.structs import replace

from lineage_miner.core.dialects import Syntax
from lineage_miner.parse.ir import (
    ASSIGNED,
    Create,
    Cte,
    Effect,
    Effects,
    Empty,
    Fetch,
    Invoke,
    Item,
    Query,
    Select,
    Star,
    With,
    Write,
    column_at,
    reference,
)
from lineage_miner.parse.sql.queries.expressions import CALLED
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.statements.insert import from_first, insert
from lineage_miner.parse.sql.statements.targets import Written
from lineage_miner.parse.sql.statements.update import delete, merge, update
from lineage_miner.parse.sql.statements.variables import assign, assign_listed, function_calls
from lineage_miner.parse.sql.text.lexer import Token, closing, find, key_at, word, words
from lineage_miner.parse.sql.text.names import variable
from lineage_miner.parse.sql.text.probes import asks_for_no_rows

_WRITES = ("insert", "update", "delete", "merge", "replace", "upsert")
_COMPOUND = frozenset("+-*/%&|^")
_AFTER_INTO = ("from", "where", "union", "limit", "order by", "group by", "for")


def rows_statement(cursor: Cursor, in_block: bool = False) -> Effects:
    effects, returned = _written(cursor, (), in_block)
    if returned and not in_block and asks_for_no_rows(cursor.tokens):
        return (*effects, Fetch(_without_stars(returned), is_probe=True))
    return (*effects, Fetch(returned)) if returned else effects


def _without_stars(query: Query) -> Query:
    """A query without the plain stars among its outputs."""
    if isinstance(query, With):
        return replace(query, body=_without_stars(query.body))
    if not isinstance(query, Select):
        return query
    return replace(query, items=tuple(i for i in query.items if not isinstance(i, Star) or i != Star(i.of)))


def bracketed_rows(cursor: Cursor) -> Written:
    """The query in the brackets that come next, or a write and what it returns."""
    return _written(cursor.over(cursor.brackets()), (), in_block=False)


def _holds_write(tokens: list[Token]) -> bool:
    """Whether there is a write in a CTE, after the CTEs, or in Hive's `FROM t INSERT`."""
    places = [index for index, token in enumerate(tokens) if token.key in _WRITES]
    for index in places:
        is_function = tokens[index].key in ("replace", "insert", "merge") and key_at(tokens, index + 1) == "("
        if not is_function and key_at(tokens, index - 1) in ("(", ")"):
            return True
    return bool(places and (start := find(tokens, "from")) is not None and find(tokens, "insert", start=start))


def _written(cursor: Cursor, ctes: tuple[Cte, ...], in_block: bool) -> Written:
    verb, tokens = cursor.peek(), cursor.tokens
    if verb == "with" and _holds_write(tokens):
        return _with(cursor, in_block)
    if verb in ("insert", "replace", "upsert"):
        return _insert(cursor)
    if step := {"update": update, "delete": delete, "merge": merge}.get(verb):
        return step(cursor, ctes)
    if verb == "from" and find(tokens, "insert") is not None:
        return Written(from_first(cursor))
    return _select(cursor, in_block)


def _insert(cursor: Cursor) -> Written:
    """An INSERT's effects and rows. T-SQL's select from the OUTPUT of a write is read as a writing CTE."""
    tokens = cursor.tokens
    start = find(tokens, *(f"from ( {verb}" for verb in _WRITES[:4]))
    if start is None:
        return insert(cursor)
    end = closing(tokens, start + 1) + 1
    moved = words("with changed_rows as") + tokens[start + 1 : end] + tokens[: start + 1] + words("changed_rows")
    return _with(cursor.over(moved + tokens[end:]), in_block=False)


def _with(cursor: Cursor, in_block: bool) -> Written:
    cursor.expect("with")
    recursive = bool(cursor.accept("recursive")) or cursor.dialect.self_reference_recurses
    if cursor.accept("xmlnamespaces"):
        cursor.brackets()
        if not cursor.accept(","):
            return _written(cursor.over(cursor.rest()), (), in_block)
    ctes: tuple[Cte, ...] = ()
    effects: list[Effect] = []
    while not ctes or cursor.accept(","):
        name, columns = cursor.column(), cursor.columns()
        cursor.accept_all("as", "not", "materialized")
        body = _written(cursor.over(cursor.brackets()), ctes, in_block=False)
        effects += [_within(ctes, effect) for effect in body.effects]
        ctes += (Cte(name, body.returned or Select(), columns, recursive and not body.effects),)
    main = _written(cursor.over(cursor.rest()), ctes, in_block)
    effects += [_within(ctes, effect) for effect in main.effects]
    # All parts see the tables as they were, so a table emptied here is emptied last.
    effects.sort(key=lambda effect: isinstance(effect, Empty))
    return Written(tuple(effects), main.returned and With(ctes, main.returned))


def _within(ctes: tuple[Cte, ...], effect: Effect) -> Effect:
    if ctes and isinstance(effect, Write | Create) and effect.query:
        return replace(effect, query=With(ctes, effect.query))
    return effect


def _select(cursor: Cursor, in_block: bool) -> Written:
    head = cursor.until("into")
    if not cursor.accept("into"):
        if assigned := _assigning_select(cursor.over(head)):
            return Written(assigned)
        effects = _side_effects(cursor.over(head))
        query = cursor.query(_without_calls(head, effects))
        return Written(effects + _set_on_the_way(head, query), query)
    into = cursor.over(cursor.until(*_AFTER_INTO))
    return Written(_into(into, cursor.query(head + cursor.rest()), in_block))


def _into(into: Cursor, query: Query, in_block: bool) -> Effects:
    if into.accept("outfile", "dumpfile"):
        return (Write(into.name(), query),)
    modifiers = into.accept_all("strict", "local", "global", "temporary", "temp", "unlogged", "table")
    if into.dialect.has(Syntax.SELECT_INTO_VARIABLES) or (
        in_block and not into.dialect.has(Syntax.ASSIGNING_SELECT) and modifiers <= {"strict"}
    ):
        return assign_listed(into, query)
    is_temporary = bool(modifiers & {"temp", "temporary"})
    return (Create(into.name(), query=query, temporary="connection" if is_temporary else "no"),)


def _assigning_select(cursor: Cursor) -> Effects:
    """The effects of T-SQL's `SELECT @a = x, @b = y FROM ...`; none for any other query."""
    if not cursor.dialect.has(Syntax.ASSIGNING_SELECT):
        return ()
    tokens = cursor.tokens
    places = [n for n, t in enumerate(tokens[: find(tokens, "from", "where")]) if t.key[:1] == "@"]
    places = [n for n in places if key_at(tokens, n - 1) in ("select", "distinct", ",", "?", ")")]
    compound = [n for n in places if key_at(tokens, n + 1) in _COMPOUND and key_at(tokens, n + 2) == "="]
    places = [n for n in places if key_at(tokens, n + 1) == "=" or n in compound]
    if not places:
        return ()
    dropped = {place for n in places for place in ((n + 2,) if n in compound else (n, n + 1))}  # `@v += x` is `@v + x`
    query = cursor.query([token for n, token in enumerate(tokens) if n not in dropped])
    return tuple(assign(variable(tokens[n].key), column_at(query, index)) for index, n in enumerate(places))


def _set_on_the_way(tokens: list[Token], query: Query) -> Effects:
    """The effects of each `@v := x` in a query of MySQL's."""
    names = dict.fromkeys(name.key[1:] for name, sign in pairwise(tokens) if sign.key == ":=" and name.key[:1] == "@")
    return tuple(assign(variable(name), Select((Item("value", reference(ASSIGNED + name)),), query)) for name in names)


def _without_calls(tokens: list[Token], effects: Effects) -> list[Token]:
    """The tokens less the functions that were run as calls, so that they are not followed again as expressions."""
    called = {effect.name.parts[-1] for effect in effects if isinstance(effect, Invoke)}
    if not called or find(tokens, "from") is not None:
        return tokens
    return [word(CALLED) if t.key in called and key_at(tokens, n + 1) == "(" else t for n, t in enumerate(tokens)]


def _side_effects(cursor: Cursor) -> Effects:
    """The calls in `SELECT f()`, which is how PostgreSQL runs a function that may write."""
    if (
        not cursor.accept("select * from", "select")
        or find(cursor.tokens, "from", "join", start=cursor.index) is not None
    ):
        return ()
    return function_calls(cursor)
