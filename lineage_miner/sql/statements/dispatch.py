"""One statement to its effects, by its first word; and the statements that run other statements."""

from __future__ import annotations

from collections.abc import Callable

from lineage_miner.dialects import Dialect
from lineage_miner.effects.actions import Create, Define, Effects, Fetch, Invoke
from lineage_miner.effects.queries import Name, everything_in
from lineage_miner.model import NotUnderstoodError, Reason
from lineage_miner.sql.statements import alterations, definitions, settings, transfers, variables
from lineage_miner.sql.statements.cursor import Cursor
from lineage_miner.sql.statements.rows import rows_statement
from lineage_miner.sql.text.names import variable
from lineage_miner.sql.text.shape import MASKED_STRING
from lineage_miner.sql.text.tokens import Token, find, key_at, render, split, string_value, tokenize, word

ReadScript = Callable[[list[Token], Dialect, bool], Effects]

_ROWS = frozenset("select with ( values table from insert update delete merge upsert".split())
_BY_VERB: dict[str, Callable[[Cursor], Effects]] = {
    "create": definitions.create,
    "drop": alterations.drop,
    "truncate": alterations.truncate,
    "rename": alterations.rename,
    "exchange": alterations.rename,
    "copy": transfers.copy,
    "unload": transfers.unload,
    "load": transfers.load,
    "bulk": transfers.load,
    "export": transfers.export,
    "use": settings.use,
    "reset": settings.reset,
    "discard": settings.reset,
    "fetch": variables.fetch,
    **dict.fromkeys("begin start commit end rollback abort savepoint save".split(), settings.transaction),
}
_NO_LINEAGE = frozenset(
    "show describe desc grant revoke deny comment vacuum analyze analyse optimize refresh reindex cluster checkpoint "
    "lock unlock listen unlisten notify deallocate close move release unset list ls put get remove rm msck repair "
    "uncache clear add flush kill system check checksum raise raiserror throw print null exit leave iterate continue "
    "break signal resignal assert waitfor dbcc security reassign cancel help exists sync fsck reorg convert".split()
)


def statement(cursor: Cursor, in_block: bool, read_script: ReadScript) -> Effects:
    cursor = cursor.over(_with_literal_names(cursor.tokens, cursor.dialect))
    verb = cursor.peek()
    if in_block and cursor.token.kind in ("word", "quoted") and _is_assignment(cursor):
        return _assignment(cursor, read_script)
    if verb == "select" and (configured := settings.set_config(cursor)) is not None:
        return configured
    if verb in _ROWS or (verb == "replace" and cursor.peek(1) != "table"):
        return rows_statement(cursor, in_block)
    if verb == "alter" and cursor.accept("alter session"):
        return settings.autocommit(cursor.until(",")) if cursor.skip_past("autocommit =") else ()
    if verb == "set":
        return settings.set_(cursor, in_block)
    if handle := {"alter": alterations.alter, "replace": definitions.create}.get(verb) or _BY_VERB.get(verb):
        return handle(cursor)
    if verb in _NO_LINEAGE or cursor.done:
        return ()
    return _indirect(cursor, in_block, read_script)


def _with_literal_names(tokens: list[Token], dialect: Dialect) -> list[Token]:
    """Put the name itself in place of IDENTIFIER('name') and TABLE('name')."""
    result: list[Token] = []
    index = 0
    while index < len(tokens):
        token = tokens[index]
        if token.key in ("identifier", "table", "to_table") and key_at(tokens, index + 1) == "(":
            is_literal = key_at(tokens, index + 3) == ")" and tokens[index + 2].kind == "string"
            if is_literal and tokens[index + 2].text != MASKED_STRING:
                result += tokenize(" " + string_value(tokens[index + 2], dialect), dialect)
                index += 4
                continue
            if token.key == "identifier" and dialect.name in ("snowflake", "spark", "databricks"):
                raise NotUnderstoodError(Reason.DYNAMIC_SQL, "a name held in a variable")
        result.append(token)
        index += 1
    return result


def _is_assignment(cursor: Cursor) -> bool:
    ahead = 1
    while cursor.peek(ahead) == ".":
        ahead += 2
    return cursor.peek(ahead) in (":=", "=")


def _assignment(cursor: Cursor, read_script: ReadScript) -> Effects:
    if cursor.peek(2) == "(" and cursor.peek(3) in ("execute", "call", "insert", "update", "delete", "merge"):
        return read_script(cursor.tokens[3:-1], cursor.dialect, True)
    return variables.set_variables(cursor)


