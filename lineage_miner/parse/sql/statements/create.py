"""CREATE, for everything that holds or shows rows."""

from __future__ import annotations

import re

from msgspec.structs import replace

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.model import Gap, NotUnderstoodError, Reason
from lineage_miner.parse.ir import (
    Alias,
    AssetType,
    Attach,
    Create,
    Cte,
    Define,
    DropSchema,
    Effect,
    Effects,
    Enter,
    Fetch,
    Invoke,
    MoveSchema,
    Name,
    Select,
    Table,
    With,
    Write,
    all_in,
    decode,
    encode,
    everything_in,
    names_in,
    probe,
    with_free_name,
)
from lineage_miner.parse.sql.statements import attachments
from lineage_miner.parse.sql.statements.columns import (
    CONSTRAINTS,
    PARENT,
    PARTITION_KEY,
    calls_among,
    column,
    column_entries,
    constraints,
    index,
    is_constraint,
    matters,
    names_in_list,
    policy_call,
)
from lineage_miner.parse.sql.statements.copy import option_files
from lineage_miner.parse.sql.statements.cursor import Cursor, starts_cte, starts_query
from lineage_miner.parse.sql.statements.variables import table_type
from lineage_miner.parse.sql.text.lexer import KEYWORDS, MASKED_STRING, Token, closing, find, key_at, word, words
from lineage_miner.parse.sql.text.names import read_name
from lineage_miner.parse.sql.text.probes import asks_for_no_rows

MODIFIERS = (
    "or replace", "or alter", "or refresh", "local", "global", "temporary", "temp", "volatile", "transient", "unlogged",
    "external", "foreign", "secure", "recursive", "materialized", "dynamic", "iceberg", "hybrid", "streaming", "live",
    "incremental", "snapshot", "private", "multi dialect", "protected", "scoped", "read only",
)  # fmt: skip
_MARKS_GENERATED = {"tsql": ("identity", "as"), "clickhouse": ("alias", "materialized", "ephemeral")}
"""By dialect, the words that mark a column which an INSERT with no list of columns skips."""
_REMOTE_ENGINES = "distributed merge buffer mysql postgresql jdbc odbc kafka s3 url federated".split()
_HARMLESS = frozenset(
    "sequence user role login group extension type warehouse "
    "stage file masking row tag integration storage api notification network resource share "
    "statistics server secret catalog volume connection credential collation text search "
    "vector fulltext spatial tablespace named schema database namespace procedural trusted language default "
    "conversion access data transform compute image streamlit application notebook service git failover "
    "replication password session authentication packages aggregation projection budget listing".split()
)
"""The first words of the kinds of object that hold no rows and no query. Their own queries are in the log."""


def skip_mysql_view_options(cursor: Cursor) -> None:
    if cursor.peek() in ("algorithm", "definer", "sql"):
        cursor.until("view", "procedure", "aggregate", "function", "trigger", "event")


