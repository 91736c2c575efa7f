"""The steps from a run's catalog exports to the store. The driver holds them, as the schema pass holds all tables."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, partial
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lineage_miner.config import Input, Source
from lineage_miner.core.dialects import Dialect, dialect_named
from lineage_miner.core.errors import ConfigError, InputError
from lineage_miner.core.model import DAY, Time, asset_name
from lineage_miner.core.wording import counted
from lineage_miner.declared.assets import FROM_CATALOG
from lineage_miner.declared.manual import DeclaredLineage
from lineage_miner.mining.ingest.declared import withdraw_declared
from lineage_miner.mining.ingest.definitions import Export, descriptions_of, exports_in, has_definitions
from lineage_miner.mining.ingest.discover import settings_id
from lineage_miner.mining.ingest.files import Unread
from lineage_miner.mining.ingest.histories import add_histories, is_history
from lineage_miner.mining.ingest.inputs import as_text, typed_rows
from lineage_miner.mining.ingest.shapes import add_shapes, claims_by, first_day_with_new_alias
from lineage_miner.mining.ingest.statements import Ingestion
from lineage_miner.mining.ingest.stored_exports import StoredExports, check_servers
from lineage_miner.mining.ingest.streams import Contents, map_files
from lineage_miner.mining.spark.arrow_udf import Batches, batches_of, tuples
from lineage_miner.mining.update import StoreUpdate
from lineage_miner.mining.upkeep.rewrite import edited_value
from lineage_miner.sources.catalog_rows import Entry, check_header, entries_of, known_columns
from lineage_miner.sources.catalogs import (
    NO_COLUMNS,
    ExportFile,
    Place,
    Relation,
    add_relations,
    entries_in,
    kind_of,
    without_shards,
)
from lineage_miner.sources.files import about, local_exports
from lineage_miner.sources.formats import Row
from lineage_miner.store.delta_tables import no_glob
from lineage_miner.store.frames import day_number, frame_of, from_day, to_arrow
from lineage_miner.store.state import date_of
from lineage_miner.store.tables import CatalogRow, FileRow

_TABLE = ("system", "catalog", "schema", "table")
_DETAILS = ("type", "types", "nullable")


class _Remote(NamedTuple):
    """An entry of a file that a task has read, or why that file is refused."""

    file: str
    line: int
    cells: list[str]
    refusal: str | None = None


class _Shape(NamedTuple):
    shape_id: int
    dialect: str
    system: str | None
    shape: str


def _files(spark: SparkSession, group: Unread) -> Iterator[ExportFile]:
    place, layout, paths, _, members = group
    if layout.is_typed:
        frame, file, order = typed_rows(spark, place, layout, paths)
        with about(place.label):
            check_header(header := tuple(known_columns(frame.columns)))
        table = to_arrow(frame.select(file.alias("file"), order.alias("order"), *as_text(frame, list(header))))
        for name, rows in groupby(tuples(table.to_batches()), itemgetter(0)):
            with about(name := unquote(name).removeprefix("file:")):
                entries = list(entries_of(Row(line, header, values) for _, line, *values in rows))
            yield ExportFile(name, place, entries)
    elif all(path.startswith("/") for path in paths):
        yield from (file for path in paths for file in local_exports(path, place, members))
    else:
        table = to_arrow(map_files(spark, layout, paths, partial(_read, place, members), _Remote))
        if refusals := table["refusal"].drop_null().to_pylist():
            raise InputError(refusals[0])
        for name, rows in groupby(tuples(table.to_batches()), itemgetter(0)):
            path = next(path for path in paths if f"{name}/".startswith(f"{path.removeprefix('file:')}/"))
            entries = [Entry(line, *cells) for _, line, cells, _ in rows]
            yield ExportFile(name, place, entries, partial(_modified_at, spark, path))


def _read(place: Input, members: frozenset[str] | None, contents: Contents) -> Batches:
    for content, _ in contents:
        if members is None or content.name in members:
            try:
                entries = entries_in(content, place.encoding)
                yield from batches_of((_Remote(content.name, line, cells) for line, *cells in entries), _Remote)
            except InputError as error:
                yield from batches_of([_Remote(content.name, 0, [], f"{content.name}: {error}")], _Remote)


def _modified_at(spark: SparkSession, path: str) -> int:
    [[at]] = spark.read.format("binaryFile").load(no_glob(path)).select(F.unix_micros("modificationTime")).collect()
    return int(at)


class CatalogIngestion:
    """One run's catalog exports on their way into the store, after its logs."""

    def __init__(self, update: StoreUpdate, logs: Ingestion, declared: list[DeclaredLineage]) -> None:
        self._update, self._draft, self._logs = update, update.draft, logs
        self._beside_manifest = {str(Path(each.file).parent / "catalog.json"): each.dialect for each in declared}
        self.notes: list[str] = []
        self.new_shapes = 0
        self.described: list[DeclaredLineage] = []
        """The owners and comments in exports of columns, which have no time of their own."""

    def add(self) -> None:
        draft, files, read = self._draft, [], []
        for group in self._logs.exports:
            files += (own := [file for file in _files(draft.spark, group) if file.entries])
            if not own and not isinstance(group.source, Source):
                raise InputError(f"{group.source.label}: {NO_COLUMNS}")
            if group.members is None and isinstance(group.source, Source):
                empty = {path.removeprefix("file:") for path in group.paths} - {file.name for file in own}
                self._update.warnings += (f"{name} is passed over: {NO_COLUMNS}" for name in sorted(empty))
            read.append((group, own))
        if histories := list(filter(is_history, files)):
            self.notes.append(add_histories(self._update, histories, self._logs.pseudonyms))
            files = [file for file in files if not is_history(file)]
        dialects = self._add_definitions([file for file in files if has_definitions(file)])
        unsettled = self._add_columns([file for file in files if not has_definitions(file)], dialects)
        rows = [
            FileRow(path.removeprefix("file:"), group.signatures.get(path), settings, None, 0, None, None, Time(0))
            for group, own in read
            if group.members is None and unsettled.isdisjoint(file.name for file in own)
            for settings in [settings_id(group.source, draft.state.rules)]
            for path in group.paths
            if path in group.signatures
        ]
        if rows:
            draft.append("files", frame_of(draft.spark, FileRow, rows).withColumn("mined_at", draft.mined_at))

    def _add_definitions(self, files: list[ExportFile]) -> set[str]:
        """Store some exports with definitions, and return their dialects."""
        if not files:
            return set()
        update, pseudonyms = self._update, self._logs.pseudonyms
        exports = exports_in(
            files, cache(partial(self._only_database, files)), update.key if update.key.lasts else None
        )
        stored = StoredExports(update, [export.row.exported_at for export in exports])
        named = [export.row for export in exports if export.named_system]
        check_servers([export.row for export in exports if not export.named_system], [*stored.rows, *named])
        new_ids = self._add_shapes(exports)
        rows = []
        for export in exports:
            (row, objects), described = export.stored(new_ids), export.descriptions
            if pseudonyms.digests:
                row, described = (edited_value(each, pseudonyms.edit_of) for each in (row, described))
            rows.append((row, objects, described))
            update.warnings += (f"{row.file} does not list {what}" for what in row.missing)
        stored.add(rows)
        names = {file.name for file in files}
        withdraw_declared(self._draft, names.__contains__)  # a dump may have been mined as code
        latest = {_name(export): export for export in sorted(exports, key=lambda export: export.row.exported_at)}
        self.notes += (_note(name, export) for name, export in sorted(latest.items()))
        return {export.row.dialect for export in exports}

    def _only_database(self, files: list[ExportFile], dialect: Dialect, system: str) -> str | None:
        """The one database that a system is known to have. It is empty if the logs name none."""
        draft, claims = self._draft, set(self._draft.state.claims)
        if self._logs.new_days:
            statements = draft.read("statements").where(from_day(self._logs.new_days[0]))
            claims.update(claim for _, claim in claims_by(statements, draft.read("shapes")))
        names = {claim.catalog if dialect.has_catalogs else claim.schema for claim in claims if claim.system == system}
        for first, place in ((file.entries[0], file.place) for file in files):
            if first.table_catalog and (place.system or first.engine.lower()) == system:
                names.add(first.table_catalog)
        return max(names) if names and len(names - {""}) <= 1 else None

    def _add_shapes(self, exports: list[Export]) -> dict[int, int]:
        """Parse the definitions that the store lacks, and return the ids under which all are stored."""
        draft = self._draft
        shapes = {
            id_: _Shape(id_, export.row.dialect, export.named_system, text)
            for export in exports
            for id_, text in export.shapes.items()
        }
        given = frame_of(draft.spark, _Shape, shapes.values()).withColumn("given", F.col("shape_id"))
        stored, self.new_shapes = add_shapes(draft, given, self._logs.pseudonyms, "definitions")
        has_locations = any(row.location for export in exports for row in export.objects)
        if self.new_shapes and has_locations and (day := first_day_with_new_alias(draft)) is not None:
            self._update.invalidate_from(day)
        return (
            {} if stored is given else {row.given: row.shape_id for row in stored.select("given", "shape_id").collect()}
        )

    def _add_columns(self, files: list[ExportFile], also: set[str]) -> set[str]:
        """Store what is new in some exports of columns, and return those that are to be read again by the next run."""
        if not files:
            return set()
        draft, dialects = self._draft, self._logs.dialects
        if not dialects:
            logged = draft.read("coverage").select("dialect").where("dialect is not null").distinct()
            dialects = {dialect for (dialect,) in logged.collect()} or also
        named = {file.name for file in files if not isinstance(file.place, Source)}
        listed: dict[tuple[str, Dialect], dict[Place, Relation]] = defaultdict(dict)
        unsettled = set(named)
        for name, place, entries, _ in files:
            own = place.dialect or self._beside_manifest.get(name)
            is_unclear = not own and len(dialects) > 1
            advice = "List this export under `catalogs` in the file for --conf, with its `dialect`."
            if is_unclear and not isinstance(place, Source):
                raise ConfigError(f"{place.label}: the logs are in several dialects. {advice}")
            if isinstance(place, Source) and (named or is_unclear):
                cause = (
                    "the run names its export of columns." if named else f"the logs are in several dialects. {advice}"
                )
                self._update.warnings += [f"{name} is passed over: {cause}"] * (name not in named)
                unsettled.add(name)
                continue
            dialect = dialect_named(own or next(iter(dialects), "ansi"))
            unsettled.update([] if own or dialects else [name])
            relations = listed[place.system or dialect.engine, dialect]
            with about(name):
                add_relations(relations, entries, dialect, place.database)
                if not relations:
                    raise InputError(NO_COLUMNS)
        rows = [row for key, relations in listed.items() for row in self._catalog_rows(*key, relations)]
        if rows:
            self._append_columns(frame_of(draft.spark, CatalogRow, rows), is_correction=bool(named))
            self.notes.append(f"Read the columns of {counted(len(rows), 'table')}.")
        return unsettled

    def _catalog_rows(self, system: str, dialect: Dialect, relations: dict[Place, Relation]) -> Iterator[CatalogRow]:
        described: dict[str, DeclaredLineage] = {}
        for place, relation in without_shards(relations, dialect).items():
            columns, *details = relation.lists
            origin = f"{FROM_CATALOG} {system} {asset_name(place.catalog, place.schema)}"
            lineage = described.setdefault(origin, DeclaredLineage(FROM_CATALOG, origin))
            lineage.descriptions += descriptions_of(place, relation, system)
            yield CatalogRow(*place, columns, None, Time(0), system, kind_of(relation.entry.table_type), *details)  # type: ignore[arg-type]
        self.described += described.values()

    def _append_columns(self, exported: DataFrame, *, is_correction: bool) -> None:
        """What is new is valid for the logs that come with it. With none, a correction is valid for all the past."""
        draft, logs = self._draft, self._draft.state.logs
        since = logs.watermark + 1 if logs and (self._logs.new_days or not is_correction) else None
        new = draft.materialize("news", _new_schemas(exported, draft.read("catalog"), since))
        if days := [day for (day,) in new.select(day_number("valid_from")).distinct().collect()]:
            draft.append("catalog", new.withColumn("mined_at", draft.mined_at))
            self._update.invalidate_from(None if None in days else min(days))


