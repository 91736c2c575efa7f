"""Builds edge intervals from each asset's changes in time order, across renames, swaps and scratch tables."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy

import msgspec

from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.model import CATALOG, DIRECT, MINUTE, QUERY_LOG, STAR, Link
from lineage_miner.core.schedule import ScheduleEstimate
from lineage_miner.engine.changes import (
    Change,
    Contents,
    EdgeKey,
    bridged,
    edges_into,
    moved_links,
    sources_of,
    together,
)
from lineage_miner.engine.intervals import (
    FINAL_AFTER,
    LONGEST_RUN,
    RELOAD,
    Edge,
    Ending,
    Execution,
    Flow,
    Intervals,
    Jobs,
    Report,
    Run,
)
from lineage_miner.engine.schema_registry import LONGEST_SCRATCH_LIFETIME

_SENT_WITHIN = 10 * MINUTE
_CARRIES = {*DIRECT, "unplaced"}

Applied = tuple[str, frozenset[Link], Run]
"""The asset that was written, what went into it, and the run to thank for that."""


class Removed(msgspec.Struct):
    """What a statement that may have failed took from a target."""

    flows: list[Flow]
    columns: tuple[str, ...]
    needs_runs: bool


class SavedTarget(msgspec.Struct, omit_defaults=True):
    """All of a target's past that its future can depend on."""

    edges: list[Edge] = []
    flows: list[Flow] = []
    executions: list[Execution] = []
    columns: tuple[str, ...] = (STAR,)
    needs_runs: bool = True
    is_scratch: bool = False
    was_bridged: bool = False
    last_change: tuple[str, Run] | None = None
    removed: dict[str, Removed] = {}
    standing: list[Edge] = []


