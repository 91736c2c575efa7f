"""Seeded incidents in a small nightly pipeline, each among harmless changes, run on real PostgreSQL and Spark.

Each seed has a schema or a folder of its own, so one log holds a batch. The nights run one after another, and the
log's times are then moved a day apart. `python incidents.py FOLDER SEED...` records a batch on Spark.
"""

import json
import random
import re
import sys
import time
from bisect import bisect_right
from contextlib import suppress
from datetime import datetime, timedelta, timezone
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

NIGHTS, BAD_NIGHT = 6, 4
FIRST = datetime(2026, 3, 9, 2, tzinfo=timezone.utc)
CONTROL = 0
"""The seed of the pipeline in which nothing changes."""
MODELS = {
    "orders": "select id, customer_id, cast(amount as decimal(10,2)) as amount, cast(qty as int) as qty, "
    "upper(note) as note, case when amount > 50 then 'big' else 'small' end as size, {batch} as batch "
    "from {raw_orders} where status = 'paid' and qty <> '0' and placed <= date '{today}'",
    "customers": "select id, lower(country) as country, cast(age as int) as age, substr(email, 1, 5) as handle "
    "from {raw_customers} where kind in ('shop', 'web')",
    "sales": "select o.id, c.country, o.amount * o.qty * 1.2 as gross, o.note, c.age + 1 as next_age "
    "from {orders} o left join {customers} c on c.id = o.customer_id",
    "revenue": "select country, sum(gross) as revenue from {sales} group by country",
}


class Edit(NamedTuple):
    """Text that is replaced in a model. With no `old`, it is DDL, or the run `fails`, `is skipped` or `retries`."""

    model: str
    old: str
    new: str


FAULTS = {
    "expression": [
        Edit("sales", "o.amount * o.qty", "(o.amount + o.qty)"),
        Edit("orders", "cast(amount as", "cast(floor(amount) as"),
        Edit("revenue", "sum(gross)", "max(gross)"),
        Edit("orders", "cast(qty as int)", "cast(length(qty) as int)"),
    ],
    "join": [
        Edit("sales", "left join", "join"),
        Edit("sales", "c.id = o.customer_id", "c.id = o.id"),
        Edit("sales", "c.id = o.customer_id", "c.id >= o.customer_id"),
        Edit("sales", "c.id = o.customer_id", "c.id = o.customer_id and c.age > o.qty * 10"),
    ],
    "literal": [
        Edit("orders", "'paid'", "'pending'"),
        Edit("sales", "* 1.2", "* 1.02"),
        Edit("customers", "('shop', 'web')", "('shop')"),
        Edit("orders", "<> '0'", "<> '1'"),
    ],
    "type": [
        Edit("orders", "decimal(10,2)", "decimal(10,0)"),
        Edit("orders", "decimal(10,2)", "int"),
        Edit("raw_orders", "", "alter table {raw_orders} alter column amount type integer"),
        Edit("raw_orders", "", "alter table {raw_orders} alter column amount type numeric(9,0)"),
    ],
    "source": [Edit("orders", "{raw_orders}", "{old_orders}"), Edit("customers", "{raw_customers}", "{old_customers}")],
    "failed run": [Edit("orders", "", "fails")],
    "missing run": [Edit(model, "", "is skipped") for model in ("orders", "sales", "revenue")],
}
HARMLESS = [
    Edit("orders", "select id,", "select id, status,"),
    Edit("orders", "> 50", "> 75"),
    Edit("orders", "upper(note)", "trim(note)"),
    Edit("orders", "qty as int", "qty as bigint"),
    Edit("orders", "(10,2)", "(14,2)"),
    Edit("orders", "and qty <> '0' and placed <= date '{today}'", "and placed <= date '{today}' and qty <> '0'"),
    Edit("orders", "select ", "-- tidied\nSELECT\n  "),
    Edit("customers", "select id,", "select cast(id as bigint) as id,"),
    Edit("customers", "1, 5", "1, 3"),
    Edit("customers", "age as int", "age as smallint"),
    Edit("customers", "'shop', 'web'", "'web', 'shop'"),
    Edit("customers", "from {raw_customers}", "from (select * from {raw_customers}) as source"),
    Edit("customers", "", "retries"),
    Edit("sales", "c.age + 1", "c.age + 2"),
    Edit("sales", "o.note,", "o.note, o.size,"),
    Edit("sales", "{orders} o left join {customers} c", "{orders} as o left outer join {customers} as c"),
    Edit("revenue", "group by country", "group by 1"),
    Edit("raw_orders", "", "alter table {raw_orders} alter column id type bigint"),
    Edit("raw_orders", "", "alter table {raw_orders} add column channel text"),
    Edit("raw_customers", "", "alter table {raw_customers} alter column email type varchar(40)"),
]
_ADD_A_COLUMN = ("select id, status,", "o.note, o.size,")
_KINDS = {"failed run": {"failed_run"}, "missing run": {"missing_run"}}
_RAW = {
    "orders": "id int, customer_id int, amount numeric(9,2), qty text, status text, note text, placed date",
    "customers": "id int, country text, age text, email text, kind text",
}


