"""Everyday uses of Spark, one application each. Their event logs are in tests/parse/plans/logs/cases/.

usage: python everyday_workload.py FOLDER JARS [CASE...]
"""

import os
import socket
import sys
import traceback
from pathlib import Path

CASES = {}
ROOT = ""


def case(steps):
    """A case is a generator of steps, each SQL or a function, so that one that this Spark lacks stops no other."""
    CASES[steps.__name__] = steps
    return steps


def people(spark, name="people", form="delta"):
    rows = spark.range(6).selectExpr("id", "concat('u', id) email", "cast(id % 2 as int) day", "id * 1.5D amount")
    return lambda: rows.coalesce(1).write.format(form).saveAsTable(name)


def files(folder, *names):
    Path(ROOT, folder).mkdir(parents=True, exist_ok=True)
    for name in names:
        is_csv = name.endswith(".csv")
        Path(ROOT, folder, name).write_text("id,email\n1,a\n" if is_csv else '{"id": 1, "email": "a"}\n')
    return f"{ROOT}/{folder}"


def stream(writer, name):
    return writer.option("checkpointLocation", f"{ROOT}/checkpoints/{name}").trigger(availableNow=True)


@case
def rdds(spark):
    for name, form in (("mailed", "parquet"), ("mailed_delta", "delta"), ("mapped", "parquet"), ("pulled", "parquet")):
        yield people(spark, name, form)
    yield lambda: spark.table("mapped").write.parquet(f"{ROOT}/loose")
    yield lambda: spark.table("mapped").write.format("delta").save(f"{ROOT}/loose_delta")
    yield lambda: spark.table("mailed").select("email").foreach(lambda row: None)
    yield lambda: spark.table("mailed_delta").groupBy("email").count().foreachPartition(lambda rows: None)
    yield lambda: spark.read.parquet(f"{ROOT}/loose").rdd.count()
    yield lambda: spark.read.format("delta").load(f"{ROOT}/loose_delta").rdd.count()
    yield lambda: spark.table("mapped").rdd.map(lambda row: (row.id,)).toDF(["id"]).write.saveAsTable("from_rdd")
    yield lambda: list(spark.table("pulled").select("email").toLocalIterator())
    yield lambda: spark.sparkContext.parallelize([1, 2]).sum()
    yield lambda: spark.table("pulled").toJSON().first()


@case
def training(spark):
    from pyspark.ml import Pipeline, PipelineModel
    from pyspark.ml.feature import StringIndexer, VectorAssembler
    from pyspark.ml.regression import DecisionTreeRegressor

    yield people(spark, form="parquet")
    indexer, assembler = StringIndexer(inputCol="email", outputCol="e"), VectorAssembler(outputCol="features")
    pipeline = Pipeline(
        stages=[indexer, assembler.setInputCols(["e", "day"]), DecisionTreeRegressor(labelCol="amount")]
    )
    yield lambda: pipeline.fit(spark.table("people")).write().overwrite().save(f"{ROOT}/models/spend")
    scored = lambda: PipelineModel.load(f"{ROOT}/models/spend").transform(spark.table("people"))  # noqa: E731
    yield lambda: scored().select("id", "prediction").write.saveAsTable("scores")


@case
def hidden(spark):
    yield people(spark, form="parquet")
    write = spark.table("people").select("id", "email").write
    for mode in ("overwrite", "append", "overwrite"):
        yield lambda mode=mode: write.format("delta").mode(mode).save(f"{ROOT}/sales_hourly")
    yield lambda: spark.read.format("delta").load(f"{ROOT}/sales_hourly").write.saveAsTable("from_hourly")
    yield lambda: spark.table("people").write.parquet(f"{ROOT}/tokens")
    yield lambda: spark.table("people").write.format("delta").saveAsTable("hourly")
    yield lambda: spark.table("people").write.format("delta").mode("overwrite").saveAsTable("hourly")
    yield lambda: spark.table("people").write.format("delta").option("path", f"{ROOT}/urls").saveAsTable("links")
    yield lambda: spark.table("people").write.jdbc("jdbc:derby:memory:shop;create=true", "sales_hourly")
    yield lambda: spark.table("people").write.format("delta").save("out/totals")
    yield lambda: spark.read.format("delta").load("out/totals").write.saveAsTable("from_relative")
    yield lambda: spark.read.format("delta").load("out/totals").write.format("delta").save(f"{ROOT}/copy_hourly")


