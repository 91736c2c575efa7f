"""What a DROP, a RENAME or an ALTER does to the objects that it does not name."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec.structs import replace

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import PARENT_KINDS, Link, Read
from lineage_miner.engine.alterations import altered, detached, with_column_renamed, with_renamed
from lineage_miner.engine.changes import moved_links, moved_name
from lineage_miner.engine.definitions import Attachment, Definition, Key, key_called
from lineage_miner.engine.schema_registry import SchemaRegistry
from lineage_miner.parse.ir import AlterColumn, Define, Detach, Name, names_in

Record = Callable[[Key, Definition | None, AlterColumn | None], None]
"""Gives an object a new definition, or drops it. The last argument is the change of its columns, if it has one."""


class Cascades:
    """Each method runs once its statement has changed the object that it names, and in the same transaction."""

    def __init__(
        self, registry: SchemaRegistry, definition: Callable[[Key], Definition | None], record: Record
    ) -> None:
        self._registry, self._definition, self._record = registry, definition, record

    def dropped(self, key: Key, *, cascade: bool) -> None:
        """A table takes its partitions along; with CASCADE, also its children, and the views and keys that hold it."""
        gone = [key]
        for table in gone:  # it grows meanwhile
            for dependent, definition in self._mentioning(table):
                kinds = {each.effect.kind for each in definition.attachments if each.other == table}
                calls = definition.binds_early and definition.calls and _needs(table, definition.calls)
                is_held = "child" in kinds or calls or (not table.is_routine and _holds(definition, Read(table.asset)))
                if "partition" in kinds or (cascade and is_held):
                    self._record(dependent, None, None)
                    gone.append(dependent)
                elif cascade:
                    self._detach(dependent, definition, partial(_needs, table))

    def dropped_all_in(self, catalog: str | None, schema: str | None) -> None:
        keys = self._everything(catalog, schema)
        for key in keys:
            self._record(key, None, None)
        for key in keys:
            self.dropped(key, cascade=True)

    def detached(self, catalog: str | None, schema: str | None, detach: Detach) -> None:
        """Take something from whichever tables have it, as DROP PUBLICATION does."""
        for key in self._everything(catalog, schema):
            if (definition := self._definition(key)) and definition.attachments:
                self._change(key, definition, detached(definition, detach))

    def renamed(self, old: Key, new: Key) -> None:
        name = Name(tuple(filter(None, (new.schema, new.name))), "routine" if new.is_routine else "table")

        def moved(asset: str, column: str | None) -> tuple[str, str | None]:
            return new.asset if asset == old.asset else asset, column

        for dependent, definition in self._mentioning(old):
            attachments = tuple(replace(it, other=new) if it.other == old else it for it in definition.attachments)
            after = replace(_following(definition, moved), attachments=attachments)
            self._change(dependent, definition, _with_bodies(after, dependent, old, partial(with_renamed, new=name)))

    def altered(self, key: Key, alter: AlterColumn) -> None:
        """Partitions and children have their parent's columns. Views and keys follow a new name, or go by CASCADE."""

        def moved(asset: str, column: str | None) -> tuple[str, str | None]:
            return asset, alter.new if (asset, column) == (key.asset, alter.old) else column

        def refers(attachment: Attachment) -> bool:
            return attachment.other == key and alter.old in attachment.effect.other_columns

        def followed(attachment: Attachment) -> Attachment:
            columns = tuple(
                alter.new if it == alter.old and alter.new else it for it in attachment.effect.other_columns
            )
            return replace(attachment, effect=replace(attachment.effect, other_columns=columns))

        for dependent, definition in self._mentioning(key):
            if any(it.other == key and it.effect.kind in PARENT_KINDS for it in definition.attachments):
                if (own := altered(definition, alter, binds_early=True)) != definition:
                    self._record(dependent, own, alter)
                    self.altered(dependent, alter)
            elif alter.old and alter.new:
                attachments = tuple(followed(it) if refers(it) else it for it in definition.attachments)
                after = replace(_following(definition, moved), attachments=attachments)
                if dependent != key:  # its own have followed already
                    after = _with_bodies(after, dependent, key, partial(with_column_renamed, alter=alter))
                self._change(dependent, definition, after)
            elif alter.cascade and _holds(definition, Read(key.asset, alter.old)):
                self._record(dependent, None, None)
                self.dropped(dependent, cascade=True)
            elif alter.cascade:
                self._detach(dependent, definition, refers)

    def emptied_with(self, key: Key) -> list[Key]:
        """The tables that TRUNCATE ... CASCADE empties too."""
        tables = [key]
        for table in tables:  # it grows meanwhile
            for dependent, definition in self._mentioning(table):
                kinds = {each.effect.kind for each in definition.attachments if each.other == table}
                if dependent not in tables and kinds - {"row_type"}:
                    tables.append(dependent)
        return tables[1:]

    def _mentioning(self, key: Key) -> Iterator[tuple[Key, Definition]]:
        for dependent in self._registry.mentioning(key):
            if definition := self._definition(dependent):
                yield dependent, definition

    def _everything(self, catalog: str | None, schema: str | None) -> list[Key]:
        return [key for key in self._registry.all_in(catalog, schema) if self._definition(key)]

    def _detach(self, key: Key, definition: Definition, goes: Callable[[Attachment], bool]) -> None:
        kept = tuple(each for each in definition.attachments if not goes(each))
        self._change(key, definition, replace(definition, attachments=kept))

    def _change(self, key: Key, before: Definition, after: Definition) -> None:
        if after != before:
            self._record(key, after, None)


