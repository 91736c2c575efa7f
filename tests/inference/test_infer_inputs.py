"""What `infer` settles before Spark starts."""

import os
import sys
from pathlib import Path

import pytest
from deltalake import write_deltalake
from small_lakes import START, aged, orders, write

from lineage_miner.cli.main import main
from lineage_miner.core.errors import ConfigError, InputError
from lineage_miner.core.model import DAY
from lineage_miner.inference.job import Knowledge
from lineage_miner.inference.lakes.tables import as_plain_files, waves
from lineage_miner.inference.launch import plan
from lineage_miner.inference.settings import Lake, Settings, VerdictFile, load_settings

CONF, ROWS = Path(__file__).parents[2] / "conf", orders(20)


def tables(lake, **more):
    return {table.name: table for table in plan(Settings(str(lake / "store"), (Lake(str(lake), **more),))).tables}


def test_folders_and_loose_files_are_tables_and_the_store_is_not(tmp_path):
    write(tmp_path / "a", ROWS, 5)
    write(tmp_path / "a" / "day=1", ROWS, 3)
    write(tmp_path / "store" / "edges", ROWS, 1)
    write(tmp_path / "_temporary", ROWS, 1)
    for name in ("a/_SUCCESS", "a/README.txt", "b.csv", "notes.txt", "c/rows.orc"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("x,y\n1,2\n")
    (tmp_path / "a" / "loop").symlink_to(tmp_path)
    found = tables(tmp_path)
    assert {name: (len(t.files), t.flaw and t.flaw.reason) for name, t in found.items()} == {
        "a": (2, None),
        "b": (1, None),
        "c": (0, "unknown_format"),
    }
    assert found["a"].born == START + 3 * DAY


def test_a_version_changes_with_the_files_and_a_budget_keeps_the_oldest(tmp_path):
    write(tmp_path / "a", ROWS, 1)
    before = tables(tmp_path)["a"]
    assert tables(tmp_path)["a"].version == before.version
    write(tmp_path / "a" / "more", orders(9000), 2)
    after = tables(tmp_path)["a"]
    assert (after.version != before.version, after.born) == (True, before.born)
    assert (after.within(0.001).files, after.within(0.001).flaw.reason) == (before.files, "over_budget")
    assert waves([after, before]) == [[before], [after]]


def test_a_delta_table_is_its_current_files_and_as_old_as_its_first(tmp_path):
    write_deltalake(tmp_path / "a", ROWS)
    aged(tmp_path / "a", 1)
    before = tables(tmp_path)["a"]
    write_deltalake(tmp_path / "a", ROWS[:5], mode="overwrite")
    after = as_plain_files(tables(tmp_path)["a"])
    assert (len(after.files), after.born, after.version != before.version) == (1, START + DAY, True)


def test_a_table_takes_the_name_that_the_logs_have_for_it(tmp_path):
    for name in ("Orders", "customers", "by_place", "unknown"):
        write(tmp_path / name, ROWS, 1)
    logs = Knowledge(
        dict.fromkeys(["p.raw.orders", "p.raw.customers", "p.silver.customers", f"file:{tmp_path}/by_place/"])
    )
    assert [table.name for table in logs.named(list(tables(tmp_path).values()))] == [
        "p.raw.orders",
        f"file:{tmp_path}/by_place/",
        "customers",
        "unknown",
    ]
    assert "p.silver.customers" in [table.name for table in logs.named(list(tables(tmp_path, name="silver").values()))]
    with pytest.raises(InputError, match="would both be called"):
        logs.named([*tables(tmp_path).values()] * 2)


def test_the_examples_load():
    assert load_settings(CONF / "inference.yaml").budget == Settings().budget
    names = ["p.silver.customers", "sandbox.ad_audience", "p.raw.orders", "sandbox.coupon_report"]
    assert VerdictFile(str(CONF / "verdicts.yaml")).resolved(names) == {
        ("p.silver.customers", "sandbox.ad_audience"): "confirmed",
        ("p.raw.orders", "sandbox.coupon_report"): "rejected",
    }


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("rejected:\n- {source: odrers, target: b}", r"line 2, rejected\[0\].source: .*Did you mean orders"),
        ("rejected:\n- {source: b, target: b}", "the same table"),
        ("confirmed: [{source: orders, target: b}]\nrejected: [{source: ORDERS, target: b}]", "also confirmed"),
        ("reject: []", "Did you mean `rejected`"),
    ],
)
def test_a_verdict_that_would_do_nothing_is_refused(tmp_path, text, said):
    (file := tmp_path / "verdicts.yaml").write_text(text)
    with pytest.raises(ConfigError, match=said):
        VerdictFile(str(file)).resolved(["orders", "b"])


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--store s", "No tables are named"),
        ("lake", "No store is named"),
        ("nowhere --store s", "nowhere: no such folder"),
        ("lake/a --store s", "is one table. Give the folder above it"),
        ("empty --store s", "no table here"),
        ("lake --store s --key-file short", "under 16 characters"),
        ("lake --store s --verdicts nowhere.yaml", "nowhere.yaml: No such file"),
        ("lake --store s --key-file s/key", "inside the store"),
        ("lake --store s3a://example/store", "needs a hash key"),
        ("--conf budget.yaml", "line 2, budget: `rows` must be"),
    ],
)
def test_bad_input_is_refused_with_its_remedy(tmp_path, monkeypatch, capsys, arguments, said):
    write(tmp_path / "lake" / "a", ROWS, 1)
    (tmp_path / "empty").mkdir()
    (tmp_path / "short").write_text("hunter2")
    (tmp_path / "budget.yaml").write_text("store: s\nbudget: {rows: 0}")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", {k: v for k, v in os.environ.items() if not k.startswith("LINEAGE_MINER")})
    monkeypatch.setattr(sys, "argv", ["lineage-miner", "infer", *arguments.split()])
    with pytest.raises(SystemExit) as stop:
        main()
    assert (stop.value.code, said in capsys.readouterr().err, Path("s").exists()) == (2, True, False)


def test_a_schemas_folder_holds_tables_and_icebergs_files_are_not_its_rows(tmp_path):
    write(tmp_path / "hive.db" / "a", ROWS, 1)
    write_deltalake(tmp_path / "lake" / "gold" / "b", ROWS)
    write(tmp_path / "lake" / "gold" / "c", ROWS, 1)
    write(tmp_path / "ice" / "data", ROWS, 1)
    (tmp_path / "ice" / "metadata").mkdir()
    (tmp_path / "ice" / "metadata" / "v1.metadata.json").write_text("{}")
    found = {name: table.flaw.reason if table.flaw else table.format for name, table in tables(tmp_path).items()}
    assert found == {"hive.a": "parquet", "lake.gold.b": "delta", "lake.gold.c": "parquet", "ice": "unknown_format"}