@case
def folders(spark):
    tills = files("tills", *(f"till-{n:x}a81f.json" for n in range(5)))
    source = spark.readStream.schema("id long, email string")
    writer = source.option("maxFilesPerTrigger", 2).json(tills).writeStream.format("parquet")
    yield lambda: stream(writer, "tills").start(f"{ROOT}/sales").awaitTermination()
    yield lambda: spark.read.parquet(f"{ROOT}/sales").write.saveAsTable("from_sink")
    other = files("shops", "north.json")
    both = source.json(tills).union(source.json(f"{other}/*.json")).writeStream
    saved = both.foreachBatch(lambda batch, _: batch.write.mode("append").saveAsTable("folders.both"))
    yield lambda: stream(saved, "both").start().awaitTermination()
    yield lambda: spark.read.csv(files("rates", "fx.csv"), header=True).write.saveAsTable("rates")
    two = files("prices", "eu.csv", "us.csv")
    yield lambda: spark.read.csv(two, header=True, inferSchema=True).write.saveAsTable("prices")
    yield lambda: spark.read.csv(f"{two}/eu.csv", header=True).write.saveAsTable("one_file")
    yield lambda: spark.read.json(files("clicks", "a.json")).write.saveAsTable("clicks")
    yield lambda: spark.read.csv(files("wrapped", "a.csv"), header=True, multiLine=True).write.saveAsTable("wrapped")


@case
def streams(spark):
    yield people(spark)
    source = spark.readStream.table("streams.people")
    yield lambda: stream(source.writeStream.format("delta"), "a").toTable("streams.bronze").awaitTermination()
    yield lambda: stream(source.writeStream.format("parquet"), "b").toTable("streams.plain").awaitTermination()
    totals = source.groupBy("day").sum("amount").toDF("day", "total").writeStream.outputMode("complete")
    yield lambda: stream(totals.format("delta"), "c").toTable("streams.totals").awaitTermination()
    yield lambda: stream(source.select("email").writeStream.foreach(lambda row: None), "d").start().awaitTermination()

    def fan_out(batch, _):
        batch.persist()
        batch.select("id", "email").write.format("delta").mode("append").saveAsTable("streams.contacts")
        batch.select("id", "amount").write.mode("append").parquet(f"{ROOT}/amounts")
        batch.unpersist()

    by_path = spark.readStream.format("delta").load(f"{ROOT}/warehouse/streams.db/bronze")
    yield lambda: stream(by_path.writeStream.foreachBatch(fan_out), "e").start().awaitTermination()


@case
def feeds(spark):
    yield people(spark, "source", "parquet")
    yield "create table people using delta tblproperties (delta.enableChangeDataFeed = true) as select * from source"
    yield "update people set amount = 0 where id = 1"
    changes = lambda: spark.read.format("delta").option("readChangeFeed", True).option("startingVersion", 0)  # noqa: E731
    yield lambda: changes().table("people").select("email").collect()
    yield lambda: changes().table("people").select("id", "_change_type").write.format("delta").saveAsTable("kinds")
    yield "create table latest using delta as select id, email from source"
    updated = "select id, email from table_changes('people', 1) where _change_type = 'update_postimage'"
    yield f"merge into latest t using ({updated}) s on t.id = s.id when matched then update set *"
    by_path = lambda: changes().load(f"{ROOT}/warehouse/feeds.db/people")  # noqa: E731
    yield lambda: by_path().select("email").write.format("delta").save(f"{ROOT}/changed")
    fed = spark.readStream.option("readChangeFeed", True).table("feeds.people").select("id", "email", "_commit_version")
    yield lambda: stream(fed.writeStream.format("delta"), "f").toTable("feeds.fed").awaitTermination()
    yield "create table old using parquet as select email from people version as of 0"
    yield lambda: spark.read.option("versionAsOf", 0).table("people").select("id").write.saveAsTable("older")


