"""What INSERT, UPDATE, DELETE and MERGE share: finding the target, assignments, and the rows they give back."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import zip_longest
from typing import NamedTuple

from msgspec.structs import replace

from lineage_miner.core.fields import FieldMap, path_of, then, usual_map
from lineage_miner.core.model import NotUnderstoodError, Reason
from lineage_miner.parse.ir import (
    Aliased,
    Clause,
    Cte,
    Effect,
    Item,
    Join,
    Joined,
    Name,
    Query,
    Relation,
    Select,
    Star,
    Table,
    Use,
    Value,
    Write,
    column_at,
)
from lineage_miner.parse.sql.queries.parser import parse_items, parse_value
from lineage_miner.parse.sql.statements.cursor import Cursor, starts_query
from lineage_miner.parse.sql.statements.variables import assign_listed
from lineage_miner.parse.sql.text.lexer import Token, find, key_at, split, word


class Written(NamedTuple):
    """The effects of a statement that writes, and the rows that it returns, if any."""

    effects: tuple[Effect, ...]
    returned: Query | None = None


class Assignment(NamedTuple):
    path: tuple[str, ...]
    """The target as written: `column`, `alias.column` or `column.field`."""
    value: Value


class SetList(NamedTuple):
    columns: list[Assignment]
    variables: list[Assignment]
    """T-SQL sets these too, as in `@v = x` and `@v = column = x`."""


def members(relation: Relation) -> Iterator[tuple[str | None, Relation]]:
    """What a FROM clause lists, each with the name it goes by."""
    if isinstance(relation, Joined):
        for part in (relation.first, *(join.relation for join in relation.joins)):
            yield from members(part)
    elif isinstance(relation, Aliased):
        yield relation.alias, relation.relation
    else:
        yield relation.alias if isinstance(relation, Table) else None, relation


def beside(first: Relation, second: Relation | None) -> Relation:
    return first if second is None else Joined(first, (Join(second),))


def as_relation(target: Name, alias: str | None) -> Relation:
    return Table(target, alias or target.parts[-1].lower(), is_target=True)


def table_under(relation: Relation, ctes: tuple[Cte, ...], column: str | None) -> tuple[Name, dict[str, str]]:
    """The table that a write of a column reaches, and its names for the columns.

    T-SQL writes through CTEs and subqueries, to the one table that the columns come from.
    """
    names: tuple[str, ...] = ()
    if isinstance(relation, Table):
        found = [n for n, cte in enumerate(ctes) if cte.name == relation.alias and len(relation.name.parts) == 1]
        if not found:
            return relation.name, {}
        relation, names, ctes = ctes[found[0]].query, ctes[found[0]].columns, ctes[: found[0]]
    if isinstance(relation, Select) and relation.source:
        copies = dict(_copied_columns(relation, names))
        *qualifier, inner = copies.get(column or "", (column or "",))
        qualifiers = {parts[-2] for parts in copies.values() if parts[1:]}
        qualifiers |= {
            item.of[-1] for item in relation.items if isinstance(item, Star) and isinstance(item.of, tuple) and item.of
        }
        if not qualifier and len(qualifiers) == 1:  # all that it selects is of one table, as for a DELETE
            qualifier = [*qualifiers]
        entries = [entry for alias, entry in members(relation.source) if qualifier[-1:] in ([], [alias])]
        if len(entries) == 1:
            table, renamed = table_under(entries[0], ctes, inner)
            return table, renamed | {name: renamed.get(parts[-1], parts[-1]) for name, parts in copies.items()}
    raise NotUnderstoodError(Reason.UNSUPPORTED, "a write through a query of several tables")


def _copied_columns(select: Select, names: tuple[str, ...]) -> Iterator[tuple[str, tuple[str, ...]]]:
    for item, name in zip_longest(select.items, names):
        if isinstance(item, Item) and len(item.value.uses) == 1 and isinstance(parts := item.value.uses[0].of, tuple):
            yield name or item.name or "", parts


def assignments(cursor: Cursor) -> SetList:
    found = SetList([], [])
    for part in cursor.parts(cursor.rest()):
        left, right = _sides(part)
        if not left:
            raise NotUnderstoodError(Reason.UNPARSABLE, "a column's name is missing")
        if key_at(left, 0) == "(":
            paths = [column_path(column) for column in cursor.parts(left[1:-1])]
            found.columns.extend(map(Assignment, paths, _row(cursor.over(right), len(paths))))
            continue
        if left[0].text.startswith("@"):
            name, sets_column = left[0].text, key_at(right, find(right, "=", "case") or 0) == "="
            left, right = _sides(cursor.over(right)) if sets_column else ([], right)
            found.variables.append(Assignment((name,), parse_value(right, cursor.dialect)))
        if left:
            found.columns.append(Assignment(column_path(cursor.over(left)), parse_value(right, cursor.dialect)))
    return found


def _sides(cursor: Cursor) -> tuple[list[Token], list[Token]]:
    left = cursor.until("=", ":=", ". write (")
    splices = cursor.expect("=", ":=", ". write") == ". write"  # T-SQL replaces a part of the value
    right = [*left, word("+"), word("concat"), *cursor.rest()] if splices else cursor.rest()
    if key_at(left, len(left) - 1) in ("+", "-", "*", "/", "%", "&", "|", "^"):  # a += b
        return left[:-1], [*left, word("("), *right, word(")")]
    return left, right


def column_path(cursor: Cursor) -> tuple[str, ...]:
    path = [cursor.column()]
    while cursor.accept("."):
        path.append(cursor.column())
    return tuple(path)


def _row(cursor: Cursor, width: int) -> list[Value]:
    cursor.accept("row")
    inner = cursor.brackets()
    if starts_query(inner) and key_at(inner, 0) != "(":
        query = cursor.query(inner)
        return [Value((Use(column_at(query, index)),)) for index in range(width)]
    return [parse_value(cell, cursor.dialect) for cell in split(inner, ",")]


def row_items(cursor: Cursor, cells: list[Token]) -> tuple[Item, ...]:
    """One row of a VALUES clause."""
    return tuple(Item(None, parse_value(cell, cursor.dialect)) for cell in split(cells, ","))


def assigned_item(assignment: Assignment, alias: str | None) -> Item:
    """An assignment as an output. Where it sets one field, as `shipping.zip = x` does, its inputs go into that."""
    (path, value), column = assignment, assigned_column(assignment.path, alias)
    if field := path_of(*path[(path.index(alias) + 2 if alias in path[:-1] else 1) :]).lower():
        steps = (then(use.step or usual_map(use.how), FieldMap("", field, True)) for use in value.uses)
        uses = tuple(replace(use, step=step) for use, step in zip(value.uses, steps, strict=True))
        value = replace(value, uses=uses, keeps_fields=False)
    return Item(column, value)


def assigned_column(path: tuple[str, ...], alias: str | None) -> str:
    """The column that an assignment sets: what follows the target's name, else its first part."""
    return path[path.index(alias) + 1] if alias in path[:-1] else path[0]


