"""All that fed a wrong table or column at some time since it was right, and when each part of that was written."""

from __future__ import annotations

import heapq
from bisect import bisect_left
from collections import defaultdict
from datetime import datetime, timedelta
from functools import cache

from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.graph.edges import grouped
from lineage_miner.graph.names import Node
from lineage_miner.graph.runs import FILLING, failed_runs, runs
from lineage_miner.graph.walk import Hop
from lineage_miner.model import STAR


class Cone:
    def __init__(self, inquiry: Inquiry, wrong: Node, since: datetime, start: datetime) -> None:
        """Runs are read from `start`."""
        self._inquiry, self.wrong = inquiry, wrong
        tracer, store, moment = inquiry.tracer_of_the_past, inquiry.store, inquiry.moment

        def held(near: Node, hop: Hop, far: Node) -> bool:
            return hop.valid_to is None or hop.valid_to >= since

        self.reached = tracer.reach([Node(wrong.asset)], "upstream", passes=held)
        nodes = [Node(wrong.asset), *self.reached]
        self.assets = {node.asset for node in nodes}
        self._feeds: dict[str, set[str]] = defaultdict(set)
        hops = tracer.hops(nodes, "upstream")
        for node in nodes:
            for hop in (hop for hop in hops[node] if held(node, hop, node)):
                self._feeds[hop.far].add(node.asset)
        first = Node(wrong.asset, wrong.column or STAR)
        self._columns = {first, *tracer.reach([first], "upstream", passes=held)}
        self.runs = [run for run in runs(store, self.assets, start, moment) if run["action"] in FILLING]
        self.failed = grouped(failed_runs(store, self.runs, start, moment), "target")
        self._written = {asset: [run["at"] for run in each] for asset, each in grouped(self.runs, "target").items()}
        self.arrivals, self._below = cache(self._arrivals), cache(self._all_below)

    def uses(self, asset: str, column: str | None) -> bool:
        return column in (None, STAR) or not self._columns.isdisjoint([Node(asset, column), Node(asset, STAR)])

    def uses_inputs_of(self, asset: str, column: str) -> bool:
        """Whether what is used of the asset shares an input with the column. One CTE may then compute both."""
        node = Node(asset, column)
        hops = self._inquiry.tracer_of_the_past.hops([node], "upstream")[node]
        return any(self.uses(hop.far, hop.far_column) for hop in hops if hop.near_column == column)

    def is_above(self, asset: str, other: str) -> bool:
        return other in self._below(asset)

    def overtook(self, asset: str, start: datetime, end: datetime) -> bool:
        """Whether something was built from the asset between two times."""
        return any(start <= at < end for child in self._feeds[asset] for at in self._written.get(child, ()))

    def is_around_a_failure(self, asset: str, at: datetime, leeway: timedelta) -> bool:
        """Whether a run of the asset failed then, or was the first to make up for one that had."""
        earlier = [written for written in self._written.get(asset, ()) if written < at - leeway]
        return any(max(earlier, default=at) - leeway <= run["at"] <= at + leeway for run in self.failed[asset])

    def next_failure_below(self, asset: str, at: datetime) -> datetime | None:
        return min(
            (run["at"] for below in self._below(asset) for run in self.failed[below] if run["at"] >= at), default=None
        )

    def _arrivals(self, asset: str, at: datetime) -> dict[str, datetime]:
        """When something that happened to an asset first reached each of those below it."""
        arrived: dict[str, datetime] = {}
        waiting = [(at, asset)]
        while waiting:
            at, asset = heapq.heappop(waiting)
            if asset not in arrived:
                arrived[asset] = at
                for child in self._feeds[asset]:
                    written = self._written.get(child, [])
                    for then in [at] if self._is_live(child) else written[bisect_left(written, at) :][:1]:
                        heapq.heappush(waiting, (then, child))
        return arrived

    def _is_live(self, asset: str) -> bool:
        """A view shows a change at once. So, for all that is known, does what no log shows being written."""
        edges = self._inquiry.tracer_of_the_past.hops([Node(asset)], "upstream")[Node(asset)]
        return self._inquiry.type(asset) == "view" or all(hop.valid_from is None for hop in edges)

    def _all_below(self, asset: str) -> set[str]:
        seen, waiting = {asset}, [asset]
        while waiting:
            further = self._feeds[waiting.pop()] - seen
            seen |= further
            waiting += further
        return seen
