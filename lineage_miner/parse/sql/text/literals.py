"""Which literals decide lineage, and so stay in a shape.

They are judged by their surroundings: not by their value, nor by how many tokens away something is, since the batch
shaper changes both. It leaves alone the kinds of text where a value is looked at.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

from lineage_miner.core.dialects import Dialect, Syntax
from lineage_miner.parse.sql.text.lexer import CLOSING, END, OPENING, Token, find, key_at, unquoted
from lineage_miner.parse.sql.text.probes import is_of_a_probe

_WRITES = ("insert", "update", "delete", "merge")
NEW_STATEMENT_AFTER = frozenset("; begin then else loop do".split())
_MODIFIERS = frozenset(
    "or replace alter temp temporary persistent secure external aggregate database scoped storage api security "
    "notification catalog access service application".split()
)


_TEMPORARY = frozenset(("temp", "temporary", "volatile"))
_READ_FILES = frozenset("read_files cloud_files read_parquet read_csv".split())
_CLICKHOUSE_FILES = frozenset("s3 gcs url file hdfs deltalake iceberg".split())
_NAME_FUNCTIONS = {"identifier": 1, "table": 1, "to_table": 1, "table_changes": 1}
"""How many leading arguments are names."""
_NAME_FUNCTIONS_OF = {
    "clickhouse": {"columns": 1, "except": 1},
    **dict.fromkeys(("ansi", "databricks", "snowflake", "spark"), _NAME_FUNCTIONS),
}  # fmt: skip
DICTIONARY_FUNCTIONS = ("dictget", "joinget", "dicthas", "dictisin")
"""How the names of ClickHouse's start."""
_GETS_ATTRIBUTE = re.compile(r"dictget(?!hierarchy|children|descendants)|joinget")
_BEFORE_LOCATION = frozenset("inpath infile outfile dumpfile directory bulk".split())
_MOVERS = frozenset("copy unload bulk".split())
_LOCATION_OPTIONS = (("location", ""), ("path", "options"), ("location", "with"), ("external_location", "with"))
_OPTION_LISTS = ("options", "files")
_CODE_ARGUMENTS = frozenset("unload exec execute immediate to_query".split())
_OPERATORS = frozenset("and or xor not in is like ilike between div mod".split())
_BEFORE_VALUE = frozenset(
    "date time timestamp interval binary not distinct distinctrow all n high_priority straight_join".split()
)
_BEFORE_OPERAND = frozenset("select , . + - * / %".split())
NAME_COLUMNS = {
    **dict.fromkeys(("tsvector_update_trigger", "tsvector_update_trigger_column"), slice(None)),
    **dict.fromkeys(("moddatetime", "insert_username", "lo_manage"), slice(1)),
    "autoinc": slice(None, None, 2),
}
"""PostgreSQL's own trigger functions, each with those of its arguments that are names."""
_SIZED_TYPES = frozenset(
    "char character nchar varchar nvarchar varchar2 varying bpchar string text fixedstring binary varbinary bytes bit "
    "varbit numeric decimal dec number bignumeric float double tinyint smallint mediumint int integer bigint year time "
    "timetz timestamp timestamptz timestamp_ntz timestamp_ltz timestamp_tz datetime datetime2 datetime64 "
    "datetimeoffset interval second vector".split()
)
_BEFORE_EXPRESSION = _OPERATORS | set("default as when then else update materialized alias ephemeral using by".split())
_NAMESPACE_SETTINGS = frozenset("search_path @@dataset_id @@dataset_project_id".split())
_DEFAULT_PATH_ACTIONS = ("set search_path", "reset search_path", "reset all")