class Incident:
    def __init__(self, seed, engine):
        self.seed, self.name, chance = seed, f"case{seed}", random.Random(f"{engine} {seed}")
        self.kind, self.edits = list(FAULTS)[seed % len(FAULTS)], []
        self.styles = {model: chance.choice(["create", "swap", "insert"]) for model in MODELS}
        self.is_extended, self.asked = chance.random() < 0.5, chance.choice(["revenue.revenue"] * 2 + ["revenue"])
        self.last_right = FIRST + timedelta(days=BAD_NIGHT - chance.choice([1, 2, 3]), hours=8)
        if seed == CONTROL:
            return

        def can_run(edit):
            return engine == "postgres" or edit.model in MODELS

        self.fault = chance.choice([edit for edit in FAULTS[self.kind] if can_run(edit)])
        self.edits = [(BAD_NIGHT, self.fault)]
        for edit in chance.sample(HARMLESS, len(HARMLESS)):
            # On the fault's own night and table, nothing would show which of the two a row is about.
            night = chance.choice([n for n in range(2, NIGHTS) if (n, edit.model) != (BAD_NIGHT, self.fault.model)])
            if len(self.edits) < 5 and can_run(edit) and self._goes_with_the_others(edit):
                self.edits.append((night, edit))
        if self.kind in ("type", "source") or any(edit.new in _ADD_A_COLUMN for _, edit in self.edits):
            self.styles |= {e.model: "create" for _, e in self.edits if self.styles.get(e.model) == "insert"}

    def _goes_with_the_others(self, edit):
        others = [other for _, other in self.edits if other.model == edit.model]
        text = MODELS.get(edit.model, "")
        return all(edit.old in text.replace(o.old, o.new) and o.old in text.replace(edit.old, edit.new) for o in others)

    def has(self, night, model, what):
        lasts = what != "retries"
        return any((n == night or (n < night and lasts)) and e == Edit(model, "", what) for n, e in self.edits)

    def query(self, night, model, names):
        text = MODELS[model]
        for edit in (edit for since, edit in self.edits if since <= night and edit.model == model and edit.old):
            text = text.replace(edit.old, edit.new, 1)
        return text.format(**names, batch=700 + night, today=_day(night))

    def names(self, spelt):
        return {name: spelt(name) for name in (*MODELS, *(f"{age}_{raw}" for age in ("raw", "old") for raw in _RAW))}

    def is_found_by(self, cause):
        """Whether a row of `root-cause` is the fault: its table, its night and its kind."""
        kinds = _KINDS.get(self.kind, {"logic", "source", "schema"})
        is_there = re.split("[./]", cause["asset"])[-2:] == [self.name, self.fault.model]
        return is_there and cause["at"].date() == _day(BAD_NIGHT) and cause["kind"] in kinds


def _day(night):
    return FIRST.date() + timedelta(night)


