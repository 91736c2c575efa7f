"""What differs between SQL dialects, as data: how each engine behaves, how its text is lexed, and its own syntax."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Literal

from lineage_miner.core.errors import ConfigError

Folding = Literal["lower", "lower_unless_quoted", "upper_unless_quoted", "kept"]
Aliases = Literal["none", "after_columns", "in_where", "before_columns"]
"""Whether a name may mean an alias of the select list, and what wins over a column of the same name."""
_COMMENT_MARK = re.compile(r"/\*|\*/")
_ON_A_LAKE = ("athena", "databricks", "spark", "spark_plan", "trino")


@dataclass(frozen=True, eq=False)
class Lexis:
    """How a dialect spells its strings, names, numbers and comments."""

    string_quotes: str = "'"
    name_quotes: str = '"'
    backslash_escapes: bool = False
    escapes_in_names: bool = False
    numeric_escapes: bool = True
    """Whether a backslash can give a character by its code."""
    keeps_unknown_escapes: bool = False
    dollar_quotes: bool = False
    """Some dialects have them only for the bodies of functions."""
    triple_quotes: bool = False
    """Where there are any, a doubled quote is no escape."""
    raw_strings: bool = False
    """Whether a backslash cannot escape even the closing quote of `r'...'`."""
    curly_quotes: bool = False
    nested_comments: bool = False
    executable_comments: bool = False
    """Whether `/*! ... */` is code."""
    line_comments: tuple[str, ...] = ("--",)
    dashes_need_space: bool = False
    stages: bool = False
    """Whether `@name/path` is one token."""
    word: str = r"\$?\w[\w$]*"
    """A regular expression, as are the prefix and the suffix that a number may have."""
    number_prefix: str = ""
    number_suffix: str = ""
    concatenation: str | None = "||"
    """The operator that joins strings, if there is one."""

    def comment_end(self, text: str, start: int) -> int | None:
        """The index after the `/*` comment that starts at an index; None if it is never closed."""
        end = text.find("*/", start + 2)
        if end < 0 or not self.nested_comments or text.find("/*", start + 2, end + 1) < 0:
            return None if end < 0 else end + 2
        depth = 0
        for mark in _COMMENT_MARK.finditer(text, start):
            depth += 1 if mark[0] == "/*" else -1
            if depth == 0:
                return mark.end()
        return None


class Syntax(Enum):
    """What only some dialects have, each with those dialects and an example. Ask with `Dialect.has`."""

    # Queries
    ARRAY_PATHS = "bigquery redshift", "FROM orders o, o.items"
    CASTS_KEEP_NAMES = "databricks postgres redshift spark", "SELECT a::int gives a column called a"
    CALLS_NAME_COLUMNS = "postgres redshift", "SELECT max(a) gives a column called max"
    JSON_KEYS_NAME_COLUMNS = "databricks", "SELECT doc:a gives a column called a"
    COLUMNS_BY_POSITION = "snowflake", "SELECT $1 reads a column, and no parameter"
    COLUMN_MATCHERS = "clickhouse", "SELECT COLUMNS('a.*') APPLY sum, and * EXCEPT 'b.*'"
    DUAL = "ansi mysql snowflake", "FROM dual"
    FIELDS_TAKE_NAMES = "bigquery databricks spark", "STRUCT(a) has a field called a"
    FLATTEN = "snowflake", "FROM FLATTEN(a), with its six fixed columns"
    GENERATORS_IN_SELECT = "databricks spark", "SELECT explode(m) gives several columns"
    GROUP_BY_PREFERS_ALIASES = "bigquery", "SELECT x AS a GROUP BY a groups by x, even if there is a column a"
    OPEN_OPERATORS = "postgres", "a <#> b, where any run of signs may be an operator"
    PARAMETERIZED_VIEWS = "clickhouse", "FROM v(a = 1)"
    PIPES = "ansi bigquery databricks spark", "FROM t |> WHERE a"
    RANGE_VARIABLES = "bigquery", "the name of a CTE means its row, whatever columns there are"
    SEMI_JOINS_ADD_COLUMNS = "clickhouse", "SELECT b.x FROM a SEMI JOIN b"
    STRING_ALIASES = "mysql tsql", "SELECT x AS 'a'"
    SPLIT_GIVES_VALUE = "tsql", "FROM STRING_SPLIT(a, b) has one column, called value"
    SUPER_NAVIGATION = "redshift", "FROM t, t.items[0] AS item AT n"
    TABLE_FUNCTION = "ansi snowflake", "FROM TABLE(f(x)), which sqlglot reads as it stands"
    TABLES_IN_EXPRESSIONS = "clickhouse", "x IN t, and dictGet('d', 'a', key)"
    TERNARY_OPERATOR = "clickhouse", "a ? b : c"
    TRY_CAST_OPERATOR = "clickhouse databricks spark", "a?::int"
    UNNEST_SPREADS_STRUCTS = "bigquery", "FROM UNNEST(a) has a column for each field"
    UNNEST_SPREADS_ROWS = "athena trino", "FROM UNNEST(a), with no list of names, has only the fields of a"
    UNNEST_TAKES_FEWER_NAMES = "postgres", "UNNEST(a, b) AS t (x) names only the first columns"
    UNPIVOT_VALUES_FIRST = "bigquery tsql", "UNPIVOT (v FOR k IN (a, b)) gives v before k"
    VALUES_FUNCTION = "clickhouse", "FROM VALUES('a Int8', 1), whose string names the columns"
    VIEWS_EXPAND_STARS = "ansi clickhouse mysql", "a view keeps the columns that each * had, even one in a CTE"
    VIEWS_GAIN_COLUMNS = "bigquery", "a view of SELECT * shows a column that its table gets later"
    NULL_TESTS_FIELDS = "ansi postgres", "a composite value IS NULL if all its fields are"
    WHOLE_ROW_REFERENCES = "bigquery postgres", "SELECT to_json(orders) FROM orders"
    XML_NODES = "tsql", "CROSS APPLY doc.nodes('/a')"
    FUNCTIONS_READ_NO_TABLES = "athena clickhouse trino", "a user's function is only an expression"
    FUNCTIONS_WRITE = "postgres", "SELECT f() may change tables"
    FUNCTIONS_NEED_A_SCHEMA = "bigquery tsql", "a lasting function of the user's is called as s.f(), never as f()"
    TEMPORARY_FUNCTIONS = "bigquery", "CREATE TEMP FUNCTION f(), which needs no schema"
    OVERLOADED_BUILT_INS = "postgres redshift", "a user's round(float, int) stands beside the engine's"
    CONFINED_FUNCTIONS = (
        "athena bigquery clickhouse databricks mysql redshift snowflake spark trino",
        "a function in JavaScript, Python or C cannot use tables",
    )
    ALL_FUNCTIONS_LISTED = (
        "bigquery databricks mysql postgres snowflake spark",
        "last_day(d) is the user's, unless the engine's own list has it",
    )

    # Names
    DOTS_IN_QUOTES = "bigquery", "`project.dataset.table`"
    LIVE_SCHEMA = "databricks spark", "in a pipeline, LIVE.t is the pipeline's own t"
    ICEBERG_PARTS = "databricks spark spark_plan", "db.t.branch_b is t, and db.t.snapshots is about t"
    METADATA_TABLES = "athena trino", '"t$partitions" is about t'
    HASH_TEMPORARIES = "redshift tsql", "#t"
    GLOBAL_TEMPORARIES = "databricks spark", "CREATE GLOBAL TEMPORARY VIEW v makes global_temp.v"
    IDENTIFIER_FUNCTION = "databricks snowflake spark", "FROM IDENTIFIER('t')"
    TABLE_LITERALS = "snowflake", "FROM TABLE('t'), and FROM '@stage/path'"
    STORAGE_FUNCTIONS = "ansi clickhouse", "FROM s3('...'), url('...') and file('...')"
    CLUSTER_FUNCTIONS = "clickhouse", "FROM cluster('c', 'db', 't')"
    MAYBE_DOUBLE_QUOTED_STRINGS = "ansi", 'WHERE a = "x", in a log of no known dialect'
    QUOTED_IDENTIFIER_SETTING = "tsql", "SET QUOTED_IDENTIFIER OFF"

    # Writes and definitions
    ATTACHED_PARTITIONS = "postgres", "ALTER TABLE t ATTACH PARTITION p, where p is a table"
    LOCATION_MAKES_EXTERNAL = "databricks spark", "CREATE TABLE t LOCATION 'path' needs no word EXTERNAL"
    ONLY_COLUMNS_AND_CONSTRAINTS = "postgres", "ALTER TABLE t DROP data drops a column, as it does for any word"
    OWNED_SEQUENCES = "postgres", "ALTER SEQUENCE s OWNED BY t.id"
    ROW_TYPES = "postgres", "RETURNS SETOF t, where t is a table"
    NULLABLE_TYPES = "clickhouse", "a column takes nulls only if its type is Nullable(...)"
    NUMBERED_CONSTRAINTS = "mysql", "a foreign key with no name is called t_ibfk_1"
    KEYS_STAY_IN_SCHEMA = "mysql", "in CREATE TABLE s.t, REFERENCES u means s.u"
    POLICY_FUNCTIONS = "snowflake", "CREATE MASKING POLICY p AS (v text) RETURNS text -> ..."
    MODIFY_REDEFINES = "mysql tsql", "MODIFY c int also makes c nullable again"
    EXCHANGE_SWAPS_ROWS = "mysql", "EXCHANGE PARTITION p WITH TABLE u moves rows both ways"
    NAMED_PARTITIONS = "mysql", "INSERT INTO t PARTITION (p0) names no column"
    COPY_BY_POSITION = "snowflake", "COPY INTO t FROM (SELECT a, b ...) ignores the names"
    COPY_LISTS_FILES = "tsql", "COPY INTO t FROM 'a', 'b'"
    COPY_FROM_WRITES = "postgres", "COPY (DELETE ... RETURNING a) TO"
    CREATE_AS_TABLE = "clickhouse", "CREATE TABLE t AS u copies only the columns"
    CREATE_AS_COPY = "bigquery", "CREATE TABLE t COPY u"
    CREATE_DECLARES_COLUMNS = "clickhouse mysql", "CREATE TABLE t (a int) AS SELECT does not rename the outputs"
    CREATE_ENTERS_SCHEMA = "snowflake", "CREATE SCHEMA s also moves the session there"
    REFRESHED_VIEWS = "clickhouse", "CREATE MATERIALIZED VIEW v REFRESH EVERY 1 HOUR TO t"
    INLINE_DATA = "clickhouse", "INSERT INTO t FORMAT CSV, followed by the rows"
    TABLE_HINTS = "tsql", "INSERT INTO t WITH (TABLOCK)"
    TARGET_BY_ALIAS = "ansi mysql redshift tsql", "DELETE o FROM orders o"
    TARGET_IN_FROM = "tsql", "UPDATE orders ... FROM orders o, and writes through a CTE or a subquery"
    TRUNCATE_COMMITS = "mysql redshift", "TRUNCATE t ends the transaction"
    ANALYZE_RUNS = "mysql", "ANALYZE UPDATE ... runs the statement"
    OVERWRITE_MODES = "databricks spark", "a setting decides whether INSERT OVERWRITE replaces all partitions"
    LOCKS_ALONE = "postgres redshift", "LOCK t, where t may serve for nothing else"
    EXPLAIN_TABLE = "mysql", "EXPLAIN t describes a table"

    # Scripts and variables
    BATCHES = "tsql", "statements with nothing between them, bodies that run to GO, and variables that last as long"
    BARE_ARGUMENTS = "tsql", "EXEC p word, @a = 1, with no brackets or quotes"
    NAMED_TRANSACTIONS = "tsql", "BEGIN TRAN name, and ROLLBACK TRAN name"
    ASSIGNING_SELECT = "tsql", "SELECT @v = x, and SELECT 'alias' = x"
    SET_OPTIONS_TAKE_NO_VALUE = "tsql", "SET NOCOUNT ON, so SET a = b assigns a variable or a column"
    TABLE_TYPES = "tsql", "CREATE TYPE t AS TABLE (a int), and DECLARE @v t"
    PLPGSQL = "postgres redshift", "DECLARE sections in blocks, and EXECUTE with any string"
    QUOTED_BODIES = "ansi postgres redshift snowflake", "CREATE PROCEDURE p() AS 'SQL'"
    BARE_BODIES = "mysql", "CREATE PROCEDURE p() TRUNCATE t, with no word before the body"
    DO_EXPRESSION = "mysql", "DO x only evaluates x"
    PREPARE_FROM = "mysql", "PREPARE s FROM @text"
    USER_VARIABLES = "mysql", "SET @v = x and SELECT @v := x, which last for the session"
    SET_PASSWORD = "mysql", "SET PASSWORD = x"
    SET_LISTS = "mysql", "SET NAMES utf8, @@session.autocommit = 0, and SET STATEMENT a = 1 FOR SELECT ..."
    DEFAULT_SEARCH_PATHS = "postgres redshift", "ALTER ROLE r SET search_path = s, for its later sessions"
    SESSION_VARIABLES = "snowflake", "SET v = x, read as $v, beside a block's own :v"
    DECLARE_SECTIONS = "snowflake", "DECLARE a INT; b INT; BEGIN, also outside any block"
    CALLERS_RIGHTS = "snowflake", "EXECUTE AS CALLER also resolves names where the caller stands"
    TASKS = "snowflake", "EXECUTE TASK t"
    STATEMENT_CHAINS = "snowflake", "SHOW TABLES ->> SELECT * FROM $1"
    PLAIN_VARIABLES = "bigquery databricks spark", "INSERT INTO t VALUES (v), where v may be a variable"
    SELECT_INTO_VARIABLES = "mysql snowflake", "SELECT x INTO v never makes a table"
    SET_ASSIGNS = "bigquery snowflake", "SET v = x assigns a variable anywhere"
    SET_ASSIGNS_IN_BLOCKS = "databricks mysql spark", "SET v = x assigns a variable within BEGIN and END"
    BARE_SETTINGS = "ansi athena clickhouse databricks postgres redshift spark trino", "SET key = value, unquoted"
    SETTINGS_LIKE_VARIABLES = "ansi databricks spark", "in a script, SET a = b may be a setting or an assignment"

    def __init__(self, dialects: str, example: str) -> None:
        self.dialects = frozenset(dialects.split())


@dataclass(frozen=True, eq=False)
class Dialect:
    """A dialect's name and how its engine behaves."""

    name: str
    parsers: tuple[str, ...]
    """The sqlglot dialects to try, in order."""
    lexis: Lexis = Lexis()
    analyser: str = "lineage_miner.parse.sql.analysis"
    """The module whose `analysed` makes effects of its shapes."""
    log_may_hide_failures: bool = False
    """Whether a statement that was only seen to start may have failed with no word of it in the log."""
    log_states_base_tables: bool = False
    """Whether the lineage that its log states has the tables under the views that a statement reads."""

    # Which table a name means
    table_case: Folding = "lower"
    column_case: Folding = "lower"
    has_catalogs: bool = True
    """If not, its databases are schemas."""
    default_schema: str | None = None
    """Where a session stands after it enters a catalog."""
    default_schema_needs_catalog: bool = False
    catalog_keeps_schema: bool = False
    """Whether a session that enters another catalog stays in the schema of the same name."""
    user_schema_first: bool = False
    system_prefixes: tuple[str, ...] = ()
    """How the names of the system's tables start, where they need no schema."""
    use_names_catalog: bool = False
    """Whether a bare `USE x` names a catalog rather than a schema."""
    temporary_names_are_qualified: bool = False
    views_resolve_in_own_schema: bool = False
    routines_resolve_in: Literal["callers_schema", "own_schema", "own_then_default"] = "callers_schema"
    rename_keeps_schema: bool = True
    has_daily_shards: bool = False
    """Whether tables such as `events_20240501` are read as one, by `events_*`."""
    file_system: str = ""
    """The scheme of an absolute path that has none, unless such a path is local."""
    prefixes: dict[tuple[str, str], str] = field(default_factory=dict)
    """For databases that several systems have; see `assets.names`. The empty system is the one that is speaking."""

    # Which column a name means, and where it goes
    aliases: Aliases = "after_columns"
    self_reference_recurses: bool = False
    """Whether a CTE can be recursive without the word RECURSIVE."""
    first_of_same_name_wins: bool = False
    """Whether a name that several joined tables have means the first one's column."""
    variable_or_column: Literal["told_by_sigil", "refused", "either"] = "either"
    """What becomes of a bare name that is both."""
    using_columns: Literal["first", "first_in_table_order", "in_place"] = "first"
    """Where a star puts the keys of `JOIN ... USING`."""
    too_few_values: Literal["refused", "fill_the_first", "skip_identities"] = "refused"
    """What an INSERT with no list of columns does with fewer values than the table has columns."""
    create_adds_query_columns: bool = False
    """Whether `CREATE TABLE t (a int) AS SELECT b` has both columns."""
    default_format: str = ""
    """That of a table with no USING, where a table's format decides whether its partition columns come last."""
    all_columns_have_defaults: bool = False
    new_columns_break_views: bool = False
    """Whether a view of `SELECT *` fails once its table has gained a column."""
    values_prefix: str = "column"
    """How the names of the columns of VALUES start."""
    pseudo_columns: frozenset[str] = frozenset()
    """Those that every table has, and that hold none of its data."""
    value_keywords: frozenset[str] = frozenset()
    """Functions with no brackets, which sqlglot takes for columns. In quotes or after a dot, they are columns."""

    # What may depend on a table
    has_triggers: bool = False
    """Whether a write can run code that its statement does not name."""
    enforces_foreign_keys: bool = False
    constraints_hold_columns: Literal["none", "shared", "all"] = "none"
    """Which of its own constraints block the drop of a column. `shared` are foreign keys and those of several."""
    tables_may_have_no_columns: bool = False
    views_bind_early: bool = False
    """Whether a view holds on to the tables themselves, so that it follows their renames and blocks their drops."""
    databases_are_apart: bool = False
    """Whether a statement can use only the objects of its own database."""

    # Transactions
    begin_commits: bool = False
    ddl_commits: bool = False
    temporary_ddl_commits: bool = False
    also_commit: tuple[str, ...] = ()
    """How the statements start that end a transaction even where they have no lineage, as CREATE INDEX does."""
    error_aborts_transaction: bool = False
    transactions_nest: bool = False
    rollback_restores_search_path: bool = False

    def has(self, syntax: Syntax) -> bool:
        return self.name in syntax.dialects

    @property
    def engine(self) -> str:
        """Whose tables it names, unless a setting says. Engines that share files and catalogs count as one."""
        return "" if self.name == "ansi" else "lakehouse" if self.name in _ON_A_LAKE else self.name

    def table_name(self, written: str, quoted: bool) -> str:
        return _fold(written, quoted, self.table_case)

    def column_name(self, written: str, quoted: bool) -> str:
        return _fold(written, quoted, self.column_case)

    def stored_name(self, stored: str) -> str:
        """A catalog or schema as a log column or a setting gives it."""
        return self.table_name(stored, quoted=not stored.islower())


