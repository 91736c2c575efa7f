"""What the answers make of all that Spark's plans show or hide, on logs that real Spark wrote."""

import json
import re
from functools import cache

import pytest
import stores
import yaml
from mined_logs import mined_nights
from naming_workload import COLUMNS, JOBS
from plan_logs import ORDERS, end, extended, line, start
from recorded_cases import applications

from lineage_miner import Lineage
from lineage_miner.graph.names import Node
from lineage_miner.questions.readers import readers

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SETTING = "spark.sql.ui.explainMode=extended"
DAY = "2026-03-02T23:00"
LIMIT = "spark.sql.debug.maxToStringFields"


@pytest.fixture(scope="module")
def opened(tmp_path_factory):
    """Opens a store in which each case has one night. A later case is the same application under other settings."""

    @cache
    def store(*cases, assume="[]"):
        name = cases[0].encode()
        nights = [[log.replace(case.encode() + b'"', name + b'"') for log in applications(case)] for case in cases]
        mined = mined_nights(*([applications("naming_setup")] if name.startswith(b"naming") else []), *nights)
        state = {"state": json.dumps({"assumptions": yaml.safe_load(assume)})}
        return Lineage.open(stores.publish(tmp_path_factory.mktemp("store"), mined.span() | state, **mined.published()))

    return store


def rows(answer):
    return answer.to_dict("records")


def consumers(answer):
    return {row["consumer"].rpartition("/")[2] for row in rows(answer) if isinstance(row["consumer"], str)}


def said(answer):
    return " ".join(answer.attrs["doubts"])


def file(folder, **content):
    (folder / "file.yaml").write_text(yaml.safe_dump(content))
    return folder / "file.yaml"


@pytest.mark.parametrize("case", ["s_pruned", "s_pruned_x"])
def test_a_column_that_the_optimiser_prunes_is_used(opened, case):
    found = opened(case).impact(f"{case}.t.b")
    assert consumers(found) == {case}
    assert not [row for row in rows(opened(case).housekeeping()) if row["column"] == "b"]


def test_a_view_has_its_reader_in_an_extended_plan(opened):
    lineage = opened("s_view_x")
    for name in ("v", "v.id"):
        assert consumers(lineage.impact(f"s_view_x.{name}")) == {"s_view_x"}
    assert lineage.impact("s_view_x.t.x").attrs["verdict"] == "harmless"
    assert [(row["column"], row["doubts"]) for row in rows(lineage.housekeeping())] == [("x", [])]


def test_a_view_that_default_settings_hide_is_in_doubt(opened):
    lineage = opened("s_view")
    for name in ("v", "v.id"):
        found = lineage.impact(f"s_view.{name}")
        assert found.attrs["verdict"] == "inconclusive"
        assert SETTING in said(found)
    [claim] = [row for row in rows(lineage.housekeeping()) if row["asset"].endswith(".v")]
    assert "Spark's logging settings hide views" in claim["doubts"]


def test_the_assumption_that_is_offered_settles_it(opened):
    offered = re.search("`assume: (.*?)`", said(opened("s_view").housekeeping()))[1]
    found = opened("s_view", assume=offered).housekeeping()
    assert (said(found), len(found.attrs["assumed"])) == ("", 1)


@pytest.mark.parametrize(("case", "verdict"), [("s_view", "inconclusive"), ("s_view_x", "clean")])
def test_a_job_that_declares_a_view_has_no_finding_for_the_table_beneath(opened, tmp_path, case, verdict):
    job = {"name": "job", "owner": "us", "match": {"client": case}, "reads": [f"{case}.v"]}
    found = opened(case).audit(file(tmp_path, consumers=[job]), as_of=DAY)
    assert (rows(found), found.attrs["verdict"]) == ([], verdict)
    assert all(SETTING in doubt for doubt in found.attrs["inconclusive"])


def test_a_declared_view_accounts_only_for_what_it_could_read(opened, tmp_path):
    job = {"name": "job", "owner": "us", "match": {"client": "naming"}, "reads": ["default.few"]}
    found = opened("naming").audit(file(tmp_path, consumers=[job]), as_of="2026-03-03T23:00")
    reported = {row["asset"].rpartition(".")[2] for row in rows(found) if row["consumer"].endswith("/naming")}
    assert "staff" in reported
    assert "people" not in reported


def test_a_cut_list_leaves_a_table_of_the_same_name_in_another_schema_alone(tmp_path):
    lineage = mined_nights(applications("s_wide") + applications("s_pruned_x")).opened(tmp_path)
    assert lineage.sensitive("s_pruned_x.t.a").attrs["gaps"] == []


def test_a_cut_list_of_columns_ends_in_a_star(opened):
    assert [row["column"] for row in rows(opened("s_wide").schema("s_wide.made"))][24:] == ["c24", "*"]
    assert len(opened("s_wide_x").schema("s_wide_x.made")) == 31


@pytest.mark.parametrize(("case", "packed"), [("s_wide", "possible"), ("s_wide_x", "flows")])
def test_the_last_of_many_columns_is_followed(opened, case, packed):
    found = opened(case).sensitive(f"{case}.t.email")
    places = {row["asset"].rpartition(".")[2]: row["status"] for row in rows(found) if not row["consumer"]}
    assert places == {"t": "labelled", "v": "flows", "unique": "flows", "packed": packed}
    assert (LIMIT in said(found)) == (packed == "possible")
    assert f"spark_catalog.{case}.v" in {row["asset"] for row in rows(opened(case).impact(f"{case}.t.email"))}