class Target:
    """One asset as a target. An edge into it is valid while some live flow carries it."""

    def __init__(self, name: str, saved: SavedTarget) -> None:
        self.name = name
        self.edges = Intervals(saved.edges)
        self.jobs = Jobs(saved.flows, saved.executions)
        self.columns = saved.columns
        self.needs_runs = saved.needs_runs
        """False for a view, which stays current with no run."""
        self.is_scratch = saved.is_scratch
        self.was_bridged = saved.was_bridged
        self.last_change = saved.last_change
        """Its verb and run, until an event has reported it."""
        self.removed = dict(saved.removed)
        """By the column that was taken; under the empty name, the whole table."""
        self.standing = Intervals(saved.standing)
        """The edges that a table has by its definition, whatever is written to it: from a partition, for example."""

    def saved(self, at: int) -> SavedTarget:
        traits = (self.columns, self.needs_runs, self.is_scratch, self.was_bridged)
        flows, executions = self.jobs.remembered(at)
        recent = self.last_change if self.last_change and at - self.last_change[1].at <= LONGEST_RUN else None
        standing = self.standing.not_final(at)
        return SavedTarget(self.edges.not_final(at), flows, executions, *traits, recent, self.removed, standing)

    def links(self) -> frozenset[Link]:
        flows = [flow.links for flow in self.jobs.live.values()]
        return flows[0] if len(flows) == 1 else frozenset().union(*flows)

    def last_run(self) -> Run | None:
        return max((flow.last for flow in self.jobs.live.values()), key=lambda run: run.at, default=None)

    def clear(self, run: Run, ending: Ending) -> None:
        self.jobs.retire(list(self.jobs.live.values()), run, ending)
        self._end_uncarried(run, ending)

    def fill(self, links: frozenset[Link], run: Run, *, replacing: bool) -> None:
        if not links:
            if replacing:
                self.clear(run, "emptied")
            return
        start = self.jobs.execution_start(run) if run.job else run.at
        flow = self.jobs.live.get((run.job, links))
        if flow is None or (replacing and len(self.jobs.live) > 1):
            flow = self._admit(links, run, start, replacing)
        self.jobs.count(flow, run, replacing=replacing)
        overdue_at, valid = run.at + flow.estimate.grace_period if self.needs_runs else None, self.edges.valid
        for key in edges_into(self.name, links):
            valid[key].confirm(run, overdue_at)

    def note_shard(self, links: frozenset[Link], run: Run, shard: str) -> None:
        if (flow := self.jobs.live.get((run.job, links))) and shard not in flow.shards:
            flow.shards += (shard,)

    def drop_shard(self, shard: str, run: Run) -> None:
        """End what fed only a shard that is dropped. One that was dropped at once may have passed its rows on."""
        flows = [flow for flow in self.jobs.live.values() if shard in flow.shards]
        for flow in flows:
            flow.shards = tuple(each for each in flow.shards if each != shard)
        spent = [flow for flow in flows if not flow.shards and run.at - flow.last.at > LONGEST_SCRATCH_LIFETIME]
        self.jobs.retire(spent, run, "dropped")
        self._end_uncarried(run, "dropped")

    def rewrite(self, change: Callable[[Link], Link | None], run: Run, ending: Ending) -> None:
        """Change or remove links where they stand. No data moves, so this is no run."""
        self._rewrite_flows(change, list(self.jobs.live.values()))
        self._end_uncarried(run, ending)
        self._begin_carried(run)

    def show(self, links: frozenset[Link], run: Run) -> None:
        """Give a view other links, which no statement about it has shown. It keeps its job."""
        last, wanted = self.last_run(), edges_into(self.name, links)
        for key, edge in list(self.edges.valid.items()):
            # An engine prints a query in its own way, so only two of its own can be compared.
            if edge.last.method == CATALOG and wanted.get(key, edge.link) != edge.link:
                self.edges.end(key, run.at, "logic_changed")
        if wanted.keys() != self.edges.valid.keys():
            flow = Flow(links, run._replace(job=last.job if last else None), ScheduleEstimate(run.at))
            self.jobs.live = {flow.key: flow} if links else {}
            self._end_uncarried(run, "rebuilt")
            self._begin_carried(run)

    def stand_on(self, links: frozenset[Link], run: Run, ending: Ending) -> None:
        wanted = edges_into(self.name, links)
        for key in [key for key in self.standing.valid if key not in wanted]:
            self.standing.end(key, run.at, ending)
        for key in [key for key in wanted if key not in self.standing.valid]:
            self.standing.begin(key, wanted[key], run)
            self.standing.valid[key].seen_by(run.method)

    def remember(self, column: str = "") -> None:
        """Keep what feeds it, in case the statement that now takes it away turns out to have failed."""
        if flows := deepcopy(list(self.jobs.live.values())):
            self.removed[column] = Removed(flows, self.columns, self.needs_runs)

    def restore(self, removed: Removed, run: Run) -> None:
        self.columns, self.needs_runs = removed.columns, removed.needs_runs
        for flow in removed.flows:
            self.jobs.revive(self.jobs.live.get(flow.key, flow))
        self._reopen_carried(run)

    def restore_column(self, removed: Removed, old: str, new: str, run: Run) -> None:
        self.columns = (*(column for column in self.columns if column not in (old, new)), old)
        own = {link for flow in removed.flows for link in flow.links if link.target_column == old}
        for flow in list(self.jobs.live.values()):
            back = {link for link in own if link.source in sources_of(flow.links)}
            del self.jobs.live[flow.key]
            flow.links = frozenset(back | {link for link in flow.links if link.target_column != new})
            self.jobs.live.setdefault(flow.key, flow)
        self._end_uncarried(run, "altered")
        self._reopen_carried(run)

    def _reopen_carried(self, run: Run) -> None:
        for key in sorted(self._carried() & self.edges.ended.keys(), key=repr):
            if run.at - (self.edges.ended[key].valid_to or 0) <= FINAL_AFTER:
                self.edges.reopen(key)
        self._begin_carried(run)

    def _begin_carried(self, run: Run) -> None:
        for flow in self.jobs.live.values():
            for key, link in edges_into(self.name, flow.links).items():
                if key not in self.edges.valid:
                    self.edges.begin(key, link, run)
                    edge = self.edges.valid[key]
                    edge.last = flow.last
                    edge.seen_by(flow.last.method)
                    edge.dormant_from = flow.last.at + flow.estimate.grace_period if self.needs_runs else None

    def _rewrite_flows(self, change: Callable[[Link], Link | None], flows: Iterable[Flow]) -> None:
        for flow in flows:
            links = frozenset(change(link) or Link(link.source) for link in flow.links)
            if links != flow.links:
                del self.jobs.live[flow.key]
                flow.links = links
                self.jobs.live.setdefault(flow.key, flow)

    def _admit(self, links: frozenset[Link], run: Run, start: int, replacing: bool) -> Flow:
        jobs, key = self.jobs, (run.job, links)
        own = [link for link in links if link.source == self.name and link.source_column and link.how in _CARRIES]
        if not self.edges.valid and any(link.how != "transformation" for link in own):
            self._bring_back(run, list(jobs.retired.values()))
            replacing = True
        retired = jobs.recently_retired(run.at)
        returning = next((flow for flow in retired if flow.key == key), None)
        is_one_of_several = bool(key in jobs.live or (returning and returning.retired_at >= start - RELOAD))
        others = [flow for flow in jobs.live.values() if flow.key != key]
        is_one_of_several &= len(others) + len(retired) > (0 if key in jobs.live else 1)
        ending: Ending | None = "rebuilt" if replacing else None
        if replacing and own:  # rebuilt from itself, it still holds what fed the columns that it keeps
            kept = {None, *(link.source_column for link in own)}
            self._rewrite_flows(lambda link: link if link.target_column in kept or STAR in kept else None, others)
        elif replacing:
            jobs.retire(others, run, "rebuilt")
        elif run.job and sources_of(links) != (self.name,):
            if returning and returning.retired_by == "job_changed" and returning.retired_at < start:
                returning.has_returned = True
            if dropped := jobs.dropped_by_job(returning, run.job, start):
                jobs.retire(dropped, run, ending := "job_changed")
        flow = jobs.live.get(key) or self._returned(returning, run, start) or jobs.successor(links, run)
        jobs.revive(flow)
        if ending:
            self._end_uncarried(run, ending)
        for edge_key, link in edges_into(self.name, links).items():
            if edge_key not in self.edges.valid and self._was_reloading(edge_key, run, start, replacing):
                self.edges.reopen(edge_key)
            if edge_key not in self.edges.valid:
                self.edges.begin(edge_key, link, run)
            elif self.edges.valid[edge_key].link != link:
                self._describe(edge_key, link, flow, run, is_one_of_several)
        return flow

    def _returned(self, flow: Flow | None, run: Run, start: int) -> Flow | None:
        """The flow to go on with. One that was gone for longer than a reload takes over from what ran meanwhile."""
        if (
            flow is None
            or flow.retired_at >= start
            or not any(other.retired_at == run.at for other in self.jobs.retired.values() if other is not flow)
        ):
            return flow
        return msgspec.structs.replace(self.jobs.successor(flow.links, run), has_returned=flow.has_returned)

    def keep_what_sent(self, run: Run) -> None:
        """Revive a write from another engine's plan, if that write has sent this TRUNCATE or CREATE over JDBC."""
        recent = (flow for flow in self.jobs.retired.values() if run.at - flow.last.at <= _SENT_WITHIN)
        self._bring_back(
            run, [flow for flow in recent if run.method == QUERY_LOG and flow.last.method == SPARK_PLAN.name]
        )

    def _bring_back(self, run: Run, flows: list[Flow]) -> None:
        """Revive flows whose rows were put aside while the table was emptied, and now return to it."""
        for flow in flows:
            if flow.retired_by in ("emptied", "dropped", "renamed") and run.at - flow.retired_at <= FINAL_AFTER:
                for key in edges_into(self.name, flow.links).keys() & self.edges.ended.keys():
                    self.edges.reopen(key)
                self.jobs.revive(flow)

    def _carried(self) -> set[EdgeKey]:
        return {key for flow in self.jobs.live.values() for key in edges_into(self.name, flow.links)}

    def _end_uncarried(self, run: Run, ending: Ending) -> None:
        carried = self._carried()
        for key in [key for key in self.edges.valid if key not in carried]:
            self.edges.end(key, run.at, ending)

    def _was_reloading(self, key: EdgeKey, run: Run, start: int, replacing: bool) -> bool:
        edge = self.edges.ended.get(key)
        if edge is None or edge.valid_to is None:
            return False
        if edge.ended_by == "job_changed":  # a later statement of the same execution has it after all
            return edge.valid_to >= start
        return run.at - edge.valid_to <= RELOAD and not (edge.ended_by == "rebuilt" and replacing)

    def _describe(self, key: EdgeKey, link: Link, flow: Flow, run: Run, is_one_of_several: bool) -> None:
        """Record that an edge is made in another way. Where several flows make it, it stands for them all."""
        edge = self.edges.valid[key]
        others = (edges_into(self.name, other.links) for other in self.jobs.live.values() if other is not flow)
        rivals = [edges[key] for edges in others if key in edges]
        if edge.last.method == CATALOG:  # which has the engine's spelling of it
            edge.link = link
            return
        if is_one_of_several:
            edge.link = together(edge.link, [link])
            return
        if rivals and run.at - edge.valid_from <= RELOAD:
            edge.link = edges_into(self.name, frozenset([edge.link, link]))[key]
            return
        link = together(link, rivals)
        if link._replace(fields=()) == edge.link._replace(fields=()) and not (link.fields and edge.link.fields):
            edge.link = link  # only one of the two logs told the fields apart
        elif link != edge.link:
            self.edges.end(key, run.at, "logic_changed")
            self.edges.begin(key, link, run)


