"""`diff`: what differs between two times, or two versions."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.core.model import CATALOG
from lineage_miner.graph.changes import Change, State, apart, compare, compare_standing, with_alterations
from lineage_miner.graph.coverage import end_of_logs
from lineage_miner.graph.edges import among, grouped, valid_at
from lineage_miner.graph.edits import Edit, as_of_one_job, edits, statement_change, uncompared_in
from lineage_miner.graph.names import logged_names
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.times import Moment, is_valid_at, version_of
from lineage_miner.graph.walk import Row
from lineage_miner.questions.answer import as_rows
from lineage_miner.questions.history import ChangeRow
from lineage_miner.store.selections import Among, Between

_COMPARED = {
    "edges": ["target", "source"],
    "column_edges": ["target", "source", "source_column", "target_column", "how", "masked", "expression"],
}


def point(snapshot: Snapshot, given: Moment | int) -> Snapshot:
    """One end of a diff: another version at the snapshot's time, or its version at another time."""
    if (version := version_of(given)) is None:
        return Snapshot(snapshot.store, str(given) if isinstance(given, int) else given)
    return snapshot if version == snapshot.version else Snapshot(snapshot.store.at(version), snapshot.moment)


def diff(start: Snapshot, end: Snapshot) -> tuple[list[ChangeRow], str | None]:
    """What differs, and what could not be compared."""
    later = max(start, end, key=lambda side: side.version)
    schemas = [_schemas(side, later) for side in (start, end)]
    if start.version < end.version:  # what a first export says of all the past was so before
        defined = set(_table(start, "schemas", later)["asset"].to_pylist())
        schemas[0] |= {
            asset: row for asset, row in schemas[1].items() if not row["valid_from"] and asset not in defined
        }
    edges = [{name: valid_at(_table(side, name, later), side.moment) for name in _COMPARED} for side in (start, end)]
    for name, rows in edges[1].items() if start.version < end.version else ():
        edges[0][name] = pa.concat_tables([edges[0][name], _learnt(rows, start, _table(start, name, later))])
    assets = {asset for asset in {*schemas[0], *schemas[1]} if schemas[0].get(asset) != schemas[1].get(asset)}
    for name, columns in _COMPARED.items():
        assets |= _targets_that_differ(edges[0][name], edges[1][name], columns)
    before, after = (_states(assets, *side) for side in zip(schemas, edges, strict=True))
    changes = defaultdict(list, {asset: _compared(before[asset], after[asset]) for asset in assets})
    unseen = _add_edits(changes, later, *(end_of_logs(side.store, side.moment) for side in (start, end)))
    rows = ({"asset": asset, **change._asdict()} for asset in sorted(changes) for change in changes[asset])
    return as_rows(ChangeRow, rows), unseen or None


def _add_edits(changes: dict[str, list[Change]], later: Snapshot, start: datetime, end: datetime) -> str:
    """Take out what only a plan's printing has changed, and add the changes of statements that nothing else shows.

    It gives what the answer must say of plans that were compared only in part.
    """
    store, (first, last) = later.store, sorted((start, end))
    between = store.select("job_changes", where=[Between("at", first, last)]).to_pylist()
    found = edits(store, (row for row in between if row["at"] > first))
    same = {target: own for target, all_ in found.items() if (own := [e for e in all_ if e.is_same_job])}
    ends = ["target", "source", "valid_from", "valid_to"]
    into = [Among("target", same)]
    edges = store.select("edges", ends, into).to_pylist() if same else []
    edges += store.select("column_edges", [*ends, "target_column"], into).to_pylist() if same else []
    for target, intervals in grouped(edges, "target").items():
        instants = {edit.at for edit in same[target]}
        real = {
            edge.get("target_column", edge["source"])
            for edge in intervals
            if any(at and first < at <= last and at not in instants for at in (edge["valid_from"], edge["valid_to"]))
        }
        forwards = same[target] if start < end else [_undone(edit) for edit in same[target]]
        changes[target] = as_of_one_job(changes[target], forwards, real)
    for target, own_edits in found.items():
        for edit in _end_to_end([edit for edit in own_edits if not edit.is_same_job]):
            is_told = any(
                change.breaking or (change.kind == "schema" and not change.column) for change in changes[target]
            )
            change = None if is_told else statement_change(edit if start < end else _undone(edit), changes[target])
            changes[target] += [change] if change and change.breaking else []
    return uncompared_in(found)


def _undone(edit: Edit) -> Edit:
    return edit._replace(before=edit.after, after=edit.before)


def _end_to_end(in_order: list[Edit]) -> list[Edit]:
    """One edit for each series of them, in which every statement replaced the one before."""
    series: dict[str, Edit] = {}
    for edit in in_order:
        series[edit.after] = edit._replace(before=series.pop(edit.before, edit).before)
    return [edit for edit in series.values() if edit.before != edit.after]


def _compared(before: State, after: State) -> list[Change]:
    def parts(state: State) -> list[State]:
        split = (apart(edges, (before.schema, after.schema)) for edges in (state.edges, state.column_edges))
        return [State(state.schema, *edges) for edges in zip(*split, strict=True)]

    (old, old_standing), (new, new_standing) = parts(before), parts(after)
    return [*compare(old, new), *compare_standing(old_standing, new_standing)]


def _learnt(edges: Any, earlier: Snapshot, its_edges: Any) -> Any:
    """The edges that definitions gave in the time of an earlier version, which knew of none into their targets."""
    defined = among(edges, "method", [CATALOG])
    is_known = pc.is_in(defined["target"], among(its_edges, "method", [CATALOG])["target"].combine_chunks())
    until = end_of_logs(earlier.store, earlier.moment)
    return defined.filter(pc.and_not(pc.less_equal(defined["valid_from"], until), is_known))


def _table(side: Snapshot, name: str, later: Snapshot) -> Any:
    """A table with its assets as the later version names them, since a new system or a new spelling is no change."""
    rows = side.store.table(name)
    for column in {"asset", "source", "target"} & {*rows.column_names} if side.version != later.version else ():
        coded, names = rows[column].combine_chunks().dictionary_encode(), logged_names(later.store)
        renamed = pa.array(map(names.renamed, coded.dictionary.to_pylist()), pa.string())
        rows = rows.set_column(rows.column_names.index(column), column, renamed.take(coded.indices))
    return rows


def _schemas(side: Snapshot, later: Snapshot) -> dict[str, Row]:
    rows = with_alterations(_table(side, "schemas", later).to_pylist())
    return {row["asset"]: row for row in rows if is_valid_at(row, side.moment)}


def _targets_that_differ(old: Any, new: Any, columns: list[str]) -> set[str]:
    """Found in Arrow, since nearly all of a large graph is the same on both sides."""
    sides = [rows.select(columns).append_column("side", pa.repeat(n, len(rows))) for n, rows in enumerate((old, new))]
    counted = pa.concat_tables(sides).group_by(columns).aggregate([("side", "count_distinct")])
    return set(among(counted, "side_count_distinct", [1])["target"].to_pylist())


def _states(assets: set[str], schemas: dict[str, Row], edges: dict[str, Any]) -> dict[str, State]:
    into: dict[tuple[str, str], list[Row]] = defaultdict(list)
    for name, columns in _COMPARED.items():
        for edge in among(edges[name], "target", list(assets)).select([*columns, "job", "method"]).to_pylist():
            into[name, edge["target"]].append(edge)
    return {asset: State(schemas.get(asset), into["edges", asset], into["column_edges", asset]) for asset in assets}
