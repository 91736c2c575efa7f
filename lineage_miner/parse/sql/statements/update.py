"""UPDATE, DELETE and MERGE. Each becomes writes of a query over the target and whatever is joined to it."""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from lineage_miner.core.dialects import Dialect, Syntax
from lineage_miner.core.model import NotUnderstoodError, Reason
from lineage_miner.parse.ir import Clause, Cte, Effect, Empty, Item, Name, Relation, Select, Star, Table, Write
from lineage_miner.parse.sql.queries.parser import parse_condition, parse_relation
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.statements.targets import (
    Assignment,
    Written,
    as_relation,
    assigned_column,
    assigned_item,
    assignments,
    beside,
    column_path,
    members,
    returning,
    row_items,
    table_under,
)
from lineage_miner.parse.sql.statements.variables import assign
from lineage_miner.parse.sql.text.lexer import find, key_at, word
from lineage_miner.parse.sql.text.names import variable

_RETURNING = ("returning", "then return")
_AFTER_WHERE = ("order by", "limit", "option", "settings", *_RETURNING)


class _Target(NamedTuple):
    name: Name
    alias: str
    renamed: dict[str, str]

    def items(self, pairs: list[Assignment]) -> tuple[Item, ...]:
        items = (assigned_item(pair, self.alias) for pair in pairs)
        return tuple(Item(self.renamed.get(item.name or "", item.name), item.value) for item in items)


def _targets(
    listed: Relation, source: Relation | None, ctes: tuple[Cte, ...], dialect: Dialect, column: str | None = None
) -> tuple[list[_Target], Relation]:
    """The tables that a statement names to write, and everything that it reads from."""
    named = list(members(listed))
    again = [_named_again(alias, relation, source, dialect) for alias, relation in named]
    targets = []
    for alias, relation in (found or first for found, first in zip(again, named, strict=True)):
        is_cte = isinstance(relation, Table) and any(relation.name.parts == (cte.name,) for cte in ctes)
        if dialect.has(Syntax.TARGET_IN_FROM) or (isinstance(relation, Table) and not (is_cte and len(named) > 1)):
            name, renamed = table_under(relation, ctes if dialect.has(Syntax.TARGET_IN_FROM) else (), column)
            targets.append(_Target(name, alias or "", renamed))
    if not targets:
        raise NotUnderstoodError(Reason.UNSUPPORTED, "a write to something other than a table")
    if source and any(again):
        return targets, source
    if len(named) == 1 and not dialect.has(Syntax.TARGET_IN_FROM):
        listed = as_relation(targets[0].name, targets[0].alias)
    return targets, beside(listed, source)


def _named_again(
    alias: str | None, relation: Relation, source: Relation | None, dialect: Dialect
) -> tuple[str | None, Relation] | None:
    """The entry of the FROM clause that the target points at, by its alias or by its table, if any."""
    if source is None or not isinstance(relation, Table) or alias != relation.alias:
        return None
    entries = list(members(source))
    by_alias = [e for e in entries if e[0] == alias and (len(relation.name.parts) == 1 or e[1] == relation)]
    by_table = [e for e in entries if e[1] == relation]
    candidates = by_alias * dialect.has(Syntax.TARGET_BY_ALIAS) + by_table * dialect.has(Syntax.TARGET_IN_FROM)
    return candidates[0] if candidates else None


def _skip_modifiers(cursor: Cursor) -> None:
    cursor.accept_all("low_priority", "quick", "ignore", "with schema evolution")
    if cursor.peek(1) == "(" and cursor.accept("top"):
        cursor.brackets()
        cursor.accept("percent")


def _where(cursor: Cursor) -> tuple[Clause, ...]:
    if cursor.accept("where current of"):
        cursor.take()
    clauses = parse_condition(cursor.until(*_AFTER_WHERE), cursor.dialect) if cursor.accept("where") else ()
    if cursor.accept("order by"):
        for key in cursor.parts(cursor.until(*_AFTER_WHERE[1:])):
            clauses += parse_condition(key.until("asc", "desc"), cursor.dialect, "sort")
    cursor.until(*_RETURNING)
    return clauses


