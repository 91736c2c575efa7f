"""Collects through a Spark session: its catalogs' tables and views, and the histories of those that keep one."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from lineage_miner.assets.locations import cleaned, is_whole
from lineage_miner.assets.names import backticked, parts_of
from lineage_miner.collect import delta_history, lake
from lineage_miner.collect.catalog import Row, write_catalog
from lineage_miner.collect.folder import Collected, Folder
from lineage_miner.collect.histories import SPARK, Histories, History, of_snapshot, with_schema
from lineage_miner.collect.lake_folders import Format, LakeFolder, TableFolder, location_of
from lineage_miner.config import is_local
from lineage_miner.core.errors import InputError
from lineage_miner.core.model import Time
from lineage_miner.sources.files import local_path
from lineage_miner.store.tables import CommitRow

_DETAILS = re.compile("# Detailed (?:Table|View) Information")
_FORMATS: dict[str, Format] = {"delta": "delta", "iceberg": "iceberg", "hudi": "hudi"}
_CHANGES_ROWS = re.compile(r"WRITE|MERGE|UPDATE|DELETE|TRUNCATE|RESTORE|CLONE|COPY|AS SELECT|^REPLACE TABLE")
_CHANGES_DEFINITION = re.compile(r"CREATE|REPLACE|COLUMN|CONSTRAINT|TBLPROPERTIES|RESTORE|CLONE")
_MEND = "Let this login read it, or mend or drop it if it is broken."


class _Table(NamedTuple):
    name: str
    """In full, and quoted."""
    format: Format
    path: str


def collect_catalogs(spark: SparkSession, output: str | Path, catalogs: Sequence[str] = ()) -> Collected:
    """Write an export of each catalog, by default the current one, and what is new in its tables' histories."""
    folder = Folder(Path(output).expanduser())
    for catalog in catalogs or [spark.catalog.currentCatalog()]:
        tables: list[_Table] = []
        rows = list(_catalog_rows(spark, catalog, tables))
        if len(rows) == 1:  # an export of it would say that all its tables are dropped
            raise InputError(f"The catalog {catalog} has no table. Check its name, and the session's metastore.")
        write_catalog(folder, SPARK, "", catalog, ({"table_catalog": catalog, **row} for row in rows))
        histories, listed = Histories(folder, f"spark {catalog}"), folder.collected.found["table"]
        for table in tables:
            # Some catalogs name each folder by an id, which the name of a dataset leaves out.
            location = location_of(table.path) if is_whole(table.path) else ".".join(parts_of(table.name)).lower()
            histories.add(location, table.format, _history(spark, table, location, histories.known))
        histories.write()
        folder.collected.found["table"] = listed
    return folder.collected


def _catalog_rows(spark: SparkSession, catalog: str, tables: list[_Table]) -> Iterator[Row]:
    """The rows of a catalog's export. Its tables with a history are added to `tables`."""
    yield {"object_type": "database"}
    try:
        schemas = [parts_of(name)[-1] for (name,) in spark.sql(f"SHOW SCHEMAS IN {backticked(catalog)}").collect()]
    except Exception as error:  # a catalog's own errors come through Py4J
        raise InputError(f"The catalog {catalog} cannot be listed ({type(error).__name__}). Check its name.") from None
    for schema in schemas:
        try:
            names = _relations_in(spark, backticked(catalog, schema))
        except Exception:
            names = []
            yield {"object_type": "missing", "object_name": f"the tables of {schema}", "comment": _MEND}
        for name in names:
            try:
                rows = _relation_rows(spark, (catalog, schema, name), tables)
            except Exception:
                rows = [{"object_type": "missing", "object_name": f"{schema}.{name}", "comment": _MEND}]
            yield from ({"table_schema": schema, "table_name": name, **row} for row in rows)


def _relations_in(spark: SparkSession, schema: str) -> list[str]:
    found = spark.sql(f"SHOW TABLES IN {schema}").collect()
    with suppress(Exception):  # not every catalog has views, and only some list them among the tables
        found += spark.sql(f"SHOW VIEWS IN {schema}").collect()
    return sorted({name for _, name, is_temporary, *_ in found if not is_temporary})


