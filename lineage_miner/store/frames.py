"""The store's rows as Spark DataFrames and as Arrow tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import to_arrow_schema

from lineage_miner.core.model import DAY, HOUR
from lineage_miner.store.schemas import arrow_schema, spark_schema, spark_types
from lineage_miner.store.state import date_of

_SPEAKS_ARROW = hasattr(DataFrame, "toArrow")
"""Spark 3.5 has no public way to pass Arrow tables to or from the driver."""


def from_arrow(spark: SparkSession, table: Any, schema: str) -> DataFrame:
    return spark.createDataFrame(table if _SPEAKS_ARROW else table.to_pylist(), schema)


def to_arrow(frame: DataFrame) -> Any:
    if _SPEAKS_ARROW:
        return frame.toArrow()

    # `collect` would give times in the driver's zone, where an hour a year is ambiguous.
    def packed(batches: Iterable[Any]) -> Iterator[Any]:
        for batch in batches:
            with pa.ipc.new_stream(sink := pa.BufferOutputStream(), batch.schema) as stream:
                stream.write(batch)
            yield pa.record_batch({"stream": [sink.getvalue().to_pybytes()]})

    parts = [
        pa.ipc.open_stream(bytes(part)).read_all() for (part,) in frame.mapInArrow(packed, "stream binary").collect()
    ]
    return pa.concat_tables(parts) if parts else pa.Table.from_batches([], to_arrow_schema(frame.schema))


def as_rows_of(row: type, frame: DataFrame) -> DataFrame:
    """Exactly the columns of a row type. Those that the frame lacks are null."""
    present = set(frame.columns)
    casts = (
        f"cast({f'`{name}`' if name in present else 'null'} as {kind}) as `{name}`"
        for name, kind in spark_types(row).items()
    )
    return frame.selectExpr(*casts)


def as_batch(rows: list[tuple[Any, ...]], row: type) -> Any:
    schema = arrow_schema(row)
    columns = zip(*rows, strict=True) if rows else [()] * len(schema)
    return pa.record_batch(list(map(_as_array, columns, schema.types)), schema=schema)


def _as_array(values: tuple[Any, ...], kind: Any) -> Any:
    """The values as Arrow. Many columns have one throughout, which is far quicker to see than to convert."""
    if values and values[0] is values[-1] and values.count(values[0]) == len(values):
        return pa.nulls(len(values), kind) if values[0] is None else pa.repeat(pa.scalar(values[0], kind), len(values))
    return pa.array(values, kind)


def frame_of(spark: SparkSession, row: type, rows: Iterable[tuple[Any, ...]] = ()) -> DataFrame:
    if not (listed := list(rows)):
        return as_rows_of(row, spark.range(0).drop("id").where("false"))
    return from_arrow(spark, pa.Table.from_batches([as_batch(listed, row)]), spark_schema(row)).coalesce(1)


def day_number(time: Column | str) -> Column:
    """The day of a timestamp in UTC, whatever the session's time zone."""
    return F.floor(F.unix_micros(time) / DAY).cast("int")


def day_literal(day: int) -> str:
    return f"DATE'{date_of(day)}'"


def between_days(first: int, last: int) -> str:
    """A condition on `day`, with both ends included. Rows with no day meet it too."""
    return f"(day between {day_literal(first)} and {day_literal(last)} or day is null)"


def from_day(day: int | None) -> str:
    """A condition on `day`. Rows with no day belong to every run."""
    return "true" if day is None else f"(day >= {day_literal(day)} or day is null)"


def hour_bit() -> Column:
    """The bit of `hours` for a statement's time."""
    return F.expr(f"shiftleft(1L, int(pmod(at, {DAY}) div {HOUR}))")
