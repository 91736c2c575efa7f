"""The application of the recorded cases `s_nested` and `s_nested_x`, which uses the fields of nested columns."""

from pyspark.sql import functions as F


def run(spark):
    spark.sql(
        "create table orders (id int, email string,"
        " shipping struct<country:string, zip:string, geo:struct<lat:double, lon:double>>,"
        " items array<struct<sku:string, price:double, note:string>>,"
        " tags map<string, struct<a:int, b:int>>) using delta"
    )
    spark.sql(
        "insert into orders values (1, 'e',"
        " named_struct('country', 'c', 'zip', 'z', 'geo', named_struct('lat', 1d, 'lon', 2d)),"
        " array(named_struct('sku', 's', 'price', 1d, 'note', 'n')), map('k', named_struct('a', 1, 'b', 2)))"
    )
    orders = spark.table("orders")

    def save(frame, name):
        frame.write.format("parquet").saveAsTable(name)

    save(orders.where("shipping.country is not null").groupBy("shipping.country").count(), "by_country")
    save(orders.select("id", F.col("shipping").alias("address")), "copied")
    save(spark.table("copied").select("address.geo.lat"), "lats")
    save(spark.table("copied").select(F.upper("address.zip").alias("zip")), "zips")
    save(orders.select("id", F.explode("items").alias("item")).select("id", "item.sku"), "skus")
    save(orders.select("id", F.posexplode_outer("items").alias("n", "item")), "lines")
    save(spark.table("lines").groupBy("id").agg(F.sum("item.price").alias("total")), "totals")
    save(orders.select(F.inline("items")).select("sku", "price"), "inlined")
    save(
        orders.select(
            F.col("items")[0]["sku"].alias("first"),
            F.col("items.price").alias("prices"),
            F.col("tags")["k"]["a"].alias("a"),
        ),
        "firsts",
    )
    save(
        orders.select(
            F.struct(
                "email", F.col("shipping.country").alias("land"), F.lit(1).alias("one"), F.struct("id").alias("inner")
            ).alias("contact")
        ),
        "contacts",
    )
    save(spark.table("contacts").select("contact.land"), "lands")
    save(
        orders.groupBy("id").agg(
            F.collect_list("shipping").alias("all"), F.collect_list(F.struct("email", "id")).alias("who")
        ),
        "collected",
    )
    save(orders.select(F.to_json("shipping").alias("json")), "jsons")
    save(
        orders.select(
            F.col("shipping").dropFields("zip").alias("rough"),
            F.col("shipping").withField("zip", F.sha2("shipping.zip", 256)).alias("hashed"),
        ),
        "edited",
    )
    save(orders.select("shipping").union(spark.table("copied").select("address")).select("shipping.country"), "united")
    save(
        orders.select(
            F.when(F.col("id") > 0, F.col("shipping")).alias("maybe"), F.element_at("items", 1).alias("head")
        ),
        "chosen",
    )
    spark.sql("create view countries as select id, shipping.country, items from orders")
    spark.sql("select country, size(items), items.sku from countries").collect()
    orders.select("shipping.*").select("geo.lon").collect()
