"""What a run adds to the store before anything is derived: new shapes, new statements and catalog exports."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pyspark.sql import Column, DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from lineage_miner.config import Input
from lineage_miner.dialects import DIALECTS, Dialect
from lineage_miner.effects.actions import decode
from lineage_miner.errors import InputError
from lineage_miner.mining.inputs import as_text, file_lines, texts, typed_rows
from lineage_miner.mining.python import Buckets, Rows, map_rows, one_of
from lineage_miner.model import Outcome
from lineage_miner.replay.traits import ROLES, traits_of
from lineage_miner.sources.catalogs import ExportedColumn, catalog_places, exported_columns
from lineage_miner.sources.files import about
from lineage_miner.sources.layouts import Layout
from lineage_miner.sources.tables import Row
from lineage_miner.sql.sandbox import SANDBOX, analyser_version
from lineage_miner.store.rows import ShapeRow

MICROSECONDS_PER_DAY = 86_400_000_000
_STATEMENTS_PER_SHAPE = 50  # what one shape costs to analyse, in statements replayed


def finality() -> Column:
    """Of two records of one statement, the one with the greater finality stands."""
    return (
        F.when(F.col("outcome") == Outcome.FAILED.value, 2).when(F.col("outcome") == Outcome.LOST.value, 0).otherwise(1)
    )


def new_statements(incoming: DataFrame, stored: DataFrame, mined_at: Column) -> DataFrame:
    """One row for each statement that the store lacks, however many copies of it came in."""
    statements = incoming.where(F.col("rule").isNull()).drop("shape").repartition("key")
    # Equal records in one file are separate executions, unless an id says otherwise. Across files they are copies.
    nth = F.row_number().over(Window.partitionBy("key", "file").orderBy("order"))
    statements = statements.withColumn("nth", F.when(F.col("key_is_unique"), 1).otherwise(nth))
    # The same order for every statement, so that a connection's statements all come from one format of the log.
    best_first = [
        finality().desc(),
        F.col("connection").contains(".").desc(),
        F.desc("client"),
        F.asc("order"),
        F.asc("file"),
    ]
    copy = F.row_number().over(Window.partitionBy("key", "nth").orderBy(*best_first))
    day = F.floor(F.unix_micros("at") / MICROSECONDS_PER_DAY).cast("int")
    once = (
        statements.withColumn("copy", copy)
        .where(F.col("copy") == 1)
        .withColumns(
            {
                "statement_id": F.concat_ws("-", "key", F.when(F.col("nth") > 1, F.col("nth"))),
                "day": F.date_from_unix_date(day),
                "mined_at": mined_at,
            }
        )
    )
    # One that was stored before its failure reached the log, or without its text, comes in again.
    known = stored.select(F.col("statement_id").alias("known"), finality().alias("known_finality"))
    is_known = (F.col("statement_id") == F.col("known")) & (F.col("known_finality") >= finality())
    return once.join(known, is_known, "left_anti")


def unanalysed_shapes(incoming: DataFrame, stored: DataFrame) -> DataFrame:
    """Shapes never seen before, and stored ones that this analyser has not seen."""
    is_current = F.col("analyser") == analyser_version()
    seen = incoming.where(F.col("shape").isNotNull()).select("shape_id", "dialect", F.col("shape").alias("text"))
    wanted = seen.unionByName(stored.where(~is_current).select("shape_id", "dialect", "text"))
    return wanted.join(stored.where(is_current), "shape_id", "left_anti").dropDuplicates(["shape_id"])


def analysed(shapes: DataFrame, count: int) -> DataFrame:
    partitions = len(Buckets.for_rows(shapes.sparkSession, count * _STATEMENTS_PER_SHAPE).labels)
    rows = shapes.select("shape_id", "dialect", "text", F.lit(analyser_version()))
    return map_rows(rows.repartition(partitions), _analyse, ShapeRow)


def _analyse(rows: Rows) -> Iterator[ShapeRow]:
    for shape_id, dialect, text, analyser in rows:
        effects = SANDBOX.analyse(text, DIALECTS[dialect])
        traits = traits_of(decode(effects))
        yield ShapeRow(shape_id, dialect, text, analyser, effects.decode(), ROLES.index(traits.role), *traits[1:])


class _Refusal(NamedTuple):
    message: str


class CatalogOutput(NamedTuple):
    column: ExportedColumn
    refusal: _Refusal


def read_catalog(spark: SparkSession, place: Input, layout: Layout, paths: list[str], dialect: Dialect) -> DataFrame:
    name = dialect.name

    def columns(file: str, rows: Iterator[Row]) -> Iterator[tuple[object, ...]]:
        wrap = one_of(CatalogOutput)
        try:
            with about(file):
                yield from map(wrap, exported_columns(rows, DIALECTS[name], place.database))
        except InputError as error:
            yield wrap(_Refusal(str(error)))

    if layout.is_text:
        lines = file_lines(spark, layout, paths)
        return map_rows(
            lines,
            lambda rows: (c for f, n, text in texts(rows) for c in columns(f, layout.rows(text, n))),
            CatalogOutput,
        )
    frame, _, order = typed_rows(spark, place, layout, paths)
    with about(place.label):
        header = tuple(frame.columns[index] for index in catalog_places(frame.columns) if index is not None)
    frame = frame.select(order, *as_text(frame, list(header)))
    return map_rows(
        frame, lambda rows: columns(place.label, (Row(r[0], header, list(r[1:])) for r in rows)), CatalogOutput
    )


def catalog_tables(columns: DataFrame, mined_at: Column) -> DataFrame:
    in_order = F.array_distinct(F.sort_array(F.collect_set(F.struct("position", "column")))["column"])
    return columns.groupBy("catalog", "schema", "table").agg(in_order.alias("columns"), mined_at.alias("mined_at"))


def latest_catalog(stored: DataFrame) -> DataFrame:
    """Each table as the last export that held it showed it."""
    return stored.groupBy("catalog", "schema", "table").agg(
        F.max(F.struct("mined_at", "columns"))["columns"].alias("columns")
    )
