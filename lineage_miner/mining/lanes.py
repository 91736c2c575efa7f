"""Arranging statements for the replay, so that order is kept only where it matters and no task is a giant."""

from __future__ import annotations

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.mining.python import Buckets
from lineage_miner.model import DAY, HOUR, Outcome
from lineage_miner.replay.connection import BLANK
from lineage_miner.replay.traits import ROLES

READ, WRITE, TRANSACTION, STATE, SCHEMA = map(ROLES.index, ROLES)
READS_PER_LANE = 250_000
LONGEST_SILENCE_DAYS = 35
"""A connection that is heard from after longer than this is a new one."""


def saved_connections(checkpoints: DataFrame) -> DataFrame:
    """Each connection's state as it last stood. A row is dated the day after the one that it ends."""
    latest = checkpoints.groupBy(F.col("name").cast("bigint").alias("session")).agg(
        F.max_by("json", "day").alias("json"), (F.unix_date(F.max("day")) - 1).alias("saved_day")
    )
    return latest.where(F.col("json") != BLANK)


def as_run(statements: DataFrame) -> DataFrame:
    """With times as numbers, a shape only for those that ran, and each one's `session`."""
    ran = F.col("outcome").isin(Outcome.SUCCEEDED.value, Outcome.STARTED.value)
    # A log that names no connections is taken to have one for each account.
    session = F.xxhash64("dialect", F.coalesce("connection", F.xxhash64("account")), "system")
    return statements.withColumns(
        {
            "shape_id": F.when(ran, F.col("shape_id")),
            "at": F.unix_micros("at"),
            "session": F.when(F.col("at").isNotNull(), session),
        }
    )


def ranked(statements: DataFrame, shapes: DataFrame) -> DataFrame:
    """Adds each statement's `rank` among the roles."""
    return statements.join(shapes.select("shape_id", F.col("role").alias("rank")), "shape_id", "left")


def with_connections(statements: DataFrame, sessions: DataFrame) -> DataFrame:
    """Adds to ranked statements what their connections do as a whole."""
    has_state, day = F.col("session_rank").isNotNull(), F.floor(F.col("at") / DAY)
    columns = {
        # Where nothing is written, BEGIN and COMMIT have nothing to decide.
        "shape_id": F.when(has_state | ~F.col("rank").eqNullSafe(TRANSACTION), F.col("shape_id")),
        "session": F.when(has_state, F.col("session")),
        "life": F.when(has_state, F.size(F.filter("rebirths", lambda rebirth: rebirth <= day))),
    }
    return statements.join(sessions, "session", "left").withColumns(columns).drop("rebirths")


def sessions_with_state(statements: DataFrame, saved: DataFrame) -> DataFrame:
    is_read = F.coalesce(F.col("rank") == READ, F.lit(False))
    days = statements.groupBy("session", F.floor(F.col("at") / DAY).cast("int").alias("day")).agg(
        F.max("rank").alias("rank"),
        F.bool_or(F.col("rank") == WRITE).alias("writes"),
        F.max("at").alias("at"),
        F.count_if(is_read).alias("reads"),
        F.count_if(~is_read).alias("others"),
    )
    sessions = days.groupBy("session").agg(
        F.max("rank").alias("rank"),
        F.bool_or("writes").alias("writes"),
        F.max("at").alias("session_end"),
        F.ceil(F.sum("reads") / F.greatest(F.sum("others"), F.lit(READS_PER_LANE))).alias("lanes"),
        F.sort_array(F.collect_list("day")).alias("days"),
    )
    rank = F.greatest("rank", F.when(F.col("saved_day").isNotNull(), STATE))
    rebirths = F.filter(
        "days", lambda day, n: day - F.coalesce(F.get("days", n - 1), "saved_day", day) > LONGEST_SILENCE_DAYS
    )
    return (
        sessions.join(saved.select("session", "saved_day"), "session", "left")
        .where((rank >= STATE) | ((rank == TRANSACTION) & F.col("writes")))
        .select("session", rank.alias("session_rank"), "session_end", "lanes", rebirths.alias("rebirths"))
    )


def schema_changes(statements: DataFrame) -> DataFrame:
    """What settling needs: schema changes, and the state of the connections that make them."""
    return statements.where((F.col("session_rank") == SCHEMA) & F.coalesce(F.col("rank") >= TRANSACTION, F.lit(True)))


def in_lanes(statements: DataFrame, buckets: Buckets) -> DataFrame:
    """Adds `lane` and `bucket`.

    A connection with no state needs no order: its statements go wherever their shapes do. One with state is a lane.
    If it also has very many plain reads they are dealt out over several lanes, each of which repeats its other
    statements as an `echo`, to be run but not reported.
    """
    has_state = F.col("session").isNotNull()
    lanes = F.least(F.greatest(F.col("lanes"), F.lit(1)), F.lit(len(buckets.labels)))
    numbers = (
        F.when(~has_state, F.array(F.lit(None).cast("bigint")))
        .when(F.col("rank") == READ, F.array(F.pmod(F.xxhash64("statement_id"), lanes)))
        .otherwise(F.sequence(F.lit(0).cast("bigint"), lanes - 1))
    )
    by_shape = buckets.of("shape_id", F.floor(F.col("at") / HOUR))
    return statements.withColumn("lane", F.explode(numbers)).withColumns(
        {
            "echo": F.coalesce((F.col("lane") > 0) & ~F.col("rank").eqNullSafe(READ), F.lit(False)),
            "bucket": F.when(has_state, buckets.of("session", further=F.col("lane"))).otherwise(by_shape),
        }
    )
