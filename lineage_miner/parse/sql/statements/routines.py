"""The definitions of procedures, functions, aggregates, tasks and events: their signatures and their bodies."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.model import Gap, Reason
from lineage_miner.parse.ir import (
    Aliased,
    Create,
    Define,
    Drop,
    Effects,
    Fetch,
    Invoke,
    Item,
    Name,
    Query,
    Rename,
    Select,
    Star,
    Table,
    copied,
    passed_as,
    reference,
)
from lineage_miner.parse.sql.functions import is_built_in
from lineage_miner.parse.sql.statements import attachments
from lineage_miner.parse.sql.statements.columns import column_entries, row_type
from lineage_miner.parse.sql.statements.create import MODIFIERS, skip_mysql_view_options
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.statements.variables import assign_row, assigned_rows, block, bound_parameters, call
from lineage_miner.parse.sql.text.lexer import (
    KEYWORDS,
    MASKED_STRING,
    Token,
    find,
    key_at,
    render,
    string_value,
    tokenize,
    unquoted,
    word,
    words,
)
from lineage_miner.parse.sql.text.names import variable
from lineage_miner.parse.sql.types import type_name

KINDS = (
    "procedure", "proc", "table function", "aggregate function", "function", "routine", "aggregate", "task",
    "event trigger", "event",
)  # fmt: skip
POLICIES = ("row access policy", "masking policy")
"""Snowflake's are functions that a table applies."""
_BODY_STARTS = (
    "as", "begin", "return", "select", "insert", "update", "delete", "replace", "call", "if", "while", "do", "->", ";",
)  # fmt: skip
_BARE_BODY_STARTS = ("set", "create", "drop", "alter", "truncate", "with", "case", "loop", "repeat", "(")
_MODES = ("in out", "inout", "in", "out", "variadic")
_SECOND_WORDS = ("precision", "varying", "with", "without", "array")
"""Of a type, so that the word before is no parameter's name."""


class _Parameter(NamedTuple):
    name: Name
    mode: str
    type: Cursor
    has_default: bool


def _accept_kind(cursor: Cursor) -> str:
    if kind := cursor.accept("alter task", "alter event"):
        found = find(cursor.tokens, "modify as", "do", ";", start=cursor.index)
        return kind.split()[1] if found is not None and cursor.tokens[found].key != ";" else ""
    if not cursor.accept("create") and not (cursor.dialect.has(Syntax.BATCHES) and cursor.accept("alter")):
        return ""
    cursor.accept_all(*MODIFIERS)
    skip_mysql_view_options(cursor)
    policies = POLICIES if cursor.dialect.has(Syntax.POLICY_FUNCTIONS) else ()
    return "" if cursor.accept("event table") else cursor.accept(*KINDS, *policies, "trigger", "constraint trigger")


def starts_routine(cursor: Cursor) -> bool:
    """Whether the next statement defines something with a body, which may hold statements of its own."""
    start = cursor.index
    kind = _accept_kind(cursor)
    cursor.index = start
    return bool(kind)


def routine(cursor: Cursor, read_block: Callable[[], Effects]) -> Effects:
    """The definition of a routine or a trigger. `read_block` reads the statement or block that comes next."""
    kind = _accept_kind(cursor)
    if kind in ("trigger", "constraint trigger"):
        return attachments.trigger(cursor, read_block)
    cursor.accept("if not exists", "if exists")
    name = _name(cursor, kind)
    if kind in POLICIES:
        cursor.expect("as")
    parameters, start = _parameters(cursor), cursor.index
    outputs = [each.name for each in parameters if "out" in each.mode]
    row_types = [each.type for each in parameters]
    if cursor.accept("returns table") and cursor.peek() == "(":
        outputs = [variable(entry.column()) for entry in column_entries(cursor, cursor.brackets())]
    elif cursor.accept("returns setof", "returns"):
        row_types.append(cursor.over(cursor.tokens[cursor.index : cursor.index + 5]))
    if kind in ("aggregate", "event trigger"):
        body = _functions_of(cursor.over(cursor.until(";")))
    else:
        body = _body(cursor, kind, read_block, name, [each.name for each in parameters])
    header = cursor.tokens[start : cursor.index]
    inputs = [each for each in parameters if each.mode != "out" or not cursor.dialect.has(Syntax.PLPGSQL)]
    passed = [each.name for each in (parameters if kind.startswith("proc") else inputs)]
    given_back = tuple(n for n, each in enumerate(parameters) if "out" in each.mode and kind.startswith("proc"))
    if (
        given_back
        and cursor.dialect.has(Syntax.PLPGSQL)
        and body
        and isinstance(last := body[-1], Fetch)
        and _is_plain_sql(header)
    ):
        body += assign_row([output.parts[0] for output in outputs], last.query)
    define = Define(
        name,
        (
            *bound_parameters(passed),
            *(_with_results(body, outputs) if kind == "function" else body),
            *(copied(passed[n], passed_as(n)) for n in given_back),
            *map(Drop, passed),
        ),
        tuple(each.parts[0] for each in passed),
        schemas=_search_path(cursor.over(header)),
        signature=tuple(_signature(each) for each in inputs),
        defaults=sum(each.has_default for each in inputs),
        is_variadic=any(each.mode == "variadic" for each in inputs) or len(passed) > len(inputs),
        row_types=(rows := tuple(dict.fromkeys(filter(None, map(row_type, row_types))))),
        fields=_fields(parameters, cursor.over(header)) if rows else (),
        binds_early=_binds_early(cursor.over(header)),
        runs_itself=kind.startswith("event"),
        unused=_unused(passed, header, body) if kind == "function" else (),
        outputs=given_back,
    )
    if kind.endswith(("function", "policy")) and len(body) == 1 and isinstance(body[0], Fetch):
        names = tuple(output.parts[0] for output in outputs)
        returns, returned = Select((Star(),), Aliased(body[0].query, None, names)), row_types[len(parameters) :]
        passes_rows = any(_is_all_of(body[0].query, row_type(each.over(each.tokens))) for each in returned)
        return (replace(define, returns=returns, passes_rows=passes_rows),)
    return (define,)


