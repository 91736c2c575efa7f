"""How one session's effects read and change tables, temporary and lasting."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Literal

from msgspec.structs import replace

from lineage_miner.core.dialects import Dialect
from lineage_miner.core.model import STAR, Gap, Link, Outcome, Read, Reason
from lineage_miner.engine.alterations import altered, altered_columns, altered_links, detached
from lineage_miner.engine.binding.writes import Bound
from lineage_miner.engine.bodies import Bodies, BodyLineage
from lineage_miner.engine.changes import Change, Contents, same_columns, sources_of
from lineage_miner.engine.definitions import (
    Attachment,
    ColumnDoubt,
    Definition,
    Key,
    Resolved,
    SchemaVersion,
    is_temporary,
    key_called,
)
from lineage_miner.engine.recorder import NOTHING, Recorder
from lineage_miner.engine.resolver import Namespace, given_spelling
from lineage_miner.engine.routine_effects import Routines
from lineage_miner.engine.session_catalog import SessionCatalog
from lineage_miner.engine.transactions import State, Temporary, Work
from lineage_miner.parse.ir import (
    AlterColumn,
    Attach,
    ColumnType,
    Create,
    Detach,
    Drop,
    DropShard,
    Empty,
    Fetch,
    Invoke,
    Name,
    Rename,
    Write,
    names_in,
    with_free_name,
)

_MIXED_SWAP = Gap(Reason.UNSUPPORTED, "a swap with a temporary table")


class Tables:
    def __init__(
        self, recorder: Recorder, catalog: SessionCatalog, state: State, bodies: Bodies, dialect: Dialect
    ) -> None:
        self._recorder = recorder
        self._bodies = bodies
        self._catalog = catalog
        self._state = state
        self._dialect = dialect
        self.routines = Routines(recorder, catalog, state, dialect)
        """Only a name's meaning tells whether a DROP or a RENAME is of a routine."""
        self.written: set[Read] | None = None
        self.returned: list[Contents] | None = None
        """These two are kept only for a body."""

    def _note(self, bound: Bound) -> None:
        self._recorder.result.add(bound.reads, bound.gaps)
        self._recorder.result.used = self._recorder.result.used or bool(bound.reads or bound.links)

    def _bind(self, effect: Fetch | Write | Create) -> tuple[Bound, list[BodyLineage]]:
        """A bound effect, and what the bodies come to that its query sets off."""
        bound = self._catalog.bind(effect, self._bodies.as_called)
        bound, set_off = self._bodies.called_by(bound) if bound.calls else (bound, [])
        return bound, set_off + self._bodies.on_read(bound.reads)

    def _take(self, set_off: Iterable[BodyLineage], *, is_read: bool = False) -> None:
        """Make what some bodies come to a part of the statement. A rollback leaves what a read has read."""
        for reads, written, changes, _, gaps, unknown_calls in set_off:
            self._recorder.result.unknown_calls |= unknown_calls
            if self.written is not None:
                self.written |= written
            for change in changes:
                self._recorder.change(change, is_indirect=True)
            if is_read:
                self._note(NOTHING._replace(reads=reads, gaps=gaps))
            elif reads or gaps:
                self._state.do(Work(self._recorder.result, self._state.position, reads=reads, gaps=gaps))

    def _may_be_refused(self, effect: Create | Drop | Rename | AlterColumn) -> bool:
        statement = self._recorder.result.statement
        is_unconfirmed = self._dialect.log_may_hide_failures and statement.outcome is Outcome.STARTED
        return is_unconfirmed and effect.target.space == "table" and effect in statement.effects

    def _doubted(self, version: SchemaVersion, renamed_to: Key | None = None) -> SchemaVersion:
        last = self._catalog.registry.last_version(version.key, self._state.position)
        before = self._catalog.definition(version.key) or (last.before if last and not version.definition else None)
        return replace(version, is_doubted=True, before=before, renamed_to=renamed_to)

    def _target(self, name: Name) -> Resolved:
        target = self._catalog.meaning(name)
        if target.gap:
            self._recorder.result.add_gap(target.gap)
        return target

    def fetch(self, fetch: Fetch) -> None:
        if fetch.unless_beneath and self._catalog.is_shown_by_definitions(fetch):
            return
        bound, set_off = self._bind(fetch)
        self._note(bound)
        self._take(set_off, is_read=True)
        if self.returned is not None:
            rows, _ = self._bind(_as_rows(fetch))
            self.returned.append(Contents(rows.columns, self._catalog.lasting(rows.links)))

    def write(self, write: Write) -> None:
        (bound, set_off), target = self._bind(write), self._target(write.target)
        asset, is_lasting = target.asset, False
        if write.refreshes and target.key and not ((own := self._own_query(target.key)).gaps and bound.reads):
            bound = own
            set_off = self._bodies.on_read(bound.reads)
        bound = self._reading_key(bound, target.key, write.key) if write.key and target.key else bound
        if asset is None or not bound.applies:
            self._note(bound)
        elif is_temporary(asset):
            holder = self._catalog.holder(asset)
            links = self._catalog.lasting(bound.links)
            holder[asset] = holder[asset]._replace(links=links if write.overwrite else holder[asset].links | links)
            self._note(bound)
        else:
            if self.written is not None:
                self.written.update(Read(asset, column) for column in bound.columns)
            links = frozenset() if target.is_view else self._catalog.lasting(bound.links)
            replaces = write.overwrite and not (target.is_view or target.part or self._state.overwrites_partitions)
            self._recorder.change(
                Change("replace" if replaces else "add", asset, links, shard=_shard(write.target, asset)), bound
            )
            if write.adds_columns and target.key:
                self._add_columns(target.key, bound.columns)
            if is_lasting := write.target.space == "table":  # and not a trigger's own row
                set_off += self._bodies.on_write(target, write.operation, bound)
        self._take(set_off, is_read=not is_lasting)

    def _add_columns(self, table: Key, written: tuple[str, ...]) -> None:
        definition = self._recorder.as_defined(table)
        known = {name.lower() for name in definition.columns}
        if STAR not in known and (new := [name for name in written if name.lower() not in known and name != STAR]):
            self._recorder.record(table, replace(definition, columns=(*definition.columns, *new)), "alter")

    def _own_query(self, view: Key) -> Bound:
        definition = self._recorder.as_defined(view)
        gaps = [Gap(Reason.UNKNOWN_ROUTINE, f"{view.asset} is refreshed, and its query is not known")]
        is_known = definition.known == "definition" or definition.uses
        return NOTHING._replace(links=definition.links, reads=definition.uses, gaps=frozenset(() if is_known else gaps))

    def _reading_key(self, bound: Bound, table: Key, name: str) -> Bound:
        found, _ = _parted(self._recorder.as_defined(table).attachments, ("key",), name)
        if not found or STAR in found[0].effect.columns:
            gap = Gap(Reason.UNKNOWN_SCHEMA, f"the columns of the constraint {name} of {table.asset}")
            return bound._replace(gaps=bound.gaps | {gap})
        reads = (Read(table.asset, column, "filter") for column in found[0].effect.columns)
        return bound._replace(reads=bound.reads.union(reads, [Read(table.asset)]))

    def empty(self, empty: Empty) -> None:
        target = self._target(empty.target)
        asset = target.asset
        if asset and is_temporary(asset):
            self._catalog.holder(asset)[asset] = self._catalog.holder(asset)[asset]._replace(links=frozenset())
        elif asset:
            self._recorder.change(Change("add" if target.is_view or target.part else "replace", asset))
            self._take(self._bodies.on_write(target, empty.operation, NOTHING))
            if empty.cascade and target.key and (cascades := self._recorder.cascades()):
                for key in cascades.emptied_with(target.key):
                    self._recorder.change(Change("replace", key.asset, is_cascade=True))

    def create(self, create: Create) -> None:
        state = self._state
        key = state.namespace.key(create.target, self._dialect)
        caller = state.namespace
        state.namespace = (self._catalog.home(key) if create.type in ("view", "materialized_view") else None) or caller
        bound, set_off = self._bind(create) if create.query else (NOTHING, [])
        calls = self._about_calls(create, bound, set_off) if bound.calls and create.type != "table" else {}
        state.namespace = caller
        columns = self._declared(create, bound)
        filled = bound if create.with_data else bound._replace(links=frozenset(), gaps=frozenset())
        is_own = create.temporary != "no" or create.target.space in ("temporary", "variable")
        if is_own:
            self._create_temporary(create, columns, filled)
        elif create.target.space == "table":
            self._create_lasting(create, key, replace(self._defined_by(create, columns, bound), **calls), filled)
        elif asset := self._target(create.target).asset:
            self._recorder.change(Change(_verb_of(create), asset, self._catalog.lasting(filled.links)), filled)
        if create.with_data and (create.type != "view" or is_own):  # a view runs nothing until it is read
            self._take(set_off, is_read=is_own)

    def _about_calls(self, create: Create, bound: Bound, set_off: list[BodyLineage]) -> dict[str, object]:
        """The parts of a view's definition that differ because it calls functions."""
        namespace, own = self._state.namespace, set(names_in(create.query))
        named = {self._catalog.meaning(name).asset for name in own if name.space != "routine"}
        parts: dict[str, object] = {"uses": frozenset(read for read in bound.reads if read.asset in named)}
        if create.type == "view":  # a read runs them as they are defined by then
            calls = (Invoke(c.name, arguments=c.arity, is_function=True) for c in bound.calls)
            attach = Attach(create.target, "other", "", on=("select",), body=tuple(dict.fromkeys(calls)))
            parts["calls"] = Attachment(attach, namespace.catalog, namespace.schemas)
        elif any(each.unknown_calls or any(gap.reason.hides_reads for gap in each.gaps) for each in set_off):
            parts["known"] = "kind"
        return parts

    def _declared(self, create: Create, bound: Bound) -> tuple[str, ...]:
        own = [c for each in create.declared for c in ((each,) if isinstance(each, str) else self._columns_of(each))]
        if create.query and self._dialect.create_adds_query_columns:  # columns that the query lacks come first
            return (*(name for name in own if name not in bound.columns), *bound.columns)
        columns = tuple(own) or bound.columns or (("value",) if create.target.space == "variable" else (STAR,))
        return (*(name for name in columns if name not in create.last), *create.last)

    def _columns_of(self, name: Name) -> tuple[str, ...]:
        """Those of a table, or of a table type, which is kept as a routine with a parameter for each."""
        found = self._catalog.meaning(name)
        return found.routine.parameters if found.routine else found.columns

    def _create_temporary(self, create: Create, columns: tuple[str, ...], bound: Bound) -> None:
        asset = self._catalog.own_asset(create.target)
        holder = self._catalog.holder(asset)
        if create.if_exists == "skip" and asset in holder:
            return
        is_view = create.type == "view" and asset not in sources_of(bound.links)
        links = self._catalog.variables.see_through(bound.links) if is_view else self._catalog.lasting(bound.links)
        if create.if_exists == "extend" and asset in holder:
            links |= holder[asset].links
            if create.target.space == "variable":  # its value is all of its columns
                columns = tuple(dict.fromkeys(columns + holder[asset].resolved.columns))
        resolved = Resolved(asset, columns, create.generated)
        holder[asset] = Temporary(resolved, links, ends_with_transaction=create.temporary == "transaction")
        self._note(bound)

    def _defined_by(self, create: Create, columns: tuple[str, ...], bound: Bound) -> Definition:
        copied = () if self._catalog.registry.is_complete else self._copied_types(create, bound.links)
        types = {each.column: each for each in (*copied, *create.types)}
        definition = Definition(
            columns,
            create.type,
            create.generated,
            known="definition",
            types=tuple(types[column] for column in columns if column in types),
            dialect=self._dialect.name,
        )
        if create.type not in ("view", "materialized_view", "stream"):
            return definition
        is_understood = create.query and not any(gap.reason.hides_reads for gap in bound.gaps)
        return replace(
            definition,
            known="definition" if is_understood else "kind",
            links=frozenset(link for link in bound.links if not is_temporary(link.source)),
            uses=bound.reads,
            binds_early=self._dialect.views_bind_early if create.binds_early is None else create.binds_early,
        )

    def _copied_types(self, create: Create, links: frozenset[Link]) -> Iterator[ColumnType]:
        """The types of the columns that are plain copies, and of those that LIKE or PARTITION OF takes over."""

        def types_of(key: Key | None) -> tuple[ColumnType, ...]:
            return (self._catalog.definition(key) or Definition()).types

        known = {(asset, t.column): t.type for asset in sources_of(links) for t in types_of(key_called(asset))}
        found: dict[str, set[str | None]] = {}
        for link in links if known else ():
            if link.source_column and link.target_column and link.kind == "direct":
                copied = known.get((link.source, link.source_column)) if link.how == "copy" else None
                found.setdefault(link.target_column, set()).add(copied)
        yield from (
            ColumnType(column, types.pop()) for column, types in found.items() if len(types) == 1 and all(types)
        )
        for like in create.declared:
            yield from () if isinstance(like, str) else types_of(self._catalog.meaning(like).key)

    def _create_lasting(self, create: Create, key: Key, definition: Definition, bound: Bound) -> None:
        if key.schema and key.catalog is None and len(create.target.parts) > 1:  # it may be known by a fuller name
            key = self._catalog.meaning(create.target).key or key
        key = given_spelling(key, self._catalog.known(key.name))
        if len(meant := self._catalog.registry.meant_by(key, self._state.position)) == 1:
            [key] = meant
        existing = self._catalog.definition(key)
        if create.if_exists == "skip" and existing and existing.evidence in ("given", "defined"):
            return
        columns, verb = definition.columns, _verb_of(create)
        if create.if_exists == "fail" and existing and existing.evidence == "defined" and self._may_be_refused(create):
            verb = "add"  # it failed, unless the log lacks a DROP
        if create.if_exists == "skip" and existing and existing.evidence == "exported":
            definition = replace(existing, evidence="defined")
        elif existing and (verb == "add" or (create.if_exists == "replace" and existing.type == create.type == "view")):
            is_known = verb != "add" or existing.known == "definition"
            known = definition.known if is_known else "kind"
            definition = replace(definition, known=known, attachments=existing.attachments)
        elif verb == "add" and not self._catalog.is_gone(key):
            definition = replace(definition, known="kind")
        version = self._recorder.version(key, definition, "create" if create.if_exists == "fail" else "replace")
        change = Change(
            verb,
            key.asset,
            self._catalog.lasting(bound.links),
            columns,
            create.type,
            shard=_shard(create.target, key.asset),
        )
        self._recorder.change(change, bound, (version,))

    def drop(self, drop: Drop) -> None:
        if drop.target.space == "variable":
            self._catalog.variables.pop(self._catalog.own_asset(drop.target), None)
            return
        target = self._catalog.to_drop(drop.target)
        # A temporary table that is not there is no loss.
        if target.gap and drop.target.space == "table" and not is_temporary(target.asset or ""):
            self._recorder.result.add_gap(target.gap)
        if target.asset and is_temporary(target.asset):
            del self._catalog.holder(target.asset)[target.asset]
        elif target.key and target.key.is_routine:
            self.routines.remove(target.key, drop.signature)
        elif target.key and self._lets_a_rename_through(target.key):
            self._recorder.record(target.key, self._recorder.as_defined(target.key), "alter")
            return
        elif target.asset and target.key:
            version, registry = self._recorder.version(target.key, None, "drop"), self._catalog.registry
            versions = (self._doubted(version) if self._may_be_refused(drop) else version,)
            if target.key in registry.external and not registry.is_scratch(target.asset, self._state.position):
                self._recorder.versions(*versions)  # its files keep their edges
            else:
                self._recorder.change(
                    Change("drop", target.asset, is_doubted=versions[0].is_doubted), versions=versions
                )
        if target.key and (cascades := self._recorder.cascades()):
            cascades.dropped(target.key, cascade=drop.cascade and not self._recorder.just_made(target.key))

    def _lets_a_rename_through(self, key: Key) -> bool:
        """Whether a DROP frees the name that a RENAME is waiting for, in a log that has statements as they start."""
        is_unconfirmed = self._recorder.result.statement.outcome is Outcome.STARTED
        registry, position = self._catalog.registry, self._state.position
        return is_unconfirmed and registry.has_just_taken_a_name_in_use(key, position, self._recorder.session)

    def drop_shard(self, drop: DropShard) -> None:
        if (asset := self._target(drop.target).asset) and not is_temporary(asset) and _shard(drop.target, asset):
            self._recorder.change(Change("drop_shard", asset, shard=_shard(drop.target, asset)))

    def rename(self, rename: Rename) -> None:
        old = self._target(rename.target)
        if old.asset and is_temporary(old.asset):
            self._rename_temporary(rename, old.asset)
        elif old.key and old.key.is_routine:
            self.routines.rename(rename, old.key)
        elif old.asset and old.key and rename.swap:
            self._swap(old, self._target(rename.to))
        elif old.asset and old.key:
            stays = self._dialect.rename_keeps_schema or not self._state.namespace.schemas
            here = Namespace(old.key.catalog, (old.key.schema or "",)) if stays else self._state.namespace
            new = self._catalog.registry.by_rule(here.key(rename.to, self._dialect))
            definition = self._recorder.as_defined(old.key)
            versions = (
                self._recorder.version(old.key, None, "rename"),
                self._recorder.version(new, definition, "rename"),
            )
            if is_doubted := self._may_be_refused(rename):
                versions = (self._doubted(versions[0], new), self._doubted(versions[1]))
            links = same_columns(old.asset, old.columns)
            if new.asset != old.asset:
                change = Change("rename", new.asset, links, old.columns, definition.type, old.asset)
                self._recorder.change(change._replace(is_doubted=is_doubted), versions=versions)
                if cascades := self._recorder.cascades():
                    cascades.renamed(old.key, new)

    def _rename_temporary(self, rename: Rename, old: str) -> None:
        temporaries, new = self._state.temporaries, self._catalog.own_asset(rename.to)
        if rename.swap and new not in temporaries:
            self._recorder.result.add_gap(_MIXED_SWAP)
            return
        moved = {new: temporaries.pop(old)} | ({old: temporaries[new]} if rename.swap else {})
        for asset, temporary in moved.items():
            temporaries[asset] = temporary._replace(resolved=replace(temporary.resolved, asset=asset))

    def _swap(self, first: Resolved, second: Resolved) -> None:
        if not (first.asset and first.key and second.asset and second.key):
            self._recorder.result.add_gap(_MIXED_SWAP)
            return
        versions = (
            self._recorder.version(first.key, self._recorder.as_defined(second.key), "alter"),
            self._recorder.version(second.key, self._recorder.as_defined(first.key), "alter"),
        )
        links = same_columns(first.asset, first.columns) | same_columns(second.asset, second.columns)
        self._recorder.change(Change("swap", first.asset, links, other=second.asset), versions=versions)

    def alter(self, alter: AlterColumn) -> None:
        target = self._target(alter.target)
        if target.asset and is_temporary(target.asset):
            held = self._state.temporaries[target.asset]
            self._state.temporaries[target.asset] = held._replace(
                resolved=replace(target, columns=altered_columns(target.columns, alter)),
                links=altered_links(held.links, alter),
            )
        elif target.asset and target.key:
            definition = altered(self._recorder.as_defined(target.key), alter, self._dialect.views_bind_early)
            doubts = [doubt for doubt in definition.doubts if doubt.old not in (alter.old, alter.new)]
            if is_doubted := alter.old not in (None, alter.new) and self._may_be_refused(alter):
                after = dict(zip(target.columns, ("", *target.columns), strict=False)).get(alter.old or "")
                doubts.append(ColumnDoubt(alter.old or "", alter.new, after, self._state.position))
            version = self._recorder.version(target.key, replace(definition, doubts=tuple(doubts)), "alter")
            change = Change("alter", target.asset, columns=(alter.old or "", alter.new or ""), is_doubted=is_doubted)
            self._recorder.change(change, versions=(replace(version, altered=(alter.old, alter.new)),))
            if cascades := self._recorder.cascades():
                cascades.altered(target.key, alter)

    def attach(self, attach: Attach) -> None:
        if key := self._target(attach.target).key:
            namespace, definition = self._state.namespace, self._recorder.as_defined(key)
            other = self._other(attach.other, attach.kind) if attach.other else None
            attach = with_free_name(attach, {each.effect.name for each in definition.attachments})
            former, kept = _parted(definition.attachments, (attach.kind,), attach.name)
            if attach.extends and former:
                attach = replace(
                    former[0].effect, body=former[0].effect.body + attach.body, is_primary=attach.is_primary
                )
            if attach.kind == "trigger" and self._dialect.routines_resolve_in == "own_schema":
                namespace = self._catalog.home(key._replace(is_routine=True)) or namespace
            new = Attachment(attach, namespace.catalog, namespace.schemas, other)
            self._recorder.record(
                key, replace(definition, attachments=(*kept, new), dialect=self._dialect.name), "alter"
            )

    def _other(self, name: Name, kind: str) -> Key | None:
        """What an attachment refers to. A type or a sequence need not be known, so its name leaves no gap."""
        if kind in ("row_type", "sequence", "default"):
            return self._catalog.meaning(name).key or self._state.namespace.key(name, self._dialect)
        return self._target(name).key

    def detach(self, detach: Detach) -> None:
        if detach.target is None:
            if cascades := self._recorder.cascades():
                here = self._state.namespace.key(Name(("",)), self._dialect)
                cascades.detached(here.catalog, here.schema if detach.schema == "" else detach.schema, detach)
        elif key := self._target(detach.target).key:
            definition = self._recorder.as_defined(key)
            if (after := detached(definition, detach)) != definition:
                self._recorder.record(key, after, "alter")


def _shard(name: Name, asset: str) -> str:
    """Which of the tables that go by an asset's name was written, by a tool's habit or by a `fold` rule."""
    is_folded = name.space == "table" and "*" in asset and "*" not in name.parts[-1]
    return name.shard or name.parts[-1] * is_folded


def _verb_of(create: Create) -> Literal["add", "replace"]:
    return "add" if create.if_exists in ("skip", "extend") else "replace"


def _parted(
    attachments: tuple[Attachment, ...], kinds: tuple[str, ...], name: str
) -> tuple[list[Attachment], list[Attachment]]:
    """The attachments that have a name and one of some kinds, and the others."""
    found = [each for each in attachments if each.effect.name == name and each.effect.kind in kinds]
    return found, [each for each in attachments if each not in found]


@lru_cache(maxsize=4096)
def _as_rows(fetch: Fetch) -> Create:
    return Create(Name(("rows",), "routine"), query=fetch.query, temporary="connection")
