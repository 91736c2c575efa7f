"""Variables, cursors and the parameters of calls. Each is a small temporary table that lineage passes through.

Arguments reach parameters through variables that both the caller and the routine know.
"""

from __future__ import annotations

from msgspec.structs import replace

from lineage_miner.core.dialects import Dialect, Syntax
from lineage_miner.core.model import NotUnderstoodError, Reason
from lineage_miner.parse.ir import (
    Create,
    Define,
    Drop,
    Effect,
    Effects,
    Fetch,
    Generated,
    Invoke,
    Item,
    Join,
    Joined,
    Name,
    Query,
    Select,
    Star,
    Table,
    Use,
    Value,
    Write,
    column_at,
    copied,
    everything_in,
    names_in,
    passed_as,
)
from lineage_miner.parse.sql.functions import is_built_in
from lineage_miner.parse.sql.queries.parser import parse_condition, parse_items, parse_value
from lineage_miner.parse.sql.statements.cursor import Cursor, starts_query
from lineage_miner.parse.sql.text.lexer import (
    KEYWORDS,
    MASKED_STRING,
    Token,
    closing,
    find,
    key_at,
    unquoted,
    word,
    words,
)
from lineage_miner.parse.sql.text.names import variable

_ROWS_OF_A_TRIGGER = ("new", "old")
_GIVEN = frozenset(
    "tg_op tg_name tg_when tg_level tg_relid tg_relname tg_table_name tg_table_schema tg_nargs tg_argv tg_event tg_tag "
    "found sqlerrm sqlstate".split()
)
"""The variables that PL/pgSQL declares itself."""
NOT_FROM_TABLES = Select((Star(),), Generated((), Value()))
"""The result of SHOW or of a write."""
_STATEMENTS = ("execute", "call", "show", "describe", "insert", "update", "delete", "merge", "create", "copy")


def assign(name: Name, query: Query | None = None) -> Create:
    return Create(name, query=query, temporary="connection", if_exists="replace")


def block(code: Cursor) -> Effects:
    """The effects of the body of a routine or of DO."""
    keys = _GIVEN.intersection(token.key for token in code.tokens) if code.dialect.has(Syntax.PLPGSQL) else ()
    given = [variable(key) for key in sorted(keys)]
    tokens = code.rest()
    effects = (_with_used_fields(effect, tokens, code.dialect) for effect in code.script(tokens, in_block=True))
    return (*map(assign, given), *effects, *map(Drop, given))


def _with_used_fields(effect: Effect, tokens: list[Token], dialect: Dialect) -> Effect:
    """An effect that fills a record of the block's own, with the fields that are named if it is never used whole."""
    if not (isinstance(effect, Create) and effect.target.space == "variable" and effect.query and effect.with_data):
        return effect
    fields, is_declared = set(), False
    for index in (n for n, token in enumerate(tokens) if unquoted(token).lower() == effect.target.parts[0]):
        before, after = key_at(tokens, index - 1), tokens[index + 1 : index + 3]
        if [token.key for token in after[:1]] == ["."] and after[-1].kind in ("word", "quoted"):
            fields.add(dialect.column_name(unquoted(after[-1]), after[-1].kind == "quoted"))
        elif before in ("declare", ";") and _fits_itself(tokens, index + 1, effect.query):
            is_declared = True
        elif before not in ("into", "strict", "for") or key_at(tokens, index + 1) == ",":
            return effect
    return replace(effect, used=tuple(sorted(fields))) if is_declared else effect


def _fits_itself(tokens: list[Token], start: int, query: Query) -> bool:
    """Whether a declared type follows a query's columns: it is `record`, or the row type of the query's one table."""
    spelt = [unquoted(token).lower() for token in tokens[start : find(tokens, ";", start=start)]]
    name = spelt[:-2] if spelt[-2:] == ["%", "rowtype"] else spelt
    return spelt == ["record"] or name[-1:] == [*{table.parts[-1].lower() for table in names_in(query)}]


