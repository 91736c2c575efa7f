"""What event logs say happened. Real Spark wrote those of tests/support/everyday_workload.py; logs/spark is by hand."""

import json
import re
from functools import cache
from pathlib import Path

import pytest
from mined_logs import mined_case, mined_nights
from plan_logs import ORDERS, end, extended, insert, job, line, records, start
from recorded_cases import applications

from lineage_miner.attribution import Labeller, identify
from lineage_miner.explanation import explain_spark
from lineage_miner.parse.plans.names import Names
from lineage_miner.sources.files import event_logs_in

BY_HAND = Path(__file__).parent / "logs" / "spark"
ENDED = line("SparkListenerApplicationEnd")


def short(asset):
    return asset.removeprefix("spark_catalog.").removeprefix("file:/lake")


@cache
def explained(case):
    by_hand = next(BY_HAND.glob(f"spark_{case}*"), None)
    return explain_spark(event_logs_in(str(by_hand)) if by_hand else [[log] for log in applications(case)])


def sources(case, target):
    return {short(edge["source"]) for edge in explained(case).edges if short(edge["target"]) == target}


def columns(case, target):
    edges = (edge for edge in explained(case).edges if short(edge["target"]) == target and edge["source_column"])
    return {(edge["source_column"], edge["target_column"], edge["how"]) for edge in edges}


def reads(case):
    return {".".join(filter(None, (short(read["asset"]), read["column"]))) for read in explained(case).reads}


def reasons(case):
    return sorted({gap["reason"] for gap in explained(case).gaps})


@cache
def statements(case):
    return [record for log in applications(case) for record in records(log)]


def modes(found, target):
    """The verb of each statement that writes a table or a path."""
    texts = (record.text for record in found if record.text.partition("\n")[0].endswith(target))
    return [verb for text in texts for verb in re.findall(r"^(create|append|overwrite|empty) @1$", text, re.MULTILINE)]


@pytest.mark.parametrize(
    ("case", "target", "expected"),
    [
        ("hidden", "/sales_hourly", "hidden.people"),
        ("hidden", "/out/totals", "hidden.people"),
        ("hidden", "hidden.from_relative", "/out/totals"),
        ("delta_path_spelling", "hdfs://nn:8020/lake/sales", "shop.orders"),
        ("delta_path_spelling", "hdfs://nn:8020/user/etl/out/totals", "shop.orders"),
        ("folders", "/sales", "/tills"),
        ("folders", "folders.both", "/tills /shops"),
        ("folders_x", "folders.both", "/tills /shops"),
        ("folders", "folders.one_file", "/prices/eu.csv"),
        ("s_stream", "s_stream.bronze", "/s_stream/landing"),
        ("streams", "streams.plain", "streams.people"),
        ("streams", "streams.contacts", "streams.bronze"),
        ("feeds", "/changed", "feeds.people"),
        ("feeds", "feeds.latest", "feeds.people feeds.source"),
        ("feeds_x", "feeds.latest", "feeds.people feeds.source"),
        ("partial", "partial.by_using", "partial.people"),
        ("writers", "writers.cloned", "writers.v2"),
        ("writers", "/cloned_path", "writers.v2"),
        ("counted", "counted.totals", "counted.whole"),
        ("placed", "elsewhere.streamed", "default.plain"),
        ("iceberg_3", "/from_ice", "ice.db.sink"),
        ("iceberg_3", "ice.db.mor", "iceberg.people ice.db.t"),
    ],
)
def test_the_sources_of_a_write(case, target, expected):
    assert sources(case, target) - {target} == set(expected.split())


@pytest.mark.parametrize("case", "folders folders_x streams feeds feeds_x partial writers training s_delta".split())
def test_everyday_work_leaves_no_gap(case):
    assert explained(case).gaps == []


@pytest.mark.parametrize(
    ("case", "expected"),
    [
        ("rdds", "rdds.mailed rdds.mailed_delta rdds.pulled.email"),
        ("read_without_execution", "shop.customers"),
        ("iceberg_3", "ice.db.mor"),
        ("s_count", "s_count.t s_count.t.day"),
        ("counted", "counted.whole counted.newest.day counted.nested.day"),
        ("placed", "default.plain elsewhere.made placed.parts.day"),
        ("scripted", "scripted.checked.id scripted.checked.day"),
        ("change_feed", "s3://lake/orders.amount"),
    ],
)
def test_reads_that_no_plan_names(case, expected):
    assert reads(case) >= set(expected.split())


def test_a_reader_of_an_rdd_may_use_any_column_of_its_own_tables(tmp_path):
    lineage = mined_case("rdds").opened(tmp_path)
    assert lineage.consumers("rdds.mailed")["consumer"].tolist() == ["spark:application/rdds"]
    with pytest.warns(UserWarning, match="A gap names spark_catalog.rdds.mailed"):
        assert lineage.impact("rdds.mailed.day").attrs["verdict"] == "inconclusive"


def test_a_count_that_iceberg_answers_from_its_manifests_is_a_gap():
    assert sum("only spark.sql.ui.explainMode" in record.text for record in statements("iceberg_3")) == 2


