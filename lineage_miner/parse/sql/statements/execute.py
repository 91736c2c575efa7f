"""Statements that hold or name another: EXECUTE, CALL, PREPARE, DO, EXPLAIN and their kin."""

from __future__ import annotations

from collections.abc import Callable

from msgspec.structs import replace

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.model import Gap, NotUnderstoodError, Reason
from lineage_miner.parse.ir import (
    Create,
    Define,
    Drop,
    Effects,
    Fetch,
    Invoke,
    Name,
    Transaction,
    copied,
    everything_in,
)
from lineage_miner.parse.sql.statements import variables
from lineage_miner.parse.sql.statements.alter import sp_rename
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.statements.select import rows_statement
from lineage_miner.parse.sql.statements.settings import configured_paths
from lineage_miner.parse.sql.statements.variables import call
from lineage_miner.parse.sql.text.lexer import Token, key_at, split, word
from lineage_miner.parse.sql.text.names import variable

_DISCARDED = variable("discarded rows")
_MOVE_DATA = ("snapshot", "migrate", "add_files", "register_table", "create_changelog_view")
"""Those of Iceberg's and Trino's own procedures that fill one table from another."""


class Indirection:
    """Each method reads what follows the word that it is named after."""

    def __init__(self, cursor: Cursor, in_block: bool) -> None:
        self._cursor = cursor
        self._dialect = cursor.dialect
        self._in_block = in_block

    def reader_of(self, verb: str) -> Callable[[], Effects] | None:
        return {
            **dict.fromkeys(("assert", "raise", "print", "raiserror", "signal", "resignal", "throw"), self.message),
            "async": lambda: self._cursor.script(self._cursor.brackets(), self._in_block),
            "cache": self.cache,
            "call": self.call,
            "do": self.do,
            "exec": self.execute,
            "execute": self.execute,
            **dict.fromkeys(("exit", "continue"), self.jump),
            "explain": self.explain,
            "open": self.open,
            "perform": self.perform,
            "prepare": self.prepare,
            "return": self.return_,
            "sp_executesql": self.immediate,
            "sp_rename": lambda: sp_rename(self._cursor),
            "using": self.using,
        }.get(verb)

    def explain(self) -> Effects:
        """The effects of the statement under EXPLAIN ANALYZE; none for a plain EXPLAIN, which runs nothing."""
        cursor = self._cursor
        if cursor.peek() == "(" and not cursor.at_query():
            options = [[token.key for token in option] for option in split(cursor.brackets(), ",")]
            runs = any(name in ("analyze", "analyse") and value not in (["false"], ["off"]) for name, *value in options)
        else:
            runs = bool(cursor.accept_all("analyze", "analyse", "verbose") - {"verbose"})
            runs = runs and (not self._dialect.has(Syntax.EXPLAIN_TABLE) or cursor.at_query())
        return self._cursor.script(cursor.rest(), self._in_block) if runs else ()

    def do(self) -> Effects:
        if self._dialect.has(Syntax.DO_EXPRESSION):
            return self.message()
        self._cursor.accept("language plpgsql")
        return variables.block(self._cursor.over(self._cursor.code()))

    def prepare(self) -> Effects:
        cursor = self._cursor
        name = Name((cursor.string().lower(),), "temporary")
        if not cursor.skip_past("as", "from"):
            return (Transaction("commit"),)  # PREPARE TRANSACTION: the session is done with it
        return (Define(name, self._held() if self._dialect.has(Syntax.PREPARE_FROM) else cursor.script(cursor.rest())),)

    def _held(self) -> Effects:
        """The statement in the string or the variable that comes next."""
        cursor = self._cursor
        cursor.accept(":")
        if cursor.token.kind == "word" and cursor.peek(1) in ("", ")", ",", "using", "into"):
            return (Invoke(variable(cursor.string())),)
        try:
            return cursor.script([part for token in cursor.code() for part in self._in_place_of(token)])
        except NotUnderstoodError as error:
            return (error.gap,)

    def _in_place_of(self, token: Token) -> list[Token]:
        """For `$1` in a statement that PL/pgSQL executes, the first expression after USING."""
        given = self._cursor.over(self._cursor.tokens[self._cursor.index :]) if token.key[:1] == "$" else None
        if not (given and self._dialect.has(Syntax.PLPGSQL) and given.skip_past("using")):
            return [token]
        arguments = {f"${n}": argument for n, argument in enumerate(split(given.until("into"), ","), 1)}
        return [word("("), *arguments[token.key], word(")")] if token.key in arguments else [token]

    def execute(self) -> Effects:
        cursor = self._cursor
        if self._dialect.has(Syntax.BARE_ARGUMENTS):
            if cursor.peek(1) == "=":  # EXEC @status = p
                cursor.index += 2
            cursor.accept("sys .", "master . .", "master . dbo .")
            if cursor.accept("sp_rename"):
                return sp_rename(cursor)
            if cursor.accept("as"):
                return ()
        in_plpgsql = self._in_block and self._dialect.has(Syntax.PLPGSQL)
        if cursor.accept("immediate (", "immediate", "(", "sp_executesql") or in_plpgsql or cursor.peek()[:1] == "@":
            return self.immediate()
        if self._dialect.has(Syntax.BARE_ARGUMENTS) or (self._dialect.has(Syntax.TASKS) and cursor.accept("task")):
            return self.call()
        return (Invoke(Name((cursor.string().lower(),), "temporary")),)

    def immediate(self) -> Effects:
        cursor = self._cursor
        cursor.accept("@stmt =", "@statement =")
        effects = self._held()
        cursor.accept(")")
        arguments = cursor.over(cursor.tokens[cursor.index :])
        if self._dialect.has(Syntax.BARE_ARGUMENTS):
            return self._with_named_arguments(effects)
        if arguments.skip_past("using"):
            effects = variables.mentioned(arguments.over(arguments.until("into"))) + effects
        if cursor.skip_past("into") and effects and isinstance(effects[-1], Fetch):
            cursor.accept("strict")
            return effects[:-1] + variables.assign_listed(cursor.over(cursor.until("using")), effects[-1].query)
        return effects

    def _with_named_arguments(self, effects: Effects) -> Effects:
        """The effects of sp_executesql's statement, between taking in `@a = x` and giving back `@b = @v OUTPUT`."""
        before: Effects = ()
        for part in self._cursor.parts(self._cursor.rest()):
            if part.peek(1) == "=" and part.peek(2)[:1] == "@" and part.peek() != part.peek(2):
                inner, outer = variable(part.peek()), variable(part.peek(2))
                before += (copied(outer, inner),)
                effects += (copied(inner, outer),) if part.peek(3) in ("output", "out") else ()
        return before + effects

    def call(self) -> Effects:
        cursor = self._cursor
        name = cursor.name()
        if name.parts[-2:-1] == ("system",) and name.parts[-1] in _MOVE_DATA:
            return (Gap(Reason.DYNAMIC_SQL, f"the tables that {name.parts[-1]} is given in strings"),)
        built_in = name.parts[-1].startswith(("system$", "xp_")) or bool({"system", "sys", "BQ"} & set(name.parts[:-1]))
        arguments = (
            cursor.until("with")
            if self._dialect.has(Syntax.BARE_ARGUMENTS)
            else cursor.brackets()
            if cursor.peek() == "("
            else []
        )
        return call(name, cursor, [] if built_in else arguments, optional=built_in)

    def message(self) -> Effects:
        """The reads of RAISE and its kin."""
        cursor = self._cursor
        cursor.accept("exception", "notice", "warning", "info", "log", "debug")
        return variables.mentioned(cursor.over(cursor.rest()))

    def jump(self) -> Effects:
        return self.message() if self._cursor.skip_past("when") else ()

    def cache(self) -> Effects:
        """The read of what Spark caches, or the temporary view that CACHE TABLE ... AS makes."""
        cursor = self._cursor
        cursor.accept_all("lazy", "table")
        if cursor.at_query():
            return (Fetch(cursor.query()),)
        if cursor.accept("index", "metadata"):
            return ()
        name = cursor.name()
        cursor.until("select", "with", "( select")
        if cursor.done:  # the queries that use the cache say which columns are needed
            return (Fetch(replace(everything_in(name), items=())),)
        return (Create(name, query=cursor.query(), temporary="connection"),)

    def using(self) -> Effects:
        """The effects of the query after Athena's USING EXTERNAL FUNCTION."""
        self._cursor.expect("external function")
        self._cursor.until("select", "with", "insert")
        return rows_statement(self._cursor.over(self._cursor.rest()))

    def perform(self) -> Effects:
        """The effects of a query whose rows go nowhere."""
        *calls, last = rows_statement(self._cursor.over([word("select"), *self._cursor.rest()]))
        if not isinstance(last, Fetch):
            return (*calls, last)
        rows = replace(variables.assign(_DISCARDED, last.query), used=())
        return (*calls, rows, Drop(_DISCARDED), *configured_paths(self._cursor))

    def open(self) -> Effects:
        name = variable(self._cursor.string())
        if not self._cursor.skip_past("for"):
            return self.message()
        if self._cursor.accept("execute"):
            steps = self.immediate()
            return tuple(variables.assign(name, step.query) if isinstance(step, Fetch) else step for step in steps)
        return (variables.assign(name, self._cursor.query()),)

    def return_(self) -> Effects:
        cursor = self._cursor
        cursor.accept("query", "next")
        if cursor.accept("execute"):
            return self.immediate()
        if cursor.accept("table"):
            inner = cursor.over(cursor.brackets())
            return (Fetch(inner.query() if inner.at_query() else everything_in(variable(inner.string()))),)
        tokens = cursor.rest()
        if not any(token.key == "select" for token in tokens):
            names = [n for n, token in enumerate(tokens) if token.kind in ("word", "quoted") and token.key != "null"]
            is_row = any(tokens[n].key in ("new", "old") and key_at(tokens, n + 1) != "." for n in names)
            # A trigger hands on its row, and a procedure of T-SQL gives only a status.
            if not names or is_row or self._dialect.has(Syntax.BATCHES):
                return variables.mentioned(cursor.over(tokens))
        return (Fetch(variables.assigned_rows(cursor, tokens)),)
