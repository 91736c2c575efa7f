"""When a job stopped feeding an asset, and when it began again. No statement shows the first."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta

from lineage_miner.graph.changes import Change
from lineage_miner.graph.walk import Row

_LEAST_RUNS = 3
"""What ran once or twice had no schedule to miss."""


def lapses(edges: list[Row], no_logs: set[date], logs_until: datetime) -> Iterator[tuple[datetime, Change]]:
    """`edges` are all the intervals into one asset."""
    sources: dict[tuple[datetime, str, bool], set[str]] = defaultdict(set)
    for edge in edges:
        for start, end in _silences(edge, logs_until):
            is_logged = all(start.date() - timedelta(days) not in no_logs for days in (0, 1))
            if is_logged and edge["runs"] >= _LEAST_RUNS:
                sources[start, edge["job"], True].add(edge["source"])
                if end:
                    sources[end, edge["job"], False].add(edge["source"])
    for (at, job, has_stopped), names in sorted(sources.items()):
        listed = ", ".join(sorted(names))
        if has_stopped:
            yield at, Change(None, "schedule", "removed", f"overdue: not refreshed from {listed}", True, job=job)
        else:
            yield at, Change(None, "schedule", "added", f"refreshed again from {listed}", False, job=job)


def _silences(edge: Row, logs_until: datetime) -> Iterator[tuple[datetime, datetime | None]]:
    yield from ((silence["start"], silence["end"]) for silence in edge["silences"])
    if edge["dormant_from"] and edge["dormant_from"] < (edge["valid_to"] or logs_until):
        yield edge["dormant_from"], None
