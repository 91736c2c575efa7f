"""The public tables, from what the passes gave."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator

import msgspec
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lineage_miner.core.model import HOWS, STAR, Day, Who
from lineage_miner.mining.derive.counts import MAX_PEOPLE, StatementCount
from lineage_miner.mining.spark.arrow_udf import part
from lineage_miner.parse.sql.engine_lineage import STATED
from lineage_miner.store.schemas import spark_schema
from lineage_miner.store.tables import NO_LOGS, CoverageRow

_LONGEST_HISTORY_DAYS = 3660  # a stray date in 1970 opens no hole of fifty years
_READ = ("day", "consumer", "identified_by", "tool", "labels", "account", "role", "client", "asset", "via")


class Usage(msgspec.Struct, omit_defaults=True):
    """All use of an asset by one consumer, as a checkpoint saves it."""

    consumer: Who | None = None
    account: Who | None = None
    statements: int | None = None
    columns: list[str] | None = None
    clients: list[Who] | None = None
    first_seen: int | None = None
    last_seen: int | None = None


def _span(first: str = "first_seen", last: str = "last_seen") -> list[Column]:
    return [F.min(first).alias("first_seen"), F.max(last).alias("last_seen")]


def _all_of(lists: str) -> Column:
    return F.array_sort(F.array_distinct(F.flatten(F.collect_set(lists))))


def daily_reads(replayed: DataFrame) -> DataFrame:
    """One row per consumer, day and column; and with no column, one per shape for the asset as a whole."""
    readings, sets = part(replayed, "reading"), part(replayed, "read_set").dropDuplicates(["set_id"])
    # Several tasks may have met one set, and it is cheaper to add those up before there is a row for each column.
    by_set = readings.groupBy(*_READ[:-2], "set_id").agg(
        F.sum("statements").alias("statements"), *_span(), F.bit_or("hours").alias("hours")
    )
    columns_read, assets_read = (
        rows.join(sets, "set_id").select("*", F.inline("members")).drop("members") for rows in (by_set, readings)
    )
    statements = F.sum(F.col("statements") * F.col("is_most_direct").cast("int")).alias("statements")
    totals = [statements, *_span(), F.bit_or("hours").alias("hours")]
    named = (F.when(F.bit_or("uses").bitwiseAND(1 << HOWS.index(how)) > 0, how) for how in sorted(HOWS))
    of_columns = columns_read.where("column is not null").groupBy(*_READ, "column")
    of_assets = assets_read.where("column is null").groupBy(*_READ, "shape_id")
    sample = F.min(F.struct("first_seen", "statement_id"))["statement_id"].alias("statement_id")
    people, none = F.slice(_all_of("people"), 1, MAX_PEOPLE).alias("people"), F.array().cast("array<string>")
    uses = F.array_compact(F.array(*named)).alias("uses")
    fields = F.when(F.count("fields") == F.count("*"), _all_of("fields")).alias("fields")  # null is all of the column
    return of_columns.agg(*totals, uses, fields, none.alias("people")).unionByName(
        of_assets.agg(*totals, none.alias("uses"), people, sample), allowMissingColumns=True
    )


def gaps(replayed: DataFrame) -> DataFrame:
    grouped = part(replayed, "gap").groupBy("day", "reason", "detail", "account", "shape_id", "dialect", "database")
    totals = grouped.agg(F.sum("statements").alias("statements"), F.min(F.struct("file", "line")).alias("place"))
    return totals.select("*", "place.*")


def sql_text() -> Column:
    """A shape's text without the lineage that is stated for it."""
    return F.regexp_replace("text", f"^{STATED}[^\n]*\n", "")


def job_changes(changes: DataFrame, shapes: DataFrame) -> DataFrame:
    """The changes, less those between two shapes that differ only in what the engine states of one text."""
    texts = shapes.select(F.col("shape_id").cast("string").alias("id"), sql_text().alias("sql")).where("sql != ''")
    both = changes
    for side in ("before", "after"):
        both = both.join(texts.toDF(side, f"{side}_sql"), side, "left")
    return both.where(F.coalesce(F.col("before_sql") != F.col("after_sql"), F.lit(True))).select(changes.columns)


def digests(statements: DataFrame) -> DataFrame:
    """Those of the statements that ran, apart from all the reads, so that a question can afford to look at them."""
    ran = statements.where("digests is not null and shape_id is not null and at is not null")
    return ran.withColumn("at", F.timestamp_micros("at"))


