"""Which files make up one application's log, and in what order."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from itertools import groupby
from pathlib import Path

from lineage_miner.core.model import content_id

_ROLLING = re.compile(r"events_(\d+)_([\w-]+)(\.[\w.]+)?")
_ROLLOVER = re.compile(r"eventlog(?:-(\d{4}-\d\d-\d\d--\d\d-\d\d[\d-]*))?(?:\.gz)?")
_STATUS = re.compile(r"appstatus_[\w-]+(\.inprogress)?")
_APPLICATION = re.compile(r"(eventLogs-)?(application_\d+_\d|app-\d{14}-\d|local-\d{13}|spark-[\da-f]{32}).*")
_FIRST_EVENT = re.compile(rb'\W{0,8}\{\s*"Event"\s*:\s*"(SparkListener|DBCEvent|org\.apache\.spark\.)')


def log_of(file: str) -> str:
    """The name of a file's log. One of several parts goes by a pattern that matches them all."""
    folder, slash, name = file.rpartition("/")
    if rolling := _ROLLING.fullmatch(name):
        is_in_own_folder = folder.rpartition("/")[2].startswith("eventlog_v2_")
        if is_in_own_folder or _APPLICATION.fullmatch(rolling[2]):
            return f"{folder}{slash}events_*_{rolling[2]}*"
    return f"{folder}{slash}eventlog*" if _ROLLOVER.fullmatch(name) else file


def has_parts(log: str) -> bool:
    return log.endswith("*") and log.rpartition("/")[2].startswith(("events_*_", "eventlog*"))


def part_number(file: str) -> str:
    """Text that sorts the parts of a log. Databricks' newest has no date."""
    name = file.rpartition("/")[2]
    if rolling := _ROLLING.fullmatch(name):
        return rolling[1].zfill(12)
    return (rollover[1] or "newest") if (rollover := _ROLLOVER.fullmatch(name)) else ""


def lacking(parts: Iterable[str]) -> str | None:
    """Why some parts of a rolling log are not all that Spark wrote, if they are not.

    >>> lacking(["events_1_a.zstd", "events_2_a.zstd"]), lacking(["events_1_a", "events_3_a"])
    (None, 'one of its numbered files is missing')
    """
    found = [rolling for part in parts if (rolling := _ROLLING.fullmatch(part.rpartition("/")[2]))]
    numbers = {int(rolling[1]) for rolling in found}
    if any(rolling[0].endswith(".compact") for rolling in found):
        return "spark.history.fs.eventLog.rolling.maxFilesToRetain had it compacted"
    return "one of its numbered files is missing" if len(numbers) < max(numbers, default=0) else None


def by_log(signatures: Mapping[str, int | None]) -> dict[str, int | None]:
    """One signature for all the parts of a log: when one of them changes, all are read again."""
    files = sorted((file for file in signatures if not _STATUS.fullmatch(file.rpartition("/")[2])), key=log_of)
    return {
        log: content_id(repr(sorted(signatures[part] or 0 for part in parts)).encode())
        if has_parts(log)
        else signatures[log]
        for log, parts in groupby(files, log_of)
    }


def is_log(head: bytes) -> bool:
    """Whether a file is an event log, from its first bytes once unpacked."""
    return bool(_FIRST_EVENT.match(head))


def local_parts(log: str) -> list[Path]:
    parts = (file for file in Path(log).parent.iterdir() if log_of(str(file)) == log)
    return sorted(parts, key=lambda file: part_number(str(file)))
