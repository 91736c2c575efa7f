"""The first pass: schema changes, in time order, in one task. A chain of `SELECT *` tables costs one pass."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import msgspec
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.dialects import DIALECTS
from lineage_miner.mining.lookups import EffectsByShape, entries_in, lookups_for
from lineage_miner.mining.python import Buckets, Lookups, Rows, walk
from lineage_miner.model import Outcome
from lineage_miner.replay.catalog import Entry, Timeline
from lineage_miner.replay.connection import Connection
from lineage_miner.replay.resolver import Resolver
from lineage_miner.replay.transactions import Statement

_COLUMNS = ("session", "session_end", "dialect", "shape_id", "at", "order", "account", "catalog", "schema", "outcome")


class Defined(NamedTuple):
    name: str
    json: str
    asset: str | None
    """None for a routine."""
    position: list[int]
    type: str | None
    """None from the moment it is gone."""
    columns: list[str] | None


def settle(changes: DataFrame, shapes: DataFrame, facts: DataFrame) -> DataFrame:
    rows = changes.select(*_COLUMNS, "statement_id", F.lit(0).cast("bigint").alias("bucket"))
    return walk(rows, ["at", "order", "statement_id"], lookups_for(rows, shapes, facts), Buckets(), _settle, Defined)


def _settle(lookups: Lookups, rows: Rows) -> Iterator[Defined]:
    effects, timeline = EffectsByShape(lookups), Timeline(entries_in(lookups), settled=False)
    resolver = Resolver(timeline)
    connections: dict[str, Connection] = {}
    ends: list[tuple[int, str]] = []
    for session, end, dialect, shape_id, at, order, account, catalog, schema, outcome, _ in rows:
        while ends and ends[0][0] < at:
            connections.pop(heapq.heappop(ends)[1]).close()
        if session not in connections:
            connections[session] = Connection(resolver, DIALECTS[dialect], session)
            heapq.heappush(ends, (end, session))
        connections[session].run(Statement(effects[shape_id], at, order, account, catalog, schema, Outcome(outcome)))
    for connection in connections.values():
        connection.close()
    return map(_row, timeline.recorded)


def _row(entry: Entry) -> Defined:
    key, definition = entry.key, entry.definition
    return Defined(
        key.name.lower(),
        msgspec.json.encode(entry).decode(),
        None if key.is_routine else key.asset,
        list(entry.position),
        definition.type if definition else None,
        list(definition.columns) if definition else None,
    )
