"""From the stored statements to every other table. A night, a backfill and a rebuild differ only in where they start.

What is derived for a day depends on no later day but the next. So when a day changes, it is enough to go back to a
checkpoint before it, and to replace all that follows.
"""

from __future__ import annotations

from functools import reduce
from operator import and_, attrgetter
from typing import NamedTuple

import msgspec
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lineage_miner.core.model import DAY
from lineage_miner.engine.intervals import FINAL_AFTER
from lineage_miner.mining.derive import partitioning, schemas, tables
from lineage_miner.mining.derive.counts import StatementCount
from lineage_miner.mining.derive.edges import build_intervals, components
from lineage_miner.mining.derive.grouping import schema_change_hours, with_reads_summed
from lineage_miner.mining.derive.histories import Histories
from lineage_miner.mining.derive.partitioning import LONGEST_SILENCE_DAYS, TRANSACTION, footprints, shape_traits
from lineage_miner.mining.derive.replay import replay
from lineage_miner.mining.derive.requests import with_requests_settled
from lineage_miner.mining.ingest.deduplicate import corrections, final_statements, without_premature
from lineage_miner.mining.ingest.shapes import known_aliases
from lineage_miner.mining.spark.arrow_udf import Buckets, DayRange, lookup, part
from lineage_miner.mining.summary import Stages
from lineage_miner.store.draft import EVERYTHING, Draft
from lineage_miner.store.frames import day_literal, frame_of, from_day
from lineage_miner.store.state import LogSpan, checkpoint_days
from lineage_miner.store.tables import NO_LOGS, TABLES, CheckpointRow, CoverageRow, LoggingRow


class _Workload(NamedTuple):
    """The statements that are being derived, and what the passes must know to run them."""

    statements: DataFrame
    """Each with the traits of its shape, and with what its session does as a whole."""
    as_run: DataFrame
    """The same without those, which is cheaper to read."""
    shapes: DataFrame
    shape_uses: DataFrame
    saved_sessions: DataFrame
    session_days: DataFrame
    dialects: set[str]
    day_range: DayRange
    buckets: Buckets


def derive(draft: Draft, start: int | None, stage: Stages, histories: Histories | None = None) -> list[StatementCount]:
    """Replace all that follows from the statements since a day, and return the counts of those of every day."""
    derivation = _Derivation(draft, start, histories)
    with stage("Settling schemas"):
        workload = derivation.workload()
        schema_history = derivation.schema_pass(workload)
    with stage("Replaying statements"):
        replayed = derivation.replay_pass(workload, schema_history)
    with stage("Folding edges and reads"):
        intervals = derivation.edge_pass(workload, schema_history, replayed)
        derivation.replace_tables(workload, schema_history, replayed, intervals)
        derivation.replace_logging(workload.shape_uses)
        return derivation.replace_coverage(part(replayed, "statement_count"))


