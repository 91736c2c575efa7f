"""The sequences that clients still draw from, though the tables with which they would be dropped are idle."""

from __future__ import annotations

import re
from collections import defaultdict
from datetime import datetime, timedelta

import pyarrow.compute as pc

from lineage_miner.assets.names import AssetName
from lineage_miner.core.dialects import Syntax
from lineage_miner.core.model import DAY, micros
from lineage_miner.core.schedule import LONGEST_PERIOD_DAYS
from lineage_miner.graph.coverage import end_of_logs
from lineage_miner.graph.edges import valid_at
from lineage_miner.graph.runs import last_writes
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition

_DRAWS = re.compile(r"""nextval ?\( ?'(?:[^']*?"?([^'."]+)"?\.)?"?([^'."]+)"?'""", re.IGNORECASE)


def owners_of_sequences_in_use(store: StoreReader, moment: datetime | None) -> dict[str, str]:
    """Each such table, with its sequence. One that is written as lately takes the numbers itself."""
    columns = ["asset", "dependent", "valid_from", "valid_to"]
    owned = valid_at(store.select("dependencies", columns, [Among("kind", ["sequence"])]), moment).to_pylist()
    if not owned or not (drawn := _last_drawn(store, moment)):
        return {}
    owned = [row for row in owned if row["dependent"].lower() in drawn]
    written = last_writes(store, {row["asset"] for row in owned}, moment)
    return {
        row["asset"]: row["dependent"]
        for row in owned
        for schema, at in drawn[row["dependent"].lower()]
        if schema in ("", *AssetName.parse(row["asset"].lower()).parts[-2:-1])
        if row["asset"] not in written or micros(written[row["asset"]]) < at - DAY
    }


def _last_drawn(store: StoreReader, moment: datetime | None) -> dict[str, list[tuple[str, int]]]:
    """By a sequence's name, the schema that each query of the last month gave it, and when that last ran."""
    shapes = store.select("shapes", ["shape_id", "text"], [Among("dialect", Syntax.OWNED_SEQUENCES.dialects)])
    shapes = shapes.filter(pc.match_substring_regex(shapes["text"], r"(?is)^select\b.*nextval ?\( ?'"))
    texts = dict(zip(shapes["shape_id"].to_pylist(), shapes["text"].to_pylist(), strict=True))
    last = end_of_logs(store, moment).date()
    where: list[Condition] = [Among("shape_id", texts), Between("day", last - timedelta(LONGEST_PERIOD_DAYS), last)]
    drawn = defaultdict(list)
    for row in store.totals("statements", ["shape_id"], {"at": "max"}, where).to_pylist() if texts else ():
        for schema, name in _DRAWS.findall(texts[row["shape_id"]].lower()):
            drawn[name].append((schema, micros(row["at"])))
    return drawn
