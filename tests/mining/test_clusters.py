"""What can be told without a cluster. tests/cluster has the rest."""

import re
from pathlib import Path

import pytest

import lineage_miner
from lineage_miner.config import Config, Source
from lineage_miner.core.errors import LineageError
from lineage_miner.mining.launch import mine_locally
from lineage_miner.store.delta_tables import location_of
from lineage_miner.store.reader import StoreReader


def uses_of(pattern):
    files = sorted(Path(lineage_miner.__file__).parent.rglob("*.py"))
    return [file.name for file in files if re.search(pattern, file.read_text())]


def test_the_package_uses_nothing_that_spark_connect_lacks():
    assert uses_of(r"sparkContext|\._jvm|\._jdf|(?<!`)\.rdd\b|\.cache\(\)|\.persist\(") == []


def test_only_one_module_uses_arrow_calls_that_spark_3_lacks():
    assert uses_of(r"\.toArrow\(|applyInArrow|arrow_udf\(|createDataFrame\(pa\.") == ["frames.py"]


def test_a_store_in_a_schema_is_refused_where_there_is_no_catalog():
    with pytest.raises(LineageError, match="needs a cluster's catalog"):
        mine_locally(Config("schema://main.lineage", (Source("logs"),)), print)
    with pytest.raises(LineageError, match="Give the path"):
        StoreReader("schema://main.lineage")


def test_a_schema_must_exist_and_hold_no_strangers_under_the_stores_names(spark, tmp_path):
    with pytest.raises(LineageError, match="no schema shared"):
        location_of(spark, "schema://shared")
    spark.sql(f"CREATE SCHEMA shared LOCATION '{tmp_path}/a b'")
    try:
        assert location_of(spark, "schema://shared") == f"file:{tmp_path}/a b"
        spark.sql("CREATE TABLE shared.runs (id int) USING parquet")
        with pytest.raises(LineageError, match="a schema of its own"):
            location_of(spark, "schema://shared")
    finally:
        spark.sql("DROP SCHEMA shared CASCADE")