def _name(export: Export) -> str:
    return export.row.catalog or ", ".join(export.row.schemas) or export.row.system


def _note(name: str, export: Export) -> str:
    kinds = Counter(row.kind.replace("_", " ") for row in export.objects if row.kind != "dependency")
    held = ", ".join(counted(count, kind) for kind, count in kinds.items()) or "nothing"
    return f"The catalog of {name} on {date_of(export.row.exported_at // DAY)} has {held}."


def _new_schemas(exported: DataFrame, stored: DataFrame, since: int | None) -> DataFrame:
    """What an export adds to the stored ones. It is valid `since` a time; a database's first, for all the past."""
    place = F.concat_ws(".", *(F.coalesce(part, F.lit("")) for part in _TABLE)).alias("place")
    latest = stored.groupBy(place).agg(F.max_by(F.struct("columns", *_DETAILS), "mined_at").alias("known"))
    databases = stored.select(F.col("catalog").alias("database"), F.lit(True).alias("was_exported")).distinct()
    differences = (f"({name} is not null and not {name} <=> known.{name})" for name in ("columns", *_DETAILS))
    return (
        exported.select("*", place)
        .join(latest, "place", "left")
        .where(" or ".join(differences))
        .join(databases, F.col("catalog").eqNullSafe(F.col("database")), "left")
        .withColumn("valid_from", F.when(F.col("was_exported"), F.timestamp_micros(F.lit(since).cast("bigint"))))
    )
