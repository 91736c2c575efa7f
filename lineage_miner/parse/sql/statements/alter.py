"""Statements that change or remove what exists: ALTER, RENAME, EXCHANGE, DROP and TRUNCATE."""

from __future__ import annotations

from lineage_miner.core.dialects import Syntax
from lineage_miner.core.model import STAR, Gap, Reason
from lineage_miner.parse.ir import (
    AlterColumn,
    Attach,
    AttachmentKind,
    ColumnType,
    Create,
    Detach,
    Drop,
    DropSchema,
    Effects,
    Empty,
    MoveSchema,
    Name,
    Rename,
    Select,
    Transaction,
    Write,
    everything_in,
)
from lineage_miner.parse.sql.statements import attachments, routines
from lineage_miner.parse.sql.statements.columns import (
    CONSTRAINTS,
    PARENT,
    PARTITION_KEY,
    ROW_FILTER,
    column,
    column_entries,
    computed,
    constraints,
    is_constraint,
    matters,
    owned,
    policy_call,
    primary_key_name,
    read_type,
)
from lineage_miner.parse.sql.statements.create import (
    MODIFIERS,
    implicit_calls,
    skip_mysql_view_options,
    table_options,
    whole,
)
from lineage_miner.parse.sql.statements.cursor import Cursor
from lineage_miner.parse.sql.statements.update import delete, update
from lineage_miner.parse.sql.text.lexer import Token, find, key_at, word
from lineage_miner.parse.sql.text.names import name_from_text

_KINDS = ("table", "view", "stream", "dictionary")
_NOT_COLUMNS = frozenset(
    "constraint partition partitions primary foreign index key check default unique projection statistics clustering "
    "search row tag feature detached part all aggregation data system period".split()
)

_OF_THE_TABLE = frozenset(
    "sortkey distkey diststyle compound encode ttl setting order sample comment refresh definer sql contact".split()
)
_OF_A_DATABASE = ("role", "scoped", "integration", "audit", "encryption")
_ONE_PROPERTY = frozenset(
    "type set unset reset drop add remove modify not null comment first after restart options sync encode".split()
)
_ACTIONS = frozenset(
    "add drop rename change modify alter set reset owner enable disable validate comment engine algorithm lock "
    "auto_increment convert default character cluster replica materialize clear inherit no force".split()
)
_UPKEEP = frozenset(
    "attach detach move fetch freeze unfreeze forget apply remove partition truncate reorganize coalesce rebuild "
    "analyze optimize check nocheck repair discard import upgrade exchange switch unset suspend resume recluster "
    "refresh recover touch archive unarchive concatenate compact execute write create replace order not clustered "
    "skewed sync as with without charset collate row_format key_block_size max_rows min_rows avg_row_length checksum "
    "compression encryption tablespace page_compressed stats_persistent stats_auto_recalc stats_sample_pages options "
    "depends auto split merge of in row encode masking secondary_load secondary_unload".split()
)
"""The other first words of actions. They change a table's storage, its options or some of its partitions."""
_MOVES = ("rename to", "swap with", "modify name")
_NOT_FOLLOWED = ("set location", "execute add_files", "execute add_files_from_table", "union")
"""Actions that give a table the rows of other files or tables."""


