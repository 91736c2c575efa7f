"""The intermediate representation: the effects that every statement reduces to, knowing no schema and no session.

A query says which names feed which outputs; its names are folded but not yet resolved. An effect says what a statement
does with a query, a table or its session.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from functools import lru_cache
from itertools import count
from typing import Literal

import msgspec
from msgspec.structs import astuple, replace

from lineage_miner.core.dialects import Aliases
from lineage_miner.core.fields import FieldMap
from lineage_miner.core.model import Gap, How, Reason

EACH = "each__column"
"""Stands for the column in what a star applies."""
ASSIGNED = "@:"
"""Before a variable's name, it stands for only what the same query gives that variable."""
ALL_TABLES = "*"
"""Ends the name of a schema or a database."""
_LONGEST_NAME = 63

AssetType = Literal["table", "view", "materialized_view", "stream", "stage", "location"]
Operation = Literal["select", "insert", "update", "delete", "truncate"]
AttachmentKind = Literal[
    "trigger", "rule", "policy", "foreign_key", "key", "check", "generated_column", "default", "partition_key",
    "partition", "child", "publication", "row_type", "sequence", "other",
]  # fmt: skip


class Node(msgspec.Struct, frozen=True, tag=True, tag_field="_", omit_defaults=True, gc=False):
    """Nodes form no cycles, so the garbage collector need not scan the millions that a task may hold."""


class Name(Node, frozen=True, cache_hash=True):
    """A table or routine as written. An empty part is one left to its default, as in `db..t`."""

    parts: tuple[str, ...]
    space: Literal["table", "temporary", "variable", "routine", "stage", "location"] = "table"
    system: str = ""
    """Where it is not that of the statement."""
    file_system: str = ""
    """The scheme that a location's dialect implies, where it has none of its own."""
    shard: str = ""
    """Which of the many tables that go by this name was written: a day's, or one version of a tool's."""
    home: tuple[str, ...] = ()
    """The parts that go before a partial name, where the engine states them. They count for no temporary table."""

    def in_full(self) -> Name:
        return replace(self, parts=self.home + self.parts, home=()) if self.home else self


class Use(Node, frozen=True):
    """One input of a value: a dotted reference, a star, a subquery, a struct, or a field of another value."""

    of: tuple[str, ...] | Star | Query | Struct | Value
    how: How = "copy"
    masked: bool = False
    field: str | None = None
    is_scalar: bool = False
    """For a name that a table of the query also has: whether it stands where a whole row cannot."""
    passed_to: tuple[tuple[str, str], ...] = ()
    """The functions of the user's that it is an argument of, each with the position or the name of that argument."""
    step: FieldMap | None = None
    """What the expression does with its fields, where `how` does not say it all."""


class Value(Node, frozen=True):
    """An expression: its inputs, and its text with the literals masked."""

    uses: tuple[Use, ...] = ()
    text: str = ""
    keeps_fields: bool = False
    """Whether structs pass through it whole, as through a subscript or ARRAY_AGG."""
    built_ins: tuple[str, ...] = ()
    """The built-in functions that it calls, where one of the user's may have the same name."""
    is_choice: bool = False
    """Whether the structs that pass through it may be any of its inputs, as through COALESCE."""


class Item(Node, frozen=True):
    """An output column. The name is None where the engine makes one up."""

    name: str | None
    value: Value


class Star(Node, frozen=True):
    of: tuple[str, ...] | Value = ()
    """A relation or a struct; by default, every relation."""
    exclude: tuple[str, ...] = ()
    replace: tuple[Item, ...] = ()
    rename: tuple[tuple[str, str], ...] = ()
    matching: str | None = None
    """A regular expression that the names must match."""
    not_matching: str | None = None
    only: tuple[str, ...] = ()
    """The columns to take, where they are listed."""
    apply: tuple[Item, ...] = ()
    """Expressions of EACH that are applied to every column. A plain function has its name."""


class Struct(Node, frozen=True):
    """Built in place, so that each field keeps its own inputs."""

    fields: tuple[Item | Star, ...]


class Table(Node, frozen=True):
    name: Name
    alias: str
    """Its last part folded as a column is, by which the query and CTEs know it."""
    is_target: bool = False
    """What the statement writes: no CTE hides it, and it is read only through the columns that are used."""
    columns: tuple[str, ...] = ()
    """Those that the engine itself says were read. They count, whatever is known of the schema."""
    may_be_path: bool = False
    """Whether its schema is the name of a table before it, and of no schema in the query."""