def _relation_rows(spark: SparkSession, parts: tuple[str, str, str], tables: list[_Table]) -> list[Row]:
    name = backticked(*parts)
    described = spark.sql(f"DESCRIBE TABLE EXTENDED {name}").collect()
    start = next(place for place, row in enumerate(described) if _DETAILS.match(row[0]))
    details, fields = {row[0]: row[1] for row in described[start:]}, spark.table(name).schema.fields
    is_view = details.get("Type") == "VIEW" or "View" in described[start][0]
    own: dict[str, Any] = {key.lower(): details.get(key) for key in ("Owner", "Comment")}
    if is_view:
        own["definition"] = _view(spark, parts, [field.name for field in fields], details)
    elif path := details.get("Location"):
        own["location"] = cleaned(path) if is_whole(path) else None
        if format_ := _FORMATS.get(str(details.get("Provider")).lower()):
            tables.append(_Table(name, format_, path))
    columns: list[Row] = [
        {"object_type": "column", "column_name": field.name, "ordinal_position": position}
        | {"data_type": field.dataType.simpleString(), "is_nullable": "YES" if field.nullable else "NO"}
        | {"comment": field.metadata.get("comment")}
        for position, field in enumerate(fields, 1)
    ]
    return [{"object_type": "view" if is_view else "table", **own}, *columns]


def _view(spark: SparkSession, parts: tuple[str, str, str], columns: list[str], details: dict[str, str]) -> str:
    """The statements that would make a view. Its names resolve where its maker stood, which may be another schema."""
    name, place = backticked(*parts), details.get("View Catalog and Namespace") or backticked(*parts[:2])
    if query := details.get("View Text"):
        return f"USE {place}; CREATE OR REPLACE VIEW {name} ({', '.join(map(backticked, columns))}) AS {query}"
    return f"USE {place}; {spark.sql(f'SHOW CREATE TABLE {name}').collect()[0][0]}"


def _history(spark: SparkSession, table: _Table, location: str, known: dict[str, CommitRow]) -> History | None:
    """From the table's own files where the driver has them. Only the session may have the keys to any others."""
    if table.format == "hudi":
        return lake.OF_HUDI
    if is_local(table.path) and local_path(table.path).is_dir() and location == location_of(table.path):
        read = lake.read(LakeFolder(table.path), known, TableFolder("", table.format))
        if read is None or not read.problem:
            return read
    try:
        return queried_history(
            spark, table.name, CommitRow(location, table.format, "commit", Time(0)), known.get(location)
        )
    except Exception as error:
        return History([], problem=f"Spark cannot read it ({type(error).__name__})")


def queried_history(spark: SparkSession, name: str, blank: CommitRow, known: CommitRow | None) -> History | None:
    """A history as SQL shows it: with the current definition only, and with no generated columns."""
    rows = sorted((_delta_commits if blank.format == "delta" else _snapshots)(spark, name, blank), key=lambda it: it.at)
    if not rows or (known and known.mark == str(rows[-1].at)):
        return None
    new = [row for row in rows if not (known and known.mark and known.mark.isdecimal()) or row.at > int(known.mark)]
    new = new or rows  # it was made again from older files
    schema = spark.table(name).schema
    changes = [place for place, row in enumerate(new) if _CHANGES_DEFINITION.search(row.operation or "")]
    for place in {*changes[-1:], *(place for place, row in enumerate(new) if row.source)} or {0}:
        if blank.format == "delta":
            [detail] = spark.sql(f"DESCRIBE DETAIL {name}").collect()
            said = delta_history.Metadata(json.dumps(schema.jsonValue()), detail.partitionColumns, detail.properties)
            new[place] = delta_history.with_metadata(new[place], said)
        else:
            fields = [(field.name, field.dataType.simpleString(), field.nullable) for field in schema]
            new[place] = with_schema(new[place], fields, ())
    return History(new, rows[0].version, rows[-1].version, str(rows[-1].at))


def _delta_commits(spark: SparkSession, name: str, blank: CommitRow) -> Iterator[CommitRow]:
    for row in spark.sql(f"DESCRIBE HISTORY {name}").withColumn("timestamp", F.unix_millis("timestamp")).collect():
        changes_rows = bool(_CHANGES_ROWS.search(row.operation or "WRITE"))
        commit = delta_history.of_commit_info(
            blank._replace(version=row.version), row.asDict(), changes_rows=changes_rows
        )
        is_idle = commit.action == "add" and commit.rows_written == 0 and not commit.rows_deleted
        yield commit._replace(action=None) if is_idle else commit


def _snapshots(spark: SparkSession, name: str, blank: CommitRow) -> Iterator[CommitRow]:
    snapshots = spark.table(f"{name}.snapshots")
    for at, id_, operation, summary in snapshots.select(
        F.unix_micros("committed_at"), "snapshot_id", "operation", "summary"
    ).collect():
        yield of_snapshot(blank._replace(at=at, version=id_), operation, summary or {})
