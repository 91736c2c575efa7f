"""What each definition depends on, and what feeds an asset by its definition alone, through time.

Both are worked out as each day ends, for the objects that it touched. So a view that is dropped and made again
within a run of its tool has no break.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from msgspec.structs import replace

from lineage_miner.assets.names import AssetName, Systems
from lineage_miner.core.dialects import Dialect, Syntax
from lineage_miner.core.fields import only_needed
from lineage_miner.core.model import DAY, PARENT_KINDS, STAR, Link, Position, Read
from lineage_miner.engine.bodies import BodyLineage
from lineage_miner.engine.changes import Change, same_columns
from lineage_miner.engine.definitions import (
    BEGINNING,
    Attachment,
    Definition,
    Key,
    SchemaVersion,
    ahead_of,
    is_temporary,
    key_called,
)
from lineage_miner.engine.resolver import Namespace, Resolver, resolve
from lineage_miner.engine.schema_registry import SchemaRegistry
from lineage_miner.engine.session import Session
from lineage_miner.engine.views import Views, Wildcards
from lineage_miner.parse.ir import Define, Fetch, Name, Select

OnDrop = Literal["refused", "breaks", "loses_rows", "goes"]
_STORED = ("table", "location")


class Dependency(NamedTuple):
    asset: str
    column: str | None
    kind: str
    dependent: str
    dependent_asset: str | None
    on_drop: OnDrop
    fields: tuple[str, ...] = ()
    """The only fields of the column that it needs."""


class Held(NamedTuple):
    """What one object depends on, each with the time since when; and whether it has edges by its definition."""

    key: Key
    since: list[tuple[Dependency, int | None]]
    has_edges: bool


class Interval(NamedTuple):
    dependency: Dependency
    valid_from: int | None
    valid_to: int | None


class Redefined(NamedTuple):
    at: int | None
    """None for all the past."""
    change: Change


class Definitions:
    """Answers about the definitions that are in force at one position."""

    def __init__(
        self, registry: SchemaRegistry, views: Views, systems: Systems, position: Position = BEGINNING
    ) -> None:
        self._registry, self._systems, self.position = registry, systems, position
        self._resolver, self._wildcards = Resolver(registry, views), Wildcards(registry)
        self._matching: dict[Key, list[Key]] = defaultdict(list)
        for key in registry.keys:
            for wildcard in self._wildcards.over(key):
                self._matching[wildcard].append(key)

    def of(self, key: Key) -> Definition | None:
        return self._registry.definition(key, self.position)

    def mentioning(self, key: Key) -> Iterator[tuple[Key, Definition]]:
        for dependent in self._registry.mentioning(key):
            if (definition := self.of(dependent)) and key.name.lower() in definition.mentions():
                yield dependent, definition

    def wildcards_over(self, key: Key) -> list[Key]:
        return self._wildcards.over(key)

    def standing_changes(self) -> Iterator[Change]:
        """The standing links of every table, as if a statement had added them."""
        for key in sorted(self._registry.keys, key=repr):
            if links := self.standing_links(key):
                yield Change("add", key.asset, links)

    def standing_links(self, key: Key) -> frozenset[Link]:
        """What feeds a table with no statement: the tables beneath it, its partitioned parent, and its own columns."""
        table = self.of(key)
        if table is None or table.type not in _STORED or key.is_routine:
            return frozenset()
        links = set(table.links)
        members = [child for child, definition in self.mentioning(key) if key in definition.parents]
        for member in (*members, *self._matching.get(key, ())):
            if (definition := self.of(member)) and definition.type != "view":
                links |= same_columns(member.asset, definition.columns if STAR in table.columns else table.columns)
        for attachment in table.attachments:
            if attachment.effect.kind == "partition" and attachment.other:  # which routes rows to it
                links |= same_columns(attachment.other.asset, table.columns)
            elif attachment.effect.kind == "generated_column":
                links.update(link for rows in self._run(attachment, key, table).returned for link in rows.links)
        return frozenset(links)

    def dependencies(self, key: Key, definition: Definition) -> set[Dependency]:
        uses: Iterable[Read] = definition.uses
        if uses and (definition.type != "view" or self._dialect(key, definition).has(Syntax.VIEWS_EXPAND_STARS)):
            uses = _with_stars_expanded(uses)
        found = set(_on(uses, definition.type, key.asset, key.asset, _early(definition.binds_early)))
        if definition.calls:
            body = self._run(definition.calls, key, definition)
            found.update(_on(body.reads | body.written, definition.type, key.asset, key.asset, "breaks"))
        for routine in definition.routines:
            own = replace(routine, body=(Fetch(Select(source=routine.returns)),)) if routine.passes_rows else routine
            body = self._run(own, key, definition)
            used = body.reads | body.written | self._on_the_default_path(own, key, definition)
            found.update(_on(used, "routine", key.asset, None, _early(routine.binds_early)))
            for table in self._row_types(routine, key, definition):
                fields = set(routine.fields).intersection((self.of(table) or Definition()).columns)
                found.update(_on([Read(table.asset)], "routine", key.asset, None, "refused"))
                taken = (Read(table.asset, name) for name in fields)
                found.update(_on(taken, "routine", key.asset, None, _early(routine.binds_early)))
        for attachment in definition.attachments:
            found.update(self._of_attachment(attachment, key, definition))
        return {each for each in found if not is_temporary(each.asset)}

    def _on_the_default_path(self, routine: Define, key: Key, definition: Definition) -> set[Read]:
        """What a routine uses for a caller whose search path leaves out the routine's own schema."""
        dialect = self._dialect(key, definition)
        is_fixed = routine.schemas or routine.binds_early or dialect.routines_resolve_in != "callers_schema"
        if is_fixed or dialect.default_schema in (None, key.schema):
            return set()
        body = self._run(routine, key._replace(schema=dialect.default_schema), definition)
        return {each for each in body.reads | body.written if self.of(key_called(each.asset))}

    def _of_attachment(self, attachment: Attachment, key: Key, table: Definition) -> Iterator[Dependency]:
        attach, other, dialect = attachment.effect, attachment.other, self._dialect(key, table)

        def on(reads: Iterable[Read], on_drop: OnDrop) -> Iterator[Dependency]:
            return _on(reads, attach.kind, attach.name, key.asset, on_drop)

        if attach.kind in PARENT_KINDS and other:
            yield Dependency(key.asset, None, attach.kind, other.asset, other.asset, "loses_rows")
            yield Dependency(
                other.asset,
                None,
                attach.kind,
                key.asset,
                key.asset,
                "goes" if attach.kind == "partition" else "refused",
            )
            return
        if attach.kind == "sequence":
            yield from on([Read(key.asset)], "goes")
            return
        if attach.kind == "row_type":
            yield from on([Read(other.asset)] if other and other != key and self.of(other) else [], "refused")
            return
        if attach.kind == "default" and other:
            yield from on(self._owners(other, key), "refused")
            if not attach.body:
                return
        body = self._run(attachment, key, table) if attach.body else BodyLineage()
        used = body.reads | body.written
        listed = table.columns if attach.kind == "publication" and not attach.columns else attach.columns
        own, in_body = (
            {Read(key.asset, column) for column in listed},
            {r for r in used if r.asset == key.asset and r.column},
        )
        is_fixed = dialect.views_bind_early and attach.kind in ("policy", "rule")
        yield from on((read for read in used if read.asset != key.asset), _early(is_fixed))
        if other and attach.kind == "foreign_key":
            referred = [Read(other.asset, column) for column in attach.other_columns or self._primary_key(other)]
            yield from on(
                referred + [Read(other.asset)] * (other != key), "refused" if dialect.enforces_foreign_keys else "goes"
            )
        if attach.kind == "publication":  # its subscribers read it
            yield from on([Read(key.asset), *own, *in_body], "breaks")
        elif attach.kind == "other":
            yield from on(own or [Read(key.asset)], "refused")
        elif attach.kind in ("trigger", "policy", "rule"):
            yield from on([Read(key.asset)], "goes")
            yield from on(own, _early(dialect.views_bind_early))
            yield from on(in_body, _early(is_fixed))
        else:
            yield from on([Read(key.asset)], "goes")
            yield from on(own | in_body, _of_own_columns(attach.kind, len({r.column for r in own | in_body}), dialect))

    def _owners(self, sequence: Key, besides: Key) -> Iterator[Read]:
        """The table and the column with which a sequence would be dropped."""
        for key, table in self.mentioning(sequence):
            for each in table.attachments if key != besides else ():
                if (each.effect.kind, each.other) == ("sequence", sequence):
                    yield from (Read(key.asset, column) for column in (None, *each.effect.columns))

    def _primary_key(self, key: Key) -> tuple[str, ...]:
        attachments = (self.of(key) or Definition()).attachments
        return next((each.effect.columns for each in attachments if each.effect.is_primary), (STAR,))

    def _row_types(self, routine: Define, key: Key, definition: Definition) -> Iterator[Key]:
        dialect = self._dialect(key, definition)
        here = Namespace(key.catalog, (dialect.default_schema or "",), preferred=key.schema)
        for parts in routine.row_types:
            known = self._registry.named(parts[-1].lower(), self.position)
            if (found := resolve(Name(parts), here, known, dialect).key) and known.get(found):
                yield found

    def _dialect(self, key: Key, definition: Definition) -> Dialect:
        return self._systems.dialect(definition.dialect, AssetName.parse(key.asset).system or None)

    def _run(self, owner: Define | Attachment, key: Key, definition: Definition) -> BodyLineage:
        return Session(self._resolver, self._dialect(key, definition)).lineage_of(owner, key, self.position)


