"""Resolves written names to tables, and binds queries, with a cache: a log repeats the same statements."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from msgspec.structs import replace

from lineage_miner.assets.generated import iceberg_part
from lineage_miner.assets.names import in_system
from lineage_miner.core.dialects import DIALECTS, Dialect, Syntax
from lineage_miner.core.model import STAR, Gap, Link, Position, Read, Reason, Who
from lineage_miner.engine.binding.writes import Bound, bind, with_overloads
from lineage_miner.engine.definitions import DEFAULT_PATH, Definition, Key, Resolved, key_of, name_of
from lineage_miner.engine.schema_registry import SchemaRegistry
from lineage_miner.engine.triggers import Triggers
from lineage_miner.engine.views import Views
from lineage_miner.parse.ir import Create, Enter, Fetch, Name, Value, Write, names_in, nodes_in

Known = dict[Key, Definition | None]
Stated = tuple[str | None, str | None, Who | None]
"""The catalog, schema and account that a log gives a statement."""

_MAX_REMEMBERED = 100_000
_MOST_NAMED = 3
_METADATA = "(metadata) "
_THE_END: Position = (2**63, 0, 0)
_OF_NO_SYSTEM = DIALECTS["ansi"]
"""What an alias means is already named in full."""


class Namespace(NamedTuple):
    catalog: str | None = None
    schemas: tuple[str, ...] = ()
    preferred: Who | None = None
    """A schema that comes first, but only for tables known to be in it: PostgreSQL's `$user`."""
    assumed: bool = False
    """Whether the schemas are only a default, which a client may override. With none, they are not known at all."""
    is_kept: bool = False
    """Whether the session stays here though the default has changed."""
    is_configured: bool = False
    """Whether the default is the server's own setting, and not only the dialect's."""

    @property
    def is_unknown(self) -> bool:
        return self.assumed and not self.schemas

    @staticmethod
    @lru_cache(maxsize=4096)
    def initial(catalog: str | None, schema: str | None, account: str | None, dialect: Dialect) -> Namespace:
        """Where a log or a setting says that a session stands. The schema may be a search path with commas."""
        catalog = dialect.stored_name(catalog) if catalog else None
        if not dialect.has_catalogs and not schema:
            catalog, schema = None, catalog
        if schema:
            path = tuple(dialect.stored_name(part.strip()) for part in schema.split(","))
            return Namespace(catalog).entering(Enter(schemas=path), account, dialect)
        if dialect.default_schema is None or (catalog is None and dialect.default_schema_needs_catalog):
            return Namespace(catalog)
        preferred = account if dialect.user_schema_first else None
        return Namespace(catalog, (dialect.default_schema,), preferred, assumed=True)

    def entering(self, enter: Enter, account: str | None, dialect: Dialect) -> Namespace:
        if enter.is_unknown:
            return Namespace(self.catalog, assumed=True)
        if enter.schemas is None:
            default = (dialect.default_schema,) if dialect.default_schema else ()
            return Namespace(enter.catalog, self.schemas if dialect.catalog_keeps_schema else default)
        schemas = tuple(schema for schema in enter.schemas if schema not in ("$user", "pg_temp", "pg_catalog"))
        return Namespace(enter.catalog or self.catalog, schemas, account if "$user" in enter.schemas else None)

    def key(self, name: Name, dialect: Dialect) -> Key:
        """Where an object of this name would be created."""
        *qualifier, last = name.home + name.parts
        catalog = in_system(".".join(qualifier[:-1]) or self.catalog, name.system, dialect.prefixes)
        schema = qualifier[-1] or dialect.default_schema if qualifier else next(iter(self.schemas), None)
        return Key(catalog, schema, last, name.space == "routine")


def default_path_key(role: str | None, catalog: str | None, dialect: Dialect) -> Key:
    return Key(in_system(catalog, "", dialect.prefixes), role, DEFAULT_PATH, is_routine=True)


