"""Sorts the reads into those that are set aside, those that a declaration covers, and the rest."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timezone
from functools import cache, cached_property
from itertools import islice

from lineage_miner.assets.matching import matches
from lineage_miner.attribution.precedence import is_backup, upkeep_kind
from lineage_miner.attribution.tools import is_login_of
from lineage_miner.declared.assets import DeclaredAssets
from lineage_miner.declared.declarations import CONTRACTS, Consumer, Declarations, DeclaredRead
from lineage_miner.declared.recognition import Reader, Recogniser
from lineage_miner.graph.declared_edges import DeclaredEdges
from lineage_miner.graph.edges import valid_at
from lineage_miner.graph.logged_plans import LoggedPlans
from lineage_miner.graph.names import logged_names
from lineage_miner.questions.audit.findings import FindingIds
from lineage_miner.questions.audit.reads import Read, Window
from lineage_miner.store.reader import StoreReader

MAX_DEPENDENTS = 50
"""Counting stops here."""
Pair = tuple[str, str]
"""A consumer and an asset."""
_RUN_BY_DBT = ("dbt", "elementary")


class Writers:
    """Which consumers write which assets. One that is no job is known by the statements that it shares with runs."""

    def __init__(self, store: StoreReader, window: Window, reads: list[Read]) -> None:
        self._by_consumer: dict[str, set[str]] = defaultdict(set)
        self._by_account: dict[str | None, set[str]] = defaultdict(set)
        self._by_statement: dict[tuple[str | None, int | None], set[str]] = defaultdict(set)
        for run in store.totals(
            "runs", ["job", "account", "shape_id", "target", "action"], {}, window.days
        ).to_pylist():
            if run["action"] not in ("drop", "alter"):
                self._by_consumer[run["job"]].add(run["target"])
                self._by_account[run["account"]].add(run["target"])
                if run["shape_id"] is not None:
                    self._by_statement[run["account"], run["shape_id"]].add(run["target"])
        ran = {(read.reader.consumer, read.reader.account, shape_id) for read in reads for shape_id in read.shape_ids}
        for consumer, account, shape_id in ran:
            self._by_consumer[consumer].update(self._by_statement.get((account, shape_id), ()))
        self.dbt_accounts = {
            read.reader.account for read in reads if read.reader.tool == "dbt" and any(self._targets(read))
        }
        """Those under which dbt builds something."""

    def _targets(self, read: Read) -> list[set[str]]:
        """What each of its statements writes."""
        return [self._by_statement.get((read.reader.account, shape_id), set()) for shape_id in read.shape_ids]

    def written_by(self, consumer: str) -> set[str]:
        return self._by_consumer.get(consumer, set())

    def writes(self, reader: Reader, asset: str) -> bool:
        # An account's own writes are named after their targets, and so apart from its reads.
        is_one_login = reader.identified_by == "account" and reader.account and reader.shape is None
        if asset in self._by_account.get(reader.account, ()):
            return bool(is_one_login) or asset in self.written_by(reader.consumer)
        may_be_pasted = reader.identified_by == "tag" and reader.account is not None
        return not may_be_pasted and asset in self.written_by(reader.consumer)

    def only_writes(self, read: Read, assets: Collection[str]) -> bool:
        """Whether every one of its statements writes some of these, and nothing else."""
        return all(targets and all(target in assets for target in targets) for targets in self._targets(read))


class Assets(DeclaredAssets):
    """What an audit knows of each asset: what is declared of it, its neighbours, and whether it is in scope."""

    def __init__(self, store: StoreReader, declarations: Declarations, window: Window) -> None:
        self._store = store
        self._moment = window.as_of or datetime.combine(window.today, time.max, timezone.utc)
        rows = store.select("assets", ["asset", "type", "dropped_at"]).to_pylist()
        super().__init__(logged_names(store), declarations, DeclaredEdges(store, window.as_of).descriptions())
        self.ids = FindingIds(self.names)
        self.views = {row["asset"] for row in rows if row["type"] == "view"}
        self.dropped = {row["asset"] for row in rows if row["dropped_at"] and row["dropped_at"] <= self._moment}
        self.empty_scopes = [pattern for pattern in declarations.scope if not self._in(pattern, declarations)]
        in_scope = self.names.with_shortened(self._all_in(declarations.scope, declarations))
        self._scope = in_scope if declarations.scope else None
        self._out_of_scope = self._all_in(declarations.out_of_scope, declarations)

    def _in(self, pattern: str, declarations: Declarations) -> set[str]:
        patterns = declarations.contract_tables if pattern.lower() == CONTRACTS else (pattern,)
        return {asset for each in patterns for asset in self.names.find(each)}

    def _all_in(self, patterns: Iterable[str], declarations: Declarations) -> set[str]:
        return {asset for pattern in patterns for asset in self._in(pattern, declarations)}

    def is_in_scope(self, asset: str) -> bool:
        return (self._scope is None or asset in self._scope) and asset not in self._out_of_scope

    @cached_property
    def _edges(self) -> list[tuple[str, str]]:
        edges = valid_at(
            self._store.select("edges", ["source", "target", "method", "valid_from", "valid_to"]), self._moment
        )
        return list(zip(edges["source"].to_pylist(), edges["target"].to_pylist(), strict=True))

    @cached_property
    def sources(self) -> dict[str, set[str]]:
        return _grouped((target, source) for source, target in self._edges)

    @cached_property
    def targets(self) -> dict[str, set[str]]:
        return _grouped(self._edges)

    def count_dependents(self, written: Iterable[str]) -> int:
        """The number of these assets and of those that are built from them, up to `MAX_DEPENDENTS`."""
        waiting = list(written)
        seen = set(waiting)
        while waiting and len(seen) < MAX_DEPENDENTS:
            further = set(islice(self.targets.get(waiting.pop(), ()), 2 * MAX_DEPENDENTS)) - seen
            seen |= further
            waiting += further
        return min(len(seen), MAX_DEPENDENTS)


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, set[str]]:
    groups = defaultdict(set)
    for key, member in pairs:
        groups[key].add(member)
    return groups


@dataclass
class Judgement:
    judged: list[Read] = field(default_factory=list)
    undeclared: list[Read] = field(default_factory=list)
    beyond_columns: list[Read] = field(default_factory=list)
    """Each has only the columns that were not declared."""
    set_aside: dict[str, set[Pair]] = field(default_factory=lambda: defaultdict(set))
    uses: dict[DeclaredRead, list[Read]] = field(default_factory=lambda: defaultdict(list))
    views: set[str] = field(default_factory=set)
    """The declared views through which Spark's jobs are taken to have read."""


