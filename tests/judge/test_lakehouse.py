"""Real Spark judges `impact` on a lakehouse: each table, view, column and nested field is really dropped.

Applications have schedules of their own, so any may be the next to run. A drop is breaking if Spark refuses it, if an
application then fails, or if it fetches other rows or writes other rows to another table. A view that nobody reads and
that no longer works is a latent break, as in `test_drops.py`. What becomes of the dropped table's own rows is no break.

If LINEAGE_MINER_LAKEHOUSE names a folder, the recordings and Spark's verdicts are kept there, and are not made again.
Run with `-s` or `-rP` to see the figures.
"""

import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import pytest
from commands import command
from lakehouse_scores import SETTINGS, Answers, logs_of, truths_in
from nights import KEPT, python_with
from verdicts import Remembering, figures, share_right

from lineage_miner.api import open_rows
from lineage_miner.config import LocalSpark
from lineage_miner.mining.spark.session import fetch_jars, jars

BEST = "recommended, collect"
ICEBERG_JARS = "org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0", "org.xerial:sqlite-jdbc:3.50.3.0"
NO_CHANGE = {"diff": [], "history": [], "root-cause": []}

each_format = pytest.mark.parametrize("format", ["delta", "iceberg"])
each_setting = pytest.mark.parametrize("setting", SETTINGS)


def run(folder, format, *task):
    if format == "delta":
        python, class_path = sys.executable, jars(LocalSpark(), print)
    else:  # which has no build for Spark 4.2
        for coordinates in ICEBERG_JARS:
            fetch_jars(coordinates, (), KEPT / "iceberg-jars")
        python, class_path = python_with("iceberg"), (KEPT / "iceberg-jars").glob("*.jar")
    script = Path(__file__).with_name("lakehouse_runs.py")
    arguments = [python, script, folder, format, os.pathsep.join(map(str, class_path)), *task]
    done = subprocess.run(list(map(str, arguments)), cwd=folder.parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]


def answers_from(mine, recording, format, setting, scratch):
    sources = logs_of(recording, SETTINGS[setting])
    if SETTINGS[setting].is_collected:
        done = command("collect", f"lake+{recording / 'lake'}", "--output", scratch / "collected")
        assert done.code == 0, done.err
        sources.append(scratch / "collected")
    mine(scratch / "store", *sources)
    return Answers(open_rows(Remembering(scratch / "store")), recording, format)


def graded(verdicts, *grades):
    return [str(verdict) for verdict in verdicts if verdict.grade() in grades]


def check_edges(answers, least):
    expected, found = answers.direct_edges()
    print(f"{len(expected & found)} of {len(expected)} direct edges, and {len(found - expected)} false")
    assert not found - expected
    assert len(expected & found) >= least * len(expected), sorted(expected - found)


def check_unchanged_nights(answers, scratch):
    assert all(answers.changes(answers.set_up_end, answers.first_end).values()), "the first night is all new"
    assert answers.changes(answers.first_end, answers.last_end) == NO_CHANGE
    assert answers.findings(scratch / "declared.yaml") == []
    assert answers.findings(scratch / "declared.yaml", left_out="marts")


@pytest.mark.real
def test_a_sample_on_delta(mine, tmp_path):
    run(recording := tmp_path / "recording", "delta", "record", "recommended", 2)
    run(recording, "delta", "drop", 16)
    answers = answers_from(mine, recording, "delta", BEST, tmp_path)
    verdicts = list(answers.verdicts(BEST, truths_in(recording)))
    assert {verdict.said for verdict in verdicts} >= {"affects", "harmless"}
    assert graded(verdicts, "wrongly harmless") == []
    assert share_right(verdicts) >= 0.8, graded(verdicts, "inconclusive", "false alarm")
    check_edges(answers, 0.98)
    check_unchanged_nights(answers, tmp_path)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = Path(os.environ.get("LINEAGE_MINER_LAKEHOUSE") or tmp_path_factory.mktemp("lakehouse")).resolve()
    folder.mkdir(parents=True, exist_ok=True)

    def recording(format, logging):
        if not ((own := folder / f"{format}-{logging}") / "nights.json").exists():
            run(own, format, "record", logging, 3)
        return own

    return recording


@pytest.fixture(scope="module")
def truths(recorded):
    def of(format):
        recording = recorded(format, "recommended")
        if (recording / "recorded").exists() or not (recording / "truths.jsonl").exists():  # or they were interrupted
            run(recording, format, "drop", 1)
        found = truths_in(recording)
        harmless = sum(truth.outcome == "harmless" for truth in found.values())
        assert len(found) >= 60 and 0.2 < harmless / len(found) < 0.8, "one answer to everything must not pass"
        return found

    return of


@pytest.fixture(scope="module")
def answers(mine, recorded, tmp_path_factory):
    @cache
    def of(format, setting):
        recording = recorded(format, SETTINGS[setting].logging)
        return answers_from(mine, recording, format, setting, tmp_path_factory.mktemp(format))

    return of


@pytest.mark.thorough
@each_format
@each_setting
def test_no_breaking_drop_is_harmless(answers, truths, format, setting):
    by_sql, by_name = (list(answers(format, setting).verdicts(setting, truths(format), way)) for way in (False, True))
    print(figures(by_sql))
    # Only an export of Spark's catalog has a view that is older than the logs and that nobody reads.
    latent_breaks = SETTINGS[setting].has_set_up
    assert [str(each) for each in (*by_sql, *by_name) if each.grade(latent_breaks) == "wrongly harmless"] == []


@pytest.mark.thorough
@each_format
def test_nearly_all_verdicts_are_decided_and_right(request, answers, truths, format):
    verdicts = list(answers(format, BEST).verdicts(BEST, truths(format)))
    assert share_right(verdicts) >= 0.9
    reason = "the aim is missed: Spark logs neither whether a MERGE has a `*` nor the columns that `foreach` reads"
    request.applymarker(pytest.mark.xfail(strict=format == "iceberg", reason=reason))
    assert share_right(verdicts) >= 0.95, "\n".join(graded(verdicts, "inconclusive", "false alarm"))


@pytest.mark.thorough
@each_format
@each_setting
def test_the_direct_edges(answers, format, setting):
    check_edges(answers(format, setting), 0.98 if setting == BEST else 0)


@pytest.mark.thorough
@each_format
@pytest.mark.parametrize("setting", [BEST, "default"])
def test_unchanged_nights_report_no_change_and_no_finding(answers, format, setting, tmp_path):
    check_unchanged_nights(answers(format, setting), tmp_path)
