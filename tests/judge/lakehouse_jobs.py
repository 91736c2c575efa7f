"""A shop's medallion lakehouse, on Delta or on Iceberg: its tables, and the steps of its nine applications.

Beside each step is what it reads and writes, and the columns whose values it carries. These are model-labelled, from
the code alone. Spark 4.1 runs this file too, so it imports nothing of lineage-miner.
"""

import json
import re
from collections.abc import Callable
from datetime import date
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from pyspark.sql import Column, SparkSession, Window
from pyspark.sql import functions as F


class Night(NamedTuple):
    spark: SparkSession
    format: str
    root: Path
    day: date

    def replace(self, frame, table):
        if self.format == "delta":
            frame.write.format("delta").mode("overwrite").option("overwriteSchema", "true").saveAsTable(table)
        else:
            frame.writeTo(table).using("iceberg").createOrReplace()

    def append(self, frame, table):
        if self.format == "delta":
            frame.write.format("delta").mode("append").saveAsTable(table)
        else:
            frame.writeTo(table).append()

    def stream(self, writer, name):
        return writer.option("checkpointLocation", f"{self.root}/checkpoints/{name}").trigger(availableNow=True)

    @property
    def path_format(self):
        """Spark cannot create an Iceberg table at a bare path, so those teams keep Parquet there."""
        return "delta" if self.format == "delta" else "parquet"


class Step(NamedTuple):
    application: str
    run: Callable
    reads: list[str]
    writes: str | None
    flows: dict[str, str]
    """Each written column, with the columns whose values reach it."""


STEPS = []


def step(application, reads="", writes=None, flows=None):
    return lambda run: STEPS.append(Step(application, run, reads.split(), writes, flows or {}))


def copied(source, columns):
    return {column: f"{source}.{column}" for column in columns.split()}


def numbered(stem, count, kind=""):
    return [f"{stem}_{number:02} {kind}".strip() for number in range(1, count + 1)]


ATTRIBUTES = " ".join(numbered("attr", 18))
SHIPPING = "struct<country: string, zip: string, city: string>"
RAW_ORDER = (
    "order_id bigint, customer_id bigint, store_id bigint, status string, currency string, amount double, "
    f"discount double, shipping {SHIPPING}, items array<struct<sku: string, quantity: int, note: string>>, "
    f"{', '.join(numbered('attr', 18, 'string'))}, coupon string, contact_email string"
)
RAW_CLICK = "session_id string, customer_id bigint, page string, seconds int, agent string"

TABLES = {
    "bronze.orders": f"({RAW_ORDER}, loaded_on date) using FORMAT partitioned by (loaded_on)",
    "bronze.clicks": f"({RAW_CLICK}) using FORMAT",
    "silver.orders": (
        "(order_id bigint, customer_id bigint, store_id bigint, status string, amount_eur double, "
        f"shipping {SHIPPING}, {', '.join(numbered('attr', 18, 'string'))}, contact_email string, ordered_on date) "
        "using FORMAT"
    ),
    "silver.order_items": (
        "(order_id bigint, sku string, category string, quantity int, volume double, ordered_on date) "
        "using FORMAT partitioned by (ordered_on)"
    ),
    "silver.customers": (
        "(customer_id bigint, name string, email string, phone string, segment string, digest string, "
        "valid_from date, valid_to date, is_current boolean, steward_note string) using FORMAT MERGE_ON_READ"
    ),
    "silver.sessions": (
        "(session_id string, customer_id bigint, pages bigint, seconds bigint, referrer string) using FORMAT"
    ),
    "gold.category_sales": "(category string, units bigint, volume double) using FORMAT",
}
"""What the applications fill. Those that they replace whole are not made beforehand."""

REFERENCE = {
    "ref.products": (
        "concat('sku', id) sku, concat('Product ', id) title, concat('c', id % 2) category, id % 2 supplier_id, "
        "named_struct('height', id + 1d, 'width', 2d, 'unit', 'cm') size, id * 3d list_price, id * 2d unit_cost, "
        "concat('old', id) legacy_code, id = 3 is_retired"
    ),
    "ref.suppliers": "id supplier_id, concat('Supplier ', id) name, id + 1 rating, concat('f', id) fax, 'DE' country",
    "ref.fx_rates": "array('EUR', 'USD', 'GBP', 'CHF')[id] currency, 1 + id / 10 rate, 'bank' quoted_by, id spread",
    "ref.stores": (
        f"id store_id, concat('Store ', id) store_name, {', '.join(f'id {name}' for name in numbered('kpi', 26))}, "
        "concat('r', id % 2) region, concat('m', id) manager_email, id * 100 floor_area, "
        "named_struct('street', 'Main', 'geo', named_struct('lat', id * 1d, 'lon', id * 2d)) address"
    ),
    "ref.erasure_requests": "id + 5 customer_id, 'web' channel, date '2025-01-01' asked_on",
    "ref.targets": "concat('r', id) region, id * 1000d target, 'cfo' approved_by, 2026 fiscal_year",
    "ref.holidays": "date_add(date '2026-01-01', int(id)) day, concat('h', id) title, 'DE' country",
    "ref.legacy_regions": "id region_id, concat('r', id) code, 'x' remark",
    "sandbox.orders_backup": "id order_id, id * 2d amount",
    "sandbox.price_test": "concat('sku', id) sku, id * 4d price, 'b' variant",
}
"""Loaded once. Nobody uses the last three."""

