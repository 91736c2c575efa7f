"""The runs of some assets, each with the digests of all the statements that bear on it."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lineage_miner.assets.names import AssetName, without_system
from lineage_miner.core.dialects import DIALECTS, Dialect
from lineage_miner.core.model import asset_name
from lineage_miner.graph.edges import grouped
from lineage_miner.graph.runs import FILLING
from lineage_miner.graph.walk import Row
from lineage_miner.parse.digests import DATE_OR_ID, SEPARATOR, Digested, computes_rows
from lineage_miner.parse.ir import Create, Define, Name, Write, decode, names_in, nodes_in
from lineage_miner.parse.sql.engine_lineage import taken_apart
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, during

_LONGEST_STAGING = timedelta(hours=6)
_MOST_RUNS_A_DAY = 500
"""A statement that reads no other table and runs more often is an application's. Its literals are data."""
_ENDS_KEPT = 4
_RUN = ["target", "at", "job", "action", "statement_id", "shape_id", "sources"]


class Written(NamedTuple):
    """One run of an asset, with all the statements whose literals bear on it."""

    at: datetime
    job: str | None
    """None for a view's definition in a catalog export."""
    sources: tuple[str, ...]
    clearings: int
    statements: tuple[Digested, ...]
    """Those that define the routines and fill the temporary or scratch tables that it uses, and last its own."""


class _Shape(NamedTuple):
    text: str
    dialect: Dialect
    effects: str


def written_runs(
    store: StoreReader, assets: Collection[str], views: Collection[str], moment: datetime | None
) -> dict[str, list[Written]]:
    """The runs of each asset, oldest first. Each table is read once for all."""
    where = [Among("target", assets), Among("action", FILLING), *during(None, moment)]
    runs = _without_traffic(store.select("runs", [*_RUN, "day"], where)).select(_RUN)
    statements = _Statements(store, moment)
    digests = statements.digests(set(pc.unique(runs["shape_id"]).to_pylist()))
    runs, digests = _without_routine(runs, digests, statements, views)
    statements.take(digests)
    by_asset = grouped(runs.to_pylist(), "target")
    statements.load_helpers({(run["shape_id"], _ends(run)) for own in by_asset.values() for run in own})
    exported = _exported(store, views, moment) if views else {}
    return {
        asset: sorted([*statements.written(by_asset[asset]), *exported.get(asset, ())], key=lambda run: run.at)
        for asset in assets
    }


def _exported(store: StoreReader, views: Collection[str], moment: datetime | None) -> dict[str, list[Written]]:
    """The definitions that catalog exports give of those views whose literals are not the same in all."""
    fields = ["object_id", "shape_id", "digests", "catalog", "schema", "name"]
    objects = store.select("catalog_objects", fields)
    by_shape = grouped(objects.filter(pc.is_valid(objects["digests"])).to_pylist(), "shape_id")
    changing = {shape_id for shape_id, own in by_shape.items() if len({row["digests"] for row in own}) > 1}
    if not changing:
        return {}
    shapes = store.select("shapes", ["shape_id", "text", "dialect", "effects"], [Among("shape_id", changing)])
    statements, by_name = {}, grouped(({"view": view, "name": _last_part(view)} for view in views), "name")
    for shape in shapes.to_pylist():
        made = [effect.target.parts for effect in decode(shape["effects"]) if isinstance(effect, Create)]
        for row in by_shape[shape["shape_id"]] if made else ():
            parts = (
                (row["schema"], row["name"]) if row["name"] else (row["schema"], *made[0])[-2:]
            )  # a dump has only DDL
            statement = Digested(shape["text"], DIALECTS[shape["dialect"]], row["digests"])
            statements[row["object_id"]] = asset_name(row["catalog"], *parts).lower(), parts[-1].lower(), statement
    found: dict[str, list[Written]] = defaultdict(list)
    exports = store.select("catalog_exports", ["exported_at", "objects"], [Between("exported_at", None, moment)])
    for at, listed_ids in zip(exports["exported_at"].to_pylist(), exports["objects"], strict=True):
        for object_id in listed_ids.values.filter(pc.is_in(listed_ids.values, pa.array(statements))).to_pylist():
            name, last, statement = statements[object_id]
            for view in (
                row["view"] for row in by_name[last] if f".{without_system(row['view'])}".lower().endswith(f".{name}")
            ):
                found[view].append(Written(at, None, (), len(found[view]), (statement,)))
    return found