STARTS_STATEMENT = (
    r"""['"$]\s*(?:(?:insert|replace|merge)\s+(?:into|overwrite)|delete\s+from|(?:create|truncate|drop|alter)\s+"""
    r"(?:table|view|or\s+replace)|update\s+\S{1,150}\s+set|select\s+\*|select\s[^']{1,150}\sfrom\s+\w+\.\w)"
)
"""The start of a string that is plainly SQL, and so no value worth hiding once its own literals are masked."""
_HOLDS_STATEMENT = re.compile(rf"^(?:n|['\"]{{2}}|\$\w*)?{STARTS_STATEMENT}", re.IGNORECASE | re.ASCII)


class Role(Enum):
    DATA = auto()
    NAME = auto()
    LOCATION = auto()
    CODE = auto()


@dataclass
class Bracket:
    """The text itself, or a pair of brackets within it."""

    opener: str = ""
    """The word before the bracket."""
    parent: Bracket | None = None
    argument: int = 0
    ordering: bool = False
    """Whether a GROUP BY or ORDER BY list is being read."""
    pivot_list: bool = False
    selects: bool = False
    """Whether the word SELECT has been read."""
    lists_tables: bool = False
    """Whether a FROM clause is being read."""
    reads_files: bool = False
    """Whether it holds the arguments of a table function that starts with a location."""
    is_row: bool = False
    in_condition: bool = False
    """Whether it lies within a definition's CHECK or USING, where `a = b` is no option with its value."""
    is_size: bool = False
    """Whether it holds the length or the scale of a column's type."""
    last_closed: str = ""
    """The opener of the last bracket that closed within this one."""


class Statement:
    """What is known of the statement that is being read."""

    def __init__(self, tokens: list[Token], start: int, dialect: Dialect) -> None:
        self.tokens, self.start, self.dialect = tokens, start, dialect
        self.verb = key_at(tokens, start)
        self.has_rows = False
        self.has_body = False
        """Whether a query or an expression has begun, after which `a = b` is no longer an option and its value."""

    @cached_property
    def kind_index(self) -> int:
        """Where CREATE or ALTER says what kind of thing it is about."""
        index = self.start + 1
        while key_at(self.tokens, index) in _MODIFIERS:
            is_named = key_at(self.tokens, index + 1) not in ("scoped", "integration", "role")
            if self.tokens[index].key in ("database", "catalog") and is_named:
                break
            index += 1
        return index

    @cached_property
    def setting_index(self) -> int:
        """Where SET names its setting."""
        return self.start + 1 + (key_at(self.tokens, self.start + 1) in ("local", "session"))

    @cached_property
    def sets_default_path(self) -> bool:
        """Whether it is an ALTER ROLE or ALTER DATABASE that changes the search path and nothing else."""
        if self.verb != "alter" or not self.dialect.has(Syntax.DEFAULT_SEARCH_PATHS):
            return False
        keys = [key_at(self.tokens, self.start + ahead) for ahead in range(1, 8)]
        action = keys[5:] if keys[2:4] == ["in", "database"] else keys[2:4]
        return keys[0] in ("role", "user", "database") and " ".join(action) in _DEFAULT_PATH_ACTIONS

    @cached_property
    def assigns(self) -> bool:
        """Whether it gives values to variables."""
        in_update = self.dialect.has(Syntax.BATCHES) and key_at(self.tokens, self.start + 1)[:1] != "@"
        return self.verb in ("set", "declare") and not in_update

    @cached_property
    def is_over_files(self) -> bool:
        """Whether it makes an external table or a temporary view, whose rows are those of some files."""
        modifiers = {token.key for token in self.tokens[self.start : self.kind_index + 2]}
        is_external = "external" in modifiers or self.dialect.has(Syntax.LOCATION_MAKES_EXTERNAL)
        is_external = is_external or (self.dialect.engine == "lakehouse" and not self.declares_columns)
        return self.verb == "create" and ((is_external and "table" in modifiers) or "view" in modifiers)

    @cached_property
    def fills_its_files(self) -> bool:
        """Whether it makes a table from a query, in files whose place it may name."""
        return self.is_over_files and key_at(self.tokens, self.kind_index) == "table" and not self.declares_columns

    @cached_property
    def declares_columns(self) -> bool:
        """Whether it alters a table, or makes a lasting one with no query."""
        start = self.start + 1
        head = [token.key for token in self.tokens[start : start + 5]]
        if self.verb == "alter":
            return head[:1] in (["table"], ["column"])  # T-SQL's ALTER COLUMN counts as a statement
        if self.verb != "create" or "table" not in head or not _TEMPORARY.isdisjoint(head[: head.index("table")]):
            return False
        if self.dialect.has(Syntax.BATCHES):
            return key_at(self.tokens, start + 1)[:1] != "#"
        return key_at(self.tokens, find(self.tokens, ";", "create", "as", "select", start=start) or -1) not in (
            "as",
            "select",
        )

    @cached_property
    def is_routine(self) -> bool:
        if self.verb == "with":  # Snowflake's WITH p AS PROCEDURE
            return key_at(self.tokens, self.start + 3) == "procedure"
        return self.verb == "create" and key_at(self.tokens, self.kind_index) in ("procedure", "function")

    @cached_property
    def is_in_sql(self) -> bool:
        """Whether a routine or a DO block is written in SQL. Its language may come before or after its body."""
        depth = 0
        for index in range(self.start + 1, len(self.tokens)):
            key = self.tokens[index].key
            depth += (key in OPENING) - (key in CLOSING)
            if key in NEW_STATEMENT_AFTER or (not depth and key in ("select", "return")):
                break
            if not depth and key in ("api_integration", "service") and key_at(self.tokens, index + 1) == "=":
                return False
            is_clause = key == "language" and key_at(self.tokens, index - 1) not in (".", "function", "procedure")
            if not depth and is_clause:
                return "".join(t.text for t in self.tokens[index + 1 : index + 2]).strip("'\"").lower() in (
                    "sql",
                    "plpgsql",
                )
        return True

    @cached_property
    def renames(self) -> bool:
        """Whether it calls sp_rename."""
        index = self.start + (self.verb in ("exec", "execute"))
        index += 2 * (key_at(self.tokens, index + 1) == "=")
        while "." in (key_at(self.tokens, index), key_at(self.tokens, index + 1)):
            index += 1
        return key_at(self.tokens, index) == "sp_rename"


