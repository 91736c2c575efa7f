"""The reasons and migration notes that people have written for changes, joined to a change log."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import datetime, time, timedelta, timezone

from lineage_miner.graph.changes import Change
from lineage_miner.graph.declared_edges import DeclaredEdges
from lineage_miner.graph.edges import grouped
from lineage_miner.graph.names import Node
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.walk import Row

_LONGEST_DELAY = timedelta(7)
"""Between a note's date and the first run that has its change."""


def with_notes(snapshot: Snapshot, logs: Mapping[Node, list[Row]]) -> dict[Node, list[Row]]:
    """Some change logs, with a `reason` and a `migration` in each row. A note counts from its date."""
    notes = grouped(DeclaredEdges(snapshot.store, None).change_notes(), "asset")
    return {node: _with_notes(node, changes, notes[node.asset], snapshot.moment) for node, changes in logs.items()}


def _with_notes(node: Node, changes: list[Row], notes: list[Row], moment: datetime | None) -> list[Row]:
    """A change log with each note on the first changes from its date on. One that finds none is an entry of its own."""
    rows: list[Row] = [change | {"reason": None, "migration": None} for change in changes]
    for note in sorted(notes, key=lambda note: note["date"], reverse=True):
        start = datetime.combine(note["date"], time(), timezone.utc)
        if (node.column and note["column"] not in (None, node.column)) or (moment and start > moment):
            continue
        near = [row for row in rows if _could_explain(note, row, start)]
        first = min((row["at"].date() for row in near), default=None)
        told = {"reason": note["reason"], "migration": note["migration"]}
        for row in (row for row in near if row["at"].date() == first):
            row |= told
        if not near and node.column == (node.column and note["column"]):
            unseen = Change(note["column"], "logic", "changed", "a change that the logs do not show", False)
            blank = dict.fromkeys(("account", "application", "call_site", "rows_written", "data_version"))
            rows.append({**blank, "at": start, "asset": node.asset, **unseen._asdict(), "kind": "note", **told})
    return sorted(rows, key=lambda row: (row["at"] is not None, row["at"]))


def _could_explain(note: Row, change: Row, start: datetime) -> bool:
    is_about_it = note["column"] is None or note["column"] in (change["column"], change["before"])
    is_soon_after = change["at"] is not None and start <= change["at"] < start + _LONGEST_DELAY
    return is_about_it and is_soon_after and change["reason"] is None and change["kind"] != "schedule"
