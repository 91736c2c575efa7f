"""Whether `impact` says of Spark's writers what real Spark did, when `changing_jobs.py` dropped the column."""

import pytest
from changing_jobs import WRITERS
from mined_logs import mined_nights
from recorded_cases import applications

pytestmark = pytest.mark.filterwarnings("ignore:It may affect")
FAILED = set(
    "append overwrite replace_where sql_insert sql_overwrite sql_write_to sql_insert_into sql_merge_listed".split()
)
SAMPLE = {"overwrite", "overwrite_schema", "append_merging", "sql_merge_all"}
NOT_LOGGED = {"sql_merge_all", "sql_merge_some"}
"""A `*` looks like a list of columns, and a column that is left out like one that is set to NULL."""


def mined(folder, *cases):
    logs = ([log.replace(f'"{case}"'.encode(), b'"nightly"') for log in applications(case)] for case in cases)
    return mined_nights(*logs).opened(folder)


@pytest.fixture(scope="module")
def recommended(tmp_path_factory):
    return mined(tmp_path_factory.mktemp("store"), "c_first_writes", "c_writes", "c_writes_extended")


def verdicts(lineage, sql, jobs):
    found = {"affects": set(), "harmless": set(), "inconclusive": set()}
    for job in jobs:
        found[lineage.impact(sql.format(f"w_{job}")).attrs["verdict"]].add(job)
    return found


@pytest.mark.parametrize("jobs", [SAMPLE, pytest.param(WRITERS.keys() - SAMPLE, marks=pytest.mark.thorough)])
def test_a_dropped_column_breaks_the_writers_that_failed(recommended, jobs):
    found = verdicts(recommended, "alter table {} drop column x", jobs)
    assert (found["affects"], found["inconclusive"]) == (FAILED & jobs, NOT_LOGGED & jobs)


@pytest.mark.thorough
def test_default_settings_give_no_wrong_verdict_and_name_the_setting(tmp_path):
    lineage = mined(tmp_path, "c_first_writes", "c_writes")
    jobs = "append append_merging overwrite overwrite_schema sql_insert sql_listed sql_write_to".split()
    for job in jobs:
        answer = lineage.impact(f"alter table w_{job} drop column x")
        doubts = [doubt for doubt in answer.attrs["doubts"] if "still could" in doubt]
        assert ("breaks" in set(answer["effect"])) == (job in FAILED and not doubts)
        assert bool(doubts) == (job in ("append_merging", "sql_listed", "sql_write_to"))
        assert all("explainMode=extended" in doubt for doubt in doubts)


@pytest.mark.thorough
def test_a_new_column_breaks_those_that_go_by_position(recommended):
    jobs = "append or_replace sql_insert sql_listed sql_overwrite sql_insert_into sql_merge_all sql_merge_some".split()
    found = verdicts(recommended, "alter table {} add column n int", jobs)
    assert found["affects"] == {"sql_insert", "sql_overwrite", "sql_insert_into"}
    assert found["inconclusive"] == {"sql_merge_all"}


@pytest.mark.thorough
def test_a_dropped_table_breaks_those_that_do_not_make_it(recommended):
    found = verdicts(
        recommended, "drop table {}", "append overwrite or_replace sql_insert sql_write_to sql_merge_all".split()
    )
    assert found["harmless"] == {"append", "overwrite", "or_replace"}
    assert not found["inconclusive"]


@pytest.mark.thorough
def test_one_run_that_made_a_table_does_not_show_whether_it_appends(tmp_path):
    answer = mined(tmp_path / "first", "c_first_writes").impact("alter table w_append drop column x")
    assert any("mine its next run" in doubt for doubt in answer.attrs["doubts"])
    later = mined(tmp_path / "later", "c_first_writes", "c_sources")
    assert not any("still could" in it for it in later.impact("alter table w_append drop column x").attrs["doubts"])
