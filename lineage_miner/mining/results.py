"""The public tables, from what the passes gave."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lineage_miner.mining.python import part
from lineage_miner.model import HOWS, STAR


def daily_reads(replayed: DataFrame) -> DataFrame:
    """One row per consumer, day and column; and one with no column, for the asset as a whole."""
    members = part(replayed, "member").dropDuplicates(["set_id", "asset", "column"])
    totals = (
        part(replayed, "reading")
        .join(members, "set_id")
        .groupBy("day", "consumer", "account", "client", "asset", "column")
        .agg(F.bit_or("uses").alias("uses"), F.sum("statements").alias("statements"), *_span("first_seen", "last_seen"))
    )
    named = (F.when(F.col("uses").bitwiseAND(1 << HOWS.index(how)) > 0, how) for how in sorted(HOWS))
    return totals.withColumn("uses", F.array_compact(F.array(*named)))


def _span(first: str, last: str) -> list[Column]:
    return [F.min(first).alias("first_seen"), F.max(last).alias("last_seen")]


def consumers(reads: DataFrame) -> DataFrame:
    return reads.groupBy("consumer", "account", "asset").agg(
        F.sum(F.when(F.col("column").isNull(), F.col("statements"))).alias("statements"),
        F.sort_array(F.collect_set("column")).alias("columns"),
        F.sort_array(F.collect_set("client")).alias("clients"),
        *_span("first_seen", "last_seen"),
    )


def runs(replayed: DataFrame) -> DataFrame:
    return part(replayed, "run").withColumn("job", F.coalesce("workload", "target"))


def gaps(replayed: DataFrame) -> DataFrame:
    grouped = part(replayed, "gap").groupBy("day", "reason", "detail", "account", "shape_id")
    totals = grouped.agg(F.sum("statements").alias("statements"), F.min(F.struct("file", "line")).alias("place"))
    return totals.select("*", "place.*")


def coverage(replayed: DataFrame) -> DataFrame:
    return part(replayed, "verdict").groupBy("day", "status", "reason").agg(F.sum("statements").alias("statements"))


def definitions(defined: DataFrame, catalog: DataFrame) -> DataFrame:
    """The last word on each table: the log's DDL, or failing that a catalog export."""
    name = F.concat_ws(".", *(_name_part(column) for column in ("catalog", "schema", "table")))
    exported = catalog.select(name.alias("asset"), F.lit("table").alias("type"), "columns")
    both = defined.where(F.col("asset").isNotNull()).unionByName(exported, allowMissingColumns=True)
    exists = F.col("type").isNotNull()
    latest = both.groupBy("asset").agg(
        F.max(F.when(exists, F.struct("position", "type", "columns"))).alias("last"),
        F.max(F.when(~exists, F.col("position"))).alias("gone"),
    )
    is_gone = F.col("last.position").isNull() | (F.col("gone") > F.col("last.position"))
    dropped_at = F.when(is_gone, F.timestamp_micros(F.col("gone")[0])).alias("dropped_at")
    return latest.select("asset", "last.type", "last.columns", dropped_at)


def _name_part(column: str) -> Column:
    """As `model.asset_name` spells it."""
    return F.when(F.col(column).contains("."), F.concat(F.lit('"'), column, F.lit('"'))).otherwise(F.col(column))


def assets(edges: DataFrame, reads: DataFrame, written: DataFrame, known: DataFrame) -> DataFrame:
    def sightings(frame: DataFrame, asset: str, first: str, last: str) -> DataFrame:
        return frame.select(F.col(asset).alias("asset"), F.col(first).alias("first"), F.col(last).alias("last"))

    seen = (
        sightings(reads, "asset", "first_seen", "last_seen")
        .unionByName(sightings(edges, "source", "valid_from", "last_seen"))
        .unionByName(sightings(written, "target", "at", "at"))
    )
    asset = F.col("asset")
    by_name = F.when(asset.startswith("@"), "stage").when(asset.contains("/"), "location").otherwise("table")
    spans = seen.groupBy("asset").agg(*_span("first", "last"))
    return spans.join(known, "asset", "full").withColumn("type", F.coalesce("type", by_name))


def columns(column_edges: DataFrame, reads: DataFrame, known: DataFrame) -> DataFrame:
    """Columns of known schemas have a position; those only seen in use have none."""
    listed = known.select("asset", F.posexplode("columns").alias("index", "column"))
    used = (
        reads.select("asset", "column")
        .union(column_edges.select("source", "source_column"))
        .union(column_edges.select("target", "target_column"))
    )
    named = listed.unionByName(used, allowMissingColumns=True).where(F.col("column") != STAR)
    return named.groupBy("asset", "column").agg((F.min("index") + 1).alias("position"))
