"""What tables and columns were called before."""

from __future__ import annotations

from collections import defaultdict
from datetime import datetime

import pyarrow.compute as pc

from lineage_miner.graph.changes import renamed_columns, with_alterations
from lineage_miner.graph.names import Node
from lineage_miner.graph.times import holds
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition


def old_names(store: StoreReader, moment: datetime | None) -> dict[str, list[str]]:
    """The earlier names of each renamed table. A rename is an edge that starts at the instant when its source goes."""
    assets = store.table("assets")
    gone = {(row["asset"], row["dropped_at"]) for row in assets.filter(pc.is_valid(assets["dropped_at"])).to_pylist()}
    where: list[Condition] = [Among("source", {asset for asset, _ in gone}), Between("valid_from", None, moment)]
    edges = store.select("edges", ["source", "target", "valid_from", "valid_to", "ended_by"], where) if gone else None
    names: dict[str, list[str]] = defaultdict(list)
    for edge in sorted(edges.to_pylist() if edges else (), key=lambda edge: edge["valid_from"]):
        if (edge["source"], edge["valid_from"]) in gone and (holds(edge, moment) or edge["ended_by"] == "renamed"):
            names[edge["target"]] += [edge["source"], *names.get(edge["source"], ())]
    return dict(names)


def old_columns(store: StoreReader, moment: datetime | None) -> dict[Node, list[str]]:
    """The earlier names of each renamed column."""
    altered = store.totals("schemas", ["asset"], {}, [Among("began_by", ["alter"])])["asset"].to_pylist()
    schemas = with_alterations(store.select("schemas", where=[Among("asset", altered)]).to_pylist()) if altered else []
    names: dict[Node, list[str]] = {}
    for row in sorted((row for row in schemas if row["altered_from"]), key=lambda row: row["valid_from"]):
        if moment is None or row["valid_from"] <= moment:
            for old, new in renamed_columns(row["altered_from"], row["columns"]).items():
                names[Node(row["asset"], new)] = [old, *names.get(Node(row["asset"], old), ())]
    return names
