from dataclasses import replace

import pytest

from lineage_miner.config import Alarms, Config, Source
from lineage_miner.mining.alarms import with_alarms
from lineage_miner.mining.summary import Summary
from lineage_miner.mining.survey import survey
from lineage_miner.model import HOUR
from lineage_miner.store.draft import Draft


@pytest.fixture
def draft(spark, demo):
    return Draft(spark, str(demo[1]))


def alarms(draft, summary, *sources, **limits):
    sources = tuple(Source(f"{draft.location.removesuffix('store')}{source}") for source in sources or ["logs"])
    return with_alarms(summary, draft, survey(Config(draft.location, sources, alarms=Alarms(**limits)))).alarms


def test_the_floor_holds_for_the_new_statements_whatever_is_set_aside(draft):
    night = Summary(9, "", used=19, gaps={"unparsed": 1}, set_aside={"failed": 50})
    assert alarms(draft, night, coverage_floor=0.95) == ()
    assert alarms(draft, replace(night, used=18), coverage_floor=0.95) == (
        "Understood 18 of the 19 statements that this run added; `coverage_floor` is 0.95.",
    )


def test_a_run_with_nothing_new_is_judged_by_the_last_days(draft):
    days = "(0, 'used', 900), (0, 'gap', 0), (9, 'used', 2), (9, 'gap', 1), (10, 'gap', 1)"
    last = draft.state.logs[1] // (24 * HOUR) - 10
    rows = f"select date_from_unix_date(n + {last}) as day, * from values {days} as t(n, status, statements)"
    draft.replace("coverage", draft.spark.sql(rows))
    [alarm] = alarms(draft, Summary(9, ""), coverage_floor=0.6)
    assert alarm.startswith("Understood 2 of the 4 statements of the logs' last two days")


def test_a_lively_source_does_not_hide_a_quiet_one_and_code_is_never_quiet(draft):
    draft.started_at = draft.state.logs[1] + HOUR
    [alarm] = alarms(draft, Summary(9, ""), "logs/*-03-*.csv", "logs/postgres", "assets.yaml", max_quiet_hours=48)
    assert "logs/*-03-*.csv has been quiet for 2" in alarm  # twelve days
