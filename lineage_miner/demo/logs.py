"""The company's workloads, written out as its systems would log them."""

from __future__ import annotations

import csv
import json
import random
from collections.abc import Iterable, Iterator
from datetime import date, datetime, time, timedelta
from importlib.resources import files
from pathlib import Path
from typing import Any

import yaml

from lineage_miner.config import Config, Input, Source
from lineage_miner.demo.other_systems import event_log, postgres_log, run_events
from lineage_miner.errors import ConfigError
from lineage_miner.naming.rules import AliasRule, AssetRules

_FIRST_DAY = date(2026, 3, 2)
_DAYS = 42
_ASSETS = AssetRules(aliases=(AliasRule("s3://example-lake/*", "prod.raw.*"),))


def write_demo(folder: Path) -> Config:
    """Write the logs, a catalog export and the declarations, and give the settings that mine them."""
    company = yaml.safe_load(files(__package__).joinpath("company.yaml").read_text())
    logs, catalog = folder / "logs", folder / "columns.csv"
    try:
        for system in ("postgres", "spark", "openlineage"):
            (logs / system).mkdir(parents=True, exist_ok=True)
        for day in (_FIRST_DAY + timedelta(days) for days in range(_DAYS)):
            (logs / f"postgres/postgresql-{day}.log").write_text(postgres_log(day))
            (logs / f"spark/app-{day:%Y%m%d}003000-0001").write_text(event_log(day))
            if day not in company["days_not_exported"]:
                queries = list(_queries(company["workloads"], day))
                _write_csv(logs / f"query_history_{day}.csv", queries)
                (logs / f"openlineage/dbt-{day}.jsonl").write_text(_events(company["workloads"], day, queries))
        for name in ("declarations.yaml", "assets.yaml", "rules.yaml"):
            (folder / name).write_text(files(__package__).joinpath(name).read_text())
        _write_csv(catalog, _columns(company["tables"]))
    except OSError as error:
        raise ConfigError(f"{folder} cannot hold the demo: {error.strerror}. Name another folder.") from None
    sources = (Source(str(logs)), Source(str(folder / "assets.yaml")))
    return Config(str(folder / "store"), sources, (Input(str(catalog), dialect="snowflake"),), assets=_ASSETS)


def _write_csv(file: Path, rows: Iterable[dict[str, Any]]) -> None:
    listed = list(rows)
    with file.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, list(listed[0]))
        writer.writeheader()
        writer.writerows(listed)


def _columns(tables: dict[str, list[str]]) -> Iterator[dict[str, Any]]:
    for name, columns in tables.items():
        schema, table = name.split(".")
        for position, column in enumerate(columns, 1):
            place = {"TABLE_CATALOG": "PROD", "TABLE_SCHEMA": schema, "TABLE_NAME": table}
            yield place | {"COLUMN_NAME": column, "ORDINAL_POSITION": position}


def _runs_on(workload: dict[str, Any], day: date) -> bool:
    is_due = day.weekday() in workload.get("weekdays", range(7)) and day.day in workload.get("days", range(32))
    return is_due and bool(workload.get("from", day) <= day <= workload.get("until", day))


def _events(workloads: list[dict[str, Any]], day: date, queries: list[dict[str, Any]]) -> str:
    [commit] = (workload["commit"] for workload in workloads if "commit" in workload and _runs_on(workload, day))
    query = next(query for query in queries if "table prod.silver.orders__dbt_tmp as" in query["QUERY_TEXT"])
    return run_events(datetime.fromisoformat(query["START_TIME"][:19]), commit, query["ROWS_INSERTED"])


def _queries(workloads: list[dict[str, Any]], day: date) -> Iterator[dict[str, Any]]:
    chance = random.Random(day.toordinal())
    for number, workload in enumerate(workloads):
        for hour in workload["hours"] if _runs_on(workload, day) else ():
            session = f"{day:%y%m%d}{hour:02}{number:02}"
            for step, statement in enumerate(workload["statements"]):
                fails = isinstance(statement, dict)
                text = (statement["fails"] if fails else statement).strip().format(day=day, n=chance.randrange(7, 900))
                if model := workload.get("dbt_model"):
                    text += f"\n/* {json.dumps({'app': 'dbt', 'node_id': f'model.teashop.{model}'})} */"
                yield {
                    "QUERY_ID": f"{session}-{step}",
                    "QUERY_TEXT": f"{text}\n{workload.get('comment', '')}".strip(),
                    "DATABASE_NAME": "PROD",
                    "SCHEMA_NAME": "SILVER" if step and workload["statements"][0] == "use schema silver" else "PUBLIC",
                    "SESSION_ID": session,
                    "USER_NAME": workload["account"],
                    "QUERY_TAG": json.dumps(workload["tag"]) if "tag" in workload else "",
                    "EXECUTION_STATUS": "FAIL" if fails else "SUCCESS",
                    "ROWS_INSERTED": workload["rows"] + day.toordinal() % 41 * 9
                    if "rows" in workload and not step
                    else "",
                    "START_TIME": f"{datetime.combine(day, time(hour, number, 3 * step))}.000 +0000",
                }