class Generated(Node, frozen=True):
    """Rows made by a function such as UNNEST, from the relations to its left."""

    columns: tuple[Item, ...]
    rest: Value | None = None
    """What feeds any further column, where their names are not known."""
    unnests: bool = False
    """Whether `rest` is an array of structs, whose fields are the further columns."""
    has_structs: bool = False
    """Whether the query shows that it is. If not, its elements may be plain values."""
    gap: Gap | None = None


class Called(Node, frozen=True):
    """A function of the user's, whose body the log may have shown."""

    name: Name
    arguments: tuple[Item, ...]
    """Those given by position have no name."""
    columns: tuple[str, ...]
    otherwise: Generated


class Aliased(Node, frozen=True):
    relation: Relation
    alias: str | None
    columns: tuple[str, ...] = ()
    lateral: bool = False


class Join(Node, frozen=True):
    relation: Relation
    side: Literal["left", "right", "full", "filter", "shadow"] = "left"
    """Which side gives a USING column its value. A `filter` join (semi or anti) adds no columns; a `shadow` join
    (ARRAY JOIN) replaces those of the same name, and a star leaves out the rest."""
    on: Value | None = None
    using: tuple[str, ...] = ()
    natural: bool = False


class Joined(Node, frozen=True):
    first: Relation
    joins: tuple[Join, ...]


class Reshaped(Node, frozen=True):
    """PIVOT and its kin: the input's columns, less those that are consumed, plus new ones."""

    relation: Relation
    consumed: Value
    columns: tuple[Item, ...]
    rest: Value | None = None


class Clause(Node, frozen=True):
    how: How
    value: Value
    ordinals: tuple[int, ...] = ()
    aliases: Aliases = "none"


class Select(Node, frozen=True):
    items: tuple[Item | Star, ...] = ()
    source: Relation | None = None
    clauses: tuple[Clause, ...] = ()
    aliases: Aliases = "none"
    unselected: tuple[Item, ...] = ()
    """Names that the query gives to expressions without selecting them. With `@`, variables that it sets."""
    group_by_all: bool = False
    distinct: bool = False
    passes_on: bool = False
    """A step of a pipe: its first star reads nothing, and later steps can still name its tables."""


class Union(Node, frozen=True):
    branches: tuple[Query, ...]
    match: Literal["position", "any_name", "shared_names", "left_names", "filter"] = "position"
    """How columns pair up. With `filter` (EXCEPT) later branches only remove rows."""
    compares: How | None = None
    """How whole rows are compared, unless it is a UNION ALL."""


class Cte(Node, frozen=True):
    name: str
    query: Query
    columns: tuple[str, ...] = ()
    recursive: bool = False


class With(Node, frozen=True):
    ctes: tuple[Cte, ...]
    body: Query


Query = Select | Union | With
Relation = Table | Generated | Called | Aliased | Joined | Reshaped | Select | Union | With


def reference(*parts: str, how: How = "copy") -> Value:
    return Value((Use(parts, how),))


def everything_in(name: Name) -> Select:
    return Select((Star(),), Table(name, name.parts[-1].lower()))


def probe(name: Name) -> Fetch:
    """What needs a table to be there, and reads none of its columns."""
    return Fetch(Select(source=Table(name, "")))


def column_at(rows: Relation, index: int) -> Select:
    return Select((Item(None, reference(f"${index + 1}")),), rows)


class Fetch(Node, frozen=True):
    """Rows go to the client."""

    query: Query
    unless_beneath: tuple[Name, ...] = ()
    """Relations whose tables it reads. It is left out if their definitions show as much."""
    is_probe: bool = False
    """Whether it asks for no rows, so that no `*` within it reads a column."""


class Write(Node, frozen=True):
    """Rows go into an existing target, or the query decides which of its rows go."""

    target: Name
    query: Query
    match: Literal["position", "name", "shared_names", "own_names", "none"] = "position"
    """With `shared_names` and `own_names` the target ignores names it lacks; the second needs its columns known."""
    columns: tuple[str, ...] = ()
    """The target's columns for matching by position; all of them if empty."""
    fixed: tuple[str, ...] = ()
    """Target columns that take no part in matching by position, such as static partitions."""
    last: tuple[str, ...] = ()
    """Target columns that come after all others, such as dynamic partitions."""
    overwrite: bool = False
    operation: Operation = "insert"
    """`select` where it only chooses the rows for other writes, as the ON of a MERGE does."""
    key: str = ""
    """The constraint whose columns it reads, as after ON CONFLICT ON CONSTRAINT."""
    refreshes: bool = False
    """Whether it runs the target's own query, as REFRESH MATERIALIZED VIEW does."""
    adds_columns: bool = False
    """Whether the target gains those that it lacks, as with Spark's mergeSchema."""


