import json

import pytest
from warehouses import Warehouse, at, names, tangle

from lineage_miner import LineageError

CLEAN = "create or replace table clean as select id, upper(code) as code, amount from raw"
SUMMED = "create or replace table summed as select code, sum(amount) as amount from clean group by 1"
EVERY_DAY = range(1, 21)


def chain(days=EVERY_DAY, hour=2, facts=lambda day: None, summed_facts=lambda day: None):
    made = Warehouse(raw="id code amount note").runs(CLEAN, "model.shop.clean", days, hour, facts=facts)
    return made.runs(SUMMED, "model.shop.summed", hour=4, facts=summed_facts)


def found(warehouse, folder, name="summed", since="2026-03-12", **more):
    frame = warehouse.open(folder).root_cause(name, since, **more)
    return [(name, kind, time.day) for name, kind, time in zip(names(frame), frame.kind, frame["at"], strict=True)]


def edited(first, second, day):
    made = Warehouse(raw="id code amount note").runs(first, "model.shop.clean", range(1, day), ended="logic_changed")
    return made.runs(second, "model.shop.clean", range(day, 21))


def test_a_steady_warehouse_has_no_suspects(tmp_path):
    assert (
        found(chain(facts=lambda day: {"rows_written": 1000 + day * 7, "commit": "a"}), tmp_path, since="2026-01-01")
        == []
    )


def test_cycles_diamonds_and_ended_edges(tmp_path):
    made = tangle().runs("insert into right_ (id) select id from other", "extra", range(14, 21), hour=1)
    lineage = made.open(tmp_path)
    causes = lineage.root_cause("loop", "2026-03-12")
    assert set(causes.asset) == {"p.s.right_"}
    assert (causes.path[0], causes.arrived_at[0]) == (["p.s.right_", "p.s.top", "p.s.loop"], at(14, 4))
    assert "no longer fed by p.s.src: rebuilt without it" in list(lineage.root_cause("old", "2026-03-08").change)
    assert lineage.root_cause("loop", "2026-03-08", as_of="2026-03-13").empty


def test_the_edit_comes_before_the_jumps_and_the_failed_check_that_follow_from_it(tmp_path):
    made = edited(CLEAN, CLEAN.replace("upper(code) as ", ""), 14)
    made.runs(SUMMED, "model.shop.summed", hour=4, facts=lambda day: {"rows_written": 100 if day < 14 else 180})
    for day in EVERY_DAY:
        facts = {"assets": {"p.s.summed": {"checks": [{"check": "unique", "passed": day < 14}]}}}
        made.rows["statements"].append({"at": at(day, 5), "method": "openlineage", "facts": json.dumps(facts)})
    causes = made.open(tmp_path).root_cause("summed", "2026-03-12")
    assert list(zip(names(causes), causes.kind, strict=True)) == [
        ("clean.code", "logic"),
        ("summed", "rows"),
        ("summed", "failed_check"),
    ]
    assert (causes.job[0], causes.before[0], causes.after[0]) == ("model.shop.clean", "upper(code)", "p.s.raw.code")
    assert causes.notes[1] == ["may follow from p.s.clean on 2026-03-14 02:00 UTC"]


def test_of_two_edits_the_earlier_and_higher_comes_first(tmp_path):
    made = edited(CLEAN, CLEAN.replace("upper", "lower"), 13)
    made.runs(SUMMED, "s", range(1, 16), 4, "logic_changed").runs(SUMMED.replace("sum(", "max("), "s", range(16, 21), 4)
    assert found(made, tmp_path) == [("clean.code", "logic", 13), ("summed.amount", "logic", 16)]


def test_an_edit_to_a_column_that_is_not_used_comes_last_however_early(tmp_path):
    made = edited(CLEAN, CLEAN.replace("select id,", "select id + 1 as id,"), 13)
    made.runs(SUMMED, "s", range(1, 16), 4, "logic_changed").runs(SUMMED.replace("sum(", "max("), "s", range(16, 21), 4)
    assert found(made, tmp_path) == [("summed.amount", "logic", 16), ("clean.id", "logic", 13)]


def test_an_earlier_edit_counts_only_if_it_arrived_after_all_was_last_right(tmp_path):
    def weekly():
        return edited(CLEAN, CLEAN.replace("upper", "lower"), 10).runs(SUMMED, "s", (1, 8, 15), 4)

    assert found(weekly(), tmp_path / "a") == [("clean.code", "logic", 10)]
    assert found(weekly(), tmp_path / "b", since="2026-03-16") == []


def test_a_failed_run_is_told_once_and_not_also_as_missing(tmp_path):
    made = chain([day for day in EVERY_DAY if day not in (14, 15)]).fails(CLEAN, 14).fails(CLEAN, 15)
    assert found(made, tmp_path) == [("clean", "failed_run", 14)]


def test_a_new_statement_that_fails_is_known_by_its_job(tmp_path):
    made = chain(range(1, 14)).fails("select nonsense", 14, labels='{"dbt.node":"model.shop.clean","tool":"dbt"}')
    assert found(made.fails("select other", 13, 9), tmp_path) == [("clean", "failed_run", 14)]


def test_the_dropped_column_comes_before_the_failure_that_it_causes(tmp_path):
    made = chain(range(1, 14)).fails(CLEAN, 14)
    made.rows["schemas"][0]["valid_to"] = at(13, 15)
    altered = {"columns": ["id", "amount", "note"], "began_by": "alter", "valid_from": at(13, 15)}
    made.rows["schemas"].append({"asset": "p.s.raw"} | altered)
    assert found(made, tmp_path, since="2026-03-14") == [("raw.code", "schema", 13), ("clean", "failed_run", 14)]