def create(cursor: Cursor) -> Effects:
    cursor.expect("create", "replace")
    modifiers = cursor.accept_all(*MODIFIERS) | ({"or replace"} if cursor.tokens[0].key == "replace" else set())
    skip_mysql_view_options(cursor)
    if kind := cursor.accept(*attachments.KINDS):
        return attachments.create(kind, cursor)
    of_index = cursor.accept_all(
        "unique", "clustered", "nonclustered", "columnstore", "bloomfilter", "primary xml", "xml"
    )
    kind = cursor.take().key
    if kind == "index":
        return index(cursor, "unique" in of_index)
    if kind in ("operator", "cast", "domain"):
        return implicit_calls(kind, cursor)
    if kind in ("pipe", "flow") and cursor.skip_past("as"):
        return cursor.script(cursor.rest())
    if kind == "type" and find(cursor.tokens, "as table (") is not None:
        name = cursor.name()
        cursor.expect("as table")
        columns = _declare(cursor, Create(name))[0].declared
        return (Define(table_type(name), (), tuple(each for each in columns if isinstance(each, str))),)
    if kind not in ("table", "view", "stream", "dictionary"):
        return _other_object(cursor, kind, modifiers)
    skips = cursor.accept("if not exists")
    types: dict[str, AssetType] = {"view": "materialized_view" if "materialized" in modifiers else "view"}
    created = Create(
        cursor.name(),
        "stream" if kind == "stream" else types.get(kind, "table"),
        temporary="connection" if modifiers & {"temporary", "temp", "volatile"} else "no",
        if_exists="skip" if skips else "replace" if any(m.startswith("or ") for m in modifiers) else "fail",
    )
    if "live" in modifiers and created.type == "view":  # it is not published, and only its pipeline sees it
        created = replace(created, temporary="connection")
    if "global" in modifiers and cursor.dialect.has(Syntax.GLOBAL_TEMPORARIES):
        created = replace(created, target=Name((f"global_temp.{created.target.parts[-1]}",), "temporary"))
    if kind == "dictionary":
        return (_declare(cursor, created)[0], Gap(Reason.UNSUPPORTED, "the source of a dictionary"))
    if cursor.accept("on cluster"):
        cursor.take()
    destination = cursor.name() if created.type == "materialized_view" and cursor.accept("to") else None
    parent = cursor.name() if cursor.accept("partition of") else None
    created, attached = _declare(cursor, created)
    if parent:
        created = replace(created, declared=(parent,), types=())
        attached += (Attach(created.target, "partition", PARENT, other=parent),)
    options = cursor.over(cursor.tokens[cursor.index : _query_start(cursor.tokens, cursor.index)])
    created = replace(created, last=_moved_last(options.over(options.tokens)))
    for each in table_options(options, created.target):
        attached += (replace(each, stays_last=bool(created.last) and each.kind == "partition_key"),)
    is_lasting = created.temporary == "no" and created.target.space == "table"
    if not is_lasting:
        effects = _body(cursor, replace(created, types=()), modifiers, destination)
        # A temporary table is made at every run, so the table that it is LIKE has to stay.
        patterns = (like for each in effects if isinstance(each, Create) for like in each.declared)
        return (*(probe(like) for like in patterns if isinstance(like, Name)), *effects)
    return _body(cursor, created, modifiers, destination) + _numbered(attached)


def _moved_last(options: Cursor) -> tuple[str, ...]:
    """The partition columns, where the table's format puts them behind all others."""
    written = options.string().lower() if options.skip_past("using", "stored by", "stored as") else ""
    options.index, default = 0, options.dialect.default_format
    if re.search("delta|iceberg|paimon", written or default) or not options.skip_past("partitioned by ("):
        return ()
    options.index -= 1
    parts = [part for part in options.parts(options.brackets()) if part.peek(1) != "("]
    return tuple(part.column() for part in parts if default or part.tokens[1:])  # only Hive's have types


def implicit_calls(kind: str, cursor: Cursor) -> Effects:
    """A gap for an operator, a cast or a domain with a function of the user's, whose calls no statement shows.

    The function is also called here, so that its tables are read, or it is known to be unknown.
    """
    tokens = cursor.until("without function")
    cursor = cursor.over(tokens)
    named = [n + 1 + (key_at(tokens, n + 1) == "=") for n, t in enumerate(tokens) if t.key in ("function", "procedure")]
    first = find(tokens, "check", "default") if kind == "domain" else None
    code = [word(",") if token.key in ("check", "default") else token for token in tokens[first or len(tokens) :]]
    for start in named if kind != "domain" else ():
        cursor.index = start + (tokens[start].kind not in ("word", "quoted"))  # an operator class numbers them
        cursor.index = closing(tokens, cursor.index) + 1 if cursor.peek() == "(" else cursor.index
        name = tokens[cursor.index : read_name(tokens, cursor.index, cursor.dialect)[1]]
        code = [*code, *name, *words("( )")]
    if not (calls := calls_among(cursor.over(code))):
        return ()
    functions = ", ".join(sorted({".".join(name.parts) for name in names_in(calls)}))
    return Fetch(Select(clauses=calls)), Gap(Reason.UNSUPPORTED, f"the {kind} calls {functions} wherever it is used")


