"""INSERT in all its forms."""

from __future__ import annotations

from msgspec.structs import replace

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.model import NotUnderstoodError, Reason
from lineage_miner.parse.ir import (
    Clause,
    Create,
    Drop,
    Effect,
    Invoke,
    Item,
    Name,
    Query,
    Select,
    Star,
    Table,
    Use,
    Value,
    With,
    Write,
)
from lineage_miner.parse.sql.queries.parser import parse_condition, parse_relation
from lineage_miner.parse.sql.statements.columns import names_in_list
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.statements.targets import (
    Written,
    as_relation,
    assigned_item,
    assignments,
    beside,
    returning,
    row_items,
)
from lineage_miner.parse.sql.statements.variables import rows_into
from lineage_miner.parse.sql.text.lexer import Token, closing, find, key_at, word, words
from lineage_miner.parse.sql.text.names import variable

_MODIFIERS = ("low_priority", "high_priority", "delayed", "ignore", "or replace", "or ignore", "overwrite")
_AFTER_SOURCE = ("on conflict", "on duplicate", "returning", "then return")


def insert(cursor: Cursor) -> Written:
    replaces = cursor.expect("insert", "replace", "upsert") == "replace"
    cursor.accept("with schema evolution")
    overwrite = "overwrite" in cursor.accept_all(*_MODIFIERS)
    if cursor.accept("all", "first"):
        return Written(_multi_table(cursor, overwrite))
    if cursor.accept("top"):
        cursor.brackets()
    cursor.accept("into", "once into")
    if cursor.accept("directory", "local directory", "function", "table function"):
        return Written((_to_files(cursor, overwrite),))
    cursor.accept("table")
    target = cursor.name()
    alias = cursor.column() if cursor.accept("as") or _is_at_bare_alias(cursor) else None
    write = _head(cursor, Write(target, Select(), overwrite=overwrite))
    output = cursor.until("select", "values", "default values", "exec", "execute") if cursor.peek() == "output" else []
    if cursor.accept("exec", "execute"):
        if cursor.accept("(", "sp_executesql"):
            return Written((write, *rows_into(write, cursor.script(cursor.code()))))
        return Written((Invoke(Name(cursor.name().parts, "routine"), into=write),))
    write, new_row = _source(cursor, write)
    effects = (write, *_conflict(cursor, target, alias), *_upsert(cursor, write, alias, new_row))
    effects += (Write(target, Select(), "none", operation="delete"),) * replaces
    alias = alias or target.parts[-1].lower()
    given = returning(cursor.over(output + cursor.rest()), alias, as_relation(target, alias))
    return Written(effects + given.effects, given.returned)


def _is_at_bare_alias(cursor: Cursor) -> bool:
    """Whether an alias of the target comes next, as Databricks allows before REPLACE ON."""
    return (cursor.peek(1), cursor.peek(2)) in (("replace", "on"), ("by", "name"))


def _head(cursor: Cursor, write: Write) -> Write:
    """The write, with whatever stands between its target and its rows taken in."""
    while not cursor.done:
        if cursor.dialect.has(Syntax.TABLE_HINTS) and cursor.peek() == "with":
            cursor.take()
            cursor.brackets()
        elif cursor.accept("partition"):
            write = _partition(cursor, write)
        elif cursor.accept("( * except"):
            write = replace(write, fixed=cursor.columns() or (cursor.column(),))
            cursor.expect(")")
        elif cursor.accept("by name"):
            write = replace(write, match="name")
        elif cursor.accept("replace using"):
            cursor.brackets()
        elif cursor.accept("replace on"):
            _skip_to_query(cursor)
            if cursor.peek() == "(":  # the source may have an alias too
                cursor.tokens = cursor.tokens[: closing(cursor.tokens, cursor.index) + 1]
        elif cursor.accept("replace where", "settings"):
            _skip_to_query(cursor)
        elif columns := cursor.columns():
            write = replace(write, columns=columns)
        elif not cursor.accept("if not exists", "overriding system value", "overriding user value", "( * )", "( )"):
            break
    return write


def _skip_to_query(cursor: Cursor) -> None:
    cursor.until("select", "values", "with", "table", "format", "( select", "( with")
    while cursor.peek() == "(" and cursor.peek(-1) in ("in", "=", "<", ">", "<=", ">=", "exists"):
        cursor.brackets()
        cursor.until("select", "values", "with", "table", "( select", "( with")


def _partition(cursor: Cursor, write: Write) -> Write:
    keys = [(part.column(), part.accept("=")) for part in cursor.parts(cursor.brackets())]
    if cursor.dialect.has(Syntax.NAMED_PARTITIONS):
        return write
    fixed = tuple(name for name, has_value in keys if has_value)
    last = tuple(name for name, has_value in keys if not has_value)
    return replace(write, fixed=fixed, last=last, overwrite=False)  # the other partitions stay


