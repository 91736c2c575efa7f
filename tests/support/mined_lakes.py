"""Event logs and tables' histories in one store that answers questions, with no Spark."""

import json
import re
from functools import cache
from pathlib import Path

import mined_logs
import passes
import pyarrow as pa
from histories import Logged
from recorded_cases import CASES, applications

from lineage_miner.collect.collectors import collect
from lineage_miner.config import Source
from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.model import HOUR, content_id
from lineage_miner.engine.definitions import alias_versions, key_called
from lineage_miner.mining.derive import histories
from lineage_miner.mining.derive.commits import ENDED_AT, matched
from lineage_miner.mining.ingest.histories import rows_in
from lineage_miner.parse.ir import decode, encode, names_in
from lineage_miner.sources.files import local_exports
from lineage_miner.sources.records import Record
from lineage_miner.sources.spark.events import records_in
from lineage_miner.store.tables import LISTINGS

DELTA_LOGS = CASES.parent / "delta_logs.zstd"
"""The Delta logs of some recorded cases: JSON, with each file's text by its path under `/lake`."""


def collected(lake, output):
    """The rows that one more `collect` of a folder gives."""
    return rows_in(each for file in collect(f"lake+{lake}", output).files for each in local_exports(file, Source(file)))


@cache
def _recorded_files():
    return json.loads(pa.input_stream(DELTA_LOGS, "zstd").read())


def recorded_lake(case, folder):
    """A case's tables in a folder, as Spark left their logs."""
    for path, text in _recorded_files().items():
        if f"/{case}.db/" in path:
            Path(folder, path).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, path).write_text(text)
    return folder


def mined_with_histories(case, folder):
    """A recorded case with the histories of its tables, which are in `folder/lake` with any others."""
    rows = collected(recorded_lake(case, folder / "lake"), folder / "exports")
    moved = [row._replace(location=re.sub(".*/lake/", "file:/lake/", row.location)) for row in rows]
    return MinedLake([record for log in applications(case) for record in records_in([log])], moved)


class MinedLake(mined_logs.MinedPlans):
    """What `Histories` does in a derivation, but for the versions that were read."""

    def __init__(self, records, commits):
        found = [each for each in records if isinstance(each, Record) and each.text and each.at]
        self.commits, self.lake_tables = commits, []
        log = [Logged(each.id, each.at, content_id(f"{each.connection}".encode()), each.text) for each in found]
        told = ("account", "client", "method", "facts")
        stated = {
            it.id: {"schema": None, "outcome": it.outcome.value} | {n: getattr(it, n) for n in told} for it in found
        }
        super().__init__(SPARK_PLAN.name, log, stated)

    def exported(self, start):
        effects = [decode(passes.shape(each.text, self.dialect)[1]) for each in self.log.values()]
        aliases = list({alias for each in effects for alias in alias_versions(each, SPARK_PLAN.engine)})
        names = [list(name.parts) for name in names_in(tuple(effects))]
        listings = [row for row in self.commits if row.kind in LISTINGS]
        self.lake_tables = histories.placed(listings, aliases, names, self.state)
        entries = [*(encode([alias]).decode() for alias in aliases), *histories.folder_aliases(self.lake_tables)]
        states = [(asset, row) for asset, row in self._by_asset() if row.columns or row.kind == "gone"]
        return {
            "entries": [(None, entry) for entry in (*entries, *(row.json for row in self.saved(start, "entries")))],
            "state": [
                (None, json.dumps([asset, self._began(asset, row), json.dumps(row._asdict())])) for asset, row in states
            ],
        }

    def _began(self, asset, row):
        names, times = {key_called(asset).name, row.location}, []
        for each in self.log.values() if row.action else ():
            traits, facts = passes.shape(each.text, self.dialect)[2], json.loads(self.stated[each.id]["facts"] or "{}")
            is_during = each.at <= row.at <= facts.get(ENDED_AT, each.at + HOUR)
            is_write = traits.kind == "write" or (traits.kind == "schema" and row.kind != "creation")
            times += [each.at] * (is_write and is_during and not names.isdisjoint(traits.names))
        return max(times, default=row.at)

    def _by_asset(self):
        return [(it.asset, row) for it in self.lake_tables for row in self.commits if row.location == it.location]

    def published(self):
        runs, commits = self.tables["RunRow"], [it for it in self._by_asset() if it[1].kind not in LISTINGS]
        with_commits = [
            run
            for asset in sorted({run.target for run in runs} | {asset for asset, _ in commits})
            for run in matched(
                asset,
                [(run, {}) for run in runs if run.target == asset],
                [row for own, row in commits if own == asset and row.version is not None],
            )
        ]
        gaps = [*self.tables["GapRow"], *histories.gaps_of(self.lake_tables)]
        tables = {"runs": with_commits, "gaps": gaps, "lake_tables": self.lake_tables, "table_histories": self.commits}
        return super().published() | {name: mined_logs._arrow(name, rows) for name, rows in tables.items()}
