"""What the logs say about the tables of a lake."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from itertools import chain

from pyspark.sql import functions as F

from lineage_miner.errors import InputError
from lineage_miner.inference.lakes.tables import Table
from lineage_miner.inference.sketchbook import plain_rows
from lineage_miner.model import DAY, HOUR
from lineage_miner.naming.patterns import AssetNames, escaped
from lineage_miner.store.draft import Draft

_MOST_HOURS = 4
"""Who reads a table in more hours of a day than this does so just before everything."""


@dataclass
class Knowledge:
    first_seen: dict[str, int | None] = field(default_factory=dict)
    """For every asset that has not been dropped."""
    parents: dict[str, set[str]] = field(default_factory=dict)

    @staticmethod
    def of(draft: Draft) -> Knowledge:
        if "edges" not in draft.base:
            return Knowledge()
        assets = plain_rows(draft.read("assets").where("dropped_at is null").select("asset", "first_seen"))
        parents = defaultdict(set)
        edges = draft.read("edges").where("valid_to is null and source != target")
        for source, target in edges.select("source", "target").collect():
            parents[target].add(source)
        return Knowledge({row["asset"]: row["first_seen"] for row in assets}, dict(parents))

    def named(self, tables: list[Table]) -> list[Table]:
        """Each under the name that the logs have for it: that of its place, or the only one that ends as its own."""
        names, places = AssetNames(self.first_seen), defaultdict(list)
        for asset in (asset for asset in self.first_seen if "/" in asset):
            places[_as_place(asset)].append(asset)
        named: dict[str, Table] = {}
        for table in tables:
            name = table.own_name
            known = places.get(_as_place(table.place)) or list(chain(*names.meanings(escaped(name))))
            if name not in known and len(known) == 1:
                name = known[0]
            if name in named:
                raise InputError(
                    f"{named[name].place} and {table.place} would both be called {name}. "
                    "Rename one, or give each lake a `name` in the settings."
                )
            named[name] = replace(table, name=name)
        return list(named.values())


def _as_place(uri: str) -> str:
    scheme, _, path = uri.rpartition(":")
    return f"{'' if scheme == 'file' else scheme.removesuffix('a')}/{path.strip('/')}"  # s3a is s3


def readers_just_before(draft: Draft, births: Mapping[str, int], tables: Collection[str]) -> dict[tuple[str, str], str]:
    """By (table read, opaque table): who read it in the hour in which the opaque one appeared, or the one before."""
    if not draft.state.logs or not births:
        return {}
    hours = [
        (name, at, (at - back) // DAY, (at - back) % DAY // HOUR) for name, at in births.items() for back in (0, HOUR)
    ]
    wanted = draft.spark.createDataFrame(hours, "child string, born bigint, number int, hour int")
    days = F.date_from_unix_date(F.col("number"))
    reads = draft.read("reads").where(F.col("column").isNull() & (F.bit_count("hours") <= _MOST_HOURS))
    near = reads.join(F.broadcast(wanted), F.col("day") == days, "inner").where(
        (F.bit_get("hours", F.col("hour")) == 1) & (F.unix_micros("first_seen") <= F.col("born"))
    )
    found = near.groupBy("asset", "child").agg(F.min("consumer")).collect()
    return {(asset, child): consumer for asset, child, consumer in found if asset in tables}