@case
def partial(spark):
    yield people(spark, form="parquet")
    write = lambda: spark.table("people").write.format("delta").mode("overwrite")  # noqa: E731
    for name in ("by_setting", "by_using", "by_on", "by_insert", "by_writer", "by_where"):
        yield lambda name=name: write().partitionBy("day").saveAsTable(name)
    yield lambda: write().partitionBy("day").save(f"{ROOT}/by_path")
    yield lambda: write().option("replaceUsing", "day").saveAsTable("by_using")
    yield lambda: write().option("replaceOn", "t.day = 1").option("targetAlias", "t").saveAsTable("by_on")
    yield lambda: write().option("replaceUsing", "day").save(f"{ROOT}/by_path")
    yield "insert into by_using replace using (day) select * from people"
    yield "insert into by_where replace where day = 1 select * from people where day = 1"
    yield "insert overwrite by_insert partition (day = 1) select id, email, amount from people"
    yield lambda: spark.table("people").writeTo("by_writer").overwritePartitions()
    yield lambda: write().saveAsTable("whole")
    yield "set spark.sql.sources.partitionOverwriteMode=dynamic"
    yield lambda: write().saveAsTable("by_setting")
    yield lambda: write().save(f"{ROOT}/by_path")
    yield lambda: write().insertInto("by_insert")
    yield lambda: write().option("partitionOverwriteMode", "static").saveAsTable("whole")


@case
def writers(spark):
    from delta.tables import DeltaTable

    yield people(spark, form="parquet")
    swapped = spark.table("people").selectExpr("email a", "cast(id as string) b")
    for form in ("delta", "parquet"):
        yield f"create table into_{form} (x string, y string) using {form}"
        yield lambda form=form: swapped.write.insertInto(f"into_{form}")
        yield f"create table listed_{form} (x string, y string, z string) using {form}"
        yield f"insert into listed_{form} (y, x) select email, id from people"
        for _ in range(2):
            yield lambda form=form: swapped.write.format(form).mode("append").saveAsTable(f"twice_{form}")
    yield lambda: swapped.writeTo("v2").using("delta").create()
    yield lambda: swapped.select("b", "a").writeTo("v2").append()
    yield lambda: swapped.writeTo("v2").using("delta").createOrReplace()
    table = lambda: DeltaTable.forName(spark, "v2")  # noqa: E731
    yield lambda: table().update("a = 'x'", {"b": "a"})
    yield lambda: table().delete("b = 'y'")
    by_path = lambda: DeltaTable.forPath(spark, f"{ROOT}/warehouse/writers.db/v2").alias("t")  # noqa: E731
    merge = lambda: by_path().merge(swapped.selectExpr("*", "a c").alias("s"), "t.a = s.a").withSchemaEvolution()  # noqa: E731
    yield lambda: merge().whenMatchedUpdateAll().whenNotMatchedInsertAll().whenNotMatchedBySourceDelete().execute()
    yield lambda: table().optimize().executeZOrderBy("a")
    yield lambda: table().history().collect()
    yield lambda: table().detail().collect()
    yield lambda: table().restoreToVersion(1)
    yield "restore table v2 to version as of 0"
    yield "create table cloned shallow clone v2"
    yield f"create or replace table cloned shallow clone delta.`{ROOT}/warehouse/writers.db/v2` version as of 0"
    yield lambda: table().clone(f"{ROOT}/cloned_path", isShallow=True)
    yield "create table liked like v2"
    yield "delete from into_delta"
    yield "truncate table listed_delta"
    yield "convert to delta listed_parquet"
    yield "cache table kept as select email from people"
    yield "create table from_cache using parquet as select * from kept"


@case
def altered(spark):
    yield people(spark, "source", "parquet")
    yield "create table t using delta tblproperties (delta.columnMapping.mode = 'name') as select * from source"
    yield "alter table t add columns (`post code` string, address struct<city: string, zip: string>)"
    yield "alter table t rename column `post code` to `zip code`"
    yield "alter table t rename column address.zip to code"
    yield "alter table t drop column address.city"
    yield "alter table t drop columns (day, `zip code`)"
    yield "alter table t alter column id comment 'DROP COLUMN email, please'"
    yield "alter table t add constraint positive check (amount >= 0)"
    yield "alter table t replace columns (id long, email string)"
    yield "alter table t rename to u"
    yield "create view v as select id from u"
    yield "alter view v rename to w"
    yield "drop view w"
    yield "drop table u"
    yield "drop schema altered cascade"


@case
def counted(spark):
    for name in ("whole", "newest", "part", "empty", "nested"):
        yield people(spark, name)
    yield lambda: spark.table("whole").count()
    yield lambda: spark.sql("select max(day) from newest").collect()
    yield lambda: spark.table("part").limit(1).count()
    yield lambda: spark.table("empty").isEmpty()
    yield "create table totals using delta as select count(*) n, max(day) newest from whole"
    yield "create table recent using parquet as select id from part where day = (select max(day) from nested)"


