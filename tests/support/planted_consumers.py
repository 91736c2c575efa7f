"""A month of Snowflake logs with 200 planted consumers, declarations for some, and the findings that must follow.

What must be found is worked out here, from the plan, with none of the product's code.
"""

import csv
import json
import random
import uuid
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date, datetime, time, timedelta

import yaml

DAYS = [date(2026, 3, 1) + timedelta(offset) for offset in range(32)]
TABLES = [f"prod.raw.t{number:02}" for number in range(24)]
MOVED, MOVED_ON = "prod.views.moved", DAYS[15]
VIEWS = {
    "prod.views.near": [TABLES[0]],
    "prod.views.middle": ["prod.views.near"],
    "prod.views.far": ["prod.views.middle"],
    "prod.views.joined": ["prod.views.middle", TABLES[1]],
    MOVED: [TABLES[2]],  # and from MOVED_ON, TABLES[3]
    "prod.views.over_moved": [MOVED],
}
SHARED = ["TABLEAU_SVC", "METABASE_SVC", "MODE_SVC", "HEX_SVC", "AIRFLOW_SVC", "WEB_SVC", "DBT_SVC", "LOOKER_SVC"]
KINDS = {"account": 45, "dbt": 40, "writer": 30, "looker": 20, "crawler": 5}
KINDS |= dict.fromkeys(("tableau", "metabase", "mode", "hex", "airflow", "sqlcommenter"), 10)


@dataclass
class Planted:
    kind: str
    name: str
    account: str
    reads: str
    days: list
    hour: int
    is_declared: bool
    strays_to: str | None
    """A table that it reads besides, and never declares."""
    key: str
    """Its id in its tool."""


@dataclass
class Month:
    consumers: list
    undeclared: set = field(default_factory=set)
    """Pairs of a consumer and a table."""
    unattributed: set = field(default_factory=set)
    """Pairs of a statement's alias, which no other has, and a table."""


def tables_under(asset, day):
    parents = [TABLES[3]] if asset == MOVED and day >= MOVED_ON else VIEWS.get(asset)
    return {table for parent in parents for table in tables_under(parent, day)} if parents else {asset}


def plant(chance, kind, number):
    key = str(uuid.UUID(int=chance.getrandbits(128))) if kind in ("tableau", "hex") else f"{number:012}"
    key = {"metabase": str(number), "airflow": f"dag{number}", "sqlcommenter": f"app{number}"}.get(kind, key)
    name, account = {
        "account": (f"USER_{number}", f"USER_{number}"),
        "dbt": (f"model.shop.m{number}", "DBT_SVC"),
        "writer": (f"prod.mart.w{number}", f"ETL_{number}"),
        "looker": (f"look{number}", "LOOKER_SVC"),
        "crawler": (f"crawler{number}", f"OPENMETADATA_{number}"),
        "tableau": (f"tableau:dashboard/{key}", "TABLEAU_SVC"),
        "metabase": (f"metabase:dashboard/{key}", "METABASE_SVC"),
        "mode": (f"mode:report/{key}", "MODE_SVC"),
        "hex": (f"hex:project/{key}", "HEX_SVC"),
        "airflow": (f"airflow:task/{key}.load", "AIRFLOW_SVC"),
        "sqlcommenter": (f"sqlcommenter:application/{key}", "WEB_SVC"),
    }[kind]
    weekly, monthly, ad_hoc = DAYS[chance.randrange(7) :: 7], [DAYS[0], DAYS[31]], sorted(chance.sample(DAYS, 2))
    days = (
        weekly if kind in ("looker", "crawler") else chance.choice([DAYS, weekly, weekly, monthly, DAYS[30:31], ad_hoc])
    )
    reads = chance.choice(list(VIEWS)) if chance.random() < 0.4 else chance.choice(TABLES)
    is_declared = kind not in ("looker", "crawler") and chance.random() < (0.9 if kind == "dbt" else 0.5)
    # Going round a declared view, or to a table that the declaration does not name.
    stray = min(tables_under(reads, DAYS[0])) if reads in VIEWS else chance.choice([t for t in TABLES if t != reads])
    strays_to = stray if is_declared and chance.random() < 0.2 else None
    return Planted(kind, name, account, reads, days, chance.randrange(1, 24), is_declared, strays_to, key)


def signed(consumer, query, chance):
    """The statement and its QUERY_TAG as the tool would send them, with ids that change from run to run."""
    run, key, kind = uuid.UUID(int=chance.getrandbits(128)), consumer.key, consumer.kind
    email = f"viewer{chance.randrange(9)}@example.com"
    if kind == "dbt":
        model = f"prod.dbt.{consumer.name.rpartition('.')[2]}"
        note = json.dumps({"app": "dbt", "dbt_version": "1.10.2", "target_name": "prod", "node_id": consumer.name})
        return f"create or replace transient table {model} as ({query})\n/* {note} */;", ""
    tags = {
        "tableau": {"tableau-query-origins": {"user-luid": str(run), "dashboard-luid": key}},
        "airflow": {"dag_id": key, "task_id": "load", "run_id": str(run)},
    }
    mode = {"email": email, "url": f"https://modeanalytics.com/shop/reports/{key}/runs/{run.hex[:12]}/queries/1"}
    hex_ = {"context": "SCHEDULED_RUN", "project_id": key, "trace_id": run.hex, "user_email": email}
    text = {
        "writer": f"insert into {consumer.name} (id, amount) {query}",
        "looker": f"""{query}\n-- Looker Query Context '{{"user_id":6,"history_slug":"{run.hex}"}}'""",
        "crawler": f'/* {{"app": "OpenMetadata", "version": "1.5"}} */ {query}',
        "metabase": f'-- /* partner: "metabase", {{"dashboard_id":{key}}} */ Metabase:: userID: 1\n{query}',
        "mode": f"{query}\n-- {json.dumps(mode)}",
        "hex": f"{query}\n-- Hex query metadata: {json.dumps(hex_)}",
        "sqlcommenter": f"{query} /*application='{key}',traceparent='00-{run.hex}-01'*/",
    }
    return text.get(kind, query), json.dumps(tags[kind]) if kind in tags else ""