def alter(cursor: Cursor) -> Effects:
    cursor.expect("alter")
    modifiers = cursor.accept_all(*MODIFIERS)
    skip_mysql_view_options(cursor)
    if kind := cursor.accept("schema", "database"):
        return _alter_schema(kind, cursor)
    if kind := _accept_routine(cursor):
        return routines.alter(kind, cursor)
    if kind := cursor.accept(*attachments.KINDS):
        return attachments.alter(kind, cursor)
    if cursor.accept("index"):
        return _changed_indexes(cursor, is_dropped=False)
    if cursor.dialect.has(Syntax.OWNED_SEQUENCES) and cursor.accept("sequence"):
        return _sequence_owner(cursor)
    if cursor.accept("domain"):
        return implicit_calls("domain", cursor)
    kind = cursor.accept(*_KINDS)
    if not kind:
        return _about_other_object(cursor)
    cursor.accept_all("if exists", "only")
    start = cursor.index
    target = cursor.name()
    written = cursor.tokens[start : cursor.index]
    cursor.accept("*", "with check", "with nocheck")
    if cursor.accept("on cluster"):
        cursor.take()
    columns = cursor.columns() if kind == "view" else ()
    if (kind == "view" and cursor.skip_past("as select", "as with", "as (")) or cursor.accept("modify query select"):
        cursor.index -= 1
        is_plain = kind == "view" and "materialized" not in modifiers
        return (
            Create(target, "view" if is_plain else "materialized_view", cursor.query(), columns, if_exists="replace"),
        )
    if modifiers & {"dynamic", "materialized"} and cursor.accept("refresh", "rebuild"):
        return (Write(target, Select(), refreshes=True),)
    if cursor.accept("update"):  # ClickHouse's mutations
        return update(cursor.over([word("update"), *written, word("set"), *cursor.rest()])).effects
    if cursor.accept("delete"):
        return delete(cursor.over([word("delete"), *written, *cursor.rest()])).effects
    effects: Effects = ()
    verb: list[Token] = []
    cursor.accept("nowait")
    first = "set" if "=" in (cursor.peek(1), cursor.peek(2)) else cursor.peek()  # MySQL's options need no verb
    for action in column_entries(cursor, cursor.rest()):
        # `ADD a int, b int` and `DROP COLUMN a, b` carry their verb over.
        if action.peek() in _ACTIONS or not verb:
            verb = action.tokens[: 1 + ((action.peek(), action.peek(1)) == ("drop", "constraint"))]
        elif action.peek() == "column":
            verb = verb[:1]
            action = cursor.over(verb + action.tokens)
        elif verb[0].key in ("add", "drop"):
            action = cursor.over(verb[: 1 if action.peek() == "constraint" else 2] + action.tokens)
        effects += _action(action, target)
    is_known = effects or first in _ACTIONS | _UPKEEP
    return effects if is_known else (Gap(Reason.UNSUPPORTED, "an ALTER of an unknown kind"),)


def _about_other_object(cursor: Cursor) -> Effects:
    """A gap for the ALTER or DROP of what holds no rows, if it takes a table along, hands one out or changes a name."""
    verb, kind = cursor.tokens[0].key, cursor.peek()
    if verb == "drop":
        reaches = kind in ("owned", "synonym") or (kind in ("type", "domain", "extension") and _cascades(cursor))
    else:
        reaches = bool(cursor.skip_past("add table", "add view", "add schema", "add materialized view"))
        reaches = reaches or (kind == "type" and _cascades(cursor))
        reaches = reaches or (kind in ("stage", "catalog", "synonym") and bool(cursor.skip_past("rename to")))
    return (Gap(Reason.UNSUPPORTED, f"{verb} {kind}".upper()),) if reaches else ()


def _sequence_owner(cursor: Cursor) -> Effects:
    cursor.accept("if exists")
    sequence = cursor.name()
    if not cursor.skip_past("owned by"):
        return ()
    *table, name = cursor.name().parts
    if not table:  # NONE
        return (Detach(None, ("sequence",), sequence.parts[-1], schema="".join(sequence.parts[-2:-1])),)
    return (owned(sequence, Name(tuple(table)), name),)


def _alter_schema(kind: str, cursor: Cursor) -> Effects:
    if cursor.peek(1) == "transfer":
        schema = cursor.name().parts[-1]
        cursor.accept_all("transfer", "object ::")
        table = cursor.name()
        return (Rename(table, Name((schema, table.parts[-1]))),)
    if find(cursor.tokens, *_MOVES) is None:
        return ()
    cursor.accept("if exists")
    old = whole(kind, cursor)
    verb = cursor.skip_past(*_MOVES)
    if cursor.accept("=") and cursor.token.kind == "string":  # masked, as a setting's value is
        return (Gap(Reason.UNSUPPORTED, "a whole database is renamed"),)
    return (MoveSchema(old, whole(kind, cursor), "swap" if verb == "swap with" else "rename"),)


def _accept_routine(cursor: Cursor) -> str:
    policies = routines.POLICIES if cursor.dialect.has(Syntax.POLICY_FUNCTIONS) else ()
    return cursor.accept(*routines.KINDS, *policies)


