"""Answers that leave nothing out without saying so."""

import pytest
from stores import publish

from lineage_miner import Lineage
from lineage_miner.cli.lineage import upstream, why


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    edges = [{"source": f"db.{a}", "target": f"db.{b}", "shape_id": 1} for a, b in ("ab", "bc", "ac")]
    flag = edges[0] | {"source_column": "age", "target_column": "adult", "how": "condition", "kind": "indirect"}
    plan = "@1 table db.b\n@2 table db.a\nappend @1\nfrom @2\n#1 @2 age\n#2 = (#1 > ?)\nset #2 adult"
    shapes = [{"shape_id": 1, "text": plan}]
    return publish(tmp_path_factory.mktemp("store"), edges=edges, column_edges=[flag], shapes=shapes)


def test_a_tree_marks_an_edge_to_what_it_shows_elsewhere(store, capsys):
    upstream("c", store)
    assert capsys.readouterr().out.splitlines() == ["db.c", "├── db.a", "└── db.b", "    └── db.a  (shown elsewhere)"]


def test_a_column_that_only_conditions_feed_says_so(store, capsys):
    upstream("b.adult", store)
    assert "it depends on db.a.age" in capsys.readouterr().err


def test_a_plan_is_shown_like_sql(store, capsys):
    why("a", "b", store)
    assert "INSERT INTO db.b SELECT age > ? AS adult FROM db.a" in capsys.readouterr().out


def test_the_api_lists_assets_and_finds_drift(store, tmp_path):
    lineage = Lineage.open(store)
    assert list(lineage.assets()["asset"]) == ["db.a", "db.b", "db.c"]
    assert [list(lineage.assets(text)["asset"]) for text in ("B.C", "d*.a", "x")] == [["db.c"], ["db.a"], []]
    (tmp_path / "c.sql").write_text("insert into db.c select x from db.a")
    drift = lineage.drift(tmp_path / "c.sql", dialect="mysql")
    assert drift[["status", "source"]].to_numpy().tolist() == [["not_designed", "db.b"]]
