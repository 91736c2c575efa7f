"""Findings about reads, each with its evidence and the reasons for its rank."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, timedelta
from functools import cache, cached_property

from lineage_miner.attribution.tools import CRAWLERS
from lineage_miner.core.model import FindingKind
from lineage_miner.core.schedule import Cadences
from lineage_miner.core.wording import counted
from lineage_miner.declared.recognition import Recogniser
from lineage_miner.graph.coverage import readable
from lineage_miner.parse.sql.engine_lineage import as_shown
from lineage_miner.questions.audit.findings import Evidence, Finding
from lineage_miner.questions.audit.judgement import MAX_DEPENDENTS, Assets, Judgement, Pair, Writers, deepest
from lineage_miner.questions.audit.reads import Activity, Read, Window, activity
from lineage_miner.questions.audit.suggest import consumer_entry, set_aside_entry, waiver_entry
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among

Urgency = tuple[bool, bool, int, int, date]
"""Sensitive or deprecated; scheduled; what depends on the consumer; active days; the last of them."""

_NOTICE_DAYS = 90
_MAX_NAMES = 20
_MAX_STATEMENT = 2000
_SHAPES_AT_ONCE = 1000


@dataclass
class ReadFindings:
    store: StoreReader
    window: Window
    assets: Assets
    recogniser: Recogniser
    writers: Writers

    def findings(self, judgement: Judgement) -> list[Finding]:
        """The findings about reads, the most urgent first."""
        name = self._namer(judgement.judged)
        undeclared = deepest(judgement.undeclared)
        accused: dict[FindingKind, Iterable[Read]] = {
            "undeclared": (read for read in undeclared if read.reader.shape is None),
            "unattributed": (read for read in undeclared if read.reader.shape is not None),
            "undeclared_columns": judgement.beyond_columns,
            "reads_deprecated": filter(self._is_deprecated, judgement.judged),
        }
        cases = [
            (kind, pair, reads, activity(reads))
            for kind, every in accused.items()
            for pair, reads in sorted(_by_pair(every, name).items())
        ]
        texts = dict(self._statements({seen.shape_id for *_, seen in cases}))
        weighed = [self._finding(*case, texts.get(case[3].shape_id)) for case in cases]
        return [finding for finding, _ in sorted(weighed, key=lambda each: each[1], reverse=True)]

    def _namer(self, reads: list[Read]) -> Callable[[Read], str]:
        """A function that names a read's consumer. Behind a shared account, a scheduled shape is a workload."""
        by_shape = defaultdict(list)
        for read in reads:
            if read.reader.shape:
                by_shape[read.reader.consumer, read.reader.shape].append(read)
        names: dict[tuple[str, str | None], str] = {
            (account, shape): f"{account}/shape/{shape}"
            for (account, shape), every in by_shape.items()
            if self._cadences.of(activity(every).hours).scheduled
        }
        return lambda read: names.get((read.reader.consumer, read.reader.shape), read.reader.consumer)

    def _is_deprecated(self, read: Read) -> bool:
        """Whether the asset was read after its deprecation, or will be deprecated soon."""
        since, today = self.assets.deprecated_from(read.asset), self.window.today
        return since is not None and (since <= read.last_seen.date() or 0 < (since - today).days <= _NOTICE_DAYS)

    @cached_property
    def _cadences(self) -> Cadences:
        return Cadences(self.window.coverage.days_without_logs)

    def _statements(self, shape_ids: set[int | None]) -> Iterator[tuple[int | None, str]]:
        wanted = [Among("shape_id", shape_ids)] if len(shape_ids) <= _SHAPES_AT_ONCE else []
        for batch in self.store.select("shapes", ["shape_id", "text"], wanted).to_batches() if shape_ids else ():
            for row in batch.to_pylist():
                if row["shape_id"] in shape_ids:
                    text = readable(as_shown(row["text"])) or ""
                    yield row["shape_id"], text[:_MAX_STATEMENT] + "…" * (len(text) > _MAX_STATEMENT)

    @cached_property
    def _days(self) -> list[date]:
        return [self.window.first + timedelta(n) for n in range((self.window.last - self.window.first).days + 1)]

    @cached_property
    def _upstream(self) -> Callable[[str], tuple[str, ...]]:
        return cache(lambda asset: _few(self.assets.sources.get(asset, ())))

    def _finding(
        self, kind: FindingKind, pair: Pair, reads: list[Read], seen: Activity, statement: str | None
    ) -> tuple[Finding, Urgency]:
        consumer, asset = pair
        evidence = self._evidence(asset, reads, seen, statement)
        columns = {column for read in reads for column in read.columns}
        hazards = self._hazards(asset, reads, columns)
        dependents = self.assets.count_dependents(evidence.feeds)
        known = next((each for read in reads for each in self.recogniser.consumers(read.reader)), None)
        identifier = self.assets.ids.new(kind, consumer, asset)
        reader = reads[0].reader
        is_unproven = reader.tool in CRAWLERS and len(evidence.accounts) == 1 and not reader.shape
        if kind == "reads_deprecated":
            remedy = waiver_entry({"finding": identifier}, self.window.today, known.owner if known else None)
        elif is_unproven:
            remedy = set_aside_entry("crawler", reader)
        else:
            remedy = consumer_entry(consumer, reads, known, columns if kind == "undeclared_columns" else ())
        is_notice = kind == "reads_deprecated" and (self.assets.deprecated_from(asset) or date.min) > self.window.today
        if any(read.reader.shape for read in reads):  # they may be those of the account's other statements
            evidence = replace(evidence, columns={})
        finding = Finding(
            identifier, kind, consumer, asset,
            severity="low" if is_notice else "high" if hazards else "medium",
            summary=self._summary(kind, pair, evidence),
            owner=next(filter(None, map(self.assets.stated_owner, (asset, *evidence.via[::-1]))), None),
            reasons=(*hazards, *[f"only a comment says that it is {reader.tool}"] * is_unproven,
                     *_habits(evidence, dependents)),
            declared_at=known.where if known else None,
            remedy=remedy,
            evidence=evidence,
        )  # fmt: skip
        return finding, (bool(hazards), evidence.scheduled, dependents, evidence.active_days, max(seen.hours))

    def _evidence(self, asset: str, reads: list[Read], seen: Activity, statement: str | None) -> Evidence:
        latest = max(reads, key=lambda read: (read.last_seen, -len(read.via), read.via, read.reader.identified_by))
        columns: dict[str, set[str]] = defaultdict(set)
        for read in reads:
            for column, uses in read.columns.items():
                columns[column] |= uses
        rhythm = self._cadences.of(seen.hours)
        upstream, written = self._upstream(asset), self.writers.written_by(latest.reader.consumer)
        fed = {target for read in reads for target in written & self.assets.targets.get(read.named, set())}
        return Evidence(
            statements=sum(seen.statements.values()),
            first_seen=min(read.first_seen for read in reads),
            last_seen=latest.last_seen,
            active_days=len(seen.statements),
            reads_by_day=tuple(seen.statements.get(day, 0) for day in self._days),
            cadence=rhythm.label,
            scheduled=rhythm.scheduled,
            columns={column: tuple(sorted(columns[column])) for column in sorted(columns)},
            via=latest.via,
            reaches=upstream if asset in self.assets.views else (),
            identified_by=latest.reader.identified_by,
            tool=max(read.reader.tool or "" for read in reads) or None,
            accounts=_few(read.reader.account for read in reads),
            people=_few(person for read in reads for person in read.people),
            query_ids=seen.query_ids,
            statement=statement,
            upstream=upstream,
            feeds=_few(fed),
        )

    def _hazards(self, asset: str, reads: list[Read], columns: set[str]) -> list[str]:
        views = sorted({view for read in reads for view in read.via})
        hazards = []
        of_views = [label for view in views for label in self.assets.sensitivity(view)]
        if labels := self.assets.sensitivity(asset, columns) + of_views:
            verb = "may read" if "*" in columns or reads[0].reader.shape else "reads"
            hazards.append(f"{verb} sensitive data: {', '.join(labels[:_MAX_NAMES])}")
        if (since := self.assets.deprecated_from(asset)) and (since - self.window.today).days <= _NOTICE_DAYS:
            hazards.append("the asset is deprecated" + f" from {since}" * (since > date.min))
        roles = _few(read.reader.role for read in reads if not read.via)  # a view reads with its owner's rights
        return hazards + [
            f"role {role} is not among those permitted" for role in roles if not self.assets.permits(asset, role)
        ]

    def _summary(self, kind: FindingKind, pair: Pair, evidence: Evidence) -> str:
        consumer, asset = pair
        path = f"{asset} through {evidence.via[0]}" if evidence.via else asset
        if kind == "undeclared_columns":
            return f"{consumer} reads columns of {path} that it has not declared: {', '.join(_few(evidence.columns))}."
        if kind == "unattributed":
            account = ", ".join(evidence.accounts) or consumer
            return f"Something behind the shared account {account} reads {path}, and nothing says what."
        if kind == "reads_deprecated":
            since, instead = self.assets.deprecated_from(asset) or date.min, self.assets.replacement(asset)
            state = f"will be deprecated on {since}" if since > self.window.today else "is deprecated"
            return f"{consumer} reads {path}, which {state}" + (f" in favour of {instead}." if instead else ".")
        return f"{consumer} reads {path} and has not declared it."


def _by_pair(reads: Iterable[Read], name: Callable[[Read], str]) -> dict[Pair, list[Read]]:
    by_pair = defaultdict(list)
    for read in reads:
        by_pair[name(read), read.asset].append(read)
    return by_pair


def _few(names: Iterable[str | None]) -> tuple[str, ...]:
    return tuple(sorted({name for name in names if name})[:_MAX_NAMES])


def _habits(evidence: Evidence, dependents: int) -> Iterator[str]:
    if evidence.cadence in ("irregular", "once"):
        yield "ad hoc"
    else:
        yield f"scheduled: {evidence.cadence}" if evidence.scheduled else f"{evidence.cadence}, at no fixed hour"
    if dependents:
        count = f"{dependents} or more" if dependents == MAX_DEPENDENTS else dependents
        yield f"{count} asset{'s depend' if dependents > 1 else ' depends'} on the consumer"
    yield f"read on {counted(evidence.active_days, 'day')}, last on {evidence.last_seen.date()}"