def table_options(options: Cursor, table: Name) -> tuple[Attach, ...]:
    """A table's parents, its partition key and its row filter."""
    attached = []
    while option := options.skip_past("inherits", "partition by", "partitioned by", "row access policy", "row filter"):
        if option == "inherits":
            parents = [parent.name() for parent in options.parts(options.brackets())]
            attached += [Attach(table, "child", parent.parts[-1], other=parent) for parent in parents]
        elif option.startswith("row"):
            attached.append(policy_call(options, table))
        else:
            options.accept_all("linear", "range", "list", "hash", "key", "columns")
            start = options.index
            options.index += options.peek() != "("
            inner = options.brackets() if options.peek() == "(" else []
            key = inner if key_at(options.tokens, start) == "(" else options.tokens[start : options.index]
            names = [name for name in names_in_list(options.over(key)) if not name.startswith("_partition")]
            if names := [name for name in names if name != "system_time"]:
                attached.append(Attach(table, "partition_key", PARTITION_KEY, tuple(names)))
    return tuple(attached)


def _numbered(attached: tuple[Attach | Gap, ...]) -> Effects:
    """What a new table has, with a name of its own for each. A check that depends on nothing else is left out."""
    named: list[Attach | Gap] = []
    taken = {
        each.name for each in attached if isinstance(each, Attach) and not each.is_unnamed and each.kind in CONSTRAINTS
    }
    for each in attached:
        named.append(last := with_free_name(each, taken) if isinstance(each, Attach) else each)
        taken |= {last.name} if isinstance(last, Attach) and last.kind in CONSTRAINTS else set()
    return tuple(filter(matters, named))


def _other_object(cursor: Cursor, kind: str, modifiers: set[str]) -> Effects:
    if kind not in KEYWORDS | _HARMLESS:
        raise NotUnderstoodError(Reason.UNSUPPORTED, "CREATE of an unknown kind")
    if kind == "stage" and modifiers & {"temporary", "temp"} and not _has(cursor, "url ="):  # files at a URL stay
        skips = cursor.accept("if not exists")
        stage = Name(cursor.name().parts, "stage")
        return (Create(stage, temporary="connection", if_exists="skip" if skips else "replace"),)
    if kind not in ("schema", "database"):
        reads = kind in ("row", "masking") and any(token.key == "select" for token in cursor.tokens)
        return () if kind in _HARMLESS and not reads else (Gap(Reason.UNSUPPORTED, f"CREATE {kind.upper()}"),)
    effects = _copied_schema(kind, cursor.over(cursor.tokens[cursor.index :]))
    if "or replace" in modifiers and cursor.peek() not in ("if", "role"):
        *catalog, schema, _ = whole(kind, cursor.over(cursor.tokens[cursor.index :])).parts
        effects = (DropSchema(next(iter(catalog), None), schema or None), *effects)
    if cursor.dialect.has(Syntax.CREATE_ENTERS_SCHEMA) and cursor.peek() not in ("if", "role"):
        *catalog, name = cursor.name().parts
        effects += (Enter(name) if kind == "database" else Enter(next(iter(catalog), None), (name,)),)
    return effects + _schema_elements(cursor)


def whole(kind: str, cursor: Cursor) -> Name:
    """The name for all the tables of the schema or database that comes next."""
    is_database = kind == "database" and (cursor.dialect.use_names_catalog or cursor.dialect.databases_are_apart)
    return all_in(cursor.name(), is_database=is_database)