def resolve(name: Name, namespace: Namespace, known: Known, dialect: Dialect) -> Resolved:
    """The table that a written name means in a namespace. `known` is everything with the same last part."""
    name = name.in_full()
    key = namespace.key(name, dialect)
    if name.space == "location":
        stored = known.get(path := key_of(name))  # only a table's own history gives a location columns
        return Resolved(path.name, stored.columns if stored else (STAR,))
    if name.space == "stage":
        return Resolved("@~" if key.name == "~" else "@" + key.asset)
    existing = {k: d for k, d in known.items() if d and k.is_routine == key.is_routine}
    if not dialect.has_catalogs and key.catalog is None:  # so a table in one is another engine's
        existing = {k: d for k, d in existing.items() if k.catalog is None or d.evidence == "given"}
    for listed, definition in list(existing.items()):
        here = listed._replace(catalog=key.catalog)
        if listed.catalog is None and here != listed and definition_of(here, known) is definition:
            existing[here] = existing.pop(listed)
    if len(name.parts) > 1:
        return _found(_match(key, existing) or _only(key, existing) or key, existing)
    if key.name.startswith(dialect.system_prefixes) and key not in existing:
        return _found(key._replace(schema="pg_catalog"), existing)
    for schema in (namespace.preferred, *namespace.schemas):
        if schema and (found := _match(key._replace(schema=schema), existing)):
            return _found(found, existing, _if_assumed(found, namespace, existing, dialect))
    return _unknown(key, namespace, known, existing)


def _if_assumed(found: Key, namespace: Namespace, existing: dict[Key, Definition], dialect: Dialect) -> Gap | None:
    """A gap where a dump has a name in several schemas. It does not say which search paths the roles have."""
    if not namespace.assumed or namespace.is_configured or not dialect.has(Syntax.DEFAULT_SEARCH_PATHS):
        return None
    listed = (k for k in _elsewhere(found, existing) if k != found and existing[k].evidence == "exported")
    options = " or ".join(sorted(k.asset for k in listed if existing[k].known == "definition" and not k.is_routine))
    return Gap(Reason.ASSUMED_SCHEMA, f"{found.name} is taken to be {found.asset}, not {options}") if options else None


def without_part(name: Name) -> Name | None:
    """The table that a name means if its last part is a branch, a tag or the metadata of an Iceberg table."""
    has_part = len(name.parts) > 2 and name.space == "table" and iceberg_part(name.parts[-1])
    return replace(name, parts=name.parts[:-1]) if has_part else None


def definition_of(key: Key, known: Known) -> Definition | None:
    """A key's definition among all with its last part. An export that names no catalog describes the one in use."""
    own = known.get(key)
    if key not in known or (own and own.evidence == "spelled"):
        listed = known.get(key._replace(catalog=None))
        return listed if listed and listed.evidence == "exported" and DIALECTS[listed.dialect].has_catalogs else own
    return own


def given_spelling(key: Key, known: Mapping[Key, Definition | None]) -> Key:
    """A key as `explain` was given it, since those tables match in any letter case."""
    if key in known:
        return key
    lowered = key.asset.lower()
    return next((k for k, d in known.items() if d and d.evidence == "given" and k.asset.lower() == lowered), key)


def _match(key: Key, existing: dict[Key, Definition]) -> Key | None:
    key = given_spelling(key, existing)
    return key if key in existing else None


def _elsewhere(key: Key, existing: dict[Key, Definition]) -> list[Key]:
    return [k for k in existing if k.name == key.name and k.schema and key.catalog in (None, k.catalog)]


def _only(key: Key, existing: dict[Key, Definition]) -> Key | None:
    """The one table known as `schema.table`, where there is no current catalog."""
    matches = [k for k in _elsewhere(key, existing) if k.schema == key.schema and k.catalog]
    return matches[0] if key.catalog is None and len(matches) == 1 else None


