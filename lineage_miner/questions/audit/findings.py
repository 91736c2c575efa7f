"""What an audit found. Every report is drawn from these types, and any text in them may come from a log."""

from __future__ import annotations

import datetime as dt
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from hashlib import sha256
from typing import Any, Literal, TypedDict, get_args

import msgspec

from lineage_miner.assets.matching import AssetNames
from lineage_miner.assets.names import without_system
from lineage_miner.attribution import former_name
from lineage_miner.core.model import FindingKind, Severity

Status = Literal["new", "continuing", "baselined", "waived", "resolved"]
Verdict = Literal["clean", "findings", "inconclusive"]

SEVERITIES: tuple[Severity, ...] = get_args(Severity)
STATUSES: tuple[Status, ...] = get_args(Status)
EXIT_CODES: dict[Verdict, int] = {"clean": 0, "findings": 1, "inconclusive": 3}
KINDS: dict[FindingKind, str] = {
    "undeclared": "Reads an asset without having declared it",
    "undeclared_columns": "Reads columns beyond those that it declared",
    "unattributed": "Reads through a shared account, and nothing says which workload it is",
    "reads_deprecated": "Reads an asset that is deprecated",
    "stale_declaration": "Is declared, but no longer reads",
    "expired_waiver": "Its waiver has run out",
    "unused_waiver": "Its waiver matches no finding",
    "dangling_declaration": "Declares an asset or a column that the store does not know",
}


def finding_id(kind: FindingKind, consumer: str, asset: str) -> str:
    """An id that is the same in every audit, so that baselines and waivers can name the finding."""
    return sha256("\n".join((kind, consumer, asset)).encode(errors="replace")).hexdigest()[:16]


class FindingIds:
    """The ids of findings about reads, which stay valid when a second system renames their assets.

    A consumer's name counts too, since a job that has no other name is named after its target.
    """

    def __init__(self, names: AssetNames) -> None:
        self._names = names
        self._spellings = cache(self._spellings_of)

    def _spellings_of(self, name: str) -> list[str]:
        """Every name that an id may have been made from. The first is the plain one, unless another asset has that."""
        if name not in self._names:
            return [name, *filter(None, [former_name(name)])]
        plain = without_system(name)
        first = plain if self._names.heirs(plain) == [name] else name
        return list(dict.fromkeys([first, name, *self._names.other_names(name)]))

    def new(self, kind: FindingKind, consumer: str, asset: str) -> str:
        """The id under which a finding is reported."""
        return finding_id(kind, self._spellings(consumer)[0], self._spellings(asset)[0])

    def of(self, finding: Finding) -> set[str]:
        """Every id that means a finding. After `forget`, store/findings.py gives it that of its names as stored."""
        if finding.evidence is None:  # it is about a pattern, which no system renames
            return {finding.id}
        consumers, assets = self._spellings(finding.consumer), self._spellings(finding.asset)
        return {finding_id(finding.kind, consumer, asset) for consumer in consumers for asset in assets}


@dataclass(frozen=True)
class Evidence:
    """What the logs show of one consumer's reads of one asset, within the audit's window."""

    statements: int
    first_seen: dt.datetime
    last_seen: dt.datetime
    active_days: int
    reads_by_day: tuple[int, ...] = ()
    """Statements on each of `Audit.days`, oldest first."""
    cadence: str = "ad hoc"
    """In a word, such as `daily`."""
    scheduled: bool = False
    columns: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """Each column and its uses, such as `filter`. For `undeclared_columns`, only those not declared."""
    via: tuple[str, ...] = ()
    """The views between the consumer and the finding's asset, the one that the statement names first."""
    reaches: tuple[str, ...] = ()
    """If the asset is a view: the views and tables that it stands on."""
    identified_by: str = "account"
    """`rule`, `engine`, `tag`, `target` or `account`."""
    tool: str | None = None
    accounts: tuple[str, ...] = ()
    people: tuple[str, ...] = ()
    query_ids: tuple[str, ...] = ()
    statement: str | None = None
    """One of the statements, without literals or comments."""
    upstream: tuple[str, ...] = ()
    """The assets that feed the finding's asset directly."""
    feeds: tuple[str, ...] = ()
    """The assets that the consumer writes from it."""


