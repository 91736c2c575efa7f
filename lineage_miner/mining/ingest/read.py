"""Passes each kind of log through Spark to its reader, and on to the normalizer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby, pairwise
from operator import itemgetter
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import DataFrame, SparkSession

from lineage_miner.attribution import Rule
from lineage_miner.config import Source
from lineage_miner.core.errors import InputError
from lineage_miner.core.secret_key import Key
from lineage_miner.mining.ingest.inputs import as_text, brought_together, typed_rows
from lineage_miner.mining.ingest.normalize import (
    EXPORT,
    FATAL,
    HOSTED_LOG,
    SERVER_LOG,
    WARNING,
    Normalizer,
    StagedStatement,
)
from lineage_miner.mining.ingest.streams import Contents, map_files
from lineage_miner.mining.spark.arrow_udf import Batches, batches_of, map_batches, tuples
from lineage_miner.sources.archives import Content
from lineage_miner.sources.detect import CATALOG, Layout, NoLogError, check_sample, log_layout, results_in
from lineage_miner.sources.files import about
from lineage_miner.sources.formats import Row
from lineage_miner.sources.postgres.formats import HOSTED
from lineage_miner.sources.records import NextFile, Record, SetAside, in_batches, unreadable
from lineage_miner.sources.registry import SERVER_LOGS, table_format
from lineage_miner.sources.spark.logs import is_log
from lineage_miner.sources.times import in_true_order
from lineage_miner.sources.vectorized import read_columns

_SAMPLE_ROWS = 50


def read_logs(
    spark: SparkSession, source: Source, layout: Layout, paths: list[str], rules: tuple[Rule, ...], key: Key
) -> DataFrame:
    """Rows of `StagedStatement` for some files of one layout, or for a table."""
    normalizer_for = partial(Normalizer, rules, source.system, key)

    def read_files(contents: Contents) -> Batches:
        notes: list[StagedStatement] = []
        for are_plans, members in groupby(contents, lambda member: is_log(member[0].head)):
            results = (each for member in members for each in _results(*member, layout, source, notes))
            yield from normalizer_for(may_be_cut=not are_plans).rows(source.label, in_batches(results))
        yield from batches_of(notes, StagedStatement)

    if not layout.is_typed:
        return map_files(spark, layout, paths, read_files, StagedStatement)

    frame, file, order = typed_rows(spark, source, layout, paths)
    with about(paths[0] if paths else source.label):
        table = table_format(frame.columns, source)
        header = tuple(table.columns(frame.columns, source))
        frame = frame.select(file, order, *as_text(frame, list(header)))
        sample = [Row(row[1], header, list(row[2:])) for row in frame.head(_SAMPLE_ROWS)]
        layout = layout.holding(table, sample, source)
        check_sample(table.read(sample, source, layout.clock(source)))
    frame = brought_together(frame, [2 + header.index(name) for name in table.together(header)])

    def read_table(batches: Batches) -> Batches:
        normalizer, clock = normalizer_for(may_be_cut=False), layout.clock(source)
        for name, members in groupby(_by_file(batches), itemgetter(0)):
            pieces = (piece for _, piece in members)
            if table.export:
                results = read_columns(table.export, header, (piece.columns for piece in pieces), source, clock)
            else:
                rows = (Row(line, header, values) for line, *values in tuples(pieces))
                results = in_batches(in_true_order(table.read(rows, source, clock), source))
            file = unquote(name.removeprefix("file:")) if layout.container == "parquet" else name
            yield from normalizer.rows(file, results)

    return map_batches(frame, read_table, StagedStatement)


def _results(
    content: Content, first_line: int, layout: Layout, source: Source, notes: list[StagedStatement]
) -> Iterator[Record | SetAside | NextFile]:
    """The records of a file. What is learnt of the file as a whole goes into the notes."""
    name = content.name
    yield NextFile(name)
    try:
        found, lines = (layout, None) if layout.format else log_layout(content, source)
        if found == CATALOG:
            notes.append(StagedStatement(name, EXPORT, 0))
        elif found:
            yield from results_in(content, found, source, first_line, lines)
            if found.format in SERVER_LOGS and not source.system:
                notes.append(StagedStatement(name, HOSTED_LOG if found.format == HOSTED.name else SERVER_LOG, 0))
        if content.has_lost_bytes:
            notes.append(StagedStatement(name, WARNING, 0, gap_detail=f"is read only in part: {content.damage}."))
    except InputError as error:
        if not isinstance(error, NoLogError) or name == source.path:
            notes.append(StagedStatement(name, FATAL, gap_detail=str(error)))
        elif error.may_be_one:
            notes.append(StagedStatement(name, WARNING, 0, gap_detail=f"cannot be read, and is a gap: {error}"))
            yield unreadable(name, 1, f"none of the file can be read: {str(error).removesuffix('.')}")
        else:
            notes.append(StagedStatement(name, WARNING, 0, gap_detail=f"is passed over: {error}"))


def _by_file(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[str, pa.RecordBatch]]:
    for batch in batches:
        files, rest = pc.run_end_encode(batch.column(0)), list(map(_valid, batch.columns[1:]))
        for file, (start, end) in zip(
            files.values.to_pylist(), pairwise([0, *files.run_ends.to_pylist()]), strict=True
        ):
            yield file, pa.record_batch(rest, batch.schema.names[1:]).slice(start, end - start)


def _valid(column: pa.Array) -> pa.Array:
    """The column as valid UTF-8. Spark passes on whatever bytes a table holds as text."""
    try:
        column.validate(full=True)
    except pa.ArrowInvalid:
        cells = column.cast(pa.binary()).to_pylist()
        return pa.array([cell and cell.decode(errors="replace") for cell in cells], pa.string())
    return column.cast(pa.string()) if pa.types.is_large_string(column.type) else column
