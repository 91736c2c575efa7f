"""Statements that change the connection: its namespace and its transaction."""

from __future__ import annotations

from lineage_miner.effects.actions import Effects, Enter, Transaction
from lineage_miner.model import Gap, Reason
from lineage_miner.sql.statements.cursor import Cursor
from lineage_miner.sql.statements.rows import rows_statement
from lineage_miner.sql.statements.variables import set_variables
from lineage_miner.sql.text.names import name_from_text
from lineage_miner.sql.text.tokens import Token, string_value, tokenize

_SET_CONFIG = ("set_config", "pg_catalog . set_config")


def _parts(cursor: Cursor) -> tuple[str, ...]:
    if cursor.token.kind == "string":
        return name_from_text(cursor.string(), cursor.dialect).parts
    return cursor.name().parts


def use(cursor: Cursor) -> Effects:
    cursor.expect("use")
    if cursor.peek() in ("role", "warehouse", "secondary") and cursor.index + 1 < len(cursor.tokens):
        return ()
    kind = cursor.accept("database", "catalog", "schema", "namespace") if len(cursor.tokens) > 2 else ""
    return (_enter(cursor, kind),)


def _enter(cursor: Cursor, kind: str) -> Enter:
    *catalog, last = _parts(cursor)
    if catalog:
        return Enter(catalog[-1], (last,))
    if kind == "catalog" or (kind in ("", "database") and cursor.dialect.use_names_catalog):
        return Enter(last)
    return Enter(schemas=(last,))


def set_(cursor: Cursor, in_block: bool) -> Effects:
    cursor.expect("set")
    dialect = cursor.dialect.name
    is_local = cursor.accept("local", "session") == "local"
    if cursor.accept("search_path"):
        cursor.expect("to", "=")
        return (_search_path(cursor, cursor.rest(), is_local),)
    if (
        cursor.token.kind == "word"
        and cursor.peek(1) not in ("=", ".")
        and (kind := cursor.accept("schema", "catalog"))
    ):
        return (_enter(cursor, kind),)
    if setting := cursor.accept("@@dataset_id =", "@@dataset_project_id ="):
        if cursor.token.kind != "string":
            return (Gap(Reason.DYNAMIC_SQL, "a default dataset that is not a literal"),)
        return (Enter(schemas=(cursor.string(),)) if setting.startswith("@@dataset_id") else Enter(cursor.string()),)
    if setting := cursor.accept("autocommit", "@@autocommit", "implicit_transactions"):
        return autocommit(cursor.rest(), inverted=setting == "implicit_transactions")
    is_variable = cursor.accept("variable", "var") or dialect in ("bigquery", "snowflake")
    is_variable = (
        is_variable or cursor.peek().startswith("@") or (in_block and dialect in ("mysql", "spark", "databricks"))
    )
    return set_variables(cursor) if is_variable and not cursor.peek().startswith("@@") else ()


def autocommit(value: list[Token], inverted: bool = False) -> Effects:
    is_on = bool(value) and value[-1].text.lower() in ("1", "on", "true")
    return (Transaction("automatic" if is_on != inverted else "manual"),)


def _search_path(cursor: Cursor, tokens: list[Token], is_local: bool) -> Enter:
    if [token.key for token in tokens] == ["default"]:
        return Enter(until_commit=is_local)
    schemas = []
    for part in cursor.parts(tokens):
        is_quoted = part.token.kind != "word"
        schemas.append(cursor.dialect.table_name(part.string(), is_quoted))
    return Enter(schemas=tuple(schema for schema in schemas if schema), until_commit=is_local)


def set_config(cursor: Cursor) -> Effects | None:
    """PostgreSQL's `SELECT set_config('search_path', ...), ...`, if that is the statement. It may read tables too."""
    if not cursor.over(cursor.tokens).accept(*(f"select {call}" for call in _SET_CONFIG)):
        return None
    cursor.expect("select")
    items = cursor.parts(cursor.until("into", "from", "where"))
    calls = [item for item in items if item.accept(*_SET_CONFIG)]
    only_configures = len(calls) == len(items) and not any(t.key in ("select", "from") for t in cursor.tokens[1:])
    # Nobody makes a table of settings, so an INTO names variables.
    reads = () if only_configures else rows_statement(cursor.over(cursor.tokens), in_block=True)
    return (*reads, *(effect for call in calls for effect in _configured(call)))


def _configured(cursor: Cursor) -> Effects:
    name, value, *local = cursor.parts(cursor.brackets())
    if name.string().lower() != "search_path":
        return ()
    if value.token.kind != "string" or len(value.tokens) > 1:
        return (Gap(Reason.DYNAMIC_SQL, "a search path that is not a literal"),)
    path = tokenize(string_value(value.token, cursor.dialect), cursor.dialect)
    return (_search_path(cursor, path, any(flag.peek() == "true" for flag in local)),)


def reset(cursor: Cursor) -> Effects:
    if cursor.accept("discard all"):
        return Transaction("discard"), Enter()
    if cursor.accept("discard temp", "discard temporary"):
        return (Transaction("discard"),)
    return (Enter(),) if cursor.accept("reset search_path", "reset all") else ()


def transaction(cursor: Cursor) -> Effects:
    verb = cursor.take().key
    cursor.accept_all("distributed", "work", "transaction", "tran")
    if verb in ("begin", "start"):
        return (Transaction("begin", cursor.string().lower() if cursor.dialect.name == "tsql" else ""),)
    if verb == "release":
        return (Transaction("release", cursor.tokens[-1].text.strip('"`').lower()),)
    if verb in ("savepoint", "save"):
        return (Transaction("savepoint", cursor.string().lower()),)
    if cursor.accept("prepared"):
        return () if verb == "commit" else (Gap(Reason.UNSUPPORTED, "ROLLBACK PREPARED"),)
    if verb == "rollback" and (
        cursor.accept("to savepoint", "to") or (cursor.dialect.name == "tsql" and not cursor.done)
    ):
        return (Transaction("rollback_to", cursor.string().lower()),)
    ended = Transaction("commit" if verb in ("commit", "end") else "rollback")
    return (ended, Transaction("begin")) if cursor.accept("and chain") else (ended,)
