"""Turns the entries of catalog exports with definitions into the store's rows. It needs no Spark session."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, partial

import msgspec

from lineage_miner.attribution.secrets import without_secrets
from lineage_miner.config import Input, Source
from lineage_miner.core.dialects import Dialect, Syntax, dialect_named
from lineage_miner.core.errors import ConfigError, InputError
from lineage_miner.core.model import Gap, Time, asset_name, content_id
from lineage_miner.core.secret_key import Key
from lineage_miner.mining.ingest.normalize import shape_id
from lineage_miner.parse.digests import digests_of
from lineage_miner.parse.sql.engine_lineage import Asset, Stated, with_stated
from lineage_miner.parse.sql.text.batch import Shaper
from lineage_miner.sources import cells
from lineage_miner.sources.catalog_rows import Entry
from lineage_miner.sources.catalogs import (
    RELATIONS,
    Column,
    ExportFile,
    Place,
    Relation,
    add_relations,
    kind_of,
    place_of,
    without_shards,
)
from lineage_miner.sources.dumps import DESCRIBED, DUMPED
from lineage_miner.sources.files import about, local_exports, local_signatures
from lineage_miner.sources.records import UnreadableError, compact_json, whole_number
from lineage_miner.sources.times import Clock
from lineage_miner.store.tables import DescriptionRow, ExportRow, ObjectRow

OnlyDatabase = Callable[[Dialect, str], str | None]
"""Gives the one database that a system has, for a file that names none."""
_NOTES = ("missing", "setting")
_ROUTINES = ("routine", "function", "procedure")
_MAKES_A_VIEW = re.compile(r"create\b[^(]{0,200}?\bview\b", re.IGNORECASE)
_AGAIN = "Export it again with `lineage-miner collect`, or with its query."


@dataclass
class Export:
    """What an export says of one database."""

    row: ExportRow
    """Its `objects` are filled in by `stored`."""
    objects: list[ObjectRow] = field(default_factory=list)
    shapes: dict[int, str] = field(default_factory=dict)
    """The text of each shape, by its id."""
    descriptions: dict[str, list[DescriptionRow]] = field(default_factory=dict)
    """By schema."""
    named_system: str | None = None
    """The system, if a setting gives it."""

    def stored(self, new_ids: Mapping[int, int] | None = None) -> tuple[ExportRow, list[ObjectRow]]:
        """Its rows, given the new id of each shape that analysis has masked further."""
        objects = {}
        for row in self.objects:
            row = row._replace(shape_id=new_ids.get(row.shape_id, row.shape_id)) if new_ids and row.shape_id else row
            id_ = content_id(msgspec.json.encode(row[1:]))
            objects[id_] = row._replace(object_id=id_)
        return self.row._replace(objects=list(objects)), list(objects.values())


def exports_at(place: Input) -> list[Export]:
    """The exports in a file or a folder on this machine."""
    paths = local_signatures(place.label, os.devnull)
    return exports_in(file for path in paths for file in local_exports(path, place))


def has_definitions(file: ExportFile) -> bool:
    """Whether a file is more than a list of columns."""
    return any(entry.object_type and (entry.exported_at or entry.export_rows) for entry in file.entries[:100])


def exports_in(
    files: Iterable[ExportFile], only_database: OnlyDatabase = lambda dialect, system: None, key: Key | None = None
) -> list[Export]:
    """The exports that some files hold. The literals of views are digested under the key."""
    exports: list[Export] = []
    for file in _whole(files):
        with about(file.name):
            exports += _exports(file, only_database, key)
    return exports


def _whole(files: Iterable[ExportFile]) -> Iterator[ExportFile]:
    """The entries of each export, also of one that is unloaded in parts. Refuses one that lacks rows."""
    parts: dict[tuple[str, ...], list[ExportFile]] = defaultdict(list)
    for file in files:
        groups: dict[tuple[str, ...], list[Entry]] = defaultdict(list)
        for entry in file.entries:
            groups[entry[-4:]].append(entry)
        for key, entries in groups.items():
            if len(entries) >= (whole_number(key[-1]) or 0):
                yield file._replace(entries=entries)
            else:
                parts[key].append(file._replace(entries=entries))
    for key, members in parts.items():
        found: Counter[tuple[str, ...]] = Counter()
        for member in members:
            found |= Counter(entry[1:] for entry in member.entries)  # so that a second copy makes up for nothing
        if found.total() != whole_number(key[-1]):
            raise InputError(
                f"{members[0].name}: the catalog export that starts at line {members[0].entries[0].line} has "
                f"{found.total():,} of its {key[-1]} rows. It was cut or filtered, or its rows differ in engine, "
                "server, exported_at or export_rows. Export it again, or take it away."
            )
        yield members[0]._replace(entries=[entry for member in members for entry in member.entries])


def _exports(file: ExportFile, only_database: OnlyDatabase, key: Key | None) -> Iterator[Export]:
    first, place = file.entries[0], file.place
    try:
        dialect = dialect_named(first.engine)
    except ConfigError:
        raise InputError(f"line {first.line} names no known engine. {_AGAIN}") from None
    entries = [e if e.object_type.islower() else e._replace(object_type=e.object_type.lower()) for e in file.entries]
    listed = [entry for entry in entries if entry.object_type not in _NOTES]
    notes = [entry for entry in entries if entry.object_type in _NOTES]
    if not listed:
        raise InputError(" ".join(["this catalog export lists nothing.", *_missing(notes)]))
    system, is_dump = place.system or dialect.engine, any(entry.object_type == DUMPED for entry in listed)
    named = {entry.table_catalog if dialect.has_catalogs else entry.table_schema for entry in listed}
    database = place.database or (max(named) if len(named - {""}) == 1 else None)
    if not database and named == {""} and (database := only_database(dialect, system)) is None and is_dump:
        raise InputError("this dump does not name its database. Give it with --database NAME.")
    catalog_of = cache(lambda name: place_of(Entry(0, name, object_type="database"), dialect, database).catalog)
    by_catalog: dict[str | None, list[Entry]] = defaultdict(list)
    for entry in listed:
        by_catalog[catalog_of(entry.table_catalog)].append(entry)
    server, at = without_secrets(first.server) or None, _time(file, is_dump)
    for catalog, own in by_catalog.items():
        own += (note for note in notes if not note.table_catalog or catalog_of(note.table_catalog) == catalog)
        row = ExportRow(system, dialect.name, server, catalog, [], at, [], [], None, file.name, Time(0), is_dump)
        yield _Listing(Export(row, named_system=place.system), dialect, database, key).of(own)


def _time(file: ExportFile, is_dump: bool) -> Time:
    first, place = file.entries[0], file.place
    # A dump has the time of the machine that made it.
    clock = Clock(place.timezone) if is_dump and isinstance(place, Source) else Clock()
    try:
        return Time(int(clock.read(first.exported_at)))
    except (UnreadableError, InputError):
        if is_dump:
            return Time(file.modified_at())
    raise InputError(f"line {first.line} has no exported_at such as 2026-03-31T02:00:00Z. {_AGAIN}")


def _missing(entries: Iterable[Entry]) -> list[str]:
    said = (entry for entry in entries if entry.object_type == "missing")
    return sorted({f"{entry.object_name or 'something'}: {entry.comment or _AGAIN}" for entry in said})


def descriptions_of(place: Place, relation: Relation, system: str) -> Iterator[DescriptionRow]:
    """A relation's owner and comments."""
    entry = relation.entry
    is_own = entry.object_type in RELATIONS
    kind = entry.object_type if is_own else kind_of(entry.table_type) or "table"
    comment, asset = entry.comment if is_own else entry.table_comment, asset_name(*place)
    if entry.owner or comment:
        yield DescriptionRow(asset, None, kind, entry.owner or None, comment or None, [], [], None, system)
    for column in relation.by_position.values():
        if column.comment:
            yield DescriptionRow(asset, column.name, kind, entry.owner or None, column.comment, [], [], None, system)


