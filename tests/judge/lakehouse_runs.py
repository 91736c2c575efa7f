"""Runs the lakehouse on real Spark, and then really drops its tables and columns. Nothing here asks lineage-miner.

usage: python lakehouse_runs.py FOLDER delta|iceberg JARS (record default|recommended NIGHTS | drop STEP)

`record` keeps the set-up and some nights in FOLDER. Each application has an event log of its own, though all run in one
JVM. The nights are minutes apart, so the times in the logs and in the tables' histories are then moved to a day for
each; nothing else is edited. `drop` tries every STEPth drop on a recording, and adds what came of it to `truths.jsonl`.
"""

import faulthandler
import gzip
import inspect
import json
import logging
import os
import random
import re
import shutil
import sys
import time
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from itertools import groupby
from pathlib import Path

from lakehouse_jobs import REFERENCE, STEPS, TABLES, VIEWS, Night, land_files, set_up
from pyspark.sql import SparkSession
from pyspark.sql.types import ArrayType, StructType

FIRST_DAY, DAY_OF_TRIALS = date(2026, 3, 1), date(2026, 3, 20)
RECOMMENDED = {
    "spark.sql.ui.explainMode": "extended",
    "spark.sql.debug.maxToStringFields": "10000",
    "spark.sql.maxMetadataStringLength": "10000",
}
QUICKER = {
    "spark.sql.adaptive.enabled": "false",
    "spark.sql.codegen.wholeStage": "false",
    "spark.sql.constraintPropagation.enabled": "false",
    "spark.databricks.delta.stats.skipping": "false",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
"""For the trials, which are not logged."""
RELATIONS = list(dict.fromkeys([*TABLES, *REFERENCE, *VIEWS, *(step.writes for step in STEPS if step.writes)]))
MIDDLE_OF_A_SERIES = re.compile(r"attr_(?!01|18)|kpi_(?!01|26)")
"""Numbered columns are all used alike, so only the first and the last are dropped."""


def give_up_if_stuck():
    faulthandler.dump_traceback_later(240, exit=True)


class Lakehouse:
    def __init__(self, folder, format, jars):
        self.folder, self.root, self.format, self.jars = folder, folder / "lake", format, jars

    def settings(self):
        own = {
            "delta": {
                "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
                "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
                "spark.sql.warehouse.dir": f"{self.root}/warehouse",
                "spark.databricks.delta.snapshotPartitions": "1",
            },
            "iceberg": {
                "spark.sql.extensions": "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions",
                "spark.sql.catalog.lake": "org.apache.iceberg.spark.SparkCatalog",
                "spark.sql.catalog.lake.type": "jdbc",
                "spark.sql.catalog.lake.uri": f"jdbc:sqlite:{self.root}/catalog.db",
                "spark.sql.catalog.lake.jdbc.schema-version": "V1",
                "spark.sql.catalog.lake.warehouse": f"{self.root}/warehouse",
                "spark.sql.defaultCatalog": "lake",
            },
        }
        # These only make a small run quicker. None changes a plan's text.
        return own[self.format] | {
            "spark.master": "local[2]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.memory": "3g",
            "spark.driver.extraClassPath": self.jars,
            "spark.driver.extraJavaOptions": "-XX:TieredStopAtLevel=1 -XX:ReservedCodeCacheSize=1g -XX:+UseParallelGC",
            "spark.ui.enabled": "false",
            "spark.ui.showConsoleProgress": "false",
            "spark.log.level": "OFF",
            "spark.sql.shuffle.partitions": "1",
            "spark.sql.artifact.isolation.enabled": "false",
            "spark.sql.codegen.cache.maxEntries": "4000",
        }

    @contextmanager
    def application(self, name, settings):
        give_up_if_stuck()
        with SparkSession.builder.appName(name).config(map=self.settings() | settings).getOrCreate() as spark:
            self.load_catalog(spark)
            yield spark
            self.save_catalog(spark)
            if self.format == "delta":
                spark._jvm.org.apache.spark.sql.delta.DeltaLog.clearCache()

    def save_catalog(self, spark):
        """Spark's own catalog ends with the application, and Hive's takes seconds to start, so a file stands in."""
        if self.format == "delta":
            java, catalog = spark._jvm.java, spark._jsparkSession.sharedState().externalCatalog().unwrapped()
            schemas, names = java.util.ArrayList(), spark._jvm.scala.jdk.javaapi.CollectionConverters.asJava
            for schema in names(catalog.listDatabases()):
                tables = java.util.ArrayList(names(catalog.getTablesByName(schema, catalog.listTables(schema))))
                schemas.add(java.util.AbstractMap.SimpleEntry(catalog.getDatabase(schema), tables))
            file = java.io.ObjectOutputStream(java.io.FileOutputStream(f"{self.root}/catalog.bin"))
            file.writeObject(schemas)
            file.close()

    def load_catalog(self, spark):
        if (self.root / "catalog.bin").exists():
            java, catalog = spark._jvm.java, spark._jsparkSession.sharedState().externalCatalog().unwrapped()
            saved = java.io.ByteArrayInputStream((self.root / "catalog.bin").read_bytes())
            for schema in java.io.ObjectInputStream(saved).readObject():
                catalog.createDatabase(schema.getKey(), True)
                for table in schema.getValue():
                    catalog.createTable(table, True)

    def record(self, settings, nights):
        self.root.mkdir(parents=True)
        starts = []
        for number in range(nights + 1):
            (logs := self.folder / "logs" / (f"night{number}" if number else "set-up")).mkdir(parents=True)
            logged = {"spark.eventLog.enabled": "true", "spark.eventLog.dir": logs.as_uri()}
            logged |= {"spark.eventLog.compress": "false"} | (RECOMMENDED if settings == "recommended" else {})
            starts.append(time.time())
            day = FIRST_DAY + timedelta(number)
            if number:
                land_files(self.root, day)
            work = [(step.application, step.run) for step in STEPS] if number else [("set-up", set_up)]
            for name, runs in groupby(work, lambda each: each[0]):
                with self.application(name, logged) as spark:
                    for _, run in runs:
                        run(Night(spark, self.format, self.root, day))
                print(number, name, round(time.time() - starts[0]), flush=True)
        ends = spread_over_days(self.folder, [*starts, time.time()])
        (self.folder / "nights.json").write_text(json.dumps(ends))


def spread_over_days(folder, bounds):
    """Move what happened between each two bounds to a day of its own, the last to yesterday. Gives each one's end."""

    def moved(seconds):
        later = sum(seconds < bound for bound in bounds[1:])
        return seconds - 86400 * later if seconds >= bounds[0] else seconds

    def in_text(found):
        if found[0].isdigit():
            return str(round(moved(int(found[0]) / 1000) * 1000))
        return f"{datetime.fromtimestamp(moved(datetime.fromisoformat(found[0]).timestamp()), UTC):%FT%T.%f}"[:-3] + "Z"

    for file in [path for path in folder.rglob("*") if path.is_file()]:
        is_history = file.parent.name in ("_delta_log", "metadata") and file.suffix in (".json", ".crc")
        if (is_history or file.name.startswith("events_")) and not file.name.startswith("."):
            written = file.stat().st_mtime
            times = r"(?<=[:\"])\d{13}(?=[,}\"])|\d{4}-\d\d-\d\dT[\d:]{8}\.\d{3}Z"
            unpack, pack = (gzip.decompress, gzip.compress) if ".gz." in file.name else (bytes, bytes)
            file.write_bytes(pack(re.sub(times, in_text, unpack(file.read_bytes()).decode()).encode()))
            file.with_name(f".{file.name}.crc").unlink(missing_ok=True)
            os.utime(file, (moved(written),) * 2)
    return [datetime.fromtimestamp(moved(bound - 0.001) + 3600, UTC).isoformat() for bound in bounds[1:]]


def fields_of(kind, path=()):
    """The path of each column and nested field."""
    if isinstance(kind, ArrayType):
        yield from fields_of(kind.elementType, (*path, "element"))
    for field in kind.fields if isinstance(kind, StructType) else ():
        yield ".".join((*path, field.name))
        yield from fields_of(field.dataType, (*path, field.name))


def steps_that_could_touch(relation):
    """Those whose code names it, or names a view over it. Later applications come first, so no writer mends it."""
    names = {relation}
    for view, (query, _) in VIEWS.items():
        names |= {view} if any(name in query for name in names) else set()
    found = [step for step in STEPS if any(name in inspect.getsource(step.run) for name in names)]
    applications = [list(steps) for _, steps in groupby(found, lambda step: step.application)]
    return [step for steps in reversed(applications) for step in steps], names & set(VIEWS) - {relation}


def _listing(folder):
    return {(file.name, file.stat().st_mtime) for file in folder.glob("*.json")}


class Trials:
    """Each trial starts from the same lake, in which every stream and load has new rows waiting."""

    def __init__(self, lakehouse, spark):
        self.lakehouse, self.root, self.session, self.controls = lakehouse, lakehouse.root, spark, {}
        self.night = Night(spark, lakehouse.format, self.root, DAY_OF_TRIALS)
        land_files(self.root, self.night.day)
        for step in STEPS:
            if step.application == "ingest":
                step.run(self.night)
        land_files(self.root, self.night.day + timedelta(1))
        for relation in filter(self.is_delta, RELATIONS):  # Delta drops a column only from a table with this property
            spark.sql(f"alter table {self.name(relation)} set tblproperties ('delta.columnMapping.mode' = 'name')")
        lakehouse.save_catalog(spark)
        self.start = shutil.copytree(self.root, lakehouse.folder / "start")

    def reset(self):
        give_up_if_stuck()
        jvm = self.session._jvm
        for log in (log.relative_to(self.start) for log in self.start.rglob("_delta_log")):
            if _listing(self.root / log) != _listing(self.start / log):
                path = jvm.org.apache.hadoop.fs.Path((self.root / log).parent.as_uri())
                jvm.org.apache.spark.sql.delta.DeltaLog.invalidateCache(self.session._jsparkSession, path)
        shutil.rmtree(self.root)
        shutil.copytree(self.start, self.root)
        self.night = self.night._replace(spark=self.session.newSession())
        self.night.spark._jvm.org.apache.spark.sql.classic.SparkSession.setActiveSession(
            self.night.spark._jsparkSession
        )
        self.lakehouse.load_catalog(self.night.spark)

    def is_delta(self, relation):
        return self.night.format == "delta" and relation not in VIEWS and not relation.startswith("exports/")

    def name(self, relation):
        return f"delta.`{self.root}/{relation}`" if "/" in relation else relation

    def frame(self, relation):
        if "/" in relation and not self.is_delta(relation):
            return self.night.spark.read.parquet(f"{self.root}/{relation}")
        return self.night.spark.table(self.name(relation))

    def drops(self):
        """Every relation, and every column that can be dropped, in a seeded order."""
        found = []
        for relation in RELATIONS:
            is_fixed = relation in VIEWS or ("/" in relation and not self.is_delta(relation))
            columns = () if is_fixed else fields_of(self.frame(relation).schema)
            found += [(relation, None), *((relation, c) for c in columns if not MIDDLE_OF_A_SERIES.match(c))]
        random.Random(0).shuffle(found)
        return found

    def drop(self, relation, column):
        sql, name = self.night.spark.sql, self.name(relation)
        if column:
            sql(f"alter table {name} drop column {column}")
        elif "/" in relation:
            shutil.rmtree(self.root / relation)
        else:
            sql(f"drop {'view' if relation in VIEWS else 'table'} {name}")

    def results(self, relation):
        """What each step that could touch a relation gives or writes elsewhere, and then each view over it."""
        steps, views = steps_that_could_touch(relation)
        for step in steps:
            self.stage = "fails", f"in {step.application}: {step.run.__name__}"
            rows = step.run(self.night) or []
            yield sorted(map(repr, self.frame(step.writes).collect() if step.writes not in (None, relation) else rows))
        for view in sorted(views):
            self.stage = "latent", f"in the view {view}"
            yield self.frame(view).columns

    def control(self, relation):
        if relation not in self.controls:
            self.reset()
            self.controls[relation] = list(self.results(relation))
        return self.controls[relation]

    def truth(self, relation, column):
        self.reset()
        self.stage, found = ("refused", ""), []
        try:
            self.drop(relation, column)
            found += ((rows, self.stage[1]) for rows in self.results(relation))
        except Exception as error:
            return self.stage[0], f"{' '.join(str(error).split())[:300]} {self.stage[1]}"
        for (rows, place), before in zip(found, self.control(relation), strict=True):
            if rows != before:
                return "differs", f"other rows {place}"
        return "harmless", ""


def try_drops(lakehouse, step):
    """Goes on from the drops that an earlier call has tried, and leaves the lake as it was recorded."""
    file, recorded = lakehouse.folder / "truths.jsonl", lakehouse.folder / "recorded"
    file.touch()
    done = [tuple(json.loads(line)[:2]) for line in file.read_text().splitlines()]
    if not recorded.exists():
        shutil.copytree(lakehouse.root, recorded)

    def put_back():
        for each in lakehouse.root, lakehouse.folder / "start":
            shutil.rmtree(each, ignore_errors=True)
        shutil.copytree(recorded, lakehouse.root)

    put_back()
    try:
        with lakehouse.application("trials", QUICKER) as spark, file.open("a", buffering=1) as truths:
            trials = Trials(lakehouse, spark)
            for drop in trials.drops()[::step]:
                if drop not in done:
                    print(json.dumps([*drop, *trials.truth(*drop)]), file=truths)
    finally:
        put_back()
    shutil.rmtree(recorded)


if __name__ == "__main__":
    folder, format, jars, task, *settings, number = sys.argv[1:]
    os.environ.update(SPARK_LOCAL_IP="127.0.0.1", PYSPARK_PYTHON=sys.executable, PYTHONPATH=str(Path(__file__).parent))
    logging.disable()
    lakehouse = Lakehouse(Path(folder).resolve(), format, jars)
    if task == "record":
        lakehouse.record(*settings, int(number))
    else:
        try_drops(lakehouse, int(number))