class ColumnType(Node, frozen=True):
    column: str
    type: str | None = None
    """In lower case, and spelt as the engine's catalog spells it."""
    nullable: bool | None = None


class Create(Node, frozen=True):
    target: Name
    type: AssetType = "table"
    query: Query | None = None
    columns: tuple[str, ...] = ()
    """New names for the query's first columns."""
    declared: tuple[str | Name, ...] = ()
    """Columns of its own, and tables whose columns it copies."""
    generated: tuple[str, ...] = ()
    """Declared columns that an INSERT without a column list skips."""
    temporary: Literal["no", "connection", "transaction"] = "no"
    if_exists: Literal["fail", "replace", "skip", "extend"] = "fail"
    """`extend` is for a branch that may not have run: what the table held may still be there."""
    with_data: bool = True
    types: tuple[ColumnType, ...] = ()
    binds_early: bool | None = None
    """Whether a view holds on to its tables, if it says: WITH SCHEMABINDING, or WITH NO SCHEMA BINDING."""
    last: tuple[str, ...] = ()
    """Columns that the engine moves behind all others, as Spark does those of PARTITIONED BY."""
    used: tuple[str, ...] | None = None
    """For a routine's record that is never used whole, or rows that are discarded: the fields that are named."""


class Empty(Node, frozen=True):
    target: Name
    cascade: bool = False
    operation: Operation = "truncate"


class Drop(Node, frozen=True):
    """Drops a table or a view; or, by the space of its name, a variable or a routine."""

    target: Name
    cascade: bool = False
    signature: tuple[str, ...] | None = None
    """Which overload of a routine goes. None for all."""


class DropSchema(Node, frozen=True):
    """Drops all that is in a schema, or with no schema in a database."""

    catalog: str | None
    schema: str | None


class DropShard(Node, frozen=True):
    """Drops one of the tables that go by one name."""

    target: Name


class MoveSchema(Node, frozen=True):
    """Does the same to all that is in a schema or a database. The names are those of `all_in`."""

    source: Name
    to: Name
    verb: Literal["rename", "swap", "clone"]
    if_not_exists: bool = False


def all_in(name: Name, *, is_database: bool) -> Name:
    """A name for every table of a schema or a database."""
    return Name((*name.parts, *[""] * is_database, ALL_TABLES))


class Rename(Node, frozen=True):
    target: Name
    to: Name
    swap: bool = False
    signature: tuple[str, ...] | None = None
    """Which overload of a routine is renamed. None for all."""
    schemas: tuple[str, ...] | None = None
    """The routine's new search path, if it gets one. It may then keep its name."""


class AlterColumn(Node, frozen=True):
    """Adds (no `old`), drops (no `new`), renames, moves or retypes a column."""

    target: Name
    old: str | None
    new: str | None
    after: str | None = None
    """The column it now follows; empty for the first place."""
    type: ColumnType | None = None
    """What changes of its type and nullability."""
    cascade: bool = False


class Attach(Node, frozen=True):
    """Gives a table something that acts or must hold whenever it is used. One of the same kind and name is replaced."""

    target: Name
    kind: AttachmentKind
    name: str
    """Its own, or the one that the engine gives it. A generated column, or a default, has that of its column."""
    columns: tuple[str, ...] = ()
    """The target's columns that it lists: those of a key, of UPDATE OF, or of a built-in trigger's arguments."""
    on: tuple[Operation, ...] = ()
    """What runs its body. For a foreign key, these are operations on the `other` table."""
    instead: bool = False
    body: Effects = ()
    """A trigger or a rule has the target's rows in the variables `new` and `old`. A policy, a check, a default and a
    generated column have one Fetch from the target."""
    other: Name | None = None
    """The table that a foreign key refers to, or the target's parent if it is a partition or a child. It is also
    a column's type, which may be a table's, and the sequence that a column owns or that its default uses."""
    other_columns: tuple[str, ...] = ()
    """Those that a foreign key refers to. None stand for the primary key."""
    is_primary: bool = False
    stays_last: bool = False
    """Whether the columns of a partition key stay behind any that are added, as in Hive."""
    transition_tables: tuple[str, ...] = ()
    """The names by which a trigger's body reads the target's changed rows as tables, such as T-SQL's `inserted`."""
    is_unnamed: bool = False
    """Whether the engine numbers its name to keep it apart from the table's others. See `with_free_name`."""
    extends: bool = False
    """Whether it adds to the one that has its name: a part of ALTER POLICY, or a key that takes over an index."""