def _orders(night, *, is_spoilt=False):
    chance = random.Random(night)
    rows = [
        (
            night * 30 + number,
            chance.randrange(14),
            Decimal(chance.randrange(100, 9000)) / 100,
            str(chance.randrange(4)),
            chance.choice(["paid", "paid", "pending"]),
            " a note",
            _day(night),
        )
        for number in range(30)
    ]
    return rows + [(-1, 1, Decimal(1), "n/a", "paid", "", _day(night))] * is_spoilt


def _customers(count=12, age="3{}"):
    return [(n, "NL DE FR".split()[n % 3], age.format(n % 9), f"c{n}", ["shop", "web"][n % 2]) for n in range(count)]


class Nights:
    """When each night really began, by which a log's times are moved."""

    def __init__(self):
        self._starts = []

    def __iter__(self):
        for night in range(NIGHTS + 1):  # the last is the morning after
            time.sleep(0.01)
            self._starts.append(datetime.now(timezone.utc))
            time.sleep(0.01)
            yield night

    def moved(self, at):
        night = max(0, bisect_right(self._starts, at) - 1)
        return FIRST + timedelta(min(night, NIGHTS - 1), hours=7 * (night == NIGHTS)) + (at - self._starts[night])


def on_postgres(server, seeds, log):
    """Write the log of some incidents, and return each seed's revenue before the fault and at the end."""
    import psycopg

    incidents, nights, results = [Incident(seed, "postgres") for seed in (CONTROL, *seeds)], Nights(), {}
    for night in nights:
        for incident in incidents:
            names = incident.names(lambda name, schema=incident.name: f"{schema}.{name}")
            with server.connect() as connection:
                if night < NIGHTS:
                    _load(psycopg.ClientCursor(connection), incident, night, names)
                    for model in MODELS:
                        _build(connection, incident, night, model, names)
                if night in (BAD_NIGHT - 1, NIGHTS):
                    rows = connection.execute(f"select country, revenue from {names['revenue']}").fetchall()
                    results.setdefault(incident.seed, []).append(dict(rows))

    def moved(found):
        return f"{nights.moved(datetime.fromisoformat(found[0] + '+00:00')):%Y-%m-%d %H:%M:%S.%f}"[:-3]

    log.write_text(re.sub(r"(?m)^\d{4}-\d\d-\d\d [\d:.]+(?= UTC)", moved, server.log.read_text()))
    return results


def _load(cursor, incident, night, names):
    def insert(table, rows):
        marks = f"({', '.join(['%s'] * len(rows[0]))})"
        cursor.execute(f"insert into {names[table]} values {', '.join([marks] * len(rows))}", sum(rows, ()))

    if not night:
        cursor.execute(f"create schema {incident.name}")
        for table, rows in _first_rows().items():
            cursor.execute(f"create table {names[table]} ({_RAW[table[4:]]})")
            insert(table, rows)
        return
    for edit in (edit for since, edit in incident.edits if since == night and edit.model not in MODELS):
        cursor.execute(edit.new.format(**names))
    insert("raw_orders", _orders(night, is_spoilt=incident.has(night, "orders", "fails")))


def _first_rows():
    orders = {"raw_orders": _orders(0), "old_orders": _orders(0)}
    return orders | {"raw_customers": _customers(), "old_customers": _customers(7)}


def _build(connection, incident, night, model, names):
    import psycopg

    table, query, style = names[model], incident.query(night, model, names), incident.styles[model]
    statements = [f"drop table if exists {table}", f"create table {table} as {query}"]
    if style == "insert" and night:
        statements = [f"truncate {table}", f"insert into {table} {query}"]
    elif style == "swap":
        comment = f'/* {{"app": "dbt", "node_id": "model.{incident.name}.{model}"}} */ '
        statements = [
            f"{comment}create table {table}__dbt_tmp as (\n{query}\n)",
            f"{comment}alter table if exists {table} rename to {model}__dbt_backup",
            f"{comment}alter table {table}__dbt_tmp rename to {model}",
            f"{comment}drop table if exists {table}__dbt_backup",
        ]
    spoil = f"update {names['raw_customers']} set age = 'x' || age"
    tries = [[spoil, *statements]] * incident.has(night, model, "retries") + [statements]
    for each in () if incident.has(night, model, "is skipped") else tries:
        with suppress(psycopg.DataError), connection.transaction():
            for statement in each:
                connection.execute(statement)