@case
def idle(spark):
    """Pipelines that run twice unchanged, the second time with less to do."""
    for name in ("east", "west", "rates"):
        yield people(spark, name)
    yield "create table merged (id long, email string) using delta"
    east, west = (spark.readStream.table(f"idle.{name}") for name in ("east", "west"))
    united = east.select("id", "email").union(west.select("id", "email")).writeStream
    joined = east.select("id", "email").join(west.select("id", "amount"), "id").writeStream
    enriched = east.select("id", "email").join(spark.table("rates").select("id", "amount"), "id").writeStream

    def upsert(batch, _):
        if not batch.isEmpty() and not batch.rdd.isEmpty():
            batch.dropDuplicates(["id"]).createOrReplaceTempView("new")
            actions = "when matched then update set email = s.email when not matched then insert *"
            batch.sparkSession.sql(f"merge into idle.merged t using new s on t.id = s.id {actions}")

    for _ in range(2):
        for name, writer in (("united", united), ("joined", joined), ("enriched", enriched)):
            yield lambda n=name, w=writer: stream(w.format("delta"), n).toTable(f"idle.{n}").awaitTermination()
        yield (
            lambda: stream(east.select("id", "email").writeStream.foreachBatch(upsert), "m").start().awaitTermination()
        )
        yield "insert into east values (9, 'u9', 1, 0)"


@case
def placed(spark):
    yield people(spark, "default.plain")
    yield f"create schema elsewhere location '{ROOT}/elsewhere'"
    yield people(spark, "elsewhere.made")
    yield lambda: spark.table("default.plain").write.format("delta").mode("overwrite").saveAsTable("elsewhere.made")
    yield lambda: spark.table("default.plain").count()
    yield lambda: spark.table("elsewhere.made").count()
    source = spark.readStream.table("default.plain").writeStream.format("delta")
    yield lambda: stream(source, "p").toTable("elsewhere.streamed").awaitTermination()
    yield lambda: spark.table("default.plain").write.format("delta").save(f"{ROOT}/outside")
    yield f"create table outside using delta location '{ROOT}/outside'"
    yield f"create table over_files using json location '{files('dumped', 'a.json')}'"
    yield "create table parts using delta partitioned by (day) as select * from default.plain"
    yield lambda: spark.sql("select min(day) first from parts").collect()
    yield "create table clustered using delta cluster by (id) as select * from default.plain"
    yield "optimize clustered"


@case
def scripted(spark):
    yield people(spark, "parts", "parquet")
    yield "create table clustered using delta cluster by (id) as select * from parts"
    yield "alter table clustered set tblproperties (delta.enableDeletionVectors = true)"
    yield "delete from clustered where email = 'u1'"
    yield "reorg table clustered apply (purge)"
    yield "insert overwrite clustered select * from parts where day = 5"
    source = spark.table("parts").alias("s")
    yield lambda: source.mergeInto("clustered", source.id == 1).whenNotMatched().insertAll().merge()
    yield lambda: spark.table("parts").localCheckpoint().write.format("delta").saveAsTable("checked")
    yield lambda: spark.table("parts").write.format("noop").mode("overwrite").save()
    yield lambda: spark.table("parts").select("email").toPandas()
    yield lambda: spark.table("parts").stat.approxQuantile("amount", [0.5], 0.1)
    yield "execute immediate 'insert into checked select * from parts'"
    yield "begin insert into checked select * from clustered; end"
    yield "declare variable newest int"
    yield "set var newest = (select max(id) from checked where day = 1)"
    yield f"insert overwrite directory '{ROOT}/extract' using csv select email from parts"
    yield "create or replace table checked (id long) using delta"