def returning(cursor: Cursor, alias: str, source: Relation, clauses: tuple[Clause, ...] = ()) -> Written:
    """A RETURNING or OUTPUT clause, given whole. Old and new rows alike are the target's."""
    effects: list[Effect] = []
    returned = None
    while clause := cursor.accept("output", "returning", "then return"):
        rows = Select(_returned_items(cursor, alias), source, clauses)
        if not cursor.accept("into"):
            returned = rows
        elif clause == "output":
            effects.append(Write(cursor.name(), rows, columns=cursor.columns()))
            cursor.until("output")
        else:  # RETURNING fills variables, never a table
            cursor.accept("strict")
            effects += assign_listed(cursor, rows)
    cursor.expect_end()
    return Written(tuple(effects), returned)


def _returned_items(cursor: Cursor, alias: str) -> tuple[Item | Star, ...]:
    tokens, quote = cursor.until("into", "output"), cursor.dialect.lexis.name_quotes[0]
    for index, token in enumerate(tokens):
        if token.key in ("inserted", "deleted", "old", "new") and key_at(tokens, index + 1) == ".":
            tokens[index] = Token("quoted", quote + alias + quote, "", True)
        elif token.key == "$action":
            tokens[index] = word("null")
    return parse_items(tokens, cursor.dialect)
