"""Arranging statements for the replay, so that order is kept only where it matters and no task is a giant."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.mining.python import Buckets
from lineage_miner.model import Outcome
from lineage_miner.replay.traits import ROLES

READ, WRITE, TRANSACTION, STATE, SCHEMA = map(ROLES.index, ROLES)
READS_PER_LANE = 250_000
_MICROSECONDS_PER_HOUR = 3_600_000_000


def with_connections(statements: DataFrame, shapes: DataFrame) -> DataFrame:
    """Adds each statement's `rank` among the roles, and what its connection does as a whole."""
    ran = F.col("outcome").isin(Outcome.SUCCEEDED.value, Outcome.STARTED.value)
    ranked = (
        statements.withColumn("shape_id", F.when(ran, F.col("shape_id")))
        .join(shapes.select("shape_id", F.col("role").alias("rank")), "shape_id", "left")
        .withColumns({"at": F.unix_micros("at"), "mined_at": F.unix_micros("mined_at")})
        # A log that names no connections is taken to have one for each account.
        .withColumn("session", F.concat_ws(" ", "dialect", F.coalesce("connection", F.concat(F.lit("of "), "account"))))
    )
    is_read = F.coalesce(F.col("rank") == READ, F.lit(False))
    sessions = ranked.groupBy("session").agg(
        F.max("rank").alias("session_rank"),
        F.bool_or(F.col("rank") == WRITE).alias("writes"),
        F.max("at").alias("session_end"),
        F.ceil(F.count_if(is_read) / F.greatest(F.count_if(~is_read), F.lit(READS_PER_LANE))).alias("lanes"),
    )
    has_state = (F.col("session_rank") >= STATE) | ((F.col("session_rank") == TRANSACTION) & F.col("writes"))
    joined = ranked.join(sessions.where(has_state).drop("writes"), "session", "left")
    # Where nothing is written, BEGIN and COMMIT have nothing to decide.
    is_idle = F.col("session_rank").isNull() & (F.col("rank") == TRANSACTION)
    return joined.withColumn("shape_id", F.when(is_idle, None).otherwise(F.col("shape_id")))


def schema_changes(statements: DataFrame) -> DataFrame:
    """What settling needs: schema changes, and the state of the connections that make them."""
    bears_on_state = F.coalesce(F.col("rank") >= TRANSACTION, F.lit(True))
    return statements.where((F.col("session_rank") == SCHEMA) & bears_on_state & F.col("at").isNotNull())


def in_lanes(statements: DataFrame, buckets: Buckets) -> DataFrame:
    """Adds `lane` and `bucket`.

    A connection with no state needs no order: its statements go wherever their shapes do. One with state is a lane.
    If it also has very many plain reads they are dealt out over several lanes, each of which repeats its other
    statements as an `echo`, to be run but not reported.
    """
    has_state, lanes = F.col("session_rank").isNotNull(), F.greatest(F.col("lanes"), F.lit(1))
    numbers = (
        F.when(~has_state, F.array(F.lit(None).cast("bigint")))
        .when(F.col("rank") == READ, F.array(F.pmod(F.xxhash64("statement_id"), lanes)))
        .otherwise(F.sequence(F.lit(0).cast("bigint"), lanes - 1))
    )
    by_shape = buckets.of("shape_id", F.floor(F.col("at") / _MICROSECONDS_PER_HOUR))
    return statements.withColumn("lane", F.explode(numbers)).withColumns(
        {
            "echo": F.coalesce((F.col("lane") > 0) & ~F.col("rank").eqNullSafe(READ), F.lit(False)),
            "bucket": F.when(has_state, buckets.of("session", "lane")).otherwise(by_shape),
            "session": F.when(has_state, F.col("session")).otherwise(F.col("dialect")),
        }
    )
