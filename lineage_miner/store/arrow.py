"""Arrow tables between the driver and Spark. Spark 3.5 has no public way for either direction."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import to_arrow_schema

_SPEAKS_ARROW = hasattr(DataFrame, "toArrow")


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
