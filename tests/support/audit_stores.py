"""A small company's month of reads, as mining would store it."""

import json
from datetime import date, timedelta

from stores import publish

DAYS = [date(2026, 3, 1) + timedelta(offset) for offset in range(30)]
LAST_DAY = DAYS[-1]
V1, V2, V3 = "prod.views.v1", "prod.views.v2", "prod.views.v3"


def reads(consumer, *path, days=DAYS[-1:], columns=(), hour=2, **given):
    """`path` is the views on the way, then the table."""
    for day in days:
        at = f"{day}T{hour:02}:00"
        for depth, asset in enumerate(path):
            row = {"consumer": consumer, "asset": asset, "via": list(path[:depth]), "first_seen": at, "last_seen": at}
            yield {"shape_id": 1, "statement_id": f"q-{day}"} | row | given
            yield from (row | given | {"column": column, "shape_id": None} for column in columns)


def tagged(tool, account, **labels):
    labels = {"tool": tool} | {f"{tool}.{key}": value for key, value in labels.items()}
    return {"identified_by": "tag", "tool": tool, "account": account, "labels": json.dumps(labels)}


def logged(days, statements=100, **given):
    return [{"day": day, "statements": statements} | given for day in days]


def company(folder):
    anonymous = {"identified_by": "target", "account": "ETL"}
    rows = [
        *reads("FINANCE_SVC", "prod.gold.revenue", days=DAYS, columns=["total", "region"]),
        *reads("ANN", "prod.raw.customers", columns=["id", "email"], role="ANALYST", people=["ann@example.com"]),
        *reads("VIEWER", V1, V2, V3, "prod.raw.orders", columns=["id"]),
        *reads("BOTH_WAYS", V3, "prod.raw.orders"),
        *reads("BOTH_WAYS", "prod.raw.orders", days=DAYS[-2:-1]),
        *reads("STOPPED", "prod.gold.revenue", days=DAYS[:10]),
        *reads("prod.gold.revenue", "prod.raw.orders", days=DAYS, **anonymous),
        *reads("prod.gold.revenue", "prod.gold.revenue", days=DAYS, **anonymous),
        *reads("ETL", "prod.gold.revenue", shape_id=4),
        *reads(V3, "prod.raw.orders", shape_id=2, **anonymous),
        *reads("client:application/sync", "prod.gold.forecast", shape_id=3, identified_by="engine", account="ETL"),
        *reads("metabase:dashboard/5", "prod.gold.revenue", **tagged("metabase", "BI_SVC", dashboard="5")),
        *reads("metabase:dashboard/6", "prod.gold.revenue", **tagged("metabase", "BI_SVC", dashboard="6")),
        *reads("BI_SVC", "prod.gold.revenue", days=DAYS, shape_id=10),
        *reads("BI_SVC", "prod.gold.revenue", shape_id=11),
        *reads("BI_SVC", "prod.gold.revenue", shape_id=-12),
        *reads("datahub:crawler/CATALOG", "prod.raw.orders", client="DataHub", **tagged("datahub", "CATALOG")),
        *reads("test.shop.unique_id.1f", "prod.raw.orders", **tagged("dbt", "DBT")),
    ]
    runs = enumerate(["prod.gold.revenue", V3, "prod.gold.forecast"], 1)
    runs = [*runs, (99, "dev.raw.customers")]
    edges = [("prod.raw.orders", "prod.gold.revenue"), ("prod.gold.revenue", "prod.gold.forecast")]
    edges += [("prod.raw.orders", V3), (V3, V2), (V2, V1)]
    schemas = [{"asset": view, "type": "view", "columns": ["id"]} for view in (V1, V2, V3)]
    schemas += [{"asset": f"{place}.raw.customers", "columns": ["id", "email", "name"]} for place in ("prod", "dev")]
    schemas += [
        {"asset": f"prod.{table}", "columns": ["*"]} for table in ("raw.orders", "gold.revenue", "gold.forecast")
    ]
    return publish(
        folder,
        reads=rows,
        runs=[
            {"at": "2026-03-30T02:00", "account": "ETL", "target": target, "shape_id": shape} for shape, target in runs
        ],
        edges=[{"source": source, "target": target} for source, target in edges],
        schemas=schemas,
        shapes=[{"shape_id": 1, "text": "select id from orders where status = ?"}],
        coverage=logged(DAYS),
    )


def found(audit, kind="undeclared", consumer=None):
    return {(f.consumer, f.asset): f for f in audit.findings if f.kind == kind and consumer in (None, f.consumer)}