class _Listing:
    """Fills in the export of one database."""

    def __init__(self, export: Export, dialect: Dialect, database: str | None, key: Key | None) -> None:
        self._export, self._dialect, self._key = export, dialect, key
        self._database = database
        self._place = partial(place_of, dialect=dialect, database=database)
        self._texts: dict[int, str] = {}
        """The statements that are still to be shaped, by the index of their object."""

    def of(self, entries: list[Entry]) -> Export:
        export = self._export
        groups: dict[str, list[Entry]] = defaultdict(list)
        for entry in entries:
            groups["column" if entry.object_type in RELATIONS else entry.object_type].append(entry)
        self._add_relations(groups.pop("column", []))
        self._add_descriptions(groups.pop(DESCRIBED, []))
        whole = {self._place(entry).schema for entry in groups.pop("database", ())}
        settings = {entry.object_name: entry.comment for entry in groups.pop("setting", ())}
        for name, path in settings.items() if self._dialect.has(Syntax.DEFAULT_SEARCH_PATHS) else ():
            if found := re.fullmatch('search_path(?: for ([^"]+))?', name):
                role = f'"{found[1]}"' if found[1] else "ALL"
                text = f"ALTER ROLE {role} SET search_path = {path}"
                groups["search_path"].append(entries[0]._replace(object_type="search_path", definition=text))
        missing = _missing(groups.pop("missing", ()))
        if not whole or not entries[0].export_rows:
            missing.append(f"the `database` row or the `export_rows` that would show it to be whole: {_AGAIN}")
        for kind, members in sorted(groups.items(), key=lambda group: (group[0] not in _ROUTINES, group[0])):
            for entry in members if kind == DUMPED else sorted(members, key=lambda entry: entry[1:]):
                missing += self._add_other(entry)
        self._shape()
        export.row = export.row._replace(
            schemas=[] if "" in whole else sorted(whole),
            missing=missing,
            settings=compact_json(settings) if settings else None,
        )
        return export

    def _add(self, row: ObjectRow, text: str = "") -> None:
        if text:
            self._texts[len(self._export.objects)] = text
        self._export.objects.append(row)

    def _add_relations(self, entries: list[Entry]) -> None:
        relations: dict[Place, Relation] = {}
        add_relations(relations, entries, self._dialect, self._database)
        listed = without_shards(relations, self._dialect).items()
        for place, relation in sorted(listed, key=lambda item: item[1].entry.object_type != "table"):
            entry, location = relation.entry, None
            if entry.object_type not in RELATIONS:
                raise InputError(f"line {entry.line} is a column of {entry.table_name}, which has no row. {_AGAIN}")
            if "/" in entry.location:
                files = cells.place(entry.location)
                location, alias = files.parts[0], (files, Asset(tuple(filter(None, place))))
                self._shape_id(with_stated("", Stated((), aliases=(alias,))))
            row = ObjectRow(0, entry.object_type, *place, *relation.lists, None, None, location)
            self._add(row, entry.definition)
            self._describe(place, relation)

    def _describe(self, place: Place, relation: Relation) -> None:
        if rows := list(descriptions_of(place, relation, self._export.row.system)):
            self._export.descriptions.setdefault(place.schema, []).extend(rows)

    def _add_descriptions(self, entries: list[Entry]) -> None:
        """Those of a dump, which has a statement for each owner and each comment."""
        relations: dict[Place, Relation] = {}
        for entry in entries:
            relation = relations.setdefault(self._place(entry), Relation(entry))
            if entry.column_name:
                name = self._dialect.column_name(entry.column_name, quoted=True)
                relation.by_position[len(relation.by_position)] = Column(name, None, None, entry.comment)
            else:
                said = relation.entry
                relation.entry = said._replace(
                    owner=entry.owner or said.owner, table_comment=entry.comment or said.table_comment
                )
        for place, relation in relations.items():
            self._describe(place, relation)

    def _add_other(self, entry: Entry) -> list[str]:
        """Add a dependency or a definition, or return what the export misses for want of it."""
        catalog, schema, table = self._place(entry)
        row = ObjectRow(0, "definition", catalog, schema or None, None, [], None, None, None)
        if entry.object_type == "dependency":
            columns = [self._dialect.column_name(entry.column_name, quoted=True)] * bool(entry.column_name)
            self._add(row._replace(kind="dependency", name=table, columns=columns, dependent=entry.object_name))
        elif entry.definition:
            self._add(row, entry.definition)
        elif entry.object_type in _ROUTINES and entry.object_name:
            self._add(row, self._without_body(entry.object_name))
        else:
            what = f"{entry.object_type or 'object'} {entry.object_name or entry.table_name}"
            return [f"the definition of the {what}: Export it as a role that may see it."]
        return []

    def _without_body(self, routine: str) -> str:
        """The statement that makes a routine of which only the name, with any types of its parameters, is known."""
        name, bracket, parameters = routine.partition("(")
        quote = self._dialect.lexis.name_quotes[0]
        return f"CREATE PROCEDURE {quote}{name.replace(quote, 2 * quote)}{quote}{bracket + parameters or '()'}"

    def _shape_id(self, shape: str | Gap) -> int:
        text = with_stated(shape, Stated(())) if isinstance(shape, Gap) else shape
        self._export.shapes[id_ := shape_id(self._dialect.name, text, self._export.named_system)] = text
        return id_

    def _shape(self) -> None:
        objects = self._export.objects
        for index, shape in zip(self._texts, Shaper(self._dialect).shapes(list(self._texts.values())), strict=True):
            is_view = isinstance(shape, str) and _MAKES_A_VIEW.match(shape)
            digests = digests_of(self._texts[index], str(shape), self._dialect, self._key) if is_view else None
            objects[index] = objects[index]._replace(shape_id=self._shape_id(shape), digests=digests)
