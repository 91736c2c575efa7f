"""Quality checks that OpenLineage reports. A run that only tests writes nothing, so they come from `statements`."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection
from datetime import datetime, timedelta

import pyarrow.compute as pc

from lineage_miner.graph.runs import is_called
from lineage_miner.graph.walk import Row
from lineage_miner.model import OPENLINEAGE
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, during

_STILL_TELLING = timedelta(35)


def checks(store: StoreReader, assets: Collection[str], since: datetime | None, moment: datetime | None) -> list[Row]:
    """Each result, oldest first: `at`, `asset`, `column`, `check`, `passed` and `statement_id`."""
    where = [Among("method", [OPENLINEAGE]), *during(since, moment)]
    events = store.select("statements", ["at", "statement_id", "facts"], where)
    by_last_part = defaultdict(list)
    for asset in assets:
        by_last_part[_last_part(asset)].append(asset)
    return [
        {"at": event["at"], "asset": asset, "statement_id": event["statement_id"]}
        | {key: result.get(key) for key in ("column", "check", "passed")}
        for event in events.filter(pc.match_substring(events["facts"], '"checks"')).sort_by("at").to_pylist()
        for name, about in json.loads(event["facts"]).get("assets", {}).items()
        for asset in by_last_part.get(_last_part(store.asset_rules.meant_by(name)), ())
        if is_called(store, asset, name)
        for result in about.get("checks", ())
    ]


def latest_checks(store: StoreReader, assets: Collection[str], moment: datetime | None) -> dict[str, list[Row]]:
    """The last result of each check that ran in the logs' last 35 days up to the moment."""
    end = min(filter(None, (moment, store.published["logs_until"])), default=None)
    results = checks(store, assets, end and end - _STILL_TELLING, moment)
    latest = defaultdict(list)
    for _, result in sorted({(r["asset"], r["column"] or "", r["check"] or ""): r for r in results}.items()):
        latest[result["asset"]].append(result)
    return latest


def _last_part(name: str) -> str:
    return name.lower().rpartition(".")[2].rpartition(":")[2]
