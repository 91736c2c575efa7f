"""Edges that have ended only until their job's next run, as into a table that is filled and dropped every night."""

from __future__ import annotations

from datetime import datetime
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.graph.coverage import end_of_logs
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition

Rest = tuple[str, str, datetime]
"""An edge's source and target, and when it last ended."""
_BY_THE_TARGET = ("dropped", "emptied", "rebuilt")
_PATIENCE = 2.5
_ABSENCES_REMEMBERED = 5


def resting(store: StoreReader, moment: datetime | None) -> set[Rest]:
    now = end_of_logs(store, moment)
    ended: list[Condition] = [Among("ended_by", _BY_THE_TARGET), Between("valid_to", None, now)]
    fields = ["source", "target", "valid_from", "valid_to", "ended_by", "dormant_from"]
    intervals: dict[tuple[str, str], list[Row]] = {}
    for edge in store.select("edges", fields, ended).sort_by("valid_from").to_pylist():
        intervals.setdefault((edge["source"], edge["target"]), []).append(edge)
    return {(*ends, each[-1]["valid_to"]) for ends, each in intervals.items() if _is_due_again(each, now)}


def _is_due_again(intervals: list[Row], now: datetime) -> bool:
    """It has come back before, and has not been away much longer than then. Or its table waits empty for a load."""
    last = intervals[-1]
    absences = [new["valid_from"] - old["valid_to"] for old, new in pairwise(intervals[-_ABSENCES_REMEMBERED:])]
    if absences and now - last["valid_to"] <= _PATIENCE * max(absences):
        return True
    return bool(last["ended_by"] == "emptied" and last["dormant_from"] and now <= last["dormant_from"])


def is_resting(edges: Any, rests: set[Rest]) -> Any:
    """For each edge between assets or columns, whether it ended with one of these."""
    times = pa.array({at for *_, at in rests}, edges["valid_to"].type)
    is_likely = pc.is_in(edges["valid_to"], times).combine_chunks()
    likely = edges.select(["source", "target", "valid_to"]).filter(is_likely).to_pylist()
    verdicts = pa.array([tuple(edge.values()) in rests for edge in likely], pa.bool_())
    return pc.replace_with_mask(is_likely, is_likely, verdicts)
