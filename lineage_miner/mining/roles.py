"""How each shape, and each connection that was saved, bears on the statements around it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.effects.actions import decode
from lineage_miner.mining.python import Rows, map_rows
from lineage_miner.replay.residue import held_by, left_by
from lineage_miner.replay.traits import ROLES

READ, WRITE, TRANSACTION, STATE, SCHEMA = map(ROLES.index, ROLES)


class _Residue(NamedTuple):
    shape_id: int | None
    session: int | None
    temporaries: list[str]
    is_broad: bool


def residues(shapes: DataFrame, saved: DataFrame) -> DataFrame:
    """Of the shapes that can leave any, and of the saved connections."""
    left = shapes.where(F.col("role") >= TRANSACTION).select("shape_id", F.col("effects").alias("json"))
    both = left.unionByName(saved.select("session", "json"), allowMissingColumns=True)
    return map_rows(both.select("shape_id", "session", "json"), residue_rows, _Residue)


def residue_rows(rows: Rows) -> Iterator[_Residue]:
    for shape_id, session, json in rows:
        yield _Residue(shape_id, session, *(held_by(json) if shape_id is None else left_by(decode(json))))


def roles(shapes: DataFrame, uses: DataFrame, found: DataFrame) -> DataFrame:
    """Each shape's `rank` among the roles, and how many `runs` it has.

    It `is_broad` if it may bear on any statement of its connection, and `is_tied` if it may use a temporary table.
    """
    temporaries = found.select(F.explode("temporaries").alias("name"))
    mentions = shapes.select("shape_id", F.explode("names").alias("name")).join(temporaries, "name", "left_semi")
    facts = [
        shapes.select("shape_id", F.col("role").alias("rank"), F.col("calls_routine").alias("is_tied")),
        mentions.select("shape_id", F.lit(True).alias("is_tied")),
        found.where("shape_id is not null").select("shape_id", "is_broad"),
        uses.where("shape_id is not null").select("shape_id", "statements"),
    ]
    every = facts[0]
    for fact in facts[1:]:
        every = every.unionByName(fact, allowMissingColumns=True)
    return every.groupBy("shape_id").agg(
        F.max("rank").alias("rank"),
        F.sum("statements").alias("runs"),
        *(F.coalesce(F.bool_or(flag), F.lit(False)).alias(flag) for flag in ("is_broad", "is_tied")),
    )
