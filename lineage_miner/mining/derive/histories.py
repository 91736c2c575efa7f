"""Tables' own histories in a derivation: the asset that each table is, and its commits beside that asset's runs."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from lineage_miner.assets.folders import Table, tables_at
from lineage_miner.assets.locations import dataset_at
from lineage_miner.assets.names import in_system, is_location
from lineage_miner.collect.histories import SPARK, row_in
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import DAY, HOUR, TABLE_HISTORY, UNKNOWN_ORIGIN, Reason
from lineage_miner.engine.definitions import BEGINNING, Key, SchemaVersion, in_its_system, key_called, named_by_rule
from lineage_miner.mining.derive.commits import ENDED_AT, matched
from lineage_miner.mining.derive.partitioning import WRITE
from lineage_miner.mining.ingest.shapes import known_aliases
from lineage_miner.mining.spark.arrow_udf import Rows, lookup, map_rows, tuples
from lineage_miner.parse.ir import Select
from lineage_miner.parse.plans.commands import UNNAMED_ORIGINAL
from lineage_miner.store.draft import Draft
from lineage_miner.store.frames import as_rows_of, frame_of, from_day, to_arrow
from lineage_miner.store.state import StoreState
from lineage_miner.store.tables import LISTINGS, CommitRow, GapRow, LakeTableRow, RunRow

_ON_A_LAKE = [name for name, dialect in DIALECTS.items() if dialect.engine == SPARK.engine]
_NAME_IN_EFFECTS = r'"parts":(\[(?:"(?:[^"\\]|\\.)*",?)+\])'
_TIME_TRAVEL = r"(?i)\b(?:version|timestamp|system_time|system_version) as of\b"
"""SQL shows it. A plan does not."""


class _Json(NamedTuple):
    json: str


class _Name(NamedTuple):
    location: str
    name: str


def _names_of(table: LakeTableRow) -> list[str]:
    return [table.asset, *([dataset_at(table.location)] if is_location(table.location) else [])]


def placed(
    listings: Iterable[CommitRow], aliases: Iterable[SchemaVersion], names: Iterable[list[str]], state: StoreState
) -> list[LakeTableRow]:
    """Each table as it was last listed, with the asset that it is. `names` are all that the logs of a lake use."""
    naming, latest = state.naming, {row.location: row for row in sorted(listings, key=lambda row: row.at)}
    stated: dict[str, set[Key]] = defaultdict(set)
    for alias in (in_its_system(alias, naming.systems) for alias in aliases):
        stated[alias.key.name].update(filter(None, [alias.same_as] * (alias.key.schema is None)))
    stated = {dataset: keys for dataset, keys in stated.items() if keys}
    datasets = {location: dataset_at(location) for location in latest if is_location(location)}
    by_rule = {it for it, dataset in datasets.items() if naming.rules.meant_by(dataset) != dataset}
    formats = {it: latest[it].format for it in datasets if datasets[it] not in stated and it not in by_rule}
    own = {dataset: _bare(key) for dataset, keys in stated.items() for key in sorted(keys, key=repr)[:1]}
    tables, paths = _tables_among(names, state)
    tables.difference_update(_bare(key) for keys in stated.values() for key in keys)
    guessed = tables_at(formats, tables, own, {it for it in formats if datasets[it] in paths})
    rows: list[LakeTableRow] = []
    for location, row in sorted(latest.items()):
        keys, how = stated.get(datasets.get(location, "")), "log"
        if location in guessed:
            catalog, *rest = guessed[location]
            keys, how = {Key(in_system(catalog, SPARK.engine, naming.systems.prefixes), *rest)}, "folder"  # type: ignore[arg-type]
        assets = {
            named_by_rule(key, naming.rules).asset for key in keys or [key_called(datasets.get(location, location))]
        }
        told = (
            row.format,
            how if keys else None,
            row.first_version,
            row.version,
            row.at,
            row.kind == "gone",
            row.problem,
        )
        rows += (LakeTableRow(location, asset, *told) for asset in sorted(assets))
    return rows


def _bare(key: Key) -> Table:
    """A table's name as its statements spell it, with no system."""
    return key.catalog and (key.catalog.rpartition(":")[2] or None), key.schema or "", key.name


def _tables_among(names: Iterable[list[str]], state: StoreState) -> tuple[set[Table], set[str]]:
    """The tables and the datasets that some names mean. A name with no catalog counts only if none has one."""
    names = list(names)
    tables: set[Table] = {(".".join(parts[:-2]), parts[-2], parts[-1]) for parts in names if len(parts) > 2}
    full = {table[1:] for table in tables}
    catalogs = {claim.catalog for claim in state.claims if claim.engine == SPARK.engine}
    only = (catalogs.pop() or None) if len(catalogs) == 1 else None
    tables.update((only, parts[0], parts[1]) for parts in names if len(parts) == 2 and tuple(parts) not in full)
    return tables, {dataset_at(parts[0]) for parts in names if len(parts) == 1 and is_location(parts[0])}