def rows_into(target: Write | Create, effects: Effects) -> Effects:
    """Some effects, with the rows that they would give to the client going into a table or a variable."""
    return tuple(
        replace(target, query=effect.query)
        if isinstance(effect, Fetch)
        else replace(effect, into=target)
        if isinstance(effect, Invoke) and not effect.is_function
        else effect
        for effect in effects
    )


def set_field(column: str, rows: Query) -> Write:
    """The effect of `NEW.column := ...` in a trigger."""
    return Write(variable("new"), rows, columns=(column,), operation="update")


def assign_row(names: list[str], rows: Query) -> Effects:
    """The effects of giving a row to variables. One name takes the whole row; several take a column each."""
    if len(names) == 1:
        return (assign(variable(names[0]), rows),)
    return tuple(assign(variable(name), column_at(rows, index)) for index, name in enumerate(names))


def assign_listed(listed: Cursor, rows: Query) -> Effects:
    """The effects of giving a row to the variables of a list with commas, as after INTO."""
    targets = listed.parts(listed.rest())
    return tuple(_assign_to(each, column_at(rows, n) if targets[1:] else rows) for n, each in enumerate(targets))


def _assign_to(target: Cursor, rows: Query) -> Create | Write:
    if target.accept("new ."):
        return set_field(target.column(), rows)
    name = variable(target.string() + (target.string() if target.peek(-1) in ("@", ":") else ""))
    if target.done:
        return assign(name, rows)
    # A field or an element changes, or `+=`: the rest of the variable stays.
    old = everything_in(name)
    return assign(name, Select((*old.items, Item("value", Value((Use(rows),)))), old.source))


def _has_from(tokens: list[Token]) -> bool:
    """Whether an expression goes on with FROM, as PL/pgSQL allows."""
    place = find(tokens, "from")
    return bool(place) and key_at(tokens, (place or 0) - 1) != "distinct"


def assigned_rows(cursor: Cursor, tokens: list[Token]) -> Query:
    """What stands to the right of an assignment: a query, or an expression as a row of one column."""
    if starts_query(tokens) and (key_at(tokens, 0) != "(" or closing(tokens, 0) == len(tokens) - 1):
        return cursor.query(tokens)
    if _has_from(tokens):
        return cursor.query(words("select") + tokens)
    return Select((Item("value", parse_value(tokens, cursor.dialect)),))


def _assignment(name: Name, cursor: Cursor) -> Effects:
    """The effects of one assignment. A string that the shaper left in place is a statement, for EXECUTE to run."""
    value = cursor.over(cursor.rest())
    if len(value.tokens) == 1 and value.token.kind == "string" and value.token.text != MASKED_STRING:
        return (Define(name, value.script(value.code())),)
    if value.peek() == "async" and value.peek(1) == "(":
        value = value.over(value.tokens[1:])
    if value.peek() == "(" and value.peek(1) in _STATEMENTS and value.peek(2) not in ("(", ")"):  # a RESULTSET
        return assign(name, NOT_FROM_TABLES), *rows_into(assign(name), value.script(value.brackets(), in_block=True))
    return (assign(name, assigned_rows(cursor, value.tokens)),)


def declare(cursor: Cursor) -> Effects:
    """The effects of what follows DECLARE or LET, or of one entry of a DECLARE section."""
    cursor.accept_all("or replace", "variable", "var")
    start = cursor.index
    name = variable(cursor.string())
    is_cursor = cursor.skip_past("cursor")
    listed = cursor.parts(cursor.brackets()) if is_cursor and cursor.peek() == "(" else []
    if is_cursor and cursor.skip_past("for", "is"):
        rows = cursor.rest()  # a query, or the name of a result set
        query = everything_in(variable(rows[0].text)) if len(rows) == 1 else assigned_rows(cursor, rows)
        # Its parameters may have the names of variables, which stay as they are.
        parameters = [replace(assign(variable(each.string())), if_exists="skip") for each in listed]
        return (*parameters, assign(name, query))
    cursor.index = start
    effects: list[Effect] = []
    for part in cursor.parts(cursor.rest()):
        name = variable(part.string())
        if part.accept("as table", "table"):
            columns = tuple(column.column() for column in part.parts(part.brackets()))
            effects.append(Create(name, declared=columns, temporary="connection", if_exists="replace"))
        else:
            effects.append(_like_a_table(name, part) or assign(name))
            if part.skip_past(":=", "=", "default", "alias for"):
                effects += _assignment(name, part)
    return tuple(effects)


