"""What Spark's plans left out of the logs: all that the optimiser removed, the views, and the ends of long lists."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cache, cached_property
from typing import Literal, NamedTuple
from urllib.parse import unquote

from lineage_miner.assets.names import AssetName
from lineage_miner.attribution.precedence import application
from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.model import STAR, Reason, micros
from lineage_miner.graph.databases import Databases
from lineage_miner.graph.edges import valid_at
from lineage_miner.graph.names import Node, logged_names
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition, during

_LINE = re.compile(
    r"^(@\d+|#\d+|plan|from|gap|maybe|through|beneath|fetch|view|declare)(?: (\S+)(?: (.*))?)?$", re.MULTILINE
)
_OF_COLUMNS = ("spark.sql.debug.maxToStringFields", "a column whose origin", "which inputs are conditions")
_OF_A_MERGE = "a MERGE's clauses are not printed"
_OPTIMISED = ("physical", "none")
"""A job that reads an RDD has no plan, whatever its settings. Its scans are what the optimiser left."""
_OF_THE_TEXT = (Reason.CUT_PLAN, Reason.UNSUPPORTED)


def hidden_by(gap: Row, dialect: str | None) -> Literal["links", "columns", "paths"] | None:
    """The most that a gap of a plan hides, where that is less than its reason says. None for any other gap.

    With `links`, all that is read is known, and only not what becomes of it.
    """
    if dialect != SPARK_PLAN.name:
        return None
    if gap["reason"] == Reason.REDACTED:  # only the path, the JDBC table or the topic that it writes
        return "paths"
    if gap["reason"] in (Reason.OPAQUE_CODE, Reason.DRIVER_DATA):
        return "paths" if gap["shape_id"] is None else "links"
    if gap["detail"].startswith(_OF_A_MERGE):
        return "links"
    return "columns" if gap["detail"].startswith(_OF_COLUMNS) else None


def has_rows_from_driver(gap: Row) -> bool:
    """Whether a gap is of rows that a job's own code made, of whatever it had fetched."""
    return gap["reason"] in (Reason.OPAQUE_CODE, Reason.DRIVER_DATA) and "the driver" in gap["detail"]


class Plan(NamedTuple):
    """All runs of one shape by one consumer."""

    consumer: str
    shape_id: int
    reads: set[str]
    writes: set[str]
    first_seen: datetime
    last_seen: datetime


class _Shape:
    """The lines of a plan's shape that say what the log showed."""

    def __init__(self, text: str) -> None:
        self.lines: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for word, first, rest in _LINE.findall(text):
            self.lines["#" if word[0] == "#" else word].append((first, rest))
        # An earlier release kept nothing that the optimiser removes.
        self.printed, self.is_cut = next(((how, bool(cut)) for how, cut in self.lines["plan"]), ("physical", False))
        self.has_rdd = any(" RDD" in detail for _, detail in self.lines["gap"])

    def name(self, number: str) -> str:
        return unquote(self.lines[number][0][1])


