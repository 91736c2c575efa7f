"""The audit as one HTML file that needs no network. It is whole without its script, which adds search and filters."""

from __future__ import annotations

import math
from collections.abc import Sequence

from lineage_miner.audit.findings import KINDS, SEVERITIES, STATUSES, Audit, Finding
from lineage_miner.reports.audit import wording
from lineage_miner.reports.pages import Page

MOST_BARS, BAR_HEIGHT = 100, 20
_RUNGS = {
    "rule": "one of your rules",
    "engine": "what the engine logged",
    "tag": "its own comment or tag",
    "target": "the table that it writes",
    "account": "its account alone",
}


def as_html(audit: Audit) -> str:
    missing = set(wording.days_without_logs(audit))
    gaps = [int(each in missing) for each in audit.days]
    page = Page(__package__)
    page.filters |= {name: getattr(wording, name) for name in ("accounts", "kind_title", "link")}
    page.filters |= {"bars": bars, "search_terms": _search_terms}
    page.globals |= {"KINDS": KINDS, "RUNGS": _RUNGS, "gaps": gaps, "gap_bars": bars(gaps)}
    page.globals["bar_count"] = len(_buckets(gaps))
    return page.render(
        "report.html",
        style=page.part("style.css"),
        scripts=[page.part("script.js")],
        audit=audit,
        counts=audit.counts,
        wording=wording,
        owners=wording.owners(audit.findings),
        everyone=sorted({finding.owner or "" for finding in (*audit.findings, *audit.resolved)}, key=str.casefold),
        kinds=_by_kind(audit.findings),
        SEVERITIES=SEVERITIES,
        STATUSES=STATUSES,
    )


def _by_kind(findings: Sequence[Finding]) -> list[tuple[str, list[Finding]]]:
    """The kinds that occur, each with those of its findings that need action, the most first."""
    kinds = dict.fromkeys(finding.kind for finding in findings)
    failing = {str(kind): [f for f in findings if f.fails and f.kind == kind] for kind in kinds}
    return sorted(failing.items(), key=lambda pair: -len(pair[1]))


def _buckets(by_day: Sequence[int]) -> list[int]:
    """A long window gets several days to a bar. The highest stands for them, so that a short bar is not a dip."""
    days = max(1, math.ceil(len(by_day) / MOST_BARS))
    return [max(by_day[start : start + days]) for start in range(0, len(by_day), days)]


def bars(by_day: Sequence[int]) -> str:
    """An SVG path with a stroke for each day on which anything happened, however little.

    >>> bars([1000, 0, 1])
    'M0 20V0M2 20V17'
    """
    values = _buckets(by_day)
    top = max(values, default=0)
    heights = [(place, max(3, round(BAR_HEIGHT * value / top))) for place, value in enumerate(values) if value]
    return "".join(f"M{place} {BAR_HEIGHT}V{BAR_HEIGHT - height}" for place, height in heights)


def _search_terms(finding: Finding) -> str:
    """What a search should find besides the words in the finding's row."""
    terms = [*finding.reasons]
    if seen := finding.evidence:
        terms += [*seen.accounts, *seen.people, *seen.columns, *seen.via, *seen.reaches, *seen.feeds, seen.tool or ""]
    return " ".join(terms)
