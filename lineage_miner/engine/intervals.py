"""The edges into one asset with the times when they were valid, and the recurring statements that keep them so."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import Literal, NamedTuple

import msgspec

from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.model import CATALOG, DAY, HOUR, MINUTE, QUERY_LOG, TABLE_HISTORY, Link, Who
from lineage_miner.core.schedule import LONGEST_PERIOD_DAYS, ScheduleEstimate
from lineage_miner.engine.changes import EdgeKey, key_of, sources_of

RELOAD = HOUR
"""An edge that is back this soon was only being reloaded, as by TRUNCATE and INSERT."""
FINAL_AFTER = DAY
"""Nothing can reopen an interval that ended longer ago."""

Ending = Literal["rebuilt", "emptied", "dropped", "renamed", "altered", "job_changed", "logic_changed"]

LONGEST_RUN = DAY
_CLOCKS_DIFFER = MINUTE

_NO_STATEMENT = (CATALOG, TABLE_HISTORY)
_SHAPES_REMEMBERED = 8
_LONGEST_EXECUTION, _SHORTEST_REST = 6 * HOUR, 5 * MINUTE

FlowKey = tuple[str | None, frozenset[Link]]


class Run(NamedTuple):
    at: int
    job: Who | None = None
    """Only where the log names one."""
    statement_id: str = ""
    shape_id: int | None = None
    connection: int | None = None
    method: str = QUERY_LOG
    rows: int | None = None
    """Those that it wrote to a scratch table, for the run that puts the table in place."""


class Edge(msgspec.Struct, array_like=True):
    link: Link
    valid_from: int
    last: Run
    runs: int = 0
    dormant_from: int | None = None
    silences: tuple[tuple[int, int], ...] = ()
    valid_to: int | None = None
    ended_by: Ending | None = None
    methods: tuple[str, ...] = ()

    def seen_by(self, method: str) -> None:
        if method not in self.methods:
            self.methods = tuple(sorted((*self.methods, method)))

    def confirm(self, run: Run, overdue_at: int | None) -> None:
        if self.dormant_from is not None and run.at > self.dormant_from:
            self.silences += ((self.dormant_from, run.at),)
        self.last, self.dormant_from = run, overdue_at
        self.runs += 1
        if run.method not in self.methods:
            self.seen_by(run.method)


class Intervals:
    """The edges into one asset, each with the time during which it was valid."""

    def __init__(self, edges: Iterable[Edge] = ()) -> None:
        """The intervals of one edge must come in time order, as iterating gives them."""
        self.valid: dict[EdgeKey, Edge] = {}
        self.ended: dict[EdgeKey, Edge] = {}
        """The last interval of each edge that is not valid now."""
        self._earlier: list[Edge] = []
        for edge in edges:
            self._put_by(key_of(edge.link))
            (self.valid if edge.valid_to is None else self.ended)[key_of(edge.link)] = edge

    def __iter__(self) -> Iterator[Edge]:
        return iter((*self._earlier, *self.ended.values(), *self.valid.values()))

    def _put_by(self, key: EdgeKey) -> None:
        if key in self.ended:
            self._earlier.append(self.ended.pop(key))

    def begin(self, key: EdgeKey, link: Link, run: Run) -> None:
        self._put_by(key)
        self.valid[key] = Edge(link, run.at, run)

    def end(self, key: EdgeKey, at: int, ending: Ending) -> None:
        edge = self.ended[key] = self.valid.pop(key)
        edge.valid_to, edge.ended_by = at, ending

    def reopen(self, key: EdgeKey) -> None:
        edge = self.valid[key] = self.ended.pop(key)
        edge.valid_to = edge.ended_by = None

    def not_final(self, at: int) -> list[Edge]:
        return [edge for edge in self if edge.valid_to is None or edge.valid_to >= at - FINAL_AFTER]


class Report(NamedTuple):
    """What an event says of its run, by which to know a run that the engine's own log has shown already."""

    started_at: int | None = None
    query_id: str | None = None

    def tells_of(self, logged: Run, own: Run) -> bool:
        if logged.method == own.method or own.at - logged.at > LONGEST_RUN:
            return False
        if self.query_id and self.query_id == logged.statement_id.rpartition(":")[2]:
            return True
        if self.started_at is not None:
            return logged.at >= self.started_at - _CLOCKS_DIFFER
        return own.job is not None and own.job == logged.job and own.at - logged.at <= HOUR


class Flow(msgspec.Struct, omit_defaults=True):
    """What one job keeps putting into the asset."""

    links: frozenset[Link]
    last: Run
    estimate: ScheduleEstimate = msgspec.field(name="rhythm")
    shapes: tuple[int | None, ...] = ()
    retired_at: int = 0
    retired_by: Ending | None = None
    has_returned: bool = False
    """Its job had seemed to drop it, and then ran it again."""
    shards: tuple[str, ...] = ()
    """Where many tables go by the asset's name, those that it wrote and that have not been dropped."""

    @property
    def key(self) -> FlowKey:
        return self.last.job, self.links


class Execution(NamedTuple):
    """One run of a named job, which may be several statements."""

    start: int
    last: Run


class JobChange(NamedTuple):
    at: int
    run: Run
    """The one that showed it."""
    kind: Literal["statement", "schedule"]
    before: str
    after: str


def _is_next_application(earlier: Run, run: Run) -> bool:
    """Whether two plans are of two runs of Spark, however close together."""
    return earlier.method == run.method == SPARK_PLAN.name and earlier.connection != run.connection


