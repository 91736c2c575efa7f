"""What the logs use and the store cannot see into: relations, views, routines, triggers and statements."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import date, datetime, timedelta
from functools import cached_property
from itertools import filterfalse
from typing import Any, Literal, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.assets.names import is_location
from lineage_miner.attribution.precedence import is_backup
from lineage_miner.core.dialects import DIALECTS, SPARK_PLAN, Dialect, Syntax
from lineage_miner.core.model import DAY, Reason, Time, asset_name, content_id, micros
from lineage_miner.graph.databases import PATHS, Database, Databases
from lineage_miner.graph.edges import among, valid_at
from lineage_miner.graph.logged_plans import LoggedPlans, Plan, has_rows_from_driver
from lineage_miner.graph.names import Node, logged_names
from lineage_miner.graph.runs import FILLING
from lineage_miner.graph.walk import Row
from lineage_miner.parse.sql.engine_lineage import STATED, taken_apart
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition
from lineage_miner.store.state import day_of

FORMAT_WITH_DEFINITIONS = 3
_VIEWS = ("view", "materialized_view", "stream")
_STATING = [name for name, dialect in DIALECTS.items() if dialect.log_states_base_tables]
_OVERWRITING = Syntax.OVERWRITE_MODES.dialects


class BlindSpot(NamedTuple):
    kind: Literal[
        "relation", "view", "triggers", "routine", "statement", "commit", "overwrite",
        "optimised", "cut_list", "hidden_view", "through_view", "rdd", "star", "driver",
    ]  # fmt: skip
    name: str
    database: Database
    feeds: Collection[str] | None = None
    """The assets into which it could hide a flow. None for all that it reaches."""
    reads: Collection[str] | None = None
    """The assets that it could read, where the log states them. None for all that it reaches."""
    first_used: Time | None = None
    """Given for what uses no table that is younger, as a view that holds on to its tables."""
    example: str = ""
    spares: Collection[str] = ()
    """The assets in its reach that it does not read."""
    columns: Collection[Node] | None = None
    """The only columns that it could use, where those are known."""


class BlindSpots:
    """Those that were used between two days, as they stood at a moment."""

    def __init__(
        self, store: StoreReader, databases: Databases, moment: datetime | None, first: date | None, last: date | None
    ) -> None:
        self._store, self._databases, self._moment, self.first, self.last = store, databases, moment, first, last
        self._days: list[Condition] = [Between("day", first, last)] if first or last else []

    @cached_property
    def _schemas(self) -> Any:
        """The valid schemas. Where one does not say what is `known`, only a logged CREATE is a whole definition."""
        columns = ["asset", "type", "known", "began_by", "valid_from", "valid_to"]
        rows = valid_at(self._store.select("schemas", columns), self._moment)
        is_logged = pc.is_in(rows["began_by"], value_set=pc.cast(["create", "replace"], "string"))
        return rows.set_column(2, "known", pc.coalesce(rows["known"], pc.if_else(is_logged, "definition", "columns")))

    @cached_property
    def created(self) -> dict[str, Time]:
        """When each asset that the logs show from its start was made. One that was replaced or renamed may be older."""
        columns = ["asset", "valid_from", "began_by"]
        where: list[Condition] = [Among("began_by", ["create", "rename"]), Between("valid_from", None, self._moment)]
        rows = _plain(self._store.select("schemas", columns, where).sort_by("valid_from"))
        last = {asset: (at, began_by) for asset, at, began_by in rows}
        return {asset: at for asset, (at, began_by) in last.items() if began_by == "create"}

    @cached_property
    def logged_whole(self) -> set[str]:
        """The assets whose whole definitions come from the logs, so that nothing older can depend on them."""
        rows = self._store.select("schemas", ["asset", "began_by"])
        exported = set(among(rows, "began_by", ["export", "catalog"])["asset"].to_pylist())
        defined = set(among(self._schemas, "known", ["definition"])["asset"].to_pylist())
        return defined - (exported - self.created.keys())

    def relations(self, absent: Collection[str]) -> Iterator[BlindSpot]:
        """The relations in use that could be views, are views of no known query, or could have triggers."""
        defined = among(self._schemas, "known", ["definition"])["asset"].combine_chunks()
        assets = among(self._store.table("assets"), "type", ["table", *_VIEWS])
        assets = assets.filter(~pc.field("asset").isin(defined)).select(["asset", "type", "first_seen", "last_seen"])
        if not (unknown := {asset: facts for asset, *facts in _plain(assets) if asset not in absent}):
            return
        kinds = set(among(self._schemas, "known", ["kind"])["asset"].to_pylist())
        where = [*self._days, Among("asset", unknown), Among("column", [None])]
        reads = self._store.totals("reads", ["asset", "shape_id", "client"], {}, where)
        backups = [client for client in pc.unique(reads["client"]).to_pylist() if is_backup(client)]
        reads = reads.filter(~pc.field("client").isin(backups)) if backups else reads  # they copy only tables
        read, beneath = set(pc.unique(reads["asset"]).to_pylist()), self._beneath(reads)
        written, ever_written = (self._written(unknown, days) for days in (self._days, []))
        for asset in filterfalse(self._databases.is_built_in, read | written):
            (kind, first_used, last_used), database = unknown[asset], self._databases.of(asset)
            dialect, is_view, stated = database.dialect, kind in _VIEWS, beneath.get(asset)
            if not is_view and (until := self._databases.listed_until(asset)) and last_used and last_used <= until:
                continue
            # Only the engines that have triggers can write through a view.
            could_be_a_view = asset not in kinds and (dialect.has_triggers or asset not in ever_written)
            if asset in written and dialect.has_triggers:
                yield BlindSpot("view" if is_view else "triggers", asset, database, spares=[asset] * is_view)
            elif stated != set() and (is_view or could_be_a_view or dialect.has(Syntax.ATTACHED_PARTITIONS)):
                since = first_used if dialect.views_bind_early else None
                yield BlindSpot(
                    "view" if is_view else "relation", asset, database, [asset], stated, since, spares=[asset]
                )

    def _written(self, assets: Collection[str], days: list[Condition]) -> set[str]:
        where = [*days, Among("target", assets), Among("action", FILLING)]
        return set(self._store.totals("runs", ["target"], {}, where)["target"].to_pylist())

    def _beneath(self, reads: Any) -> dict[str, set[str]]:
        """For each relation that a log read down to its tables, the tables that the statement does not show."""
        if set(self._store.table("coverage")["dialect"].to_pylist()).isdisjoint(_STATING):
            return {}
        columns, used = ["shape_id", "dialect", "text"], Among("shape_id", pc.unique(reads["shape_id"]).to_pylist())
        plans = self._store.select("shapes", columns[:2], [Among("dialect", [SPARK_PLAN.name]), used]).to_pylist()
        where: list[Condition] = [Among("dialect", _STATING), Between("text", STATED, f"{STATED}~"), used]
        shapes = {row["shape_id"]: row for row in (*plans, *self._store.select("shapes", columns, where).to_pylist())}
        # An earlier release kept only the objects that a statement names.
        earlier = [row["logs_until"] for row in self._store.versions if row["store_format"] < FORMAT_WITH_DEFINITIONS]
        since = Between("last_seen", max((at + timedelta.resolution for at in earlier if at), default=None))
        by_shape = [*self._days, since, Among("shape_id", shapes), Among("column", [None])]
        shown, names = defaultdict(set), logged_names(self._store)
        for row in self._store.totals("reads", ["shape_id", "asset"], {}, by_shape).to_pylist() if shapes else ():
            shown[row["shape_id"]].add(row["asset"])
        beneath: dict[str, set[str]] = defaultdict(set)
        for shape_id, assets in shown.items():
            stated, engine = (
                taken_apart(shapes[shape_id].get("text", ""))[1],
                DIALECTS[shapes[shape_id]["dialect"]].engine,
            )
            if stated and (stated.gap or stated.base_tables is None):
                continue
            sources = {feed.source for flow in stated.flows for feed in flow.feeds} if stated else ()
            hidden = {asset for source in sources for asset in names.called(asset_name(*source.parts))} - assets
            # These count as read, but a view may need more of their columns than one reader does.
            tables = stated.base_tables if stated else ()
            base = {asset for table in tables or () for asset in names.called(asset_name(*table.parts))}
            for asset in (asset for asset in assets if self._databases.of(asset).engine == engine):
                beneath[asset] |= hidden if asset in base else hidden | base
        return beneath

    def overwrites(self) -> Iterator[BlindSpot]:
        """The tables whose sources an INSERT OVERWRITE ended, though a cluster's setting may have spared partitions."""
        store = self._store
        if set(store.table("coverage")["dialect"].to_pylist()).isdisjoint(_OVERWRITING):
            return
        where: list[Condition] = [Among("ended_by", ["rebuilt"]), Between("valid_to", None, self._moment)]
        ended = list(_plain(store.select("edges", ["target", "valid_to", "source"], where)))
        own: list[Condition] = [Among("target", {target for target, *_ in ended}), Among("action", ["replace"])]
        runs = list(_plain(store.select("runs", ["target", "at", "shape_id"], own)))
        wanted = [Among("shape_id", {shape_id for *_, shape_id in runs}), Among("dialect", _OVERWRITING)]
        texts = dict(_plain(store.select("shapes", ["shape_id", "text"], wanted)))
        unsure = {
            (target, at) for target, at, shape_id in runs if "insert overwrite" in texts.get(shape_id, "").lower()
        }
        keys = store.select("dependencies", ["asset"], [Among("kind", ["partition_key", "other"]), Between("column")])
        whole = set(among(self._schemas, "known", ["definition"])["asset"].to_pylist()) - {*keys["asset"].to_pylist()}
        for target, at, source in ended:
            if (target, at) in unsure and target not in whole:
                yield BlindSpot("overwrite", target, self._databases.of(target), [target], [source])

    def routines(self) -> Iterator[BlindSpot]:
        """The functions that were called, and whose bodies are not known."""
        calls = self._store.totals("unknown_calls", ["routine", "dialect", "shape_id"], {}, self._days).to_pylist()
        if not calls:
            return
        firsts = self._store.totals("unknown_calls", ["routine"], {"day": "min"}).to_pylist()
        first_day = {row["routine"]: row["day"] for row in firsts}
        targets = self.targets({call["shape_id"] for call in calls})
        fed: dict[tuple[str, str], set[str]] = defaultdict(set)
        for call in calls:
            fed[call["routine"], call["dialect"]] |= targets[call["shape_id"]]
        for (routine, name), feeds in sorted(fed.items()):
            dialect, database = DIALECTS[name], self._databases.of(routine)
            if not dialect.has(Syntax.FUNCTIONS_READ_NO_TABLES) and not self._is_settled(routine, first_day[routine]):
                database = (
                    database if database.engine == dialect.engine else Database(dialect.engine, "", database.name)
                )
                yield BlindSpot("routine", routine, database, None if dialect.has(Syntax.FUNCTIONS_WRITE) else feeds)

    def statements(self, gaps: list[Row]) -> Iterator[BlindSpot]:
        """The statements that hide which tables they use. A call of an unknown procedure goes by its name."""
        targets = self.targets({gap["shape_id"] for gap in gaps})
        for gap in filter(self.holds, gaps):
            feeds = targets[gap["shape_id"]] or (None if gap["may_write"] else ())
            for dialect, database, file in gap["places"]:
                place = self._databases.of_session(dialect, database)
                if not _is_call(gap):
                    example = f"{cause_of(gap)} in {file}" + f", line {gap['line']}" * (file == gap["file"])
                    ends = [self._paths] * 2 if gap["hides_only_paths"] else [feeds, None]
                    yield BlindSpot("statement", _name(gap, file), place, ends[0], ends[1], example=example)
                    continue
                # An export lists no built-in function, though one such as dblink can read any table.
                first_day = gap["first_day"] if gap["reason"] == Reason.UNKNOWN_ROUTINE else None
                if not self._is_settled(_in_full(gap["detail"], database, place.dialect), first_day):
                    yield BlindSpot("routine", gap["detail"], place, feeds)

    @cached_property
    def _paths(self) -> set[str]:
        return set(filter(is_location, logged_names(self._store)))

    def of_plans(self, plans: LoggedPlans, gaps: list[Row], absent: Collection[str]) -> Iterator[BlindSpot]:
        """What Spark's jobs may use though their plans do not show it. Each goes by the name of its consumer."""
        for plan in filter(self._ran, plans.optimised()):
            views = plans.views_over(plan.reads).difference(absent, plan.writes)
            # The optimiser removes a table that gives no column and no row, as after some outer joins, with no trace.
            reach = plan.reads | views if plans.has_better_settings(plan) else None
            until = Time(micros(plan.last_seen))
            yield BlindSpot("optimised", plan.consumer, PATHS, (), reach, until, spares=plan.writes - plan.reads)
            yield BlindSpot("hidden_view", plan.consumer, PATHS, plan.writes, views)
        for plan in filter(self._ran, plans.cut()):
            yield BlindSpot("cut_list", plan.consumer, PATHS, (), plan.reads)
        from_driver = {gap["shape_id"]: gap for gap in gaps if has_rows_from_driver(gap)}
        for plan in filter(self._ran, plans):
            if plan.writes and (views := plans.views_named(plan)):
                yield BlindSpot(
                    "through_view", plan.consumer, PATHS, plan.writes, views, example=", ".join(sorted(views))
                )
            if tables := plans.read_as_rdds(plan):
                yield BlindSpot("rdd", plan.consumer, PATHS, plan.writes, plans.views_over(tables).difference(absent))
            if columns := plans.maybe_named(plan):
                yield BlindSpot("star", plan.consumer, PATHS, (), {each.asset for each in columns}, columns=columns)
            if gap := from_driver.get(plan.shape_id):
                columns, example = plans.fetched_by(plan.consumer), ", ".join(sorted(plan.writes))
                assets = {each.asset for each in columns}
                yield BlindSpot("driver", _name(gap, ""), PATHS, plan.writes, assets, None, example, columns=columns)

    def _ran(self, plan: Plan) -> bool:
        return (self.first or date.min) <= plan.last_seen.date() and plan.first_seen.date() <= (self.last or date.max)

    def _is_settled(self, routine: str, first_called: date | None) -> bool:
        """Whether a routine is the engine's own, or an export shows that it is not there."""
        until = self._databases.listed_until(routine)
        return self._databases.is_built_in(routine) or bool(
            until and first_called and day_of(first_called) <= until // DAY
        )

    def holds(self, gap: Row) -> bool:
        """Whether a gap may have a statement on one of the days. One dated in the future ran at some earlier time."""
        first, last = self.first or date.min, (gap["reason"] != Reason.FUTURE_TIME and self.last) or date.max
        return not gap["days"] or any(first <= day <= last for day in gap["days"])

    def targets(self, shape_ids: set[int | None]) -> dict[int | None, set[str]]:
        """What the statements of each shape write."""
        found: dict[int | None, set[str]] = defaultdict(set)
        if wanted := shape_ids - {None}:
            for run in self._store.totals("runs", ["shape_id", "target"], {}, [Among("shape_id", wanted)]).to_pylist():
                found[run["shape_id"]].add(run["target"])
        return found


