"""Finds the statements of each request in its session, whichever files they came in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import lru_cache, partial, reduce
from itertools import groupby
from operator import itemgetter, or_

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import Outcome
from lineage_miner.engine.requests import REQUESTS, Logged, Outline, Settled, outline, routine_outlines, settled
from lineage_miner.mining.derive.tables import sql_text
from lineage_miner.mining.spark.arrow_udf import Rows, map_rows
from lineage_miner.parse.ir import decode
from lineage_miner.store.draft import Draft


def with_requests_settled(draft: Draft, statements: DataFrame) -> DataFrame:
    """Statements `as_run`, with requests set aside for their logged parts, which take their labels."""
    shapes = draft.read("shapes").where(F.col("dialect").isin(*REQUESTS))
    text = sql_text()
    is_request = reduce(or_, ((F.col("dialect") == name) & text.rlike(sign) for name, sign in REQUESTS.items()))
    shapes = shapes.withColumn("request", F.when(is_request, text))
    if (requests := shapes.where("request is not null")).isEmpty():
        return statements
    defining = shapes.where("defines_routine").select("effects", "dialect").collect()
    routines = routine_outlines((decode(effects), DIALECTS[dialect]) for effects, dialect in defining)
    ran = statements.where("shape_id is not null and connection is not null and session is not null")
    sessions = ran.join(requests, "shape_id", "left_semi").select("session")
    rows = ran.join(sessions, "session", "left_semi").join(shapes.select("shape_id", "effects", "request"), "shape_id")
    rows = rows.repartition("session").sortWithinPartitions("session", "at", "order", "statement_id")
    rows = rows.select("session", *("effects" if name == "outline" else name for name in Logged._fields))
    found = draft.materialize_if_any("requests", map_rows(rows, partial(_settled_rows, routines), Settled))
    if found is None:
        return statements
    changed = {
        "outcome": F.when(F.col("is_repeated"), Outcome.REPEATED.value).otherwise(F.col("outcome")),
        "labels": F.coalesce("inherited", "labels"),
    }
    return statements.join(found, "statement_id", "left").withColumns(changed).drop("is_repeated", "inherited")


def _settled_rows(routines: Mapping[str, Outline], rows: Rows) -> Iterator[Settled]:
    outline_of = lru_cache(65_536)(lambda effects: outline(decode(effects)))
    for _, session in groupby(rows, itemgetter(0)):
        yield from settled((Logged._make((*row[1:3], outline_of(row[3]), *row[4:])) for row in session), routines)