def names_files(function: str, dialect: Dialect) -> bool:
    """Whether the first argument of a table function is a location."""
    return function in _READ_FILES or (function in _CLICKHOUSE_FILES and dialect.has(Syntax.STORAGE_FUNCTIONS))


def holds_statement(string: Token) -> bool:
    return bool(_HOLDS_STATEMENT.search(string.text[:200]))


def names_overwrite_mode(token: Token) -> bool:
    """Whether a token ends the name of Spark's setting `spark.sql.sources.partitionOverwriteMode`."""
    return unquoted(token).lower().endswith("partitionoverwritemode")


def is_sized_type(token: Token) -> bool:
    return unquoted(token).lower() in _SIZED_TYPES


def opens_size(index: int, statement: Statement) -> bool:
    """Whether a bracket is that of `c varchar(20)` in a table's definition, and not of a cast or of `char(65)`."""
    tokens = statement.tokens
    if (
        statement.verb not in ("create", "alter")
        or not is_sized_type(tokens[index - 1])
        or not statement.declares_columns
    ):
        return False
    before = tokens[index - 2]
    is_wrapped = (key_at(tokens, index - 3), before.key) in (("array", "<"), ("nullable", "("))
    return is_wrapped or (before.kind in ("word", "quoted") and before.key not in _BEFORE_EXPRESSION)


