"""The audit as Markdown: one comment for a pull request, or one digest for each owner."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from hashlib import blake2b
from itertools import accumulate, takewhile

from lineage_miner.audit.findings import Audit, Finding
from lineage_miner.phrases import counted, listed
from lineage_miner.reports.audit import wording
from lineage_miner.reports.markdown import cells, code, longer_backticks, prose, table
from lineage_miner.reports.text import clean_lines

MAX_BYTES = 60_000
"""GitHub takes comments of up to 65,536 characters."""
MOST_ROWS, MOST_ROWS_IN_DIGEST, MOST_DETAILS, MOST_OWNERS, MOST_NOTES = 50, 250, 10, 10, 5

_PLAIN_FILE_NAME = re.compile(r"(?!(?:con|prn|aux|nul|com\d|lpt\d)\b)[a-z0-9][a-z0-9@._-]{0,79}")


def as_markdown(audit: Audit) -> str:
    return _document(audit, "Consumer audit", MOST_ROWS, whole=True)


def digests(audit: Audit) -> dict[str, str]:
    """For each owner with a finding, open or just resolved: a file's name and its content."""
    resolved = dict(wording.owners(audit.resolved))
    still_open = dict(wording.owners(audit.findings))
    return {
        _file_name(owner): _document(
            replace(audit, findings=tuple(still_open.get(owner, ())), resolved=tuple(resolved.get(owner, ()))),
            f"Consumer audit for {code(owner) if owner else 'assets with no owner'}",
            MOST_ROWS_IN_DIGEST,
            whole=False,
        )
        for owner in still_open | resolved
    }


def _file_name(owner: str | None) -> str:
    """The same every night, and different for each owner even where letter case does not count."""
    if owner is None:
        return "_no-owner.md"
    if _PLAIN_FILE_NAME.fullmatch(owner):
        return f"{owner}.md"
    slug = re.sub(r"[^a-z0-9]+", "-", owner.lower()).strip("-")[:60] or "owner"
    return f"{slug}+{blake2b(owner.encode(errors='backslashreplace'), digest_size=4).hexdigest()}.md"


def _document(audit: Audit, title: str, most_rows: int, whole: bool) -> str:
    findings = wording.urgent_first(audit.findings)
    blocks = [f"## {title}", *_opening(audit, whole)]
    if whole and len(findings) > most_rows:
        blocks += _owners(wording.owners(findings))
    closing = [*_resolved(audit), *(_notes(audit) if whole else ())]
    room = MAX_BYTES - _size("".join(blocks + closing)) - 1000  # for headings and the words on what was left out
    if findings:
        rows = _fitting((_row(finding, whole) for finding in findings[:most_rows]), room * 3 // 4)
        blocks += [
            "### Findings",
            table(["Severity", "Status", "Kind", "Consumer", "Asset"] + ["Owner"] * whole, rows),
        ]
        room -= _size(blocks[-1])
        if len(rows) < len(findings):
            blocks.append(
                f"The first {len(rows):,} of {len(findings):,} findings. The CSV, JSON and HTML have them all."
            )
    failing = [finding for finding in findings if finding.fails]
    if details := _fitting(map(_details, failing[:MOST_DETAILS]), room):
        blocks += [
            "### What to do" + (f" about the first {len(details)}" if len(details) < len(failing) else ""),
            *details,
        ]
    return "\n\n".join(blocks + closing) + "\n"


def _opening(audit: Audit, whole: bool) -> Iterator[str]:
    yield " ".join(filter(None, (f"**{wording.headline(audit)}.**", wording.changes(audit), wording.standing(audit))))
    for reason in audit.inconclusive[:MOST_NOTES]:
        yield f"> **Inconclusive:** {prose(reason)}"
    if len(audit.inconclusive) > MOST_NOTES:
        yield f"> And {counted(len(audit.inconclusive) - MOST_NOTES, 'more reason')}."
    yield wording.coverage(audit) + (f" {wording.scope(audit)}" if whole else "")


def _owners(owners: list[wording.Owner]) -> Iterator[str]:
    rows = [cells(_owner(o.name), f"{o.failing:,}", f"{len(o.findings):,}") for o in owners[:MOST_OWNERS]]
    yield table(["Owner", "Need action", "Findings"], rows)
    if len(owners) > MOST_OWNERS:
        yield f"The first {MOST_OWNERS} of {len(owners):,} owners."


def _row(finding: Finding, with_owner: bool) -> str:
    severity = f"**{finding.severity}**" if finding.fails else finding.severity
    shown = [severity, finding.status, wording.kind_title(finding.kind), code(finding.consumer), code(finding.asset)]
    return cells(*shown, *[_owner(finding.owner)] * with_owner)


def _details(finding: Finding) -> str:
    facts = [f"Ranked by: {prose('; '.join(finding.reasons))}"] if finding.reasons else []
    if evidence := finding.evidence:
        facts.append(f"Seen: {prose(wording.activity(evidence))}")
        named = {"Columns": list(evidence.columns), "Through": evidence.via, "Accounts": evidence.accounts}
        facts += [f"{what}: {listed([*map(code, names)], 10)}" for what, names in named.items() if names]
    if finding.declared_at:
        facts.append(f"Declared at: {code(finding.declared_at)}")
    facts.append(f"Id: {code(finding.id)}")
    blocks = [f"#### {_pair(finding)}", prose(finding.summary), _list(facts)]
    if finding.remedy:
        fence = longer_backticks(finding.remedy, 3)
        blocks.append(f"{fence}yaml\n{clean_lines(finding.remedy)}\n{fence}")
    return "\n\n".join(blocks)


def _resolved(audit: Audit) -> Iterator[str]:
    if audit.resolved:
        lines = _fitting(map(_pair, audit.resolved[:MOST_DETAILS]), 4000)
        left_out = len(audit.resolved) - len(lines)
        yield from ("### Resolved", _list(lines + [f"and {left_out:,} more"] * bool(left_out)))


def _notes(audit: Audit) -> Iterator[str]:
    notes = [note for note in (wording.set_aside(audit), *audit.notes) if note]
    lines = [prose(note) for note in notes[:MOST_NOTES]]
    if lines:
        yield from ("### Notes", _list(lines + [f"and {len(notes) - len(lines):,} more"] * (len(notes) > len(lines))))


def _size(text: str) -> int:
    return len(text.encode()) + 2


def _fitting(blocks: Iterable[str], room: int) -> list[str]:
    blocks = list(blocks)
    return blocks[: len(list(takewhile(lambda used: used <= room, accumulate(map(_size, blocks)))))]


def _list(lines: list[str]) -> str:
    return "\n".join(f"- {line}" for line in lines)


def _pair(finding: Finding) -> str:
    return f"{code(finding.consumer)} {wording.link(finding)} {code(finding.asset)}"


def _owner(name: str | None) -> str:
    return code(name) if name else wording.NO_OWNER
