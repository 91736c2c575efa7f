"""Writing the store through Spark. Readers see nothing of a run until its `versions` row is there."""

from __future__ import annotations

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lineage_miner.errors import StoreError
from lineage_miner.store.rows import STORE_FORMAT, TABLES, WORK_FOLDER
from lineage_miner.store.schemas import spark_types

_PROPERTIES = {
    "delta.logRetentionDuration": "interval 400 days",
    "delta.deletedFileRetentionDuration": "interval 400 days",
    "delta.enableDeletionVectors": "false",  # keeps the tables readable by every Delta reader
}
_PARALLEL_WRITES = 6


@dataclass(frozen=True)
class Totals:
    statements: int
    statements_with_gaps: int


class StoreWriter:
    def __init__(self, spark: SparkSession, location: str) -> None:
        self.spark = spark
        self._location = location.rstrip("/")
        self._existing = {"versions": self._exists("versions")}
        last = self.read("versions").orderBy(F.desc("version")).first() if self._existing["versions"] else None
        if last and last.store_format > STORE_FORMAT:
            raise StoreError(f"{location} has store format {last.store_format}. Upgrade lineage-miner to write to it.")
        self.version: int = last.version + 1 if last else 1
        """The version that this run will publish."""

    def _path(self, table: str) -> str:
        return f"{self._location}/{table}"

    def _exists(self, table: str) -> bool:
        try:
            return bool(self.spark.read.format("delta").load(self._path(table)).columns)
        except AnalysisException as error:
            if any(sign in str(error) for sign in ("PATH_NOT_FOUND", "DOES_NOT_EXIST", "NOT_FOUND", "MISSING_DELTA")):
                return False
            raise

    def has(self, table: str) -> bool:
        if table not in self._existing:
            self._existing[table] = self._exists(table)
        return self._existing[table]

    def read(self, table: str) -> DataFrame:
        """A table as it stands, with whatever an interrupted run left in it."""
        if self.has(table):
            return self.spark.read.format("delta").load(self._path(table))
        columns = [F.lit(None).cast(kind).alias(name) for name, kind in spark_types(TABLES[table]).items()]
        return self.spark.range(0).select(*columns).where(F.lit(False))

    def _write(self, table: str, rows: DataFrame, mode: str) -> None:
        columns = [F.col(name).cast(kind) for name, kind in spark_types(TABLES[table]).items()]
        writer = rows.select(*columns).write.format("delta").mode(mode).options(**_PROPERTIES)
        writer = writer.partitionBy("day") if table == "statements" else writer
        writer.option("userMetadata", f"lineage-miner version {self.version}").save(self._path(table))
        self._existing[table] = True

    def append(self, table: str, rows: DataFrame) -> None:
        self._write(table, rows, "append")

    def replace(self, tables: dict[str, DataFrame]) -> None:
        # A commit is mostly waiting, so several go side by side.
        with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
            list(pool.map(lambda table: self._write(table, tables[table], "overwrite"), tables))

    def _delta_version(self, table: str) -> int:
        path = self._path(table).replace("`", "``")
        [commit] = self.spark.sql(f"DESCRIBE HISTORY delta.`{path}` LIMIT 1").collect()
        return int(commit.version)

    def publish(self, analyser: str, summary: dict[str, object], totals: Totals) -> None:
        tables = [table for table in TABLES if table != "versions" and self.has(table)]
        with ThreadPoolExecutor(_PARALLEL_WRITES) as pool:
            pinned = dict(zip(tables, pool.map(self._delta_version, tables), strict=True))
        row = {
            "version": F.lit(self.version),
            "published_at": F.timestamp_micros(F.lit(time.time_ns() // 1000)),
            "store_format": F.lit(STORE_FORMAT),
            "analyser": F.lit(analyser),
            "table_versions": F.lit(json.dumps(pinned)),
            "summary": F.lit(json.dumps(summary)),
            "statements": F.lit(totals.statements),
            "statements_with_gaps": F.lit(totals.statements_with_gaps),
        }
        self.append("versions", self.spark.range(0, 1, 1, 1).withColumns(row))

    def keep(self, name: str, rows: DataFrame) -> DataFrame:
        """Compute rows once, for use in several places. Unlike caching, this works on every kind of cluster."""
        path = f"{self._path(WORK_FOLDER)}/{name}"
        rows.write.mode("overwrite").parquet(path)
        return self.spark.read.schema(rows.schema).parquet(path)

    def clear_work(self) -> None:
        # Overwriting is the only way to delete files that the DataFrame API has.
        self.spark.range(0, 0, 1, 1).write.mode("overwrite").parquet(self._path(WORK_FOLDER))
