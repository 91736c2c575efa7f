"""`audit`, from start to verdict, and what the nightly job keeps of it."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from datetime import date, datetime
from typing import Any, NamedTuple

from lineage_miner.assets.matching import escaped
from lineage_miner.core.model import Severity
from lineage_miner.declared.declarations import Declarations
from lineage_miner.declared.recognition import Recogniser
from lineage_miner.graph.doubts import Doubted, Doubts
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.questions.audit.declaration_findings import DeclarationFindings, cautions, unmatched
from lineage_miner.questions.audit.exemptions import Baseline, with_waivers
from lineage_miner.questions.audit.findings import SEVERITIES, Audit, Finding, FindingIds
from lineage_miner.questions.audit.judgement import Assets, Judge, Pair, Writers
from lineage_miner.questions.audit.read_findings import ReadFindings
from lineage_miner.questions.audit.reads import Read, Window, load_reads, window_of
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Selection


class Previous(NamedTuple):
    date: date | None
    findings: dict[str, Finding]
    """Those that were open, each as it is reported if it is now resolved."""


def previous_audit(store: StoreReader, name: str, today: date) -> Previous:
    """The last audit from before today, so that a second run on one night gives what the first did."""
    day, rows = last_audit(store, name, before=today)
    summary = f"It was found on {day}, and is no longer."
    return Previous(
        day,
        {
            row["id"]: Finding(
                row["id"], row["kind"], row["consumer"], row["asset"], row["severity"], summary, row["owner"],
                status="resolved", first_found=row["first_found"],
            )
            for row in rows
            if row["status"] != "resolved"
        },
    )  # fmt: skip


def finding_rows(audit: Audit, name: str) -> list[dict[str, Any]]:
    kept = ("id", "kind", "consumer", "asset", "owner", "severity", "status", "fails", "rank", "first_found")
    return [
        {"audit": name, "day": audit.date}
        | {key: getattr(finding, key) for key in kept}
        | {key: getattr(finding.evidence, key, None) for key in ("statements", "last_seen")}
        for finding in (*audit.findings, *audit.resolved)
    ]


def audit_row(audit: Audit, name: str, at: datetime) -> dict[str, Any]:
    kept = ("store_version", "verdict", "exit_code", "window_from", "window_until")
    return (
        {"audit": name, "day": audit.date, "ran_at": at, "inconclusive": list(audit.inconclusive)}
        | {key: getattr(audit, key) for key in kept}
        | {"statements": audit.coverage.statements, "understood": audit.coverage.understood}
        | audit.counts
    )


def last_audit(store: StoreReader, name: str, before: date) -> tuple[date | None, list[dict[str, Any]]]:
    """The day of the last audit of this name, and its findings."""
    audits, named = store.unpinned("audits"), Among("audit", [name])
    days = audits.read(Selection(["day"], [named]))["day"].to_pylist() if audits else []
    day = max((day for day in days if day < before), default=None)
    findings = store.unpinned("findings") if day else None
    if day is None or findings is None:
        return None, []
    columns = ["id", "kind", "consumer", "asset", "owner", "severity", "status", "first_found"]
    return day, findings.read(Selection(columns, [named, Among("day", [day])])).to_pylist()


def run_audit(
    store: StoreReader,
    declarations: Declarations,
    *,
    as_of: datetime | None = None,
    today: date | None = None,
    baseline: Baseline | None = None,
    accept_all: bool = False,
) -> Audit:
    """The audit of a store on the date of `as_of`, or else `today`. `accept_all` baselines all that it finds."""
    settings, baseline = declarations.settings, baseline or {}
    today = as_of.date() if as_of else today or store.known_at.date()
    window = window_of(store, settings, today, as_of)
    assets, recogniser = Assets(store, declarations, window), Recogniser(declarations)
    reads = load_reads(store, window, declarations.shared_accounts)
    writers = Writers(store, window, reads)
    doubts = Snapshot(store, window.as_of).doubts
    judgement = Judge(today, declarations.consumers, assets, recogniser, writers, doubts.plans).judge(reads)

    untidy, notes = DeclarationFindings(store, window, assets, recogniser, declarations, judgement).review()
    found = ReadFindings(store, window, assets, recogniser, writers).findings(judgement) + untidy
    found = with_waivers(found, declarations.waivers, assets, today)
    previous = previous_audit(store, settings.name, today)
    accepted = {finding.id for finding in found} if accept_all else baseline.keys()
    findings = _ranked(found, assets.ids, previous, accepted, settings.fail_on, today)

    resolved = _resolved(baseline | previous.findings, findings, assets)
    if prunable := sum(finding.id in baseline for finding in resolved):
        notes.append(f"The baseline has findings that are resolved ({prunable:,}). --prune-baseline removes them.")
    notes[:0] = cautions(declarations, recogniser, judgement.judged)
    notes += unmatched(declarations, store, assets.names, reads)
    judged = _pairs(judgement.judged)
    doubted = _hidden_readers(doubts, assets, judgement.views, window)
    return Audit(
        today, store.published["version"], window.first, window.last, window.coverage, settings.fail_on,
        inconclusive=(*window.doubts, *_doubts(reads, assets, declarations), *doubted.sentences),
        notes=(*doubted.assumed, *window.notes, *declarations.notes, *notes),
        consumers=len({consumer for consumer, _ in judged}),
        assets=len({asset for _, asset in judged}),
        reads=len(judged),
        declared_reads=len(judged - _pairs(judgement.undeclared + judgement.beyond_columns)),
        set_aside={rule: len(pairs) for rule, pairs in sorted(judgement.set_aside.items())},
        previous=previous.date,
        findings=findings,
        resolved=resolved,
    )  # fmt: skip


def _pairs(reads: list[Read]) -> set[Pair]:
    return {(read.reader.consumer, read.asset) for read in reads}


def _hidden_readers(doubts: Doubts, assets: Assets, views: set[str], window: Window) -> Doubted:
    """What could hide a reader of an asset in scope, or of a view on which the judgement rests."""
    in_scope = (asset for asset in assets.names if assets.is_in_scope(asset) and asset not in assets.dropped)
    return doubts.of([*in_scope, *views], "readers", first=window.first, last=window.last)


def _doubts(reads: list[Read], assets: Assets, declarations: Declarations) -> Iterator[str]:
    if not reads:
        yield "The window has no read of any asset. Check that the logs include SELECT statements."
    for pattern in assets.empty_scopes:
        yield f"The scope {pattern} matches no asset in the store, or could mean several. Correct it."
    only_hazards_fail = declarations.settings.fail_on == "high"
    for entry in declarations.assets:
        could_fail = entry.deprecated or (only_hazards_fail and (entry.sensitivity or entry.columns or entry.roles))
        if could_fail and not assets.names.find(entry.name):
            yield f"{entry.name} ({entry.where}) matches no asset, or could mean several. Correct it or remove it."


def _resolved(earlier: dict[str, Finding], findings: tuple[Finding, ...], assets: Assets) -> tuple[Finding, ...]:
    """The earlier findings that were looked for and not found."""
    gone = (earlier[each] for each in earlier.keys() - set().union(*map(assets.ids.of, findings)))
    looked_for = (each for each in gone if all(map(assets.is_in_scope, assets.names.find(escaped(each.asset)))))
    return tuple(sorted(looked_for, key=lambda finding: (finding.asset, finding.consumer, finding.id)))


def _ranked(
    found: list[Finding],
    ids: FindingIds,
    previous: Previous,
    baseline: Collection[str],
    threshold: Severity,
    today: date,
) -> tuple[Finding, ...]:
    """The findings by severity, with those that are baselined or waived last. Otherwise they keep their order."""
    unique = {finding.id: finding for finding in found}.values()  # two files may declare the same thing
    baselined = {finding.id for finding in unique if any(each in baseline for each in ids.of(finding))}
    ordered = sorted(unique, key=lambda f: (f.status == "waived", f.id in baselined, SEVERITIES.index(f.severity)))
    failing = SEVERITIES[: SEVERITIES.index(threshold) + 1]
    ranked = []
    for rank, finding in enumerate(ordered, 1):
        before = next(filter(None, map(previous.findings.get, sorted(ids.of(finding)))), None)
        status = finding.status
        if status != "waived":
            status = "baselined" if finding.id in baselined else "continuing" if before else "new"
        fails = status in ("new", "continuing") and finding.severity in failing
        first_found = before.first_found if before else today
        ranked.append(replace(finding, rank=rank, status=status, fails=fails, first_found=first_found))
    return tuple(ranked)