def _fold(written: str, quoted: bool, folding: Folding) -> str:
    if folding == "kept":
        return written
    if folding == "lower" or not quoted:
        return written.lower()
    # Snowflake's ORDERS is shown as `orders`, so its distinct "orders" takes the spelling left free.
    if folding == "upper_unless_quoted" and (written.isupper() or written.islower()):
        return written.swapcase()
    return written


def _names(spaced: str) -> frozenset[str]:
    return frozenset(spaced.split())


_OF_THE_SESSION = _names("current_role current_catalog current_schema current_path session_user localtimestamp")
_SPARK = Dialect(
    "spark",
    ("spark", "databricks"),
    Lexis(
        string_quotes="'\"",
        name_quotes="`",
        backslash_escapes=True,
        dollar_quotes=True,
        raw_strings=True,
        nested_comments=True,
        number_suffix=r"(?:[lLsSyYdDfF]|[bB][dD])?",
    ),
    default_schema="default",
    values_prefix="col",
    default_format="parquet",
    pseudo_columns=_names("_metadata"),
    constraints_hold_columns="all",
    log_states_base_tables=True,
)
_TRINO = Dialect(
    "trino",
    ("trino",),
    Lexis(dollar_quotes=True),
    aliases="none",
    pseudo_columns=_names("$path $size $partition $bucket $file_size $file_modified_time"),
    value_keywords=_OF_THE_SESSION - {"session_user"},
    error_aborts_transaction=True,
)
_POSTGRES = Dialect(
    "postgres",
    ("postgres",),
    Lexis(dollar_quotes=True, nested_comments=True),
    table_case="lower_unless_quoted",
    column_case="lower_unless_quoted",
    default_schema="public",
    user_schema_first=True,
    system_prefixes=("pg_",),
    aliases="none",
    variable_or_column="refused",
    too_few_values="fill_the_first",
    pseudo_columns=_names("ctid xmin xmax cmin cmax tableoid"),
    value_keywords=_OF_THE_SESSION | {"user", "system_user"},
    has_triggers=True,
    enforces_foreign_keys=True,
    tables_may_have_no_columns=True,
    views_bind_early=True,
    databases_are_apart=True,
    error_aborts_transaction=True,
    rollback_restores_search_path=True,
)

