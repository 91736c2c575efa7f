"""`history`: the change log of an asset or a column."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date, datetime, timedelta, timezone
from itertools import groupby, pairwise
from typing import NamedTuple, TypedDict

from lineage_miner.core.model import CATALOG, STAR
from lineage_miner.graph.changes import Change, State, apart, compare, compare_standing, with_alterations
from lineage_miner.graph.commits import changes_by_commits
from lineage_miner.graph.coverage import beginning, days_without_logs
from lineage_miner.graph.edges import among, grouped
from lineage_miner.graph.edits import Edit, as_of_one_job, edits, statement_change, what_is_uncompared
from lineage_miner.graph.literals import Literals, literals_of, what_is_unseen
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import main_facts
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.graph.times import is_valid_at
from lineage_miner.graph.walk import Row
from lineage_miner.questions.answer import as_rows
from lineage_miner.questions.change_notes import with_notes
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition

_LEAST_RUNS = 3
"""What ran once or twice had no schedule to miss."""
_ALWAYS = datetime.min.replace(tzinfo=timezone.utc)
_ONE_LOAD = timedelta(hours=1)
"""Statements this close together are steps of one load, as are DROP, CREATE and INSERT."""
_LONGEST_STAGING = timedelta(hours=6)
_COMPARED = "source source_column target target_column how masked expression job method valid_from valid_to".split()
_NOTHING = State(None, [], [])
_NOBODY = dict.fromkeys(("account", "application", "call_site", "rows_written", "data_version"))
_RESCHEDULED = Change(None, "schedule", "changed", "schedule changed", True)
_ENDINGS = {
    "rebuilt": "rebuilt without it",
    "emptied": "emptied",
    "dropped": "dropped",
    "renamed": "renamed",
    "altered": "altered",
    "job_changed": "its job no longer reads it",
}


class ChangeRow(TypedDict):
    asset: str
    column: str | None
    kind: str
    action: str
    change: str
    breaking: bool
    before: str | None
    after: str | None
    source: str | None
    job: str | None


class _Dated(TypedDict):
    at: datetime | None
    """None if it came before the logs."""


class HistoryRow(_Dated, ChangeRow):
    account: str | None
    application: str | None
    call_site: str | None
    """With the two above, of the run that made the change. Only Spark logs the last two."""
    rows_written: int | None
    data_version: str | None
    reason: str | None
    """This and `migration` are from a note that someone has written."""
    migration: str | None


class _Entry(NamedTuple):
    at: datetime
    change: Change


def history(snapshot: Snapshot, name: str) -> tuple[list[HistoryRow], str | None]:
    """The change log, and what it cannot see."""
    node, store, moment = snapshot.find(name), snapshot.store, snapshot.moment
    literals = literals_of(store, [node.asset], moment)
    unseen = what_is_unseen(literals.values()), what_is_uncompared(store, [node.asset], None, moment)
    changes = with_notes(snapshot, histories(store, [node], moment, literals))[node]
    return as_rows(HistoryRow, changes), " ".join(filter(None, unseen)) or None


def histories(
    store: StoreReader, nodes: Collection[Node], moment: datetime | None, literals: dict[str, Literals] | None = None
) -> dict[Node, list[Row]]:
    """The change log of each node. Each table is read once for all."""
    assets = {node.asset for node in nodes}
    literals = literals or literals_of(store, assets, moment)
    into: list[Condition] = [Among("target", assets)]
    schemas = grouped(with_alterations(among(store.table("schemas"), "asset", assets).to_pylist()), "asset")
    edges = grouped(store.select("edges", where=into).to_pylist(), "target")
    column_edges = grouped(store.select("column_edges", _COMPARED, into).to_pylist(), "target")
    changed = store.select("job_changes", where=[*into, Between("noticed_at", None, moment)]).to_pylist()
    job_changes, edited, no_logs = grouped(changed, "target"), edits(store, changed), days_without_logs(store)

    start, committed = beginning(store), changes_by_commits(store, assets, moment)

    def dated(rows: list[Row]) -> list[Row]:
        """The edges, with no start for those that the first export shows to be older than all that is known."""
        return [
            row | {"valid_from": None} if row["method"] == CATALOG and row["valid_from"] <= start else row
            for row in rows
        ]

    def entries_of(asset: str, column: str | None) -> list[_Entry]:
        filling, standing = zip(
            *(apart(dated(each[asset]), schemas[asset]) for each in (edges, column_edges)), strict=True
        )
        entries = [*_of_intervals([schemas[asset], *filling], moment), *_of_standing([[], *standing], moment)]
        entries = _with_jobs(entries, job_changes[asset], edited[asset])
        entries += map(_Entry._make, (*literals[asset].changes(), *committed[asset]))
        missed = _missed_runs(edges[asset], no_logs, store.published["logs_until"])
        entries += (_Entry(at, change) for at, change in missed if moment is None or at <= moment)
        entries.sort(key=lambda entry: entry.at)
        return _of_column(entries, column, schemas[asset]) if column else entries

    logs = {node: entries_of(*node) for node in nodes}
    runs = _runs_at(store, assets, {entry.at for entries in logs.values() for entry in entries} - {_ALWAYS})
    return {
        node: [
            {
                "at": None if at == _ALWAYS else at,
                "asset": node.asset,
                **change._asdict(),
                **runs.get((node.asset, at), _NOBODY),
            }
            for at, change in entries
        ]
        for node, entries in logs.items()
    }


def _of_intervals(tables: list[list[Row]], moment: datetime | None) -> Iterator[_Entry]:
    before = filled = _NOTHING
    steps = [step for step in _states(tables) if moment is None or step[0] <= moment]
    for at, after in _without_reloads(_without_handovers(steps)):
        if filled.edges and after.edges and not before.edges:  # what matters is how it differs from its last filling
            words = "created again" if after.schema and not before.schema else "filled again"
            yield _Entry(at, Change(None, "source", "added", words, False, job=after.edges[0]["job"]))
            before = filled._replace(schema=before.schema or filled.schema)
        changes = [_with_ending(change, before) for change in compare(before, after)]
        is_whole = _NOTHING in (before, after) or (not filled.edges and all(change.source for change in changes))
        yield from (_Entry(at, change) for change in (_in_one_line(changes) if is_whole else changes))
        before, filled = after, after if after.edges else filled


def _of_standing(tables: list[list[Row]], moment: datetime | None) -> Iterator[_Entry]:
    for (_, before), (at, after) in pairwise([(_ALWAYS, _NOTHING), *_states(tables)]):
        if _ALWAYS < at <= (moment or at):
            yield from (_Entry(at, change) for change in compare_standing(before, after))


def _states(tables: list[list[Row]]) -> Iterator[tuple[datetime, State]]:
    """The asset after each instant at which one of its intervals begins or ends."""
    events: dict[datetime, list[tuple[int, int, bool]]] = defaultdict(list)
    for table, rows in enumerate(tables):
        for index, row in enumerate(rows):
            events[row["valid_from"] or _ALWAYS].append((table, index, True))
            if row["valid_to"]:
                events[row["valid_to"]].append((table, index, False))
    current: list[dict[int, Row]] = [{} for _ in tables]
    for at in sorted(events):
        for table, index, begins in events[at]:
            if begins:
                current[table][index] = tables[table][index]
            else:
                current[table].pop(index, None)
        schemas, edges, column_edges = (list(rows.values()) for rows in current)
        yield at, State(next(iter(schemas), None), edges, column_edges)


def _without_handovers(steps: list[tuple[datetime, State]]) -> list[tuple[datetime, State]]:
    """The steps, without those in which a staging table stands empty, having passed on each load as it came."""
    waits: list[list[int]] = []
    filled_at, is_waiting = None, False
    for index, (at, state) in enumerate(steps):
        if state.edges:
            filled_at, is_waiting = filled_at or at, False
            continue
        if filled_at and at - filled_at <= _LONGEST_STAGING:
            waits.append([])
            is_waiting = True
        filled_at = None
        is_last = index == len(steps) - 1
        if is_waiting and (state.schema or not is_last or not steps[index - 1][1].schema):
            waits[-1].append(index)
    routine = {index for wait in waits for index in wait} if len(waits) > 1 else set()
    return [step for index, step in enumerate(steps) if index not in routine]


def _without_reloads(steps: list[tuple[datetime, State]]) -> Iterator[tuple[datetime, State]]:
    """The steps, without those in which a table stands dropped or empty while it is being loaded."""
    last = _NOTHING
    for index, (at, state) in enumerate(steps):
        is_cleared = not state.edges and (last is _NOTHING or bool(last.edges) or not state.schema)
        if not (is_cleared and _is_refilled(steps, index)):
            last = state
            yield at, state


def _is_refilled(steps: list[tuple[datetime, State]], index: int) -> bool:
    since, cleared = steps[index]
    for at, state in (steps[later] for later in range(index + 1, len(steps))):
        if at - since > _ONE_LOAD:
            break
        if state.edges or (state.schema and not cleared.schema):
            return True
    return False


def _with_ending(change: Change, before: State) -> Change:
    if change.action != "removed" or change.column:
        return change
    endings = {edge["ended_by"] for edge in before.edges if change.source in (None, edge["source"])}
    if change.source is None:
        known = endings & {"dropped", "renamed"}
        return change._replace(change=change.change.replace("dropped or renamed", min(known))) if known else change
    words = _ENDINGS.get(endings.pop())
    return change._replace(change=f"{change.change}: {words}") if words else change


def _in_one_line(changes: list[Change]) -> list[Change]:
    """One change for the creation, first filling or removal of a whole asset."""
    sources = ", ".join(change.source for change in changes if change.source)
    if len(changes) < 2:
        return changes
    first, job = changes[0], changes[-1].job
    if first.kind == "schema":
        return [first._replace(change=f"{first.change}; {'was ' * first.breaking}fed by {sources}", job=job)]
    ends = first.before and sources, first.after and sources
    words = first.change.replace(first.source or "", sources, 1)
    return [Change(None, "source", first.action, words, first.breaking, *ends, job=job)]


def _missed_runs(edges: list[Row], no_logs: set[date], logs_until: datetime) -> Iterator[tuple[datetime, Change]]:
    """When a job stopped feeding an asset and when it began again, from all the intervals into the asset."""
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


def _with_jobs(entries: list[_Entry], job_changes: list[Row], own: list[Edit]) -> list[_Entry]:
    """The entries with the changes of statements and schedules, less those that only a plan's printing made."""
    for at, same in groupby((edit for edit in own if edit.is_same_job), key=lambda edit: edit.at):
        then = as_of_one_job((entry.change for entry in entries if entry.at == at), [*same])
        entries = [*(entry for entry in entries if entry.at != at), *(_Entry(at, change) for change in then)]
    added = [
        _Entry(row["at"], _RESCHEDULED._replace(before=row["before"], after=row["after"], job=row["job"]))
        for row in sorted(job_changes, key=lambda row: row["job"])
        if row["kind"] == "schedule"
    ]
    for edit in own:
        change = statement_change(edit, [entry.change for entry in entries if abs(entry.at - edit.at) <= _ONE_LOAD])
        added += [_Entry(edit.at, change)] if change else []
    return entries + added


def _of_column(entries: list[_Entry], column: str, schemas: list[Row]) -> list[_Entry]:
    """A column's changes under each of its names, and those of its asset while it was there."""
    names = {column}
    renames = [(c.before or "", c.column) for _, c in entries if c.column and c.change.startswith("column renamed")]
    for old, new in (*reversed(renames), *renames):
        names |= {old, new} if {old, new} & names else set()

    def is_there(at: datetime) -> bool:
        around = [row["columns"] for row in schemas if is_valid_at(row, at) or row["valid_to"] == at]
        return not around or any(name in (*names, STAR) for columns in around for name in columns)

    return [e for e in entries if e.change.column in names or (e.change.column in (None, STAR) and is_there(e.at))]


def _runs_at(store: StoreReader, assets: set[str], times: set[datetime]) -> dict[tuple[str, datetime], Row]:
    """Who made the run of each instant."""
    where = [Among("target", assets), Among("day", {at.date() for at in times})]
    runs = among(store.select("runs", ["target", "at", "job", "account", "facts"], where), "at", times)
    return {
        (run["target"], run["at"]): {"job": run["job"], "account": run["account"], **main_facts(store, run)}
        for run in runs.sort_by([("job", "descending")]).to_pylist()
    }
