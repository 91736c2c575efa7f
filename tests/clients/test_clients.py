"""Real clients write the logs, and mining gives their edges and the one change that was made.

Each client has a server and a database of its own. Its runs are seconds apart, so `nights.py` moves the times of each
onto its own night: three unchanged, then one changed. If LINEAGE_MINER_CLIENT_LOGS names a folder, the logs are kept
there, and a client whose log is there is not run again.
"""

import os
import re
from datetime import timedelta
from pathlib import Path

import pytest
from expected import PIPELINES
from mined_logs import mined_records
from nights import NIGHTS, capture

from lineage_miner.api import open_rows
from lineage_miner.config import Source
from lineage_miner.sources.archives import contents, stream_of
from lineage_miner.sources.detect import log_layout, results_in
from lineage_miner.sources.records import Record

SAMPLE = "psycopg_without_spark"
CASES = [pytest.param(SAMPLE, marks=pytest.mark.real)]
CASES += [pytest.param(case, marks=pytest.mark.thorough) for case in PIPELINES]
AFTER_FIRST, _, AFTER_THIRD, AFTER_CHANGE = (f"{night + timedelta(hours=1)}" for night in NIGHTS)
OF_ITS_OWN_STATE = re.compile(r"sqlmesh\._\w+(\.\w+)?: a literal changed")

pytestmark = pytest.mark.parametrize("case", CASES)


@pytest.fixture(scope="module")
def mined(request, mine, tmp_path_factory):
    """One store of all the chosen cases, and what stopped any of them from running."""
    folder = Path(os.environ.get("LINEAGE_MINER_CLIENT_LOGS") or tmp_path_factory.mktemp("logs"))
    folder.mkdir(parents=True, exist_ok=True)
    chosen = {test.callspec.params["case"] for test in request.session.items if test.path == request.path} - {SAMPLE}
    sources, stopped = [], {}
    for case in sorted(chosen):
        try:
            if not (log := folder / f"{case}.log").exists():
                log.write_text(capture(*case.split("_"), tmp_path_factory.mktemp(case)))
            sources.append(Source(str(log), system=case))
        except (pytest.skip.Exception, AssertionError) as reason:
            stopped[case] = reason
    if sources:
        mine(store := tmp_path_factory.mktemp("clients") / "store", *sources)
    return open_rows(store) if sources else None, stopped


class Answers:
    """The store's answers about one case, with the names that `expected.py` uses."""

    def __init__(self, lineage, case):
        self.lineage, self.case, self.pipeline = lineage, case, PIPELINES[case]
        own = rf"{case}|^sqlmesh\." if case == "sqlmesh_mariadb" else case  # where its state is a database apart
        self.assets = [asset for asset in lineage.store.table("assets")["asset"].to_pylist() if re.search(own, asset)]

    def name(self, asset, column=None):
        return re.sub(rf"^[\w@-]+:|{self.case}(\.public)?[._]|\"", "", asset) + (f".{column}" if column else "")

    def own(self, rows, field):
        return [row for row in rows if row[field] in self.assets]

    def table_edges(self, as_of):
        rows = self.own(self.lineage.edges(as_of=as_of), "target")
        return {(self.name(row["source"]), self.name(row["target"])) for row in rows}

    def column_edges(self, kind, as_of):
        return {
            (self.name(row["source"], row["source_column"]), self.name(row["target"], kind == "direct" and column))
            for row in self.own(self.lineage.edges(columns=True, as_of=as_of), "target")
            for column in [row["target_column"]]
            if row["kind"] == kind
        }

    def changes(self, question, since, until):
        """What `history`, `diff` or `root-cause` reports between two times."""
        if question == "diff":
            return self.own(self.lineage.diff(since, until), "asset")
        if question == "history":
            rows = [row for asset in self.assets for row in self.lineage.history(asset)]
            return [row for row in rows if row["at"] and since < f"{row['at']:%F %T}" < until]
        [asset] = [asset for asset in self.assets if self.name(asset) == self.pipeline.result]
        return list(self.lineage.root_cause(asset, since, as_of=until))

    def told(self, rows):
        return [f"{self.name(row['asset'], row['column'])}: {row['change']}" for row in rows]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """The one case that is quick enough for every run of the tests."""
    folder, source = tmp_path_factory.mktemp("sample"), Source("log")
    [log] = contents("log", stream_of([capture("psycopg", "postgres", folder).encode()]))
    layout, lines = log_layout(log, source)
    records = [result for result in results_in(log, layout, source, lines=lines) if isinstance(result, Record)]
    store = mined_records(records).opened(folder / "store").store
    return Answers(open_rows(store), "psycopg_postgres")


@pytest.fixture
def answers(request, case):
    if case == SAMPLE:
        return request.getfixturevalue("sample")
    lineage, stopped = request.getfixturevalue("mined")
    if case in stopped:
        raise stopped[case]
    return Answers(lineage, case)


def pairs(*mappings):
    return {(source, target) for each in mappings for target, sources in each.items() for source in sources.split()}


def table_of(column):
    return column.rpartition(".")[0]


def test_the_edges_between_tables(answers):
    expected = {(table_of(source), table_of(target)) for source, target in pairs(answers.pipeline.flows)}
    expected |= {(table_of(source), target) for source, target in pairs(answers.pipeline.deciding)}
    assert answers.table_edges(AFTER_THIRD) == answers.table_edges(AFTER_CHANGE) == expected


def test_the_edges_between_columns(answers):
    pipeline = answers.pipeline
    assert answers.column_edges("direct", AFTER_THIRD) == pairs(pipeline.flows)
    assert answers.column_edges("direct", AFTER_CHANGE) == pairs(pipeline.flows, pipeline.change)
    assert answers.column_edges("indirect", AFTER_CHANGE) >= pairs(pipeline.deciding)


def test_nothing_is_a_gap(answers):
    assert [gap for gap in answers.lineage.gaps() if answers.case in (gap["file"] or answers.case)] == []


@pytest.mark.parametrize("question", ["history", "diff", "root-cause"])
def test_unchanged_runs_report_no_change(answers, question):
    assert answers.told(answers.changes(question, AFTER_FIRST, AFTER_THIRD)) == []


@pytest.mark.parametrize("question", ["history", "diff", "root-cause"])
def test_the_real_change_is_reported_and_no_other(request, answers, question):
    [(source, target)] = pairs(answers.pipeline.change)
    rows = answers.changes(question, AFTER_THIRD, AFTER_CHANGE)
    assert target in [answers.name(row["asset"], row["column"]) for row in rows]
    real = (f"{target}: ", f"{source}: column added", f"{table_of(target)}: statement changed")
    others = [line for line in answers.told(rows) if not line.startswith(real)]
    assert [line for line in others if not OF_ITS_OWN_STATE.match(line)] == []
    if answers.case.startswith("sqlmesh") and question == "history":
        reason = "SQLMesh writes the changed model's new version into its own state, which is taken for an edit"
        request.applymarker(pytest.mark.xfail(strict=True, reason=reason))
    assert others == []