def _action(cursor: Cursor, target: Name) -> Effects:
    if cursor.accept("swap with"):
        return (Rename(target, cursor.name(), swap=True),)
    if cursor.accept("set schema"):
        return (Rename(target, Name((*target.parts[:-2], cursor.name().parts[-1], target.parts[-1]))),)
    if cursor.accept("remove partitioning"):
        return (Detach(target, ("partition_key",), PARTITION_KEY),)
    if (cursor.peek(), cursor.peek(1)) == ("partition", "by"):
        return table_options(cursor, target)
    if cursor.accept("rename"):
        return _rename(cursor, target)
    if found := _parent(cursor, target) or _row_filter(cursor, target) or _moved_rows(cursor, target):
        return found
    if cursor.accept("replace columns"):
        names = tuple(entry.column() for entry in column_entries(cursor, cursor.brackets()))
        return (Create(target, declared=names, if_exists="replace"),)
    if action := cursor.accept(*_NOT_FOLLOWED):
        return (Gap(Reason.UNSUPPORTED, f"ALTER TABLE {action.upper()}"),)
    verb = cursor.accept("add", "drop", "change", "modify", "alter")
    is_column = cursor.accept("columns", "column")
    cursor.accept("if exists", "if not exists")
    if not verb or cursor.done:
        return ()
    if not is_column and not _names_a_column(verb, cursor):
        if verb == "add":
            return _key_from_index(cursor, target) or tuple(e for e in constraints(cursor, target) if matters(e))
        return _dropped_constraint(cursor, target) if verb == "drop" else ()
    entries = column_entries(cursor, cursor.brackets()) if cursor.peek() == "(" else [cursor.over(cursor.rest())]
    return tuple(effect for entry in entries for effect in _column_change(verb, entry, target))


def _key_from_index(cursor: Cursor, target: Name) -> Effects:
    """The effects of `PRIMARY KEY USING INDEX i`. Where that index is not known, the key may have any column."""
    entry = cursor.over(cursor.tokens[cursor.index :])
    name = entry.column() if entry.accept("constraint") else ""
    if not (kind := entry.accept("primary key using index", "unique using index")):
        return ()
    index = entry.column()
    key = Attach(target, "key", name or index, (STAR,), is_primary=kind.startswith("primary"), extends=True)
    return Detach(target, ("key",), index, key.name), key


def _names_a_column(verb: str, cursor: Cursor) -> bool:
    """Whether a column comes next, though the word COLUMN is left out."""
    if is_constraint(cursor.over(cursor.tokens[cursor.index :])):
        return False
    if (verb, cursor.peek()) == ("drop", "branch") and cursor.tokens[
        cursor.index + 1 :
    ]:  # Iceberg's, if a name follows
        return cursor.peek(1) in ("cascade", "restrict")
    is_changed = verb in ("alter", "modify") and not cursor.dialect.has(Syntax.MODIFY_REDEFINES)
    is_other = cursor.peek() in _NOT_COLUMNS or (is_changed and cursor.peek() in _OF_THE_TABLE)
    return not is_other or cursor.dialect.has(Syntax.ONLY_COLUMNS_AND_CONSTRAINTS)


def _parent(cursor: Cursor, target: Name) -> Effects:
    """The effects of an action that gives a table a parent or takes one away."""
    if verb := cursor.accept("inherit", "no inherit"):
        parent = cursor.name()
        name = parent.parts[-1]
        return (Attach(target, "child", name, other=parent) if verb == "inherit" else Detach(target, ("child",), name),)
    if not cursor.dialect.has(Syntax.ATTACHED_PARTITIONS):
        return ()
    if cursor.accept("attach partition"):
        return (Attach(cursor.name(), "partition", PARENT, other=target),)
    return (Detach(cursor.name(), ("partition",), PARENT),) if cursor.accept("detach partition") else ()


def _row_filter(cursor: Cursor, target: Name) -> Effects:
    if cursor.accept("add row access policy", "set row filter"):
        return (policy_call(cursor, target),)
    is_dropped = cursor.accept("drop row access policy", "drop all row access policies", "drop row filter")
    return (Detach(target, ("policy",), ROW_FILTER),) if is_dropped else ()


def _dropped_constraint(cursor: Cursor, target: Name) -> Effects:
    if cursor.accept("primary key"):
        return (Detach(target, ("key",), primary_key_name(target, cursor)),)
    kind = cursor.accept("constraint", "foreign key", "check", "index", "key")
    cursor.accept("if exists")
    if not kind or cursor.peek() == "(":
        return ()
    kinds = {"foreign key": CONSTRAINTS[1:2], "index": CONSTRAINTS[:1], "key": CONSTRAINTS[:1]}.get(kind, CONSTRAINTS)
    return (Detach(target, kinds, cursor.column()),)


