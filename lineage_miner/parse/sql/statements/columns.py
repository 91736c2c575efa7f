"""What CREATE TABLE and ALTER TABLE say of columns: their types, keys, checks, defaults and generating expressions."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from msgspec.structs import replace

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.model import Gap, NotUnderstoodError
from lineage_miner.parse.ir import (
    Attach,
    AttachmentKind,
    Called,
    Clause,
    ColumnType,
    Fetch,
    Generated,
    Item,
    Name,
    Operation,
    Select,
    Star,
    Table,
    Use,
    Value,
    Write,
    nodes_in,
    reference,
    with_free_name,
)
from lineage_miner.parse.sql.functions import is_built_in
from lineage_miner.parse.sql.queries.parser import parse_value
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.statements.variables import mentioned
from lineage_miner.parse.sql.text.lexer import MASKED_STRING, Token, find, key_at, render, string_value, word
from lineage_miner.parse.sql.text.masking import touches_a_quote
from lineage_miner.parse.sql.text.names import name_from_text
from lineage_miner.parse.sql.types import is_standard, type_name

_STARTS_INDEX = {"mysql": ("key", "index", "fulltext", "spatial"), "tsql": ("index",), "clickhouse": ("projection",)}
"""By dialect, the words that cannot be a column's bare name."""
_CONSTRAINTS = frozenset(
    "constraint primary foreign unique check exclude index key fulltext spatial projection period".split()
)
_COMPUTES = ("as", "materialized", "alias")
_KEYS = ("primary key", "unique", "foreign key", "references", "check", "exclude")
_OPTIONS = (
    *_COMPUTES, *_KEYS, "constraint", "default", "not null", "null", "not for", "generated", "collate", "comment",
    "character set", "charset", "on update", "auto_increment", "autoincrement", "identity", "encode", "distkey",
    "sortkey", "options", "masking policy", "mask", "masked", "with masking", "with tag", "with options", "with (",
    "with values", "tag (", "codec", "ttl", "ephemeral", "first", "after", "storage", "compression", "compressed",
    "stored", "virtual", "persisted", "persistent", "invisible", "visible", "sparse", "rowguidcol", "filestream",
    "srid", "key", "using", "for", "deferrable", "not deferrable", "cascade", "restrict",
)  # fmt: skip
"""What ends a column's type, or the expression of an earlier option."""
_HAVE_FIELDS = ("struct", "map", "array", "range", "table")
_NO_ROW_TYPES = ("void", "trigger", "event_trigger", "record", "table", "null")
_UNITS = ("year", "quarter", "month", "week", "day", "hour", "epoch")
CONSTRAINTS: tuple[AttachmentKind, ...] = ("key", "foreign_key", "check")
PARTITION_KEY = "partition key"
PARENT = "parent"
"""The name of what makes a table a partition."""
ROW_FILTER = "row filter"
"""The name of a table's one policy on its rows, where policies are functions."""


class Column(NamedTuple):
    type: ColumnType
    attached: tuple[Attach | Gap, ...]


def column_entries(cursor: Cursor, tokens: list[Token]) -> list[Cursor]:
    """Split a list of columns at its commas, but not at those in `STRUCT<a INT, b INT>`."""
    entries: list[Cursor] = []
    open_types = 0
    for part in cursor.parts(tokens):
        if open_types:
            entries[-1].tokens += [word(","), *part.tokens]
        else:
            entries.append(part)
        for index, token in enumerate(part.tokens):
            if token.key == "<" and key_at(part.tokens, index - 1) in _HAVE_FIELDS:
                open_types += 1
            elif token.key == ">" and open_types:
                open_types -= 1
    return entries


def is_constraint(entry: Cursor) -> bool:
    """Whether an entry is a constraint or an index. Outside MySQL, `key` and `index` may name columns."""
    word, following = entry.peek(), entry.peek(1)
    if word in ("key", "index", "fulltext", "spatial", "projection", "period", "exclude"):
        is_typed_index = word == "index" and find(entry.tokens, "type") is not None
        is_reserved = word in _STARTS_INDEX.get(entry.dialect.name, ())
        return is_reserved or following in ("(", "using", "for") or is_typed_index
    return word in _CONSTRAINTS


def read_type(entry: Cursor) -> str | None:
    """The type that comes next, if one does and the shape tells all of it."""
    start = entry.index
    if entry.peek(1) == "<":  # the fields of a struct have options of their own
        depths = accumulate((token.key == "<") - (token.key == ">") for token in entry.tokens[start + 1 :])
        entry.index += next((n for n, depth in enumerate(depths) if not depth), 0)
    entry.until(*_OPTIONS)
    return type_name(render(entry.tokens[start : entry.index]), entry.dialect, is_declared=True)