VIEWS = {
    "silver.paid_orders": (
        "select order_id, customer_id, store_id, amount_eur, shipping.country country, ordered_on "
        "from silver.orders where status = 'paid'",
        copied("silver.orders", "order_id customer_id store_id amount_eur ordered_on")
        | {"country": "silver.orders.shipping"},
    ),
    "ref.store_directory": (
        "select store_id, store_name, region, manager_email from ref.stores",
        copied("ref.stores", "store_id store_name region manager_email"),
    ),
    "gold.regional_revenue": (
        "select s.region, sum(o.amount_eur) revenue from silver.paid_orders o "
        "join ref.store_directory s using (store_id) group by s.region",
        {"region": "ref.store_directory.region", "revenue": "silver.paid_orders.amount_eur"},
    ),
    "gold.days_off": ("select day, title from ref.holidays", copied("ref.holidays", "day title")),
}
"""Nobody reads the last."""


def set_up(night):
    spark, options = night.spark, "tblproperties ('write.merge.mode' = 'merge-on-read')" * (night.format == "iceberg")
    for schema in "bronze", "silver", "gold", "ref", "sandbox":
        spark.sql(f"create schema {schema}")
    for table, definition in TABLES.items():
        spark.sql(
            f"create table {table} {definition.replace('FORMAT', night.format).replace('MERGE_ON_READ', options)}"
        )
    for table, columns in REFERENCE.items():
        spark.sql(f"create table {table} using {night.format} as select {columns} from range(4)")
    for view, (query, _) in VIEWS.items():
        spark.sql(f"create view {view} as {query}")


def land_files(root, day):
    """What the shop's other systems deliver for one day. Some orders and customers come again, changed."""
    turn = day.toordinal() % 1000
    orders = [
        {
            "order_id": turn * 6 + n,
            "customer_id": n % 6,
            "store_id": n % 4,
            "status": "open" if n == 7 else "paid",
            "currency": ("EUR", "USD")[n % 2],
            "amount": -1.0 if n == 3 else 10.0 * n + 5,
            "discount": 1.0,
            "shipping": {"country": ("DE", "FR")[n % 2], "zip": f"1{n}", "city": f"city{n}"},
            "items": [{"sku": f"sku{(n + k) % 4}", "quantity": k + 1, "note": "gift"} for k in range(2)],
            **dict.fromkeys(ATTRIBUTES.split(), f"a{n}"),
            "coupon": f"save{n}",
            "contact_email": f"buyer{n}@example.com",
        }
        for n in range(8)
    ]
    clicks = [
        {"session_id": f"s{turn + n % 2}", "customer_id": n % 2, "page": f"/p{n}", "seconds": n, "agent": "web"}
        for n in range(6)
    ]
    customers = ["customer_id,name,email,phone,segment,fax,newsletter"]
    customers += [f"{n},Buyer {n},B{n}@example.com,+49 {n}-{turn * (n < 2)},g{n % 2},0,yes" for n in range(6)]
    for name, lines in {
        f"orders/dt={day}/part-0.json": map(json.dumps, orders),
        f"clicks/part-{turn}.json": map(json.dumps, clicks),
        f"customers/dt={day}/part-0.csv": customers,
    }.items():
        (file := root / "landing" / name).parent.mkdir(parents=True, exist_ok=True)
        file.write_text("\n".join(lines))


ORDER_COLUMNS = f"order_id customer_id store_id status currency amount discount shipping items {ATTRIBUTES} coupon"


@step("ingest", "landing/orders", "bronze.orders", copied("landing/orders", f"{ORDER_COLUMNS} contact_email"))
def load_orders(night):
    raw = night.spark.read.schema(RAW_ORDER).json(f"{night.root}/landing/orders/dt={night.day}")
    night.append(raw.withColumn("loaded_on", F.lit(night.day)), "bronze.orders")


