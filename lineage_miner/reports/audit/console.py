"""The audit on a terminal: the verdict, the most urgent findings, and who has the rest."""

from __future__ import annotations

from collections.abc import Iterator

from rich import box
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from lineage_miner.audit.findings import Audit, Finding
from lineage_miner.reports.audit import wording
from lineage_miner.reports.text import clean, clean_lines

MOST_FINDINGS, MOST_OWNERS, MOST_REMEDIES = 15, 10, 3
_COLOURS = {"findings": "red", "inconclusive": "yellow", "clean": "green", "high": "red", "medium": "yellow", "low": ""}


def terminal(audit: Audit) -> RenderableType:
    return Group(*_parts(audit))


def _parts(audit: Audit) -> Iterator[RenderableType]:
    findings = wording.urgent_first(audit.findings)
    if findings:
        yield _findings(findings[:MOST_FINDINGS], with_remedies=audit.counts["failing"] <= MOST_REMEDIES)
    if len(findings) > MOST_FINDINGS:
        yield Text(f"The first {MOST_FINDINGS} of {len(findings):,} findings. The CSV, JSON and HTML have them all.\n")
        yield _owners(wording.owners(findings))
        yield Text()
    # The verdict stands last, where the eye is when the command ends.
    for line in filter(None, (*audit.notes, wording.set_aside(audit), wording.scope(audit), wording.coverage(audit))):
        yield Text(clean(line), style="dim")
    for line in filter(None, (wording.changes(audit), wording.standing(audit))):
        yield Text(line)
    for reason in audit.inconclusive:
        yield Text(f"Inconclusive: {clean(reason)}", style="yellow")
    yield Text(f"{wording.headline(audit)}.", style=f"bold {_COLOURS[audit.verdict]}")


def _findings(findings: list[Finding], with_remedies: bool) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(no_wrap=True)
    table.add_column(overflow="fold")
    for finding in findings:
        severity = (finding.severity, f"bold {_COLOURS[finding.severity]}" if finding.fails else "dim")
        lines = _lines(finding, with_remedies and finding.fails)
        table.add_row(Text.assemble(severity, (f"\n{finding.status}", "dim")), Text("\n").join([*lines, Text()]))
    return table


def _lines(finding: Finding, with_remedy: bool) -> Iterator[Text]:
    summary, names = clean(finding.summary, 600), (clean(finding.consumer, 300), clean(finding.asset, 300))
    if not all(name in summary for name in names):
        summary = f" {wording.link(finding)} ".join(names) + f"\n{summary}"
    sentence = Text(summary)
    sentence.highlight_words(filter(None, names), "bold")
    yield sentence
    owner = f"owner {clean(finding.owner, 100)}" if finding.owner else "no owner"
    facts = filter(None, (clean(wording.accounts(finding), 100), owner, f"id {clean(finding.id)}"))
    yield Text.assemble((finding.kind, "cyan"), ", ", ", ".join(facts))
    if finding.reasons:
        yield Text(clean(f"Ranked by: {'; '.join(finding.reasons)}", 600), style="dim")
    if finding.declared_at:
        yield Text(clean(f"Declared at: {finding.declared_at}", 600), style="dim")
    if finding.waiver:
        yield Text(clean(f"Waiver: {finding.waiver}", 600), style="dim")
    if with_remedy and finding.remedy:
        yield Text("To settle it:", style="dim")
        yield Text(clean_lines(finding.remedy), style="green")


def _owners(owners: list[wording.Owner]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    table.add_column("owner", overflow="fold")
    for heading in ("need action", "findings"):
        table.add_column(heading, justify="right")
    rows = owners[:MOST_OWNERS]
    if rest := owners[MOST_OWNERS:]:
        rows.append(wording.Owner(f"({len(rest):,} more)", [finding for owner in rest for finding in owner.findings]))
    for owner in rows:
        table.add_row(Text(clean(owner.title, 100)), f"{owner.failing:,}", f"{len(owner.findings):,}")
    return table
