"""A query, reduced to which names feed which outputs. Names are folded but not yet resolved."""

from __future__ import annotations

from typing import Literal

import msgspec

from lineage_miner.model import Gap, How

Aliases = Literal["none", "after_columns", "in_where", "before_columns"]
"""Whether a name may mean an alias of the select list, and what wins over a column of the same name."""

EACH = "each__column"
"""Stands for the column in what a star applies."""


class Node(msgspec.Struct, frozen=True, tag=True, tag_field="_", omit_defaults=True, gc=False):
    """Nodes form no cycles, so the garbage collector need not scan the millions that a task may hold."""


class Name(Node, frozen=True, cache_hash=True):
    """A table or routine as written. An empty part is one left to its default, as in `db..t`."""

    parts: tuple[str, ...]
    space: Literal["table", "temporary", "variable", "routine", "stage", "location"] = "table"
    system: str = ""
    """Where it is not that of the statement."""


class Use(Node, frozen=True):
    """One input of a value: a dotted reference, a star, a subquery, a struct, or a field of another value."""

    of: tuple[str, ...] | Star | Query | Struct | Value
    how: How = "copy"
    masked: bool = False
    field: str | None = None


class Value(Node, frozen=True):
    """An expression: its inputs, and its text with the literals masked."""

    uses: tuple[Use, ...] = ()
    text: str = ""
    keeps_fields: bool = False
    """Whether structs pass through it whole, as through a subscript or ARRAY_AGG."""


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


class Generated(Node, frozen=True):
    """Rows made by a function such as UNNEST, from the relations to its left."""

    columns: tuple[Item, ...]
    rest: Value | None = None
    """What feeds any further column, where their names are not known."""
    unnests: bool = False
    """Whether `rest` is an array of structs, whose fields are the further columns."""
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
    """Names that the query gives to expressions without selecting them."""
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


def column_at(rows: Relation, index: int) -> Select:
    return Select((Item(None, reference(f"${index + 1}")),), rows)
