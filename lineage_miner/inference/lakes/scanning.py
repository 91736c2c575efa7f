"""Lists and scans many tables through Spark."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial, reduce
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession, types
from pyspark.sql import functions as F

from lineage_miner.assets.names import backticked
from lineage_miner.collect.lake_folders import DELTA_LOG
from lineage_miner.config import Input
from lineage_miner.core.errors import InputError
from lineage_miner.inference.lakes.tables import File, Flaw, Table, tables_in, version_of
from lineage_miner.inference.lakes.tasks import Scan, regrouped, sniffed, untyped, with_decimal_points
from lineage_miner.inference.match.search import Message
from lineage_miner.inference.messages import mapped, pairs_in
from lineage_miner.inference.settings import Lake
from lineage_miner.inference.sketches.builder import MOST_COLUMNS
from lineage_miner.mining.ingest.inputs import typed_rows
from lineage_miner.sources.detect import Layout
from lineage_miner.store.delta_tables import no_glob

SMALL_FILE_BYTES = 16_000_000
"""Larger files go through Spark's readers, which split them."""
_PLANS_PER_JOB = 16
_PLAIN_TYPES = (types.NumericType, types.StringType, types.BinaryType, types.BooleanType, types.DateType)
_TIME_TYPES = (types.TimestampType, types.TimestampNTZType)
_NESTED_TYPES = (types.ArrayType, types.MapType, types.StructType)
_CAUSE = re.compile(r"\[([A-Z_]{6,}(?:\.[A-Z_]+)?)\]|\b(\w+(?:SQLException|NotFoundException|DeniedException))")


def _is_small(table: Table) -> bool:
    return table.format in ("parquet", "csv") and all(file.size <= SMALL_FILE_BYTES for file in table.files)


def jobs_for(tables: list[Table]) -> list[list[Table]]:
    """The tables of each Spark job: one for all that have only small files, and a few others to each of the rest."""
    small, others = [t for t in tables if _is_small(t)], [t for t in tables if not _is_small(t)]
    jobs = [small, *(others[start : start + _PLANS_PER_JOB] for start in range(0, len(others), _PLANS_PER_JOB))]
    return [job for job in jobs if job]


def pieces(spark: SparkSession, tables: list[Table], scan: Scan, most_rows: int) -> DataFrame:
    if _is_small(tables[0]):
        return _pieces_of_files(spark, tables, scan)
    frames = (mapped(_rows(spark, table, most_rows), partial(_piece_of_rows, scan, table)) for table in tables)
    return reduce(lambda first, second: first.union(second), frames)


def _pieces_of_files(spark: SparkSession, tables: list[Table], scan: Scan) -> DataFrame:
    owners = {_bare(file.path): (table, file.path) for table in tables for file in table.files}

    def read(batches: Iterable[Any]) -> Iterator[Message]:
        for path, content in pairs_in(batches):
            table, listed = owners[_bare(path)]
            yield Message(table.name, scan.piece_of_file(table, listed, content))

    files = spark.read.format("binaryFile").load([no_glob(_uri(path)) for _, path in owners.values()])
    return mapped(files.select("path", "content"), read)


def _bare(path: str) -> str:
    return os.path.normpath(path.removeprefix("file:"))


def _uri(path: str) -> str:
    return f"file:{path}" if path.startswith("/") else path


def _piece_of_rows(scan: Scan, table: Table, batches: Iterable[Any]) -> Iterator[Message]:
    def as_csv(batch: Any) -> Any:
        columns = [with_decimal_points(column.cast(pa.string())) for column in batch.columns]
        return pa.record_batch(columns, schema=pa.schema(map(untyped, batch.schema.names)))

    joined = regrouped(batches)
    yield Message(table.name, scan.piece(map(as_csv, joined) if table.format == "csv" else joined))


def _rows(spark: SparkSession, table: Table, most_rows: int) -> DataFrame:
    frame = _OPENERS.get(table.format, _opened)(spark, table)
    fields = [field for field in frame.schema.fields if not field.name.startswith("__index_level_")]
    # Beyond the limit a column only needs to be counted.
    frame = frame.select(*(_for_arrow(field, n < MOST_COLUMNS).alias(field.name) for n, field in enumerate(fields)))
    is_surely_small = table.size < most_rows  # in bytes; a limit would bring all rows into one task
    return frame if table.format in _OPENERS or is_surely_small else frame.limit(most_rows)