def test_icebergs_upkeep_and_its_metadata_tables_are_no_assets_and_no_runs():
    assert not [read for read in reads("iceberg_3") if "snapshots" in read or "manifests" in read]
    assert modes(statements("iceberg_3"), "ice.db.t") == ["create", *["append"] * 5]
    assert modes(statements("iceberg_3"), "ice.db.whole")[-1] == "empty"


@pytest.mark.parametrize("case", ["hidden", "redacted_target", "redacted_jdbc"])
def test_a_redacted_target_is_a_gap_and_no_asset(case):
    assert "redacted" not in str(explained(case).edges)
    assert reasons(case) == ["redacted"]
    assert "redaction.options.regex" in explained(case).gaps[0]["remedy"]


def test_a_file_is_no_asset_beside_its_folder():
    assert {read["asset"] for read in explained("s_csv").reads} == {"file:/lake/s_csv/rates"}
    assert len({edge["source"] for edge in explained("file_stream").edges}) == 1


@pytest.mark.parametrize(
    ("watched", "file", "dataset"),
    [
        ("s3a://lake/in", "s3a://lake/in/shop=1/a.json", "s3://lake/in"),
        ("s3a://lake/in/till-*.json", "s3a://lake/in/till-a.json", "s3://lake/in"),
        ("s3a://lake/{eu,us}/orders", "s3a://lake/eu/orders/a.json", "s3://lake/*/orders"),
        ("s3a://lake/in", "s3a://lake/inventory", "s3://lake/inventory"),
    ],
)
def test_a_stream_reads_the_folder_that_it_watches(watched, file, dataset):
    assert Names(watched=(watched,)).scanned(file).parts == (dataset,)


def test_a_change_feed_has_only_the_columns_of_its_table():
    assert columns("s_delta", "s_delta.changes") == {("id", "id", "copy"), ("email", "email", "copy")}
    assert columns("feeds", "feeds.fed") == {("id", "id", "copy"), ("email", "email", "copy")}


@pytest.mark.parametrize(
    ("target", "expected"),
    [
        *((f"partial.by_{how}", "create append") for how in ("setting", "using", "on", "writer", "where")),
        ("/by_path", "overwrite append append"),
        ("partial.whole", "create create"),
    ],
)
def test_an_overwrite_of_some_rows_adds(target, expected):
    assert modes(statements("partial"), target) == expected.split()


@pytest.mark.parametrize("name", ["dynamic_path", "dynamic_table", "replace_using"])
def test_two_jobs_that_fill_their_own_partitions_keep_their_edges(name, tmp_path):
    lineage = mined_nights((BY_HAND / f"spark_delta_{name}.jsonl").read_bytes()).opened(tmp_path)
    assert len(lineage.edges()) == 2


def test_a_job_that_replaces_a_table_and_then_adds_to_it_is_unchanged_by_an_upgrade(tmp_path):
    steps = [record for record in statements("partial") if "partial.by_writer" in record.text]
    earlier = [step._replace(text=re.sub(r"\n(plan|writer|fields) .*", "", step.text)) for step in steps]
    history = mined_nights(earlier, steps).opened(tmp_path).history("partial.by_writer")
    assert history["kind"].tolist() == ["schema"]


def test_before_spark_3_3_a_job_tells_of_dynamic_overwrites():
    write = start(0, extended(insert(options="__partition_columns=[day], [day#4]"), ORDERS))
    dynamic = {"spark.sql.sources.partitionOverwriteMode": "DYNAMIC"}
    assert modes(records(write, job(0, 0), end(0, None), write, job(1, 0, **dynamic), end(0, None)), "out") == [
        "overwrite",
        "append",
    ]


def test_a_table_that_a_partial_overwrite_makes_has_a_schema(tmp_path):
    schema = mined_nights(applications("s_partition")[0]).opened(tmp_path).schema("s_partition.out")
    assert schema["column"].tolist() == ["day", "a"]


def test_a_clone_has_every_column_and_a_restore_names_its_table():
    assert columns("s_clone", "s_clone.copy") == {("id", "id", "copy"), ("email", "email", "copy")}
    assert modes(statements("s_delta"), "s_delta.gen") == ["append", "append"]
    assert modes(statements("writers"), "listed_delta")[-1] == "empty"


def test_a_clone_of_no_known_source_is_a_gap_with_a_remedy():
    [gap] = explain_spark([[applications("s_clone")[0].replace(b"/t/_delta_log", b"/copy/_delta_log")]]).gaps
    assert ("s_clone.copy" in gap["detail"], "collect lake+" in gap["remedy"]) == (True, True)


@pytest.mark.parametrize("case", ["s_scd2", "s_scd2_x"])
def test_each_run_of_a_merge_has_the_source_that_delta_materialised(case):
    first, second = ([record.text for record in records(log)][-1] for log in applications(case))
    assert first == second
    assert ("phone", "phone", "transformation") in columns(case, f"{case}.people")


def test_a_merge_in_a_stream_keeps_what_was_done_to_its_batch():
    assert columns("idle", "idle.merged") >= {("email", "email", "aggregation"), ("id", None, "group")}


