"""The audit as CSV: a row for each finding, and then for each one resolved."""

from __future__ import annotations

from typing import Any

from lineage_miner.audit.findings import Audit, Finding
from lineage_miner.reports import rows
from lineage_miner.reports.text import clean, clean_lines

_OF_FINDING = "id kind consumer asset owner severity status fails rank summary reasons first_found".split()
_OF_EVIDENCE = (
    "statements active_days first_seen last_seen cadence scheduled columns via identified_by tool accounts people "
    "query_ids statement"
).split()
_OF_REMEDY = ["waiver", "declared_at", "remedy"]
COLUMNS = (*_OF_FINDING, *_OF_EVIDENCE, *_OF_REMEDY)


def as_csv(audit: Audit) -> str:
    return rows.as_csv([_row(finding) for finding in (*audit.findings, *audit.resolved)], COLUMNS)


def _row(finding: Finding) -> rows.Row:
    return {
        column: _cell(getattr(finding.evidence if column in _OF_EVIDENCE else finding, column, None), column)
        for column in COLUMNS
    }


def _cell(value: Any, column: str) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple | dict):
        value = " | ".join(value)
    if isinstance(value, str):
        return clean_lines(value) if column == "remedy" else clean(value)
    return value
