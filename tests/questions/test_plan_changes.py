"""What the change log, a diff and a root cause make of Spark's plans, from logs that real Spark wrote."""

import json
from functools import cache

import pyarrow as pa
import pytest
from changing_jobs import QUERIES, WRITERS
from mined_logs import mined_case, mined_nights
from recorded_cases import CASES, applications

from lineage_miner.graph.names import Node
from lineage_miner.questions.history import histories
from lineage_miner.sources.records import Record
from lineage_miner.sources.spark.events import records_in

FIRST, SECOND = "2026-03-02T12:00", "2026-03-03T12:00"
OUTPUTS = {f"file:/lake/out/{job}" for job in QUERIES}


def sampled(first, *others):
    """Cases of which only the first is among the quick tests."""
    return [first, *(pytest.param(*([it] if isinstance(it, str) else it), marks=pytest.mark.thorough) for it in others)]


@cache
def night(case, name="nightly", last_only=False):
    """The records of a case, as if one application had run them all."""
    logs = applications(case)[-last_only:]
    found = (record for log in logs for record in records_in([log]) if isinstance(record, Record))
    return [
        it._replace(client=name, facts=json.dumps(json.loads(it.facts or "{}") | {"application": name})) for it in found
    ]


def as_earlier_release(case):
    shapes = json.loads(pa.input_stream(CASES.parent / "earlier_shapes.zstd", "zstd").read())[case]
    like = night(case)[0]._replace(facts=None, literals=None)
    return [like._replace(at=at, text=text, id=str(at)) for at, text in shapes]


def later_changes(lineage, since=FIRST):
    """The rows of every asset's change log after the first night."""
    snapshot = lineage.snapshot()
    logs = histories(snapshot.store, [*map(Node, lineage.assets()["asset"])], None)
    return [row for rows in logs.values() for row in rows if row["at"].isoformat() > since]


def told(rows):
    return [(row["asset"], row["column"], row["change"], row["breaking"]) for row in rows]


@pytest.mark.parametrize("case", sampled("s_join", "s_join_x"))
def test_a_left_join_that_became_an_inner_one_shows_in_every_answer(case, tmp_path):
    lineage, out = mined_case(case).opened(tmp_path), f"spark_catalog.{case}.out"
    [change] = later_changes(lineage)
    assert told([change]) == [(out, None, "statement changed", True)]
    assert (change["application"], change["account"]) == (case, "root")
    assert change["before"].replace("LEFT JOIN", "JOIN") == change["after"] != change["before"]
    assert change["after"].endswith(f".a JOIN spark_catalog.{case}.b ON a.id = b.id")
    assert told(lineage.diff(FIRST, SECOND).to_dict("records")) == told([change])
    assert lineage.diff(SECOND, FIRST)["after"].tolist() == [change["before"]]
    assert lineage.root_cause(out, since=FIRST)["change"].tolist() == ["statement changed"]
    [evidence] = lineage.why(f"{case}.b", out).to_dict("records")
    assert (evidence["statement"], evidence["recent_runs"][0]["application"]) == (change["after"], case)


@pytest.mark.parametrize("case", ["s_append", "s_partition"])
def test_a_column_that_a_write_adds_is_safe(case, tmp_path):
    lineage = (mined := mined_case(case)).opened(tmp_path)
    assert mined.day_by_day().contents() == mined.contents()
    changes = told(later_changes(lineage))
    assert (f"spark_catalog.{case}.out", "b", "column added", False) in changes
    assert not any(breaking for *_, breaking in changes)
    assert lineage.diff(FIRST, SECOND)["change"].tolist() == ["column added"]
    assert lineage.schema(f"{case}.out")["column"].tolist()[-2:] == ["a", "b"]


@pytest.mark.parametrize("case", sampled("s_scd2", "s_scd2_x"))
def test_a_second_append_and_a_merge_whose_source_delta_kept_are_no_change(case, tmp_path):
    lineage = mined_case(case).opened(tmp_path)
    assert later_changes(lineage) == []
    assert lineage.diff(FIRST, SECOND).empty


def test_other_strategies_and_other_logging_are_no_change(tmp_path):
    nights = ("c_default", "c_sort_merge", "c_plain", "c_extended", "c_default")
    lineage = mined_nights(*map(night, nights)).opened(tmp_path)
    assert told(later_changes(lineage)) == []
    assert lineage.diff(FIRST, "2026-03-05T12:00").empty
    assert "may not be seen" in lineage.diff(FIRST, "2026-03-05T12:00").attrs["unseen"]
    assert lineage.root_cause("file:/lake/out/inferred", since=FIRST).empty
    assert "On 5 Mar 2026, 6 Mar 2026, the plan" in lineage.history("file:/lake/out/inferred").attrs["unseen"]