def _indirect(cursor: Cursor, in_block: bool, read_script: ReadScript) -> Effects:
    """Statements that hold or name another."""
    verb = cursor.take().key
    if verb == "explain":
        return read_script(cursor.rest(), cursor.dialect, in_block) if _explain_runs(cursor) else ()
    if verb == "do":
        cursor.index = next((n for n, token in enumerate(cursor.tokens) if token.kind == "string"), cursor.index)
        return () if cursor.dialect.name == "mysql" else read_script(_code(cursor), cursor.dialect, True)
    if verb == "prepare":
        name = Name((cursor.string().lower(),), "temporary")
        if not cursor.skip_past("as", "from"):
            return ()  # PREPARE TRANSACTION
        try:
            tokens = _code(cursor) if cursor.dialect.name == "mysql" else cursor.rest()
        except NotUnderstoodError as error:
            return (Define(name, (error.gap,)),)
        return (Define(name, read_script(tokens, cursor.dialect, False)),)
    if verb in ("execute", "exec", "call", "sp_rename", "sp_executesql"):
        cursor.index -= verb.startswith("sp_")
        return _execute(cursor, verb == "call", in_block, read_script)
    if verb == "cache":
        cursor.accept_all("lazy", "table")
        name = cursor.name() if not cursor.at_query() else None
        cursor.until("select", "with", "( select")
        return (Create(name, query=cursor.query(), temporary="connection"),) if name and not cursor.done else ()
    if verb == "perform":
        return rows_statement(cursor.over([word("select"), *cursor.rest()]))
    if verb == "open":
        opened = variable(cursor.string())
        return (variables.assign(opened, cursor.query()),) if cursor.skip_past("for") else ()
    if verb == "return":
        cursor.accept("query", "next")
        if cursor.peek() == "execute":
            return read_script(cursor.rest(), cursor.dialect, True)
        if cursor.accept("table"):
            inner = cursor.over(cursor.brackets())
            return (Fetch(inner.query() if inner.at_query() else everything_in(variable(inner.string()))),)
        reads = any(token.key == "select" for token in cursor.tokens)
        return (Fetch(variables.assigned_rows(cursor, cursor.rest())),) if reads else ()
    known = verb in ("undrop", "restore", "attach", "detach", "import", "backup", "handler", "apply", "xa")
    raise NotUnderstoodError(Reason.UNSUPPORTED if known else Reason.UNPARSABLE, verb.upper() if known else "")


def _explain_runs(cursor: Cursor) -> bool:
    """EXPLAIN ANALYZE runs its statement."""
    if cursor.peek() == "(" and not cursor.at_query():
        options = [[token.key for token in option] for option in split(cursor.brackets(), ",")]
        return any(o[0] in ("analyze", "analyse") and o[1:] not in (["false"], ["off"]) for o in options)
    runs = bool(cursor.accept_all("analyze", "analyse", "verbose") - {"verbose"})
    return runs and (cursor.dialect.name != "mysql" or cursor.at_query())


def _code(cursor: Cursor) -> list[Token]:
    """The statement in the string that comes next."""
    token = cursor.take()
    if token.kind != "string" or token.text == MASKED_STRING:
        raise NotUnderstoodError(Reason.DYNAMIC_SQL, "a statement that is put together as it runs")
    return tokenize(string_value(token, cursor.dialect), cursor.dialect)


def _execute(cursor: Cursor, is_call: bool, in_block: bool, read_script: ReadScript) -> Effects:
    dialect = cursor.dialect.name
    if dialect == "tsql":
        if cursor.peek(1) == "=":
            cursor.index += 2
        cursor.accept("sys .", "master . .")
        if cursor.accept("sp_rename"):
            return alterations.sp_rename(cursor)
        if cursor.accept("as"):
            return ()
    in_plpgsql = in_block and not is_call and dialect in ("postgres", "redshift")
    if cursor.accept("immediate (", "immediate", "(", "sp_executesql") or in_plpgsql or cursor.peek()[:1] == "@":
        cursor.accept("@stmt =", "@statement =")
        effects = read_script(_code(cursor), cursor.dialect, False)
        if find(cursor.tokens, "into", start=cursor.index) is not None and isinstance(effects[-1], Fetch):
            cursor.skip_past("into")
            names = [render(name) for name in split(cursor.until("using"), ",")]
            return variables.assign_row(names, effects[-1].query)
        return effects
    is_routine = is_call or dialect == "tsql" or (dialect == "snowflake" and bool(cursor.accept("task")))
    if not is_routine:
        return (Invoke(Name((cursor.string().lower(),), "temporary")),)
    parts = cursor.name().parts
    built_in = parts[-1].startswith(("sp_", "xp_", "system$")) or bool({"system", "BQ"} & set(parts[:-1]))
    return (Invoke(Name(parts, "routine"), optional=built_in),)