def _relation(cursor: Cursor, *until: str) -> Relation:
    return parse_relation(cursor.until(*until), cursor.dialect)


def update(cursor: Cursor, ctes: tuple[Cte, ...] = ()) -> Written:
    cursor.expect("update")
    _skip_modifiers(cursor)
    listed = _relation(cursor, "set")
    cursor.expect("set")
    ends = ("from", "where", "output", *_AFTER_WHERE)
    settings = cursor.until(*ends)
    while cursor.peek() == "from" and cursor.peek(-1) == "distinct":
        settings += [cursor.take(), *cursor.until(*ends)]
    pairs, variables = assignments(cursor.over(settings))
    output = cursor.until("from", "where", "option") if cursor.peek() == "output" else []
    source = _relation(cursor, "where", *_AFTER_WHERE) if cursor.accept("from") else None
    clauses = _where(cursor)
    targets, source = _targets(listed, source, ctes, cursor.dialect, pairs[0].path[-1] if pairs else None)
    if len(list(members(listed))) == 1:
        writes = [Write(targets[0].name, Select(targets[0].items(pairs), source, clauses), "name")]
    else:
        writes = _multi_table(targets, pairs, Select((), source, clauses))
    set_within = _set_within(cursor.over(settings))
    writes = [replace(w, query=replace(w.query, unselected=set_within), operation="update") for w in writes]
    given = returning(cursor.over(output + cursor.rest()), targets[0].alias, source, clauses)
    return Written((*_assigned(variables, Select((), source, clauses)), *writes, *given.effects), given.returned)


def _set_within(settings: Cursor) -> tuple[Item, ...]:
    """What MySQL's `SET a = @v, b = (@v := c)` gives to variables."""
    if not any(name.key[:1] == "@" and sign.key == ":=" for name, sign in pairwise(settings.tokens)):
        return ()
    query = settings.query([word("select"), *settings.tokens])
    return query.unselected if isinstance(query, Select) else ()


def _assigned(variables: list[Assignment], rows: Select) -> list[Effect]:
    return [
        assign(variable(name), Select((Item(None, value),), rows.source, rows.clauses)) for (name,), value in variables
    ]


def _multi_table(targets: list[_Target], pairs: list[Assignment], rows: Select) -> list[Write]:
    """A write for each joined table that MySQL's SET reaches. A bare column belongs to the one that has it."""
    writes = []
    bare = [pair for pair in pairs if len(pair.path) == 1]
    for target in targets:
        if named := [pair for pair in pairs if target.alias in pair.path[:-1]]:
            writes.append(Write(target.name, Select(target.items(named), rows.source, rows.clauses), "name"))
        if bare:
            query = Select(target.items(bare), rows.source, rows.clauses)
            writes.append(Write(target.name, query, "own_names" if len(targets) > 1 else "name"))
    return writes


def delete(cursor: Cursor, ctes: tuple[Cte, ...] = ()) -> Written:
    cursor.expect("delete")
    _skip_modifiers(cursor)
    is_partial = cursor.index > 1 or find(cursor.tokens, "partition (") is not None  # TOP, IGNORE, some partitions
    cursor.accept("from")
    tokens = cursor.until("from", "using", "where", "output", "on cluster", "in partition", *_AFTER_WHERE)
    tokens = [t for n, t in enumerate(tokens) if t.key != "*" and (t.key, key_at(tokens, n + 1)) != (".", "*")]
    listed = parse_relation(tokens, cursor.dialect)
    output = cursor.until("from", "where", "option") if cursor.peek() == "output" else []
    source = _relation(cursor, "where", *_AFTER_WHERE) if cursor.accept("from", "using") else None
    unfiltered = [token.key for token in cursor.tokens[cursor.index :]] in ([], ["where", "true"])
    deletes_all = (unfiltered or cursor.peek() == "returning") and not (is_partial or source or ctes)
    cursor.until("where", *_AFTER_WHERE)
    clauses = _where(cursor)
    targets, source = _targets(listed, source, ctes, cursor.dialect)
    given = returning(cursor.over(output + cursor.rest()), targets[0].alias, source, clauses)
    if deletes_all:
        return Written((*given.effects, Empty(targets[0].name, operation="delete")), given.returned)
    writes = [Write(target.name, Select((), source, clauses), "none", operation="delete") for target in targets]
    return Written((*given.effects, *writes), given.returned)


