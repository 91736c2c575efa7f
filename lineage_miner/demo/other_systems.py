"""The other logs: PostgreSQL exports the reviews, a Spark job tidies them, and dbt reports its runs."""

from __future__ import annotations

import json
from datetime import date, datetime, time, timedelta, timezone
from uuid import NAMESPACE_URL, uuid5

_EXPORT = "/mnt/exports/reviews/{day}.csv"
_LEAST_ORDERS = 40_000
_PLAN = """== Physical Plan ==
Execute InsertIntoHadoopFsRelationCommand (5)
+- WriteFiles (4)
   +- * Project (3)
      +- * Filter (2)
         +- Scan csv  (1)


(1) Scan csv 
Output [3]: [sku#0, stars#1, verified#2]
Batched: false
Location: InMemoryFileIndex [file:{export}]
ReadSchema: struct<sku:string,stars:int,verified:boolean>

(2) Filter [codegen id : 1]
Input [3]: [sku#0, stars#1, verified#2]
Condition : (isnotnull(verified#2) AND verified#2)

(3) Project [codegen id : 1]
Output [2]: [upper(sku#0) AS sku#6, (cast(stars#1 as double) / 5.0) AS score#7]
Input [3]: [sku#0, stars#1, verified#2]

(4) WriteFiles
Input [2]: [sku#6, score#7]

(5) Execute InsertIntoHadoopFsRelationCommand
Input: []
Arguments: s3a://example-lake/ratings, false, Parquet, [path=s3a://example-lake/ratings], Append, [sku, score]

"""  # noqa: W291 (as Spark prints it)


def postgres_log(day: date) -> str:
    query = f"select sku, stars, verified from reviews where written_at::date = '{day}'"
    statement = f"copy ({query}) to '{_EXPORT.format(day=day)}' with (format csv, header)"
    return f"{day} 00:10:00.000 UTC [{4000 + day.day}] exporter@webshop LOG:  statement: {statement}\n"


def event_log(day: date) -> str:
    at = int(datetime.combine(day, time(0, 30), timezone.utc).timestamp() * 1000)
    application = {"App Name": f"tidy-reviews {day}", "App ID": f"app-{day:%Y%m%d}003000-0001", "User": "spark"}
    execution = {"executionId": 0, "time": at}
    plan = {
        "physicalPlanDescription": _PLAN.format(export=_EXPORT.format(day=day)),
        "sparkPlanInfo": {"simpleString": "Execute InsertIntoHadoopFsRelationCommand"},
    }
    events = [
        {"Event": "SparkListenerApplicationStart", **application, "Timestamp": at},
        {"Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionStart", **execution, **plan},
        {"Event": "org.apache.spark.sql.execution.ui.SparkListenerSQLExecutionEnd", **execution, "errorMessage": ""},
    ]
    return "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in events)


def run_events(start: datetime, commit: str, rows: int) -> str:
    """dbt builds silver.orders, and then tests it."""

    def dataset(name: str, **more: object) -> dict[str, object]:
        return {"namespace": "snowflake://teashop-main", "name": f"PROD.{name}", **more}

    def events(node: str, at: datetime, **datasets: object) -> list[dict[str, object]]:
        code = {"type": "git", "repoUrl": "https://git.example.com/teashop/dbt", "version": commit}
        job = {
            "namespace": "dbt",
            "name": node,
            "facets": {"dbt_node": {"unique_id": node}, "sourceCodeLocation": code},
        }
        run = {"run": {"runId": str(uuid5(NAMESPACE_URL, f"{node}/{at}"))}, "job": job, "producer": "dbt", **datasets}
        ends = (("START", at - timedelta(seconds=1)), ("COMPLETE", at + timedelta(seconds=10)))
        return [{"eventType": kind, "eventTime": f"{time_.isoformat()}Z", **run} for kind, time_ in ends]

    results = [
        {"assertion": "unique", "column": "order_id", "success": True},
        {"assertion": "enough_rows", "success": rows >= _LEAST_ORDERS},
    ]
    inputs, tested = (
        [dataset("BRONZE.ORDERS"), dataset("RATES.DAILY")],
        {"dataQualityAssertions": {"assertions": results}},
    )
    built = events("model.teashop.orders", start, inputs=inputs, outputs=[dataset("SILVER.ORDERS")])
    test = events(
        "test.teashop.orders", start + timedelta(minutes=1), inputs=[dataset("SILVER.ORDERS", inputFacets=tested)]
    )
    return "".join(json.dumps(event) + "\n" for event in built + test)
