"""A committed list of findings that fail no audit, so that a team can start with many and fail only on new ones."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from lineage_miner.audit.findings import KINDS, Finding, Kind
from lineage_miner.audit.remedies import on_one_line
from lineage_miner.errors import ConfigError

Baseline = dict[str, Finding]
"""By id, each as it is reported if it is now resolved."""

_HEAD = "# Findings that fail no audit: id, kind, consumer and asset.\n"


def read_baseline(path: Path) -> Baseline:
    return {finding.id: finding for _, finding in _lines(path) if finding}


def pruned_text(path: Path, resolved: Collection[str]) -> str:
    """Comments stay."""
    return "".join(f"{line}\n" for line, finding in _lines(path) if finding is None or finding.id not in resolved)


def _lines(path: Path) -> Iterator[tuple[str, Finding | None]]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. --write-baseline makes a baseline.") from None
    text = content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")
    for number, line in enumerate(text.splitlines(), 1):
        is_comment = line.strip()[:1] in ("", "#")
        yield line, None if is_comment else _finding(line, f"{path}, line {number}")


def _finding(line: str, where: str) -> Finding:
    """Only the id counts. The rest is for people, and to say what was resolved."""
    identifier, said, consumer, asset, *_ = [*line.strip().split("\t"), "", "", ""]
    identifier = identifier.split()[0].lower()
    if not re.fullmatch(r"[0-9a-f]{16}", identifier):
        raise ConfigError(f"{where}: expected a finding's id, 16 hexadecimal digits, at its start.")
    kind: Kind = next((kind for kind in KINDS if kind == said), "undeclared")
    summary = "It is in the baseline, but is no longer found."
    return Finding(identifier, kind, consumer or f"finding {identifier}", asset, "low", summary, status="resolved")


def baseline_text(findings: Iterable[Finding]) -> str:
    """Sorted by asset, so that a change to it reads well in review."""
    ordered = sorted(findings, key=lambda finding: (finding.asset, finding.consumer, finding.kind))
    rows = ((finding.id, finding.kind, finding.consumer, finding.asset) for finding in ordered)
    return _HEAD + "".join("\t".join(map(on_one_line, row)) + "\n" for row in rows)