def _without_traffic(runs: Any) -> Any:
    is_alone = pc.equal(pc.list_value_length(runs["sources"]), 0)
    counts = runs.filter(is_alone).group_by(["target", "shape_id", "day"]).aggregate([([], "count_all")])
    busy = counts.filter(pc.greater(counts["count_all"], _MOST_RUNS_A_DAY))["shape_id"]
    return runs.filter(pc.invert(pc.and_(is_alone, pc.is_in(runs["shape_id"], busy.combine_chunks()))))


def _without_routine(runs: Any, digests: Any, statements: _Statements, views: Collection[str]) -> tuple[Any, Any]:
    """Only the first and last few runs of each statement that stands alone, and whose literals were never edited.

    Most runs are such, and a page of thousands of assets could not look at each.
    """
    entries = pc.split_pattern(digests["digests"].combine_chunks(), SEPARATOR)
    rows = pc.list_parent_indices(entries).to_numpy()
    places = {
        "shape_id": digests["shape_id"].take(rows),
        "place": np.arange(len(rows)) - entries.offsets.to_numpy()[rows],
    }
    totals = [("entry", "count"), ("entry", "count_distinct"), ("entry", "min")]
    places = pa.table(places | {"entry": pc.list_flatten(entries)}).group_by([*places]).aggregate(totals)
    uses, values = pc.field("entry_count"), pc.field("entry_count_distinct")
    is_a_date = pc.starts_with(pc.field("entry_min"), DATE_OR_ID) & (pc.field("place") > 0) & (values * 2 > uses)
    edited = set(places.filter((values > 1) & (values < uses) & ~is_a_date)["shape_id"].to_pylist())
    counts = {row["shape_id"]: row["entry_count"] for row in places.filter(pc.field("place") == 0).to_pylist()}
    totals = [("at", "count"), ("target", "count_distinct"), ("job", "count_distinct")]
    alone = runs.group_by("shape_id").aggregate(totals)
    alone = alone.filter((pc.field("target_count_distinct") == 1) & (pc.field("job_count_distinct") == 1))
    plain = {r["shape_id"] for r in alone.to_pylist() if r["at_count"] == counts.get(r["shape_id"])} - edited
    examples = runs.take(pc.index_in(pa.array(plain, pa.int64()), runs["shape_id"])).to_pylist()
    varying = set(places.filter(values > 1)["shape_id"].to_pylist())  # each of a view's definitions may be an edit
    examples = [run for run in examples if not (run["target"] in views and run["shape_id"] in varying)]
    routine = [run["shape_id"] for run in examples if statements.stands_alone(run)]

    def thinned(table: Any) -> Any:
        table = table.sort_by([("shape_id", "ascending"), ("at", "ascending")])
        ids = table["shape_id"].fill_null(0).to_numpy()
        is_inner = (np.roll(ids, _ENDS_KEPT) == ids) & (np.roll(ids, -_ENDS_KEPT) == ids)
        is_inner[:_ENDS_KEPT] = is_inner[-_ENDS_KEPT:] = False
        return table.filter(~(is_inner & np.isin(ids, routine)))

    return thinned(runs), thinned(digests)


def _ends(run: Row) -> frozenset[str]:
    return frozenset(map(_last_part, (run["target"], *run["sources"])))


@cache
def _last_part(asset: str) -> str:
    return AssetName.parse(asset).last.lower()


