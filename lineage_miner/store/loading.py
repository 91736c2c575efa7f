"""One Delta version of one table, as a Spark DataFrame."""

from __future__ import annotations

import json
from pathlib import Path
from urllib.parse import unquote

from deltalake import DeltaTable, Schema
from deltalake.exceptions import DeltaError
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType

from lineage_miner.store.commits import no_glob


def is_on_this_machine(spark: SparkSession, path: str) -> bool:
    """Whether Spark runs here, and has made or found that folder where this process sees it."""
    return (spark.conf.get("spark.master", "") or "").startswith("local") and Path(path).is_dir()


def spark_struct(schema: Schema) -> StructType:
    return StructType.fromJson(json.loads(schema.to_json()))


def table_at(spark: SparkSession, path: str, version: int) -> DataFrame:
    is_here = is_on_this_machine(spark, f"{path}/_delta_log")
    rows = _as_parquet(spark, Path(path).absolute(), version) if is_here else None
    return spark.read.format("delta").option("versionAsOf", version).load(path) if rows is None else rows


def _as_parquet(spark: SparkSession, folder: Path, version: int) -> DataFrame | None:
    """Delta plans every scan with Spark jobs of its own, which on one machine cost more than a night's work."""
    try:
        table = DeltaTable(folder, version)
    except DeltaError:
        return None
    files = [folder / unquote(file) for file in table.get_add_actions().column("path").to_pylist()]
    if table.protocol().min_reader_version > 1 or not all(file.is_file() for file in files):
        return None
    schema = spark_struct(table.schema())
    if not files:
        return spark.createDataFrame([], schema).where("false")
    return spark.read.schema(schema).option("basePath", str(folder)).parquet(*(no_glob(str(file)) for file in files))