def row_type(written: Cursor) -> tuple[str, ...]:
    """The name of the type that comes next, if it may be that of a table."""
    if not written.dialect.has(Syntax.ROW_TYPES) or written.token.kind not in ("word", "quoted"):
        return ()
    if written.peek() in _OPTIONS or is_standard(written.peek(), written.dialect):
        return ()
    name = written.name()
    is_own = is_built_in(name, written.dialect) or name.parts[-1] in _NO_ROW_TYPES or name.parts[-1].startswith("any")
    return () if is_own or written.peek() in ("%", "(") else name.parts


def owned(sequence: Name | None, table: Name, column: str) -> Attach:
    """A sequence that goes when its column does. By default it is named after both."""
    sequence = sequence or Name((*table.parts[:-1], f"{table.parts[-1]}_{column}_seq"))
    return Attach(table, "sequence", sequence.parts[-1], (column,), other=sequence)


def column(entry: Cursor, table: Name, name: str) -> Column:
    """What follows a column's name in its definition."""
    is_serial = entry.peek().removeprefix("big").removeprefix("small").rstrip("248") == "serial"
    other, declared = row_type(entry.over(entry.tokens[entry.index :])), read_type(entry)
    start, attached = entry.index, tuple(constraints(entry, table, name))
    options = entry.tokens[start:]
    if (is_serial or find(options, "as identity") is not None) and entry.dialect.has(Syntax.OWNED_SEQUENCES):
        attached += (owned(None, table, name),)
    elif other:
        attached += (Attach(table, "row_type", name, (name,), other=Name(other)),)
    is_required = find(options, "not null", "identity", "auto_increment") is not None or is_serial
    if entry.dialect.has(Syntax.NULLABLE_TYPES):
        is_required = "nullable(" not in (declared or "nullable(") and key_at(options, 0) != "null"
    return Column(ColumnType(name, declared, not is_required), attached)


def constraints(entry: Cursor, table: Name, own: str = "") -> Iterator[Attach | Gap]:
    """What one constraint of a table attaches to it; or the options of the column `own`."""
    name = ""
    while option := entry.skip_past("constraint", *_KEYS, *_COMPUTES, "default", "masking policy", "mask"):
        if option == "constraint":
            name = "" if entry.peek() in ("primary", "unique", "foreign", "check") else entry.column()
            continue
        try:
            if attach := _option(option, entry, table, own, name):
                yield attach
        except NotUnderstoodError as error:
            yield Gap(error.gap.reason, f"the {option.upper()} of {own or table.parts[-1]}")
        name = ""


def _option(option: str, entry: Cursor, table: Name, own: str, name: str) -> Attach | None:
    if option in ("masking policy", "mask"):
        return policy_call(entry, table, own)
    if option == "check":
        entry.accept("not for replication")
        return _check(entry, table, name) if entry.peek() == "(" else None
    if option in _KEYS:
        return _key(option, entry, table, own, name)
    if entry.peek(-2) == "by" or entry.accept("identity", "row start", "row end", "transaction_id", "sequence_number"):
        return None
    expression = entry.brackets() if option == "as" and entry.peek(-2) == "always" and entry.peek() == "(" else []
    expression = expression or _expression(entry)
    own = entry.column() if entry.accept("for") else own  # T-SQL's ADD DEFAULT 0 FOR c
    return computed(entry.over(expression), table, own, "default" if option == "default" else "generated_column")


def _expression(entry: Cursor) -> list[Token]:
    start = entry.index
    entry.index += entry.peek() not in ("(", "[", "case")  # it may be NULL, or start with a column called `key`
    entry.until(*_OPTIONS)
    while entry.peek(-1) == "is" or (entry.peek() == "for" and entry.peek(-1) == "value"):
        entry.index += 1 + (entry.peek() == "not")
        entry.until(*_OPTIONS)
    return entry.tokens[start : entry.index]


def over_rows(table: Name, items: tuple[Item, ...] = (), clauses: tuple[Clause, ...] = ()) -> tuple[Fetch]:
    """The body of what is worked out for each row of a table."""
    return (Fetch(Select(items, Table(table, table.parts[-1].lower(), is_target=True), clauses)),)