class _Statements:
    """The digests of some shapes' statements, and of those that prepare what they use."""

    def __init__(self, store: StoreReader, moment: datetime | None) -> None:
        self._store, self._moment = store, moment
        self._shapes: dict[int | None, _Shape] = {}
        self._rows: dict[int | None, list[Row]] = defaultdict(list)
        self._by_id: dict[str, Row] = {}
        self._makers: dict[Name, list[Row]] = defaultdict(list)
        """The statements that write or define each name, in time order."""
        self._helpers = cache(self._helper_names)

    def digests(self, shape_ids: set[int | None]) -> Any:
        """The rows of `digests` for those of some shapes that are new to it."""
        fields, wanted = ["shape_id", "text", "dialect", "effects"], shape_ids - {None, *self._shapes}
        for row in self._store.select("shapes", fields, [Among("shape_id", wanted)]).to_pylist() if wanted else ():
            if computes_rows(text := taken_apart(row["text"])[0], dialect := DIALECTS[row["dialect"]]):
                self._shapes[row["shape_id"]] = _Shape(text, dialect, row["effects"])
        where = [Among("shape_id", wanted & self._shapes.keys()), *during(None, self._moment)]
        return self._store.select("digests", where=where).drop_columns("day")

    def take(self, digests: Any) -> None:
        for row in digests.sort_by([("at", "ascending"), ("order", "ascending")]).to_pylist():
            self._rows[row["shape_id"]].append(row)
            self._by_id[row["statement_id"]] = row

    def stands_alone(self, run: Row) -> bool:
        return not self._helpers(run["shape_id"], _ends(run))

    def load_helpers(self, runs: set[tuple[int | None, frozenset[str]]]) -> None:
        """Load the statements that make the names which some shapes use, and which are no ends of their runs."""
        names, seen, mentions = set[Name](), set[tuple[int | None, frozenset[str]]](), None
        while runs := {run for run in runs if run[0] in self._shapes} - seen:
            seen |= runs
            needs = {(name, ends) for shape_id, ends in runs for name in self._helpers(shape_id, ends)}
            if not needs:
                break
            mentions = mentions or self._store.select("shapes", ["shape_id", "names"], [Among("role", range(1, 5))])
            flat = mentions["names"].combine_chunks()
            is_needed = pc.field("name").isin([name.parts[-1].lower() for name, _ in needs])
            pairs = {"name": pc.list_flatten(flat), "id": mentions["shape_id"].take(pc.list_parent_indices(flat))}
            ids = set(pa.table(pairs).filter(is_needed)["id"].to_pylist())
            self.take(self.digests(ids))
            makers = defaultdict(set)
            for shape_id in ids & self._shapes.keys():
                for name in _made_by(self._shapes[shape_id].effects):
                    makers[name].add(shape_id)
            for name in {name for name, _ in needs} - names:
                rows = (row for shape_id in makers[name] for row in self._rows[shape_id])
                self._makers[name] = sorted(rows, key=_position)
                names.add(name)
            runs = {(shape_id, ends) for name, ends in needs for shape_id in makers[name]}

    def _helper_names(self, shape_id: int | None, ends: frozenset[str]) -> set[Name]:
        effects = self._shapes[shape_id].effects
        names = {
            _known_as(name) for name in names_in(decode(effects)) if name.space in ("table", "temporary", "routine")
        }
        return {name for name in names - _made_by(effects) if name.space == "routine" or name.parts[-1] not in ends}

    def written(self, runs: list[Row]) -> Iterator[Written]:
        clearings, previous = 0, dict[int | None, datetime]()
        for run in sorted(runs, key=self._place):
            clearings += run["action"] != "add"
            if (shape_id := run["shape_id"]) not in self._shapes:
                continue
            row = self._by_id.get(run["statement_id"])
            if row is None or row["shape_id"] != shape_id:  # it was written under another name, and then put in place
                rows = self._rows[shape_id]
                row = next(iter(rows[: bisect_right(rows, run["at"], key=lambda row: row["at"])][-1:]), None)
                row = row if row and run["action"] in ("rename", "swap") else None
            own = row or {"shape_id": shape_id, "digests": None}
            since = max(run["at"] - _LONGEST_STAGING, previous.get(shape_id, run["at"] - _LONGEST_STAGING))
            rows = [*sorted(self._before(row, _ends(run), since, set()), key=_position), own] if row else [own]
            statements = (Digested(*self._shapes[each["shape_id"]][:2], each["digests"]) for each in rows)
            yield Written(run["at"], run["job"], tuple(run["sources"]), clearings, tuple(statements))
            previous[shape_id] = run["at"]

    def _place(self, run: Row) -> tuple[datetime, int, str]:
        """A log may give several runs one time."""
        return run["at"], self._by_id.get(run["statement_id"], {}).get("order", -(2**63)), run["statement_id"]

    def _before(self, row: Row, ends: frozenset[str], since: datetime, seen: set[str]) -> Iterator[Row]:
        """The statements that made what one uses: a routine's last definition, and this run's writes to a table."""
        for name in self._helpers(row["shape_id"], ends):
            makers = self._makers[name]
            end = bisect_left(makers, _position(row), key=_position)
            if name.space == "routine":
                found = makers[max(0, end - 1) : end]
            else:
                found = makers[bisect_left(makers, since, key=lambda each: each["at"]) : end]
                found = [each for each in found if each["connection"] == row["connection"]] or found
            for maker in (each for each in found if each["statement_id"] not in seen):
                seen.add(maker["statement_id"])
                yield maker
                yield from self._before(row | {"shape_id": maker["shape_id"]}, ends, since, seen)


def _position(row: Row) -> tuple[datetime, int]:
    return row["at"], row["order"]


def _known_as(name: Name) -> Name:
    return Name((name.parts[-1].lower(),), "routine" if name.space == "routine" else "table")


@cache
def _made_by(effects: str) -> frozenset[Name]:
    nodes = [*nodes_in(decode(effects))]
    names = [node.target for node in nodes if isinstance(node, Create | Write)]
    return frozenset(map(_known_as, [*names, *(node.name for node in nodes if isinstance(node, Define))]))
