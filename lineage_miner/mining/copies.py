"""Logs overlap, grow and come twice. Each statement counts once, as its best copy has it."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from lineage_miner.model import DAY, MINUTE, Outcome
from lineage_miner.store.frames import day_number

_WHOLE = 2**62
_PAST_ANY_LINE = 2**61
_SMALLEST_ZONE_STEP = 15 * MINUTE


def _standing() -> Column:
    """Of two copies of a statement, the one with the greater standing counts."""
    outcome = F.col("outcome")
    return F.struct(
        F.when(outcome == Outcome.FAILED.value, 2)
        .when(outcome == Outcome.LOST.value, 0)
        .otherwise(1)
        .alias("finality"),
        "has_session_id",  # so that all of a connection's statements come from one format of the log
        F.coalesce("tail_length", F.lit(_WHOLE)).alias("length"),
        F.coalesce(F.length("labels"), F.lit(0)).alias("labelled"),
        F.col("client").isNotNull().alias("has_client"),
    )


def file_spans(incoming: DataFrame) -> DataFrame:
    """Where each file starts and ends. Its `origin` survives growing, renaming and a change of time zone."""
    timed_line = F.when(F.col("at").isNotNull(), F.col("line"))
    start = F.xxhash64(F.unix_micros("at") % _SMALLEST_ZONE_STEP, "account", "connection", "line")
    return (
        incoming.where(F.col("line").isNotNull())
        .groupBy("file")
        .agg(
            F.min_by(start, timed_line).alias("origin"),
            F.max(timed_line).alias("lines"),
            F.max("line").alias("last_line"),
            F.min("at").alias("first_at"),
            F.max("at").alias("last_at"),
        )
    )


def _order() -> Column:
    """Among statements of the same time, those that end one file precede those that start another."""
    side = (F.col("at") == F.col("first_at")).cast("bigint") - (F.col("at") == F.col("last_at")).cast("bigint")
    return F.coalesce("sequence", F.col("line") + F.coalesce(side, F.lit(0)) * _PAST_ANY_LINE)


def repeated_keys(incoming: DataFrame, stored: DataFrame) -> DataFrame:
    """The `digest` of each key that comes twice or is stored already. Most do not, and then need no comparing."""
    digests = incoming.where(F.col("rule").isNull()).select(F.xxhash64("key").alias("digest"), F.lit(1).alias("new"))
    counted = digests.union(stored.select(F.xxhash64("statement_id"), F.lit(0))).groupBy("digest")
    totals = counted.agg(F.count("*").alias("copies"), F.max("new").alias("new"))
    return totals.where("copies > 1 and new = 1").select("digest")


def new_statements(incoming: DataFrame, spans: DataFrame, stored: DataFrame, repeated: DataFrame | None) -> DataFrame:
    """One row for each statement that the store lacks, or has only a worse copy of."""
    statements = incoming.where(F.col("rule").isNull()).drop("shape").join(F.broadcast(spans), "file")
    is_last = F.col("line") == F.col("last_line")
    statements = statements.withColumns({"order": _order(), "tail_length": F.when(is_last, F.col("length"))})
    new = statements.withColumns({"statement_id": F.col("key"), "supersedes": F.lit(False)})
    if repeated is not None:
        is_repeated = F.xxhash64("key") == F.col("digest")
        best = _best_copies(statements.join(repeated, is_repeated, "left_semi"), stored)
        new = new.join(repeated, is_repeated, "left_anti").unionByName(best.select(*new.columns))
    return new.withColumn("day", F.date_from_unix_date(day_number("at")))


def _best_copies(statements: DataFrame, stored: DataFrame) -> DataFrame:
    # Equal records in one file are separate executions, unless an id says otherwise. Across files they are copies.
    nth = F.row_number().over(Window.partitionBy("key", "file").orderBy("line"))
    statements = statements.repartition("key").withColumn("nth", F.when(F.col("key_is_unique"), 1).otherwise(nth))
    copy = F.row_number().over(Window.partitionBy("key", "nth").orderBy(_standing().desc(), "order", "file"))
    once = statements.withColumn("copy", copy).where(F.col("copy") == 1)
    once = once.withColumn("statement_id", F.concat_ws("-", "key", F.when(F.col("nth") > 1, F.col("nth"))))
    known = stored.groupBy("statement_id").agg(F.max(_standing()).alias("known"), F.min("at").alias("known_at"))
    better = once.join(known, "statement_id", "left").where(F.col("known").isNull() | (F.col("known") < _standing()))
    # The copies of a statement stay in one day, so that no run sees one without the others.
    at = F.when(day_number("at") != day_number("known_at"), F.col("known_at")).otherwise(F.col("at"))
    return better.withColumns({"supersedes": F.col("known").isNotNull(), "at": at})


def corrections(statements: DataFrame, files: DataFrame) -> DataFrame:
    """A row for each of the few statements that another record overrules."""
    later = statements.where("supersedes").select("statement_id", F.col("mined_at").alias("final"))
    cut = _cut_short(statements, files).withColumnRenamed("mined_at", "cut")
    failed = _failed_in_a_later_file(statements).withColumn("late", F.lit(True))
    every = later.unionByName(cut, allowMissingColumns=True).unionByName(failed, allowMissingColumns=True)
    return every.groupBy("statement_id").agg(
        F.max("final").alias("final"), F.collect_set("cut").alias("cut"), F.bool_or("late").alias("late")
    )


def final_statements(statements: DataFrame, corrected: DataFrame) -> DataFrame:
    """The last word on each statement."""
    is_overruled = (F.col("mined_at") < F.col("final")) | F.array_contains("cut", F.col("mined_at"))
    best = statements.join(corrected, "statement_id", "left").where(~F.coalesce(is_overruled, F.lit(False)))
    outcome = F.when(F.col("late"), Outcome.FAILED.value).otherwise(F.col("outcome"))
    return best.withColumn("outcome", outcome).drop("final", "cut", "late")


def _cut_short(statements: DataFrame, files: DataFrame) -> DataFrame:
    """The last records of files that were still being written, where a later copy has more of them."""
    # Two logs may start alike, so a copy must agree on more than its origin.
    place = F.xxhash64("origin", "line", "at", "dialect", "system", "account", "connection").alias("place")
    tails = statements.where(F.col("tail_length").isNotNull()).select(
        "statement_id", "mined_at", "origin", "line", "at", "tail_length", place
    )
    lengths = statements.where("at is not null").select(place, F.coalesce("tail_length", F.lit(_WHOLE)).alias("length"))
    longer = lengths.join(F.broadcast(tails), "place").where(F.col("length") > F.col("tail_length"))
    unreadable = tails.where(F.col("at").isNull()).join(files.select("origin", "lines"), "origin")
    return longer.select("statement_id", "mined_at").union(
        unreadable.where(F.col("lines") >= F.col("line")).select("statement_id", "mined_at")
    )


def _failed_in_a_later_file(statements: DataFrame) -> DataFrame:
    """PostgreSQL logs a statement and its error apart, and the log may rotate in between.

    The error is then its connection's first record in one file, and the statement its last in the file before.
    """
    record = F.struct("at", "order", "statement_id", "shape_id", "outcome")
    spans = (
        statements.where((F.col("dialect") == "postgres") & F.col("connection").isNotNull())
        .groupBy("system", "connection", "origin")
        .agg(F.min(record).alias("first"), F.max(record).alias("last"))
    )
    before = F.lag("last").over(Window.partitionBy("system", "connection").orderBy("last.at", "last.order", "origin"))
    is_its_error = (
        (F.col("first.outcome") == Outcome.FAILED.value)
        & (F.col("before.outcome") == Outcome.STARTED.value)
        & (F.col("before.shape_id") == F.col("first.shape_id"))
        & (F.unix_micros("first.at") - F.unix_micros("before.at")).between(0, DAY)
    )
    return spans.withColumn("before", before).where(is_its_error).select("before.statement_id").distinct()
