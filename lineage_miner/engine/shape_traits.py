"""What the replay needs to know of a shape before running it: which names it looks up, and who else must see it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple, get_args

from lineage_miner.assets.names import SERVER_MARK, Claim
from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import Gap, Position
from lineage_miner.engine.definitions import BEGINNING, Definition, SchemaVersion, key_of
from lineage_miner.engine.resolver import Namespace, without_part
from lineage_miner.parse.ir import (
    Alias,
    AlterColumn,
    Attach,
    Create,
    DefaultPath,
    Define,
    Detach,
    Drop,
    DropSchema,
    DropShard,
    Effect,
    Effects,
    Empty,
    Enter,
    Fetch,
    Invoke,
    MoveSchema,
    Name,
    Nested,
    Rename,
    Transaction,
    Write,
    names_in,
)

StatementKind = Literal["read", "write", "transaction", "state", "schema"]
"""Ordered: a `read` changes nothing, a `write` rows, a `transaction` what becomes of writes, `state` anything else
about its session, and `schema` the catalog."""
STATEMENT_KINDS: tuple[StatementKind, ...] = get_args(StatementKind)
_ON_DEFINITIONS = (Attach, Detach, DropSchema, MoveSchema, DefaultPath)


class Traits(NamedTuple):
    kind: StatementKind
    names: list[str]
    """The last parts of the names that it mentions, in lower case."""
    spelled: list[list[str]]
    """The qualified names that it reads or writes, and so shows to exist."""
    defines_routine: bool
    calls_routine: bool
    homes: list[list[str]]
    """The system, database and schema of its tables, as far as it says them."""


def traits_of(effects: Effects) -> Traits:
    names = {name.in_full() for name in names_in(effects)}
    names.update([table for name in names if (table := without_part(name))])
    routines = {name for name in names if name.space == "routine"}
    defined = {effect.name for effect in effects if isinstance(effect, Define)}
    kinds = set(map(_kind, effects))
    if routines:  # a function within a query may write
        kinds.add("write")
    return Traits(
        max(
            kinds | ({"state"} if "transaction" in kinds and len(kinds) > 1 else set()),
            key=STATEMENT_KINDS.index,
            default="read",
        ),
        sorted({key_of(name).name.lower() for name in names if name.space != "variable"}),
        sorted(
            map(
                list,
                {
                    name.parts
                    for name in map(Name.in_full, _used(effects))
                    if len(name.parts) > 1 and _is_local_table(name)
                },
            )
        ),
        bool(routines & defined),
        bool(routines),
        sorted(map(list, _homes(effects, names))),
    )


def _is_local_table(name: Name) -> bool:
    return name.space == "table" and not name.system


def _homes(effects: Effects, names: set[Name]) -> set[tuple[str, str, str]]:
    places = [(name.system, ".".join(name.parts[:-2]), name.parts[-2:-1]) for name in names if name.space == "table"]
    places += [("", effect.catalog or "", effect.schemas or ()) for effect in effects if isinstance(effect, Enter)]
    return {
        (system, catalog, "" if catalog else "".join(schemas[:1]))
        for system, catalog, schemas in places
        if "".join(schemas[:1]).lower() not in ("information_schema", "pg_catalog")
    }


def claim_of(
    home: list[str], dialect: Dialect, system: str | None, catalog: str | None, schema: str | None
) -> Claim | None:
    """The database that a statement shows its system to have; None for a log of no known engine."""
    namespace, (named, own_catalog, own_schema) = Namespace.initial(catalog, schema, None, dialect), home
    database = own_catalog or namespace.catalog or ""
    schema = "" if database else own_schema or "".join(namespace.schemas[:1])
    engine = named.partition(SERVER_MARK)[0] or dialect.engine
    owner = named or system or engine
    return Claim(database, schema, engine, owner) if owner and (database or schema) else None


def _kind(effect: Effect) -> StatementKind:
    if isinstance(effect, Fetch | Alias | Gap):
        return "read"
    if isinstance(effect, _ON_DEFINITIONS) or (isinstance(effect, Empty) and effect.cascade):
        return "schema"
    if isinstance(effect, Write | Empty | DropShard):
        return "schema" if isinstance(effect, Write) and effect.adds_columns else "write"
    if isinstance(effect, Transaction):
        return "state" if effect.verb == "manual" else "transaction"
    if isinstance(effect, Define):
        return max(("state", *map(_kind, effect.body)), key=STATEMENT_KINDS.index) if _is_own(effect.name) else "schema"
    if isinstance(effect, Nested):
        return max(("state", *map(_kind, effect.caller + effect.part)), key=STATEMENT_KINDS.index)
    if isinstance(effect, Invoke):
        return "state" if _is_own(effect.name) and not isinstance(effect.into, Create) else "schema"
    if isinstance(effect, Create | Drop | Rename | AlterColumn):
        is_own = _is_own(effect.target) or (isinstance(effect, Create) and effect.temporary != "no")
        return "state" if is_own else "schema"
    return "state"


def _is_own(name: Name) -> bool:
    return name.space in ("temporary", "variable")


def _used(effects: Effects) -> Iterator[Name]:
    for effect in effects:
        if isinstance(effect, Fetch | Write | Empty):
            yield from names_in(effect)
        elif isinstance(effect, Create):
            yield from names_in(effect.query)
        elif isinstance(effect, Define) and _is_own(effect.name):  # preparing a statement checks its names
            yield from _used(effect.body)
        elif isinstance(effect, Nested):
            yield from _used(effect.part or effect.caller)


def spelled_version(
    parts: list[str], catalog: str | None, schema: str | None, dialect: Dialect, since: Position = BEGINNING
) -> SchemaVersion:
    key = Namespace.initial(catalog, schema, None, dialect).key(Name(tuple(parts)), dialect)
    return SchemaVersion(key, since, Definition(evidence="spelled"))
