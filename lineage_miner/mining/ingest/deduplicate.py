"""Counts each statement once, as its best copy has it, though logs overlap, grow and come twice."""

from __future__ import annotations

import re

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.model import DAY, MINUTE, Outcome, Reason
from lineage_miner.store.frames import day_number

HASHED_ID = re.compile(r"^([\w@-]+:)?([0-9a-f]{24})(-\d+)?$")
"""With its system, and its count among equal records."""
_PREMATURE = "it is dated after the day on which it was mined"
_WHOLE = 2**62
_PAST_ANY_LINE = 2**61
_SMALLEST_ZONE_STEP = 15 * MINUTE


def is_premature(time: str) -> Column:
    """Whether a row's time lies further after its mining than any time zone explains."""
    return F.coalesce(F.unix_micros(time) > F.unix_micros("mined_at") + DAY, F.lit(False))


def _precedence() -> Column:
    """A copy's precedence. Of two copies of a statement, the one with the greater counts."""
    outcome = F.col("outcome")
    return F.struct(
        (~is_premature("at")).alias("is_due"),
        F.when(outcome == Outcome.FAILED.value, 2)
        .when(outcome == Outcome.LOST.value, 0)
        .otherwise(1)
        .alias("finality"),
        F.col("gap_reason").isNull().alias("is_sure"),
        "has_session_id",  # so that all of a session's statements come from one format of the log
        F.coalesce("stated_feeds", F.lit(0)).alias("stated"),  # an engine records lineage later than the statement
        F.coalesce("tail_length", F.lit(_WHOLE)).alias("length"),
        F.coalesce(F.length("labels"), F.lit(0)).alias("labelled"),
        F.col("client").isNotNull().alias("has_client"),
    )


def log_start() -> Column:
    """For the first record of a file, what its other copies and readings have too."""
    return F.xxhash64("at", "line", "account", "connection", "shape_id", "catalog")


def file_spans(incoming: DataFrame) -> DataFrame:
    """Where each file starts and ends. Its `origin` survives growing, renaming and a change of time zone."""
    timed_line = F.when(F.col("at").isNotNull(), F.col("line"))
    origin = F.xxhash64(F.unix_micros("at") % _SMALLEST_ZONE_STEP, "account", "connection", "line")
    top, bottom = F.min_by("at", timed_line), F.max_by("at", timed_line)
    is_newest_first = (top == F.max("at")) & (bottom == F.min("at")) & (top > bottom)
    return (
        incoming.where(F.col("line").isNotNull())
        .groupBy("file")
        .agg(
            F.min_by(origin, timed_line).alias("origin"),
            F.min_by(log_start(), timed_line).alias("start"),
            F.max(timed_line).alias("lines"),
            F.max("line").alias("last_line"),
            F.min("at").alias("first_at"),
            F.max("at").alias("last_at"),
            is_newest_first.alias("is_newest_first"),
        )
    )


def _order() -> Column:
    """The order among statements of the same time. Those that end one file precede those that start another."""
    side = (F.col("at") == F.col("first_at")).cast("bigint") - (F.col("at") == F.col("last_at")).cast("bigint")
    line = F.when(F.col("is_newest_first"), -F.col("line")).otherwise(F.col("line"))
    return F.coalesce("sequence", line + F.coalesce(side, F.lit(0)) * _PAST_ANY_LINE)


def placed(incoming: DataFrame, spans: DataFrame) -> DataFrame:
    """The incoming statements, each with its file's `origin`, its `order` and its `tail_length`."""
    statements = incoming.where(F.col("rule").isNull()).drop("shape").join(F.broadcast(spans), "file")
    is_last = F.col("line") >= F.coalesce("lines", "last_line")  # damage may follow the last record with a time
    return statements.withColumns({"order": _order(), "tail_length": F.when(is_last, F.col("length"))})


def is_hashed(statement_id: str) -> Column:
    """Whether an id is a hash of a raw record, and not the log's own."""
    return F.col(statement_id).rlike(HASHED_ID.pattern) & (F.col("dialect") != SPARK_PLAN.name)


def _nth() -> Column:
    """A record's number among equal ones in its file. These are separate executions, unless an id says otherwise."""
    nth = F.row_number().over(Window.partitionBy("key", "file").orderBy("line"))
    return F.when(F.col("key_is_unique"), 1).otherwise(nth)


def with_stored_ids(statements: DataFrame, stored: DataFrame) -> DataFrame:
    """Give statements the ids of their stored copies that were hashed under another key.

    Such copies can be told only by what is stored of them: the same shape at the same time in the same session.
    """
    where = F.when(F.col("at").isNull(), F.xxhash64("origin", "line"))
    place = F.xxhash64("at", where, "dialect", "system", "connection", "account", "shape_id")
    in_turn = F.dense_rank().over(Window.partitionBy("place").orderBy("first", "id"))
    known = stored.where(is_hashed("statement_id")).groupBy(place.alias("place"), F.col("statement_id").alias("id"))
    ids = known.agg(F.min("order").alias("first")).select("place", in_turn.alias("turn"), F.col("id").alias("stored"))
    hashed = statements.where(is_hashed("key")).withColumns(
        {"place": place, "id": F.struct("key", _nth().alias("nth"))}
    )
    hashed = hashed.withColumn("first", F.min("order").over(Window.partitionBy("place", "id")))
    found = hashed.withColumn("turn", in_turn).join(ids, ["place", "turn"], "left")
    own = F.concat_ws("-", "key", F.when(F.col("id.nth") > 1, F.col("id.nth")))
    found = found.withColumns({"key": F.coalesce("stored", own), "key_is_unique": F.lit(True)})
    return found.select(*statements.columns).union(statements.where(~is_hashed("key")))