def _is_all_of(query: Query, table: tuple[str, ...] | None) -> bool:
    if not isinstance(query, Select) or query.items != (Star(),):
        return False
    source = query.source.relation if isinstance(query.source, Aliased) else query.source
    return isinstance(source, Table) and source.name.parts == table


def _is_plain_sql(header: list[Token]) -> bool:
    """Whether a routine is written in PostgreSQL's plain SQL, where the last query gives its outputs."""
    return find(header, "language sql", "begin atomic") is not None


def _unused(parameters: list[Name], tokens: list[Token], body: Effects) -> tuple[int, ...]:
    """The positions of the parameters that a body in SQL does not name."""
    text = render(tokens).lower()
    if not body or any(isinstance(effect, Gap) for effect in body) or re.search(r"\$\d", text):
        return ()
    patterns = (rf"(?<!\w){re.escape(parameter.parts[0])}(?!\w)" for parameter in parameters)
    return tuple(position for position, pattern in enumerate(patterns) if not re.search(pattern, text))


def _name(cursor: Cursor, kind: str) -> Name:
    """A routine's name. An event often has that of the procedure that it calls, so its kind is put first."""
    *schema, name = cursor.name().parts
    return Name((*schema, f"{kind} {name}" if kind.startswith("event") else name), "routine")


def _with_results(body: Effects, outputs: list[Name]) -> Effects:
    """A function's body, giving rows under the names of its outputs; and the outputs too, if it assigns to them."""
    names = tuple(output.parts[0] for output in outputs)
    named = tuple(
        Fetch(Select((Star(),), Aliased(effect.query, None, names))) if names and isinstance(effect, Fetch) else effect
        for effect in body
    )
    if not any(isinstance(effect, Create) and effect.target in outputs for effect in body):
        return named
    return (*named, Fetch(Select(tuple(Item(name, reference(f"@{name}")) for name in names))))


def _binds_early(header: Cursor) -> bool:
    found = header.skip_past("begin atomic", "return", "schemabinding", "as", "begin")
    return found == "schemabinding" or (found in ("begin atomic", "return") and header.dialect.views_bind_early)


def anonymous_procedure(cursor: Cursor) -> Effects:
    """The effects of Snowflake's `WITH p AS PROCEDURE ... CALL p(...)`, which runs at once and is not kept."""
    cursor.expect("with")
    name = cursor.take()
    cursor.expect("as procedure")
    parameters = [each.name for each in _parameters(cursor)]
    definition = cursor.over(cursor.until(f"call {name.key}" if name.key else "call"))
    cursor.expect("call")
    invocation = cursor.over(cursor.until(";"))
    called = invocation.name()
    steps = call(called, invocation, invocation.brackets())
    body = _body(definition, "procedure", lambda: definition.script(definition.rest(), in_block=True), called, [])
    if find(definition.tokens, ",") is not None and definition.tokens[-1].key == ")":
        body += (Gap(Reason.UNSUPPORTED, "a CTE beside an anonymous procedure"),)
    run = (*bound_parameters(parameters), *body, *map(Drop, parameters))
    return tuple(effect for step in steps for effect in (run if isinstance(step, Invoke) else (step,)))