def _column_change(verb: str, entry: Cursor, target: Name) -> Effects:
    name = entry.column()
    if entry.peek() == ".":  # a field of a struct
        return ()
    if verb == "drop":
        return (AlterColumn(target, name, None, cascade=entry.peek() == "cascade"),)
    if verb != "add" and entry.peek() in _ONE_PROPERTY:
        return _property_change(entry, target, name)
    new = entry.column() if verb == "change" else name
    place = entry.over(entry.tokens[entry.index :])
    own = column(entry, target, new)
    attached = tuple(filter(matters, own.attached))
    if verb == "add":
        return AlterColumn(target, None, name, _place(place), own.type), *attached
    if not entry.dialect.has(Syntax.MODIFY_REDEFINES):
        return AlterColumn(target, name, new, _place(place), ColumnType(new, own.type.type)), *attached
    before = Detach(target, ("default", "generated_column"), name)
    return before, AlterColumn(target, name, new, _place(place), own.type), *attached


def _place(entry: Cursor) -> str | None:
    place = entry.skip_past("first", "after")
    return None if not place else "" if place == "first" else entry.column()


def _property_change(entry: Cursor, target: Name, name: str) -> Effects:
    """The effects of what follows `ALTER COLUMN c`, where it is not a whole definition."""
    if entry.accept("set data type", "type"):
        return (AlterColumn(target, name, name, type=ColumnType(name, read_type(entry))),)
    if change := entry.accept("set not null", "not null", "drop not null", "null"):
        return (AlterColumn(target, name, name, type=ColumnType(name, nullable=change in ("drop not null", "null"))),)
    if change := entry.accept("set default", "drop default", "set expression as", "drop expression"):
        kind: AttachmentKind = "default" if change.endswith("default") else "generated_column"
        attach = None if change.startswith("drop") else computed(entry.over(entry.rest()), target, name, kind)
        return (attach or Detach(target, (kind,), name),)
    if entry.accept("add generated") and entry.dialect.has(Syntax.OWNED_SEQUENCES):
        options = entry.over(entry.brackets() if entry.skip_past("identity") and entry.peek() == "(" else [])
        return (owned(options.name() if options.skip_past("sequence name") else None, target, name),)
    if entry.accept("set masking policy", "set mask"):
        return (policy_call(entry, target, name),)
    if entry.accept("unset masking policy", "drop mask"):
        return (Detach(target, ("policy",), name),)
    after = _place(entry) if entry.peek() in ("first", "after", "comment") else None
    return () if after is None else (AlterColumn(target, name, name, after),)


def _rename(cursor: Cursor, target: Name) -> Effects:
    if cursor.peek(1) != "to" and cursor.accept("constraint", "index", "key"):
        old = cursor.column()
        cursor.expect("to")
        return (Detach(target, CONSTRAINTS, old, cursor.column()),)
    if cursor.peek() == "partition" and cursor.peek(1) != "to":
        return ()
    if cursor.accept("to", "as") or find(cursor.tokens, "to") is None:
        return (Rename(target, cursor.name()),)
    cursor.accept_all("column", "if exists")
    old = cursor.column()
    return (AlterColumn(target, old, cursor.column()),) if cursor.accept("to") else ()


def _moved_rows(cursor: Cursor, target: Name) -> Effects:
    """Writes for the partitions and blocks that pass from one table to another."""
    verb = cursor.accept("append from", "exchange partition", "switch", "attach partition", "replace partition",
                         "move partition")  # fmt: skip
    if not verb:
        return ()
    if verb == "append from":
        return (Write(target, everything_in(cursor.name()), "shared_names"),)
    link = cursor.skip_past("with table", "to table", "to disk", "to volume", "to", "from")
    if link in ("", "to disk", "to volume"):
        return ()
    other = cursor.name()
    inward, outward = Write(target, everything_in(other), "name"), Write(other, everything_in(target), "name")
    if link == "with table":
        return (inward, outward) if cursor.dialect.has(Syntax.EXCHANGE_SWAPS_ROWS) else (inward,)
    return (inward,) if link == "from" else (outward,)


