"""`withdraw`: taking a wrongly mined source or period out of the store."""

from __future__ import annotations

import os
from dataclasses import dataclass
from datetime import date
from fnmatch import fnmatchcase

from pyspark.sql import Column, SparkSession
from pyspark.sql import functions as F

from lineage_miner.collect.lake_folders import location_of
from lineage_miner.config import Config, is_local
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import DAY
from lineage_miner.core.wording import counted
from lineage_miner.declared.assets import FROM_CATALOG
from lineage_miner.mining.ingest import deduplicate
from lineage_miner.mining.ingest.declared import withdraw_declared
from lineage_miner.mining.ingest.stored_exports import IS_EXPORT, StoredExports
from lineage_miner.mining.summary import Progress, Summary
from lineage_miner.mining.update import StoreUpdate, update_store
from lineage_miner.sources.files import local_path
from lineage_miner.store.frames import as_rows_of, day_number, from_day
from lineage_miner.store.state import date_of, day_of
from lineage_miner.store.tables import LISTINGS, StatementRow


@dataclass(frozen=True)
class Withdrawal:
    sources: tuple[str, ...] = ()
    first: date | None = None
    last: date | None = None
    catalogs: bool = False

    def covers(self, file: str) -> bool:
        """Whether a file is of one of the sources: a file, a folder, a glob or a table, as named for mining."""
        local = [os.path.normpath(local_path(source)) for source in self.sources if is_local(source)]
        names = [name.rstrip("/") for name in (*self.sources, *local)]
        return any(f"{file}/".startswith(f"{name}/") or fnmatchcase(f"{file}/", f"{name}/*") for name in names)


def withdraw(
    spark: SparkSession, config: Config, wanted: Withdrawal, progress: Progress = lambda stage: None
) -> Summary:
    with update_store(spark, config, "withdraw", progress) as update:
        draft, notes = update.draft, []
        with update.stage("Finding what to withdraw"):
            declared = [] if wanted.first or wanted.last else withdraw_declared(draft, wanted.covers)
            if declared:
                notes.append(f"Withdrew {counted(len(declared), 'file')} of code or declarations.")
            notes += (exports := [_withdraw_exports(update, wanted), _withdraw_histories(update, wanted)])
            if wanted.sources or wanted.first or wanted.last:
                notes.append(_withdraw_statements(update, wanted, may_be_none=bool(declared or any(exports))))
        return update.publish(Summary(draft.version, " ".join(filter(None, notes))))