def _plain(rows: Any) -> Iterator[tuple[Any, ...]]:
    """Rows as tuples, with times as numbers, which are many times quicker to make."""
    columns = (each.cast(pa.int64()) if pa.types.is_timestamp(each.type) else each for each in rows.columns)
    return zip(*(each.to_pylist() for each in columns), strict=True)


def names_of(gap: Row) -> set[str]:
    """The names by which the configuration means a gap's statements."""
    return {gap["detail"]} if _is_call(gap) else {_name(gap, file) for *_, file in gap["places"]} or {_name(gap, "")}


def cause_of(gap: Row) -> str:
    """A gap's reason; or for a plan that is cut, the words that name the setting."""
    return str(gap["detail"].partition(", in a write")[0] if gap["reason"] == Reason.CUT_PLAN else gap["reason"])


def _is_call(gap: Row) -> bool:
    """Whether a gap's detail is the name of a routine, and no prose."""
    return gap["reason"] in (Reason.UNKNOWN_ROUTINE, Reason.TABLE_FUNCTION) and len(gap["detail"].split()) == 1


def _in_full(routine: str, database: str | None, dialect: Dialect) -> str:
    """A routine's name, with the parts that a session in a database gives it."""
    home = [database, dialect.default_schema or "*"] if dialect.has_catalogs else [database]
    lacking = home[: max(len(home) - routine.count("."), 0)]
    return routine if routine.startswith(dialect.system_prefixes) else ".".join(filter(None, [*lacking, routine]))


def _name(gap: Row, file: str) -> str:
    """Its reason and the start of its shape's id. Statements with no text have a name for each file."""
    number = gap.get("shape_id") or content_id(f"{gap['detail']} {file.rpartition('/')[2]}".encode())
    return f"{gap['reason']}_{number % 2**64:016x}"[:-8]