def _source(cursor: Cursor, write: Write) -> tuple[Write, str]:
    """The write with its rows, and the name by which an upsert refers to them."""
    if cursor.accept("set"):
        pairs = assignments(cursor.over(cursor.until("as", *_AFTER_SOURCE))).columns
        rows = Select(tuple(Item(path[-1], value) for path, value in pairs))
        return replace(write, query=rows, match="name"), cursor.column() if cursor.accept("as") else "excluded"
    if cursor.accept("default values", "format") or cursor.done:
        cursor.until("returning")
        return write, "excluded"
    if cursor.accept("from infile"):
        file = cursor.over(cursor.rest()).name()
        return replace(write, query=Select(source=Table(file, "")), match="none"), "excluded"
    tokens, new_row = cursor.until(*_AFTER_SOURCE), "excluded"
    if key_at(tokens, 0) in ("values", "value"):
        if (alias := find(tokens, "as")) is not None:
            tokens, new_row = tokens[:alias], tokens[alias + 1].key
        if [token.key for token in tokens[1:3]] in ([], ["(", ")"]):  # ClickHouse logs no rows
            return write, new_row
    return replace(write, query=cursor.query(tokens)), new_row


def _conflict(cursor: Cursor, target: Name, alias: str | None) -> tuple[Write, ...]:
    """The reads of the keys after ON CONFLICT."""
    if cursor.accept("on conflict on constraint"):
        return (Write(target, Select(), "none", operation="select", key=cursor.column()),)
    if not cursor.accept("on conflict") or cursor.peek() != "(":
        return ()
    keys = Value(tuple(Use((name,)) for name in names_in_list(cursor.over(cursor.brackets()))))
    condition = parse_condition(cursor.until("do")[1:], cursor.dialect)
    rows = Select((), as_relation(target, alias), (Clause("filter", keys), *condition))
    return (Write(target, rows, "none", operation="select"),)


def _upsert(cursor: Cursor, write: Write, alias: str | None, new_row: str) -> tuple[Effect, ...]:
    """The update that a conflict leads to. The rows that failed to go in are a variable meanwhile."""
    is_mysql = cursor.accept("on duplicate key update")
    action = not is_mysql and cursor.skip_past("do update set", "do nothing")
    if not is_mysql and action != "do update set":
        return ()
    pairs = assignments(cursor.over(_without_values_calls(cursor.until("where", "returning"), new_row))).columns
    condition = cursor.until("returning") if cursor.accept("where") else []
    body = write.query.body if isinstance(write.query, With) else write.query
    # MySQL also lets the update see the tables of the SELECT.
    selected = body.source if is_mysql and isinstance(body, Select) else None
    alias = alias or write.target.parts[-1].lower()
    items = tuple(assigned_item(pair, alias) for pair in pairs)
    source = beside(as_relation(write.target, alias), selected)
    update: Query = Select(items, source, parse_condition(condition, cursor.dialect))
    if isinstance(write.query, With):
        update = With(write.query.ctes, update)
    rows = variable(new_row)
    return (
        Create(rows, declared=(write.target,), temporary="connection", if_exists="replace"),
        replace(write, target=rows, overwrite=False),
        Write(write.target, update, "name", operation="update"),
        Drop(rows),
    )


def _without_values_calls(tokens: list[Token], new_row: str) -> list[Token]:
    """The tokens with MySQL's `VALUES(c)` spelt as PostgreSQL's `excluded.c`."""
    result: list[Token] = []
    for index, token in enumerate(tokens):
        if token.key == "(" and key_at(tokens, index - 1) in ("values", "value"):
            result[-1:] = words(f"( {new_row} .")
        else:
            result.append(token)
    return result


def _to_files(cursor: Cursor, overwrite: bool) -> Write:
    if cursor.token.kind == "string":
        target = cursor.name()
    else:
        start = cursor.index
        cursor.index = closing(cursor.tokens, start + 1) + 1
        function = parse_relation(cursor.tokens[start : cursor.index], cursor.dialect)
        if not isinstance(function, Table):
            raise NotUnderstoodError(Reason.TABLE_FUNCTION, cursor.tokens[start].key)
        target = function.name
    columns = cursor.columns()
    cursor.until("select", "with", "values", "( select")
    return Write(target, cursor.query(), columns=columns, overwrite=overwrite)


def _multi_table(cursor: Cursor, overwrite: bool) -> tuple[Effect, ...]:
    """The effects of Snowflake's INSERT ALL and INSERT FIRST."""
    branches: list[tuple[Write, Select]] = []
    condition: list[Token] = []
    while verb := cursor.accept("when", "else", "into"):
        if verb == "when":
            condition = cursor.until("then")
            cursor.expect("then")
        elif verb == "into":
            write = Write(cursor.name(), Select(), columns=cursor.columns(), overwrite=overwrite)
            values = cursor.brackets() if cursor.accept("values") else []
            items = row_items(cursor, values) or (Star(),)
            branches.append((write, Select(items, clauses=parse_condition(condition, cursor.dialect))))
    source = cursor.query()
    return tuple(replace(write, query=replace(rows, source=source)) for write, rows in branches)


def from_first(cursor: Cursor) -> tuple[Effect, ...]:
    """Hive's `FROM source INSERT ... SELECT ... INSERT ... SELECT ...`, as one INSERT for each target."""
    source = cursor.until("insert")
    effects: list[Effect] = []
    while cursor.accept("insert"):
        branch = cursor.over([word("insert"), *cursor.until("insert")])
        head = branch.until("select")
        head += branch.until("where", "group by", "having", "order by", "lateral view", "limit", "distribute by",
                             "sort by", "cluster by", "window")  # fmt: skip
        effects += insert(cursor.over(head + source + branch.rest())).effects
    return tuple(effects)
