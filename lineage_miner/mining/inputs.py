"""Opening files, tables and JDBC queries through Spark's own readers, wherever they are."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from itertools import groupby, islice
from operator import itemgetter
from typing import NamedTuple
from urllib.parse import unquote

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, DataFrameReader, SparkSession, Window
from pyspark.sql import functions as F
from pyspark.sql.types import ArrayType, MapType, StructType, TimestampType

from lineage_miner.config import Input
from lineage_miner.effects.dotted import backticked
from lineage_miner.errors import InputError
from lineage_miner.mining.python import Rows, map_rows, shuffle_partitions
from lineage_miner.sources.files import EVENTS, PARQUET_MAGIC, Files, about, fingerprint
from lineage_miner.sources.layouts import HEAD_BYTES, Layout
from lineage_miner.sources.lines import lines_of
from lineage_miner.sources.spark.logs import by_log, is_named_as_log
from lineage_miner.store.commits import no_glob

_LINES_PER_CHUNK = 2048


def _raw_lines(reader_result: DataFrame) -> DataFrame:
    return reader_result.select(
        F.col("_metadata.file_path").alias("file"),
        F.col("_metadata.file_block_start").alias("block"),
        F.col("_metadata.file_size").alias("size"),
        F.col("value").cast("binary").alias("bytes"),  # as binary, any encoding passes through unharmed
    )


def file_lines(spark: SparkSession, layout: Layout, paths: list[str]) -> DataFrame:
    """Lines of bytes. Unless its lines can be read apart, each file is whole and in order within one partition."""
    lines = _raw_lines(spark.read.text([no_glob(path) for path in paths], lineSep="\n"))
    if layout.splittable:
        return lines
    numbered = lines.withColumn("number", F.monotonically_increasing_id())
    # More partitions than files or cores, since files that hash alike share one.
    whole = numbered.repartition(4 * min(len(paths), shuffle_partitions(spark)) if len(paths) > 1 else 1, "file")
    return whole.sortWithinPartitions("file", "block", "number").withColumn("block", F.lit(0)).drop("number")


def texts(rows: Rows) -> Iterator[tuple[str, int, Iterator[str]]]:
    """Each file or block in a partition of `file_lines`: its name, a number for its first line, and its lines."""
    for (file, block, size), members in groupby(rows, itemgetter(0, 1, 2)):
        yield unquote(file).removeprefix("file:"), block + 1, lines_of(_chunks(map(itemgetter(3), members), size))


def _chunks(lines: Iterator[bytes], size: int) -> Iterator[bytes]:
    """The bytes again as they were, down to whether the file ends with a line feed."""
    total = -1
    while chunk := list(islice(lines, _LINES_PER_CHUNK)):
        joined = b"\n".join(chunk) + b"\n"
        total += len(joined)
        yield joined[:-1] if total == size else joined


class _Head(NamedTuple):
    file: str
    head: bytes


def _heads(rows: Rows) -> Iterator[_Head]:
    for (file, size), members in groupby(rows, itemgetter(0, 2)):
        head = b""
        for chunk in _chunks(map(itemgetter(3), members), size):
            if len(head := head + chunk) >= HEAD_BYTES:
                break
        yield _Head(unquote(file), head[:HEAD_BYTES])


def _is_delta(spark: SparkSession, path: str) -> bool:
    try:
        return bool(spark.read.format("binaryFile").load(f"{path.rstrip('/')}/_delta_log/*.json").inputFiles())
    except AnalysisException:
        return False


def _under(reader: DataFrameReader, path: str) -> DataFrame:
    try:
        return reader.option("recursiveFileLookup", "true").load(path)
    except AnalysisException:
        raise InputError(f"{path}: no such file or folder.") from None


def remote_stamps(spark: SparkSession, path: str) -> dict[str, int]:
    """As `local_stamps`, for places that only Spark can reach."""
    if _is_delta(spark, path):
        return {}
    files = _under(spark.read.format("binaryFile"), path).where("length > 0")
    rows = files.select("_metadata.file_path", "length", F.unix_millis("modificationTime")).collect()
    stamps = by_log({unquote(file): fingerprint(unquote(file), size, modified) for file, size, modified in rows})
    return {name: stamp for name, stamp in stamps.items() if stamp}


def files_of(frame: DataFrame) -> list[str]:
    """Spelt as `_metadata.file_path` has them, but not encoded."""
    return [unquote(file).replace(":///", ":/", 1) for file in frame.inputFiles()]


def remote_files(
    spark: SparkSession, path: str, layout_of: Callable[[bytes], Layout | None], only: list[str] | None = None
) -> Files:
    """The layouts of the files under a path, or of `only` some of them."""
    if only is None and _is_delta(spark, path):
        return {Layout("delta"): [path]}
    names = only or list(by_log(dict.fromkeys(files_of(_under(spark.read.format("binaryFile"), path)))))
    # The text reader cannot unpack event logs, so their names have to tell.
    logs, others = ([name for name in names if is_named_as_log(name) == is_log] for is_log in (True, False))
    files: Files = {EVENTS: logs} if logs else {}
    if logs and not others:
        return files
    reader = spark.read.format("text").option("lineSep", "\n")
    lines = _raw_lines(reader.load(list(map(no_glob, others))) if only or logs else _under(reader, path))
    for file, head in map_rows(lines.where(F.col("block") == 0), _heads, _Head).toLocalIterator():
        with about(file):
            if layout := Layout("parquet") if head.startswith(PARQUET_MAGIC) else layout_of(bytes(head)):
                files.setdefault(layout, []).append(file)
    if not files and not only:
        raise InputError(f"{path}: there is nothing to read here: no files, or only empty ones.")
    return files


def typed_rows(spark: SparkSession, place: Input, layout: Layout, paths: list[str]) -> tuple[DataFrame, Column, Column]:
    """A table with columns of its own types; and for each row, its file and its order there."""
    if layout.container == "parquet":
        frame = spark.read.option("mergeSchema", str(not layout.header)).parquet(*map(no_glob, paths))
        return frame, F.col("_metadata.file_path"), F.col("_metadata.row_index") + 1
    if layout.container == "delta":
        frame = spark.read.format("delta").load(paths[0])
    elif jdbc := place.jdbc:
        secret = {"password": os.environ[jdbc.password_env]} if jdbc.password_env else {}
        options = {"url": jdbc.url, "query": jdbc.query, "fetchsize": "10000", **secret, **jdbc.options}
        frame = spark.read.format("jdbc").options(**options, **({"user": jdbc.user} if jdbc.user else {})).load()
    else:
        frame = spark.read.table(place.label)
    return frame, F.lit(paths[0] if paths else place.label), F.monotonically_increasing_id() + 1


def as_text(frame: DataFrame, names: list[str]) -> Iterator[Column]:
    """Columns as strings. Instants become numbers, which no session's time zone can shift."""
    for name in names:
        column = F.col(backticked(name))
        kind = frame.schema[name].dataType
        if isinstance(kind, ArrayType | MapType | StructType):
            yield F.to_json(column)
        else:
            yield (F.unix_micros(column) if isinstance(kind, TimestampType) else column).cast("string")


def brought_together(frame: DataFrame, places: list[int]) -> DataFrame:
    """Rows that agree in some columns, in one partition and under one file. File and order are the first two."""
    if not places:
        return frame
    frame = frame.toDF("file", "order", *(f"c{place}" for place in range(2, len(frame.columns))))
    first_file = F.min("file").over(Window.partitionBy(*(f"c{place}" for place in places)))
    return frame.withColumn("file", first_file).sortWithinPartitions("file", "order")
