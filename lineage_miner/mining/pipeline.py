"""One run, from logs to a published version."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import reduce
from typing import TypeVar

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from lineage_miner.config import Input
from lineage_miner.dialects import dialect_named
from lineage_miner.errors import ConfigError, InputError
from lineage_miner.mining import intake, lanes, results
from lineage_miner.mining.folding import families, fold
from lineage_miner.mining.inputs import remote_files
from lineage_miner.mining.lookups import known_tables
from lineage_miner.mining.outcomes import with_final_outcomes
from lineage_miner.mining.python import Buckets, part
from lineage_miner.mining.reading import FATAL, read_logs
from lineage_miner.mining.replaying import replay
from lineage_miner.mining.settling import settle
from lineage_miner.mining.summary import Summary
from lineage_miner.mining.survey import Survey, layout_finder
from lineage_miner.sources.files import Files
from lineage_miner.sources.layouts import Layout
from lineage_miner.sql.sandbox import analyser_version
from lineage_miner.store.writer import StoreWriter, Totals

Place = TypeVar("Place", bound=Input)


def mine(spark: SparkSession, survey: Survey, progress: Callable[[str], None] = lambda stage: None) -> Summary:
    """Mine on the caller's session, whose settings stay as they are."""
    return _Run(spark, survey, progress).mine()