def _copied_schema(kind: str, cursor: Cursor) -> Effects:
    """The effect of making a schema or a database that starts with the tables of another."""
    if find(cursor.tokens, "as copy of", "as replica of") is not None:  # the other may be on another server
        return (Gap(Reason.UNSUPPORTED, f"a whole {kind} is copied"),)
    if find(cursor.tokens, "clone", "template", start=1) is None:
        return ()
    skips = cursor.accept("if not exists")
    new = whole(kind, cursor)
    if not (verb := cursor.skip_past("clone", "template =", "template")):
        return ()
    if verb != "clone" and cursor.token.text.strip("'\"").startswith("template"):
        return ()
    if cursor.token.kind == "string":
        return (Gap(Reason.UNSUPPORTED, f"a whole {kind} is copied"),)
    return (MoveSchema(whole(kind, cursor), new, "clone", bool(skips)),)


def _schema_elements(cursor: Cursor) -> Effects:
    """The effects of `CREATE SCHEMA s CREATE TABLE t (...) CREATE VIEW ...`, which makes all of them in `s`."""
    if find(cursor.tokens, "create", start=cursor.index) is None:
        return ()
    cursor.accept("authorization")
    schema, effects = cursor.name().parts, list[Effect]()
    while cursor.skip_past("create"):
        effects += cursor.script([word("create"), *cursor.until("create", "grant")])
    encoded = encode(effects)
    for made in (effect.target for effect in effects if isinstance(effect, Create)):
        encoded = encoded.replace(encode(made), encode(Name((*schema, made.parts[-1]))))
    return decode(encoded)


def _body(cursor: Cursor, created: Create, modifiers: set[str], destination: Name | None) -> Effects:
    start = _query_start(cursor.tokens, cursor.index)
    options = cursor.over(cursor.tokens[cursor.index : start])
    if cursor.dialect.has(Syntax.REFRESHED_VIEWS) and _has(options, "refresh") and options.skip_past("to"):
        destination = options.name()
    if _has(options, "on commit drop"):
        created = replace(created, temporary="transaction")
    engines = [f"engine {equals}{name}" for name in _REMOTE_ENGINES for equals in ("", "= ")]
    if "foreign" in modifiers or find(options.tokens, "using jdbc", *engines) is not None:
        return created, Gap(Reason.UNSUPPORTED, "a table whose rows are those of other tables")
    if _has(options, "with metrics"):
        return created, Gap(Reason.UNSUPPORTED, "the source of a metric view")
    if start is None:
        is_external = "external" in modifiers or cursor.dialect.has(Syntax.LOCATION_MAKES_EXTERNAL)
        return _without_query(options, created, is_external)
    tokens = cursor.tokens[start:]
    query = cursor.query(tokens)
    names = tuple(name for name in created.declared if isinstance(name, str))
    if "recursive" in modifiers:
        itself = created.target.parts[-1]
        query = With((Cte(itself, query, names, recursive=True),), everything_in(Name((itself,))))
    if not cursor.dialect.has(Syntax.CREATE_DECLARES_COLUMNS) or created.type == "view":
        created = replace(created, columns=names, declared=())
    if _has(options, "schemabinding") or find(tokens, "with no schema binding") is not None:
        created = replace(created, binds_early=_has(options, "schemabinding"))
    is_empty = _has(options, "empty") or find(tokens, "with no data") is not None or asks_for_no_rows(tokens)
    created = replace(created, query=query, with_data=not is_empty or created.type != "table")
    if destination:
        return created, Write(destination, everything_in(created.target), "shared_names")
    paths = _located(options) if created.type == "table" and created.temporary == "no" else []
    return created, *(Alias(path, created.target, outlives=True) for path in paths if path.space == "location")


def _has(options: Cursor, phrase: str) -> bool:
    return find(options.tokens, phrase) is not None


