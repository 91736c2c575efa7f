"""Records the cases `c_*` of `recorded_cases`: the same jobs under other settings, changed jobs, and ways to write.

usage: python tests/support/changing_jobs.py FOLDER DELTA_JARS [queries] [writers]
"""

import json
import os
import sys
from contextlib import contextmanager
from pathlib import Path

# Each job as it was, and after a change that alters its rows.
QUERIES = {
    "left_to_inner": ("select id, x, y from a left join b using (id)", "select id, x, y from a join b using (id)"),
    "left_to_full": ("select x, y from a left join b on a.id = b.id", "select x, y from a full join b on a.id = b.id"),
    "sides": ("select x, y from a left join b on a.id = b.id", "select x, y from b left join a on a.id = b.id"),
    "semi_to_anti": ("select x from a where id in (select id from b)", "select x from a anti join b using (id)"),
    "not_in": ("select x from a where id not in (select id from b)", "select x from a where id in (select id from b)"),
    "which_join": (
        "select x, y, z from a left join b on a.id = b.id join c on a.k = c.k",
        "select x, y, z from a join b on a.id = b.id left join c on a.k = c.k",
    ),
    "keys": (
        "select x, y from a join b on a.id = b.id and a.k = b.k",
        "select x, y from a join b on a.id = b.k and a.k = b.id",
    ),
    "inferred": (
        "select x, y from a join b on a.id = b.id where a.id > 1",
        "select x, y from a join b on a.id = b.id where a.id < 1",
    ),
    "made_inner": (
        "select x, y from a left join b on a.id = b.id where y > 0",
        "select x, y from a left join b on a.id = b.id and y > 0",
    ),
    "null_safe": ("select x, y from a join b on a.id <=> b.id", "select x, y from a join b on a.id = b.id"),
    "range": ("select x, y from a join b on a.id < b.id", "select x, y from a join b on a.id <= b.id"),
    "pruning": (
        "select v, z from p join c on p.k = c.k where z = 1",
        "select v, z from p join c on p.k = c.k where z = 1 and v > 2",
    ),
    "filter_gone": ("select x from a where s like 'u%' and x between 1 and 5", "select x from a where s like 'u%'"),
    "not_null": ("select x, s from a", "select x, s from a where s is not null"),
    "or_to_and": ("select x from a where k = 1 or s in ('p', 'q')", "select x from a where k = 1 and s in ('p', 'q')"),
    "grouping": ("select k, sum(x) t from a group by k", "select k, sum(x) t from a group by k, s"),
    "distinct": ("select k, s from a", "select distinct k, s from a"),
    "counts": (
        "select k, count(distinct s) n, count(distinct x) m, count(*) r from a group by k having count(*) > 1",
        "select k, count(s) n, count(distinct x) m, count(*) r from a group by k having count(*) > 1",
    ),
    "limit": ("select x from a", "select x from a limit 2"),
    "top": ("select x from a order by x limit 2", "select x from a order by x desc limit 2"),
    "union": ("select id from a union all select id from b", "select id from a union select id from b"),
    "latest": (
        "select id, x from (select *, row_number() over (partition by k order by x) n from a) where n = 1",
        "select id, x from (select *, row_number() over (partition by k order by x desc) n from a) where n = 1",
    ),
    "formula": (
        "select id, nvl(x, 0) * (1 + 1) t, cast(s as string) s, if(k > 1, x, id) w from a",
        "select id, nvl(x, 0) / (1 + 1) t, cast(s as string) s, if(k > 1, x, id) w from a",
    ),
    "exploded": (
        "select id, e from a lateral view explode(split(s, ',')) as e",
        "select id, e from a lateral view outer explode(split(s, ',')) as e",
    ),
    "viewed": ("select id, t from v where t > 1", "select id, t from v where t > 1 and id > 1"),
    "scalar": ("select x from a where x > (select avg(y) from b)", "select x from a where x > (select max(y) from b)"),
}
EXTENDED = {"ui.explainMode": "extended", "debug.maxToStringFields": 10000, "maxMetadataStringLength": 10000}
SETTINGS = {
    "c_default": {},
    "c_sort_merge": {
        "autoBroadcastJoinThreshold": -1,
        "optimizer.runtime.bloomFilter.applicationSideScanSizeThreshold": 0,
        "optimizer.dynamicPartitionPruning.reuseBroadcastOnly": "false",
        "optimizer.dynamicPartitionPruning.useStats": "false",
    },
    "c_plain": {
        "adaptive.enabled": "false",
        "constraintPropagation.enabled": "false",
        "optimizer.dynamicPartitionPruning.enabled": "false",
        "execution.topKSortFallbackThreshold": 1,
        "parquet.filterPushdown": "false",
    },
    "c_extended": EXTENDED,
}
_MERGE = (
    "merge into {0} t using rows s on t.id = s.id when matched then update set {1} when not matched then insert {2}"
)


def _delta(rows, mode, **options):
    return rows.write.format("delta").mode(mode).options(**options)


