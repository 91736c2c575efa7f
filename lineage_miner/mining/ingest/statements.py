"""The steps from a run's log files to the store's `shapes`, `statements` and `files`."""

from __future__ import annotations

from collections import Counter
from functools import reduce

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.config import Source
from lineage_miner.core.errors import InputError
from lineage_miner.mining.derive.partitioning import LONGEST_SILENCE_DAYS
from lineage_miner.mining.ingest import deduplicate, reread
from lineage_miner.mining.ingest.discover import Survey
from lineage_miner.mining.ingest.files import Unread, file_rows, replace_outdated_readings, split_off, unmined
from lineage_miner.mining.ingest.normalize import EXPORT, FATAL, HOSTED_LOG, SERVER_LOG, WARNING, StagedStatement
from lineage_miner.mining.ingest.read import read_logs
from lineage_miner.mining.ingest.servers import check_servers
from lineage_miner.mining.ingest.shapes import add_shapes, first_day_with_new_alias
from lineage_miner.mining.update import StoreUpdate
from lineage_miner.mining.upkeep.pseudonyms import pseudonyms_of
from lineage_miner.mining.upkeep.withdraw import remove_statements, restore_spare_copies
from lineage_miner.sources.detect import CATALOG
from lineage_miner.store.draft import Draft
from lineage_miner.store.frames import as_rows_of, between_days, day_number
from lineage_miner.store.tables import StatementRow

_PAST_RETENTION = "past_retention"
_AFTER_EVERY_DAY = 10**7
"""Every derivation takes in the records that have no time, so for them the latest checkpoint will do."""


class Ingestion:
    """One run's logs on their way into the store. Its public methods are the steps, in their order."""

    def __init__(self, update: StoreUpdate, survey: Survey) -> None:
        self._update, self._draft = update, update.draft
        self._draft.state = self._draft.state.under_key(update.key.id, self._draft.started_at)
        self.pseudonyms = pseudonyms_of(self._draft.state, update.key)
        groups, self.files_already_mined = unmined(self._draft, survey)
        self.unmined = [group for group in groups if _is_log(group)]
        self.exports = [group for group in groups if not _is_log(group)]
        """The catalog exports, with those that reading finds among the logs."""
        self.statements_read = 0
        self.set_aside: Counter[str] = Counter()
        """The other records, by the rule that set them aside."""
        self.dialects: set[str] = set()
        self.warnings: list[str] = []
        self.new_shapes = 0
        self.new_days: list[int] = []
        """The days that have new statements, in order."""
        self._days: list[int] = []
        """Days that were read, with the first and the last among them."""
        self._server_logs: dict[str, bool] = {}
        """The files of servers with no `system`, each with whether a host's collector wrote it."""
        self._staged: DataFrame

    def read(self) -> None:
        """Read the files that are not yet mined into rows of `StagedStatement`, and count them."""
        if self.unmined:
            self._staged = self._draft.materialize("incoming", self._staged_statements())
            self._count()

    def add_shapes(self) -> None:
        """Parse the shapes that the store lacks."""
        self._staged, self.new_shapes = add_shapes(self._draft, self._staged, self.pseudonyms)
        if self.new_shapes and (day := first_day_with_new_alias(self._draft)) is not None:
            self._update.invalidate_from(day)

    def add_statements(self) -> None:
        """Store the statements that the store lacks, and a row for each file that was read."""
        update, draft = self._update, self._draft
        spans = draft.materialize("spans", deduplicate.file_spans(self._staged))
        files = file_rows(draft, self.unmined, spans)
        statements = deduplicate.placed(self._staged, spans).withColumn("mined_at", draft.mined_at)
        # Another export may put a statement at its end, and so in the next day.
        first_day, last_day = (min(self._days) - 1, max(self._days) + 1) if self._days else (0, 0)
        near = between_days(first_day, last_day)
        if "mysql" in self.dialects:
            statements = _with_databases_carried(draft, statements, first_day, last_day)
        readings = self._follow_rotation(files, first_day)
        replace_outdated_readings(update, files, min(self._days, default=None))
        statements = _with_ids_of_old_key(draft, statements, first_day, near)
        statements = _without_cut_records(update, statements, files, readings, first_day)
        draft.append("files", files)
        self._append(_new_statements(draft, statements, near))
        restore_spare_copies(update)
        if len(self._server_logs) > 1 or (self._server_logs and draft.last):
            self.warnings += check_servers(draft, self._server_logs, near)

    def _staged_statements(self) -> DataFrame:
        draft, key = self._draft, self._update.key
        frames = [
            read_logs(draft.spark, group.source, group.layout, group.paths, draft.state.rules, key)
            for group in self.unmined
            if isinstance(group.source, Source)
        ]
        rows = self.pseudonyms.applied(reduce(DataFrame.union, frames), StagedStatement)
        if (floor := draft.state.retention_floor) is not None:
            rows = rows.withColumn("rule", F.when(day_number("at") <= floor, _PAST_RETENTION).otherwise(F.col("rule")))
        hashed = F.when(F.col("connection").isNotNull(), F.xxhash64("connection"))  # it may hold an account's name
        return rows.withColumn("connection", hashed)

    def _count(self) -> None:
        rule = F.col("rule")
        day = F.when(rule.isNull(), day_number("at"))
        totals = self._staged.groupBy("rule", F.when(F.col("at").isNotNull(), F.col("dialect")).alias("dialect")).agg(
            F.sum("records").alias("records"),
            F.min(F.when(rule == FATAL, F.concat_ws(": ", "file", "gap_detail"))).alias("refusal"),
            F.collect_set(F.when(rule == WARNING, F.concat_ws(" ", "file", "gap_detail"))).alias("warnings"),
            F.collect_set(F.when(rule.isin(SERVER_LOG, HOSTED_LOG, EXPORT), F.col("file"))).alias("files"),
            F.min(day).alias("first_day"),
            F.max(day).alias("last_day"),
        )
        for row in totals.collect():
            if row.refusal:
                raise InputError(row.refusal)
            if row.rule == EXPORT:
                self.unmined, found = split_off(self.unmined, set(row.files))
                self.exports += found
                continue
            if row.rule is None:
                self.statements_read += row.records
            else:
                self.set_aside[row.rule] += row.records
            self.warnings += sorted(row.warnings)
            self._server_logs |= dict.fromkeys(row.files, row.rule == HOSTED_LOG)
            self.dialects.update(filter(None, [row.dialect]))
            self._days += [day for day in (row.first_day, row.last_day) if day is not None]

    def _follow_rotation(self, files: DataFrame, first_day: int) -> list[reread.Reading]:
        """Return the readings of logs that were read before, after giving stored rows their files' new names."""
        if all(group.layout.is_typed for group in self.unmined):
            return []
        if readings := reread.readings_of_one_log(self._draft, files):
            named = {file.removeprefix("file:"): each for g in self.unmined for file, each in g.signatures.items()}
            reread.follow_rotation(self._draft, readings, named, first_day)
        return readings

    def _append(self, statements: DataFrame) -> None:
        new = self._draft.materialize_for("statements", statements)
        days = [day for (day,) in new.select(F.unix_date("day")).distinct().collect()]
        self.new_days = sorted(day for day in days if day is not None)
        if days:
            self._draft.append("statements", new)
            self._update.invalidate_from(min(self.new_days, default=_AFTER_EVERY_DAY))