def _withdraw_exports(update: StoreUpdate, wanted: Withdrawal) -> str:
    draft, stored = update.draft, StoredExports(update)
    if wanted.catalogs:
        draft.replace("catalog", draft.read("catalog").limit(0))
        withdraw_declared(draft, lambda file: file == FROM_CATALOG)
        update.invalidate_from(None)
    first, last = wanted.first or date.min, wanted.last or date.max
    gone = [
        row
        for row in stored.rows
        if wanted.catalogs or (wanted.covers(row.file) and first <= date_of(row.exported_at // DAY) <= last)
    ]
    if not gone and not wanted.catalogs:
        return ""
    stored.change([], gone)
    draft.replace("files", draft.read("files").where(f"not ({IS_EXPORT})"))  # so that any can be mined again
    return f"Withdrew {'all catalog exports' if wanted.catalogs else counted(len(gone), 'catalog export')}."


def _withdraw_histories(update: StoreUpdate, wanted: Withdrawal) -> str:
    """Remove what some files, or the tables under `lake+URI`, gave. Those tables are then collected whole again."""
    if not (draft := update.draft).has("table_histories"):
        return ""
    rows = draft.read("table_histories")
    goes = F.col("file").isin([file for (file,) in rows.select("file").distinct().collect() if wanted.covers(file)])
    for source in (source for source in wanted.sources if source.startswith("lake+")):
        goes |= F.concat("location", F.lit("/")).startswith(f"{location_of(source.partition('+')[2])}/")
    goes &= day_number("at").between(day_of(wanted.first or date.min), day_of(wanted.last or date.max))
    goes |= F.lit(wanted.catalogs)
    if not (tables := [location for (location,) in rows.where(goes).select("location").distinct().collect()]):
        return ""
    mark = F.when(~(F.col("kind").isin(*LISTINGS) & F.col("location").isin(tables)), F.col("mark"))
    draft.replace("table_histories", rows.where(~goes).withColumn("mark", mark))
    draft.replace("files", draft.read("files").where(f"not ({IS_EXPORT})"))
    update.invalidate_from(None)
    return f"Withdrew history of {counted(len(tables), 'table')}."


def _withdraw_statements(update: StoreUpdate, wanted: Withdrawal, *, may_be_none: bool) -> str:
    draft, floor = update.draft, update.draft.state.retention_floor
    is_wanted, named = F.lit(True), []
    if wanted.sources:
        known = draft.read("files").where(f"not ({IS_EXPORT})").select("file")
        known = known.union(draft.read("statements").select("file")).distinct()
        files = sorted(file for (file,) in known.collect())
        if not (named := list(filter(wanted.covers, files))):
            if may_be_none:
                return ""
            raise ConfigError(
                f"Nothing was mined from {' or '.join(wanted.sources)}. Among what was: {', '.join(files[-3:])}. "
                "An export of columns alone is withdrawn with --catalogs."
            )
        is_wanted &= F.col("file").isin(named)
    is_wanted &= F.col("day") >= wanted.first if wanted.first else F.lit(True)
    is_wanted &= F.col("day") <= wanted.last if wanted.last else F.lit(True)
    found = draft.read("statements").union(draft.read("copies")).where(is_wanted & _is_above_floor(floor))
    [(count, first, last)] = found.agg(F.count_distinct("statement_id"), F.min("day"), F.max("day")).collect()
    kept = (
        "" if floor is None else f" What was derived from days up to {date_of(floor)} stays: their statements are gone."
    )
    if not count and not named:
        raise ConfigError(f"The store has no statement in that period.{kept}")
    remove_statements(update, is_wanted, day_of(first) if first else None)
    restore_spare_copies(update)
    # All files that reach into its days count as not yet mined, so that a period can be mined again.
    overlaps = F.lit(False)
    if first:
        overlaps = (day_number("first_at") <= day_of(last)) & (day_number("last_at") >= day_of(first))
    files_left = draft.read("files").withColumn("fingerprint", F.when(overlaps, None).otherwise(F.col("fingerprint")))
    draft.replace("files", files_left if wanted.first or wanted.last else files_left.where(~F.col("file").isin(named)))
    period = f", {first} to {last}" if first else ""
    again = "" if wanted.first or wanted.last else "Those that another file held too are kept. "
    again += "Any file of those days is read again when it is next named."
    return f"Withdrew {counted(count, 'statement')}{period}. {again}{kept}"


def _is_above_floor(floor: int | None) -> Column:
    return F.expr(from_day(None if floor is None else floor + 1))


def remove_statements(update: StoreUpdate, condition: Column, first_day: int | None) -> None:
    """Remove the statements that meet a condition. None is before `first_day`, nor is any that is added later."""
    draft = update.draft
    goes = F.coalesce(condition & _is_above_floor(draft.state.retention_floor), F.lit(False))
    for table in {"statements", "copies"} & draft.base.keys():
        draft.replace(table, draft.read(table).where(from_day(first_day)).where(~goes), from_day(first_day))
    update.invalidate_from(first_day)
    update.removed_from.append(first_day)


def restore_spare_copies(update: StoreUpdate) -> None:
    """After statements have been removed, let the copies that other files had of them take their place."""
    draft, days = update.draft, update.removed_from
    if days and "copies" in draft.base:
        since = from_day(None if None in days else min(day for day in days if day is not None))
        spare, stored = (draft.read(table).where(since) for table in ("copies", "statements"))
        best = deduplicate.ranked(spare, stored).where("is_best")
        # A copy overrules another by being mined later.
        later = F.when(F.col("supersedes"), draft.mined_at).otherwise(F.col("mined_at"))
        draft.append(
            "statements", draft.materialize("restored", as_rows_of(StatementRow, best.withColumn("mined_at", later)))
        )
