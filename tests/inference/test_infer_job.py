"""One store, taken through the life of a lake on real Spark."""

import csv
import shutil
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pyarrow.parquet as pq
import pytest
from deltalake import write_deltalake
from small_lakes import aged, customers, orders, write

from lineage_miner import Lineage
from lineage_miner.config import Source
from lineage_miner.core.secret_key import find_key
from lineage_miner.inference.job import infer
from lineage_miner.inference.lakes import scanning
from lineage_miner.inference.launch import plan
from lineage_miner.inference.settings import Lake, Settings

ORDERS, CUSTOMERS, EVENTS = orders(), customers(), orders(60_000, seed=5, first=10**6)[["order_id", "placed_at"]]
PAID = ORDERS[ORDERS.status == "paid"]


def fill(lake):
    write(lake / "orders", ORDERS, 1)
    write(lake / "events", EVENTS, 1)
    write_deltalake(lake / "customers", CUSTOMERS.assign(joined=CUSTOMERS.joined.dt.date), partition_by="country")
    aged(lake / "customers", 1)
    write(lake / "paid [new] 100%", PAID, 2)
    write(lake / "short_lived", ORDERS[:50], 2)
    (lake / "upload").mkdir()
    CUSTOMERS[::3].to_csv(lake / "upload" / "Customers.CSV", sep=";", index=False)
    aged(lake / "upload", 3)
    (lake / "nothing").mkdir()
    for name, content in (("damaged", b"PAR1 and no more"), ("damaged_and_large", b"PAR1" * 200_000)):
        (lake / name).mkdir()
        (lake / name / "part-0.parquet").write_bytes(content)


@pytest.fixture(scope="module")
def life(spark, mine, tmp_path_factory):
    folder = tmp_path_factory.mktemp("infer")
    lake, store, verdicts = folder / "lake", str(folder / "store"), folder / "verdicts.yaml"
    fill(lake)
    spark.createDataFrame(PAID[["order_id", "amount"]][:80]).createOrReplaceTempView("some_amounts")

    def run(evaluate=False, **settings):
        lakes = (Lake(str(lake)), Lake(table="some_amounts"))
        with pytest.MonkeyPatch.context() as patch:
            patch.delenv("LINEAGE_MINER_KEY", raising=False)
            patch.setattr(scanning, "SMALL_FILE_BYTES", 500_000)  # so that Spark's own reader has a turn
            return infer(spark, plan(Settings(store, lakes, **settings)), evaluate=evaluate)

    first = run()
    shutil.rmtree(lake / "damaged_and_large")
    shutil.rmtree(lake / "short_lived")
    write(lake / "few_events", EVENTS.sample(10, random_state=2), 4)
    verdicts.write_text(
        "confirmed: [{source: customers, target: upload}]\nrejected:\n- source: orders\n  target: paid [new] 100%"
    )
    second = run(verdicts=str(verdicts))
    third = run()
    with (folder / "log.csv").open("w") as log:
        statement = "create table few_events as select order_id, placed_at from events"
        csv.writer(log).writerows([("query_id", "query_text", "start_time"), (1, statement, "2026-01-01 10:00:00")])
    mine(store, Source(str(folder / "log.csv"), format="generic", dialect="postgres"))
    return SimpleNamespace(first=first, second=second, third=third, evaluated=run(evaluate=True), store=store)


def pairs(rows):
    return {(row.source, row.target) for row in (rows.itertuples() if isinstance(rows, pd.DataFrame) else rows)}


def test_parquet_delta_csv_and_catalog_tables_get_hints_in_a_new_store(life):
    expected = {
        ("orders", "paid [new] 100%"),
        ("orders", "short_lived"),
        ("customers", "upload"),
        ("paid [new] 100%", "some_amounts"),
    }
    lineage = Lineage.open(life.store, 1)
    assert pairs(life.first.hints) == pairs(lineage.edges(hints=True)) == expected
    assert lineage.edges().empty
    assert lineage.upstream("some_amounts.amount", hints=True).asset.tolist() == ["paid [new] 100%", "orders"]


def test_what_cannot_be_read_is_a_gap(life):
    gaps = Lineage.open(life.store, 1).gaps()
    expected = {"damaged": "unreadable", "damaged_and_large": "unreadable", "nothing": "empty"}
    assert dict(zip(gaps.file, gaps.reason, strict=True)) == expected


def test_a_new_small_table_costs_its_own_scan_and_a_second_look_at_its_large_parent(life):
    [hint] = [hint for hint in life.second.hints if hint.target == "few_events"]
    assert (life.second.scanned, hint.source) == (2, "events")
    assert hint.evidence[0].startswith("10 of 10 rows")


def test_a_rerun_scans_nothing_publishes_nothing_and_keeps_the_verdicts(life):
    assert (life.third.scanned, life.third.version, life.third.hints) == (0, 2, life.second.hints)
    assert {hint.target: hint.status for hint in life.third.hints} == {
        "upload": "confirmed",
        "few_events": "proposed",
        "some_amounts": "proposed",
    }


def test_a_later_mine_keeps_the_hints_and_its_edges_take_their_place(life):
    edges = Lineage.open(life.store).edges(hints=True)
    assert sorted((edge.target.rpartition(".")[2], edge.method) for edge in edges.itertuples()) == [
        ("few_events", "query_log"),
        ("some_amounts", "inferred"),
        ("upload", "inferred"),
    ]


def test_evaluation_recovers_the_logged_edge(life):
    figures = life.evaluated.evaluation
    assert [figures[edges]["right"] for edges in ("tables", "columns")] == [1, 2]
    assert (figures["missed"], figures["wrong"]) == ([], [])


def test_the_tables_hold_neither_the_key_nor_a_value(life):
    files = [*Path(life.store).glob("*/*.parquet"), *Path(life.store).glob("*/_delta_log/*.json")]
    stored = "".join(
        file.read_text() if file.suffix == ".json" else repr(pq.read_table(file).to_pylist()) for file in files
    )
    assert "customer_id" in stored
    assert [
        secret for secret in (find_key().secret.decode(), "example.com", CUSTOMERS.name[0]) if secret in stored
    ] == []
    assert [file.name for file in Path(life.store).iterdir() if file.is_file()] == []