def _shares_a_source(sources: tuple[str, ...], flow: Flow) -> bool:
    """Whether a flow has one of some sources, or a file in one: an earlier release named a stream's files singly."""
    return any(own in sources or own.rpartition("/")[0] in sources for own in sources_of(flow.links))


class Jobs:
    """The recurring statements that write one asset: which still run, which replaced which, and what changed."""

    def __init__(self, flows: Iterable[Flow] = (), executions: Iterable[Execution] = ()) -> None:
        self.live: dict[FlowKey, Flow] = {}
        self.retired: dict[FlowKey, Flow] = {}
        """Those that were the last to go. A reload brings them back with their schedule."""
        for flow in flows:
            (self.retired if flow.retired_by else self.live)[flow.key] = flow
        self._executions = {execution.last.job: execution for execution in executions}
        self.changes: list[JobChange] = []

    def remembered(self, at: int) -> tuple[list[Flow], list[Execution]]:
        """The flows and executions that can still matter from a time on."""
        executions = [execution for execution in self._executions.values() if at - execution.start < _LONGEST_EXECUTION]
        return [*self.live.values(), *self.recently_retired(at)], executions

    def recently_retired(self, at: int) -> list[Flow]:
        return [flow for flow in self.retired.values() if at - flow.retired_at <= LONGEST_PERIOD_DAYS * DAY]

    def execution_start(self, run: Run) -> int:
        """Take a statement of a named job, and tell when the execution that it belongs to began."""
        start, last = self._executions.get(run.job, (run.at, run))
        is_elsewhere = run.connection is None or run.connection != last.connection
        if run.at - start >= _LONGEST_EXECUTION or (is_elsewhere and run.at - last.at >= _SHORTEST_REST):
            start = run.at
        self._executions[run.job] = Execution(start, run)
        return start

    def retire(self, flows: list[Flow], run: Run, ending: Ending) -> None:
        if flows:
            others = ending == "job_changed"
            self.retired = {key: flow for key, flow in self.retired.items() if others and flow.last.job != run.job}
        for flow in flows:
            flow.retired_at, flow.retired_by = run.at, ending
            self.retired[flow.key] = self.live.pop(flow.key)

    def revive(self, flow: Flow) -> None:
        self.retired.pop(flow.key, None)
        flow.retired_at, flow.retired_by = 0, None
        self.live[flow.key] = flow

    def dropped_by_job(self, returning: Flow | None, job: str, start: int) -> list[Flow]:
        """What a job no longer runs, now that an execution of it has a statement that the last one lacked.

        Statements that keep coming back take turns, and do not replace one another.
        """
        stale = (flow for flow in self.live.values() if flow.last.job == job and flow.last.at < start)
        return [flow for flow in stale if not (returning and flow.has_returned)]

    def successor(self, links: frozenset[Link], run: Run) -> Flow:
        """A new flow, with the schedule and statement of the one that it most plainly takes over from."""
        sources = sources_of(links)
        retired = [f for f in self.recently_retired(run.at) if f.retired_by != "job_changed" or f.last.job == run.job]
        candidates = [f for f in retired if len(retired) == 1 or _shares_a_source(sources, f)] or [
            flow
            for flow in self.live.values()
            if flow.last.job == run.job
            if (flow.estimate.schedule and run.at - flow.last.at >= RELOAD and sources_of(flow.links) == sources)
            or (_is_next_application(flow.last, run) and _shares_a_source(sources, flow))
        ]
        if not candidates:
            return Flow(links, run, ScheduleEstimate(run.at))
        former = max(candidates, key=lambda flow: (len(links & flow.links), flow.last.at, flow.last.statement_id))
        if former.retired_by != "job_changed":  # that one must be known again if it comes back
            self.retired.pop(former.key, None)
        self._note_statement(former, run)
        return Flow(links, run, msgspec.structs.replace(former.estimate), (run.shape_id,))

    def count(self, flow: Flow, run: Run, *, replacing: bool) -> None:
        if run.shape_id not in flow.shapes:
            # Or else it is one more statement of the same run.
            if replacing or run.at - flow.last.at >= RELOAD or _is_next_application(flow.last, run):
                self._note_statement(flow, run)
            flow.shapes = (*(() if replacing else flow.shapes[1 - _SHAPES_REMEMBERED :]), run.shape_id)
        elif self.changes and not replacing:
            self._take_back(run)
        if (former := flow.estimate.observe(run.at)) and (schedule := flow.estimate.schedule):
            self.changes.append(JobChange(schedule.since, run, "schedule", str(former), str(schedule)))
        flow.last = run

    def _take_back(self, run: Run) -> None:
        """Forget that a statement seemed replaced, if the same execution runs it after all."""
        since = max(run.at - RELOAD, run.at - run.at % DAY)  # an earlier day's changes may be stored already
        recent = takewhile(lambda change: change.run.at >= since, reversed(self.changes))
        for change in [each for each in recent if (each.before, each.run.job) == (str(run.shape_id), run.job)]:
            self.changes.remove(change)

    def _note_statement(self, former: Flow, run: Run) -> None:
        if former.last.shape_id != run.shape_id and {former.last.method, run.method}.isdisjoint(_NO_STATEMENT):
            self.changes.append(JobChange(run.at, run, "statement", str(former.last.shape_id), str(run.shape_id)))
