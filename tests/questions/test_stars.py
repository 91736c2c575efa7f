"""What a `*`, a probe and a bare name need of a table. tests/judge holds all the cases against a real server."""

import pytest
from star_cases import CASES, CHANGES, TABLES, lineage_of, said_to_break, snapshot_of

from lineage_miner import explain
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.parse.sql.text.batch import Shaper
from lineage_miner.parse.sql.text.shape import shape
from lineage_miner.questions.impact import impact_of

pytestmark = pytest.mark.filterwarnings("ignore:It may affect more")


SAMPLE = [CASES[number] for number in (24, 0, 10, 17, 21, 35, 41)]


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    return snapshot_of(tmp_path_factory.mktemp("stars"), SAMPLE)


@pytest.mark.parametrize("number", range(len(SAMPLE)))
def test_the_changes_that_break_a_statement(snapshot, number):
    assert said_to_break(snapshot, number) == SAMPLE[number].broken_by, SAMPLE[number]


def test_a_probe_needs_its_table(snapshot):
    [row] = impact_of(snapshot, ["drop table s.t0"], "postgres").affected
    assert (row["consumer"], row["effect"]) == ("job0", "breaks")


@pytest.mark.parametrize(("dialect", "breaks"), [("snowflake", False), ("mysql", True)])
def test_a_view_needs_what_its_inner_star_passes_only_where_the_engine_expands_it(tmp_path, dialect, breaks):
    made = (None, "create table s.t (a int, b int)", "create view s.v as with q as (select * from s.t) select a from q")
    lineage = lineage_of(tmp_path, dialect, made, ("board", "select a from s.v"))
    assert bool(len(lineage.impact("alter table s.t drop column b", dialect=dialect))) == breaks


def test_a_star_over_unknown_columns_needs_those_that_are_named(tmp_path):
    lineage = lineage_of(tmp_path, "snowflake", ("board", "with q as (select * from s.t) select a from q"))
    assert [len(lineage.impact(f"s.t.{column}")) for column in "ab"] == [1, 0]


def test_a_name_that_a_new_column_would_take_over_is_a_doubt(tmp_path):
    reader = ("board", "select k from u where exists (select 1 from t where a = x)")
    found = impact_of(lineage_of(tmp_path, "postgres", (None, *TABLES), reader).snapshot(), [CHANGES["x"]], schema="s")
    assert not found.affected
    assert any("board" in doubt and "s.t.x" in doubt for doubt in found.doubts)


def test_an_ambiguous_name_breaks_a_view_that_is_bound_as_it_is_read(tmp_path):
    made = (None, *TABLES, "create view v as select x from t join u on k = a")
    lineage = lineage_of(tmp_path, "snowflake", made, ("board", "select x from v"))
    found = impact_of(lineage.snapshot(), [CHANGES["x"]], schema="s").affected
    assert {(row["asset"], row["consumer"], row["effect"]) for row in found} == {
        ("s.v", None, "breaks"),
        ("s.v", "board", "breaks"),
    }


@pytest.mark.parametrize(
    ("dialect", "probe", "read"),
    [
        ("tsql", "select top 0 * from t", "select top 5 * from t"),
        ("tsql", "select top (0) * from t", "select top 0 * from t union all select * from t"),
        ("postgres", "select * from t where b = 3 and 1=0", "select * from t where b = 3 and 1=1"),
        ("postgres", "select * from t where (1 != 1)", "select * from t where (1 != 0)"),
        ("postgres", "select * from t where 2 = 1", "select * from t left join u on k = 1 and 1=0"),
        ("trino", "select * from t fetch next 0 rows only", "select * from t fetch next 10 rows only"),
        ("mysql", "with q as (select * from t) select * from q limit 0", "select * from t limit 0, 10"),
    ],
)
def test_a_probe_is_told_from_a_read_of_rows(dialect, probe, read):
    rules, texts = DIALECTS[dialect], [probe, read]
    assert Shaper(rules).shapes(texts) == [shape(text, rules) for text in texts]
    columns = [
        {row["column"] for row in explain(text, dialect, schema="s", tables={"s.t": "ab"}).reads} for text in texts
    ]
    assert ["a" in each for each in columns] == [False, True]
