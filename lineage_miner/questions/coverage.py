"""`coverage`, `gaps` and `versions`: how much of the logs a store has, and what it has not understood."""

from __future__ import annotations

import json
from datetime import date, datetime
from typing import TypedDict

from lineage_miner.graph import coverage as logs
from lineage_miner.graph import hints
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.questions.answer import as_rows


class Coverage(TypedDict):
    status: str
    reason: str | None
    statements: int
    first_day: date | None
    last_day: date | None
    remedy: str | None


class GapSummary(TypedDict):
    """The statements that one gap stands for, with the place and the masked text of one of them."""

    reason: str
    detail: str
    statements: int
    first_day: date | None
    last_day: date | None
    file: str | None
    line: int | None
    statement: str | None
    remedy: str | None


class Version(TypedDict):
    version: int
    published_at: datetime
    command: str
    note: str | None
    statements: int
    statements_with_gaps: int
    logs_from: datetime | None
    logs_until: datetime | None
    store_format: int
    analyser: str
    expired: bool


def coverage(snapshot: Snapshot) -> list[Coverage]:
    return as_rows(Coverage, logs.coverage(snapshot.store, snapshot.moment))


def gaps(snapshot: Snapshot) -> list[GapSummary]:
    """The gaps of the logs and the catalog exports, then those of `infer`, then those of code and declarations."""
    store, moment = snapshot.store, snapshot.moment
    mined = [*logs.gaps_in_full(store, moment), *logs.gaps_of_exports(store, moment)]
    mined = [gap | {"statement": logs.readable(gap["statement"])} for gap in mined]
    return as_rows(GapSummary, [*mined, *hints.gaps(store, moment), *snapshot.tracer.declared_edges.gaps()])


def versions(snapshot: Snapshot) -> list[Version]:
    """The versions up to the snapshot's, oldest first, without those that were published after its time."""
    store, moment = snapshot.store, snapshot.moment
    rows = (
        row | {"note": json.loads(row["summary"]).get("note"), "expired": store.is_expired(row)}
        for row in store.versions
        if row["version"] <= snapshot.version and (moment is None or row["published_at"] <= moment)
    )
    return as_rows(Version, rows)