def _unknown(key: Key, namespace: Namespace, known: Known, existing: dict[Key, Definition]) -> Resolved:
    """What a bare name means when no schema on the path is known to have it."""
    possible = [s for s in namespace.schemas if key._replace(schema=s) not in known] or list(namespace.schemas)
    if len(possible) > 1:
        return Resolved(None, gap=Gap(Reason.AMBIGUOUS_TABLE, f"{key.name} in {' or '.join(possible)}"))
    others = _elsewhere(key, existing)
    if not possible:
        if key in existing or not others:
            return _found(key, existing, Gap(Reason.UNQUALIFIED_NAME, key.name))
        # The log alone does not show that no other schema has one.
        if len(others) == 1 and (not namespace.is_unknown or existing[others[0]].evidence in ("exported", "given")):
            return _found(others[0], existing)
        options = " or ".join(sorted(other.asset for other in others))
        elsewhere = " or another, as the search path is not known" * namespace.is_unknown
        return Resolved(None, gap=Gap(Reason.AMBIGUOUS_TABLE, options + elsewhere))
    key = key._replace(schema=possible[0])
    if only := _only(key, existing):
        return _found(only, existing)
    if not namespace.assumed or not others or key in known:
        return _found(key, existing)
    if len(others) == 1 and existing[others[0]].evidence == "exported":
        return _found(others[0], existing)
    options = " or ".join(sorted(other.asset for other in others))
    return _found(key, existing, Gap(Reason.ASSUMED_SCHEMA, f"{key.name} is taken to be {key.asset}, not {options}"))


def _found(key: Key, existing: dict[Key, Definition], gap: Gap | None = None) -> Resolved:
    definition = existing.get(key)
    if definition is None:
        return Resolved(key.asset, (STAR,), key=key, gap=gap)
    return Resolved(
        key.asset, definition.columns, definition.generated, key, gap, definition.routine, definition.type == "view"
    )


