"""What is known of a table or a routine and from when, and which other names mean it."""

from __future__ import annotations

from functools import lru_cache
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from lineage_miner.assets.locations import dataset_at
from lineage_miner.assets.names import Systems, in_system, is_location, parts_of
from lineage_miner.assets.rules import AssetRules
from lineage_miner.core.model import PARENT_KINDS, STAR, Gap, Known, Link, Position, Read, asset_name
from lineage_miner.parse.ir import Alias, AssetType, Attach, ColumnType, Define, Effects, Name, names_in

_LOWEST = -(2**63)
BEGINNING: Position = (_LOWEST, 0, 0)
TEMPORARY = "(temporary) "
"""Starts the name of whatever belongs to one session. Such names never leave the replay, but in gaps."""
DEFAULT_PATH = "(search path)"
"""The search paths that sessions start with are kept as routines of this name. Each has its role for a schema."""

Verb = Literal["known", "create", "replace", "alter", "rename", "drop", "catalog"]
"""`known` is for what holds until the log's first word, and `catalog` for what a later export finds."""


def ahead_of(at: int) -> Position:
    """The position before every statement of a time."""
    return at, _LOWEST, 0


def is_temporary(asset: str) -> bool:
    return asset.startswith(TEMPORARY)


class Key(NamedTuple):
    catalog: str | None
    schema: str | None
    name: str
    is_routine: bool = False

    @property
    def asset(self) -> str:
        return _asset(self)


@lru_cache(maxsize=131_072)
def _asset(key: Key) -> str:
    if key.schema is None and is_location(key.name):  # whose dots part no names
        return key.name
    if key.catalog and key.catalog.endswith(":"):  # a system, and no database
        return key.catalog + asset_name(key.schema, key.name)
    return asset_name(key.catalog, key.schema, key.name)


class ColumnDoubt(NamedTuple):
    """A column that was dropped or renamed by a statement that may have failed."""

    old: str
    new: str | None
    after: str | None
    """The column that it followed; empty for the first place."""
    position: Position


class Attachment(msgspec.Struct, frozen=True, omit_defaults=True):
    """What an `Attach` gave a table, with the names that the engine fixed at that time."""

    effect: Attach
    catalog: str | None = None
    schemas: tuple[str, ...] = ()
    """With the catalog, where the names in its body resolve."""
    other: Key | None = None


class Definition(msgspec.Struct, frozen=True, omit_defaults=True):
    columns: tuple[str, ...] = (STAR,)
    type: AssetType = "table"
    generated: tuple[str, ...] = ()
    evidence: Literal["spelled", "exported", "given", "defined"] = "defined"
    """How it is known to exist. `given` is for `explain`, whose tables match in any letter case."""
    routine: Define | None = None
    links: frozenset[Link] = frozenset()
    """What feeds it by its definition, as a view's query does."""
    doubts: tuple[ColumnDoubt, ...] = ()
    known: Known = "columns"
    types: tuple[ColumnType, ...] = ()
    overloads: tuple[Define, ...] = ()
    """A routine's other definitions, from before the last."""
    attachments: tuple[Attachment, ...] = ()
    uses: frozenset[Read] = frozenset()
    """All that the query of a view or a materialized view names, whether or not it shows it."""
    calls: Attachment | None = None
    """Invokes the functions that a view calls, whenever it is read."""
    binds_early: bool = False
    """Whether that query follows the renames of its tables, and blocks their drops."""
    dialect: str = "ansi"
    """The name of the one in which its query, body and attachments are written."""

    @property
    def routines(self) -> tuple[Define, ...]:
        return (*self.overloads, self.routine) if self.routine else ()

    @property
    def parents(self) -> list[Key]:
        return [each.other for each in self.attachments if each.other and each.effect.kind in PARENT_KINDS]

    def mentions(self) -> set[str]:
        """The last parts of the names of the other objects that it may depend on, in lower case."""
        if not (self.uses or self.attachments or self.calls or self.routine):
            return set()
        bodies = (
            *(each.effect.body for each in (*self.attachments, self.calls) if each),
            *(routine.body for routine in self.routines),
        )
        names = {key_called(asset).name for asset in {use.asset for use in self.uses}}
        names.update(each.other.name for each in self.attachments if each.other)
        names.update(name.parts[-1] for name in names_in(bodies) if name.space != "variable")
        names.update(parts[-1] for routine in self.routines for parts in routine.row_types)
        return {name.lower() for name in names}