@step(
    "ingest",
    "landing/customers",
    "bronze.customers",
    copied("landing/customers", "customer_id name email phone segment fax newsletter"),
)
def load_customers(night):
    raw = night.spark.read.csv(f"{night.root}/landing/customers/dt={night.day}", header=True)
    night.replace(raw, "bronze.customers")


@step(
    "ingest", "landing/clicks", "bronze.clicks", copied("landing/clicks", "session_id customer_id page seconds agent")
)
def load_clicks(night):
    raw = night.spark.readStream.schema(RAW_CLICK).json(f"{night.root}/landing/clicks")
    night.stream(raw.writeStream.format(night.format), "clicks").toTable("bronze.clicks").awaitTermination()


@step(
    "sessions",
    "bronze.clicks",
    "silver.sessions",
    copied("bronze.clicks", "session_id customer_id seconds") | {"pages": "bronze.clicks.page"},
)
def merge_sessions(night):
    def upsert(batch, _):
        totals = F.max("customer_id").alias("customer_id"), F.count("page").alias("pages")
        batch.groupBy("session_id").agg(*totals, F.sum("seconds").alias("seconds")).createOrReplaceTempView("updates")
        batch.sparkSession.sql("""
            merge into silver.sessions t using updates s on t.session_id = s.session_id
            when matched then update set pages = t.pages + s.pages, seconds = t.seconds + s.seconds
            when not matched then insert (session_id, customer_id, pages, seconds)
                values (s.session_id, s.customer_id, s.pages, s.seconds)""")

    writer = night.spark.readStream.table("bronze.clicks").writeStream.foreachBatch(upsert)
    night.stream(writer, "sessions").start().awaitTermination()


def todays(orders, day):
    """Shared by several steps, none of which uses all that it computes."""
    newest = Window.partitionBy("order_id").orderBy(F.desc("loaded_on"))
    return (
        orders.where(F.col("loaded_on") == day)
        .withColumn("position", F.row_number().over(newest))
        .where("position = 1")
        .withColumn("net", F.col("amount") - F.col("discount"))
        .withColumn("has_coupon", F.col("coupon").isNotNull())
        .withColumnRenamed("loaded_on", "ordered_on")
    )


def with_margin(products):
    return products.withColumn("margin", F.col("list_price") - F.col("unit_cost"))


@step(
    "refine",
    "bronze.orders ref.fx_rates",
    "silver.orders",
    copied("bronze.orders", f"order_id customer_id store_id status shipping {ATTRIBUTES} contact_email")
    | {"amount_eur": "bronze.orders.amount bronze.orders.discount ref.fx_rates.rate"}
    | {"ordered_on": "bronze.orders.loaded_on"},
)
def merge_orders(night):
    orders = todays(night.spark.table("bronze.orders"), night.day).where("amount >= 0")
    priced = orders.join(F.broadcast(night.spark.table("ref.fx_rates")), "currency", "left")
    kept = "order_id", "customer_id", "store_id", "status", "shipping", *ATTRIBUTES.split(), "contact_email"
    euros = F.round(F.col("net") / F.col("rate"), 2).alias("amount_eur")
    new = priced.select(*kept, euros, "ordered_on")
    if night.format == "delta":
        new.createOrReplaceTempView("new_orders")
        night.spark.sql("""
            merge into silver.orders t using new_orders s on t.order_id = s.order_id
            when matched then update set * when not matched then insert *""")
    else:  # Spark 4.1 cannot plan a merge from a temporary view of an Iceberg table
        merge = new.alias("s").mergeInto("silver.orders", F.expr("silver.orders.order_id = s.order_id"))
        merge.whenMatched().updateAll().whenNotMatched().insertAll().merge()


@step(
    "refine",
    "bronze.orders",
    "silver.quarantine",
    copied("bronze.orders", "order_id amount") | {"seen_on": "bronze.orders.loaded_on"},
)
def quarantine_orders(night):
    bad = todays(night.spark.table("bronze.orders"), night.day).where("amount < 0")
    rows = bad.select("order_id", "amount", F.lit("negative").alias("reason"), F.col("ordered_on").alias("seen_on"))
    rows.write.format(night.format).mode("append").saveAsTable("silver.quarantine")