def _search_path(definition: Cursor) -> tuple[str, ...] | None:
    if definition.skip_past("execute as caller") and definition.dialect.has(Syntax.CALLERS_RIGHTS):
        return ()
    if not definition.skip_past("set search_path to", "set search_path ="):
        return None
    schemas: list[str] = []
    while not schemas or definition.accept(","):
        is_quoted = definition.token.kind != "word"
        schemas.append(definition.dialect.table_name(definition.string(), is_quoted))
    return None if "?" in schemas else tuple(filter(None, schemas))


def _parameters(cursor: Cursor) -> list[_Parameter]:
    if cursor.peek() == "(":
        tokens = cursor.brackets()
    elif cursor.dialect.has(Syntax.BARE_ARGUMENTS) and cursor.peek()[:1] == "@":
        start = cursor.index
        _skip_to_batch_body(cursor)
        tokens, cursor.index = cursor.tokens[start : cursor.index], start
    else:
        return []
    tokens = [word(",") if token.key == "order" else token for token in tokens if token.key not in ("by", "*")]
    return [_parameter(entry, number) for number, entry in enumerate(column_entries(cursor, tokens), 1)]


def _parameter(entry: Cursor, number: int) -> _Parameter:
    mode = entry.accept(*_MODES)
    is_type = entry.peek() in KEYWORDS and entry.peek(1) in _SECOND_WORDS
    is_named = entry.tokens[entry.index + 1 :] and entry.peek(1) not in ("(", "[", ".", "default", "=") and not is_type
    name = variable(entry.string() if is_named else f"parameter_{number}")
    mode = mode or entry.accept(*_MODES, "as")
    written = entry.over(entry.until("default", "=", "output", "out", "readonly", "as", "with recompile", "comment"))
    mode = "inout" if entry.tokens[-1].key in ("output", "out") and entry.dialect.has(Syntax.BARE_ARGUMENTS) else mode
    return _Parameter(name, mode, written, entry.peek() in ("default", "="))


def _signature(parameter: _Parameter) -> str:
    """A parameter's type as overloads differ by it: with no size."""
    sizeless = re.sub(r"\(.*?\)", "", render(parameter.type.tokens))
    return type_name(sizeless, parameter.type.dialect) or ""


def _fields(parameters: list[_Parameter], definition: Cursor) -> tuple[str, ...]:
    """The fields that a body takes from its parameters, as in `p.a`, `$1.a` and `(p).a`."""
    rows = {name for n, each in enumerate(parameters, 1) for name in (each.name.parts[0], f"${n}")}
    parts = (
        tokenize(string_value(t, definition.dialect), definition.dialect) if t.kind == "string" else [t]
        for t in definition.tokens
    )
    code, found = definition.over([token for part in parts for token in part if token.key != ")"]), []
    while not code.done:
        if unquoted(code.take()).lower() in rows and code.accept(".") and code.token.kind in ("word", "quoted"):
            found.append(code.column())
    return tuple(dict.fromkeys(found))


def _functions_of(cursor: Cursor) -> Effects:
    """The calls that an aggregate or an event trigger makes."""
    if cursor.skip_past("execute function", "execute procedure"):
        return (Invoke(Name(cursor.name().parts, "routine"), arguments=0, is_function=True),)
    names = []
    for option in cursor.parts(cursor.brackets()) if cursor.peek() == "(" else ():
        if option.take().key.endswith("func") and option.accept("="):
            names.append(Name(option.name().parts, "routine"))
    if not names:  # the old syntax has its options where the parameters are
        return (Gap(Reason.UNKNOWN_ROUTINE, "its state function"),)
    return tuple(Invoke(name, is_built_in(name, cursor.dialect), is_function=True) for name in names)


def _skip_to_batch_body(cursor: Cursor) -> None:
    cursor.until("as")
    while not cursor.done and (cursor.peek(-1) in ("execute", "exec") or cursor.peek(-1).startswith("@")):
        cursor.take()
        cursor.until("as")


