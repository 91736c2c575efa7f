"""`rebuild`, `maintain` and `purge`, and the checks that come before anything is deleted."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

import msgspec
from pyspark.sql import DataFrame, SparkSession, Window
from pyspark.sql import functions as F

from lineage_miner.config import Config
from lineage_miner.core.errors import StoreError
from lineage_miner.core.model import DAY, Outcome
from lineage_miner.core.wording import counted
from lineage_miner.mining.derive.partitioning import LONGEST_SILENCE_DAYS
from lineage_miner.mining.ingest.deduplicate import corrections, final_statements
from lineage_miner.mining.summary import Progress, Summary
from lineage_miner.mining.update import update_store
from lineage_miner.store.draft import Draft
from lineage_miner.store.frames import day_literal, from_day
from lineage_miner.store.publish import in_parallel
from lineage_miner.store.state import date_of, thinned
from lineage_miner.store.tables import MINED_TABLES, TABLES
from lineage_miner.store.vacuum import compact, vacuum

_REBUILD = "`lineage-miner rebuild` fixes this"
_MINE_AGAIN = "restore it from a backup, or mine the logs into a new store"


def faults(draft: Draft) -> list[str]:
    """What is wrong with a store, each fault in plain words and with its remedy."""
    found: list[str] = []
    in_parallel(lambda table: found.extend(_unreadable(draft, table)), {*TABLES, *MINED_TABLES} - {"versions"})
    if not found:
        checks = dict(_checks(draft))
        in_parallel(
            lambda fault: found.extend([fault.format(counted(n, "row"))] if (n := checks[fault].count()) else []),
            checks,
        )
    return sorted(found)


def _unreadable(draft: Draft, table: str) -> Iterator[str]:
    try:
        draft.read(table).write.format("noop").mode("overwrite").save()
    except Exception as error:
        if "FAILED_READ_FILE" not in str(error):
            raise
        yield f"a file of `{table}` is missing or damaged ({_MINE_AGAIN if table in MINED_TABLES else _REBUILD})"


def _checks(draft: Draft) -> Iterator[tuple[str, DataFrame]]:
    """What must be true of any version: each check's message, and the rows that fail it."""
    statements, kept = draft.read("statements"), from_day(draft.state.retention_floor)
    ran = statements.where(F.col("outcome").isin(Outcome.SUCCEEDED.value, Outcome.STARTED.value))
    yield (
        f"{{}} of `statements` without a shape ({_MINE_AGAIN})",
        ran.join(draft.read("shapes"), "shape_id", "left_anti"),
    )

    if "catalog_exports" in draft.base:
        objects = draft.read("catalog_objects")
        listed = draft.read("catalog_exports").select(F.explode("objects").alias("object_id"))
        yield f"{{}} missing from `catalog_objects` ({_MINE_AGAIN})", listed.join(objects, "object_id", "left_anti")
        yield (
            f"{{}} of `catalog_objects` without a shape ({_MINE_AGAIN})",
            objects.where("shape_id is not null").join(draft.read("shapes"), "shape_id", "left_anti"),
        )

    final = final_statements(statements, corrections(statements))
    stored = final.select("day", F.lit(1).alias("statements"))
    accounted = draft.read("coverage").where(kept).select("day", -F.col("statements"))
    balance = stored.union(accounted).groupBy("day").agg(F.sum("statements").alias("left"))
    yield f"{{}} by day where `coverage` and `statements` disagree ({_REBUILD})", balance.where("left != 0")

    edges = draft.read("edges")
    ends = edges.select(F.explode(F.array("source", "target")).alias("asset"))
    yield f"{{}} of `edges` with an unknown asset ({_REBUILD})", ends.join(draft.read("assets"), "asset", "left_anti")
    for table, key in (("edges", ("source", "target")), ("schemas", ("asset",))):
        following = F.lead("valid_from").over(
            Window.partitionBy(*key).orderBy("valid_from", F.asc_nulls_last("valid_to"))
        )
        overlaps = "valid_to < valid_from or following < valid_to or (following is not null and valid_to is null)"
        yield (
            f"{{}} of `{table}` whose times overlap ({_REBUILD})",
            draft.read(table).withColumn("following", following).where(overlaps),
        )


def rebuild(spark: SparkSession, config: Config, progress: Progress = lambda stage: None) -> Summary:
    with update_store(spark, config, "rebuild", progress) as update:
        floor = update.draft.state.retention_floor
        since = "" if floor is None else f" from {date_of(floor)} on, as far back as statements are kept"
        return update.publish(Summary(update.draft.version, f"Derived everything again{since}."))


def maintain(
    spark: SparkSession, config: Config, progress: Progress = lambda stage: None, *, purging: bool = False
) -> Summary:
    with update_store(spark, config, "purge" if purging else "maintain", progress) as update:
        draft = update.draft
        update.derive()
        with update.stage("Checking the store"):
            if found := faults(draft):  # before VACUUM takes away the versions from which it might be restored
                raise StoreError(f"The store is not sound, so nothing was removed: {'; '.join(found)}.")
        notes = ["Checked, compacted and vacuumed.", _apply_statement_retention(draft)]
        _thin_checkpoints(draft)

        if purging:
            days = counted(draft.state.retention_days, "day")
            notes.append(f"Deleted the versions up to {draft.version - 1}. Later ones are still kept for {days}.")
        summary = update.publish(Summary(draft.version, " ".join(filter(None, notes))), partial(compact, draft))
        with update.stage("Vacuuming"):
            vacuum(draft, purging=purging)
        return summary


def purge(spark: SparkSession, config: Config, progress: Progress = lambda stage: None) -> Summary:
    """Maintain the store, and this once keep no old version. The retention stays as it is."""
    return maintain(spark, config, progress, purging=True)


def _remove(draft: Draft, table: str, condition: str) -> None:
    if not draft.read(table).where(condition).isEmpty():
        draft.replace(table, draft.read(table).limit(0), condition)


def _apply_statement_retention(draft: Draft) -> str:
    """Remove the statements that are past their retention, and return a note on it.

    Days are counted back from the watermark. The floor is a checkpoint, so that a rebuild can start from it.
    """
    state = draft.state
    if state.statement_days is None or state.logs is None:
        return ""
    floor = state.start_for(state.logs.watermark // DAY - state.statement_days + 1)
    if floor is None or floor == state.retention_floor:
        return ""
    for table in ("statements", "copies", "runs", "digests"):
        _remove(draft, table, f"day < {day_literal(floor)} and day is not null")
    later = tuple(day for day in state.checkpoints if day >= floor)
    draft.state = msgspec.structs.replace(state, retention_floor=floor, checkpoints=later)
    return f"Removed the statements and runs before {date_of(floor)}; what was derived from them stays."


def _thin_checkpoints(draft: Draft) -> None:
    draft.state = state = msgspec.structs.replace(draft.state, checkpoints=thinned(draft.state))
    unused = f"day not in ({', '.join(map(day_literal, state.checkpoints))})" if state.checkpoints else "true"
    too_old = (
        "false"
        if state.retention_floor is None
        else f"day <= {day_literal(state.retention_floor - LONGEST_SILENCE_DAYS)}"
    )
    _remove(draft, "checkpoints", f"(kind != 'connection' and {unused}) or (kind = 'connection' and {too_old})")