def computed(expression: Cursor, table: Name, own: str, kind: AttachmentKind) -> Attach | None:
    """A generated column; or a default, if it names another column, a sequence or a function of the user's."""
    if kind == "default" and (sequence := _sequence(expression.over(expression.tokens))):
        attach = computed(expression, table, own, "generated_column") if _may_depend(expression) else None
        return Attach(table, kind, own, body=attach.body if attach else (), other=sequence)
    if kind == "default" and (not _may_depend(expression) or touches_a_quote(expression.tokens)):
        return None
    value = parse_value(expression.tokens, expression.dialect)
    if kind == "default" and not any(isinstance(use.of, tuple) for use in value.uses) and not _calls(value, expression):
        return None
    return Attach(table, kind, own, body=over_rows(table, (Item(own, value),)))


def _sequence(default: Cursor) -> Name | None:
    """The sequence that a default takes its values from."""
    names = (token for n, token in enumerate(default.tokens[2:]) if default.tokens[n].key == "nextval")
    kept = [token for token in names if token.kind == "string" and token.text != MASKED_STRING]
    return name_from_text(string_value(kept[0], default.dialect), default.dialect) if kept else None


def _may_depend(default: Cursor) -> bool:
    """Whether it is more than constants and built-in functions, as nearly all are. It spares the parser."""
    tokens = default.tokens
    return any(
        not is_built_in(Name((token.text,)), default.dialect)
        if key_at(tokens, index + 1) == "("
        else not token.key.startswith(("null", "true", "false", "current_", "localtime", "sysdate", "session_user"))
        for index, token in enumerate(tokens)
        if token.kind in ("word", "quoted") and key_at(tokens, index - 1) != "::"
    )


def _calls(node: object, cursor: Cursor) -> bool:
    return any(isinstance(each, Called) and not is_built_in(each.name, cursor.dialect) for each in nodes_in(node))


def _check(entry: Cursor, table: Name, name: str) -> Attach:
    """A check. It has a body only if it could block a drop, or calls a function of the user's."""
    value = parse_value(entry.brackets(), entry.dialect)
    columns = tuple(dict.fromkeys(use.of[-1] for use in value.uses if isinstance(use.of, tuple)))
    blocks = len(columns) > 1 or entry.dialect.constraints_hold_columns == "all"
    body = over_rows(table, clauses=(Clause("filter", value),)) if blocks or _calls(value, entry) else ()
    return _named(Attach(table, "check", name, columns, body=body), "check", entry)


def matters(effect: Attach | Gap) -> bool:
    """Whether it is more than a check on one column, which goes with that column."""
    return not isinstance(effect, Attach) or effect.kind != "check" or bool(effect.body)


def _key(option: str, entry: Cursor, table: Name, own: str, name: str) -> Attach | None:
    columns: tuple[str, ...] = (own,)
    if not own:
        entry.accept_all("key", "index", "if not exists")
        if entry.dialect.has(Syntax.NUMBERED_CONSTRAINTS) and entry.peek() not in ("(", "using"):
            index = entry.column()
            name = name or index if option == "foreign key" else index
        entry.until("(")
        columns = names_in_list(entry.over(entry.brackets())) if not entry.done else ()
        columns += entry.columns() if option == "unique" and entry.accept("include") else ()
    if option not in ("foreign key", "references"):
        suffix = {"primary key": "pkey", "unique": "key", "exclude": "excl"}[option]
        return _named(Attach(table, "key", name, columns, is_primary=suffix == "pkey"), suffix, entry)
    if option == "foreign key":
        entry.expect("references")
    other = entry.name()
    if entry.dialect.has(Syntax.KEYS_STAY_IN_SCHEMA) and len(other.parts) == 1:
        other = Name((*table.parts[:-1], *other.parts))
    key = Attach(table, "foreign_key", name, columns, other=other, other_columns=entry.columns())
    return _named(_with_actions(key, entry), "fkey", entry)


def _with_actions(key: Attach, entry: Cursor) -> Attach:
    """A foreign key with what ON DELETE and ON UPDATE do to its own table."""
    entry.accept("match full", "match partial", "match simple")
    while event := entry.accept("on delete", "on update"):
        operation: Operation = "delete" if event == "on delete" else "update"
        action = entry.accept("cascade", "set null", "set default", "restrict", "no action")
        if (operation, action) == ("delete", "cascade"):
            write = Write(key.target, Select(), "none", operation="delete")
        else:
            cells = tuple(Item(name, Value()) for name in entry.columns() or key.columns)
            write = Write(key.target, Select(cells), "name", operation="update")
        if action.startswith(("cascade", "set")) and entry.dialect.enforces_foreign_keys:
            key = replace(key, on=(*key.on, operation), body=tuple(dict.fromkeys((*key.body, write))))
    return key


