"""Most statements are reads that must come to the same result as many others. Spark adds those up, and one is run."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.mining.derive.counts import MAX_PEOPLE
from lineage_miner.mining.derive.partitioning import READ, is_stateless
from lineage_miner.mining.derive.schemas import ANY_NAME
from lineage_miner.mining.spark.arrow_udf import part
from lineage_miner.store.frames import hour_bit

_SETTING = "day shape_id runs dialect system outcome is_new account role client labels catalog schema".split()


def schema_change_hours(shapes: DataFrame, uses: DataFrame, schema_history: DataFrame) -> DataFrame:
    """For a read and a day, a bit for each hour in which one of its names may change its meaning."""
    reads = shapes.where(F.col("role") == READ)
    names = reads.select("shape_id", F.explode(F.array_append("names", ANY_NAME)).alias("name"))
    by_name = part(schema_history, "change_hours").groupBy("name", "day").agg(F.bit_or("hours").alias("hours"))
    changes = uses.select("shape_id", "day").join(names, "shape_id").join(by_name, ["name", "day"])
    return changes.groupBy("shape_id", "day").agg(F.bit_or("hours").alias("change_hours"))


def with_reads_summed(statements: DataFrame, change_hours: DataFrame) -> DataFrame:
    """The statements, with one row for all stateless reads of one setting between two hours of schema changes."""
    rows = statements.join(change_hours, ["shape_id", "day"], "left")
    hour, changing = hour_bit(), F.coalesce("change_hours", F.lit(0))
    is_plain_read = (F.col("rank") == READ) & ~F.col("uses_temp_table") & is_stateless()
    is_summed = F.coalesce(is_plain_read & (changing.bitwiseAND(hour) == 0), F.lit(False))
    changes_so_far = changing.bitwiseAND(hour - 1)
    sums = (
        rows.where(is_summed)
        .groupBy(*_SETTING, changes_so_far)
        .agg(
            F.min(F.struct("at", "statement_id", "order")).alias("first"),
            F.min(F.struct("file", "line")).alias("place"),
            F.count("*").alias("statements"),
            F.max("at").alias("last"),
            F.bit_or(hour).alias("hours"),
            F.slice(F.array_sort(F.collect_set("person")), 1, MAX_PEOPLE).alias("people"),
        )
        .select(*_SETTING, "first.*", "place.*", "statements", "last", "hours", "people")
    )
    return rows.where(~is_summed).unionByName(sums, allowMissingColumns=True)
