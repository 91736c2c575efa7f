"""What each bucket of the replay must know: the effects of its shapes, and the tables that they mention."""

from __future__ import annotations

from collections.abc import Iterator

import msgspec
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.dialects import DIALECTS
from lineage_miner.effects.actions import Effects, decode
from lineage_miner.mining.python import Lookups
from lineage_miner.replay.catalog import BEGINNING, Definition, Entry, Key
from lineage_miner.replay.traits import spelled_entry


def _facts(frame: DataFrame, kind: str, name: str, *columns: str) -> DataFrame:
    json = F.to_json(F.struct(*columns))
    return frame.select(F.lower(name).alias("name"), F.lit(kind).alias("kind"), json.alias("json"))


def known_tables(statements: DataFrame, shapes: DataFrame, catalog: DataFrame) -> DataFrame:
    """What exists apart from the log's DDL: the tables of catalog exports, and names that the log spells in full."""
    places = statements.select("shape_id", "catalog", "schema").distinct()
    spelled = places.join(shapes.select("shape_id", "dialect", F.explode("spelled").alias("parts")), "shape_id")
    spelled = (
        spelled.select("parts", "catalog", "schema", "dialect").distinct().withColumn("last", F.element_at("parts", -1))
    )
    return _facts(spelled, "spelled", "last", "parts", "catalog", "schema", "dialect").unionByName(
        _facts(catalog, "exported", "table", "catalog", "schema", "table", "columns")
    )


def lookups_for(rows: DataFrame, shapes: DataFrame, facts: DataFrame) -> DataFrame:
    needed = rows.select("bucket", "shape_id").distinct().join(shapes, "shape_id")
    # A call may reach whatever any procedure mentions.
    in_routines = shapes.where("defines_routine").select(F.explode("names").alias("name")).distinct()
    names = needed.select("bucket", F.explode("names").alias("name")).unionByName(
        needed.where("calls_routine").select("bucket").distinct().crossJoin(in_routines)
    )
    effects = needed.withColumns({"kind": F.lit("shape"), "id": F.col("shape_id"), "json": F.col("effects")})
    tables = names.distinct().join(facts, "name").withColumn("id", F.lit(None).cast("bigint"))
    return effects.select("bucket", "kind", "id", "json").unionByName(tables.select("bucket", "kind", "id", "json"))


def entries_in(lookups: Lookups) -> Iterator[Entry]:
    for _, json in lookups.get("spelled", ()):
        row = msgspec.json.decode(json)
        yield spelled_entry(row["parts"], row.get("catalog"), row.get("schema"), DIALECTS[row["dialect"]])
    for _, json in lookups.get("exported", ()):
        row = msgspec.json.decode(json)
        key = Key(row.get("catalog"), row["schema"], row["table"])
        yield Entry(key, BEGINNING, Definition(tuple(row["columns"]), evidence="exported"))
    for _, json in lookups.get("defined", ()):
        yield msgspec.json.decode(json, type=Entry)


class EffectsByShape(dict[int | None, Effects]):
    """Decoded on first use."""

    def __init__(self, lookups: Lookups) -> None:
        super().__init__({None: ()})
        self._encoded = dict(lookups.pop("shape", ()))

    def __missing__(self, shape_id: int) -> Effects:
        effects = self[shape_id] = decode(self._encoded.pop(shape_id))
        return effects
