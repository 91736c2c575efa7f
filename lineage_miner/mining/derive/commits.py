"""Matches one table's commits to the runs that made them. What is left over is a run of unknown origin."""

from __future__ import annotations

import json
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime
from operator import attrgetter
from typing import Any, NamedTuple

from lineage_miner.core.model import (
    DAY,
    HOUR,
    MINUTE,
    OPENLINEAGE,
    TABLE_HISTORY,
    UNKNOWN_ORIGIN,
    Day,
    content_id,
    micros,
)
from lineage_miner.engine.intervals import LONGEST_RUN
from lineage_miner.sources.records import compact_json
from lineage_miner.store.tables import CommitRow, RunRow

ENDED_AT = "ended_at"
_CLOCKS_DIFFER = MINUTE
_LONGEST_STATEMENT = 6 * HOUR
"""How long a statement may have taken to commit, where its log does not say when it ended."""
_AT = attrgetter("at")
_WRITES = ("add", "replace")
_UPKEEP = ("OPTIMIZE", "VACUUM", "REORG", "COMPUTE STATS")


class _Run(NamedTuple):
    row: RunRow
    facts: dict[str, Any]
    read: Mapping[str, int]
    commits: list[CommitRow]


def commit_id(commit: CommitRow) -> str:
    """Stands for the statement that no log has."""
    return f"{commit.format}:{content_id(f'{commit.location} {commit.at}'.encode()) % 2**32:08x}:{commit.version}"


def _ended_at(facts: dict[str, Any]) -> int | None:
    """When a run ended, if its log says so."""
    end = facts.get(ENDED_AT)
    return end if isinstance(end, int) else None


def could_have_cloned(logged: RunRow, source: str, at: int) -> bool:
    """Whether a table's last logged run is the statement of a clone that was committed at a time."""
    end = _ended_at(json.loads(logged.facts or "{}")) or logged.at + HOUR
    is_near = at <= end and logged.day == at // DAY  # an earlier day's runs may be stored already
    is_logged = logged.action in _WRITES and logged.methods != [TABLE_HISTORY]
    return is_near and is_logged and logged.sources in ([], [source])