def is_structural_number(index: int, bracket: Bracket, statement: Statement) -> bool:
    tokens = statement.tokens
    before, after = key_at(tokens, index - 1), tokens[index + 1] if index + 1 < len(tokens) else END
    if before == "." and not tokens[index].spaced and tokens[index].text[0] != ".":  # t.1, but not 1..9
        return index > 1 and (tokens[index - 2].kind in ("word", "quoted") or tokens[index - 2].key in CLOSING)
    if (before, bracket.opener) == ("(", "stack") or (bracket.is_size and before in ("(", ",")):
        return True
    if _is_autocommit(index, statement):
        return True
    if statement.verb in ("select", "with") and is_of_a_probe(tokens, index):
        return statement.verb == "select" or not any(token.key in _WRITES for token in tokens)
    starts_key = before in ("by", ",", "(") or (before in ("all", "distinct") and key_at(tokens, index - 2) == "by")
    ends_key = (
        after is END or after.key in (",", ")", ";", "|>") or (after.kind == "word" and after.key not in _OPERATORS)
    )
    return bracket.ordering and starts_key and ends_key


def _is_autocommit(index: int, statement: Statement) -> bool:
    """Whether a literal is the value of that setting."""
    tokens = statement.tokens
    if statement.verb not in ("set", "alter") or index < 2 or tokens[index - 1].key not in ("=", ":="):
        return False
    return unquoted(tokens[index - 2]).lower() in ("autocommit", "@@autocommit")


def string_role(index: int, bracket: Bracket, statement: Statement) -> Role:
    tokens = statement.tokens
    before, after = key_at(tokens, index - 1), key_at(tokens, index + 1)
    if after in ("||", "+") or before in ("||", "+"):
        return Role.DATA
    if before == "as" and statement.is_routine and not statement.has_body:
        return Role.CODE if statement.dialect.has(Syntax.QUOTED_BODIES) and statement.is_in_sql else Role.DATA
    if _is_code(index, bracket, statement):
        return Role.CODE
    if _is_location(index, bracket, statement):
        return Role.LOCATION
    if bracket.pivot_list or _is_name(index, bracket, statement) or _is_alias(index, bracket, statement):
        return Role.NAME
    return Role.DATA


def _is_code(index: int, bracket: Bracket, statement: Statement) -> bool:
    tokens = statement.tokens
    before = key_at(tokens, index - 1)
    if statement.verb == "do" and (before == "do" or key_at(tokens, index - 2) == "language"):
        return not statement.dialect.has(Syntax.DO_EXPRESSION) and statement.is_in_sql
    if before in ("immediate", "execute", "sp_executesql") or (before == "(" and bracket.opener in _CODE_ARGUMENTS):
        return True
    is_assigned = before == ":=" or (before in ("=", "default") and statement.assigns)
    if is_assigned and bracket.parent is None and holds_statement(tokens[index]):
        return True
    return (key_at(tokens, index - 3), before) in (("sp_executesql", "="), ("prepare", "from"))


def _is_location(index: int, bracket: Bracket, statement: Statement) -> bool:
    tokens = statement.tokens
    before, earlier = key_at(tokens, index - 1), key_at(tokens, index - 2)
    if before == "(" and bracket.reads_files:
        return True
    if before in _BEFORE_LOCATION:
        return before in ("outfile", "dumpfile") or not bracket.selects
    if before in ("from", "to", "into", "join") and earlier not in ("distinct", "similar"):
        if bracket.selects:
            return before in ("from", "join") and (
                statement.verb in _MOVERS or statement.dialect.has(Syntax.TABLE_LITERALS)
            )
        return statement.verb in _MOVERS and bracket.parent is None
    if before == "," and statement.verb == "copy" and statement.dialect.has(Syntax.COPY_LISTS_FILES):
        return bracket.parent is None
    if statement.is_over_files and not statement.has_body:
        option = earlier if before == "=" else before
        if (option, bracket.opener) in _LOCATION_OPTIONS:
            return True
    if (earlier, before) == ("uri", "="):
        return bracket.opener in _OPTION_LISTS
    return bracket.opener == "uris" and bracket.parent is not None and bracket.parent.opener in _OPTION_LISTS