def with_free_name(attach: Attach, taken: Container[str]) -> Attach:
    """An unnamed constraint under the name that the engine gives it. A name that ends in `_` always gets a number.

    >>> with_free_name(Attach(Name(("t",)), "key", "t_a_key", is_unnamed=True), {"t_a_key"}).name
    't_a_key1'
    """
    if not attach.is_unnamed:
        return attach
    numbered = (f"{attach.name}{number or ''}" for number in count(int(attach.name.endswith("_"))))
    names = (_shortened(name, attach.target.parts[-1]) for name in numbered)
    return replace(attach, name=next(name for name in names if name not in taken), is_unnamed=False)


def _shortened(name: str, table: str) -> str:
    """A name of the form `table_columns_suffix`, with the longer of its first parts cut as PostgreSQL does."""
    if not name.startswith(f"{table}_"):
        return name
    columns, _, suffix = name[len(table) + 1 :].rpartition("_")
    while len((name := "_".join(filter(None, (table, columns, suffix)))).encode()) > _LONGEST_NAME and table:
        table, columns = (table[:-1], columns) if len(table) > len(columns) else (table, columns[:-1])
    return name


class Detach(Node, frozen=True):
    """Takes from a table what has this name and one of these kinds. With no target, from whichever table has it."""

    target: Name | None
    kinds: tuple[AttachmentKind, ...]
    name: str
    renamed_to: str | None = None
    """If given, it stays, under this name."""
    schema: str | None = None
    """With no target, the only schema to look in, as for a trigger; empty for the session's."""


class Enter(Node, frozen=True):
    """USE and its kin. With neither a catalog nor schemas, the session returns to its defaults."""

    catalog: str | None = None
    schemas: tuple[str, ...] | None = None
    until_commit: bool = False
    is_unknown: bool = False
    """Whether it moves to schemas that the log does not show."""


class DefaultPath(Node, frozen=True):
    """Sets the search path that sessions start with, or with no schemas resets it. A None stands for every one."""

    role: str | None
    """Empty for that of the statement."""
    catalog: str | None
    schemas: tuple[str, ...] | None


class OverwriteMode(Node, frozen=True):
    """Spark's setting by which INSERT OVERWRITE replaces only the partitions that it writes to."""

    is_dynamic: bool


class Transaction(Node, frozen=True):
    verb: Literal[
        "begin", "commit", "rollback", "savepoint", "release", "rollback_to", "manual", "automatic", "discard"
    ]
    savepoint: str = ""


class Define(Node, frozen=True):
    """Keeps effects under a name: a procedure, or in the temporary space a prepared statement or cursor."""

    name: Name
    body: tuple[Effect, ...]
    parameters: tuple[str, ...] = ()
    returns: Query | None = None
    """For a function that is one query, that query."""
    schemas: tuple[str, ...] | None = None
    """The search path that it runs under, if it says; empty for its caller's."""
    signature: tuple[str, ...] = ()
    """The types of its input parameters, which tell its overloads apart."""
    defaults: int = 0
    """How many of those a call may leave out."""
    is_variadic: bool = False
    row_types: tuple[tuple[str, ...], ...] = ()
    """The parts of the names of the types that it takes or returns and that are not built in. Some may be tables."""
    fields: tuple[str, ...] = ()
    """The fields that its body takes from parameters of such types."""
    binds_early: bool = False
    """Whether its body holds on to its tables as a view does: PostgreSQL's BEGIN ATOMIC, or T-SQL's SCHEMABINDING."""
    runs_itself: bool = False
    """Whether the server runs it with no call in any log, as it does an event or an event trigger."""
    unused: tuple[int, ...] = ()
    """The positions of the parameters of a function that its body never names."""
    outputs: tuple[int, ...] = ()
    """The positions of those that a procedure gives back, each in the variable that it was passed as."""
    passes_rows: bool = False
    """Whether it is `SELECT *` of the table whose row type it returns, so that only its callers need the columns."""

    def takes(self, arguments: int) -> bool:
        """Whether a call with this many arguments could mean it."""
        most = len(self.signature)
        return most - self.defaults <= arguments and (self.is_variadic or arguments <= most)


def passed_as(position_or_name: int | str) -> Name:
    """The variable through which an argument reaches its parameter."""
    return Name((f"argument {position_or_name}",), "variable")