@pytest.mark.parametrize(("before", "after"), sampled(("c_default", "c_changed"), ("c_extended", "c_changed_extended")))
def test_each_change_of_rows_is_breaking(before, after, tmp_path):
    lineage = mined_nights(night(before), night(after)).opened(tmp_path)
    assert {row["asset"] for row in later_changes(lineage) if row["breaking"]} == OUTPUTS
    assert set(lineage.diff(FIRST, SECOND).query("breaking")["asset"]) == OUTPUTS


@pytest.mark.thorough
def test_a_diff_keeps_a_change_that_came_before_other_logging(tmp_path):
    lineage = mined_nights(*map(night, ("c_default", "c_changed", "c_changed_extended"))).opened(tmp_path)
    assert set(lineage.diff(FIRST, "2026-03-04T12:00").query("breaking")["asset"]) == OUTPUTS
    assert lineage.diff(SECOND, "2026-03-04T12:00").empty


@pytest.mark.thorough
def test_an_outer_join_is_compared_even_on_the_night_of_other_logging(tmp_path):
    lineage = mined_nights(night("c_default"), night("c_changed_extended")).opened(tmp_path)
    changed = {row["asset"].rpartition("/")[2] for row in later_changes(lineage)}
    assert {"left_to_inner", "left_to_full", "which_join", "filter_gone"} <= changed


@pytest.mark.thorough
@pytest.mark.parametrize("name", ["nightly", "pyspark-shell"])
def test_no_way_of_writing_changes_from_its_first_night_on(name, tmp_path):
    nights = [night(case, name) for case in ("c_first_writes", "c_writes", "c_writes_extended", "c_writes")]
    changes = later_changes(mined_nights(*nights).opened(tmp_path))
    assert {(row["at"].day, row["change"]) for row in changes} == {(3, "now fed by spark_catalog.default.a")}


@pytest.mark.parametrize(
    ("before", "after"),
    sampled(
        ("append", "overwrite"), ("overwrite", "append"), ("append", "sql_merge_all"), ("overwrite", "replace_where")
    ),
)
def test_another_way_of_writing_is_breaking(before, after, tmp_path):
    def writing(job):
        [record] = (record for record in night("c_writes") if f".w_{job}\n" in record.text)
        return [record._replace(text=record.text.replace(f"w_{job}", "out"))]

    assert {before, after} <= WRITERS.keys()
    changes = later_changes(mined_nights(writing(before), writing(after)).opened(tmp_path))
    assert ("spark_catalog.default.out", None, "statement changed", True) in told(changes)


@pytest.mark.parametrize(
    "case",
    sampled(
        "c_default", "c_extended", "c_writes", "c_writes_extended", "s_scd2", "s_scd2_x", "s_stream", "s_partition"
    ),
)
def test_an_upgrade_is_no_change(case, tmp_path):
    again = [record for record in night(case, last_only=True) if "\ndeclare " not in record.text]
    lineage = mined_nights(as_earlier_release(case), again).opened(tmp_path)
    assert [row for row in told(later_changes(lineage)) if row[-1]] == []
    assert lineage.diff(FIRST, SECOND).query("breaking").empty


@pytest.mark.thorough
def test_a_release_is_not_changed_by_other_logging(tmp_path):
    first = mined_nights(night("c_default")).opened(tmp_path / "first")
    manifests = {job: first.freeze(f"file:/lake/out/{job}") for job in ("inferred", "left_to_inner")}
    for case, is_changed in (("c_extended", False), ("c_changed", True)):
        later = mined_nights(night("c_default"), night(case)).opened(tmp_path / case)
        for manifest in manifests.values():
            assert ("another statement" in str(later.verify(manifest)["findings"])) == is_changed


@pytest.mark.thorough
@pytest.mark.filterwarnings("ignore:It may affect")
def test_sql_is_held_against_a_plan_only_by_the_sources_of_its_columns(tmp_path):
    lineage = mined_case("s_join").opened(tmp_path)
    sql = "create or replace table s_join.out as select a.id, x, {} y from s_join.a join s_join.b on a.id = b.id"
    same, other = (lineage.impact(sql.format(column)).attrs for column in ("y", "x"))
    assert (same["changes"], same["verdict"]) == ([], "inconclusive")
    assert [change["column"] for change in other["changes"]] == ["y"]