def unknown_calls(replayed: DataFrame) -> DataFrame:
    grouped = part(replayed, "unknown_call").groupBy("day", "routine", "dialect", "account", "shape_id")
    return grouped.agg(F.sum("statements").alias("statements"))


def usage(earlier: DataFrame, reads: DataFrame, runs: DataFrame, checkpoints: list[int]) -> DataFrame:
    """All use of each asset `until` each checkpoint, and with no `until`, ever. Rows with no consumer are writes."""
    read = reads.groupBy("day", "consumer", "account", "asset").agg(
        F.sum(F.when(F.col("column").isNull(), F.col("statements"))).alias("statements"),
        F.collect_set("column").alias("columns"),
        F.collect_set("client").alias("clients"),
        *_span(),
    )
    written = runs.groupBy("day", F.col("target").alias("asset")).agg(*_span("at", "at"))
    before = earlier.select(F.col("name").alias("asset"), F.from_json("json", spark_schema(Usage)).alias("usage"))
    before = before.select("asset", "usage.*").withColumns(
        {t: F.timestamp_micros(t) for t in ("first_seen", "last_seen")}
    )
    days = read.unionByName(written, allowMissingColumns=True).unionByName(before, allowMissingColumns=True)
    ends = F.array(*(F.lit(day).cast("int") for day in (*checkpoints, None)))
    later = F.filter(ends, lambda end: F.coalesce(end > F.unix_date("day"), F.lit(True)))
    return (
        days.withColumn("until", F.explode(later))
        .groupBy("until", "consumer", "account", "asset")
        .agg(F.sum("statements").alias("statements"), *(_all_of(c).alias(c) for c in ("columns", "clients")), *_span())
    )


def usage_checkpoints(used: DataFrame) -> DataFrame:
    times = (F.unix_micros(time).alias(time) for time in ("first_seen", "last_seen"))
    json = F.to_json(F.struct("consumer", "account", "statements", "columns", "clients", *times))
    day = F.date_from_unix_date("until").alias("day")
    return used.where("until is not null").select(
        day, F.lit("usage").alias("kind"), F.col("asset").alias("name"), json.alias("json")
    )


def assets(edges: DataFrame, used: DataFrame, final_states: DataFrame) -> DataFrame:
    seen = used.select("asset", "first_seen", "last_seen").union(edges.select("source", "valid_from", "last_seen"))
    asset = F.col("asset")
    by_name = F.when(asset.startswith("@"), "stage").when(asset.contains("/"), "location").otherwise("table")
    return (
        seen.groupBy("asset")
        .agg(*_span())
        .join(final_states, "asset", "full")
        .withColumn("type", F.coalesce("type", by_name))
    )


def columns(column_edges: DataFrame, used: DataFrame, final_states: DataFrame) -> DataFrame:
    """The rows of `columns`. Those of known schemas have a position; those only seen in use have none."""
    listed = final_states.select("asset", F.posexplode("columns").alias("index", "column"))
    ends = F.array(
        *(F.struct(F.col(e).alias("asset"), F.col(f"{e}_column").alias("column")) for e in ("source", "target"))
    )
    seen = used.select("asset", F.explode("columns").alias("column")).union(column_edges.select(F.inline(ends)))
    named = listed.unionByName(seen, allowMissingColumns=True).where(F.col("column") != STAR)
    return named.groupBy("asset", "column").agg((F.min("index") + 1).alias("position"))


def coverage_rows(statement_counts: list[StatementCount], last_day: int | None) -> list[CoverageRow]:
    counts: Counter[tuple[Day | None, str | None, str, str | None]] = Counter()
    for day, dialect, status, reason, _, statements in statement_counts:
        counts[day, dialect, status, reason] += statements
    rows = [CoverageRow(*key, statements) for key, statements in counts.items()]
    return rows if last_day is None else [*rows, *_days_without_logs(rows, last_day)]


def _days_without_logs(rows: list[CoverageRow], last_day: int) -> Iterator[CoverageRow]:
    """A row for each day on which a dialect has no logs, so that one warehouse does not hide another's silence."""
    logged: dict[str | None, set[int]] = {}
    for row in rows:
        if row.day is not None and last_day - _LONGEST_HISTORY_DAYS <= row.day <= last_day:
            logged.setdefault(row.dialect, set()).add(row.day)
    for dialect, days in logged.items():
        missing = (day for day in range(min(days), last_day + 1) if day not in days)
        yield from (CoverageRow(Day(day), dialect, NO_LOGS, None, 0) for day in missing)
