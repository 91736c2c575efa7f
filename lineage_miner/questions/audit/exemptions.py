"""Baselines and waivers. A finding that one of them names stays in the report, but fails no audit."""

from __future__ import annotations

import csv
import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date
from functools import cache
from pathlib import Path

from lineage_miner.assets.matching import NameIndex
from lineage_miner.assets.names import without_system
from lineage_miner.attribution import former_name
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.model import FindingKind
from lineage_miner.core.wording import with_formulas
from lineage_miner.declared.declarations import (
    Waiver,
)
from lineage_miner.questions.audit.declaration_findings import about_entry
from lineage_miner.questions.audit.findings import KINDS, Finding
from lineage_miner.questions.audit.judgement import Assets
from lineage_miner.questions.audit.suggest import comment, waiver_entry

Baseline = dict[str, Finding]
"""Accepted findings by id, each as it is reported once it is resolved."""

_COMMENT = re.compile(r'[\s,;"]*(?:#|$)')
_ID = re.compile(r'"?([0-9a-f]{16})"?(?:$|([\s,;|]))', re.IGNORECASE)
_LONGEST_LINE = 100_000


def read_baseline(path: Path) -> Baseline:
    return {finding.id: finding for _, finding in _lines(path) if finding}


def pruned_text(path: Path, resolved: Collection[str]) -> str:
    """A baseline's text without the resolved findings. Its comments stay."""
    return "".join(f"{line}\n" for line, finding in _lines(path) if finding is None or finding.id not in resolved)


def _lines(path: Path) -> Iterator[tuple[str, Finding | None]]:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. --write-baseline makes a baseline.") from None
    for number, line in enumerate(content.decode(json.detect_encoding(content), "replace").splitlines(), 1):
        yield line, None if _COMMENT.match(line) else _finding(line.lstrip(), f"{path}, line {number}")


def _finding(line: str, where: str) -> Finding:
    """The finding on a baseline's line. Only its id counts: the rest says what was resolved."""
    if not (found := _ID.match(line)):
        raise ConfigError(f"{where}: expected a finding's id, 16 hexadecimal digits, at its start.")
    identifier, separator = found[1].lower(), (found[2] or "").strip() or "\t"
    [cells] = csv.reader([line[:_LONGEST_LINE].replace("\0", "")], delimiter=separator)
    _, said, consumer, asset, *_ = [*map(with_formulas, cells), "", "", ""]
    kind: FindingKind = next((kind for kind in KINDS if kind == said.strip().lower()), "undeclared")
    summary = "It is in the baseline, but is no longer found."
    return Finding(identifier, kind, consumer or f"finding {identifier}", asset, "low", summary, status="resolved")


def with_waivers(findings: list[Finding], waivers: Sequence[Waiver], assets: Assets, today: date) -> list[Finding]:
    """The findings, marked where waived, and then those about the waivers."""
    by_id, by_asset, by_consumer = defaultdict(list), defaultdict(list), defaultdict(list)
    for finding in findings:
        by_asset[finding.asset].append(finding)
        for identifier in assets.ids.of(finding) if waivers else ():
            by_id[identifier].append(finding)
        by_consumer[finding.consumer].append(finding)
        if former := former_name(finding.consumer):
            by_consumer[former].append(finding)
        if waivers and finding.consumer in assets.names:  # it is named after its target
            for name in {without_system(finding.consumer), *assets.names.other_names(finding.consumer)}:
                by_consumer[name].append(finding)
    consumers = NameIndex(by_consumer)

    @cache
    def of_assets(pattern: str) -> dict[str, Finding]:
        # A dangling declaration's asset is one that the store does not know.
        return {each.id: each for asset in {pattern, *assets.names.find(pattern)} for each in by_asset[asset]}

    @cache
    def of_consumers(pattern: str) -> dict[str, Finding]:
        return {each.id: each for name in consumers.matching(pattern) for each in by_consumer[name]}

    def of_id(identifier: str) -> dict[str, Finding]:
        return {each.id: each for each in by_id[identifier.lower()]}

    covered = {}
    for waiver in waivers:
        keys = (of_id, waiver.finding), (of_assets, waiver.asset), (of_consumers, waiver.consumer)
        fewest, *others = sorted((find(given) for find, given in keys if given), key=len)
        of_its_kind = (each for each in fewest.values() if waiver.kind in (None, each.kind))
        covered[waiver] = [each for each in of_its_kind if all(each.id in other for other in others)]
    in_force = sorted((waiver for waiver in waivers if today <= waiver.until), key=lambda waiver: waiver.until)
    terms = {each.id: f"{w.owner}, until {w.until}: {w.reason}" for w in in_force for each in covered[w]}
    marked = [replace(each, status="waived", waiver=terms[each.id]) if each.id in terms else each for each in findings]
    for waiver in waivers:
        if waiver.until < today:
            marked.append(_expired(waiver, [each for each in covered[waiver] if each.id not in terms], today))
        elif not covered[waiver]:
            summary = f"The waiver of {_subject(waiver)} matches no finding."
            remedy = comment(f"Remove it: {waiver.where}")
            marked.append(about_entry("unused_waiver", *_names(waiver), waiver, waiver.owner, summary, remedy))
    return marked


def _names(waiver: Waiver) -> tuple[str, str]:
    """What stands for its consumer and asset, whether or not it matches anything."""
    return f"finding {waiver.finding}" if waiver.finding else waiver.consumer or "*", waiver.asset or "*"


def _subject(waiver: Waiver) -> str:
    consumer, asset = _names(waiver)
    return consumer if waiver.finding else f"{consumer} on {asset}"


def _expired(waiver: Waiver, back: list[Finding], today: date) -> Finding:
    summary = f"The waiver of {_subject(waiver)} ran out on {waiver.until}."
    remedy = comment(f"{'Settle what it waived, or renew it' if back else 'Remove it'}: {waiver.where}")
    finding = about_entry("expired_waiver", *_names(waiver), waiver, waiver.owner, summary, remedy)
    if not back:
        return finding
    keys = {key: value for key in ("finding", "kind", "consumer", "asset") if (value := getattr(waiver, key))}
    return replace(
        finding,
        severity="low" if all(each.severity == "low" for each in back) else "medium",
        reasons=(f"{len(back)} finding{'s are' if len(back) > 1 else ' is'} no longer waived",),
        remedy=remedy + waiver_entry(keys, today, waiver.owner, waiver.reason),
    )