class _Run:
    def __init__(self, spark: SparkSession, survey: Survey, progress: Callable[[str], None]) -> None:
        self.spark, self.survey, self.progress = spark, survey, progress
        self.started_at = time.time_ns() // 1000
        self.seconds: dict[str, float] = {}
        with self.stage("Opening the store"):
            self.store = StoreWriter(spark, survey.store)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        self.progress(name)
        start = time.monotonic()
        yield
        self.seconds[name] = round(time.monotonic() - start, 1)

    def mine(self) -> Summary:
        store, mined_at = self.store, F.timestamp_micros(F.lit(self.started_at))
        try:
            with self.stage("Reading logs"):  # whatever refuses the input does so here, before any table is written
                logs = list(self.groups(self.survey.sources))
                incoming = store.keep("incoming", _union([read_logs(self.spark, *group) for group in logs]))
                counts, dialects = _counted(incoming)
                exported = self.read_catalogs(dialects)
            with self.stage("Analysing new shapes"):
                new_shapes = self.add_shapes(incoming)
            with self.stage("Storing statements"):
                store.append("statements", intake.new_statements(incoming, store.read("statements"), mined_at))
                if exported is not None:
                    store.append("catalog", intake.catalog_tables(exported, mined_at))
            replayed = self.derive()
            with self.stage("Publishing"):
                verdicts = self.verdicts(replayed)
                summary = self.summary(sum(len(paths) for _, _, paths in logs), counts, verdicts, new_shapes)
                store.publish(analyser_version(), asdict(summary), _totals(verdicts))
        finally:
            store.clear_work()
        return summary

    def groups(self, places: list[tuple[Place, Files | None]]) -> Iterator[tuple[Place, Layout, list[str]]]:
        for place, files in places:
            for layout, paths in (files or remote_files(self.spark, place.label, layout_finder(place))).items():
                yield place, layout, paths

    def read_catalogs(self, dialects: set[str]) -> DataFrame | None:
        frames = []
        for place, layout, paths in self.groups(self.survey.catalogs):
            if place.dialect is None and len(dialects) > 1:
                raise ConfigError(f"{place.label}: the logs are in several dialects. Give this catalog's `dialect`.")
            dialect = dialect_named(place.dialect or next(iter(dialects), "ansi"))
            frames.append(intake.read_catalog(self.spark, place, layout, paths, dialect))
        if not frames:
            return None
        exported = self.store.keep("exported", _union(frames))
        if refusal := part(exported, "refusal").first():
            raise InputError(refusal.message)
        columns = part(exported, "column")
        places = columns.groupBy("catalog", "schema", "table", "position").agg(
            F.count_distinct("column").alias("names")
        )
        if clash := places.where(F.col("names") > 1).first():
            raise InputError(
                f"The catalog exports disagree on the columns of {clash.schema}.{clash.table}. Give the newest only."
            )
        return columns

    def add_shapes(self, incoming: DataFrame) -> int:
        shapes = self.store.keep("shapes", intake.unanalysed_shapes(incoming, self.store.read("shapes")))
        count = shapes.count()
        if count or not self.store.has("shapes"):
            self.store.append("shapes", intake.analysed(shapes, count))
        return count

    def derive(self) -> DataFrame:
        """Everything else follows from the stored statements, so the order in which logs came cannot matter."""
        store = self.store
        with self.stage("Settling schemas"):
            shapes = store.read("shapes").where(F.col("analyser") == analyser_version()).drop("text")
            catalog = intake.latest_catalog(store.read("catalog"))
            statements = store.keep(
                "statements", lanes.with_connections(with_final_outcomes(store.read("statements")), shapes)
            )
            buckets = Buckets.for_rows(self.spark, statements.count())
            known = store.keep("known", known_tables(statements, shapes, catalog))
            defined = store.keep("defined", settle(lanes.schema_changes(statements), shapes, known))
        with self.stage("Replaying statements"):
            facts = known.unionByName(defined.select("name", F.lit("defined").alias("kind"), "json"))
            replayed = store.keep("replayed", replay(lanes.in_lanes(statements, buckets), shapes, facts, buckets))
        with self.stage("Folding edges and reads"):
            members = store.keep("families", families(part(replayed, "tie")))
            folded = store.keep("folded", fold(part(replayed, "run"), part(replayed, "change"), members, buckets))
            reads = store.keep("reads", results.daily_reads(replayed))
        with self.stage("Writing tables"):
            edges, column_edges, runs = part(folded, "edge"), part(folded, "column_edge"), results.runs(replayed)
            definitions = results.definitions(defined, catalog)
            store.replace(
                {
                    "assets": results.assets(edges, reads, runs, definitions),
                    "columns": results.columns(column_edges, reads, definitions),
                    "consumers": results.consumers(reads),
                    "edges": edges,
                    "column_edges": column_edges,
                    "runs": runs,
                    "reads": reads,
                    "gaps": results.gaps(replayed),
                    "coverage": results.coverage(replayed),
                }
            )
        return replayed

    def verdicts(self, replayed: DataFrame) -> list[tuple[bool, str, str, int]]:
        """Whether the statements are this run's, their status, its reason, and their number."""
        is_new = (F.col("mined_at") == self.started_at).alias("is_new")
        rows = part(replayed, "verdict").groupBy(is_new, "status", "reason").sum("statements").collect()
        return [tuple(row) for row in rows]

    def summary(
        self, files: int, counts: Counter[str | None], verdicts: list[tuple[bool, str, str, int]], new_shapes: int
    ) -> Summary:
        by_status: dict[str, Counter[str]] = {"used": Counter(), "set_aside": Counter(), "gap": Counter()}
        for is_new, status, reason, statements in verdicts:
            by_status[status][reason] += statements * is_new
        fresh = sum(counter.total() for counter in by_status.values())
        set_aside = by_status["set_aside"] + Counter({rule: count for rule, count in counts.items() if rule})
        set_aside += Counter(already_mined=counts[None] - fresh)
        gaps = dict((+by_status["gap"]).most_common())
        used = by_status["used"].total()
        return Summary(
            self.store.version,
            files,
            counts.total(),
            used,
            dict(set_aside.most_common()),
            gaps,
            new_shapes,
            self.seconds,
        )


def _union(frames: list[DataFrame]) -> DataFrame:
    return reduce(lambda first, second: first.unionByName(second), frames)


def _counted(incoming: DataFrame) -> tuple[Counter[str | None], set[str]]:
    """Records by the rule that set them aside, if any; and the dialects of the statements."""
    refusal = F.min(F.when(F.col("rule") == FATAL, F.concat_ws(": ", "file", "gap_detail")))
    dialect = F.when(F.col("at").isNotNull(), F.col("dialect"))
    counts: Counter[str | None] = Counter()
    rows = incoming.groupBy("rule", dialect).agg(F.sum("records"), refusal).collect()
    for rule, _, records, message in rows:
        if message:
            raise InputError(message)
        counts[rule] += records
    return counts, {row[1] for row in rows if row[1]}


def _totals(verdicts: list[tuple[bool, str, str, int]]) -> Totals:
    return Totals(
        sum(count for _, status, _, count in verdicts if status != "set_aside"),
        sum(count for _, status, _, count in verdicts if status == "gap"),
    )