def test_a_missing_run_unless_the_logs_are_what_is_missing(tmp_path):
    made = chain([day for day in EVERY_DAY if day != 15])
    assert found(made, tmp_path / "a") == [("clean", "missing_run", 15)]
    made.unlogged.add(15)
    assert found(made, tmp_path / "b") == []


def test_a_job_that_rests_at_weekends_misses_nothing(tmp_path):
    assert found(chain([day for day in EVERY_DAY if at(day).weekday() < 5]), tmp_path) == []


def test_a_late_run_weighs_more_if_its_reader_did_not_wait(tmp_path):
    late = chain(hour=lambda day: {13: 3, 16: 6}.get(day, 2)).open(tmp_path).root_cause("summed", "2026-03-12")
    assert list(zip(late.change, late.score, strict=True)) == [
        ("ran 4 hours late", 0.75),
        ("ran 60 minutes late", 0.35),
    ]


def test_a_new_commit_and_a_jump_in_rows(tmp_path):
    made = chain(facts=lambda day: {"commit": "a" if day < 17 else "b", "rows_written": 0 if day == 13 else 500})
    assert found(made, tmp_path) == [("clean", "code_version", 17), ("clean", "rows", 13)]


def test_a_new_gap_is_a_suspect_of_last_resort(tmp_path):
    made = chain().gap("update clean set code = ((", "unparsable", 15).gap("select (( from clean", "unparsable", 15)
    assert found(made, tmp_path) == [("clean", "gap", 15)]


def test_a_gap_from_earlier_on_the_last_right_day_is_not_new(tmp_path):
    sql = "update clean set code = (("
    made = chain().gap(sql, "unparsable", 15).fails(sql, 15, outcome="succeeded")
    lineage = made.open(tmp_path)
    assert [len(lineage.root_cause("clean", f"2026-03-15T0{hour}:00")) for hour in (1, 3)] == [1, 0]


def test_a_time_after_the_logs_is_refused(tmp_path):
    with pytest.raises(LineageError, match="after the end of the logs"):
        found(chain(), tmp_path, since="2026-04-01")


def test_an_edit_in_a_cte_that_feeds_a_join_counts_though_only_an_unused_column_shows_it(tmp_path):
    sql = (
        "create or replace table clean as with c as (select id, upper(note) as note, code, amount from raw) "
        "select c.* from c join raw r on r.code = c.note"
    )
    made = edited(sql, sql.replace("upper(note)", "note"), 14).runs(SUMMED, "s", [d for d in EVERY_DAY if d != 17], 4)
    causes = made.open(tmp_path).root_cause("summed", "2026-03-12")
    assert (names(causes)[0], causes.before[0], causes.score[0]) == ("clean.note", "upper(note)", 0.72)


LOAD = "insert into clean (id, code, amount) select id, code, amount from raw"


def loaded(days=EVERY_DAY, **more):
    made = Warehouse(raw="id code amount", clean="id code amount").runs(LOAD, "load", days, **more)
    return made.runs(SUMMED, "model.shop.summed", hour=4)


def also_ran(made, day, hour, **more):
    [usual] = (run for run in made.rows["runs"] if run["at"] == at(day))
    made.rows["runs"].append(usual | {"at": at(day, hour)} | more)
    return made


@pytest.mark.parametrize("hour", [2.01, 2.5])
def test_a_load_that_ran_twice(tmp_path, hour):
    assert found(also_ran(loaded(), 16, hour), tmp_path) == [("clean", "extra_run", 16)]


def test_a_statement_typed_by_hand(tmp_path):
    made = also_ran(loaded(), 16, 15, job="p.s.clean", shape_id=7, sources=[])
    assert found(made, tmp_path) == [("clean", "unusual_write", 16)]


def test_a_fault_is_not_excused_by_one_a_week_before(tmp_path):
    assert found(loaded([d for d in EVERY_DAY if d not in (9, 16)]), tmp_path / "a") == [("clean", "missing_run", 16)]
    emptied = loaded(facts=lambda day: {"rows_written": 0 if day in (9, 16) else 900})
    assert found(emptied, tmp_path / "b") == [("clean", "rows", 16)]
    weekly = loaded(facts=lambda day: {"rows_written": 50 if day % 7 == 2 else 900})
    assert found(weekly, tmp_path / "c") == []


def test_a_fall_to_no_rows_needs_only_one_run_before_it(tmp_path):
    made = loaded(facts=lambda day: {"rows_written": 0 if day == 2 else 900})
    assert found(made, tmp_path, since="2026-03-02", as_of="2026-03-02") == [("clean", "rows", 2)]


def test_the_next_statement_of_a_job_is_no_retry(tmp_path):
    made = loaded([day for day in EVERY_DAY if day != 16]).fails(LOAD, 16)
    made.runs("insert into clean (id) select id from raw", "load", hour=2.01)
    causes = made.open(tmp_path).root_cause("summed", "2026-03-12")
    assert list(zip(causes.kind, causes.score, strict=True)) == [("failed_run", 0.8)]


def test_the_same_text_failing_in_another_schema_or_job_is_no_suspect(tmp_path):
    made = (
        loaded().fails(LOAD, 14, 6, catalog="P", schema="OTHER").fails(LOAD, 15, 6, labels='{"dbt.node":"model.x.y"}')
    )
    assert found(made.fails(LOAD, 16, 6, catalog="P", schema="S"), tmp_path) == [("clean", "failed_run", 16)]


def test_new_aliases_are_no_edit(tmp_path):
    respelt = CLEAN.replace("upper(code)", "upper(r.code)") + " r"
    assert found(edited(CLEAN, respelt, 14), tmp_path, "clean") == []