@step(
    "refine",
    "bronze.orders ref.products",
    "silver.order_items",
    {"order_id": "bronze.orders.order_id", "sku": "bronze.orders.items", "quantity": "bronze.orders.items"}
    | {"category": "ref.products.category", "volume": "ref.products.size", "ordered_on": "bronze.orders.loaded_on"},
)
def explode_items(night):
    orders = todays(night.spark.table("bronze.orders"), night.day)
    items = orders.select("order_id", "ordered_on", F.explode("items").alias("item"))
    lines = items.select("order_id", "ordered_on", "item.sku", "item.quantity")
    volume = (F.col("size.height") * F.col("size.width")).alias("volume")
    joined = lines.join(with_margin(night.spark.table("ref.products")), "sku")
    rows = joined.select("order_id", "sku", "category", "quantity", volume, "ordered_on")
    if night.format == "delta":
        writer = rows.write.format("delta").mode("overwrite").option("replaceWhere", f"ordered_on = '{night.day}'")
        writer.saveAsTable("silver.order_items")
    else:
        rows.writeTo("silver.order_items").overwritePartitions()


@step(
    "customers",
    "bronze.customers",
    "silver.customers",
    copied("bronze.customers", "customer_id name email phone segment")
    | {"digest": "bronze.customers.name bronze.customers.email bronze.customers.phone bronze.customers.segment"},
)
def keep_customer_history(night):
    # With Arrow, Spark 4.2 waits for ever for a UDF that reads straight from this scan.
    digits = F.udf(lambda phone: re.sub(r"\D", "", phone or ""), "string", useArrow=False)
    cleaned = F.lower("email").alias("email"), digits("phone").alias("phone")
    new = night.spark.table("bronze.customers").select(F.col("customer_id").cast("bigint"), "name", *cleaned, "segment")
    new = new.withColumn("digest", F.sha2(F.concat_ws("|", "name", "email", "phone", "segment"), 256))
    current = night.spark.table("silver.customers").where("is_current").alias("d")
    changed = new.alias("u").join(current, F.expr("u.customer_id = d.customer_id and u.digest <> d.digest"))
    staged = changed.select("u.*", F.lit(None).cast("bigint").alias("merge_key"))
    staged = staged.unionByName(new.withColumn("merge_key", F.col("customer_id"))).alias("s")
    closed = {"is_current": F.lit(False), "valid_to": F.lit(night.day)}
    opened: dict[str, Column] = {name: F.col(f"s.{name}") for name in new.columns}
    opened |= {"valid_from": F.lit(night.day), "is_current": F.lit(True)}
    if night.format == "delta":
        from delta.tables import DeltaTable

        target = DeltaTable.forName(night.spark, "silver.customers").alias("t")
        merge = target.merge(staged, "t.customer_id = s.merge_key and t.is_current")
        merge.whenMatchedUpdate("t.digest <> s.digest", closed).whenNotMatchedInsert(values=opened).execute()
    else:
        merge = staged.mergeInto("silver.customers", F.expr("customers.customer_id = s.merge_key and is_current"))
        merge = merge.whenMatched(F.expr("customers.digest <> s.digest")).update(closed)
        merge.whenNotMatched().insert(opened).merge()


@step(
    "marts",
    "silver.paid_orders",
    "gold.daily_revenue",
    copied("silver.paid_orders", "ordered_on country")
    | {"revenue": "silver.paid_orders.amount_eur", "buyers": "silver.paid_orders.customer_id"},
)
def daily_revenue(night):
    night.spark.sql(f"""
        create or replace table gold.daily_revenue using {night.format} as
        select ordered_on, country, round(sum(amount_eur), 2) revenue, count(*) orders,
            count(distinct customer_id) buyers
        from silver.paid_orders group by ordered_on, country""")


@step(
    "marts",
    "silver.order_items ref.products ref.suppliers",
    "gold.category_sales",
    {"category": "silver.order_items.category", "units": "silver.order_items.quantity"}
    | {"volume": "silver.order_items.quantity silver.order_items.volume"},
)
def category_sales(night):
    night.spark.sql("""
        with sold as (select * from silver.order_items),
        trusted as (
            select p.sku, s.name supplier from ref.products p join ref.suppliers s on s.supplier_id = p.supplier_id
            where s.rating > 0 and not p.is_retired)
        insert overwrite gold.category_sales
        select category, sum(quantity), sum(quantity * volume) from sold
        where sku in (select sku from trusted) group by category""")