def _like_a_table(name: Name, cursor: Cursor) -> Create | None:
    """A variable of the type `t%ROWTYPE` or `t.c%TYPE`, or in MariaDB `ROW TYPE OF t` or `TYPE OF t.c`."""
    cursor.accept("constant", "as")
    is_users = cursor.token.kind in ("word", "quoted") and unquoted(cursor.token).lower() not in KEYWORDS
    if cursor.dialect.has(Syntax.TABLE_TYPES) and is_users and find(cursor.tokens, "=", "(") is None:
        return replace(assign(name), declared=(table_type(cursor.name()),))
    anchor = cursor.accept("row type of", "type of")
    written = cursor.over(cursor.tokens[cursor.index : find(cursor.tokens, "%", "default", ":=", "=")])
    anchor = anchor or cursor.over(cursor.tokens[cursor.index + len(written.tokens) :]).accept("% rowtype", "% type")
    if "row" in anchor:
        table = written.name()
        return replace(assign(name, replace(everything_in(table), items=())), declared=(table,), with_data=False)
    if not anchor or len(written.tokens) < 3 or written.peek() in _ROWS_OF_A_TRIGGER:
        return None
    rows = cursor.query([word("select"), written.tokens[-1], word("from"), *written.tokens[:-2]])
    return replace(assign(name, rows), with_data=False)


def table_type(name: Name) -> Name:
    """The name of the routine that stands for a table type."""
    return Name((*name.parts[:-1], f"type {name.parts[-1]}"), "routine")


def _row(cursor: Cursor) -> Query:
    """A query, or a list of values in brackets."""
    if cursor.peek() == "(" and cursor.peek(1) not in ("select", "with", "from"):
        return Select(parse_items(cursor.brackets(), cursor.dialect))
    return assigned_rows(cursor, cursor.rest())


def set_variables(cursor: Cursor) -> Effects:
    """The effects of `v := x`, and of what follows SET in `SET v = x, w = y` or `SET (v, w) = (query)`."""
    effects: Effects = ()
    for part in cursor.parts(cursor.rest()):
        left = part.until("=", ":=")
        part.expect("=", ":=")
        if not left:
            raise NotUnderstoodError(Reason.UNPARSABLE, "a name is missing")
        if part.accept("cursor"):
            part.skip_past("for")
        if key_at(left, 0) == "(":
            effects += assign_listed(cursor.over(left[1:-1]), _row(part))
        elif len(left) == 1:
            effects += _assignment(variable(left[0].text), part)
        else:
            effects += (_assign_to(cursor.over(left), assigned_rows(cursor, part.rest())),)
    return effects


def fetch(cursor: Cursor) -> Effects:
    """The effects of `FETCH [NEXT FROM] c INTO a, b`. The cursor's query was read when it was declared."""
    source = cursor.until("into")
    if not cursor.accept("into"):
        return ()
    return assign_listed(cursor, everything_in(variable(source[-1].text)))


def bound_parameters(parameters: list[Name]) -> Effects:
    """How a routine starts: each parameter takes the argument given in its place or by its name."""
    places = [(passed_as(n), passed_as(parameter.parts[0])) for n, parameter in enumerate(parameters)]
    tables = [[Table(name, "", is_target=True) for name in pair] for pair in places]
    rows = [Select((Star(),), Joined(first, (Join(second),))) for first, second in tables]
    return tuple(map(assign, parameters, rows))