class LoggedPlans:
    def __init__(self, store: StoreReader, databases: Databases, moment: datetime | None) -> None:
        self._store, self._databases, self._moment = store, databases, moment
        self._shape = cache(lambda shape_id: _Shape(self._texts[shape_id]))

    @cached_property
    def _texts(self) -> dict[int, str]:
        if SPARK_PLAN.name not in self._store.table("coverage")["dialect"].to_pylist():
            return {}
        shapes = self._store.select("shapes", ["shape_id", "text"], [Among("dialect", [SPARK_PLAN.name])])
        return dict(zip(shapes["shape_id"].to_pylist(), shapes["text"].to_pylist(), strict=True))

    @cached_property
    def _by_consumer(self) -> dict[str, list[Plan]]:
        if not self._texts:
            return {}
        store, own = self._store, Among("shape_id", self._texts)
        where: list[Condition] = [own, Among("column", [None]), Between("first_seen", None, self._moment)]
        by = ["consumer", "shape_id", "asset"]
        rows = store.totals("reads", by, {"first_seen": "min", "last_seen": "max"}, where).to_pylist()
        runs = store.totals("runs", ["job", "shape_id", "target"], {"at": "max"}, [own, *during(None, self._moment)])
        reading, writes = {row["shape_id"] for row in rows}, defaultdict(set)
        for job, shape_id, target, at in map(dict.values, runs.select(["job", "shape_id", "target", "at"]).to_pylist()):
            writes[shape_id].add(target)
            if shape_id not in reading:
                rows.append({"consumer": job, "shape_id": shape_id, "asset": None, "first_seen": at, "last_seen": at})
        alike, found = defaultdict(list), defaultdict(list)
        for row in rows:
            alike[row["consumer"], row["shape_id"]].append(row)
        for (consumer, shape_id), some in alike.items():
            times = min(row["first_seen"] for row in some), max(row["last_seen"] for row in some)
            reads = {row["asset"] for row in some} - {None}
            found[consumer].append(Plan(consumer, shape_id, reads, writes[shape_id], *times))
        return found

    def __iter__(self) -> Iterator[Plan]:
        return (plan for plans in self._by_consumer.values() for plan in plans)

    @cached_property
    def _shown_whole(self) -> dict[str, list[Plan]]:
        """Each consumer's plans that were logged with the recommended settings."""
        found = defaultdict(list)
        for plan in self:
            if (shape := self._shape(plan.shape_id)).printed == "extended" and not shape.is_cut:
                found[plan.consumer].append(plan)
        return found

    def _later(self, plan: Plan) -> Iterator[Plan]:
        return (other for other in self._shown_whole.get(plan.consumer, ()) if other.last_seen > plan.last_seen)

    def has_better_settings(self, plan: Plan) -> bool:
        """Whether its consumer has since run anything with the recommended settings."""
        return any(self._later(plan))

    def is_settled(self, plan: Plan) -> bool:
        """Whether a later log shows the same work whole, or an export has the view that it made."""
        if "view" in self._shape(plan.shape_id).lines:
            exported = (self._databases.listed_until(view) or 0 for view in plan.writes)
            if min(exported, default=0) >= micros(plan.last_seen):
                return True
        return any(other.writes == plan.writes and other.reads >= plan.reads for other in self._later(plan))

    @cached_property
    def _planned_shapes(self) -> set[int]:
        return {plan.shape_id for plan in self}

    @cached_property
    def _settled_shapes(self) -> set[int]:
        return self._planned_shapes - {plan.shape_id for plan in self if not self.is_settled(plan)}

    def settles(self, gap: Row) -> bool:
        """Whether a gap was only one of how a plan was printed, and all who ran that plan have since shown it whole."""
        if gap["reason"] == Reason.CUT_PLAN and gap["shape_id"] not in self._planned_shapes:
            return self._has_run_again(gap)
        return gap["reason"] in _OF_THE_TEXT and gap["shape_id"] in self._settled_shapes

    def _has_run_again(self, gap: Row) -> bool:
        """For a plan that showed no asset, whether each application that had it has run with other settings since."""
        whole = {plan.shape_id for plans in self._shown_whole.values() for plan in plans}
        own = Among("shape_id", [gap["shape_id"]]) if gap["shape_id"] else Among("gap_detail", [gap["detail"]])
        before, after = self._last_runs(own), self._last_runs(Among("shape_id", whole))
        return bool(before) and all(after.get(name, at) > at for name, at in before.items())

    def _last_runs(self, which: Condition) -> dict[str | None, datetime]:
        runs = self._store.totals("statements", ["client"], {"at": "max"}, [which, *during(None, self._moment)])
        return {application(run["client"] or ""): run["at"] for run in runs.drop_null().sort_by("at").to_pylist()}

    def has(self, shape_id: int | None) -> bool:
        return shape_id in self._texts

    def takes_rows(self, shape_id: int | None) -> bool:
        """Whether a shape is a plan that does more than name its tables, as that of a temporary view does."""
        return self.has(shape_id) and bool(self._shape(shape_id).lines["from"])

    def only_declares(self, shape_id: int | None) -> bool:
        return self.has(shape_id) and "declare" in self._shape(shape_id).lines

    def optimised(self) -> Iterator[Plan]:
        """Those of which the logs have only what the optimiser left."""
        plans = (plan for plan in self if plan.reads and self._shape(plan.shape_id).printed == "physical")
        return (plan for plan in plans if not self.is_settled(plan))

    def cut(self) -> Iterator[Plan]:
        """The analysed plans in which a list of what the job names is cut."""
        return (plan for plan in self if self._shape(plan.shape_id).is_cut and not self.is_settled(plan))

    def read_as_rdds(self, plan: Plan) -> set[str]:
        """The tables that a job scans with no plan, as after `.rdd`."""
        shape = self._shape(plan.shape_id)
        unplanned = {number for number, _ in shape.lines["from"]} - {number for number, _ in shape.lines["#"]}
        return {asset for number in unplanned for asset in self._assets(plan, number)} if shape.has_rdd else set()

    def maybe_named(self, plan: Plan) -> set[Node]:
        """The columns that a job either lists or takes by a `*`, and then leaves."""
        lines = self._shape(plan.shape_id).lines["maybe"]
        return {Node(asset, unquote(column)) for number, column in lines for asset in self._assets(plan, number)}

    def read_beside(self, consumer: str, targets: Collection[str]) -> set[str]:
        """The assets that a consumer reads, other than to write some targets."""
        plans = self._by_consumer.get(consumer, ())
        return {asset for plan in plans if not (plan.writes and plan.writes <= {*targets}) for asset in plan.reads}

    def fetched_by(self, consumer: str) -> set[Node]:
        """The columns that a consumer may have brought to its driver."""
        return {
            Node(asset, unquote(column))
            for plan in self._by_consumer.get(consumer, ())
            for lines in [self._shape(plan.shape_id).lines]
            for number, column in (lines["#"] if "fetch" in lines else ())
            if number != "="
            for asset in self._assets(plan, number)
        }

    def _assets(self, plan: Plan, number: str) -> Collection[str]:
        """What a shape's dataset is in the store. One that has another name there could be any that the plan reads."""
        name = self._shape(plan.shape_id).name(number)
        return plan.reads.intersection(logged_names(self._store).called(name)) or plan.reads

    def views_named(self, plan: Plan) -> set[str]:
        """The views that an analysed plan goes through."""
        lines = self._shape(plan.shape_id).lines["through"]
        return self._views.intersection(asset for number, _ in lines for asset in self._assets(plan, number))

    def views_over(self, assets: Collection[str]) -> set[str]:
        """The views through which an optimised plan could have come to some assets."""
        return {view for asset in assets for view in self._over.get(asset, ())} | self._views_of_no_known_query

    def read_through(self, asset: str, columns: Collection[str], shape_ids: Collection[int | None]) -> set[str]:
        """The views that could account for all that some shapes read of an asset."""
        if not all(map(self.has, shape_ids)):
            return set()
        found, over, last = [], self._over.get(asset, {}), AssetName.parse(asset).last.lower()
        for shape in (shape for shape in map(self._shape, shape_ids) if "view" not in shape.lines):  # it reads no rows
            if shape.printed in _OPTIMISED:
                fitting = {view for view, used in over.items() if used >= {*columns} or STAR in used}
                found.append(fitting | self._views_of_no_known_query)
            else:  # the plan itself says so, also of a view under a view
                named = (view for table, view in shape.lines["beneath"] if shape.name(table).endswith(f".{last}"))
                found.append(
                    {view for number in named for view in logged_names(self._store).called(shape.name(number))}
                )
        return set.intersection(*found) if found else set()

    @cached_property
    def _views(self) -> set[str]:
        rows = self._store.select("assets", ["asset", "dropped_at"], [Among("type", ["view"])]).to_pylist()
        there = (row["asset"] for row in rows if not (at := row["dropped_at"]) or at > (self._moment or at))
        return {view for view in there if self._databases.of(view).engine in ("", SPARK_PLAN.engine)}

    @cached_property
    def _beneath(self) -> dict[str, dict[str, set[str]]]:
        """For each view, the relations that its query names, with the columns that it uses."""
        found: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        wanted = ["asset", "column", "dependent_asset", "valid_from", "valid_to"]
        where = [Among("kind", ["view"]), Among("dependent_asset", self._views)]
        for row in valid_at(self._store.select("dependencies", wanted, where), self._moment).to_pylist():
            found[row["dependent_asset"]][row["asset"]].add(row["column"])
        return dict(found)

    @cached_property
    def _views_of_no_known_query(self) -> set[str]:
        return self._views - self._beneath.keys()

    @cached_property
    def _over(self) -> dict[str, dict[str, set[str]]]:
        """For each relation, the views that stand on it at any depth, with the columns of it that each could use."""
        over: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        for top in self._beneath if self._texts else ():
            pending, seen = [top], {top}
            while pending:
                for relation, columns in self._beneath.get(pending.pop(), {}).items():
                    over[relation][top] |= columns
                    pending += {relation} - seen
                    seen.add(relation)
        return dict(over)
