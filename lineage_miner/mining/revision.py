"""What every command that writes has in common: open the store, change what was mined, derive what follows, publish."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

import msgspec
from pyspark.sql import SparkSession

from lineage_miner.config import Config
from lineage_miner.errors import StoreError
from lineage_miner.mining.claims import claims_from
from lineage_miner.mining.deriving import derive
from lineage_miner.mining.replayed import Verdict
from lineage_miner.mining.shapes import analyse_again
from lineage_miner.mining.stages import Progress, Stages
from lineage_miner.mining.summary import Summary
from lineage_miner.sql.sandbox import analyser_version
from lineage_miner.store.draft import NOTHING, Draft
from lineage_miner.store.metastore import location_of, register
from lineage_miner.store.publishing import Release, publish
from lineage_miner.store.state import date_of


class Revision:
    def __init__(self, draft: Draft, command: str, stage: Stages) -> None:
        self.draft, self.command, self.stage = draft, command, stage
        self.verdicts: list[Verdict] | None = None
        """None while nothing has been derived."""
        self._touched: list[int | None] = []
        self._start: int | None = None

    def touch(self, day: int | None = None) -> None:
        """Say that a day's statements have changed, or with None that all must be derived again."""
        self._touched.append(day)

    def analyse_again(self) -> int:
        with self.stage("Analysing stored shapes"):
            self.touch()
            return analyse_again(self.draft)

    def derive(self) -> None:
        if self._touched:
            days = [day for day in self._touched if day is not None]
            self._start = self.draft.state.start_for(None if None in self._touched else min(days))
            self._note_claims()
            self.verdicts, self._touched = derive(self.draft, self._start, self.stage), []

    def _note_claims(self) -> None:
        """A database that a second system turns out to have changes its name, in all the past."""
        before, write = self.draft.state, self.draft.writes.get("statements")
        since = None if write and write.replacing != NOTHING else self._start  # a withdrawal may take a claim back
        claims = claims_from(self.draft, since) | set(() if since is None else before.claims)
        self.draft.state = msgspec.structs.replace(before, claims=tuple(sorted(claims)))
        if self.draft.state.naming.systems.prefixes != before.naming.systems.prefixes:
            self._start = before.start_for(None)

    def publish(self, summary: Summary, then: Callable[[], object] = lambda: None) -> Summary:
        self.derive()
        derived_from = None if self._start is None else date_of(self._start)
        summary = replace(summary, derived_from=derived_from, seconds=self.stage.seconds)
        with self.stage("Publishing"):
            publish(self.draft, Release(self.command, analyser_version(), asdict(summary), *self._totals()), then)
        return summary

    def _totals(self) -> tuple[int, int]:
        if self.verdicts is None:
            return self.draft.last.get("statements", 0), self.draft.last.get("statements_with_gaps", 0)
        bearing = [verdict for verdict in self.verdicts if verdict.status != "set_aside"]
        return sum(v.statements for v in bearing), sum(v.statements for v in bearing if v.status == "gap")


@contextmanager
def revising(spark: SparkSession, config: Config, command: str, progress: Progress) -> Iterator[Revision]:
    """On the caller's session, whose settings stay as they are."""
    stage = Stages(progress)
    with stage("Opening the store"):
        draft = Draft(spark, location_of(spark, config.store or ""))
    if not draft.last and command not in ("mine", "infer"):
        raise StoreError(f"No store at {config.store}. Make one with: lineage-miner mine LOGS --store {config.store}")
    draft.state = draft.state.under(config)
    revision = Revision(draft, command, stage)
    try:
        if draft.last and (draft.last["analyser"] != analyser_version() or command == "rebuild"):
            revision.analyse_again()
        is_first_mine = command != "infer" and "edges" not in draft.base
        has_new_rules = (draft.state.rules, draft.state.assets) != (draft.last_state.rules, draft.last_state.assets)
        if is_first_mine or draft.needs_rebuild or has_new_rules:
            revision.touch()
        yield revision
        register(spark, config.store or "", draft.location)
    finally:
        draft.clear_work()
