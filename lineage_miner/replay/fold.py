"""Changes in time order to edges, each with the time during which it held."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from lineage_miner.model import DIRECT, STAR, Link
from lineage_miner.replay.flows import Change, Contents, EdgeKey, bridged, edges_into, sources_of

RELOAD_MICROSECONDS = 3600 * 1_000_000
"""An edge that is back this soon was only being reloaded, as by TRUNCATE and INSERT."""
_CARRIES = {*DIRECT, "unplaced"}


class Run(NamedTuple):
    change: Change
    at: int
    job: str | None = None
    statement_id: str = ""


@dataclass(slots=True)
class Edge:
    target: str
    link: Link
    valid_from: int
    last_run: Run
    runs: int = 0
    valid_to: int | None = None
    displaced: bool = False
    """Whether it ended because other data took its place, not because the table was emptied."""


@dataclass(slots=True)
class _Asset:
    edges: dict[EdgeKey, Edge] = field(default_factory=dict)
    ended: dict[EdgeKey, Edge] = field(default_factory=dict)
    """The last interval of each edge that does not hold now."""
    flows: dict[frozenset[Link], tuple[int, Run]] = field(default_factory=dict)
    """What has gone in since it was last replaced. A repeat only counts here, whatever the number of its edges."""
    columns: tuple[str, ...] = (STAR,)
    is_scratch: bool = False
    was_bridged: bool = False

    def links(self) -> frozenset[Link]:
        return next(iter(self.flows)) if len(self.flows) == 1 else frozenset().union(*self.flows)


class Fold:
    """Takes the runs of all assets that renames, swaps and scratch tables tie together."""

    def __init__(self) -> None:
        self._assets: dict[str, _Asset] = {}
        self._finished: list[Edge] = []

    def edges(self, runs: Iterable[Run]) -> Iterator[Edge]:
        for run in runs:
            self._apply(run)
            yield from self._finished
            self._finished.clear()
        for name, asset in self._assets.items():
            self._count_runs(name, asset)
            yield from (*asset.edges.values(), *asset.ended.values())

    def _asset(self, name: str) -> _Asset:
        if name not in self._assets:
            self._assets[name] = _Asset()
        return self._assets[name]

    def _apply(self, run: Run) -> None:
        change = run.change
        name, asset = change.asset, self._asset(change.asset)
        if change.verb in ("add", "replace"):
            if change.type == "view" and not change.scratch:  # what a lasting view stands on is no scratch table
                for source in sources_of(change.links):
                    self._asset(source).is_scratch = False
            links = self._past_scratch(change.links)
            if change.type:
                asset.columns = change.columns
            asset.is_scratch = change.scratch
            self._fill(name, links, run, replacing=change.verb == "replace")
        elif change.verb == "drop":
            self._remove(name, run)
        elif change.verb == "alter":
            self._alter(name, change.columns[0], change.columns[1], run)
        elif change.verb == "rename" and change.other:
            old = self._asset(change.other)
            links = old.links() if old.is_scratch else old.links() | change.links
            run = self._as_last_run_of(old, run)
            old.was_bridged = True
            self._remove(change.other, run)
            asset.columns, asset.is_scratch, asset.was_bridged = change.columns, change.scratch, change.scratch
            self._fill(name, links, run, replacing=True)
        elif change.other:
            self._swap(name, change.other, run)

    def _as_last_run_of(self, old: _Asset, run: Run) -> Run:
        """The job behind a renamed scratch table is the one that built it."""
        built = max((last for _, last in old.flows.values()), key=lambda last: last.at, default=run)
        return run._replace(job=built.job or run.job, statement_id=built.statement_id) if old.is_scratch else run

    def _past_scratch(self, links: frozenset[Link]) -> frozenset[Link]:
        contents = {}
        for source in sources_of(links):
            asset = self._assets.get(source)
            if asset and asset.is_scratch:
                asset.was_bridged = True
                contents[source] = Contents(asset.columns, asset.links())
        return bridged(links, contents)

    def _swap(self, first: str, second: str, run: Run) -> None:
        scratch = next((name for name in (first, second) if self._asset(name).is_scratch), None)
        if scratch is None:  # both names last, and each now holds what the other did
            for target, source in ((first, second), (second, first)):
                links = frozenset(link for link in run.change.links if link.source == source)
                self._fill(target, links, run, replacing=False)
            return
        lasting = second if scratch == first else first
        built, retired = self._asset(scratch), self._asset(lasting)
        # Built from a clone of the table that it replaces, it still holds what fed that table.
        links = bridged(built.links(), {lasting: Contents(retired.columns, retired.links())})
        built.was_bridged, retired.columns = True, built.columns
        self._fill(lasting, links, self._as_last_run_of(built, run), replacing=True)

    def _alter(self, name: str, old: str, new: str, run: Run) -> None:
        asset = self._asset(name)
        asset.columns = (*(column for column in asset.columns if column != old), *([new] if new else []))
        if old and old != new and any(link.target_column == old for link in asset.links()):
            kept = (link for link in asset.links() if new or link.target_column != old)
            links = frozenset(link._replace(target_column=new) if link.target_column == old else link for link in kept)
            last = max((last for _, last in asset.flows.values()), key=lambda last: last.at)
            links = frozenset(link for link in links if link.source != name)
            self._fill(name, frozenset(), run, replacing=True)
            self._fill(name, links, run, replacing=False)
            asset.flows[links] = (0, last)  # no data moved

    def _remove(self, name: str, run: Run) -> None:
        asset = self._asset(name)
        if asset.is_scratch and asset.was_bridged:  # its lineage lives on in what it fed
            asset.edges, asset.flows = {}, {}
        self._fill(name, frozenset(), run, replacing=True)
        asset.is_scratch = asset.was_bridged = False

    def _fill(self, name: str, links: frozenset[Link], run: Run, *, replacing: bool) -> None:
        asset = self._asset(name)
        if links in asset.flows and not (replacing and len(asset.flows) > 1):
            asset.flows[links] = (asset.flows[links][0] + 1, run)
            return
        edges = edges_into(name, links)
        own = [link for link in links if link.source == name and link.source_column and link.how in _CARRIES]
        if not asset.edges and any(link.how != "transformation" for link in own):  # rows put aside come back
            last = max((edge.valid_to or 0 for edge in asset.ended.values()), default=0)
            for key in [key for key, edge in asset.ended.items() if edge.valid_to == last and not edge.displaced]:
                asset.edges[key] = asset.ended.pop(key)
                asset.edges[key].valid_to = None
            replacing = True
        if replacing:
            self._count_runs(name, asset)
            # Rebuilt from itself, it still holds what fed the columns that it keeps.
            columns = {link.source_column for link in own}
            kept = {key for key in asset.edges if own and (key[2] is None or key[2] in columns or STAR in columns)}
            asset.flows = {frozenset(asset.edges[key].link for key in kept): (0, run)} if kept else {}
            self._end(asset, [key for key in asset.edges if key not in edges and key not in kept], run, bool(links))
        for key, link in edges.items():
            if key not in asset.edges:
                asset.edges[key] = self._resumed(asset, key, run, replacing) or Edge(name, link, run.at, run)
        if links:
            asset.flows[links] = (1, run)

    def _end(self, asset: _Asset, keys: list[EdgeKey], run: Run, displaced: bool) -> None:
        for key in keys:
            edge = asset.ended[key] = asset.edges.pop(key)
            edge.valid_to, edge.displaced = run.at, displaced

    def _resumed(self, asset: _Asset, key: EdgeKey, run: Run, replacing: bool) -> Edge | None:
        edge = asset.ended.pop(key, None)
        if edge is None or edge.valid_to is None:
            return None
        if run.at - edge.valid_to > RELOAD_MICROSECONDS or (edge.displaced and replacing):
            self._finished.append(edge)
            return None
        edge.valid_to = None
        return edge

    def _count_runs(self, name: str, asset: _Asset) -> None:
        counted: set[EdgeKey] = set()
        for links, (count, run) in sorted(asset.flows.items(), key=lambda flow: flow[1][1].at):
            for key, link in edges_into(name, links).items() if count else ():
                edge = asset.edges[key]
                masked = link.masked and (edge.link.masked or key not in counted)
                edge.link, edge.last_run, edge.runs = link._replace(masked=masked), run, edge.runs + count
                counted.add(key)
