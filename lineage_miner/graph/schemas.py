"""The columns that an asset had at some time, and the objects whose definitions named it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from datetime import datetime

from lineage_miner.core.model import STAR
from lineage_miner.graph.cache import Lookups, once_per_store
from lineage_miner.graph.column_types import Typed, types_in
from lineage_miner.graph.edges import among, grouped, valid_at
from lineage_miner.graph.names import Node
from lineage_miner.graph.times import is_valid_at
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition
from lineage_miner.store.tables import DependencyRow

_NAMING_COLUMNS = (("columns", "column"), ("schemas", "columns"))


def own_columns(store: StoreReader, asset: str, moment: datetime | None) -> list[str]:
    """An asset's columns in order, as far as a definition or a catalog export gave them."""
    interval = own_schema(store, asset, moment)
    return interval["columns"] if interval else []


def own_schema(store: StoreReader, asset: str, moment: datetime | None) -> Row | None:
    """The row of `schemas` that held for an asset."""
    places = _places_in_schemas(store).get(asset, ())
    intervals = (store.table("schemas").slice(place, 1).to_pylist()[0] for place in places)
    return next((row for row in intervals if is_valid_at(row, moment)), None)


@once_per_store
def _places_in_schemas(store: StoreReader) -> dict[str, list[int]]:
    places = defaultdict(list)
    for place, asset in enumerate(store.table("schemas")["asset"].to_pylist()):
        places[asset].append(place)
    return places


def dependencies(store: StoreReader | Lookups, assets: Collection[str], moment: datetime | None) -> list[Row]:
    """The rows of `dependencies` that held for some assets and their columns."""
    rows = valid_at(store.select("dependencies", DependencyRow._fields, [Among("asset", assets)]), moment).to_pylist()
    return sorted(rows, key=lambda row: (row["kind"], row["dependent"], row["on_drop"], row["column"] or ""))


def ever_known(store: StoreReader | Lookups, assets: list[str] | None) -> list[Node]:
    """Every column that some assets, or all, have or had."""
    where: list[Condition] = [] if assets is None else [Among("asset", assets)]
    columns, schemas = (store.select(name, ["asset", field], where) for name, field in _NAMING_COLUMNS)
    nodes = set(map(Node, columns["asset"].to_pylist(), columns["column"].to_pylist()))
    for asset, names in zip(schemas["asset"].to_pylist(), schemas["columns"].to_pylist(), strict=True):
        nodes.update(Node(asset, name) for name in names if name != STAR)
    return sorted(nodes)


def schema(store: StoreReader, node: Node, moment: datetime | None) -> list[Row]:
    """The columns of an asset, or the one row that stands for a column."""
    rows = schemas(store, [node.asset], moment)[node.asset]
    wanted = node.column if node.column in (None, *(row["column"] for row in rows)) else STAR
    return [row for row in rows if wanted in (None, row["column"])]


def schemas(store: StoreReader, assets: Collection[str], moment: datetime | None) -> dict[str, list[Row]]:
    """The columns of each asset. Where not all are known, a row `*` says so, after those that were seen in use."""
    known = grouped(among(store.table("schemas"), "asset", assets).to_pylist(), "asset")
    seen = {row["asset"]: row for row in among(store.table("assets"), "asset", assets).to_pylist()}
    valid = {
        asset: interval
        for asset in assets
        if (
            interval := next((row for row in known[asset] if is_valid_at(row, moment)), None)
            or _undefined(seen.get(asset), known[asset], moment)
        )
    }
    used = _seen_in_use(store, {a: row["valid_from"] for a, row in valid.items() if STAR in row["columns"]}, moment)
    return {asset: _columns(asset, valid[asset], used[asset]) if asset in valid else [] for asset in assets}


def _columns(asset: str, interval: Row, used: set[str]) -> list[Row]:
    names = interval["columns"]
    exact = names[: names.index(STAR)] if STAR in names else names  # nobody knows how many places a `*` takes
    positions = {name: exact.index(name) + 1 if name in exact else None for name in names if name != STAR}
    if STAR in names:
        positions |= dict.fromkeys([*sorted(used - {STAR, *positions}), STAR])
    facts = {key: interval[key] for key in ("type", "began_by", "valid_from", "valid_to")}
    types = types_in(interval)
    return [
        {"asset": asset, "column": name, "position": position, **facts, **types.get(name, Typed())._asdict()}
        for name, position in positions.items()
    ]


def _undefined(seen: Row | None, known: list[Row], moment: datetime | None) -> Row | None:
    """What stands in for the definition of an asset that was in use without one."""
    if seen is None:  # no log shows it
        return {"type": None, "columns": [STAR], "began_by": None, "valid_from": None, "valid_to": None}
    is_defined_later = all(moment and row["valid_from"] and moment < row["valid_from"] for row in known)
    life = {"valid_from": seen["first_seen"], "valid_to": seen["dropped_at"]}
    if not is_defined_later or not is_valid_at(life, moment) or (known and seen["first_seen"] is None):
        return None
    return {"type": seen["type"], "columns": [STAR], "began_by": None, "valid_from": None, "valid_to": None}


def _seen_in_use(store: StoreReader, since: dict[str, datetime | None], moment: datetime | None) -> dict[str, set[str]]:
    """The columns of each asset that are written, or were read after its time in `since`."""
    used: dict[str, set[str]] = defaultdict(set)
    if not since:
        return used
    where: list[Condition] = [Among("asset", since), Between("first_seen", None, moment)]
    for read in store.totals("reads", ["asset", "column"], {"last_seen": "max"}, where).to_pylist():
        if read["column"] and read["last_seen"] >= (since[read["asset"]] or read["last_seen"]):
            used[read["asset"]].add(read["column"])
    written = valid_at(store.select("column_edges", where=[Among("target", since)]), moment)
    for edge in written.select(["target", "target_column"]).drop_null().to_pylist():
        used[edge["target"]].add(edge["target_column"])
    return used