def _body(cursor: Cursor, kind: str, read_block: Callable[[], Effects], name: Name, parameters: list[Name]) -> Effects:
    start = cursor.index
    if cursor.dialect.has(Syntax.BATCHES):
        _skip_to_batch_body(cursor)
        cursor.take()
        header, code = cursor.over(cursor.tokens[start : cursor.index - 1]), cursor.over(cursor.until("go"))
        if kind == "function":
            code.tokens = _with_results_selected(header, code.tokens)
        is_sql = code.tokens and code.peek() != "external"
        return code.script(code.tokens, in_block=True) if is_sql else _foreign_body(code, kind, name)
    is_bare = kind == "procedure" and cursor.dialect.has(Syntax.BARE_BODIES)
    cursor.until(*(("do", ";") if kind == "event" else _BODY_STARTS + _BARE_BODY_STARTS * is_bare))
    while cursor.peek() == "as" and cursor.peek(-1) == "execute":
        cursor.take()
        cursor.until(*_BODY_STARTS)
    cursor.accept("as", "do", "->")
    if cursor.token.text == MASKED_STRING or cursor.done or cursor.peek() == ";":
        cursor.until(";")
        return _foreign_body(cursor.over(cursor.tokens[start : cursor.index]), kind, name)
    if cursor.token.kind == "string":
        tokens = tokenize(cursor.string(), cursor.dialect)
    elif cursor.dialect.has(Syntax.PLPGSQL) and cursor.accept("begin atomic"):
        tokens = [] if cursor.peek() == "end" else cursor.until("; end")
        cursor.accept(";")
    elif not kind.endswith(("function", "policy")) or cursor.peek() in ("begin", "if", "while"):
        return read_block()
    else:
        tokens = cursor.until(";", "comment =", "exempt_other_policies")
    cursor.until(";")
    code = cursor.over(_with_names(tokens, name, parameters) if cursor.dialect.has(Syntax.PLPGSQL) else tokens)
    is_expression = kind.endswith(("function", "policy")) and not cursor.dialect.has(Syntax.FUNCTIONS_WRITE)
    if is_expression and find(code.tokens, ";") is None:
        code.accept("return")
        return (Fetch(assigned_rows(code, code.rest())),)
    return block(code)


def _with_results_selected(header: Cursor, code: list[Token]) -> list[Token]:
    """A T-SQL function's body with a SELECT for `RETURN @v`, and for the variable of `RETURNS @t TABLE (...)`."""
    code = [
        word("select") if token.key == "return" and key_at(code, n + 1)[:1] == "@" else token
        for n, token in enumerate(code)
    ]
    if not code or header.peek()[:1] != "@":
        return code
    declaration = header.until("with")
    return [word("declare"), *declaration, word(";"), *code, *words("; select * from"), declaration[0]]


def _with_names(code: list[Token], routine: Name, parameters: list[Name]) -> list[Token]:
    """A body with each parameter under its bare name, where it stood as `$1` or as `routine.name`."""
    names = {f"${n}": name.parts[0] for n, name in enumerate(parameters, 1) if name.parts[0].isidentifier()}
    result: list[Token] = []
    for token in code:
        if [each.key for each in result[-2:]] == [routine.parts[-1], "."] and token.key in names.values():
            result[-2:] = [replace(token, spaced=True)]
        else:
            result.append(Token("quoted", f'"{names[token.key]}"', "", True) if token.key in names else token)
    return result


def _foreign_body(header: Cursor, kind: str, name: Name) -> Effects:
    """The effects of a body that is not SQL: none where it cannot use tables, and otherwise a gap."""
    language = (
        header.string().lower() if header.skip_past("language", "soname", "using", "api_integration", "service") else ""
    )
    has_code = any(token.key in ("as", "external", "remote") for token in header.tokens)
    if not (language or has_code):
        return (Gap(Reason.UNKNOWN_ROUTINE, "its body is not in the log"),)
    is_confined = kind.endswith("function") and header.dialect.has(Syntax.CONFINED_FUNCTIONS)
    is_extension = language == "c" and is_built_in(name, header.dialect)
    if (is_confined and language != "sql") or is_extension or language == "internal":
        return ()
    return (Gap(Reason.UNKNOWN_ROUTINE, "its body is not SQL"),)


def _overload(cursor: Cursor, kind: str) -> tuple[Name, tuple[str, ...] | None]:
    """The routine that comes next, with its signature if that is given."""
    cursor.accept("if exists")
    name = _name(cursor, kind)
    if cursor.peek() != "(":
        return name, None
    return name, tuple(_signature(each) for each in _parameters(cursor) if each.mode != "out")


def drop(kind: str, cursor: Cursor, cascade: bool) -> Effects:
    """The effects of what follows DROP FUNCTION and its kin."""
    overloads = [_overload(part, kind) for part in cursor.parts(cursor.rest())]
    return tuple(Drop(name, cascade, signature) for name, signature in overloads)


def alter(kind: str, cursor: Cursor) -> Effects:
    """The effects of what follows ALTER FUNCTION and its kin."""
    name, signature = _overload(cursor, kind)
    if find(cursor.tokens, "set search_path") is not None:
        schemas = _search_path(cursor)  # one that is not known leaves the body unknown too
        return (Drop(name, signature=signature) if schemas is None else Rename(name, name, False, signature, schemas),)
    if cursor.skip_past("reset search_path", "reset all"):
        return (Rename(name, name, signature=signature, schemas=()),)
    move = cursor.skip_past("rename to", "set schema")
    if not move:  # a new body comes with no parameters, so it is taken to be unknown
        return (Drop(name),) if cursor.skip_past("set body") else ()
    new = _name(cursor, kind)
    to = Name((*name.parts[:-2], *new.parts, name.parts[-1]), "routine") if move == "set schema" else new
    return (Rename(name, to, signature=signature),)