def names_in_list(cursor: Cursor) -> tuple[str, ...]:
    """The columns in a list of keys, as in `a(10) DESC, lower(b), date_trunc(c, day), d % 7 + e`."""
    names: list[str] = []
    while not cursor.done:
        before, after, is_first = cursor.peek(-1), cursor.peek(1), not names
        is_operand = not cursor.index or before in ("(", ",", "+", "-", "*", "/", "%", "||", "div", "mod", "from")
        is_function = after == "." or (after == "(" and (cursor.peek(2), cursor.peek(3)) != ("?", ")"))
        is_unit = cursor.peek() in _UNITS and (after == "from" or (after == ")" and before == "," and not is_first))
        if cursor.token.kind in ("word", "quoted") and is_operand and not (is_function or is_unit):
            names.append(cursor.column())
        else:
            cursor.take()
    return tuple(dict.fromkeys(names))


def _named(attach: Attach, suffix: str, cursor: Cursor) -> Attach:
    """A constraint with the name that MySQL or PostgreSQL would give it. Other engines' names cannot be foretold."""
    table, is_mysql = attach.target.parts[-1], cursor.dialect.has(Syntax.NUMBERED_CONSTRAINTS)
    if is_mysql and attach.is_primary:
        return replace(attach, name="primary")
    if attach.name:
        return attach
    if is_mysql:
        stems = {"fkey": f"{table.lower()}_ibfk_", "check": f"{table.lower()}_chk_"}
        return replace(attach, name=stems.get(suffix) or "".join(attach.columns[:1]), is_unnamed=True)
    lists_columns = suffix != "pkey" and (suffix != "check" or len(attach.columns) == 1)
    parts = [table, "_".join(attach.columns)] if lists_columns else [table]
    return replace(attach, name="_".join([*parts, suffix]), is_unnamed=True)


def primary_key_name(table: Name, cursor: Cursor) -> str:
    return with_free_name(_named(Attach(table, "key", "", is_primary=True), "pkey", cursor), ()).name


def index(cursor: Cursor, is_unique: bool) -> tuple[Attach, ...]:
    """What follows CREATE INDEX, where the index is a key, holds on to its columns, or calls a user's function."""
    cursor.accept_all("concurrently", "if not exists")
    name = "" if cursor.peek() == "on" else cursor.name().parts[-1]
    if not cursor.skip_past("on only", "on table", "on"):
        return ()
    if (table := cursor.name()).space != "table":
        return ()
    cursor.until("(")
    listed = cursor.over([] if cursor.done else cursor.brackets())
    columns = names_in_list(listed) + (cursor.columns() if cursor.skip_past("include") else ())
    condition = cursor.until("with", "on") if cursor.skip_past("where") else []
    calls = calls_among(cursor.over([*listed.tokens, word(","), *condition]))
    if not (calls or (is_unique and cursor.dialect.has_triggers) or cursor.dialect.constraints_hold_columns == "all"):
        return ()
    body = over_rows(table, clauses=calls) if calls else ()
    parts = cursor.parts(listed.tokens)
    labels = tuple(part.name().parts[-1] if part.token.kind in ("word", "quoted") else "expr" for part in parts)
    return (replace(_named(Attach(table, "key", name, labels, body=body), "idx", cursor), columns=columns),)


def calls_among(cursor: Cursor) -> tuple[Clause, ...]:
    """The calls of the user's functions among some tokens that need not be one expression."""
    found = mentioned(cursor) if cursor.dialect.has(Syntax.FUNCTIONS_WRITE) else ()
    queries = (each.query for each in found if isinstance(each, Fetch) and isinstance(each.query, Select))
    return tuple(clause for query in queries for clause in query.clauses)


def policy_call(cursor: Cursor, table: Name, own: str = "") -> Attach:
    """A mask of the column `own`, or a row filter: in Snowflake and Databricks, a function of some columns."""
    function = Name(cursor.name().parts, "routine")
    others = cursor.brackets() if cursor.accept("on", "using columns", "using") else []
    columns = tuple(dict.fromkeys((own,) * bool(own) + names_in_list(cursor.over(others))))
    call = Called(function, tuple(Item(None, reference(name)) for name in columns), (), Generated(()))
    body = over_rows(table, clauses=(Clause("filter", Value((Use(Select((Star(),), call)),))),))
    return Attach(table, "policy", own or ROW_FILTER, columns, ("select",), body=body)