def _holds(view: Definition, read: Read) -> bool:
    return view.binds_early and any(use[:2] == read[:2] for use in view.uses)


def _needs(key: Key, attachment: Attachment) -> bool:
    """Whether an attachment goes with a table or a routine. A trigger's function holds on to no table."""
    if attachment.other or (attachment.effect.kind == "trigger" and not key.is_routine):
        return attachment.other == key
    return bool(_spellings(key, attachment.effect.body, attachment.schemas))


def _spellings(key: Key, body: object, schemas: tuple[str | None, ...]) -> set[Name]:
    """The names in a body that mean a table or a routine."""
    space = "routine" if key.is_routine else "table"
    meant = {(key.schema, key.name), (key.name,) if key.schema in schemas else ()}
    return {name for name in names_in(body) if name.space == space and name.parts[-2:] in meant}


def _with_bodies(definition: Definition, key: Key, renamed: Key, follow: Callable[[Any, set[Name]], Any]) -> Definition:
    """A definition whose bodies follow a rename, where they hold on to what they name."""

    def attached(it: Attachment) -> Attachment:
        holds = it.effect.kind != "trigger" or renamed.is_routine
        return replace(it, effect=follow(it.effect, _spellings(renamed, it.effect, it.schemas))) if holds else it

    def routine(it: Define) -> Any:
        schemas = key.schema, DIALECTS[definition.dialect].default_schema
        return follow(it, _spellings(renamed, it, schemas)) if it.binds_early else it

    return replace(
        definition,
        attachments=tuple(map(attached, definition.attachments)),
        calls=attached(definition.calls) if definition.calls and definition.binds_early else definition.calls,
        routine=definition.routine and routine(definition.routine),
        overloads=tuple(map(routine, definition.overloads)),
    )


def with_schema_moved(definition: Definition, schemas: tuple[str, str], *, old_stays: bool) -> Definition:
    """A definition in its new schema. A view that looks its tables up by name may also have spelt out the old one."""

    def attached(it: Attachment) -> Attachment:
        if it.other is None or (moved := moved_name(it.other.asset, schemas)) == it.other.asset:
            return it
        return replace(it, other=key_called(moved)._replace(is_routine=it.other.is_routine))

    links = moved_links(definition.links, schemas)
    uses = frozenset(use._replace(asset=moved_name(use.asset, schemas)) for use in definition.uses)
    if old_stays and not definition.binds_early:
        links, uses = links | definition.links, uses | definition.uses
    return replace(definition, links=links, uses=uses, attachments=tuple(map(attached, definition.attachments)))


def _following(view: Definition, moved: Callable[[str, str | None], tuple[str, str | None]]) -> Definition:
    """A view's definition after a rename of what it stands on."""
    if not view.binds_early:
        return view
    links = frozenset(Link._make((*moved(*link[:2]), *link[2:])) for link in view.links)
    return replace(view, links=links, uses=frozenset(Read._make((*moved(*use[:2]), *use[2:])) for use in view.uses))