def _query_start(tokens: list[Token], start: int) -> int | None:
    if starts_query(tokens, start) and key_at(tokens, start) != "with":
        return start
    while (found := find(tokens, "as", "select", "with", "( select", "( with", start=start)) is not None:
        if tokens[found].key in ("select", "(") or starts_cte(tokens, found):
            return found
        if tokens[found].key == "as" and starts_query(tokens, found + 1):
            return found + 1
        start = found + 1
    return None


def _declare(cursor: Cursor, created: Create) -> tuple[Create, tuple[Attach | Gap, ...]]:
    """The table with its list of columns, if one comes next, and what the list attaches to it."""
    if cursor.peek() != "(" or cursor.at_query():
        return created, ()
    declared: list[str | Name] = []
    attached: list[Attach | Gap] = []
    generated, types = [], []
    for entry in column_entries(cursor, cursor.brackets()):
        if entry.accept("like"):
            declared.append(entry.name())
        elif is_constraint(entry):
            attached += constraints(entry, created.target)
        else:
            declared.append(name := entry.column())
            if find(entry.tokens, *_MARKS_GENERATED.get(cursor.dialect.name, ()), start=1) is not None:
                generated.append(name)
            own = column(entry, created.target, name)
            types += [own.type] * (own.type.type is not None or (created.type == "table" and len(entry.tokens) > 1))
            attached += own.attached
    keys = {name for each in attached if isinstance(each, Attach) and each.is_primary for name in each.columns}
    if cursor.dialect.enforces_foreign_keys:
        types = [replace(each, nullable=False) if each.column in keys else each for each in types]
    return replace(created, declared=tuple(declared), generated=tuple(generated), types=tuple(types)), tuple(attached)


def _without_query(options: Cursor, created: Create, is_external: bool) -> Effects:
    """The effects of making a table that copies another, has the columns of another, or lies over files."""
    if options.skip_past("clone as", "clone", "on table", "on view", "on external table", "on dynamic table") or (
        options.dialect.has(Syntax.CREATE_AS_COPY) and options.skip_past("copy", "as replica of")
    ):
        return (replace(created, query=everything_in(options.name()), declared=()),)
    if options.skip_past("as execute"):
        names = tuple(name for name in created.declared if isinstance(name, str))
        return (
            Invoke(Name((options.string().lower(),), "temporary"), into=replace(created, columns=names, declared=())),
        )
    if options.skip_past("like") or (options.dialect.has(Syntax.CREATE_AS_TABLE) and options.skip_past("as")):
        return (replace(created, declared=(options.name(),)),)
    if options.skip_past("inherits"):
        parents = tuple(parent.name() for parent in options.parts(options.brackets()))
        return (replace(created, declared=parents + created.declared),)
    files = option_files(options.over(options.tokens))
    if (is_external or created.temporary != "no") and not files:
        files = _located(options.over(options.tokens))
    if files and created.type == "view":
        return (replace(created, query=everything_in(files[0])),)
    if options.skip_past("partitioned by") and options.peek() == "(":
        # In Hive's syntax, partition columns come with their types and are not in the main list.
        typed = [part for part in options.parts(options.brackets()) if len(part.tokens) > 1 and part.peek(1) != "("]
        types = tuple(column(part, created.target, part.column()).type for part in typed)
        names = tuple(each.column for each in types)
        created = replace(created, declared=created.declared + names, types=created.types + types)
    return created, *(Write(created.target, Select(source=Table(file, "")), "none") for file in files)


def _located(options: Cursor) -> list[Name]:
    """The files under a table or a temporary view, by its LOCATION or by an option such as `path`."""
    if not _has(options, "location") and options.skip_past("options (", "with ("):
        options.index -= 1
        options = options.over(options.brackets())
    options.index = 0
    if not options.skip_past("location", "path", "external_location"):
        return []
    options.accept("=")
    is_literal = options.token.kind in ("string", "stage") and options.token.text != MASKED_STRING
    return [options.name()] if is_literal else []
