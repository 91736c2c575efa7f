"""When edges hold, on the Spark-free core. Statements are a minute apart unless they say when."""

import math
import random
from itertools import accumulate
from types import SimpleNamespace

import pytest
from msgspec.structs import asdict

from lineage_miner.core.dialects import DIALECTS
from lineage_miner.engine.interval_builder import EdgeIntervalBuilder
from lineage_miner.engine.intervals import Run
from lineage_miner.engine.resolver import Resolver
from lineage_miner.engine.schema_registry import SchemaRegistry
from lineage_miner.engine.session import Session
from lineage_miner.engine.transactions import Statement
from lineage_miner.parse.sql.analysis import analyse

MINUTE = 60_000_000
DAY = 24 * 60
SNOWFLAKE = DIALECTS["snowflake"]


def targets(*script, dialect=SNOWFLAKE):
    """Each step is SQL, or (minute, connection, SQL). A connection called `job ...` belongs to the named job."""
    log, minute, name = [], 0, "first"
    for step in script:
        minute, name, sql = step if isinstance(step, tuple) else (minute + 1, name, step)
        run = Run(minute * MINUTE, "job" if name.startswith("job") else None, "", sql, name)
        log.append((name, Statement(analyse(sql, dialect), run.at, schema="s", note=run)))

    def replay(timeline):
        connections = {name: Session(Resolver(timeline), dialect, name) for name, _ in log}
        return [result for name, statement in log for result in connections[name].run(statement)]

    first_pass, folded = SchemaRegistry(is_complete=False), EdgeIntervalBuilder()
    replay(first_pass)
    for result in replay(SchemaRegistry(first_pass.recorded, is_complete=True)):
        for _, change in result.changes:
            folded.apply(change, result.statement.note)
    return folded.targets


def fold(*script):
    edges = [(name, edge) for name, target in targets(*script).items() for edge in target.edges]
    return [SimpleNamespace(target=name, **asdict(edge)) for name, edge in edges]


