"""What a command does to its target, and whether it ran."""

import pytest
from plan_logs import ORDERS, end, extended, insert, job, line, records, shape, start

from lineage_miner.assets.locations import dataset_at

WRITE = extended(insert(), ORDERS)
SAVE = "SaveIntoDataSourceCommand org.apache.spark.sql.delta.sources.DeltaDataSource@1, {}, Overwrite"
BY_PATH = "OverwriteByExpressionExecV1 DeltaTableV2(org.a.SparkSession@1,{},None,None,None,Map()), true"
REPLACE = "AtomicReplaceTableAsSelect org.apache.spark.sql.delta.catalog.DeltaCatalog@1, delta.`{}`, true"
HIVE = "InsertIntoHiveTable `d`.`t`, org.a.SerDe, {}true, false, [x]"


@pytest.mark.parametrize(
    ("command", "target", "verb"),
    [
        (insert(), "path s3://lake/out", "overwrite"),
        (insert(mode="Append"), "path s3://lake/out", "append"),
        (insert("s3://key:hunter2@lake/out/day=1"), "path s3://lake/out", "append"),
        (insert("/out/2026/03/01"), "path file:/out", "append"),
        (insert(options="partitionOverwriteMode=DYNAMIC"), "path s3://lake/out", "append"),
        (SAVE.format("Map(path -> /out, a -> b)"), "path file:/out", "overwrite"),
        (SAVE.format("[replaceWhere=a > 1, path=/out]"), "path file:/out", "append"),
        (SAVE.format("[url=x, dbtable=public.Orders]"), "table jdbc.public.orders", "overwrite"),
        (BY_PATH.format("s3a://lake/out"), "path s3://lake/out", "overwrite"),
        (BY_PATH.format("s3a://lake/out/2026-03-01"), "path s3://lake/out", "append"),
        (REPLACE.format("s3a://lake/out"), "path s3://lake/out", "overwrite"),
        (REPLACE.format("s3a://lake/out/2026-03-01"), "path s3://lake/out", "append"),
        (HIVE.format(""), "table spark_catalog.d.t", "overwrite"),
        (HIVE.format("Map(day -> Some(1)), "), "table spark_catalog.d.t", "append"),
        (HIVE.format("[day=None], "), "table spark_catalog.d.t", "append"),
        ("CreateViewCommand `main`.`d`.`v`, select 1, false, PersistedView", "table main.d.v", "view"),
    ],
)
def test_only_an_overwrite_of_the_whole_ends_other_edges(command, target, verb):
    lines = shape(command, ORDERS).split("\n")
    assert (lines[0], lines[2]) == (f"@1 {target}", f"{verb} @1")


@pytest.mark.parametrize(
    ("path", "dataset"),
    [
        ("s3n://b/t/", "s3://b/t"),
        ("s3://b/t/a=1/b=x%20y/part-00000-1.snappy.parquet", "s3://b/t"),
        ("s3://b/env=prod/t/day=1", "s3://b/env=prod/t"),
        ("hdfs://nn:8020/t/000000_0", "hdfs://nn:8020/t"),
        ("gs://b/t/20260301T020000Z", "gs://b/t"),
        ("gs://b/t/2026/03/01/07/*.json", "gs://b/t"),
        ("gs://b/2026-03-01/t.csv", "gs://b/*/t.csv"),
        ("abfss://c@a.dfs.core.windows.net/t/v2", "abfss://c@a.dfs.core.windows.net/t/v2"),
        ("s3://b-20260301/sf3000/store_2", "s3://b-20260301/sf3000/store_2"),
    ],
)
def test_files_fold_into_their_dataset(path, dataset):
    assert (dataset_at(path), dataset_at(dataset)) == (dataset, dataset)


@pytest.mark.parametrize(
    ("log", "outcome", "reason"),
    [
        ([start(0, WRITE), end(0)], "succeeded", None),
        ([start(0, WRITE), job(0, 0), end(0, "boom")], "failed", None),
        ([start(0, WRITE), job(0, 0, "JobFailed"), end(0)], "succeeded", None),
        ([start(0, WRITE), job(0, 0), end(0, None)], "succeeded", None),
        ([start(0, WRITE), job(0, 0, "JobFailed"), end(0, None)], "failed", None),
        ([start(0, WRITE), end(0, None)], "failed", None),
        ([start(0, WRITE), end(0)[:-9]], "lost", "unfinished_write"),
        ([start(0, extended(ORDERS))], "started", None),
        ([start(0, extended("VanishCommand `d`.`t`")), end(0)], "lost", "unsupported"),
        ([start(0, WRITE)[:-9] + b"\n", end(0)], "lost", "unreadable_record"),
    ],
)
def test_outcomes(log, outcome, reason):
    [record] = records(*log)
    assert (record.outcome.value, record.gap and record.gap.reason.value) == (outcome, reason)


def test_a_write_has_one_id_before_and_after_its_log_has_its_end():
    assert records(start(0, WRITE))[0].id == records(start(0, WRITE), end(0))[0].id != records(start(1, WRITE))[0].id


def test_without_roots_an_inner_execution_is_told_from_another_threads_by_its_columns():
    other = extended("Relation d.other[a#50] parquet")
    save = start(0, extended(SAVE.format("[path=/out]"), ORDERS).replace("\n+-", "\n   +-"))
    log = [save, start(1, other), start(2, extended(ORDERS)), job(0, 2), end(2, None), end(1, None), end(0, None)]
    assert [record.text.split("\n")[0] for record in records(*log)] == [
        "@1 table spark_catalog.d.other",
        "@1 path file:/out",
    ]


def test_a_stream_is_a_gap_until_its_sink_is_named():
    scan = "StreamingDataSourceV2ScanRelation[value#7] KafkaTable"
    batch = [start(0, extended(scan), description="\nid = 1\nrunId = r-1\nbatch = 0"), end(0)]
    said = {"runId": "r-1", "sink": {"description": "FileSink[/out]"}}
    said["sources"] = [{"description": "KafkaV2[Subscribe[clicks]]"}]
    progress = line("org.apache.spark.sql.streaming.StreamingQueryListener$QueryProgressEvent", progress=said)
    assert "gap unsupported where a stream writes to" in records(*batch)[0].text
    assert records(*batch, progress)[0].text.split("\n") == [
        *("@1 path file:/out", "@2 path kafka://clicks", "append @1", "from @2", "#1 @2 value", "set #1 value"),
        *("writer creates", "writer strict", "plan extended"),
    ]


def test_a_databricks_job_is_named_by_its_id():
    [record] = records(start(0, WRITE), job(0, 0, **{"spark.jobGroup.id": "1_2_job-77-run-9-action-3"}), end(0))
    assert '{"job_id": "77"}' in record.tag
