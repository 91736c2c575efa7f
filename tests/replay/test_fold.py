"""When edges hold, on the Spark-free core. Statements are a minute apart unless they say when."""

import math
import random
from itertools import accumulate

import pytest

from lineage_miner.dialects import DIALECTS
from lineage_miner.replay.catalog import Timeline
from lineage_miner.replay.connection import Connection
from lineage_miner.replay.fold import Fold, Run
from lineage_miner.replay.resolver import Resolver
from lineage_miner.replay.transactions import Statement
from lineage_miner.sql.analysis import analyse

MINUTE = 60_000_000
DAY = 24 * 60
SNOWFLAKE = DIALECTS["snowflake"]


def fold(*script):
    """Each step is SQL, or (minute, connection, SQL)."""
    log, minute, name = [], 0, "first"
    for step in script:
        minute, name, sql = step if isinstance(step, tuple) else (minute + 1, name, step)
        log.append((name, Statement(analyse(sql, SNOWFLAKE), minute * MINUTE, schema="s")))

    def replay(timeline):
        connections = {name: Connection(Resolver(timeline), SNOWFLAKE, name) for name, _ in log}
        return [result for name, statement in log for result in connections[name].run(statement)]

    settling = Timeline(settled=False)
    replay(settling)
    results = replay(Timeline(settling.recorded, settled=True))
    return list(Fold().edges(Run(change, at) for result in results for (at, _, _), change in result.changes))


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