class FindingFields(TypedDict):
    """A finding and its evidence as one row. One about a declaration or a waiver has no evidence."""

    rank: int
    id: str
    kind: FindingKind
    severity: Severity
    status: Status
    fails: bool
    consumer: str
    asset: str
    owner: str | None
    summary: str
    reasons: tuple[str, ...]
    statements: int | None
    active_days: int | None
    first_seen: dt.datetime | None
    last_seen: dt.datetime | None
    cadence: str | None
    scheduled: bool | None
    columns: dict[str, tuple[str, ...]] | None
    via: tuple[str, ...] | None
    tool: str | None
    accounts: tuple[str, ...] | None
    statement: str | None
    waiver: str | None
    declared_at: str | None
    remedy: str | None


@dataclass(frozen=True)
class Finding:
    id: str
    kind: FindingKind
    consumer: str
    asset: str
    severity: Severity
    summary: str
    """One sentence."""
    owner: str | None = None
    """The asset's owner. For a finding about a declaration or a waiver, whoever owns that."""
    status: Status = "new"
    fails: bool = False
    """Whether it counts against the verdict: at or above the threshold, and neither baselined nor waived."""
    rank: int = 0
    """1 is the most urgent. A resolved finding has 0."""
    reasons: tuple[str, ...] = ()
    """Why it ranks where it does, weightiest first."""
    first_found: dt.date | None = None
    """The date of the first nightly audit in its present run of appearances."""
    waiver: str | None = None
    """Who waived it, until when and why."""
    declared_at: str | None = None
    """The file and line of the declaration or waiver that it concerns."""
    remedy: str = ""
    """The YAML that would settle it. Where something must be removed instead, a YAML comment says so."""
    evidence: Evidence | None = None
    """None for a resolved finding, and for one about a declaration or a waiver."""


@dataclass(frozen=True)
class Coverage:
    """How much of the log stands behind the verdict."""

    statements: int
    """In the window."""
    understood: int
    floor: float
    """The least share of statements that must be understood."""
    logs_from: dt.datetime | None = None
    logs_until: dt.datetime | None = None
    days_without_logs: tuple[dt.date, ...] = ()

    @property
    def share(self) -> float:
        return self.understood / self.statements if self.statements else 0.0


@dataclass(frozen=True)
class Audit:
    date: dt.date
    """Waivers, and the age of the logs, are judged against it."""
    store_version: int
    window_from: dt.date
    window_until: dt.date
    """The last day whose reads count."""
    coverage: Coverage
    threshold: Severity = "medium"
    inconclusive: tuple[str, ...] = ()
    """Why the logs cannot show that all is well, a sentence each. Findings stand even so."""
    notes: tuple[str, ...] = ()
    """What else a reader should know, such as declarations with too little history to judge."""
    consumers: int = 0
    assets: int = 0
    reads: int = 0
    """Pairs of a consumer and an asset that were judged."""
    declared_reads: int = 0
    set_aside: dict[str, int] = field(default_factory=dict)
    """For each named rule, the pairs of a consumer and an asset that it kept from being judged."""
    previous: dt.date | None = None
    """The nightly audit that `new`, `continuing` and `resolved` are measured from. With none, all is new."""
    findings: tuple[Finding, ...] = ()
    """By rank."""
    resolved: tuple[Finding, ...] = ()

    @property
    def verdict(self) -> Verdict:
        if any(finding.fails for finding in self.findings):
            return "findings"
        return "inconclusive" if self.inconclusive else "clean"

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]

    @property
    def days(self) -> list[dt.date]:
        return [self.window_from + dt.timedelta(n) for n in range((self.window_until - self.window_from).days + 1)]

    @property
    def counts(self) -> dict[str, int]:
        """How many findings have each status, and how many are `failing`."""
        found = Counter(finding.status for finding in (*self.findings, *self.resolved))
        return {status: found[status] for status in STATUSES} | {"failing": sum(f.fails for f in self.findings)}

    def to_dict(self) -> dict[str, Any]:
        """The audit in JSON's own types, with dates and times in ISO 8601."""
        head = {"verdict": self.verdict, "exit_code": self.exit_code, "counts": self.counts}
        return head | dict(msgspec.json.decode(msgspec.json.encode(self)))