class Resolver:
    """Resolves names and binds queries, with caches that all the sessions of one process share."""

    def __init__(self, registry: SchemaRegistry, views: Views | None = None) -> None:
        self.registry = registry
        self.views = views or Views(())
        self.triggers = Triggers(registry.histories() if registry.is_complete else ())
        self.bodies: dict[object, object] = {}
        self._names: dict[object, Resolved] = {}
        self._mentions: dict[int, tuple[object, tuple[Name, ...], list[Name]]] = {}
        self._bindings: dict[object, Bound] = {}
        self._starts: dict[object, Namespace] = {}
        self.has_default_paths = not registry.is_complete or bool(registry.named(DEFAULT_PATH, _THE_END))

    def start(self, stated: Stated, position: Position, dialect: Dialect) -> Namespace:
        """Where a session starts. Its role's search path comes first, then the stated one, then its database's."""
        if not self.has_default_paths or not dialect.has(Syntax.DEFAULT_SEARCH_PATHS):
            return Namespace.initial(*stated, dialect)
        key = (stated, self.registry.epoch(DEFAULT_PATH, position), dialect)
        if key not in self._starts:
            self._starts[key] = self._start(stated, self.registry.named(DEFAULT_PATH, position), dialect)
        return self._starts[key]

    def _start(self, stated: Stated, known: Known, dialect: Dialect) -> Namespace:
        namespace, (_, schema, account) = Namespace.initial(*stated, dialect), stated
        roles = [account] * bool(account) + [None] * (not schema)
        for role, catalog in product(roles, (namespace.catalog, None)):
            if (found := known.get(default_path_key(role, catalog, dialect))) and found.routine:
                configured = namespace.entering(Enter(schemas=found.routine.schemas), account, dialect)
                return configured._replace(assumed=True, is_configured=True)
        return namespace

    def resolve(
        self, name: Name, namespace: Namespace, position: Position, dialect: Dialect, uncommitted: Mapping[str, Known]
    ) -> Resolved:
        """What a name means, aliases included. `uncommitted` is what only this session sees, by a name's last part."""
        resolved, registry = self._as_written(name, namespace, position, dialect, uncommitted), self.registry
        if resolved.columns == (STAR,) and dialect.has(Syntax.ICEBERG_PARTS) and (table := without_part(name)):
            whole = self.resolve(table, namespace, position, dialect, uncommitted)
            # With three parts it may as well be a table in a catalog, unless the first two are known to be a table.
            if len(name.parts) > 3 or (whole.key and registry.definition(whole.key, position)):
                return replace(whole, part=iceberg_part(name.parts[-1]))
        has_other_names = registry.aliases or registry.rules.rename
        key = has_other_names and (key_of(name) if name.space == "location" else resolved.key)
        tables = registry.meant_by(key, position) if key else []
        if len(tables) > 1:
            options = " or ".join(table.asset for table in tables[:_MOST_NAMED])
            return replace(resolved, gap=Gap(Reason.AMBIGUOUS_TABLE, f"{resolved.asset} may be {options}"))
        if not tables:
            return resolved
        meant = self._as_written(name_of(tables[0]), Namespace(), position, _OF_NO_SYSTEM, uncommitted)
        return replace(meant, gap=resolved.gap) if resolved.gap else meant

    def _as_written(
        self, name: Name, namespace: Namespace, position: Position, dialect: Dialect, uncommitted: Mapping[str, Known]
    ) -> Resolved:
        last = name.parts[-1].lower()
        if last in uncommitted:
            return resolve(name, namespace, self.registry.named(last, position) | uncommitted[last], dialect)
        key = (name, namespace, self.registry.epoch(last, position), dialect)
        resolved = self._names.get(key)
        if resolved is None:
            if len(self._names) > _MAX_REMEMBERED:
                self._names.clear()
            resolved = self._names[key] = resolve(name, namespace, self.registry.named(last, position), dialect)
        return resolved

    def bind(
        self,
        effect: Fetch | Write | Create,
        meaning: Callable[[Name], Resolved],
        variables: Mapping[str, Resolved],
        dialect: Dialect,
        as_called: Callable[[Resolved], Resolved],
    ) -> Bound:
        if len(self._bindings) > _MAX_REMEMBERED:
            self._bindings.clear()
            self._mentions.clear()
        if id(effect) not in self._mentions:  # holding the effect keeps its id its own
            nodes = list(nodes_in(effect if isinstance(effect, Write) else effect.query))
            functions = sorted({name for node in nodes if type(node) is Value for name in node.built_ins})
            mentioned = tuple({node for node in nodes if type(node) is Name})
            self._mentions[id(effect)] = effect, mentioned, [Name((name,), "routine") for name in functions]
        _, names, built_ins = self._mentions[id(effect)]
        tables = tuple(map(meaning, names))
        if any(table.routine for table in tables):
            names, tables = _with_names_in_functions(names, meaning, as_called)
        key = (id(effect), tables, tuple(variables.items()))
        bound = self._bindings.get(key)
        if bound is None:
            bound = self._bindings[key] = _bound(effect, dict(zip(names, tables, strict=True)), variables, dialect)
        if self.registry.is_complete and not self.triggers.overloads:
            return bound
        overloaded = [name for name in built_ins if meaning(name).routine]
        return with_overloads(bound, overloaded) if overloaded else bound


def _bound(
    effect: Fetch | Write | Create, tables: dict[Name, Resolved], variables: Mapping[str, Resolved], dialect: Dialect
) -> Bound:
    """A bound query, in which a read of a table's metadata uses the table and none of its columns."""
    apart = {name: Resolved(f"{_METADATA}{it.asset}") for name, it in tables.items() if it.part == "metadata"}
    bound = bind(effect, tables | apart, variables, dialect)
    if not (of := {it.asset: tables[name].asset or "" for name, it in apart.items()}):
        return bound
    return bound._replace(
        links=frozenset(Link(of[link.source]) if link.source in of else link for link in bound.links),
        reads=frozenset(Read(of[read.asset]) if read.asset in of else read for read in bound.reads),
        gaps=frozenset(gap for gap in bound.gaps if _METADATA not in gap.detail),
    )


def _with_names_in_functions(
    names: tuple[Name, ...], meaning: Callable[[Name], Resolved], as_called: Callable[[Resolved], Resolved]
) -> tuple[tuple[Name, ...], tuple[Resolved, ...]]:
    found, tables = list(names), []
    for name in found:  # it grows meanwhile
        table = meaning(name)
        tables.append(table := as_called(table) if table.routine else table)
        if table.routine:
            found += [inner for inner in dict.fromkeys(names_in(table.routine.returns)) if inner not in found]
    return tuple(found), tuple(tables)