def spans(*script):
    return sorted(
        (e.link.source[2:], e.target[2:], e.valid_from // MINUTE, e.valid_to and e.valid_to // MINUTE)
        for e in fold(*script)
        if not e.link.source_column
    )


def columns(*script):
    links = [(e.link, e.target) for e in fold(*script) if e.valid_to is None and e.link.target_column]
    return sorted(f"{link.source[2:]}.{link.source_column} {target[2:]}.{link.target_column}" for link, target in links)


def test_an_edge_ends_when_its_target_is_rebuilt_without_it_and_returns_as_a_new_interval():
    a, b = "create or replace table t as select k from a", "create or replace table t as select k from b"
    assert spans(a, b, a) == [("a", "t", 1, 2), ("a", "t", 3, None), ("b", "t", 2, 3)]


def test_appends_end_nothing_and_are_counted():
    a = "insert into t (k) select k from a"
    edges = fold(a, "insert into t (k) select k from b", a, a)
    assert {(e.link.source, e.runs, e.valid_to) for e in edges} == {("s.a", 3, None), ("s.b", 1, None)}


def test_a_reload_is_one_interval_but_a_late_one_is_two():
    load = "insert into t (k) select k from a"
    assert spans(load, "truncate table t", load) == [("a", "t", 1, None)]
    assert spans(load, "truncate table t", (DAY, "next", load)) == [("a", "t", 1, 2), ("a", "t", DAY, None)]


@pytest.mark.parametrize(("delete", "ends"), [("delete from t", True), ("delete from t partition (p0, p1)", False)])
def test_deleting_some_partitions_ends_no_edge(delete, ends):
    target = targets("insert into t (k) select k from a", delete, dialect=DIALECTS["mysql"])["s.t"]
    assert {edge.valid_to is not None for edge in target.edges} == {ends}


def test_dropping_the_target_ends_an_edge_and_dropping_the_source_does_not():
    assert spans("create table t as select k from a", "drop table a", "drop table t") == [("a", "t", 1, 3)]


def dbt_run(minute, source):
    return [
        (minute, f"run at {minute}", f"create table x__dbt_tmp as select k from {source}"),
        "alter table x rename to x__dbt_backup",
        "alter table x__dbt_tmp rename to x",
        "drop table if exists x__dbt_backup",
    ]


def test_build_and_rename_is_bridged_night_after_night():
    nights = [*dbt_run(10, "a"), *dbt_run(DAY, "a"), *dbt_run(2 * DAY, "b")]
    assert spans(*nights) == [("a", "x", 12, 2 * DAY + 1), ("b", "x", 2 * DAY + 2, None)]
    assert columns(*nights) == ["b.k x.k"]


def test_a_table_built_in_one_connection_and_renamed_in_another_is_bridged():
    script = ["create table t_new as select k from a", (5, "other", "alter table t_new rename to t")]
    assert spans(*script) == [("a", "t", 5, None)]


def test_a_table_made_to_be_merged_and_dropped_is_bridged():
    script = ["create table st as select p + 1 as k from a", "insert into t (l) select k from st", "drop table st"]
    assert spans(*script) == [("a", "t", 2, None)]
    assert columns(*script) == ["a.p t.l"]


def test_a_table_that_is_dropped_only_to_be_made_again_is_not_bridged():
    night = ["drop table if exists st", "create table st as select k from a", "insert into t (k) select k from st"]
    assert spans(*night, (600, "first", night[0]), *night[1:]) == [("a", "st", 2, None), ("st", "t", 3, None)]


def test_build_swap_and_drop_is_bridged():
    script = ["insert into t (k) select k from old", "create table n as select k from a", "alter table t swap with n"]
    assert spans(*script, "drop table n") == [("a", "t", 3, None), ("old", "t", 1, 3)]


def test_a_lasting_table_takes_its_sources_to_its_new_name():
    script = ["create table t as select k from a", (9 * DAY, "later", "alter table t rename to u")]
    assert spans(*script) == [("a", "t", 1, 9 * DAY), ("a", "u", 9 * DAY, None), ("t", "u", 9 * DAY, None)]


def test_a_table_rebuilt_from_itself_keeps_its_sources():
    script = ["create table t as select k from a", "create or replace table t as select distinct k from t"]
    assert spans(*script) == [("a", "t", 1, None)]


def test_column_edges_follow_a_renamed_column_and_end_with_a_dropped_one():
    script = [
        "create table t as select k, l from a",
        "alter table t rename column k to m",
        "alter table t drop column l",
    ]
    assert columns(*script) == ["a.k t.m"]
    assert spans(*script) == [("a", "t", 1, None)]


def test_rows_put_aside_and_brought_back_keep_their_sources():
    script = [
        "create temp table w as select distinct k from t",
        "truncate table t",
        "insert into t (k) select k from w",
    ]
    assert spans("create table t as select k from a", *script) == [("a", "t", 1, None)]


TEMPLATES = [
    "create or replace table {0} as select k, l from {1}",
    "create table {0} as select * from {1}",
    "create temp table {0} as select l as k from {1}",
    "insert into {0} (k) select l from {1}",
    "update {0} set k = l",
    "truncate table {0}",
    "drop table {0}",
    "alter table {0} rename to {1}",
    "alter table {0} swap with {1}",
    "alter table {0} rename column k to l",
    "alter table {0} drop column k",
]


@pytest.mark.parametrize("seed", range(8))
def test_in_any_history_an_edges_intervals_never_overlap_and_name_nothing_temporary(seed):
    chance, total = random.Random(seed), 0
    for _ in range(40):
        minutes = accumulate(chance.choice([1, 1, 1, 90, DAY]) for _ in range(25))
        names = ["a", "b", "c", "a__dbt_tmp"]
        script = [(m, chance.choice("xy"), chance.choice(TEMPLATES).format(*chance.sample(names, 2))) for m in minutes]
        ends = {}
        for edge in sorted(fold(*script), key=lambda edge: edge.valid_from):
            key = (edge.target, *edge.link[:3], edge.link.kind == "direct" or edge.link.how)
            assert edge.link.source.startswith("s."), script
            assert ends.get(key, 0) <= edge.valid_from <= (edge.valid_to or math.inf), script
            ends[key] = edge.valid_to or math.inf
        total += len(ends)
    assert total > 200


def test_merely_looking_at_the_target_revives_nothing():
    merge = "merge into t using b on t.k = b.k when not matched then insert (k) values (b.k)"
    assert spans("create table t as select k from a", "truncate table t", merge) == [
        ("a", "t", 1, 2),
        ("b", "t", 3, None),
    ]


def test_a_table_rebuilt_from_itself_loses_the_edges_of_the_columns_that_it_leaves_out():
    assert columns("create table t as select k, email from a", "create or replace table t as select k from t") == [
        "a.k t.k"
    ]


def test_an_exception_handler_ends_no_edge():
    script = "begin insert into t (k) select k from a; exception when other then truncate table t; end"
    assert spans(script) == [("a", "t", 1, None)]


def test_a_table_under_a_view_is_not_scratch():
    script = ["create table t as select k from a", "create view v as select k from t", "alter table t rename to u"]
    assert {span[:2] for span in spans(*script) if span[3] is None} == {("a", "u"), ("t", "u"), ("t", "v")}


A, B = "insert into t (k) select k from a", "insert into t (k) select k from b"


def nights(*statements):
    """Each night's statements, run by the named job on a connection of their own."""
    return [step for n, (first, *rest) in enumerate(statements) for step in [(n * DAY, f"job {n}", first), *rest]]


def test_a_named_job_that_runs_again_with_another_statement_ends_the_old_edges():
    assert spans(*nights([A], [B], [A])) == [("a", "t", 0, DAY), ("a", "t", 2 * DAY, None), ("b", "t", DAY, 2 * DAY)]
    assert {edge.ended_by for edge in fold(*nights([A], [B]))} == {"job_changed", None}


def test_a_job_of_several_statements_ends_only_what_it_no_longer_runs():
    c = "insert into t (k) select k from c"
    assert spans(*nights([A, B], [A, B], [c, B])) == [
        ("a", "t", 0, 2 * DAY),
        ("b", "t", 1, None),
        ("c", "t", 2 * DAY, None),
    ]
    assert spans(*nights([A, B], [A])) == [("a", "t", 0, None), ("b", "t", 1, None)]


def test_hours_between_the_statements_of_one_connection_do_not_split_its_run():
    assert spans((0, "job", A), (200, "job", B)) == [("a", "t", 0, None), ("b", "t", 200, None)]


def test_statements_that_take_turns_come_to_hold_side_by_side():
    assert [span[0] for span in spans(*nights([A], [B], [A], [B], [A], [B])) if span[3] is None] == ["a", "b"]


def test_a_job_ends_nothing_that_another_writer_also_brings():
    assert [span[0] for span in spans((-5, "other", A), *nights([A], [B])) if span[3] is None] == ["a", "b"]


def expressions(*script):
    edges = [edge for edge in fold(*script) if edge.link.target_column]
    return sorted((e.valid_from // MINUTE, e.link.expression, e.link.masked, e.ended_by) for e in edges)


@pytest.mark.parametrize("verb", ["create or replace table t as", "insert into t (k)"])
def test_another_expression_is_another_interval(verb):
    script = nights([f"{verb} select md5(k) as k from a"], [f"{verb} select k from a"])
    assert expressions(*script) == [(0, "md5(k)", True, "logic_changed"), (DAY, "", False, None)]
    assert spans(*script) == [("a", "t", 0, None)]


def test_a_reload_by_two_statements_keeps_one_interval_and_is_masked_only_if_both_mask():
    night = ["truncate table t", "insert into t (k) select md5(k) from a", A]
    assert expressions(*nights(night, night, night)) == [(1, "md5(k)", False, None)]


@pytest.mark.parametrize(
    ("minutes", "silent_days", "dormant"),
    [
        (range(0, 600, 60), 0.5, False),
        (range(0, 600, 60), 2, True),
        (range(0, 10 * DAY, DAY), 3, False),
        (range(0, 10 * DAY, DAY), 4, True),
        (range(0, 100 * DAY, 30 * DAY), 45, False),
        ([day * DAY + hour * 60 for day in (0, 1, 2, 3, 4, 7, 8, 9, 10, 11) for hour in range(9, 17)], 2.8, False),
        ([0], 30, False),
        ([0], 40, True),
    ],
)
@pytest.mark.parametrize("steps", [[A], ["truncate table t", A], None])
def test_silence_is_judged_by_the_jobs_own_cadence(minutes, silent_days, dormant, steps):
    def run(minute):
        return [(minute, "first", steps[0]), *steps[1:]] if steps else dbt_run(minute, "a")

    edges = [edge for edge in fold(*(step for minute in minutes for step in run(minute))) if edge.valid_to is None]
    assert {edge.dormant_from <= (minutes[-1] + silent_days * DAY) * MINUTE for edge in edges} == {dormant}


def test_a_view_is_never_dormant_and_an_edge_remembers_when_it_was():
    assert {edge.dormant_from for edge in fold("create view v as select k from a")} == {None}
    edges = fold(*((day * DAY, "first", A) for day in (0, 1, 2, 20)))
    assert {edge.silences for edge in edges} == {((5.5 * DAY * MINUTE, 20 * DAY * MINUTE),)}


def job_changes(*script):
    changes = [change for target in targets(*script).values() for change in target.jobs.changes]
    return [(change.at // MINUTE, change.before, change.after) for change in changes]


def test_a_new_schedule_is_noted_from_its_first_run_but_a_missed_night_or_summer_time_is_not():
    minutes = [day * DAY + 120 + 60 * (day > 9) for day in range(16) if day != 5]
    assert job_changes(*((minute, "first", A) for minute in minutes)) == []
    minutes += [day * DAY + 420 for day in range(16, 21)] + [21 * DAY + hour * 60 for hour in range(6)]
    assert job_changes(*((minute, "first", A) for minute in minutes)) == [
        (16 * DAY + 420, "daily at 02:00", "daily at 07:00"),
        (21 * DAY, "daily at 07:00", "hourly"),
    ]


def test_a_changed_statement_is_noted_even_with_the_same_lineage_and_so_is_its_return():
    a, distinct = "create or replace table t as select k from a", "create or replace table t as select k from a limit 5"
    b = "create or replace table t as select k from b"
    assert job_changes(*nights([a], [a], [distinct], [b], [a])) == [
        (2 * DAY, a, distinct),
        (3 * DAY, distinct, b),
        (4 * DAY, b, a),
    ]
    assert job_changes(*nights(*[["truncate table t", A, B]] * 3)) == []


@pytest.mark.parametrize(("still_runs", "changes"), [(True, 0), (False, 1)])
def test_a_statement_that_runs_after_a_new_one_was_not_replaced_by_it(still_runs, changes):
    old, new = "update t set a = 1 where k = 2", "update t set b = 1 where k = 2"
    [target] = targets(*nights([old], [old], [new, old] if still_runs else [new])).values()
    assert len(target.jobs.changes) == changes