def call(
    name: Name, cursor: Cursor, arguments: list[Token], optional: bool = False, is_function: bool = False
) -> Effects:
    passed: list[Create] = []
    given, variables = cursor.parts(arguments), []
    for position, argument in enumerate(given):
        is_named = argument.peek(1) in ("=>", ":=") or (
            argument.peek(1) == "=" and cursor.dialect.has(Syntax.BARE_ARGUMENTS)
        )
        key = variable(argument.string()).parts[0] if is_named else position
        argument.index += is_named
        value = argument.until("output", "out")
        if held := _variable_in(value):  # it may be a table or a record, whose columns stay apart
            passed.append(copied(held, passed_as(key)))
            takes_output = not is_function and not (argument.done and cursor.dialect.has(Syntax.BARE_ARGUMENTS))
            variables += [(str(key), held)] * takes_output
        elif any(token.kind in ("word", "quoted") for token in value):
            passed.append(assign(passed_as(key), assigned_rows(cursor, value)))
    invoke = Invoke(Name(name.parts, "routine"), optional, None, len(given), is_function, tuple(variables))
    return (*passed, invoke, *(Drop(step.target) for step in passed))


def _variable_in(tokens: list[Token]) -> Name | None:
    """The variable that an argument is, if it is no more than a name."""
    *sigil, last = tokens or [word("null")]
    is_name = last.kind in ("word", "stage") and last.key not in (
        "null",
        "default",
        "true",
        "false",
        *_ROWS_OF_A_TRIGGER,
    )
    return variable(last.text) if is_name and [token.key for token in sigil] in ([], [":"], ["@"]) else None


def function_calls(cursor: Cursor) -> Effects:
    """The user's own functions among a list of expressions. Only PostgreSQL's can write."""
    effects: Effects = ()
    for part in cursor.parts(cursor.rest()) if cursor.dialect.has(Syntax.FUNCTIONS_WRITE) else ():
        width = 3 if part.peek(1) == "." else 1
        if part.token.kind in ("word", "quoted") and part.peek(width) == "(":
            name = part.name()
            if not is_built_in(name, cursor.dialect):
                effects += call(name, part, part.brackets(), is_function=True)
    return effects


def mentioned(cursor: Cursor) -> Effects:
    """The reads of a condition or a message: its subqueries, a trigger's fields, and calls of the user's functions.

    The rest is not parsed, since it has the syntax of the script and names only variables.
    """
    tokens, parts = cursor.tokens, []
    if _has_from(tokens):
        return (Fetch(Select(clauses=parse_condition(words("( select") + tokens + words(")"), cursor.dialect))),)
    while not cursor.done:
        start, key = cursor.index, cursor.peek()
        if key == "(" and cursor.peek(1) in ("select", "with"):
            cursor.brackets()
            parts.append(tokens[start - (key_at(tokens, start - 1) == "exists") : cursor.index])
        elif cursor.accept("update ("):  # T-SQL asks whether a column was set
            parts.append([*words("new ."), cursor.take()])
        elif cursor.token.kind not in ("word", "quoted") or cursor.peek(1) not in (".", "(") or cursor.peek(2) == ".":
            cursor.take()
        elif key in _ROWS_OF_A_TRIGGER and cursor.peek(1) == ".":
            cursor.index += 3
            parts += [tokens[start : cursor.index]] * (cursor.peek(-1) != "*")
        elif cursor.peek(2) == "*" and cursor.peek(1) == ".":
            cursor.take()
        elif not is_built_in(cursor.name(), cursor.dialect) and cursor.peek() == "(" and key[:1] != "@":
            cursor.brackets()
            parts.append(tokens[start : cursor.index])
    clauses = tuple(clause for part in parts for clause in parse_condition(part, cursor.dialect))
    return (Fetch(Select(clauses=clauses)),) if clauses else ()