def _is_log(group: Unread) -> bool:
    return isinstance(group.source, Source) and group.layout.format != CATALOG.format


def _with_databases_carried(draft: Draft, statements: DataFrame, first_day: int, last_day: int) -> DataFrame:
    """The statements, with those at the start of a slow log in the database in which the file before it ended.

    MySQL writes `use` only when the database changes, and not again after the log has rotated.
    """
    is_slow = (F.col("dialect") == "mysql") & ~F.col("has_session_id") & F.col("logged_as").isin("fast", "slow")
    lacks = is_slow & F.col("catalog").isNull()
    starts = statements.where(lacks).groupBy("file", "system").agg(F.min("first_at").alias("start"))
    if (unplaced := draft.materialize_if_any("unplaced", starts)) is None:
        return statements
    columns = ("origin", "system", "at", "line", "catalog")
    stored = draft.read("statements").where(between_days(first_day - LONGEST_SILENCE_DAYS, last_day))
    placed = [rows.where(is_slow & ~lacks).select(*columns) for rows in (statements, stored)]
    ends = (
        reduce(DataFrame.union, placed)
        .groupBy("origin", F.col("system").alias("own_system"))
        .agg(F.min("at").alias("began"), F.max_by("catalog", "line").alias("database"))
    )
    is_before = F.col("system").eqNullSafe(F.col("own_system")) & (F.col("began") < F.col("start"))
    carried = unplaced.join(ends, is_before).groupBy("file").agg(F.max_by("database", "began").alias("database"))
    joined = statements.join(F.broadcast(draft.materialize("carried", carried)), "file", "left")
    return joined.withColumn("catalog", F.when(lacks, F.col("database")).otherwise(F.col("catalog"))).drop("database")


def _with_ids_of_old_key(draft: Draft, statements: DataFrame, first_day: int, near: str) -> DataFrame:
    """The statements, with the ids of any copies that were stored before the key changed."""
    if not (change := draft.state.key_changed) or first_day > change.last_day:
        return statements
    earlier = draft.read("statements").where(near).where(F.unix_micros("mined_at") < change.at)
    matched = deduplicate.with_stored_plan_ids(deduplicate.with_stored_ids(statements, earlier), earlier)
    return draft.materialize("matched", matched)


def _without_cut_records(
    update: StoreUpdate, statements: DataFrame, files: DataFrame, readings: list[reread.Reading], first_day: int
) -> DataFrame:
    """The statements, less those that were read while being written. Stored ones of that kind are removed."""
    if not readings:
        return statements
    cut = reread.cut_among(update.draft, statements, files, readings)
    if stored := [each for each in cut if each.mined < update.draft.started_at]:
        since = min(first_day, *(first_day if each.day is None else each.day for each in stored))
        remove_statements(update, reread.is_among(stored), since)
    return statements.where(~reread.is_among(cut))


def _new_statements(draft: Draft, statements: DataFrame, near: str) -> DataFrame:
    """One row for each statement that the store lacks, or has a worse copy of. Other files' copies go to `copies`."""
    stored = draft.read("statements").where(near)
    repeated = draft.materialize_if_any("repeated", deduplicate.repeated_keys(statements, stored))
    new = as_rows_of(StatementRow, deduplicate.sole_copies(statements, repeated))
    if repeated is None:
        return new
    ranked = deduplicate.repeated_copies(statements, repeated, stored)
    ranked = draft.materialize("ranked", ranked.select("is_best", *StatementRow._fields))
    spare = draft.materialize_for(
        "copies", deduplicate.spare_copies(ranked, stored.union(draft.read("copies").where(near)))
    )
    if not spare.isEmpty():
        draft.append("copies", spare)
    return new.union(as_rows_of(StatementRow, ranked.where("is_best")))
