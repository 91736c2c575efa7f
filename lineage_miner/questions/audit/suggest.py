"""The YAML that would settle a finding, and a whole file of it."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import date, timedelta

from lineage_miner.assets.matching import escaped
from lineage_miner.declared.declarations import Consumer
from lineage_miner.declared.recognition import Reader
from lineage_miner.questions.audit.findings import Audit
from lineage_miner.questions.audit.reads import Read

TO_DO = "TODO"
_WAIVER_DAYS = 30
_PLAIN = re.compile(r"(?!(?:y|n|yes|no|on|off|true|false|null)$)[a-z_][\w.-]*", re.IGNORECASE | re.ASCII)
_UNSAFE = re.compile(r"[^ -~]")


def quoted(text: str) -> str:
    r"""A text as one YAML scalar, whatever a log put in it.

    >>> print(quoted("prod.raw.orders"), quoted("no"), quoted("é: b\n"))
    prod.raw.orders "no" "é: b\n"
    """
    if _PLAIN.fullmatch(text):
        return text
    spelled = json.dumps(text, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: found[0] if found[0].isprintable() else f"\\U{ord(found[0]):08x}", spelled)


def _patterns(names: Iterable[str]) -> str:
    listed = [quoted(escaped(name)) for name in sorted(set(names))]
    return listed[0] if len(listed) == 1 else f"[{', '.join(listed)}]"


def _match(readers: Sequence[Reader]) -> str:
    """The `match` for some readers. Anyone can write a tag, so a workload is tied to its accounts too."""
    keys = {}
    has_accounts = all(reader.account for reader in readers)
    if not has_accounts or any(reader.identified_by != "account" for reader in readers):
        keys["consumer"] = _patterns(reader.consumer for reader in readers)
    if has_accounts:
        keys["account"] = _patterns(reader.account or "" for reader in readers)
    if all(reader.shape for reader in readers):
        keys["shape"] = _patterns(reader.shape or "" for reader in readers)
    return "{" + ", ".join(f"{key}: {value}" for key, value in keys.items()) + "}"


def consumer_entry(name: str, reads: Sequence[Read], known: Consumer | None, columns: Iterable[str] = ()) -> str:
    """The YAML that declares these reads. Entries add up, so it can stand beside one that is `known` already."""
    if listed := sorted(columns):
        names = ", ".join(quoted(column if column == "*" else escaped(column)) for column in listed)
        assets = [f"{{asset: {_patterns([reads[0].asset])}, columns: [{names}]}}"]
    else:
        assets = sorted({_patterns([read.named]) for read in reads})
    return (
        f"consumers:\n  - name: {quoted(known.name if known else name or TO_DO)}\n"
        f"    owner: {quoted((known and known.owner) or TO_DO)}\n"
        f"    match: {_match([read.reader for read in reads])}\n"
        "    reads:\n" + "".join(f"      - {asset}\n" for asset in assets)
    )


def set_aside_entry(kind: str, reader: Reader) -> str:
    """The YAML that vouches for a tool under one account."""
    match = f"{{tool: {_patterns([reader.tool or ''])}, account: {_patterns([reader.account or ''])}}}"
    return f"set_aside:\n  - name: {kind}\n    match: {match}\n"


def waiver_entry(keys: Mapping[str, str], today: date, owner: str | None = None, reason: str = TO_DO) -> str:
    until = today + timedelta(min(_WAIVER_DAYS, (date.max - today).days))
    lines = [f"{key}: {quoted(value)}" for key, value in (*keys.items(), ("owner", owner or TO_DO), ("reason", reason))]
    return "waivers:\n  - " + "\n    ".join([*lines, f"until: {until}"]) + "\n"


def comment(text: str) -> str:
    return f"# {''.join(each if each.isprintable() else ' ' for each in text)}\n"


def suggestion(audit: Audit, include: Sequence[str]) -> str:
    """A declarations file that settles every finding about a read, on top of the files that it includes."""
    reads_of: dict[str, set[str]] = defaultdict(set)
    others: dict[str, list[str]] = defaultdict(list)
    for finding in sorted(audit.findings, key=lambda finding: (finding.consumer, finding.asset)):
        if finding.evidence and finding.status != "waived":
            section, _, entry = finding.remedy.partition(":\n")
            if section == "consumers":
                head, _, reads = entry.partition("\n    reads:\n")
                reads_of[head].update(reads.splitlines(keepends=True))
            else:
                others[section].append(entry)
    consumers = [f"{head}\n    reads:\n{''.join(sorted(reads))}" for head, reads in reads_of.items()]
    return (
        comment(f"Suggested from the reads of {audit.window_from} to {audit.window_until}.")
        + comment(f"Replace each {TO_DO}, and remove the reads that should not happen.")
        + _section("include", [f"  - {quoted(file)}\n" for file in include])
        + (_section("consumers", consumers) or "\nconsumers: []\n")
        + "".join(_section(key, list(dict.fromkeys(entries))) for key, entries in sorted(others.items()))
    )


def _section(key: str, entries: Sequence[str]) -> str:
    return f"\n{key}:\n{''.join(entries)}" if entries else ""