@pytest.mark.parametrize("case", ["s_literal", "s_literal_x"])
def test_a_key_with_a_bracket_leaves_its_call_readable(opened, case):
    [place] = [row for row in rows(opened(case).sensitive(f"{case}.t.email")) if row["column"] == "c"]
    assert place["masked"]
    assert re.search(r"aes_?encrypt\(cast\(email as binary\), \?\)", place["expression"], re.IGNORECASE)


def used(snapshot, table):
    """The columns of a table that are seen to be used, and those of which that is in doubt."""
    asset = f"spark_catalog.default.{table}"
    nodes = [Node(asset, column) for column in COLUMNS]

    def is_doubted(*some):
        return snapshot.doubts.of([asset], "dependents", columns=some).doubts

    doubted = filter(is_doubted, nodes) if is_doubted(*nodes) else ()
    return {read.node.column for read in readers(snapshot, nodes, ())}, {node.column for node in doubted}


def test_with_the_recommended_settings_a_job_uses_the_columns_without_which_spark_refuses_it(opened):
    undecided, snapshot = [], opened("naming_x").snapshot()
    for job, (_, needed) in JOBS.items():
        seen, doubted = used(snapshot, job)
        assert seen <= set(needed) <= seen | doubted, job
        undecided += [job] * bool(doubted - seen)
    # Spark prints each as it would a list of the columns.
    assert undecided == ["starred", "dropped", "most", "filled"]


def test_with_default_settings_no_drop_is_harmless_until_the_job_has_run_with_others(opened):
    for name in ("computed.b", "eliminated"):
        found = opened("naming").impact(f"default.{name}")
        assert found.attrs["verdict"] == "inconclusive"
        assert SETTING in said(found)
        assert consumers(opened("naming", "naming_x").impact(f"default.{name}")) == {"naming"}
    assert used(opened("naming", "naming_x").snapshot(), "computed") == ({"a", "b"}, set())


def test_other_settings_are_no_change_of_the_pipeline(tmp_path):
    [*_, merged], [*_, merged_again] = applications("s_scd2"), applications("s_scd2_x")
    lineage = mined_nights(merged, merged_again.replace(b"s_scd2_x", b"s_scd2")).opened(tmp_path)
    assert [row for row in rows(lineage.history("s_scd2.people")) if row["at"].day > 2] == []


def test_a_view_breaks_with_the_view_that_it_stands_on(opened):
    broken = {row["asset"] for row in rows(opened("naming_x").impact("default.few.b")) if row["effect"] == "breaks"}
    assert "spark_catalog.default.fewer" in broken


def test_a_plan_that_shows_nothing_is_settled_by_its_applications_next_run(tmp_path):
    named = line("SparkListenerApplicationStart", **{"App Name": "nightly", "App ID": "1"})
    simple, whole = (named + start(0, text) + end(0) for text in ("== Physical Plan ==\nScan", extended(ORDERS)))
    for name, nights, doubted in (("worse", [whole, simple], True), ("better", [simple, whole], False)):
        found = mined_nights(*nights).opened(tmp_path / name).sensitive("shop.orders.id")
        assert ("spark.sql.ui.explainMode" in said(found)) == doubted


def rule(lineage, folder, source, target, **more):
    ends = {key: f"default.{name}" for key, name in {"source": source, "target": target, **more}.items()}
    [result] = rows(lineage.check(file(folder, rules=[{"name": "rule", "no_path": ends}])))
    return result["verdict"]


def test_a_rule_knows_that_an_edge_may_skip_a_view(opened, tmp_path):
    lineage = opened("naming_x")
    assert rule(lineage, tmp_path, "people", "summary") == "fail"
    assert rule(lineage, tmp_path, "people", "summary", except_through="few") == "pass"
    assert rule(lineage, tmp_path, "few", "summary") == "inconclusive"
    assert rule(lineage, tmp_path, "unread", "summary") == "pass"


@pytest.mark.parametrize("case", ["naming", "naming_x"])
def test_opaque_code_concerns_only_its_own_inputs_and_output(opened, tmp_path, case):
    def spread(column):
        found = opened(case).sensitive(f"default.{column}")
        places = {(row["asset"].rpartition(".")[2], row["status"]) for row in rows(found) if row["depth"]}
        return {place for place in places if place[1] != "reads"}, said(found)

    assert spread("staff.a") == ({("mapped", "possible")}, "")
    assert spread("staff.h") == spread("orders.a") == (set(), "")
    assert "from_driver" in spread("staff.c")[1]
    assert rule(opened(case), tmp_path, "idle", "from_driver") == "pass"
    assert rule(opened(case), tmp_path, "staff", "from_driver") == "inconclusive"
    assert opened(case).impact("default.orders").attrs["gaps"] == []
    audit = opened(case).audit(file(tmp_path, consumers=[]), as_of="2026-03-03T23:00")
    assert "floor" not in str(audit.attrs["inconclusive"])
