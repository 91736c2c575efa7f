"""What has been read for its own sake, as against read to build something else or to look after it."""

from __future__ import annotations

from datetime import date
from typing import Any

import pyarrow.compute as pc

from lineage_miner.answers.doubts import is_query
from lineage_miner.answers.inquiry import Inquiry
from lineage_miner.graph.coverage import statement_texts
from lineage_miner.identity.rungs import housekeeping
from lineage_miner.model import STAR
from lineage_miner.store.selections import Among, Between, Condition, during

_STATED = "-- stated"


class Usage:
    def __init__(self, inquiry: Inquiry, first: date, last: date) -> None:
        store = self._store = inquiry.store
        self._window: list[Condition] = [Between("day", first, last), Between("first_seen", None, inquiry.moment)]
        by = ["asset", "consumer", "tool", "via", "shape_id"]
        reads = self._of_consumers(store.totals("reads", by, {}, [*self._window, Among("column", [None])])).to_pylist()
        runs = store.totals("runs", ["shape_id", "job", "target", "sources"], {}, during(None, inquiry.moment))
        building = {
            (key, asset)
            for run in runs.to_pylist()
            for key in (run["shape_id"], run["job"])
            for asset in (run["target"], *run["sources"])
            if key != run["target"]  # a job with no name of its own is known only by its statements
        }
        texts = statement_texts(store, {read["shape_id"] for read in reads})
        self.used: set[str] = set()
        self.read_blindly: set[str] = set()
        """By a run that does not say which columns."""
        for read in reads:
            named, text = [*read["via"], read["asset"]][0], texts.get(read["shape_id"])
            is_by_its_job = (read["consumer"], named) in building and text is not None and not is_query(text)
            is_to_build = is_by_its_job or (read["shape_id"] is not None and (read["shape_id"], named) in building)
            if not is_to_build or " returning " in (text or "").lower():
                self.used.add(read["asset"])
            if text and text.startswith(_STATED) and " -> " not in text:
                self.read_blindly.add(read["asset"])

    def columns_read(self) -> Any:
        """Each `asset` and `column` that anything has read, to build from or not."""
        by = ["asset", "column", "consumer", "tool"]
        reads = self._of_consumers(self._store.totals("reads", by, {}, [*self._window, Between("column")]))
        self.read_blindly |= set(reads["asset"].filter(pc.equal(reads["column"], STAR)).to_pylist())
        return reads.select(["asset", "column"])

    def _of_consumers(self, reads: Any) -> Any:
        everyone = reads.group_by(["consumer", "tool"]).aggregate([]).to_pylist()
        keepers = [who["consumer"] for who in everyone if housekeeping(who["consumer"], who["tool"])]
        return reads.filter(~pc.field("consumer").isin(keepers)) if keepers else reads