class Judge:
    def __init__(
        self,
        today: date,
        consumers: Iterable[Consumer],
        assets: Assets,
        recogniser: Recogniser,
        writers: Writers,
        plans: LoggedPlans,
    ) -> None:
        self._plans = plans
        self._today = today
        self._assets = assets
        self._recogniser = recogniser
        self._writers = writers
        # An asset leads to its patterns, since thousands of consumers may each declare one whole schema.
        self._patterns: dict[str, list[str]] = defaultdict(list)
        for pattern in dict.fromkeys(declared.asset for consumer in consumers for declared in consumer.reads):
            for asset in assets.names.find(pattern):
                self._patterns[asset].append(pattern)
        self._declared: dict[Consumer, dict[str, list[tuple[Consumer, DeclaredRead]]]] = {}
        self._rule_for = cache(self._rule_for_reader)
        self._is_pasted = cache(self._has_pasted_comment)

    def judge(self, reads: list[Read]) -> Judgement:
        judgement = Judgement()
        for read in reads:
            covering = self._covering(read)
            for _, declared in covering:
                judgement.uses[declared].append(read)
            if rule := self._rule_for(read.reader) or self._rule_for_read(read):
                judgement.set_aside[rule].add((read.reader.consumer, read.asset))
                continue
            judgement.judged.append(read)
            judgement.views.update(asset for asset, _ in covering if asset not in (*read.via, read.asset))
            if not covering:
                judgement.undeclared.append(read)
            elif all(asset == read.asset and declared.columns for asset, declared in covering):
                allowed = [column for _, declared in covering for column in declared.columns]
                if beyond := {name: uses for name, uses in read.columns.items() if not matches(allowed, name)}:
                    judgement.beyond_columns.append(replace(read, columns=beyond))
        return judgement

    def _by_pattern(self, group: list[Consumer]) -> dict[str, list[tuple[Consumer, DeclaredRead]]]:
        if group[0] not in self._declared:
            by_pattern = self._declared[group[0]] = defaultdict(list)
            for consumer in (each for each in group if (each.since or date.min) <= self._today):
                for declared in consumer.reads:
                    by_pattern[declared.asset].append((consumer, declared))
        return self._declared[group[0]]

    def _covering(self, read: Read) -> list[tuple[str, DeclaredRead]]:
        """The declarations of the asset itself, or of a view on the way to it."""
        views = sorted(self._plans.read_through(read.asset, read.columns, read.shape_ids))  # a plan reads the tables
        return [
            (asset, declared)
            for group in self._recogniser.groups(read.reader)
            if group[0].match.account or not self._is_pasted(read.reader)
            for asset in (*read.via, *views, read.asset)
            for pattern in self._patterns.get(asset, ())
            for consumer, declared in self._by_pattern(group).get(pattern, ())
            if read.last_seen.date() <= consumer.last_day_of(declared)
        ]

    def _rule_for_reader(self, reader: Reader) -> str | None:
        kind = upkeep_kind(reader.consumer, reader.tool, reader.client)
        return kind if kind and self._is_borne_out(reader) else self._recogniser.set_aside_by(reader)

    def _is_borne_out(self, reader: Reader) -> bool:
        """Whether more than a comment, which anyone can write, shows that a reader is the tool that it says."""
        if reader.tool is None or is_backup(reader.client) or is_login_of(reader.tool, reader.account, reader.client):
            return True
        return reader.tool in _RUN_BY_DBT and reader.account in (None, *self._writers.dbt_accounts)  # events have none

    def _has_pasted_comment(self, reader: Reader) -> bool:
        """Whether a statement has dbt's comment, though dbt runs under other accounts."""
        return reader.tool == "dbt" and bool(self._writers.dbt_accounts) and not self._is_borne_out(reader)

    def _rule_for_read(self, read: Read) -> str | None:
        if not self._assets.is_in_scope(read.asset):
            return "out_of_scope"
        # Those who read the view are judged instead. A dbt view is a model, and must declare its parents.
        if read.reader.tool != "dbt" and self._writers.only_writes(read, self._assets.views):
            return "view_definition"
        return "own_writer" if self._writers.writes(read.reader, read.asset) else None


def deepest(reads: list[Read]) -> list[Read]:
    """The reads without those of views whose tables are among them, so that a chain of views is one finding."""
    passed = {(read.reader, read.via[:length]) for read in reads for length in range(1, len(read.via) + 1)}
    return [read for read in reads if (read.reader, (*read.via, read.asset)) not in passed]
