"""What every command that writes has in common: open the store, change what was mined, derive what follows, publish."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace

from pyspark.sql import SparkSession

from lineage_miner.config import Config
from lineage_miner.core.secret_key import Key, find_key
from lineage_miner.mining.derive.counts import StatementCount
from lineage_miner.mining.derive.histories import Histories
from lineage_miner.mining.derive.passes import derive
from lineage_miner.mining.ingest.shapes import analyse_again, claims_by, claims_of_exports
from lineage_miner.mining.summary import Progress, Stages, Summary
from lineage_miner.mining.upkeep.migrate import PURGE_ADVICE, migrate
from lineage_miner.mining.upkeep.pseudonyms import with_salt_encrypted
from lineage_miner.parse.sql.sandbox import analyser_version
from lineage_miner.store.delta_tables import location_of, register
from lineage_miner.store.draft import Draft
from lineage_miner.store.frames import from_day
from lineage_miner.store.lease import leased
from lineage_miner.store.publish import VersionInfo, publish
from lineage_miner.store.reader import no_store
from lineage_miner.store.state import date_of
from lineage_miner.store.tables import STORE_FORMAT


class StoreUpdate:
    def __init__(self, draft: Draft, command: str, stage: Stages, key: Key) -> None:
        self.draft, self.command, self.stage, self.key = draft, command, stage, key
        self.has_lasting_key = draft.last_state.key_id == key.id
        """Whether an earlier run had this key. One that is made anew on each night's machine can encrypt nothing."""
        self.warnings: list[str] = []
        self.removed_from: list[int | None] = []
        """The first day of each removal of statements."""
        self.statement_counts: list[StatementCount] | None = None
        """None while nothing has been derived."""
        self._changed_days: list[int | None] = []
        self._start: int | None = None

    def invalidate_from(self, day: int | None) -> None:
        """Say that a day's statements have changed, or with None that all must be derived again."""
        self._changed_days.append(day)

    def derive(self) -> None:
        """Derive all that follows from the days that have changed, if any have."""
        if self._changed_days:
            days = [day for day in self._changed_days if day is not None]
            self._start = self.draft.state.start_for(None if None in self._changed_days else min(days))
            self._note_claims()
            histories = Histories(self.draft) if self.draft.has("table_histories") else None
            if histories and histories.are_renamed:
                self._start = self.draft.state.start_for(None)
            self.statement_counts, self._changed_days = derive(self.draft, self._start, self.stage, histories), []

    def _note_claims(self) -> None:
        """Note which system has which database. One that a second system has too is renamed in all the past."""
        before = self.draft.state
        since = None if self.removed_from else self._start  # a withdrawal may take a claim back
        statements = self.draft.read("statements").where(from_day(since))
        claims = {claim for _, claim in claims_by(statements, self.draft.read("shapes"))}
        claims.update(claims_of_exports(self.draft))
        claims.update(() if since is None else before.claims)
        self.draft.state = before.with_claims(claims)
        old, new = before.naming, self.draft.state.naming
        self.warnings += new.warnings(self.draft.state.renamed, old)
        if (new.systems.prefixes, new.rules) != (old.systems.prefixes, old.rules):
            self._start = before.start_for(None)

    def publish(self, summary: Summary, then: Callable[[], object] = lambda: None) -> Summary:
        self.derive()
        derived_from = None if self._start is None else date_of(self._start)
        warnings = (*self.warnings, *summary.warnings)
        summary = replace(summary, derived_from=derived_from, seconds=self.stage.seconds, warnings=warnings)
        if self.has_lasting_key:
            self.draft.state = with_salt_encrypted(self.draft.state, self.key)
        with self.stage("Publishing"):
            publish(self.draft, VersionInfo(self.command, analyser_version(), asdict(summary), *self._totals()), then)
        return summary

    def _totals(self) -> tuple[int, int]:
        """The store's statements that are not set aside, and how many of them are gaps."""
        if self.statement_counts is None:
            return self.draft.last.get("statements", 0), self.draft.last.get("statements_with_gaps", 0)
        by_status: Counter[str] = Counter()
        for count in self.statement_counts:
            by_status[count.status] += count.statements
        return by_status["used"] + by_status["gap"], by_status["gap"]


@contextmanager
def update_store(
    spark: SparkSession, config: Config, command: str, progress: Progress, key: Key | None = None
) -> Iterator[StoreUpdate]:
    """An update of the store, under its lease. It runs on the caller's Spark, whose settings stay as they are."""
    stage, store, key = Stages(progress), config.store or "", key or find_key()
    with leased(spark, location := location_of(spark, store)) as confirm_lease:
        with stage("Opening the store"):
            draft = Draft(spark, location, confirm_lease)
        if not draft.last and command not in ("mine", "infer"):
            raise no_store(store)
        draft.state = draft.state.under(config)
        update = StoreUpdate(draft, command, stage, key)
        try:
            _bring_up_to_date(update, store)
            yield update
            register(spark, store, draft.location)
        finally:
            draft.clear_work()


def _bring_up_to_date(update: StoreUpdate, store: str) -> None:
    """Do what a new release, new rules or an interrupted run call for, whatever the command."""
    draft, command = update.draft, update.command
    if draft.format < STORE_FORMAT:
        with update.stage("Masking the store again"):
            migrate(draft)
        if command != "purge":
            update.warnings.append(PURGE_ADVICE.format(version=draft.version - 1, store=store))
    elif draft.last and (draft.last["analyser"] != analyser_version() or command == "rebuild"):
        with update.stage("Analysing stored shapes"):
            analyse_again(draft)
        update.invalidate_from(None)
    is_first_mine = command != "infer" and "edges" not in draft.base
    has_new_rules = (draft.state.rules, draft.state.assets) != (draft.last_state.rules, draft.last_state.assets)
    if is_first_mine or draft.needs_rebuild or has_new_rules:
        update.invalidate_from(None)