def on_spark(folder, seeds):
    """Write the event logs of some incidents to `logs`, and each seed's revenue to `results.json`."""
    from pyspark.sql import SparkSession

    incidents, nights, results = [Incident(seed, "spark") for seed in (CONTROL, *seeds)], Nights(), {}
    (logs := folder / "logs").mkdir(parents=True)
    settings = {
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": logs.as_uri(),
        "spark.eventLog.compress": "false",
        "spark.eventLog.rolling.enabled": "false",
        "spark.sql.shuffle.partitions": "1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.log.level": "OFF",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    for night in nights:
        name = "nightly" if night < NIGHTS else "report"
        with SparkSession.builder.master("local[1]").appName(name).config(map=settings).getOrCreate() as spark:
            for incident in incidents:
                home = folder / "lake" / incident.name
                if night == NIGHTS:
                    spark.read.schema("country string").parquet(str(home / "revenue")).collect()
                elif incident.seed != CONTROL or night in (BAD_NIGHT - 1, NIGHTS - 1):
                    _run_on_spark(spark, incident, night, home)
                if night in (BAD_NIGHT - 1, NIGHTS):
                    rows = pq.read_table(home / "revenue").to_pylist()
                    results.setdefault(incident.seed, []).append({r["country"]: float(r["revenue"]) for r in rows})

    def moved(found):
        at = nights.moved(datetime.fromtimestamp(int(found[2]) / 1000, timezone.utc))
        return f"{found[1]}{round(at.timestamp() * 1000)}"

    for log in (log for log in logs.iterdir() if not log.name.startswith(".")):
        log.write_text(re.sub(r'("(?:time|Timestamp|\w+ Time)":)(\d{13})\b', moved, log.read_text()))
        log.with_name(f".{log.name}.crc").unlink(missing_ok=True)
    (folder / "results.json").write_text(json.dumps(results))


def _run_on_spark(spark, incident, night, home):
    from pyspark.errors import PySparkException

    def land(table, rows):
        kinds = {"int": pa.int32(), "numeric(9,2)": pa.decimal128(9, 2), "text": pa.string(), "date": pa.date32()}
        schema = pa.schema((name, kinds[kind]) for name, kind in map(str.split, _RAW[table[4:]].split(", ")))
        (home / table).mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(list(zip(*rows, strict=True)), schema=schema), home / table / "rows.parquet")

    orders = [row for n in range(night + 1) for row in _orders(n, is_spoilt=incident.has(n, "orders", "fails"))]
    for table, rows in (_first_rows() | {"raw_orders": orders}).items():
        land(table, rows)
    spark.conf.set("spark.sql.ui.explainMode", "extended" if incident.is_extended else "formatted")
    names = incident.names(lambda name: f"parquet.`{home / name}`")
    for model in (model for model in MODELS if not incident.has(night, model, "is skipped")):
        for age in ["x{}"] * incident.has(night, model, "retries") + ["3{}"]:
            land("raw_customers", _customers(age=age))
            with suppress(PySparkException):  # a failed overwrite leaves no files, so the next job fails too
                spark.sql(incident.query(night, model, names)).write.mode("overwrite").parquet(str(home / model))


def misses(lineage, engine, seeds, folder):
    """For each incident whose fault is not ranked first, what is."""
    found = {}
    for incident in (Incident(seed, engine) for seed in seeds):
        home = f"{incident.name}." if engine == "postgres" else f"file:{folder}/lake/{incident.name}/"
        first = lineage.root_cause(home + incident.asked, incident.last_right).to_dict("records")[:1]
        if not (first and incident.is_found_by(first[0])):
            found[incident.seed] = incident.fault, [(row["asset"], row["change"], row["score"]) for row in first]
    return found


if __name__ == "__main__":
    on_spark(Path(sys.argv[1]).resolve(), list(map(int, sys.argv[2:])))