_DECODER = msgspec.json.Decoder(SavedTarget)
_BLANK = SavedTarget()


class EdgeIntervalBuilder:
    """Takes, in time order, the changes to all assets that renames, swaps and scratch tables tie together."""

    def __init__(self) -> None:
        self.targets: dict[str, Target] = {}

    def resume(self, name: str, saved: str) -> None:
        self.targets[name] = Target(name, _DECODER.decode(saved))

    def checkpoint(self, at: int) -> Iterator[tuple[str, str]]:
        """What a new builder needs in order to go on from a time that this one has not passed."""
        for name, target in self.targets.items():
            if (saved := target.saved(at)) != _BLANK:
                yield name, msgspec.json.encode(saved).decode()

    def _target(self, name: str) -> Target:
        if name not in self.targets:
            self.targets[name] = Target(name, _BLANK)
        return self.targets[name]

    def merge_duplicate(self, change: Change, run: Run, report: Report) -> bool:
        """Whether an event reports a change that a log has shown. If so it is merged, and the log's account stands."""
        target = self._target(change.asset)
        if target.last_change is None or not report.tells_of(target.last_change[1], run):
            return False
        verb, logged = target.last_change
        since = min(logged.at, report.started_at or logged.at)
        shown = {key: edge for key, edge in target.edges.valid.items() if edge.last.at >= since}
        sources = {source for source, *_ in shown}
        is_write = change.verb in ("add", "replace")
        if not (sources.intersection(sources_of(change.links)) if is_write and change.links else change.verb == verb):
            return False
        for key in shown.keys() & edges_into(target.name, change.links).keys():
            shown[key].seen_by(run.method)
        if is_write:
            target.fill(frozenset(link for link in change.links if link.source not in sources), run, replacing=False)
        target.last_change = None
        return True

    def apply(self, change: Change, run: Run) -> Applied:
        applied = self._apply(change, run)
        self._target(applied[0]).last_change = change.verb, applied[2]
        return applied

    def define(self, change: Change, run: Run) -> None:
        """Apply what an export, or a statement about another object, has made of an asset."""
        target = self._target(change.asset)
        if change.type is None:
            target.stand_on(frozenset(), run, "dropped")
            self._remove(target, run, "dropped")
        elif change.type == "table":
            target.stand_on(change.links, run, "altered")
        else:
            _define(target, change)
            target.show(change.links, run)

    def drop_shard(self, change: Change, run: Run) -> None:
        self._target(change.asset).drop_shard(change.shard, run)

    def restore(self, change: Change, run: Run) -> bool:
        """Undo what a refused statement did to an asset, and tell whether any edge came back."""
        target = self._target(change.asset)
        old, new = change.columns or ("", "")
        removed = target.removed.pop(old, None)
        if change.other:  # it never took the other's rows
            target.remember()
            target.clear(run, "renamed")
        if removed and old:
            target.restore_column(removed, old, new, run)
        elif removed:
            target.restore(removed, run)
        return removed is not None

    def _apply(self, change: Change, run: Run) -> Applied:
        target = self._target(change.asset)
        if change.is_doubted:
            for name in filter(None, (change.asset, change.other)):
                self._target(name).remember(change.columns[0] if change.verb == "alter" else "")
        elif change.type or change.verb == "drop":
            target.removed = {}
        if change.verb in ("add", "replace"):
            return change.asset, self._write(target, change, run), run
        if change.verb == "drop":
            self._remove(target, run, "dropped")
        elif change.verb == "alter":
            self._alter(target, change.columns[0], change.columns[1], run)
        elif change.verb == "rename" and change.other:
            return self._rename(self._target(change.other), target, change, run)
        elif change.other:
            return self._swap(target, self._target(change.other), change, run)
        return change.asset, frozenset(), run

    def _write(self, target: Target, change: Change, run: Run) -> frozenset[Link]:
        contents = {}
        for source in filter(None, map(self.targets.get, sources_of(change.links))):
            if change.type == "view" and not change.scratch:  # what a lasting view stands on is no scratch table
                source.is_scratch = False
            if source.is_scratch:
                source.was_bridged = True
                contents[source.name] = Contents(source.columns, source.links())
        links = bridged(change.links, contents)
        if change.type:
            _define(target, change)
        target.is_scratch = change.scratch
        target.fill(links, run, replacing=change.verb == "replace")
        if not links and change.verb == "replace":
            target.keep_what_sent(run)
        if change.shard:
            target.note_shard(links, run, change.shard)
        return links

    def _rename(self, old: Target, new: Target, change: Change, run: Run) -> Applied:
        links = old.links() if old.is_scratch or change.schemas else old.links() | change.links
        if change.schemas:
            links = moved_links(links, change.schemas) or (frozenset() if old.is_scratch else change.links)
        built_by = _last_built(old, run) if old.is_scratch or change.schemas else run
        old.was_bridged = True
        self._remove(old, run, "renamed")
        _define(new, change)
        new.is_scratch = new.was_bridged = change.scratch
        new.fill(links, built_by, replacing=True)
        return new.name, links, built_by

    def _swap(self, first: Target, second: Target, change: Change, run: Run) -> Applied:
        if change.schemas and not (first.is_scratch or second.is_scratch):
            if _last_at(first) > _last_at(second):  # the statement may name them in either order
                return self._swap_with_schemas(second, first, (change.schemas[1], change.schemas[0]), run)
            return self._swap_with_schemas(first, second, change.schemas, run)
        if not (first.is_scratch or second.is_scratch):  # both names last, and each now holds what the other did
            for target, source in ((first, second), (second, first)):
                links = frozenset(link for link in change.links if link.source == source.name)
                target.fill(links, run, replacing=False)
            return first.name, change.links, run
        built, retired = (first, second) if first.is_scratch else (second, first)
        # Built from a clone of the table that it replaces, it still holds what fed that table.
        links = bridged(built.links(), {retired.name: Contents(retired.columns, retired.links())})
        built.was_bridged, retired.columns = True, built.columns
        retired.fill(links, built_by := _last_built(built, run), replacing=True)
        return retired.name, links, built_by

    def _swap_with_schemas(self, live: Target, built: Target, schemas: tuple[str, str], run: Run) -> Applied:
        """Give each of two namesakes what fed the other. Where one is a mere clone of the other, nothing changes."""

        def taken(target: Target, other: Target, way: tuple[str, str]) -> Applied:
            links = bridged(other.links(), {target.name: Contents(target.columns, target.links())})
            return target.name, moved_links(links, way), _last_built(other, run)

        if sources_of(built.links()) == (live.name,):
            return built.name, built.links(), run
        both = taken(live, built, schemas), taken(built, live, (schemas[1], schemas[0]))
        live.columns, built.columns = built.columns, live.columns
        live.needs_runs, built.needs_runs = built.needs_runs, live.needs_runs
        for name, links, built_by in both:
            self.targets[name].fill(links, built_by, replacing=True)
        return both[0]

    def _alter(self, target: Target, old: str, new: str, run: Run) -> None:
        target.columns = (*(column for column in target.columns if column != old), *([new] if new else []))

        def altered(link: Link) -> Link | None:
            if link.target_column != old:
                return link
            return link._replace(target_column=new) if new and link.source != target.name else None

        if old and old != new:
            target.rewrite(altered, run, "altered")

    def _remove(self, target: Target, run: Run, ending: Ending) -> None:
        if target.is_scratch and target.was_bridged:  # its lineage lives on in what it fed
            target.edges = Intervals(edge for edge in target.edges if edge.valid_to is not None)
            target.jobs.live, target.jobs.retired = {}, {}
        target.clear(run, ending)
        target.columns, target.needs_runs, target.is_scratch, target.was_bridged = (STAR,), True, False, False


def _define(target: Target, change: Change) -> None:
    target.columns, target.needs_runs = change.columns, change.type in ("table", None)


def _last_at(target: Target) -> int:
    return last.at if (last := target.last_run()) else 0


def _last_built(old: Target, run: Run) -> Run:
    """A run with the job and statement that built the table which it puts in place."""
    built = old.last_run()
    return built._replace(at=run.at, job=built.job or run.job) if built else run