@case
def iceberg(spark):
    yield people(spark, form="parquet")
    rows = spark.table("people")
    yield lambda: rows.writeTo("ice.db.t").partitionedBy("day").create()
    yield lambda: rows.writeTo("ice.db.t").append()
    yield lambda: rows.writeTo("ice.db.t").overwritePartitions()
    yield lambda: rows.writeTo("ice.db.whole").createOrReplace()
    yield "insert overwrite ice.db.whole select * from ice.db.t"
    yield lambda: rows.write.format("iceberg").mode("append").save("ice.db.whole")
    on_read = "tblproperties ('write.merge.mode' = 'merge-on-read')"
    yield f"create table ice.db.mor using iceberg {on_read} as select id, email from people"
    yield "merge into ice.db.mor t using ice.db.t s on t.id = s.id when matched then update set email = s.email"
    yield "merge into ice.db.whole t using ice.db.mor s on t.id = s.id when matched then update set email = s.email"
    yield "update ice.db.t set amount = id where email = 'u1'"
    yield "delete from ice.db.t where day = 1"
    yield "delete from ice.db.whole"
    yield lambda: spark.table("ice.db.t").count()
    yield lambda: spark.sql("select max(id) from ice.db.t").collect()
    yield lambda: spark.sql("select * from ice.db.t.snapshots").collect()
    yield "alter table ice.db.t create branch audit"
    yield "insert into ice.db.t.branch_audit select * from people"
    yield "create table from_branch using parquet as select email from ice.db.t version as of 'audit'"
    yield "call ice.system.rewrite_data_files(table => 'db.t', options => map('rewrite-all', 'true'))"
    yield "call ice.system.expire_snapshots('db.t')"
    yield lambda: spark.table("ice.db.mor").foreach(lambda row: None)
    yield "create table ice.db.sink (id long, email string) using iceberg"
    source = spark.readStream.schema("id long, email string").json(files("iced", "a.json"))
    yield lambda: stream(source.writeStream.format("iceberg"), "i").toTable("ice.db.sink").awaitTermination()
    from_ice = spark.readStream.table("ice.db.sink").writeStream.format("parquet")
    yield lambda: stream(from_ice, "j").start(f"{ROOT}/from_ice").awaitTermination()
    yield "alter table ice.db.mor rename column email to mail"
    yield "drop table ice.db.sink"


@case
def connect(spark):
    from pyspark.sql.connect.session import SparkSession

    yield people(spark, form="parquet")
    for user in ("analyst", "intern_2"):
        client = SparkSession(f"sc://127.0.0.1:{spark.conf.get('spark.connect.grpc.binding.port')}/;user_id={user}")
        yield client.table("connect.people").select("email").collect
        yield lambda client=client, user=user: client.table("connect.people").write.saveAsTable(f"connect.of_{user}")
        yield lambda client=client: client.sql("select id from connect.people where email = 'hunter2'").show()
        yield lambda client=client: client.sql("insert into connect.of_analyst select * from connect.people")
        yield client.stop


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _settings(name, jars):
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.extraClassPath": ":".join(f"{folder}/*" for folder in jars.split(":")),
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": f"{ROOT}/warehouse",
        "spark.sql.shuffle.partitions": "2",
        "spark.databricks.delta.snapshotPartitions": "1",
        "spark.eventLog.enabled": "true",
        "spark.eventLog.dir": f"file://{ROOT}/logs",
    }
    if name.endswith("_x"):
        settings["spark.sql.ui.explainMode"] = "extended"
        settings["spark.sql.debug.maxToStringFields"] = settings["spark.sql.maxMetadataStringLength"] = "10000"
    if name.startswith("iceberg"):
        settings["spark.sql.extensions"] += ",org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"
        settings["spark.sql.catalog.ice"] = "org.apache.iceberg.spark.SparkCatalog"
        settings |= {"spark.sql.catalog.ice.type": "hadoop", "spark.sql.catalog.ice.warehouse": f"{ROOT}/ice"}
    if name.startswith("connect"):
        settings["spark.plugins"] = "org.apache.spark.sql.connect.SparkConnectPlugin"
        settings["spark.connect.grpc.binding.address"] = "127.0.0.1"
        settings["spark.connect.grpc.binding.port"] = str(_free_port())
    return settings


def record(name, jars):
    """Run a case. With `_x` after its name, it runs under the recommended settings."""
    from pyspark.sql import SparkSession

    builder = SparkSession.Builder().master("local[2]").appName(name).config(map=_settings(name, jars))
    with builder.getOrCreate() as spark:
        spark.sparkContext.setLogLevel("OFF")
        schema = name.removesuffix("_x")
        spark.sql(f"create schema {schema}")
        spark.sql(f"use {schema}")
        for step in CASES[schema](spark):
            try:
                spark.sql(step) if isinstance(step, str) else step()
            except Exception as error:
                print(name, step, str(error)[:300])
        spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()


if __name__ == "__main__":
    ROOT = sys.argv[1]
    Path(ROOT, "logs").mkdir(parents=True, exist_ok=True)
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.chdir(ROOT)
    for name in sys.argv[3:] or CASES:
        try:
            record(name, sys.argv[2])
        except Exception:
            traceback.print_exc(limit=2)