def matched(asset: str, runs: Iterable[tuple[RunRow, Mapping[str, int]]], commits: list[CommitRow]) -> Iterator[RunRow]:
    """The runs with the versions that they wrote, and one more for each change of rows that none of them made.

    Each run comes with the versions that it read.
    """
    distinct = {(it.at, it.version, it.location): it for it in commits if not (it.operation or "").startswith(_UPKEEP)}
    free = sorted(distinct.values(), key=lambda commit: (commit.at, commit.version or 0))
    own = [_Run(row, json.loads(row.facts or "{}"), read, []) for row, read in runs]
    own.sort(key=attrgetter("row.at", "row.statement_id", "row.action"))
    for run in (run for run in own if run.row.methods == [TABLE_HISTORY]):  # a clone that no log has
        _take(run, free, [it for it in _between(free, run.row.at, run.row.at) if it.source])
    timed = [(end, -run.row.at, place) for place, run in enumerate(own) if (end := _ended_at(run.facts))]
    for end, _, place in sorted(timed):
        _take_last(own[place], free, end)
    for run in own:
        if run.row.methods == [OPENLINEAGE] and run.row.action in _WRITES:
            _take_all_of_event(run, free)
    _take_next([run for run in own if not (_ended_at(run.facts) or run.commits)], free)
    for run in (run for run in own if run.row.action == "rename"):
        _take_those_under_another_name(run, free)
    yield from map(_with_commits, own)
    for commit in (commit for commit in free if commit.action):
        # An overwrite may have been made from the table's own rows, so it ends nothing.
        action = "add" if commit.action == "replace" else commit.action or ""
        told = commit_id(commit), commit.at, UNKNOWN_ORIGIN, commit.account, asset, action
        yield _with_commits(_Run(RunRow(Day(commit.at // DAY), *told, [], None), {}, {}, [commit]))


def _between(commits: list[CommitRow], start: int, end: int) -> list[CommitRow]:
    return commits[bisect_left(commits, start, key=_AT) : bisect_right(commits, end, key=_AT)]


def _take(run: _Run, free: list[CommitRow], commits: list[CommitRow]) -> None:
    for commit in commits:
        del free[free.index(commit, bisect_left(free, commit.at, key=_AT))]
    run.commits.extend(commits)


def _take_last(run: _Run, free: list[CommitRow], end: int) -> None:
    """A statement commits once, as it ends, and by the clock of its log. Any other commit meanwhile is another's."""
    during = _between(free, run.row.at, end)
    changing = [commit for commit in during if commit.action and run.row.action in _WRITES]
    _take(run, free, (changing or [commit for commit in during if not commit.action])[-1:])


def _take_all_of_event(run: _Run, free: list[CommitRow]) -> None:
    """An event comes when its run has ended, and the run may have been several statements."""
    start, end = run.facts.get("started_at"), run.row.at + _CLOCKS_DIFFER
    if start:
        during = _between(free, micros(datetime.fromisoformat(start)) - _CLOCKS_DIFFER, end)
        _take(run, free, [commit for commit in during if commit.at <= run.row.at] or during[:1])
    else:
        _take(run, free, _between(free, run.row.at - _LONGEST_STATEMENT, end)[-1:])


def _take_next(runs: list[_Run], free: list[CommitRow]) -> None:
    """Give each commit to the last statement that began before it and has none yet."""
    times = [run.row.at for run in runs]
    for slack in (0, _CLOCKS_DIFFER):
        for commit in list(free) if runs else ():
            near = runs[bisect_left(times, commit.at - _LONGEST_STATEMENT) : bisect_right(times, commit.at + slack)]
            fitting = (run for run in reversed(near) if not run.commits)
            if run := next((run for run in fitting if run.row.action in _WRITES or not commit.action), None):
                _take(run, free, [commit])


def _take_those_under_another_name(run: _Run, free: list[CommitRow]) -> None:
    """A table that is built and then renamed into place brings its history along."""
    recent = _between(free, run.row.at - LONGEST_RUN, run.row.at)
    if made := [commit.at for commit in recent if commit.kind == "creation"]:
        _take(run, free, [commit for commit in recent if commit.at >= made[-1]])


def _with_assets(facts: dict[str, Any], told: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """A run's facts with more on some assets. What they say already comes first."""
    known = facts.get("assets", {})
    return facts | {"assets": known | {asset: about | known.get(asset, {}) for asset, about in told.items()}}


def _with_commits(run: _Run) -> RunRow:
    """The run with the versions that it read, and with what its commits say."""
    row, facts, read, commits = run
    stated = {asset for asset, about in facts.get("assets", {}).items() if "version" in about}
    told: dict[str, dict[str, Any]] = {
        asset: {"version": str(version), "by": "time"} for asset, version in read.items() if asset not in stated
    }
    if commits:
        last = max(commits, key=_AT)
        own: dict[str, Any] = {"version": str(last.version), "operation": last.operation, "engine": last.engine}
        for count in ("rows_written", "rows_deleted"):
            known = [number for commit in commits if (number := getattr(commit, count)) is not None]
            own[count] = facts.get(count, sum(known) if known else None)
        copied = None if last.source_version is None else str(last.source_version)
        if last.source and copied and len(row.sources) == 1:
            told[row.sources[0]] = {"version": copied}
        own["restored"] = copied if last.action == "restore" else None
        told[row.target] = {name: value for name, value in own.items() if value is not None}
        facts = facts | ({} if own["rows_written"] is None else {"rows_written": own["rows_written"]})
        row = row._replace(methods=sorted({*(row.methods or ()), TABLE_HISTORY}))
    return row._replace(facts=compact_json(_with_assets(facts, told))) if told else row