class SchemaVersion(msgspec.Struct, frozen=True, omit_defaults=True):
    """The definition that a name has from a position on, or that it has none."""

    key: Key
    position: Position
    definition: Definition | None
    verb: Verb = "known"
    connection: str = ""
    altered: tuple[str | None, str | None] | None = None
    """A column's old and new name."""
    committed: Position | None = None
    """Where other sessions first see it, if later than its position."""
    began: tuple[Position, Verb] | None = None
    """In a checkpoint, which leaves out older versions: how the table came to have this schema."""
    types_since: tuple[ColumnType, ...] = ()
    """With that, the types that those versions gave."""
    same_as: Key | None = None
    """Makes it an alias, valid also before the log shows it. So a new one sends derivation back to the first use."""
    outlives: bool = False
    system: str = ""
    """The system of an alias, until its tables are named with it."""
    is_doubted: bool = False
    """Whether its DROP or RENAME may have failed. The rest is what it would take to undo it."""
    before: Definition | None = None
    renamed_to: Key | None = None
    cause: Literal["statement", "cascade", "export"] = "statement"
    """A `cascade` follows from a statement about another object."""

    @property
    def visible_from(self) -> Position:
        return self.committed or self.position


class Resolved(msgspec.Struct, frozen=True, cache_hash=True):
    """What a written name turned out to mean. It has no asset if that could not be told."""

    asset: str | None
    columns: tuple[str, ...] = (STAR,)
    generated: tuple[str, ...] = ()
    key: Key | None = None
    gap: Gap | None = None
    routine: Define | None = None
    is_view: bool = False
    part: Literal["state", "metadata"] | None = None
    """What the name selects of an Iceberg table."""


def key_of(name: Name) -> Key:
    """The key for a location, or for a table that is named in full."""
    if name.space == "location":
        return Key(None, None, dataset_at(name.file_system + name.parts[0]))
    *catalog, schema, table = (None, *name.parts)
    return Key(".".join(filter(None, catalog)) or None, schema, table or "")


@lru_cache(maxsize=131_072)
def key_called(asset: str) -> Key:
    """The key whose `asset` is a given name.

    >>> key_called('mysql:shop."a.b"')[:3], key_called("s3://b/a.csv").name
    (('mysql:', 'shop', 'a.b'), 's3://b/a.csv')
    """
    if is_location(asset):
        return Key(None, None, asset)
    parts = parts_of(asset, quotes='"')
    system, mark, schema = parts[0].partition(":")
    parts = [system + mark, schema, parts[1]] if mark and len(parts) == 2 else parts
    return key_of(Name(tuple(parts))) if len(parts) > 1 else Key(None, None, parts[0])


def named_by_rule(key: Key, rules: AssetRules) -> Key:
    asset = key.name if name_of(key).space == "location" else key.asset
    meant = rules.meant_by(asset) if rules.rename and not key.is_routine else asset
    return key if meant == asset else key_called(meant)


def name_of(key: Key) -> Name:
    parts = tuple(part for part in key[:3] if isinstance(part, str))
    return Name(parts, "location" if key.schema is None and is_location(key.name) else "table")


def alias_versions(effects: Effects, system: str = "") -> list[SchemaVersion]:
    return [
        SchemaVersion(
            key_of(alias.name),
            BEGINNING,
            None,
            same_as=key_of(alias.means),
            outlives=alias.outlives,
            system=alias.means.system or system,
        )
        for alias in effects
        if isinstance(alias, Alias)
    ]


def in_its_system(alias: SchemaVersion, systems: Systems) -> SchemaVersion:
    def named(key: Key) -> Key:
        return key._replace(catalog=in_system(key.catalog, alias.system, systems.prefixes)) if key.schema else key

    return replace(alias, key=named(alias.key), same_as=named(alias.same_as), system="") if alias.same_as else alias