def _early(binds_early: bool) -> OnDrop:
    return "refused" if binds_early else "breaks"


def _on(reads: Iterable[Read], kind: str, name: str, asset: str | None, on_drop: OnDrop) -> Iterator[Dependency]:
    """One dependency for each column. A body that is bound only as it runs does not miss what it has no need of."""
    paths: dict[tuple[str, str | None], set[str | None]] = defaultdict(set)
    for read in _with_stars_expanded(reads) if on_drop == "refused" else reads:
        paths[read[:2]].add(read.field)
    for (table, column), own in paths.items():
        if (fields := only_needed(own)) != []:
            yield Dependency(table, column, kind, name, asset, on_drop, tuple(fields or ()))


def _with_stars_expanded(reads: Iterable[Read]) -> Iterator[Read]:
    """The reads of a definition that the engine keeps with all the columns in the place of each `*`."""
    return (read._replace(field="") if read.field is None or read.column == STAR else read for read in reads)


def _of_own_columns(kind: str, columns: int, dialect: Dialect) -> OnDrop:
    """What a drop of one of its table's columns comes to, for a constraint, a generated column or a partition key."""
    if kind in ("generated_column", "partition_key", "default") or dialect.constraints_hold_columns == "all":
        return "refused"
    is_shared = columns > 1 or kind == "foreign_key"
    return "refused" if is_shared and dialect.constraints_hold_columns == "shared" else "goes"