class _Derivation:
    def __init__(self, draft: Draft, start: int | None, histories: Histories | None) -> None:
        self.draft, self.start, self.histories = draft, start, histories

    def workload(self) -> _Workload:
        draft, statements = self.draft, with_requests_settled(self.draft, partitioning.as_run(self.statements()))
        uses = draft.materialize("uses", schemas.shape_uses(statements))
        dialects, day_range, buckets = self.plan(uses)
        shapes = draft.read("shapes").drop("text").join(uses, "shape_id", "left_semi")
        sessions = self.saved_sessions(statements)
        session_footprints = draft.materialize("footprints", footprints(shapes, sessions))
        traits = draft.materialize("traits", shape_traits(shapes, uses, session_footprints))
        with_traits = statements.join(traits, "shape_id", "left")
        days = draft.materialize("sessions", partitioning.days_with_state(with_traits, sessions, session_footprints))
        with_sessions = partitioning.with_sessions(with_traits, days)
        return _Workload(with_sessions, statements, shapes, uses, sessions, days, dialects, day_range, buckets)

    def schema_pass(self, workload: _Workload) -> DataFrame:
        """Rows of `SchemaHistory`: every table's schema at every time."""
        draft = self.draft
        evidence = schemas.Evidence(
            seen_qualified=schemas.seen_qualified(workload.shape_uses, workload.shapes),
            exported=schemas.valid_exports(draft.read("catalog")),
            aliases=self.histories.aliases() if self.histories else known_aliases(draft),
            checkpoint=self.checkpoint("entries"),
            definitions=self.definitions(workload),
        )
        changes = partitioning.schema_changes(workload.statements)
        shapes = workload.shapes.where(F.col("role") >= TRANSACTION)
        if not workload.dialects.isdisjoint(schemas.UNSURE_DIALECTS):
            changes, shapes = schemas.with_last_uses(
                changes, shapes, workload.statements, workload.shapes, evidence.checkpoint
            )
        history = schemas.build_schema_history(
            changes, shapes, workload.saved_sessions, evidence, workload.day_range, draft.state.naming
        )
        return draft.materialize("schema_history", history)

    def definitions(self, workload: _Workload) -> DataFrame:
        draft, held = self.draft, lookup(self.checkpoint("dependencies"), "dependencies")
        if self.histories:
            held = held.union(self.histories.states(self.start, workload.statements, workload.shapes))
        if not draft.has("catalog_exports"):
            return held
        exports, objects = draft.read("catalog_exports"), draft.read("catalog_objects")
        return held.union(schemas.export_lookups(exports, objects, draft.read("shapes"), self.start))

    def replay_pass(self, workload: _Workload, schema_history: DataFrame) -> DataFrame:
        """Rows of `Replayed`: what each statement read and changed."""
        draft, shapes, buckets = self.draft, workload.shapes, workload.buckets
        hours = draft.materialize("change_hours", schema_change_hours(shapes, workload.shape_uses, schema_history))
        rows = partitioning.in_partitions(with_reads_summed(workload.statements, hours), workload.session_days, buckets)
        replayed = replay(rows, shapes, workload.saved_sessions, schema_history, draft.state, buckets)
        return draft.materialize("replayed", replayed)

    def edge_pass(self, workload: _Workload, schema_history: DataFrame, replayed: DataFrame) -> DataFrame:
        """Rows of `Intervals`: the edges and the runs of every target."""
        members = self.draft.materialize("components", components(replayed))
        steps = replayed.select("step", "change").union(schema_history.select("step", "change"))
        intervals = build_intervals(steps, members, self.checkpoint("target"), workload.day_range, workload.buckets)
        return self.draft.materialize("intervals", intervals)

    def replace_tables(
        self, workload: _Workload, schema_history: DataFrame, replayed: DataFrame, intervals: DataFrame
    ) -> None:
        draft, day_range = self.draft, workload.day_range
        reads = draft.materialize_for("reads", self.kept(tables.daily_reads(replayed), "asset"))
        runs, gaps = part(intervals, "run"), tables.gaps(replayed.select("gap").union(intervals.select("gap")))
        if self.histories:
            runs = draft.materialize("matched_runs", self.histories.with_commits(runs, self.start))
            gaps = self.histories.gaps(gaps, runs)
        runs = self.kept(runs, "target").withColumn("sources", F.filter("sources", self.is_kept))
        usage = draft.materialize("usage", tables.usage(self.checkpoint("usage"), reads, runs, day_range.checkpoints))
        daily = {"reads": reads, "runs": runs, "gaps": gaps, "unknown_calls": tables.unknown_calls(replayed)}
        daily["digests"] = tables.digests(workload.as_run)
        for table, rows in daily.items():
            draft.replace(table, rows, from_day(self.start))
        self.replace_intervals(schema_history, intervals)
        self.replace_totals(usage.where("until is null"), self.kept(part(schema_history, "final_state"), "asset"))
        checkpoints = [part(frame, "checkpoint") for frame in (schema_history, replayed, intervals)]
        later = EVERYTHING if self.start is None else f"day > {day_literal(self.start)}"
        draft.replace("checkpoints", reduce(DataFrame.union, [*checkpoints, tables.usage_checkpoints(usage)]), later)

    def saved_sessions(self, statements: DataFrame) -> DataFrame:
        """The sessions of some statements as they stood at the checkpoint."""
        sessions = partitioning.saved_sessions(self.checkpoint("connection", LONGEST_SILENCE_DAYS))
        sessions = sessions.join(statements, "session", "left_semi")
        return sessions if self.start is None else self.draft.materialize("saved_sessions", sessions)

    def is_kept(self, asset: Column) -> Column:
        """Whether the rules keep an asset. Asked only now, so that lineage passes through those left out."""
        kept = self.draft.state.assets.kept
        return asset.rlike(kept) if kept else F.lit(True)

    def kept(self, rows: DataFrame, *assets: str) -> DataFrame:
        return rows.where(reduce(and_, (self.is_kept(F.col(asset)) for asset in assets)))

    def checkpoint(self, kind: str, days_back: int = 1) -> DataFrame:
        if self.start is None:
            return frame_of(self.draft.spark, CheckpointRow)
        days = f"day between {day_literal(self.start - days_back + 1)} and {day_literal(self.start)}"
        return self.draft.read("checkpoints").where(f"kind = '{kind}' and {days}")

    def earlier(self, table: str, condition: str) -> DataFrame:
        """The stored rows that this derivation leaves as they are."""
        return (
            frame_of(self.draft.spark, TABLES[table]) if self.start is None else self.draft.read(table).where(condition)
        )

    def statements(self) -> DataFrame:
        draft = self.draft
        stored = draft.read("statements").where(from_day(self.start))
        corrected = draft.materialize_if_any("corrections", corrections(stored))
        final = without_premature(stored if corrected is None else final_statements(stored, corrected))
        return final.withColumn("is_new", (F.unix_micros("mined_at") == draft.started_at) & ~F.col("supersedes"))

    def plan(self, uses: DataFrame) -> tuple[set[str], DayRange, Buckets]:
        """The dialects, days and units of work of the passes. Notes the checkpoints and the watermark in the state."""
        draft, state, start = self.draft, self.draft.state, self.start
        days = uses.groupBy(F.unix_date("day").alias("day")).agg(
            F.min("first").alias("first"),
            F.max("last").alias("last"),
            F.sum("statements").alias("statements"),
            F.collect_set("dialect").alias("dialects"),
        )
        rows = days.collect()
        dated = sorted((row for row in rows if row.day is not None), key=attrgetter("day"))
        past = [row for row in dated if row.first <= draft.started_at + DAY] or dated
        wanted = checkpoint_days([row.day for row in dated], draft.started_at)
        new = [day for day in wanted if start is None or day > start]
        kept = [day for day in state.checkpoints if start is not None and day <= start]
        logs = LogSpan(past[0].first, past[-1].last) if past else None
        if start is not None and state.logs:
            logs = LogSpan(state.logs.first, logs.watermark if logs else start * DAY - 1)
        draft.state = msgspec.structs.replace(state, checkpoints=(*kept, *new), logs=logs)
        buckets = Buckets.for_rows(draft.spark, sum(row.statements for row in rows))
        first_at = logs and logs.first if start is None else start * DAY if start == state.retention_floor else None
        return {dialect for row in rows for dialect in row.dialects}, DayRange(start, new, first_at), buckets

    def replace_intervals(self, schema_history: DataFrame, intervals: DataFrame) -> None:
        draft, start = self.draft, (self.start or 0) * DAY
        until = draft.state.logs.watermark if draft.state.logs else 0
        is_dormant = F.col("valid_to").isNull() & F.coalesce(F.unix_micros("dormant_from") <= until, F.lit(False))
        for table in ("edges", "column_edges"):
            final = self.earlier(table, f"valid_to < timestamp_micros({start - FINAL_AFTER})")
            edges = self.kept(part(intervals, table[:-1]), "source", "target")
            draft.replace(table, edges.withColumn("dormant", is_dormant).unionByName(final))
        final = self.earlier(
            "schemas", f"valid_to < timestamp_micros({start}) and began_by not in {schemas.EXTERNAL_EVIDENCE}"
        )
        draft.replace("schemas", self.kept(part(schema_history, "schema"), "asset").unionByName(final))
        final = self.earlier("dependencies", f"valid_to < timestamp_micros({start})")
        draft.replace("dependencies", self.kept(part(schema_history, "dependency"), "asset").unionByName(final))
        final = self.earlier("job_changes", f"noticed_at < timestamp_micros({start})")
        changes = tables.job_changes(self.kept(part(intervals, "job_change"), "target"), draft.read("shapes"))
        draft.replace("job_changes", changes.unionByName(final))

    def replace_totals(self, usage: DataFrame, final_states: DataFrame) -> None:
        draft = self.draft
        draft.replace("consumers", usage.where("consumer is not null"))
        draft.replace("assets", tables.assets(draft.read("edges"), usage, final_states))
        draft.replace("columns", tables.columns(draft.read("column_edges"), usage, final_states))

    def replace_logging(self, uses: DataFrame) -> None:
        kinds = uses.withColumn("logged_as", F.explode_outer("logged_as")).groupBy(*LoggingRow._fields[:-1])
        rows = kinds.agg(F.coalesce(F.bit_or("hours"), F.lit(0)).alias("hours"))
        self.draft.replace("logging", rows.unionByName(self.earlier("logging", f"not {from_day(self.start)}")))

    def replace_coverage(self, statement_counts: DataFrame) -> list[StatementCount]:
        draft = self.draft
        earlier = self.earlier("coverage", f"not {from_day(self.start)} and status != '{NO_LOGS}'")
        both = statement_counts.unionByName(earlier.withColumn("is_new", F.lit(False))).withColumn(
            "day", F.unix_date("day")
        )
        by_status = both.groupBy("day", "dialect", "status", "reason", "is_new")
        totals = [
            StatementCount(**row.asDict()) for row in by_status.agg(F.sum("statements").alias("statements")).collect()
        ]
        rows = tables.coverage_rows(totals, draft.state.logs.watermark // DAY if draft.state.logs else None)
        draft.replace("coverage", frame_of(draft.spark, CoverageRow, rows))
        return totals