def with_stored_plan_ids(statements: DataFrame, stored: DataFrame) -> DataFrame:
    """Give Spark's statements the ids of their copies from a store of format 2, which lack the part after the dot."""
    short = stored.where((F.col("dialect") == SPARK_PLAN.name) & ~F.col("statement_id").contains("."))
    ids = short.groupBy(F.col("statement_id").alias("short")).agg(F.max("connection").alias("application"))
    is_copy = (F.col("dialect") == SPARK_PLAN.name) & (F.substring_index("key", ".", 1) == F.col("short"))
    is_copy &= F.coalesce(F.col("connection") == F.col("application"), F.lit(True))
    found = statements.join(ids, is_copy, "left")
    return found.withColumn("key", F.coalesce("short", "key")).select(*statements.columns)


def repeated_keys(statements: DataFrame, stored: DataFrame) -> DataFrame:
    """The `digest` of each key that comes twice or is stored already. Most do not, and then need no comparing."""
    digests = statements.select(F.xxhash64("key").alias("digest"), F.lit(1).alias("new"))
    counted = digests.union(stored.select(F.xxhash64("statement_id"), F.lit(0))).groupBy("digest")
    totals = counted.agg(F.count("*").alias("copies"), F.max("new").alias("new"))
    return totals.where("copies > 1 and new = 1").select("digest")


def sole_copies(statements: DataFrame, repeated: DataFrame | None) -> DataFrame:
    """The statements whose keys do not repeat, and which are therefore new."""
    sole = statements if repeated is None else statements.join(repeated, _is_repeated(), "left_anti")
    return _dated(sole.withColumns({"statement_id": F.col("key"), "supersedes": F.lit(False)}))


def repeated_copies(statements: DataFrame, repeated: DataFrame, stored: DataFrame) -> DataFrame:
    """The statements whose keys repeat, each with whether it `is_best` of all copies, stored ones included."""
    copies = statements.join(repeated, _is_repeated(), "left_semi").repartition("key").withColumn("nth", _nth())
    copies = copies.withColumn("statement_id", F.concat_ws("-", "key", F.when(F.col("nth") > 1, F.col("nth"))))
    return ranked(copies, stored, "key")


def ranked(copies: DataFrame, stored: DataFrame, *partitioned_by: str) -> DataFrame:
    """Copies of statements, each with whether it `is_best`, and whether it then `supersedes` a stored one."""
    by_precedence = Window.partitionBy(*partitioned_by, "statement_id").orderBy(_precedence().desc(), "order", "file")
    copies = copies.withColumns(
        {"copy": F.row_number().over(by_precedence), "best_at": F.first("at").over(by_precedence)}
    )
    known = stored.groupBy("statement_id").agg(F.max(_precedence()).alias("known"), F.min("at").alias("known_at"))
    is_best = (F.col("copy") == 1) & (F.col("known").isNull() | (F.col("known") < _precedence()))
    # The copies of a statement stay in one day, so that no run sees one without the others.
    first_at = F.coalesce("known_at", "best_at")
    at = F.when(day_number("at") != day_number(first_at), first_at).otherwise(F.col("at"))
    judged = {"is_best": is_best, "supersedes": F.col("known").isNotNull(), "at": at}
    return _dated(copies.join(known, "statement_id", "left").withColumns(judged))


def spare_copies(copies: DataFrame, held: DataFrame) -> DataFrame:
    """Of `ranked` copies, one for each further file that has a statement. It counts if the other is withdrawn."""
    held = held.select("statement_id", "file").union(copies.where("is_best").select("statement_id", "file"))
    return copies.join(held, ["statement_id", "file"], "left_anti").dropDuplicates(["statement_id", "file"])


def _is_repeated() -> Column:
    return F.xxhash64("key") == F.col("digest")


def _dated(statements: DataFrame) -> DataFrame:
    return statements.withColumn("day", F.date_from_unix_date(day_number("at")))


def corrections(statements: DataFrame) -> DataFrame:
    """A row for each of the few statements that another record overrules."""
    later = statements.where("supersedes").select("statement_id", F.col("mined_at").alias("final"))
    failed = _failed_in_a_later_file(statements).withColumn("late", F.lit(True))
    every = later.unionByName(failed, allowMissingColumns=True)
    return every.groupBy("statement_id").agg(F.max("final").alias("final"), F.bool_or("late").alias("late"))


def final_statements(statements: DataFrame, corrected: DataFrame) -> DataFrame:
    """Each statement once, as its corrections leave it."""
    is_overruled = F.coalesce(F.col("mined_at") < F.col("final"), F.lit(False))
    best = statements.join(corrected, "statement_id", "left").where(~is_overruled)
    outcome = F.when(F.col("late"), Outcome.FAILED.value).otherwise(F.col("outcome"))
    return best.withColumn("outcome", outcome).drop("final", "late")


def without_premature(statements: DataFrame) -> DataFrame:
    """The statements, with a gap in place of each that was mined before its time."""
    is_gap = is_premature("at") & F.col("outcome").isin(Outcome.SUCCEEDED.value, Outcome.STARTED.value)
    gap = {"outcome": Outcome.LOST.value, "gap_reason": Reason.FUTURE_TIME.value, "gap_detail": _PREMATURE}
    return statements.withColumns({name: F.when(is_gap, value).otherwise(F.col(name)) for name, value in gap.items()})


def _failed_in_a_later_file(statements: DataFrame) -> DataFrame:
    """The ids of PostgreSQL statements whose errors were logged after the log had rotated.

    The error is then its session's first record in one file, and the statement its last in the file before.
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
