"""What each bucket of a pass must know besides its statements."""

from __future__ import annotations

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from lineage_miner.effects.actions import Effects, decode
from lineage_miner.mining.python import Buckets, Lookups


def lookup(frame: DataFrame, kind: str, json: Column | str = "json", id_: str | None = None) -> DataFrame:
    """For a frame with no `bucket`, that of a pass with only one."""
    bucket = F.col("bucket") if "bucket" in frame.columns else F.lit(0).cast("bigint")
    identified = (F.col(id_) if id_ else F.lit(None)).cast("bigint")
    content = F.col(json) if isinstance(json, str) else json
    return frame.select(
        bucket.alias("bucket"), F.lit(kind).alias("kind"), identified.alias("id"), content.alias("json")
    )


def needed(rows: DataFrame, key: str, table: DataFrame, buckets: Buckets) -> DataFrame:
    """For each bucket, at least the rows of a table that its own rows refer to."""
    if not buckets.are_many:  # each needs most, and finding out which takes a pass over the rows
        return table.withColumn("bucket", F.explode(buckets.all()))
    return rows.select("bucket", key).distinct().join(table, key)


class EffectsByShape(dict[int | None, Effects]):
    """Decoded on first use."""

    def __init__(self, lookups: Lookups) -> None:
        super().__init__({None: ()})
        self._encoded = dict(lookups.pop("shape", ()))

    def __missing__(self, shape_id: int) -> Effects:
        effects = self[shape_id] = decode(self._encoded.pop(shape_id))
        return effects
