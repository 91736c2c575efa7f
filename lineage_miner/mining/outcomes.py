"""The last word on each statement, where the logs have said more than one thing."""

from __future__ import annotations

from pyspark.sql import DataFrame, Window
from pyspark.sql import functions as F

from lineage_miner.mining.intake import finality
from lineage_miner.model import Outcome


def with_final_outcomes(statements: DataFrame) -> DataFrame:
    """One row for each statement."""
    unusual = statements.where(finality() != 1).select("statement_id")
    contested = statements.join(unusual, "statement_id", "left_semi")
    final = contested.groupBy("statement_id").agg(F.max(finality()).alias("final"))
    standing = statements.join(final, "statement_id", "left").where(finality() == F.coalesce("final", finality()))
    marked = standing.join(_failed_in_a_later_file(statements).withColumn("late", F.lit(True)), "statement_id", "left")
    outcome = F.when(F.col("late"), Outcome.FAILED.value).otherwise(F.col("outcome"))
    return marked.withColumn("outcome", outcome).drop("final", "late")


def _failed_in_a_later_file(statements: DataFrame) -> DataFrame:
    """PostgreSQL logs a statement and its error apart, and the log may rotate in between.

    The error is then its connection's first record in one file, and the statement its last in the file before.
    """
    record = F.struct("at", "order", "statement_id", "shape_id", "outcome")
    spans = (
        statements.where((F.col("dialect") == "postgres") & F.col("connection").isNotNull())
        .groupBy("connection", "file")
        .agg(F.min(record).alias("first"), F.max(record).alias("last"))
    )
    before = F.lag("last").over(Window.partitionBy("connection").orderBy("last.at", "file"))
    is_its_error = (
        (F.col("first.outcome") == Outcome.FAILED.value)
        & (F.col("before.outcome") == Outcome.STARTED.value)
        & (F.col("before.shape_id") == F.col("first.shape_id"))
        & (F.col("before.at") <= F.col("first.at"))
    )
    return spans.withColumn("before", before).where(is_its_error).select("before.statement_id").distinct()