class DependencyHistory:
    """Goes through the days of a registry that has all its versions."""

    def __init__(self, registry: SchemaRegistry, views: Views, systems: Systems, saved: Iterable[Held]) -> None:
        self._definitions, self.held = Definitions(registry, views, systems), {held.key: held for held in saved}
        self._by_day: dict[int, dict[Key, list[SchemaVersion]]] = defaultdict(lambda: defaultdict(list))
        for key, history in registry.histories():
            for version in (*history.external_evidence, *history.defined):
                self._by_day[version.visible_from[0] // DAY][key].append(version)
        self._past = self._by_day.pop(BEGINNING[0] // DAY, {})

    def days(self) -> list[int]:
        return sorted(self._by_day)

    def begin(self, at: int | None) -> Iterator[Interval | Redefined]:
        """Take in what the first exports say of the past. It holds from a time, if no earlier one can be derived."""
        self._definitions.position = ahead_of(BEGINNING[0] + 1 if at is None else at)
        return self._update(dict.fromkeys(self._past, at), set(self._past))

    def end(self, day: int) -> Iterator[Interval | Redefined]:
        self._definitions.position, changed = ahead_of((day + 1) * DAY), self._by_day.get(day, {})
        times = {key: max(version.visible_from[0] for version in versions) for key, versions in changed.items()}
        return self._update(times, {key for key, versions in changed.items() if _has_no_statement(versions)})

    def still_valid(self) -> Iterator[Interval]:
        return (Interval(*each, None) for held in self.held.values() for each in held.since)

    def _update(
        self, times: dict[Key, int] | dict[Key, int | None], unstated: set[Key]
    ) -> Iterator[Interval | Redefined]:
        for key, at in sorted(self._touched(times).items(), key=repr):
            definition, held = self._definitions.of(key), self.held.pop(key, None) or Held(key, [], False)
            before = dict(held.since)
            now = self._definitions.dependencies(key, definition) if definition else set()
            yield from (Interval(each, since, at) for each, since in before.items() if each not in now)
            links = self._definitions.standing_links(key)
            if now or links:
                self.held[key] = Held(
                    key, [(each, before.get(each, at)) for each in sorted(now, key=repr)], bool(links)
                )
            if links or held.has_edges:
                yield Redefined(at, Change("define", key.asset, links, type="table"))
            if key in unstated and not key.is_routine and (definition is None or definition.type not in _STORED):
                shown = (definition.links, definition.columns, definition.type) if definition else ()
                yield Redefined(times[key], Change("define", key.asset, *shown))

    def _touched(self, times: dict[Key, int] | dict[Key, int | None]) -> dict[Key, int | None]:
        """The objects that changed and those that may feel it, each with the time of the last such change."""
        definitions, touched = self._definitions, dict[Key, int | None]()
        for changed, at in sorted(times.items(), key=lambda item: item[1] or 0, reverse=True):
            held = self.held.get(changed)
            former = (key_called(each.asset) for each, _ in (held.since if held else ()) if each.kind in PARENT_KINDS)
            above = (*former, *(definitions.of(changed) or Definition()).parents, *definitions.wildcards_over(changed))
            attached = (definitions.of(changed) or Definition()).attachments
            reached = [changed, *(each.other for each in attached if each.other and each.effect.kind == "sequence")]
            for key in reached:  # it grows meanwhile, by the routines that use it
                for dependent, _ in definitions.mentioning(key):
                    reached += [dependent] if dependent.is_routine and dependent not in touched else []
                    touched.setdefault(dependent, at)
            for key in (changed, *above):
                touched.setdefault(key, at)
        return touched


def _has_no_statement(versions: list[SchemaVersion]) -> bool:
    """Whether a day leaves an object as an export or a cascade made it, so that the replay knows nothing of it."""
    makers = (each for each in reversed(versions) if each.cause != "statement" or each.verb not in ("alter", "known"))
    return next((version.cause != "statement" for version in makers), False)