def folder_aliases(tables: Iterable[LakeTableRow]) -> Iterator[str]:
    """The aliases that only the folders' names show, as the schema pass takes them."""
    for table in (table for table in tables if table.joined_by == "folder"):
        path = Key(None, None, dataset_at(table.location))
        yield msgspec.json.encode([SchemaVersion(path, BEGINNING, None, same_as=key_called(table.asset))]).decode()


def gaps_of(tables: Iterable[LakeTableRow]) -> Iterator[GapRow]:
    for table in (table for table in tables if table.problem):
        detail = f"{(table.problem or '').rstrip('.')}; it names {table.asset}"
        yield GapRow(None, Reason.UNREAD_HISTORY.value, detail, None, None, 1, table.location, 0)


def matched_rows(start: int | None, rows: Rows) -> Iterator[RunRow]:
    """The runs from a day on, given rows of an asset and either a commit or a run with the versions that it read."""
    for asset, members in groupby(rows, itemgetter(0)):
        runs, commits = [], []
        for _, commit, read, *fields in members:
            if commit:
                commits.append(row_in(commit))
            else:
                runs.append((RunRow._make(fields), json.loads(read or "{}")))
        yield from (run for run in matched(asset, runs, commits) if start is None or run.day >= start)


def _as_json() -> Column:
    """A row of `table_histories` as its file had it."""
    fields = (F.unix_micros(name).alias(name) if name == "at" else name for name in CommitRow._fields[:-2])
    return F.to_json(F.struct(*fields)).alias("json")


