"""Jobs that name more than they read, for the recorded cases `naming` and `naming_x`.

Each job has a table of its own, with the job's name and `COLUMNS`. To record them, and have Spark confirm what each
one needs: python tests/support/naming_workload.py FOLDER
"""

import os
import sys
from pathlib import Path

COLUMNS = "abcdefgh"
RECOMMENDED = {"ui.explainMode": "extended", "debug.maxToStringFields": 10000, "maxMetadataStringLength": 10000}
# Each job's code, in which `t` is its table and T that table's name, and the columns without which it fails.
JOBS = {
    "computed": ("t.withColumn('x', t.b * 2).select('a')", "ab"),
    "listed": ("t.select('a', 'b', 'c').select('a')", "abc"),
    "reordered": ("t.select(*'bacdefgh').select('a')", COLUMNS),
    "starred": ("t.select('*').select('a')", "a"),
    "replaced": ("t.withColumn('c', t.b + 1).select('a')", "ab"),
    "renamed": ("t.withColumnRenamed('b', 'x').select('a')", "a"),
    "dropped": ("t.drop('h').select('a')", "a"),
    "most": ("t.select(*'abcdefg').select('a')", "abcdefg"),
    "aliased": ("t.select('a', t.b.alias('x')).select('a')", "ab"),
    "sorted": ("t.orderBy('b').repartition('c').groupBy('a').count()", "abc"),
    "summed": ("t.groupBy('a').agg(F.sum('b'), F.max('c').alias('x')).select('x')", "abc"),
    "windowed": ("t.withColumn('x', F.expr('sum(b) over (partition by c order by d)')).select('a')", "abcd"),
    "latest": ("t.selectExpr('*', 'row_number() over (order by b) n').where('n = 1').drop('n').select('a')", "ab"),
    "joined": ("t.join(table('names'), 'c').select('a')", "ac"),
    "joined_on": ("t.join(n := table('names'), t.c == n.c).drop(n.c).select('a')", "ac"),
    "eliminated": ("table('names').join(t.select('c', 'b'), 'c', 'left').select('name').distinct()", "bc"),
    "united": ("t.union(table('other')).select('a')", COLUMNS),
    "exploded": ("t.select('*', F.explode(F.array('b', 'c'))).select('a')", "abc"),
    "deduplicated": ("t.dropDuplicates(['b']).select('a')", "ab"),
    "counted": ("t.select('b', 'a').groupBy().count()", "ab"),
    "cached": ("t.select('b', 'a').cache().select('a')", "ab"),
    "filled": ("t.fillna(0).select('a')", "a"),
    "sql_star": ("sql(f'with s as (select * from {T} where b > 0) select a from s')", "ab"),
    "sql_all": ("sql(f'select a from (select a, b, c, d, e, f, g, h from {T})')", COLUMNS),
    "sql_two_stars": ("sql(f'select a from (select t.*, n.name from {T} t join names n on t.b = n.c)')", "ab"),
    "sql_unused": ("sql(f'with s as (select b from {T} where c > 0) select name from names')", "bc"),
    "sql_scalar": ("sql(f'select name from (select name, (select max(b) from {T}) m from names)')", "b"),
    "sql_exists": ("sql(f'select name from names n where exists (select * from {T} t where t.b = n.c)')", "b"),
    "sql_never": ("sql(f'select name from names union all select a from {T} where 1 = 0')", "a"),
    "sql_rollup": ("sql(f'select a, sum(b) s from {T} group by rollup(a)')", "ab"),
    "sql_having": ("sql(f'select a from {T} group by a having max(b) > 0')", "ab"),
    "sql_order": ("sql(f'select a from {T} where c > 0 order by b')", "abc"),
    "sql_window": ("sql(f'select a from (select a, rank() over (partition by b order by c) from {T})')", "abc"),
    "pivoted": ("t.groupBy('a').pivot('b', [1]).sum('c').select('a')", "abc"),
    "unpivoted": ("t.unpivot('a', ['b', 'c'], 'k', 'v').select('a')", "abc"),
}


def frame(spark, job):
    from pyspark.sql import functions

    names = {"F": functions, "sql": spark.sql, "table": spark.table, "t": spark.table(job), "T": job}
    return eval(JOBS[job][0], names)


def setup(spark):
    rows = spark.range(3).selectExpr(*(f"id {column}" for column in COLUMNS))
    for table in (*JOBS, "other", "idle", "people", "staff", "orders"):
        rows.coalesce(1).write.saveAsTable(table)
    spark.range(3).selectExpr("id c", "id name", "id orders").write.saveAsTable("names")
    spark.sql("create view few as select a, b, c from people where d > 0")
    spark.sql("create view fewer as select a, b from few")
    spark.sql("create view unread as select a from idle")


def report(spark):
    spark.table("fewer").select("a").write.mode("overwrite").saveAsTable("summary")
    spark.table("few").select("b").collect()


def score(spark):
    def same(frames):
        yield from frames

    inputs = spark.table("staff").select("a", "b")
    inputs.mapInPandas(same, "a long, b long").write.mode("overwrite").saveAsTable("mapped")
    grouped = spark.table("names").groupBy("c").applyInPandas(lambda rows: rows, "c long, name long, orders long")
    grouped.write.mode("overwrite").saveAsTable("applied")
    fetched = spark.table("staff").select("c").collect()
    spark.createDataFrame(fetched).write.mode("overwrite").saveAsTable("from_driver")
    spark.table("other").rdd.map(lambda row: (row.a,)).toDF("x long").write.mode("overwrite").saveAsTable("from_rdd")


def needed(spark, job):
    """The columns without which Spark refuses a job."""
    whole = spark.table(job)
    for column in COLUMNS:
        whole.drop(column).createOrReplaceTempView(job)
        try:
            frame(spark, job).schema  # noqa: B018
        except Exception:
            yield column
    spark.catalog.dropTempView(job)


def record(folder):
    from pyspark.sql import SparkSession

    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    (folder / "logs").mkdir(parents=True)
    os.chdir(folder)

    def session(name, settings):
        settings = {f"spark.sql.{key}": value for key, value in {"shuffle.partitions": 1, **settings}.items()}
        settings |= {"spark.ui.enabled": "false", "spark.eventLog.enabled": "true", "spark.eventLog.dir": "logs"}
        return SparkSession.builder.master("local[1]").appName(name).enableHiveSupport().config(map=settings)

    with session("naming_setup", {}).getOrCreate() as spark:  # the first one's settings stay with the JVM
        setup(spark)
    for name, settings in {"naming": {}, "naming_x": RECOMMENDED}.items():
        with session(name, settings).getOrCreate() as spark:
            for job in JOBS:
                frame(spark, job).collect()
        for step in (report, score):
            with session(name, settings).getOrCreate() as spark:
                step(spark)
    with session("confirm", {}).getOrCreate() as spark:
        found = {job: "".join(needed(spark, job)) for job in JOBS}
    assert not (wrong := {job: needs for job, needs in found.items() if needs != JOBS[job][1]}), wrong


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
