"""Calls of procedures and functions. Arguments reach parameters through variables that both sides know."""

from __future__ import annotations

import re

from sqlglot.dialects.postgres import Postgres

from lineage_miner.effects.actions import Create, Drop, Effects, Invoke
from lineage_miner.effects.queries import Join, Joined, Name, Select, Star, Table
from lineage_miner.sql.statements.cursor import Cursor
from lineage_miner.sql.statements.variables import assign, assigned_rows
from lineage_miner.sql.text.names import variable
from lineage_miner.sql.text.tokens import Token

_BUILT_INTO_POSTGRES = re.compile(
    r"(pg|txid|has|current|inet|to|json|jsonb|lo|array|regexp|quote|make|clock|statement|transaction|gen|uuid|st)_\w+"
    r"|(next|curr|last|set)val|version|now|exists|array|row|not|in|and|or|set_config|\w+_description|timezone|age"
    r"|format_type|row_to_json"
)


def _argument(position_or_name: int | str) -> Name:
    return variable(f"argument {position_or_name}")


def bound_parameters(parameters: list[Name]) -> Effects:
    """How a routine starts: each parameter takes the argument given in its place or by its name."""
    places = [(_argument(n), _argument(parameter.parts[0])) for n, parameter in enumerate(parameters)]
    tables = [[Table(name, "", is_target=True) for name in pair] for pair in places]
    rows = [Select((Star(),), Joined(first, (Join(second),))) for first, second in tables]
    return tuple(map(assign, parameters, rows))


def call(name: Name, cursor: Cursor, arguments: list[Token], optional: bool = False) -> Effects:
    passed: list[Create] = []
    for position, argument in enumerate(cursor.parts(arguments)):
        is_named = argument.peek(1) in ("=>", ":=") or (argument.peek(1) == "=" and cursor.dialect.name == "tsql")
        key = variable(argument.string()).parts[0] if is_named else position
        argument.index += is_named
        value = argument.until("output", "out")
        if any(token.kind in ("word", "quoted") for token in value):
            passed.append(assign(_argument(key), assigned_rows(cursor, value)))
    return (*passed, Invoke(Name(name.parts, "routine"), optional), *(Drop(step.target) for step in passed))


def function_calls(cursor: Cursor) -> Effects:
    """The user's own functions among a list of expressions. Only PostgreSQL's can write."""
    effects: Effects = ()
    for part in cursor.parts(cursor.rest()) if cursor.dialect.name == "postgres" else ():
        width = 3 if part.peek(1) == "." else 1
        if part.token.kind in ("word", "quoted") and part.peek(width) == "(":
            name = part.name()
            if not _is_built_in(name):
                effects += call(name, part, part.brackets())
    return effects


def _is_built_in(name: Name) -> bool:
    *schema, function = name.parts
    if schema:
        return schema[-1] in ("pg_catalog", "information_schema")
    known = (Postgres.parser_class.FUNCTIONS, Postgres.parser_class.FUNCTION_PARSERS)
    return any(function.upper() in names for names in known) or bool(_BUILT_INTO_POSTGRES.fullmatch(function))