def rename(cursor: Cursor) -> Effects:
    """The effects of RENAME TABLE and EXCHANGE TABLES."""
    swap = cursor.expect("rename", "exchange") == "exchange"
    if not swap and cursor.accept("database"):
        old = whole("database", cursor)
        cursor.expect("to")
        return (MoveSchema(old, whole("database", cursor), "rename"),)
    if not cursor.accept("tables", "table", "object", "dictionary", "dictionaries"):
        return () if cursor.peek() == "user" else (Gap(Reason.UNSUPPORTED, "a RENAME of something other than a table"),)
    effects = []
    for pair in cursor.parts(cursor.until("on cluster")):
        old = pair.name()
        pair.expect("to", "and")
        effects.append(Rename(old, pair.name(), swap))
    return tuple(effects)


def sp_rename(cursor: Cursor) -> Effects:
    strings = [cursor.over([token]).string() for token in cursor.rest() if token.kind == "string"]
    if len(strings) < 2:
        return (Gap(Reason.DYNAMIC_SQL, "sp_rename of a variable"),)
    old, new = (name_from_text(text, cursor.dialect) for text in strings[:2])
    kind = strings[2].lower() if len(strings) > 2 else "object"
    if kind == "column":
        return (AlterColumn(Name(old.parts[:-1]), old.parts[-1], new.parts[-1]),)
    return (Rename(old, Name(new.parts[-1:])),) if kind == "object" else ()


def drop(cursor: Cursor) -> Effects:
    cursor.expect("drop")
    cursor.accept_all(*MODIFIERS)
    cascade = _cascades(cursor)
    if kind := _accept_routine(cursor):
        return routines.drop(kind, cursor, cascade)
    if kind := cursor.accept(*attachments.KINDS):
        return attachments.drop(kind, cursor)
    if cursor.accept("index"):
        return _changed_indexes(cursor, is_dropped=True)
    kind = cursor.accept("tables", *_KINDS, "schema", "namespace", "database", "catalog")
    cursor.accept("if exists")
    if not kind:
        return _about_other_object(cursor)
    if kind in ("database", "catalog") and cursor.peek() in _OF_A_DATABASE and cursor.peek(1):
        return ()
    names = [part.name() for part in cursor.parts(cursor.until("on cluster", "settings"))]
    if kind in ("tables", *_KINDS):
        return tuple(Drop(name, cascade) for name in names)
    dialect = cursor.dialect
    if kind == "catalog" or (kind == "database" and (dialect.use_names_catalog or dialect.databases_are_apart)):
        return tuple(DropSchema(name.parts[-1], None) for name in names)
    return tuple(DropSchema(next(iter(name.parts[-2:-1]), None), name.parts[-1]) for name in names)


def _changed_indexes(cursor: Cursor, *, is_dropped: bool) -> Effects:
    """The effects of what follows DROP INDEX or ALTER INDEX."""
    if not cursor.dialect.has_triggers:  # none was attached
        return ()
    cursor.accept_all("concurrently", "if exists")
    effects = []
    for part in cursor.parts(cursor.rest()):
        *qualifier, name = part.name().parts
        table = part.name() if part.accept("on") else None
        if qualifier and cursor.dialect.has(Syntax.BATCHES):  # DROP INDEX t.i
            table, qualifier = Name(tuple(qualifier)), []
        new = part.column() if part.accept("rename to") else None
        if is_dropped or new:
            effects.append(Detach(table, ("key",), name, new, None if table else "".join(qualifier[-1:])))
        if not is_dropped:
            break
    return tuple(effects)


def _cascades(cursor: Cursor) -> bool:
    return cursor.tokens[-1].key == "cascade"


def truncate(cursor: Cursor) -> Effects:
    cursor.expect("truncate")
    cursor.accept_all("temporary", "table", "if exists")
    if any(
        key_at(cursor.tokens, n) in ("partition", "partitions") for n in range(cursor.index + 1, len(cursor.tokens))
    ):
        return ()
    tables = cursor.parts(cursor.rest())
    for table in tables:
        table.accept("only")
    commits = (Transaction("commit"),) if cursor.dialect.has(Syntax.TRUNCATE_COMMITS) else ()
    return (*(Empty(table.name(), _cascades(cursor)) for table in tables), *commits)