def merge(cursor: Cursor, ctes: tuple[Cte, ...] = ()) -> Written:
    cursor.expect("merge")
    evolves = cursor.peek() == "with"
    _skip_modifiers(cursor)
    cursor.accept("into")
    (target, *others), own = _targets(parse_relation(cursor.until("using"), cursor.dialect), None, ctes, cursor.dialect)
    if others:
        raise NotUnderstoodError(Reason.UNPARSABLE, "a MERGE has one target")
    cursor.expect("using")
    ends = ("when", "remove duplicates", "output", "option", *_RETURNING)
    tokens = cursor.until(*ends)
    split_at = _last_on(cursor.over(tokens))
    source = parse_relation(tokens[:split_at], cursor.dialect)
    on = parse_condition(tokens[split_at + 1 :], cursor.dialect, "join")
    both = beside(own, source)
    effects: list[Effect] = [Write(target.name, Select((), both, on), "none", operation="select")]
    if cursor.accept("remove duplicates"):
        effects.append(Write(target.name, Select((Star(),), source)))
    while cursor.accept("when"):
        case = cursor.expect("matched", "not matched by source", "not matched by target", "not matched")
        visible = {"matched": both, "not matched by source": own}.get(case, source)
        condition = parse_condition(cursor.until("then"), cursor.dialect) if cursor.accept("and") else ()
        cursor.expect("then")
        rows = Select((), visible, condition)
        effects += _merge_action(cursor.over(cursor.until(*ends)), target, rows, source, evolves)
    given = returning(cursor.over(cursor.until("option")), target.alias, both, on)
    return Written((*effects, *given.effects), given.returned)


def _last_on(cursor: Cursor) -> int:
    """The source may be a join with conditions of its own."""
    cursor.until("on")
    last = cursor.index
    cursor.expect("on")
    while cursor.skip_past("on"):
        last = cursor.index - 1
    return last


def _merge_action(cursor: Cursor, target: _Target, rows: Select, source: Relation, evolves: bool) -> list[Effect]:
    if verb := cursor.accept("update set *", "insert *", "update all by name", "insert all by name"):
        star = Star(exclude=cursor.columns() if cursor.accept("except") else ())
        copied = Write(target.name, Select((star,), source), "name" if evolves else "shared_names")
        copied = replace(copied, operation="update") if verb.startswith("update") else copied
        return [Write(target.name, rows, "none", operation="select"), copied]
    if cursor.accept("update set"):
        pairs, variables = assignments(cursor)
        write = Write(target.name, Select(target.items(pairs), rows.source, rows.clauses), "name", operation="update")
        return [*_assigned(variables, rows), write]
    if (verb := cursor.expect("insert", "delete", "do nothing")) != "insert":
        return [Write(target.name, rows, "none", operation="delete" if verb == "delete" else "select")]
    if cursor.accept("default values"):
        return [Write(target.name, rows, "none")]
    listed = cursor.parts(cursor.brackets()) if cursor.peek() == "(" else []
    columns = tuple(assigned_column(column_path(column), target.alias) for column in listed)
    cursor.accept("overriding system value", "overriding user value")
    cells = row_items(cursor, cursor.brackets()) if cursor.expect("values", "row") == "values" else (Star(),)
    return [Write(target.name, Select(cells, rows.source, rows.clauses), columns=columns)]