def test_a_join_of_two_streams_has_both_keys():
    joins = [edge for edge in explained("idle").edges if edge["how"] == "join" and edge["target"].endswith("joined")]
    assert {(short(edge["source"]), edge["source_column"]) for edge in joins} == {
        ("idle.east", "id"),
        ("idle.west", "id"),
    }


def test_a_source_with_nothing_new_keeps_its_edge(tmp_path):
    *first, last = [record for record in statements("idle") if "idle.united" in record.text]
    assert ("idle.west" in last.text, "\ngap " in last.text) == (False, False)
    assert len(mined_nights(first, [last]).opened(tmp_path).edges()) == 2


def test_columns_with_spaces_are_altered_and_fields_are_not():
    altered = [record.text.split("\n")[2:] for record in statements("altered") if "\nalter " in record.text]
    assert [[each.removeprefix("column ") for each in lines] for lines in altered[:3]] == [
        ["", "post code", "", "address"],
        ["post code", "zip code"],
        ["day", "", "zip code", ""],
    ]


def test_a_schema_is_dropped_with_its_tables(tmp_path):
    *before, dropped = statements("altered")
    lineage = mined_nights(before[:2], [dropped]).opened(tmp_path)
    assert (len(lineage.edges()), len(lineage.edges(as_of="2026-03-02T12:00"))) == (0, 1)


def test_a_column_that_spark_3_adds_has_no_known_name(tmp_path):
    table = "org.apache.spark.sql.delta.catalog.DeltaCatalog@1a, shop.t"
    made = extended(f"CreateTable {table}, [ColumnImpl(a,LongType,true)]")
    added = extended(f"AlterTable {table}, [org.apache.spark.sql.connector.catalog.TableChange$AddColumn@2b]")
    lineage = mined_nights(start(0, made) + end(0) + start(1, added) + end(1)).opened(tmp_path)
    assert lineage.schema("shop.t")["column"].tolist() == ["a", "*"]


def test_a_table_that_is_replaced_has_its_new_columns(tmp_path):
    assert mined_case("scripted").opened(tmp_path).schema("scripted.checked")["column"].tolist() == ["id"]


def test_a_list_of_columns_that_is_cut_ends_in_a_star():
    [made] = [record.text for record in statements("s_wide") if "\ndeclare " in record.text]
    assert "column c24\ncolumn *\ngap cut_plan" in made


@pytest.mark.parametrize("case", ["training", "training_3"])
def test_the_files_of_a_model_are_no_assets(case):
    assert {short(read["asset"]) for read in explained(case).reads} == {"training.people"}
    assert {short(edge["target"]) for edge in explained(case).edges} == {"training.scores"}
    assert set(reasons(case)) <= {"unknown_column"}


def who(record):
    labels, _ = Labeller().read("", record.tag, record.dialect)
    return identify((), record.account, None, record.client, labels, None)


def test_each_user_of_spark_connect_is_a_consumer():
    assert [who(record).consumer for record in statements("connect")[1:]] == ["analyst"] * 4 + ["intern_2"] * 4


def test_an_application_is_a_job_unless_a_batch_may_lack_a_source():
    assert {who(record).consumer for record in statements("folders")} == {"spark:application/folders"}
    assert {record.text.split()[2] for record in statements("folders") if not who(record).is_job} == {
        "spark_catalog.folders.both"
    }


def test_a_statement_has_its_application_and_its_line_of_code():
    facts = json.loads(statements("s_count")[-1].facts)
    assert (facts["application"], facts["call_site"]) == ("s_count", "collect at s_count.py:7")
    stack = "org.apache.spark.sql.DataFrameWriter.save(DataFrameWriter.scala:239)\ncom.shop.Load$.main(Load.scala:41)"
    [record] = records(start(0, extended(ORDERS), description="load of ann@example.com", details=stack), end(0))
    assert json.loads(record.facts) == {"call_site": "save at Load.scala:41"}


def test_applications_that_start_together_share_no_id():
    found = [record for log in event_logs_in(str(BY_HAND / "spark_same_millisecond")) for record in records(*log)]
    assert len({record.id for record in found}) == len(found) == 2


def test_a_compacted_log_is_a_gap():
    assert "unreadable_record" in reasons("compacted")


def read(number):
    return start(number, extended(ORDERS)) + end(number)


@pytest.mark.parametrize(
    ("log", "lost"),
    [
        ([read(5), read(8), read(9), ENDED], [6]),
        ([read(0), end(1)], [1]),
        ([read(0), job(0, 1), end(1, None)], [1]),
        ([read(0), job(0, 1), ENDED], [1]),
        ([read(0), read(2), read(4_000_000)], [1]),
        ([read(1), read(0), read(2), ENDED], []),
        ([read(0), read(2), job(0, 1)], []),
        ([read(0), end(1, "it could not be planned"), end(2, None), ENDED], []),
    ],
    ids=["numbers", "an end", "an old end", "a job", "long ago", "out of order", "being planned", "never planned"],
)
def test_executions_that_the_driver_dropped_are_a_gap(log, lost):
    assert [record.line for record in records(*log) if record.gap and "dropped" in record.gap.detail] == lost