def _is_name(index: int, bracket: Bracket, statement: Statement) -> bool:
    tokens = statement.tokens
    before = key_at(tokens, index - 1)
    if bracket.parent is not None and before in ("(", ","):
        if bracket.opener in NAME_COLUMNS:
            return (
                statement.verb == "create"
                and bracket.argument in range(bracket.argument + 1)[NAME_COLUMNS[bracket.opener]]
            )
        if statement.dialect.has(Syntax.TABLES_IN_EXPRESSIONS):
            call = bracket.parent if bracket.opener == "," else bracket  # attributes may be a tuple
            if call.opener.startswith(DICTIONARY_FUNCTIONS):
                return call.argument < 1 + bool(_GETS_ATTRIBUTE.match(call.opener))
        if bracket.opener == "nextval" and statement.dialect.has(Syntax.OWNED_SEQUENCES):
            is_default = statement.verb in ("create", "alter") and key_at(tokens, statement.kind_index) == "table"
            return is_default or (statement.verb == "select" and before == "(")
        if bracket.opener == "named_struct":
            return bracket.argument % 2 == 0
        if bracket.opener == "set_config":  # the setting's name is looked at
            return bracket.argument < 2 and tokens[index - 2 * bracket.argument].text.lower() == "'search_path'"
        if bracket.opener in ("cluster", "clusterallreplicas"):
            return bracket.argument in (1, 2) and statement.dialect.has(Syntax.CLUSTER_FUNCTIONS)
        return bracket.argument < _NAME_FUNCTIONS_OF.get(statement.dialect.name, {}).get(bracket.opener, 0)
    if before in ("ilike", "except") and key_at(tokens, index - 2) == "*":
        return True
    if before == "except" and statement.dialect.has(Syntax.COLUMN_MATCHERS):
        return True
    if statement.is_routine and bracket.parent is None and statement.dialect.has(Syntax.PLPGSQL):
        return before == "language" or _is_in_search_path(tokens, index)
    if statement.verb == "alter" and key_at(tokens, statement.kind_index) in ("function", "procedure", "routine"):
        return _is_in_search_path(tokens, index)
    if statement.verb == "use":
        return before in ("use", "database", "catalog", "schema", "namespace")
    if (statement.sets_default_path and before in ("=", "to", ",")) or _is_autocommit(index, statement):
        return True
    if statement.verb == "set" and bracket.parent is None:
        setting = unquoted(tokens[statement.setting_index]).lower()
        return setting in _NAMESPACE_SETTINGS or (setting in ("schema", "catalog") and before == setting)
    return statement.renames


def _is_in_search_path(tokens: list[Token], index: int) -> bool:
    while key_at(tokens, index - 1) == ",":
        index -= 2
    return (key_at(tokens, index - 3), key_at(tokens, index - 2)) == ("set", "search_path")


def _is_alias(index: int, bracket: Bracket, statement: Statement) -> bool:
    """Whether a string names an output column, as it can in T-SQL and MySQL."""
    tokens = statement.tokens
    if not statement.dialect.has(Syntax.STRING_ALIASES) or not bracket.selects:
        return False
    before, earlier, after = key_at(tokens, index - 1), key_at(tokens, index - 2), key_at(tokens, index + 1)
    if before == "as":
        return True
    if after == "=":
        return (
            statement.dialect.has(Syntax.ASSIGNING_SELECT)
            and before in ("select", "distinct", ",")
            and not bracket.ordering
        )
    if after not in (",", "from", "into"):
        return False
    if before == ")":
        return bracket.last_closed != "top"
    kind = tokens[index - 1].kind
    is_operand = kind in ("word", "number") and before not in _BEFORE_VALUE and not before.startswith(("_", "sql_"))
    return before == "end" or kind == "quoted" or (is_operand and earlier in _BEFORE_OPERAND)
