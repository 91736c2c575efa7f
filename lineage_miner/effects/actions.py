"""What a statement does: reads, writes, changes of schema, and changes to its connection."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec.structs import astuple

from lineage_miner.effects.queries import Item, Name, Node, Query, Use, Value
from lineage_miner.model import Gap, Reason

AssetType = Literal["table", "view", "materialized_view", "stream", "stage", "location"]


class Fetch(Node, frozen=True):
    """Rows go to the client."""

    query: Query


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


class Empty(Node, frozen=True):
    target: Name


class Drop(Node, frozen=True):
    target: Name


class Rename(Node, frozen=True):
    target: Name
    to: Name
    swap: bool = False


class AlterColumn(Node, frozen=True):
    """Adds (no `old`), drops (no `new`), renames or moves a column."""

    target: Name
    old: str | None
    new: str | None
    after: str | None = None
    """The column it now follows; empty for the first place."""


class Enter(Node, frozen=True):
    """USE and its kin. With neither a catalog nor schemas, the connection returns to its defaults."""

    catalog: str | None = None
    schemas: tuple[str, ...] | None = None
    until_commit: bool = False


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


class Invoke(Node, frozen=True):
    name: Name
    optional: bool = False
    """Whether it may well be built in, so that not knowing it is no gap."""
    into: Write | Create | None = None
    """Takes the rows that the routine returns, in place of its own query."""


class Alias(Node, frozen=True):
    """A location or a table is another name for a table. Tables are named in full.

    A location that means itself is the name for all the paths that fold into it, however SQL spells them.
    """

    name: Name
    means: Name
    outlives: bool = False
    """Whether the data stay when the table is dropped, as those of an external table do."""


Effect = (
    Fetch | Write | Create | Empty | Drop | Rename | AlterColumn | Enter | Transaction | Define | Invoke | Alias | Gap
)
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