def _for_arrow(field: types.StructField, is_read: bool) -> Column:
    column = F.col(backticked(field.name))
    if not is_read:
        return F.lit(None).cast("boolean")
    if isinstance(field.dataType, _NESTED_TYPES):
        return F.to_json(column)
    return column if isinstance(field.dataType, _PLAIN_TYPES + _TIME_TYPES) else column.cast("string")


def _opened(spark: SparkSession, table: Table) -> DataFrame:
    place = Input(table.lake.path, table.lake.table, table.lake.jdbc)
    return typed_rows(spark, place, Layout("delta" if table.format == "delta" else "table"), [_uri(table.place)])[0]


def _reader(spark: SparkSession, table: Table) -> tuple[Any, list[str]]:
    is_partitioned = "=" in table.files[0].path.removeprefix(table.place)
    reader = spark.read.options(**{"basePath": _uri(table.place)} if is_partitioned else {})
    return reader, [no_glob(_uri(file.path)) for file in table.files]


def _parquet(spark: SparkSession, table: Table) -> DataFrame:
    reader, paths = _reader(spark, table)
    frame: DataFrame = reader.parquet(*paths, mergeSchema=True)
    # Spark takes pandas' nanosecond times for numbers, so only the file can tell which they are.
    first = _bare(table.files[0].path)
    fields = pq.read_schema(first) if first.startswith("/") else ()
    times = {field.name for field in fields if pa.types.is_timestamp(field.type)}
    nanoseconds = [name for name, kind in frame.dtypes if kind == "bigint" and name in times]
    return frame.withColumns({name: F.expr(f"timestamp_micros({backticked(name)} div 1000)") for name in nanoseconds})


def _csv(spark: SparkSession, table: Table) -> DataFrame:
    reader, paths = _reader(spark, table)
    style = sniffed([f"{row.value}\n" for row in spark.read.text(paths[0]).head(60)])
    if style.title_lines:
        raise ValueError("[TITLE_ABOVE_THE_HEADER]")
    frame: DataFrame = reader.csv(paths, header=True, sep=style.delimiter, escape='"', multiLine=True)
    return frame


_OPENERS: dict[str, Callable[[SparkSession, Table], DataFrame]] = {"parquet": _parquet, "csv": _csv}


def flaw_of(error: Exception) -> Flaw:
    """The flaw for a failed scan. It has only the kind of error, since its text may quote a value or a password."""
    found = _CAUSE.search(str(error))
    cause = "no JDBC driver" if "suitable driver" in str(error) else found and (found[1] or found[2])
    return Flaw("unreadable", f"Spark cannot read it: {cause or type(error).__name__}")


def listed_by_spark(spark: SparkSession, lake: Lake) -> list[Table]:
    if lake.path:
        return _in_folder(spark, lake, lake.path.rstrip("/"))
    table = Table(lake.name or lake.label, lake, "jdbc" if lake.jdbc else "table", lake.label)
    if lake.table:
        with suppress(Exception):  # a table that cannot be opened becomes a gap when it is scanned
            return [_with_version(spark, table)]
    return [table]


def _files(frame: DataFrame) -> list[File]:
    return [File(*row) for row in frame.select("path", "length", F.unix_micros("modificationTime")).collect()]


def _in_folder(spark: SparkSession, lake: Lake, root: str) -> list[Table]:
    try:
        files = _files(spark.read.format("binaryFile").load(no_glob(root), recursiveFileLookup="true"))
    except AnalysisException:
        raise InputError(f"{root}: no such folder.") from None
    with suppress(AnalysisException):
        files += _files(spark.read.format("binaryFile").load(f"{no_glob(root)}/*/{DELTA_LOG}/*.json"))
    tail = root.rpartition(":")[2].lstrip("/")  # Spark gives paths in full, however the root was written
    full = files[0].path[: files[0].path.find(f"{tail}/") + len(tail)] if files else root
    return tables_in(lake, full, files)


def _with_version(spark: SparkSession, table: Table) -> Table:
    """The table with a version that changes when its files do."""
    paths = [no_glob(unquote(path)) for path in spark.read.table(table.place).inputFiles()]
    if not paths:
        return table
    files = _files(spark.read.format("binaryFile").load(paths))
    version = version_of(files)
    with suppress(Exception):  # Delta can delete rows and leave its files alone
        version += f" {spark.sql(f'DESCRIBE HISTORY {table.place} LIMIT 1').collect()[0].version}"
    return replace(table, files=tuple(files), version=version, born=min(file.modified for file in files))