def view_definition(view, parents):
    joined = f" join {parents[1]} b on b.id = a.id" if len(parents) > 1 else ""
    return f"create or replace view {view} as select a.id, a.amount from {parents[0]} a{joined}"


def statements(month, chance):
    """Day, hour, account, text and tag. What each read obliges the audit to find is noted on the way."""
    for view, parents in VIEWS.items():
        yield DAYS[0], 0, "ADMIN", view_definition(view, parents), ""
    yield MOVED_ON, 0, "ADMIN", view_definition(MOVED, [TABLES[3]]), ""
    for each in month.consumers:
        for day in each.days:
            for asset in TABLES[::4] if each.kind == "crawler" else [each.reads]:
                alias = each.name if each.kind == "looker" else "a"
                also = f" and {alias}.id in (select id from {each.strays_to})" if each.strays_to else ""
                query = (
                    f"select {alias}.id, {alias}.amount from {asset} {alias} where {alias}.id > {chance.randrange(99)}"
                )
                yield day, each.hour, each.account, *signed(each, query + also, chance)
            tables = {each.strays_to} - {None} if each.is_declared else tables_under(each.reads, day)
            if each.kind != "crawler":
                findings = month.unattributed if each.kind == "looker" else month.undeclared
                findings |= {(each.name, table) for table in tables}


def write_logs(folder, month, chance):
    by_day = defaultdict(list)
    for number, (day, hour, account, text, tag) in enumerate(statements(month, chance)):
        at = datetime.combine(day, time(hour)) + timedelta(seconds=len(by_day[day]))
        by_day[day].append([f"q{number}", text, f"{at}.000 +0000", number, account, tag, "PROD", "PUBLIC", "SUCCESS"])
    folder.mkdir()
    header = "QUERY_ID QUERY_TEXT START_TIME SESSION_ID USER_NAME QUERY_TAG DATABASE_NAME SCHEMA_NAME EXECUTION_STATUS"
    for week in range(0, len(DAYS), 8):
        with (folder / f"query_history_{DAYS[week]}.csv").open("w", newline="") as file:
            csv.writer(file).writerows([header.split(), *(row for day in DAYS[week : week + 8] for row in by_day[day])])


def manifest(declared):
    """Every other model stands on an ephemeral one. Some dashboards are exposures, known only by their addresses."""
    sources, nodes, exposures = {}, {}, {}
    urls = {
        "metabase": "https://metabase.example.com/dashboard/{}-sales",
        "mode": "https://app.mode.com/shop/reports/{}",
        "hex": "https://app.hex.tech/shop/app/{}/latest",
    }
    for number, each in enumerate(each for each in declared if each.kind in ("dbt", *urls)):
        _, schema, table = each.reads.split(".")
        parent = f"source.shop.{schema}.{table}"
        sources[parent] = {"resource_type": "source", "database": "PROD", "schema": schema, "name": table.upper()}
        model = {"resource_type": "model", "database": "PROD", "schema": "dbt", "depends_on": {"nodes": [parent]}}
        if each.kind in urls:
            exposure = {"resource_type": "exposure", "url": urls[each.kind].format(each.key)}
            exposures[f"exposure.shop.e{number}"] = exposure | {"depends_on": {"nodes": [parent]}}
            continue
        if number % 2:
            nodes[f"{each.name}_base"] = model | {"name": f"base{number}", "config": {"materialized": "ephemeral"}}
            model |= {"depends_on": {"nodes": [f"{each.name}_base"]}}
        nodes[each.name] = model | {"name": each.name.rpartition(".")[2]}
    metadata = {"dbt_schema_version": "https://schemas.getdbt.com/dbt/manifest/v12.json"}
    return {"metadata": metadata, "nodes": nodes, "sources": sources, "exposures": exposures}


def declarations(declared):
    def match(each):
        by_label = {"tableau": "tableau.dashboard", "airflow": "airflow.dag"}
        if each.kind in by_label:
            return {"labels": {by_label[each.kind]: each.key}}
        return {"consumer": each.name} if each.kind == "sqlcommenter" else {"account": each.account.lower()}

    consumers = [
        {"name": f"workload-{number}", "owner": "team@example.com", "match": match(each), "reads": [each.reads]}
        for number, each in enumerate(declared)
        if each.kind not in ("dbt", "metabase", "mode", "hex")
    ]
    blanket = {"name": "all-of-bi", "match": {"account": SHARED}, "reads": ["prod.*"]}  # which must cover nothing
    return {"include": ["manifest.json"], "shared_accounts": SHARED, "consumers": [*consumers, blanket]}


def write_month(folder, seed=1):
    """Writes logs/, declarations.yaml and manifest.json."""
    chance = random.Random(seed)
    kinds = [kind for kind, count in KINDS.items() for _ in range(count)]
    month = Month([plant(chance, kind, number) for number, kind in enumerate(kinds, 1)])
    write_logs(folder / "logs", month, chance)
    declared = [each for each in month.consumers if each.is_declared]
    (folder / "manifest.json").write_text(json.dumps(manifest(declared)))
    (folder / "declarations.yaml").write_text(yaml.safe_dump(declarations(declared)))
    return month
