"""`demo` and `mine`, installed outside the checkout: from the wheel, and with the oldest Spark from a git URL."""

import json

from commands import run
from reference import inferred

from lineage_miner.graph.graph import Graph

LOG = """time,account,text
2026-03-02 10:00:00,etl,insert into mart.paid (id) select id from raw.orders
2026-03-02 10:01:00,etl,insert into ( from from
"""


def test_the_demo_from_the_wheel(reference):
    assert "Published version 1" in reference.printed
    assert "prod.gold.top_markets" in {edge["target"] for edge in reference.graph.edges()}


def test_mine_from_the_wheel(from_wheel, tmp_path):
    assert_mine_publishes_and_then_fails_below_the_floor(from_wheel, tmp_path)


def test_the_demo_from_git(reference, from_git, tmp_path):
    run(from_git / "lineage-miner", "demo", tmp_path, cwd=tmp_path)
    graph = Graph.open(tmp_path / "store")
    reference.assert_mined_alike(graph)
    assert inferred(graph) == inferred(reference.graph) != []


def test_mine_from_git(from_git, tmp_path):
    assert_mine_publishes_and_then_fails_below_the_floor(from_git, tmp_path)


def assert_mine_publishes_and_then_fails_below_the_floor(installed, tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    (tmp_path / "lineage.yaml").write_text("alarms: {coverage_floor: 0.9}")
    options = ("--dialect", "postgres", "--store", "store", "--conf", "lineage.yaml", "--summary", "run.json")
    run(installed / "lineage-miner", "mine", "log.csv", *options, cwd=tmp_path, code=1)

    graph, summary = Graph.open(tmp_path / "store"), json.loads((tmp_path / "run.json").read_text())
    assert [edge["target"].endswith("mart.paid") for edge in graph.edges()] == [True]
    assert summary["alarms"] == ["Understood 1 of the 2 statements that this run added; `coverage_floor` is 0.9."]
    stored = json.loads(graph.store.published["summary"])
    assert stored | {"seconds": None} == summary | {"seconds": None}
    assert stored["seconds"].keys() == summary["seconds"].keys() >= {"Reading logs", "Publishing"}
