"""Writing the nightly audit's tables through Spark."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from lineage_miner.store.arrow import from_arrow
from lineage_miner.store.audit_rows import AUDIT_TABLES
from lineage_miner.store.schemas import arrow_schema, spark_schema, table_properties


def record(
    spark: SparkSession, location: str, audit: dict[str, Any], findings: Sequence[dict[str, Any]], retention_days: int
) -> None:
    """Add one night, in place of whatever an earlier run wrote for it."""
    night = f"audit = '{audit['audit']}' AND day = DATE '{audit['day']}'"  # the name is letters, digits, - and _
    for (table, row), rows in zip(AUDIT_TABLES.items(), (findings, [audit]), strict=True):
        frame = from_arrow(spark, pa.Table.from_pylist(rows, arrow_schema(row)), spark_schema(row))
        writer = _writer(frame.coalesce(1)).options(**table_properties(retention_days), replaceWhere=night)
        writer.save(f"{location.rstrip('/')}/{table}")


def forget(spark: SparkSession, location: str, name: str, pseudonym: str) -> list[str]:
    """Put the pseudonym for the name, and give the tables that were rewritten. Their old files are left to VACUUM."""
    path = f"{location.rstrip('/')}/findings"
    try:
        findings = spark.read.format("delta").load(path)
        findings.columns  # noqa: B018  # Spark Connect looks only now
    except AnalysisException as error:
        if any(sign in str(error) for sign in ("DOES_NOT_EXIST", "NOT_FOUND", "MISSING_DELTA")):
            return []
        raise
    renamed = findings.withColumns({column: _renamed(column, name, pseudonym) for column in ("consumer", "owner")})
    # As `finding_id` has it, so that the finding continues under its new name.
    identifier = F.substring(F.sha2(F.concat_ws("\n", "kind", "consumer", "asset"), 256), 1, 16)
    _writer(renamed.withColumn("id", identifier)).save(path)
    return ["findings"]


def _renamed(column: str, name: str, pseudonym: str) -> Column:
    """The name may be all of it, or its end, as in `soda:crawler/ANN`, or its start, as in `BI_SVC/shape/12ab`."""
    quoted = re.sub(r"\W", lambda found: f"\\x{{{ord(found[0]):x}}}", name)
    return F.regexp_replace(column, rf"(?iu)(?<=^|[/:]){quoted}(?=$|/shape/)", pseudonym)


def _writer(rows: DataFrame) -> Any:
    return rows.write.format("delta").mode("overwrite")