@step(
    "marts",
    "silver.customers silver.orders silver.sessions",
    "gold.customer_value",
    copied("silver.customers", "customer_id segment")
    | {"spent": "silver.orders.amount_eur", "last_order": "silver.orders.ordered_on"}
    | {"pages": "silver.sessions.pages", "score": "silver.orders.amount_eur silver.sessions.pages"},
)
def customer_value(night):
    @F.pandas_udf("double")
    def score(spent: pd.Series, pages: pd.Series) -> pd.Series:
        return (spent.fillna(0) / 100 + pages.fillna(0)).round(1)

    table = night.spark.table
    totals = F.round(F.sum("amount_eur"), 2).alias("spent"), F.max("ordered_on").alias("last_order")
    spending = table("silver.orders").groupBy("customer_id").agg(*totals)
    visits = table("silver.sessions").groupBy("customer_id").agg(F.sum("pages").alias("pages"))
    people = table("silver.customers").where("is_current").select("customer_id", "segment")
    value = people.join(spending, "customer_id", "left").join(visits, "customer_id", "left")
    night.replace(value.withColumn("score", score("spent", "pages")), "gold.customer_value")


@step(
    "science",
    "gold.daily_revenue",
    "gold.forecast",
    {"country": "gold.daily_revenue.country", "expected": "gold.daily_revenue.revenue"},
)
def forecast(night):
    def fit(days):
        return pd.DataFrame({"country": days.country[:1], "expected": round(days.revenue.mean(), 2)})

    history = night.spark.table("gold.daily_revenue").select("country", "revenue")
    night.replace(history.groupBy("country").applyInPandas(fit, "country string, expected double"), "gold.forecast")


@step(
    "science",
    "gold.customer_value",
    "features/churn",
    copied("gold.customer_value", "customer_id score") | {"log_spent": "gold.customer_value.spent"},
)
def churn_features(night):
    rows = night.spark.table("gold.customer_value").select("customer_id", "score", F.log1p("spent").alias("log_spent"))
    writer = rows.write.format(night.path_format).mode("overwrite").option("overwriteSchema", "true")
    writer.save(f"{night.root}/features/churn")


@step("science", "features/churn")
def train(night):
    features = night.spark.read.format(night.path_format).load(f"{night.root}/features/churn")
    return features.select("customer_id", "log_spent").toPandas().to_numpy().tolist()


@step("upkeep", "ref.erasure_requests", "silver.sessions")
def erase_sessions(night):
    night.spark.sql("""
        merge into silver.sessions t using ref.erasure_requests r on t.customer_id = r.customer_id
        when matched then delete""")
    if night.format == "delta":
        night.spark.sql("optimize silver.sessions")
    else:
        night.spark.sql(
            "call system.rewrite_data_files(table => 'silver.sessions', options => map('rewrite-all', 'true'))"
        )


@step("upkeep", "", "silver.quarantine")
def tidy_quarantine(night):
    night.spark.sql(f"update silver.quarantine set reason = 'reviewed' where seen_on <= '{night.day}'")
    night.spark.sql("delete from silver.quarantine where amount < -1000")


@step(
    "upkeep",
    "gold.customer_value",
    "sandbox.customer_value",
    copied("gold.customer_value", "customer_id segment spent last_order pages score"),
)
def refresh_sandbox(night):
    if night.format == "delta":
        night.spark.sql("drop table if exists sandbox.customer_value")
        night.spark.sql("create table sandbox.customer_value shallow clone gold.customer_value")
    else:
        night.spark.sql("create or replace table sandbox.customer_value as select * from gold.customer_value")


@step("monitor", "gold.category_sales")
def count_categories(night):
    return [night.spark.table("gold.category_sales").count()]


@step("monitor", "silver.order_items")
def check_freshness(night):
    return night.spark.sql("select max(ordered_on) from silver.order_items").collect()


@step("monitor", "gold.forecast")
def push_forecast(night):
    sent = night.spark.sparkContext.accumulator(0)
    night.spark.table("gold.forecast").select("country").foreach(lambda row: sent.add(len(row.country)))
    return [sent.value]


@step("reports", "gold.regional_revenue ref.targets")
def against_target(night):
    return night.spark.sql("""
        select r.region, round(r.revenue - t.target) from gold.regional_revenue r
        left join ref.targets t on t.region = r.region order by t.fiscal_year""").collect()


@step(
    "reports",
    "ref.stores",
    "exports/store_map",
    {"store_id": "ref.stores.store_id", "lat": "ref.stores.address", "kpi_26": "ref.stores.kpi_26"},
)
def export_store_map(night):
    stores = night.spark.table("ref.stores").drop("floor_area").select("store_id", "address.geo.lat", "kpi_26")
    stores.write.mode("overwrite").parquet(f"{night.root}/exports/store_map")


@step("reports", "sandbox.customer_value")
def best_segments(night):
    return night.spark.table("sandbox.customer_value").groupBy("segment").agg(F.max("score")).collect()
