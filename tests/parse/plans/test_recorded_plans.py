"""Real logs: those in logs/, and the public samples."""

from itertools import pairwise
from pathlib import Path

import fleet_workload
import lake_workload
import pytest
import shop_workload
import workloads

from lineage_miner.explanation import explain_spark
from lineage_miner.sources.files import event_logs_in

LOGS = Path(__file__).parent / "logs"
# `explain` adds up a log's edges. These targets lose or rename some later, which takes a store to show.
UNDONE = "overwritten delta_replaced delta_overwritten before renamed dropped i_over i_drop d_ins".split()


def explained(path):
    return explain_spark(event_logs_in(str(path)))


def scored(log, cases):
    result = explained(LOGS / log)
    edges = [edge for edge in result.edges if workloads.short(edge["target"]) not in UNDONE]
    with_gaps = [gap["detail"].rpartition(" ")[2] for gap in result.gaps]
    score = workloads.score([case for case in cases if case.target not in UNDONE], edges, with_gaps)
    assert (score.false_edges, score.silent_misses) == ([], [])
    return [target for target, _ in score.misses]


def test_hive_iceberg_and_jdbc_on_spark_3():
    last = [case.target for case in lake_workload.CASES].index("d_where")
    assert scored("spark-3.5-formatted.zstd", lake_workload.CASES[: last + 1]) == ["from_jcat"]


def test_extended_plans():
    cases = [case for case in (*shop_workload.CASES, *lake_workload.CASES) if not case.target.startswith("i_")]
    assert scored("spark-4.2-extended.zstd", cases) == ["aip", "driver", "mapped", "rdd"]


def test_set_operations_recursion_and_partial_overwrites_on_spark_4():
    assert scored("spark-4.2-formatted.zstd", fleet_workload.CASES) == []


def tail(asset):
    return asset.rpartition("/")[2].removeprefix("spark_catalog.").removeprefix("hive_metastore.")


def copies(source, target, columns):
    return {f"{source} > {target}", *(f"{source}.{column} > {target}.{column}" for column in columns.split())}


PEOPLE = "id firstname middlename lastname gender birthdate ssn salary"
Q72 = "catalog_sales catalog_returns customer_demographics date_dim household_demographics inventory item promotion"
SAMPLES = {
    "databricks-11.3-delta-rtas.zstd": (
        "default.people_large_2",
        copies("default.people_large_2", "default.people_large", PEOPLE),
    ),
    "databricks-13.3-photon.zstd": ("store_sales household_demographics time_dim store", set()),
    "dataproc-3.5-tpcds-q72.zstd": (f"{Q72} warehouse", set()),
    "emr-3.3-extended-ctas.zstd": (
        "large_dataset",
        copies("large_dataset", "default.final_results", "col1")
        | {"large_dataset.col2 > default.final_results.sum_col2"},
    ),
    "spark-2.2-csv-join.zstd": ("simple1.csv simple2.csv", set()),
    "spark-3.1-cut-off": ("", set()),
    "spark-3.1-four-formats": (
        "smalldec.parquet",
        {e for f in ("csv", "parquet", "orc", "json") for e in copies("smalldec.parquet", f"writeDF.{f}", "value")},
    ),
    "spark-3.1-jdbc-read.zstd": ("jdbc.tbls", set()),
    "spark-3.5-python-udf": (
        "input.parquet",
        copies("input.parquet", "python_udf", "id value") | {"input.parquet.value > python_udf.doubled"},
    ),
    "spark-4.1-cache-views.zstd": ("", set()),
}


def direct(result):
    return {
        " > ".join(".".join(filter(None, [tail(edge[end]), edge[f"{end}_column"]])) for end in ("source", "target"))
        for edge in result.edges
        if edge["kind"] == "direct"
    }


@pytest.mark.parametrize("name", SAMPLES)
def test_sample(shared, name):
    result, (reads, edges) = explained(shared / "samples/spark" / name), SAMPLES[name]
    assert {tail(read["asset"]) for read in result.reads} == set(reads.split())
    assert direct(result) == edges
    gaps = {name: {"unnamed_system"} for name in ("spark-3.1-jdbc-read.zstd", "databricks-11.3-delta-rtas.zstd")}
    gaps["spark-3.1-cut-off"] = {"opaque_code"}
    assert {gap["reason"] for gap in result.gaps} == gaps.get(name, set())


def test_the_rolling_sample(shared):
    [folder] = (shared / "samples/spark").glob("eventlog_v2_*")
    result = explained(folder)
    columns = " ".join(read["column"] for read in result.reads if read["column"])
    assert (direct(result), len(columns.split()), result.gaps) == (copies("input", "output", columns), 19, [])
    assert result.edges[0]["source"].startswith("s3://")


def test_the_wide_sample(shared):
    result = explained(shared / "samples/spark/spark-3.1-dsv2-wide.zstd")
    chain = ["lotscolumnsout", "logscolumsout.orc", "lotsofcolumnsout.json", "jsonoutparquet"]
    assert {(tail(e["source"]), tail(e["target"])) for e in result.edges} == set(pairwise(chain))
    assert all(edge["source_column"] == edge["target_column"] for edge in result.edges)
    assert sum(tail(edge["target"]) == chain[1] for edge in result.edges) == 433
    assert ({tail(read["asset"]) for read in result.reads}, result.gaps) == ({*chain[:3], "trucks-comments.csv"}, [])