@lru_cache(maxsize=4096)
def copied(source: Name, variable: Name) -> Create:
    """The effect of giving a variable all that another one holds, if there is one."""
    rows = Select((Star(),), Table(source, "", is_target=True))
    return Create(variable, query=rows, temporary="connection", if_exists="replace")


class Invoke(Node, frozen=True):
    name: Name
    optional: bool = False
    """Whether it may well be built in, so that not knowing it is no gap."""
    into: Write | Create | None = None
    """Takes the rows that the routine returns, in place of its own query."""
    arguments: int | None = None
    """How many it is given, where that can choose among overloads."""
    is_function: bool = False
    """Whether it is called as an expression, as in `SELECT f()`, and not by CALL."""
    variables: tuple[tuple[str, Name], ...] = ()
    """The arguments that could take an output, each after its position or its name."""


class Nested(Node, frozen=True):
    """A statement that a routine, a block or a trigger ran, and that the log has besides the one that set it off.

    It is written `CALLER; nested [only]; PART`.
    """

    caller: Effects
    part: Effects
    """With none, this is the caller's own record."""
    may_replace: bool = False
    """Whether the logged parts stand for the caller, where some of its body cannot be seen."""


class Alias(Node, frozen=True):
    """A location or a table is another name for a table. No session resolves these names."""

    name: Name
    means: Name
    outlives: bool = False
    """Whether the data stay when the table is dropped, as those of an external table do."""


Effect = (
    Fetch | Write | Create | Empty | Drop | DropSchema | Rename | AlterColumn | Attach | Detach | Enter | Transaction
    | DefaultPath | OverwriteMode | Define | Invoke | Nested | Alias | Gap | DropShard | MoveSchema
)  # fmt: skip
Effects = tuple[Effect, ...]

encode = msgspec.json.Encoder().encode
_DECODER = msgspec.json.Decoder(Effects)


def decode(encoded: bytes | str) -> Effects:
    try:
        effects: Effects = _DECODER.decode(encoded)
    except RecursionError:
        return (Gap(Reason.TOO_COMPLEX, "nested too deeply"),)
    return effects


def nodes_in(root: object) -> Iterator[Node]:
    pending = [root]
    while pending:
        node = pending.pop()
        if type(node) is Use:  # these three are nearly all, and are mostly text that need not be looked through
            yield node
            if type(node.of) is not tuple:
                pending.append(node.of)
        elif type(node) is Value:
            yield node
            pending += node.uses
        elif type(node) is Item:
            yield node
            pending.append(node.value)
        elif isinstance(node, tuple):
            pending += node
        elif isinstance(node, Node):
            yield node
            if not isinstance(node, Name):
                pending += filter(None, astuple(node))


def names_in(root: object) -> Iterator[Name]:
    """Every table and routine that some effects mention."""
    return (node for node in nodes_in(root) if type(node) is Name)


def _has_wildcard(name: Name) -> bool:
    return name.space == "table" and bool(name.shard or name.parts[-1].endswith("*"))


def on_one_shard(effects: Effects, is_shard: Callable[[Name], bool] = _has_wildcard) -> Effects:
    """The effects, changed so that what replaces or drops one shard leaves the others as they were.

    Shards are tables that go by one name, as BigQuery's daily `events_20240501` do by `events_*`.
    """
    return tuple(result for effect in effects for result in _on_one_shard(effect, is_shard))


def _is_same_shard(old: Name, new: Name) -> bool:
    return old.shard == new.shard and old.parts[-len(new.parts) :] == new.parts


def _on_one_shard(effect: Effect, is_shard: Callable[[Name], bool]) -> Effects:
    if isinstance(effect, Define):
        return (replace(effect, body=on_one_shard(effect.body, is_shard)),)
    if isinstance(effect, Rename) and effect.target.shard and _is_same_shard(effect.target, effect.to):
        return ()
    if isinstance(effect, Rename) and (is_shard(effect.target) or is_shard(effect.to)):
        return on_one_shard((Create(effect.to, query=everything_in(effect.target)), Drop(effect.target)), is_shard)
    if not isinstance(effect, Write | Create | Empty | Drop) or not is_shard(effect.target):
        return (effect,)
    if isinstance(effect, Write):
        return (replace(effect, overwrite=False),)
    if isinstance(effect, Create):
        return (replace(effect, if_exists="extend") if effect.temporary == "no" else effect,)
    return (DropShard(effect.target),) if isinstance(effect, Drop) and effect.target.space == "table" else ()
