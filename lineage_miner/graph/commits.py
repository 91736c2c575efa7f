"""What tables' own histories show and no log does: restores, and the commits that no log explains."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import date, datetime, time, timezone

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import UNKNOWN_ORIGIN
from lineage_miner.graph.blind_spots import BlindSpot
from lineage_miner.graph.cache import once_per_store
from lineage_miner.graph.changes import Change
from lineage_miner.graph.databases import PATHS
from lineage_miner.graph.edges import among, grouped
from lineage_miner.graph.times import minute
from lineage_miner.graph.walk import Row
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.selections import Among, Between, Condition, during


@once_per_store
def start_of_lake_logs(store: StoreReader) -> datetime | None:
    """When the logs of the engines that write to a lake begin; with none of those, when any logs do."""
    rows = store.table("coverage").to_pylist()
    days = [
        row["day"] for row in rows if row["day"] and row["dialect"] and DIALECTS[row["dialect"]].engine == PATHS.engine
    ]
    start: datetime | None = store.published["logs_from"]
    return max(start, datetime.combine(min(days), time(), timezone.utc)) if start and days else start


def last_unknown_runs(store: StoreReader, moment: datetime | None, first: date | None, last: date | None) -> list[Row]:
    """For each target and action, the last run of unknown origin between two days.

    Those from before the logs do not count, as no statement of that time does. Nor do those from before a table's
    logged rename, which the logs have under its old name.
    """
    if not len(store.table("lake_tables")) or not (start := start_of_lake_logs(store)):
        return []
    where: list[Condition] = [Among("job", [UNKNOWN_ORIGIN]), *during(start, moment)]
    where += [Between("day", first, last)] if first or last else []
    if not (runs := store.totals("runs", ["target", "action"], {"at": "max"}, where).to_pylist()):
        return []
    renames: list[Condition] = [Among("action", ["rename"]), Among("target", {run["target"] for run in runs})]
    renamed = {run["target"]: run["at"] for run in store.totals("runs", ["target"], {"at": "max"}, renames).to_pylist()}
    return [run for run in runs if run["at"] >= renamed.get(run["target"], start)]


def spots_of(runs: Iterable[Row]) -> Iterator[BlindSpot]:
    """Those that brought rows, from any table of the lake. A DELETE or a RESTORE concerns only its own."""
    for run in (run for run in runs if run["action"] == "add"):
        target = run["target"]
        yield BlindSpot("commit", target, PATHS, [target], example=f"{target} on {minute(run['at'])}", spares=[target])


def changes_by_commits(
    store: StoreReader, assets: Collection[str], moment: datetime | None
) -> defaultdict[str, list[tuple[datetime, Change]]]:
    """For each asset: its restores, and its first run of unknown origin, unless that came before the logs."""
    found: defaultdict[str, list[tuple[datetime, Change]]] = defaultdict(list)
    if not (tables := grouped(among(store.table("lake_tables"), "asset", assets).to_pylist(), "location")):
        return found
    where: list[Condition] = [Among("location", tables), Among("action", ["restore"]), Between("at", None, moment)]
    for row in store.totals("table_histories", ["location", "at", "source_version"], {}, where).to_pylist():
        version = "an earlier version" if row["source_version"] is None else f"version {row['source_version']}"
        for table in tables[row["location"]]:
            found[table["asset"]].append((row["at"], Change(None, "source", "changed", f"restored to {version}", True)))
    where = [Among("target", assets), Among("job", [UNKNOWN_ORIGIN]), Among("action", ["add"]), *during(None, moment)]
    start, words = start_of_lake_logs(store), "written by a run that no log explains"
    for run in store.totals("runs", ["target"], {"at": "min"}, where).to_pylist():
        if start and run["at"] >= start:
            found[run["target"]].append((run["at"], Change(None, "source", "added", words, False)))
    return found