WRITERS = {
    "append": lambda rows, sql, t: _delta(rows, "append").saveAsTable(t),
    "append_merging": lambda rows, sql, t: _delta(rows, "append", mergeSchema=True).saveAsTable(t),
    "overwrite": lambda rows, sql, t: _delta(rows, "overwrite").saveAsTable(t),
    "overwrite_schema": lambda rows, sql, t: _delta(rows, "overwrite", overwriteSchema=True).saveAsTable(t),
    "replace_where": lambda rows, sql, t: _delta(rows, "overwrite", replaceWhere="id >= 0").saveAsTable(t),
    "or_replace": lambda rows, sql, t: sql(f"create or replace table {t} using delta as select * from rows"),
    "sql_insert": lambda rows, sql, t: sql(f"insert into {t} select * from rows"),
    "sql_listed": lambda rows, sql, t: sql(f"insert into {t} (id, k) select id, k from rows"),
    "sql_overwrite": lambda rows, sql, t: sql(f"insert overwrite {t} select * from rows"),
    "sql_write_to": lambda rows, sql, t: rows.writeTo(t).append(),
    "sql_insert_into": lambda rows, sql, t: rows.write.insertInto(t),
    "sql_fewer": lambda rows, sql, t: _delta(rows.drop("x"), "append").saveAsTable(t),
    "sql_merge_all": lambda rows, sql, t: sql(_MERGE.format(t, "*", "*")),
    "sql_merge_some": lambda rows, sql, t: sql(_MERGE.format(t, "k = s.k", "(id, k) values (s.id, s.k)")),
    "sql_merge_listed": lambda rows, sql, t: sql(_MERGE.format(t, "x = s.x", "(id, k, x) values (s.id, s.k, s.x)")),
    "sql_update": lambda rows, sql, t: sql(f"update {t} set k = k + 1 where id = 1"),
}
"""The table of one whose name starts with `sql_` is declared beforehand."""


@contextmanager
def _application(name, settings):
    from pyspark.sql import SparkSession

    folder, jars = Path(sys.argv[1]).resolve(), sys.argv[2]
    own = {
        "spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false", "spark.sql.shuffle.partitions": 1,
        "spark.driver.extraClassPath": f"{jars}/*", "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
        "spark.sql.warehouse.dir": f"{folder}/warehouse", "spark.databricks.delta.snapshotPartitions": 1,
        "spark.eventLog.enabled": "true", "spark.eventLog.dir": f"file://{folder}/logs",
        "spark.databricks.delta.properties.defaults.columnMapping.mode": "name",
    }  # fmt: skip
    with (
        SparkSession.builder.master("local[2]").appName(name).enableHiveSupport().config(map=own).getOrCreate() as spark
    ):
        spark.sparkContext.setLogLevel("OFF")
        for key, value in settings.items():
            spark.conf.set(f"spark.sql.{key}", value)
        yield spark
        spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()


def _sources():
    with _application("c_sources", {}) as spark:
        spark.range(9).selectExpr("id", "id % 3 k", "id x", "concat('u', id) s").write.saveAsTable("a")
        spark.range(3).selectExpr("id", "id k", "id y").write.saveAsTable("b")
        spark.range(3).selectExpr("id k", "id z").write.saveAsTable("c")
        spark.range(9).selectExpr("id v", "id % 3 k").write.partitionBy("k").saveAsTable("p")
        spark.sql("create view v as select id, x * 2 t, upper(s) u from a")


def queries(folder):
    runs = [(name, settings, 0) for name, settings in SETTINGS.items()]
    for name, settings, version in (*runs, ("c_changed", {}, 1), ("c_changed_extended", EXTENDED, 1)):
        with _application(name, settings) as spark:
            for job, versions in QUERIES.items():
                spark.sql(versions[version]).write.mode("overwrite").parquet(f"{folder}/out/{job}")


def writers(folder):
    def write(spark, job):
        (rows := spark.table("a").select("id", "k", "x")).createOrReplaceTempView("rows")
        WRITERS[job](rows, spark.sql, f"w_{job}")

    for name, settings in (("c_first_writes", {}), ("c_writes", {}), ("c_writes_extended", EXTENDED)):
        with _application(name, settings) as spark:
            for job in WRITERS:
                if name == "c_first_writes" and job.startswith("sql_"):
                    spark.sql(f"create table w_{job} (id long, k long, x long) using delta")
                else:
                    write(spark, job)
    failing = []
    with _application("judging", {}) as spark:
        for job in WRITERS:
            spark.sql(f"alter table w_{job} drop column x")
            try:
                write(spark, job)
            except Exception:
                failing.append(job)
    print("Without x, these fail:", json.dumps(failing))


if __name__ == "__main__":
    (root := Path(sys.argv[1]).resolve()).joinpath("logs").mkdir(parents=True, exist_ok=True)
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable)
    os.chdir(root)
    if not (root / "warehouse" / "a").exists():
        _sources()
    for part in sys.argv[3:]:
        {"queries": queries, "writers": writers}[part](root)