class Histories:
    """The stored histories, for one derivation."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._rows = draft, draft.read("table_histories")
        listings = self._rows.where(F.col("kind").isin(*LISTINGS)).select("location", "at", _as_json())
        latest = listings.groupBy("location").agg(F.max(F.struct("at", "json"))["json"])
        effects = draft.read("shapes").where(F.col("dialect").isin(_ON_A_LAKE))
        names = effects.select(F.explode(F.regexp_extract_all("effects", F.lit(_NAME_IN_EFFECTS)))).distinct()
        self.tables = placed(
            (row_in(row) for _, row in latest.collect()),
            (
                it
                for (row,) in known_aliases(draft).collect()
                for it in msgspec.json.decode(row, type=list[SchemaVersion])
            ),
            (json.loads(parts) for (parts,) in names.collect()),
            draft.state,
        )
        before = set(tuples(to_arrow(draft.stored("lake_tables").select("location", "asset")).to_batches()))
        known = {location for location, _ in before}
        self.are_renamed = before != {table[:2] for table in self.tables if table.location in known}
        """Whether a table is now another asset than before, so that all its past must be derived again."""
        self._assets = frame_of(draft.spark, LakeTableRow, self.tables)
        draft.replace("lake_tables", self._assets)

    def aliases(self) -> DataFrame:
        """All aliases: those of the logs, and those that the folders' names show."""
        own = frame_of(self._draft.spark, _Json, map(_Json, folder_aliases(self.tables)))
        return known_aliases(self._draft).union(own)

    def states(self, start: int | None, statements: DataFrame, shapes: DataFrame) -> DataFrame:
        """As lookups: each table's definitions since a day, the one that held until then, and its first.

        One that a logged write has made, as by merging schemas, holds from the start of that write.
        """
        rows = self._rows.where("columns is not null or kind = 'gone'")
        if start is not None:
            in_order, since = Window.partitionBy("location").orderBy("at"), F.timestamp_micros(F.lit((start - 1) * DAY))
            is_needed = F.lag("at").over(in_order).isNull() | F.coalesce(
                F.lead("at").over(in_order) >= since, F.lit(True)
            )
            rows = rows.withColumn("is_needed", is_needed).where("is_needed")
        states = rows.select("location", "kind", "action", F.unix_micros("at").alias("committed_at"), _as_json())
        states = states.join(self._assets.select("location", "asset"), "location")
        names = [_Name(it.location, key_called(name).name.lower()) for it in self.tables for name in _names_of(it)]
        changing = states.where("action is not null").join(frame_of(self._draft.spark, _Name, set(names)), "location")
        writing = shapes.where(F.col("role") >= WRITE)
        mentions = changing.join(writing.select("shape_id", "role", F.explode("names").alias("name")), "name")
        mentions = mentions.where(f"role = {WRITE} or kind != 'creation'")  # a CREATE must not find its table there
        end = F.coalesce(F.get_json_object("facts", f"$.{ENDED_AT}").cast("bigint"), F.col("at") + HOUR)
        writes = statements.select("shape_id", "at", end.alias("end")).join(mentions, "shape_id")
        began = writes.where("committed_at between at and end").groupBy("json").agg(F.max("at").alias("began"))
        dated = states.join(began, "json", "left").withColumn("at", F.coalesce("began", "committed_at"))
        return lookup(dated, "state", F.to_json(F.array("asset", F.col("at").cast("string"), "json")))

    def gaps(self, logged: DataFrame, runs: DataFrame) -> DataFrame:
        """The gaps for unread histories; and those of the logs, but for a clone's source and the cut columns of DDL."""
        defined = self._rows.where("columns is not null").join(self._assets, "location")
        of_ddl = self._draft.read("shapes").where(~F.col("effects").contains(f'"{Select.__name__}"'))
        closed = runs.join(defined.select(F.col("asset").alias("target")), "target", "left_semi")
        closed = closed.join(of_ddl, "shape_id", "left_semi").withColumn("reason", F.lit(Reason.CUT_PLAN.value))
        cloned = runs.where(F.array_contains("methods", TABLE_HISTORY) & (F.size("sources") > 0))
        is_of_clone = F.col("detail").startswith(UNNAMED_ORIGINAL.detail)
        left = logged.join(closed, ["day", "shape_id", "reason"], "left_anti").withColumn("is_of_clone", is_of_clone)
        left = left.join(cloned.withColumn("is_of_clone", F.lit(True)), ["day", "shape_id", "is_of_clone"], "left_anti")
        return as_rows_of(GapRow, left).unionByName(frame_of(self._draft.spark, GapRow, gaps_of(self.tables)))

    def with_commits(self, runs: DataFrame, start: int | None) -> DataFrame:
        """The runs since a day with the versions that they read and wrote, and the runs of unknown origin."""
        first = self._assets.groupBy("location").agg(F.min("asset").alias("table"))
        # Where several tables have one location, a run of any of them may have made a commit.
        tables = self._assets.join(first, "location").groupBy("asset").agg(F.min("table").alias("table"))
        commits = self._rows.where(~F.col("kind").isin(*LISTINGS) & F.col("version").isNotNull()).join(
            first, "location"
        )
        runs = as_rows_of(RunRow, runs)
        read = self._versions_read(runs, commits.where("kind != 'staged'"), tables, start)
        runs = runs.join(read, ["statement_id", "target", "at"], "left")
        if start is not None:  # a run may commit on the day after it began
            earlier = self._draft.stored("runs").where(f"{from_day(start - 1)} and not {from_day(start)}")
            runs = runs.unionByName(earlier.where(F.col("job") != UNKNOWN_ORIGIN), allowMissingColumns=True)
            commits = commits.where(F.unix_micros("at") >= (start - 1) * DAY)
        runs = runs.join(tables.withColumnRenamed("asset", "target"), "target", "left")
        runs = runs.withColumns({"table": F.coalesce("table", "target"), "at": F.unix_micros("at")})
        rows = runs.withColumn("day", F.unix_date("day")).unionByName(
            commits.select("table", _as_json()), allowMissingColumns=True
        )
        by_table = rows.select("table", "json", "read", *RunRow._fields).repartition("table")
        return map_rows(by_table.sortWithinPartitions("table"), partial(matched_rows, start), RunRow)

    def _versions_read(self, runs: DataFrame, commits: DataFrame, tables: DataFrame, start: int | None) -> DataFrame:
        """For each run, as JSON, the version that each of its sources had when it began."""
        versions = commits.select("table", "at", "version")
        if start is not None:
            since = F.when(F.unix_micros("at") >= start * DAY, F.col("at"))
            latest: Any = F.max(F.struct("at", "version")).alias("last")
            versions = versions.groupBy("table", since.alias("since")).agg(latest).select("table", "last.*")
        runs = runs.join(self._draft.read("shapes").where(F.col("text").rlike(_TIME_TRAVEL)), "shape_id", "left_anti")
        reads = runs.select("statement_id", "target", "at", F.explode("sources").alias("asset")).join(tables, "asset")
        in_order = Window.partitionBy("table").orderBy("at", F.col("asset").isNotNull(), "version")
        both = reads.unionByName(versions, allowMissingColumns=True)
        found = both.withColumn("version", F.last("version", ignorenulls=True).over(in_order))
        pairs = F.map_from_entries(F.collect_set(F.struct("asset", "version")))
        known = found.where("asset is not null and version is not null")
        return known.groupBy("statement_id", "target", "at").agg(F.to_json(pairs).alias("read"))
