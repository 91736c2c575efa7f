"""What jobs/collect_catalog.py writes, on a real session."""

import pytest
from mined_lakes import collected

from lineage_miner import Lineage
from lineage_miner.config import Source
from lineage_miner.core.errors import InputError
from lineage_miner.mining.ingest.histories import rows_in
from lineage_miner.mining.spark.catalog import collect_catalogs, queried_history
from lineage_miner.sources.files import local_exports
from lineage_miner.store.tables import CommitRow

STATEMENTS = """
    create table listed.orders (id int comment 'The key', ship struct<cost: decimal(8, 2)>) using delta;
    insert into listed.orders values (1, null), (2, null);
    alter table listed.orders add constraint known check (id <> 1234567);
    create table listed.gone (id int) using parquet;
    create view listed.broken as select id from listed.gone;
    drop table listed.gone;
    use listed;
    create view shown.paid (n) as select id from orders where cast(id as string) <> 'hunter2';
    use default
"""


@pytest.mark.real
def test_tables_views_and_histories(spark, mine, tmp_path):
    for schema in ("listed", "shown"):
        spark.sql(f"create schema {schema} location '{tmp_path}/{schema}'")
    try:
        for statement in STATEMENTS.split(";"):
            spark.sql(statement)
        first, again = (collect_catalogs(spark, tmp_path / "exports") for _ in range(2))
        queried = queried_history(spark, "listed.orders", CommitRow("", "delta", "commit", 0), None).commits
        with pytest.raises(InputError, match="cannot be listed"):
            collect_catalogs(spark, tmp_path / "exports", ["nothing"])
    finally:
        for schema in ("shown", "listed"):
            spark.sql(f"drop schema {schema} cascade")
    assert "listed.broken" in [missing.what for missing in first.missing]
    assert (first.found["commit"] >= 3, again.found["commit"]) == (True, 0)
    assert not any(
        word in file.read_text() for file in (tmp_path / "exports").iterdir() for word in ("hunter2", "1234567")
    )

    rows = rows_in(local_exports(first.files[1], Source(first.files[1])))
    read = [row for row in rows if row.location.endswith("/orders") and row.kind != "listing"]
    told = [[(it.version, it.action, it.rows_written) for it in each] for each in (queried, read)]
    assert told == 2 * [[(0, None, None), (1, "add", 2), (2, None, None)]]
    assert (queried[-1].types, queried[-1].definition) == (read[-1].types, read[-1].definition)

    mine(tmp_path / "store", tmp_path / "exports")
    lineage = Lineage.open(tmp_path / "store")
    assert list(lineage.schema("listed.orders")["data_type"]) == ["int", "struct<cost:decimal(8,2)>"]
    hit = set(lineage.impact("listed.orders.id")[["asset", "effect"]].itertuples(index=False, name=None))
    assert {("spark_catalog.shown.paid", "breaks"), ("spark_catalog.listed.orders", "refused")} <= hit


@pytest.mark.thorough
def test_a_cleaned_log_with_sparks_newer_features(spark, tmp_path):
    features = {"checkpointPolicy": "v2", "checkpointInterval": 2, "columnMapping.mode": "name"}
    features |= {"enableTypeWidening": "true", "enableInCommitTimestamps": "true", "enableDeletionVectors": "true"}
    settings, table = ", ".join(f"'delta.{key}' = '{it}'" for key, it in features.items()), f"delta.`{tmp_path}/lake/t`"
    spark.sql(f"create table {table} (`a b` int, v varchar(5)) using delta tblproperties ({settings})")
    spark.sql(f"insert into {table} values (1, 'a'), (2, 'b')")
    spark.sql(f"delete from {table} where `a b` = 1")
    for version in (0, 1):
        (tmp_path / "lake" / "t" / "_delta_log" / f"{version:020}.json").unlink()
    listing, last = collected(tmp_path / "lake", tmp_path / "exports")
    assert (listing.problem, last.columns, last.types) == (None, ["a b", "v"], ["int", "varchar(5)"])
    assert (last.version, last.action, last.rows_deleted) == (2, "delete", 1)