SPARK_PLAN = replace(
    _SPARK,
    name="spark_plan",
    lexis=replace(_SPARK.lexis, dollar_quotes=False, raw_strings=False, number_suffix=""),
    analyser="lineage_miner.parse.plans.analysis",
)
"""The dialect of Spark's plans, whose readers give shapes. No log or setting can choose it for a text of its own."""

DIALECTS: dict[str, Dialect] = {
    dialect.name: dialect
    for dialect in (
        Dialect(
            "ansi",
            ("", "snowflake", "postgres", "databricks"),
            Lexis(name_quotes='"`', dollar_quotes=True, stages=True),
            value_keywords=_OF_THE_SESSION | _names("rownum sysdate systimestamp"),
            temporary_names_are_qualified=True,
            has_triggers=True,
            enforces_foreign_keys=True,
        ),
        replace(
            _TRINO,
            name="athena",
            parsers=("athena", "trino", "spark"),
            lexis=replace(_TRINO.lexis, name_quotes='"`'),
        ),
        Dialect(
            "bigquery",
            ("bigquery",),
            Lexis(
                string_quotes="'\"",
                name_quotes="`",
                backslash_escapes=True,
                escapes_in_names=True,
                triple_quotes=True,
                line_comments=("--", "#"),
                word=r"[^\W\d]\w{0,62}(?:-\w{1,62}){1,15}(?=\.[^\W\d]|\.`)|@{0,2}\w+",  # my-project-1.d.t
            ),
            table_case="kept",
            catalog_keeps_schema=True,
            has_daily_shards=True,
            pseudo_columns=_names("_partitiontime _partitiondate _table_suffix _file_name"),
            log_states_base_tables=True,
            aliases="none",
        ),
        Dialect(
            "clickhouse",
            ("clickhouse",),
            Lexis(
                name_quotes='"`',
                backslash_escapes=True,
                escapes_in_names=True,
                keeps_unknown_escapes=True,
                dollar_quotes=True,
                curly_quotes=True,
                nested_comments=True,
                line_comments=("--", "#", "//"),
            ),
            table_case="kept",
            column_case="kept",
            has_catalogs=False,
            rename_keeps_schema=False,
            aliases="before_columns",
            first_of_same_name_wins=True,
            using_columns="in_place",
            pseudo_columns=_names("_part _part_offset _partition_id _path _file _table _shard_num _sample_factor"),
            all_columns_have_defaults=True,
        ),
        replace(_SPARK, name="databricks", parsers=("databricks",), file_system="dbfs:", default_format="delta"),
        Dialect(
            "mysql",
            ("mysql",),
            Lexis(
                string_quotes="'\"",
                name_quotes="`",
                backslash_escapes=True,
                numeric_escapes=False,
                executable_comments=True,
                line_comments=("--", "#"),
                dashes_need_space=True,
                word=r"@{0,2}\w[\w$]*",
                concatenation=None,
            ),
            log_may_hide_failures=True,
            table_case="kept",
            has_catalogs=False,
            temporary_names_are_qualified=True,
            routines_resolve_in="own_schema",
            rename_keeps_schema=False,
            aliases="none",
            using_columns="first_in_table_order",
            create_adds_query_columns=True,
            value_keywords=_names("utc_date utc_time utc_timestamp localtimestamp current_role"),
            constraints_hold_columns="shared",
            has_triggers=True,
            enforces_foreign_keys=True,
            begin_commits=True,
            ddl_commits=True,
            also_commit=(
                *"alter analyze check create drop flush grant lock optimize rename repair revoke unlock".split(),
                *("cache index", "load index", "set password"),
            ),
        ),
        _POSTGRES,
        replace(
            _POSTGRES,
            name="redshift",
            parsers=("redshift", "postgres"),
            lexis=replace(_POSTGRES.lexis, backslash_escapes=True, word=r"[#$]?\w[\w$]*"),
            log_may_hide_failures=True,
            table_case="lower",
            column_case="lower",
            system_prefixes=("pg_", "stl_", "stv_", "svl_", "svv_", "svcs_", "sys_"),
            use_names_catalog=True,
            aliases="after_columns",
            pseudo_columns=_names("ctid xmin xmax tableoid insertxid deletexid $path $size $spectrum_oid"),
            value_keywords=_OF_THE_SESSION | _names("user sysdate current_namespace current_aws_account"),
            has_triggers=False,
            tables_may_have_no_columns=False,
            databases_are_apart=False,
        ),
        Dialect(
            "snowflake",
            ("snowflake",),
            Lexis(backslash_escapes=True, dollar_quotes=True, line_comments=("--", "//"), stages=True),
            table_case="upper_unless_quoted",
            column_case="upper_unless_quoted",
            default_schema="public",
            default_schema_needs_catalog=True,
            use_names_catalog=True,
            temporary_names_are_qualified=True,
            views_resolve_in_own_schema=True,
            routines_resolve_in="own_schema",
            rename_keeps_schema=False,
            self_reference_recurses=True,
            variable_or_column="told_by_sigil",
            new_columns_break_views=True,
            value_keywords=_names("localtimestamp"),
            log_states_base_tables=True,
            ddl_commits=True,
            temporary_ddl_commits=True,
        ),
        _SPARK,
        SPARK_PLAN,
        _TRINO,
        Dialect(
            "tsql",
            ("tsql",),
            Lexis(
                name_quotes='"[',
                nested_comments=True,
                word=r"[@#$]{0,2}\w[\w$#@]*",
                number_prefix=r"\$?",
                concatenation="+",
            ),
            default_schema="dbo",
            use_names_catalog=True,
            views_resolve_in_own_schema=True,
            routines_resolve_in="own_then_default",
            aliases="none",
            self_reference_recurses=True,
            variable_or_column="told_by_sigil",
            too_few_values="skip_identities",
            value_keywords=_names("user session_user system_user"),
            constraints_hold_columns="all",
            has_triggers=True,
            enforces_foreign_keys=True,
            transactions_nest=True,
        ),
    )
}
_OTHER_NAMES = {"postgresql": "postgres", "mariadb": "mysql", "mssql": "tsql", "t-sql": "tsql", "presto": "trino"}
_OTHER_NAMES[SPARK_PLAN.name] = _SPARK.name


def dialect_named(name: str) -> Dialect:
    key = name.strip().lower()
    if dialect := DIALECTS.get(_OTHER_NAMES.get(key, key)):
        return dialect
    known = (known for known in DIALECTS if known not in _OTHER_NAMES)
    raise ConfigError(f"Unknown dialect {name!r}. Choose one of: {', '.join(known)}.")
