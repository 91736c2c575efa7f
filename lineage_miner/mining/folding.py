"""The third pass: each asset's runs, in time order, to edges."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import msgspec
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.mining.python import Buckets, Lookups, Rows, map_rows, one_of, walk
from lineage_miner.replay.flows import Change
from lineage_miner.replay.fold import Edge, Fold, Run
from lineage_miner.store.rows import ColumnEdgeRow, EdgeRow, Time


class Folded(NamedTuple):
    edge: EdgeRow
    column_edge: ColumnEdgeRow


class _Member(NamedTuple):
    target: str
    family: str


def families(ties: DataFrame) -> DataFrame:
    """For each tied asset, one name for all that it is tied to, however indirectly."""
    return map_rows(ties.distinct().repartition(1), _families, _Member)


def _families(ties: Rows) -> Iterator[_Member]:
    parents: dict[str, str] = {}

    def root(asset: str) -> str:
        while (parent := parents.setdefault(asset, asset)) != asset:
            parents[asset] = parents[parent]
            asset = parent
        return asset

    for first, second in ties:
        low, high = sorted((root(first), root(second)))
        parents[high] = low
    return (_Member(asset, root(asset)) for asset in list(parents))


def fold(runs: DataFrame, changes: DataFrame, members: DataFrame, buckets: Buckets) -> DataFrame:
    rows = runs.join(members, "target", "left").withColumn("family", F.coalesce("family", "target"))
    rows = rows.select(
        "family", "change_id", F.unix_micros("at").alias("at"), "workload", "statement_id", "order", "step",
        buckets.of("family").alias("bucket"),
    )  # fmt: skip
    needed = rows.select("bucket", "change_id").distinct().join(changes.dropDuplicates(["change_id"]), "change_id")
    lookups = needed.withColumns({"kind": F.lit("change"), "id": F.col("change_id")})
    return walk(rows, ["family", "at", "order", "statement_id", "step"], lookups, buckets, _fold, Folded)


def _fold(lookups: Lookups, rows: Rows) -> Iterator[tuple[Any, ...]]:
    encoded, wrap = dict(lookups["change"]), one_of(Folded)
    decode = msgspec.json.Decoder(Change).decode
    for _, members in groupby(rows, itemgetter(0)):
        change = cache(lambda change_id: decode(encoded[change_id]))
        runs = (Run(change(change_id), at, job, statement) for _, change_id, at, job, statement, _, _ in members)
        yield from (wrap(_row(edge)) for edge in Fold().edges(runs))


def _row(edge: Edge) -> EdgeRow | ColumnEdgeRow:
    link, run = edge.link, edge.last_run
    valid = Time(edge.valid_from), None if edge.valid_to is None else Time(edge.valid_to)
    evidence = (run.job or edge.target, "query_log", 1.0, *valid, Time(run.at), edge.runs, run.statement_id)
    if link.source_column is None:
        return EdgeRow(link.source, edge.target, *evidence)
    ends = (link.source, link.source_column, edge.target, link.target_column)
    return ColumnEdgeRow._make((*ends, link.kind, link.how, link.masked, link.expression or None, *evidence))
