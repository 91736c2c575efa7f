"""Definitions through time: from logs and catalog exports, through renames and cascades, to dependencies."""

import random
from collections import Counter

import pytest
from histories import START, Logged, batches, wild_history
from passes import Store

from lineage_miner.core.model import DAY, HOUR, MINUTE

END = 2**61
TABLES = "create table t (a int primary key, b int)", "create table u (a int references t, c int)"
VIEW = "create view v as select b from t"


def logged(*texts, at=START, apart=MINUTE):
    return [Logged(f"{at}-{n}", at + n * apart, 1, text) for n, text in enumerate(texts)]


def mined(*texts, dialect="postgres"):
    return Store(dialect).mine(logged(*texts))


def needs(store, at=END):
    """What a drop would not get past, or would harm."""
    rows = (row for row in store.tables["DependencyRow"] if (row.valid_from or 0) <= at < (row.valid_to or 2**62))
    return {(".".join(filter(None, (r.asset[2:], r.column))), r.kind, r.on_drop) for r in rows if r.on_drop != "goes"}


def edges(store, at=END):
    return {(source, target) for source, column, target, _ in store.lineage(at)[0] if column is None}


def tables(store, at=END):
    return set(store.lineage(at)[1])


def read(store):
    sets = {row.set_id: row.members for row in store.read_sets}
    return {(member.asset[2:], member.column) for row in store.tables["Reading"] for member in sets[row.set_id]}


@pytest.mark.parametrize(
    ("definition", "expected"),
    [
        (VIEW, {("t", "view", "refused"), ("t.b", "view", "refused")}),
        (
            "create view v as with unused as (select b from t) select 1 as one",
            {("t", "view", "refused"), ("t.b", "view", "refused")},
        ),
        (TABLES[1], {("t", "foreign_key", "refused"), ("t.a", "foreign_key", "refused")}),
        ("alter table t add foreign key (b) references t (a)", {("t.a", "foreign_key", "refused")}),
        ("alter table t add g int generated always as (b + 1) stored", {("t.b", "generated_column", "refused")}),
        ("alter table t add check (a > b)", set()),
        ("create table u (before t[], own u, mood mood)", {("t", "row_type", "refused")}),
        (
            "create function f(p t) returns int language sql as 'select p.b + (select x.a from (select 1 a) x)'",
            {("t", "routine", "refused"), ("t.b", "routine", "breaks")},
        ),
        (
            "alter table t add n serial; create table u (n int default nextval('t_n_seq'))",
            {("t", "default", "refused"), ("t.n", "default", "refused")},
        ),
        (
            "create table u (n int default nextval('s.q'::regclass)); alter sequence q owned by t.b",
            {("t", "default", "refused"), ("t.b", "default", "refused")},
        ),
        (
            "alter table t add n int generated always as identity; create table u (n int default nextval('t_n_seq'))",
            {("t", "default", "refused"), ("t.n", "default", "refused")},
        ),
        (
            "alter table t add n serial; create table u (n int default nextval('t_n_seq')); "
            "alter sequence t_n_seq owned by none",
            set(),
        ),
        (
            "alter table t alter b add generated always as identity (sequence name s.q start with 1); "
            "create table u (n int default nextval('q'))",
            {("t", "default", "refused"), ("t.b", "default", "refused")},
        ),
        ("alter sequence q owned by t.b; alter table t alter b set default nextval('q')", set()),
        (
            'create table "M".t (c int); create function f() returns int language sql set search_path = "M" '
            "as 'select c from t'",
            {("t", "routine", "breaks"), ("t.c", "routine", "breaks")},
        ),
        ("create policy p on t using (b > 0)", {("t.b", "policy", "refused")}),
        (
            "create function f() returns int language sql as 'select b from t'",
            {("t", "routine", "breaks"), ("t.b", "routine", "breaks")},
        ),
        ("create function f(row t) returns int language sql as 'select 1'", {("t", "routine", "refused")}),
        ("create table c () inherits (t)", {("t", "child", "refused"), ("c", "child", "loses_rows")}),
    ],
)
def test_what_depends_on_a_table_is_the_same_from_a_log_and_from_an_export(definition, expected):
    assert needs(mined(TABLES[0], definition)) == expected
    assert needs(mined("select 1").export(START + DAY, TABLES[0], definition)) == expected


def test_an_engines_traits_decide_what_it_refuses():
    own = "create table t (a int, b int, c int, primary key (a, b), unique (c))"
    assert needs(mined(own)) == set()
    assert needs(mined(own, dialect="mysql")) == {("t.a", "key", "refused"), ("t.b", "key", "refused")}
    assert needs(mined(*TABLES, VIEW, dialect="snowflake")) == {("t", "view", "breaks"), ("t.b", "view", "breaks")}


def test_a_routine_that_is_made_before_its_table_depends_on_the_columns_that_it_then_has():
    routine = "create function f() returns void language plpgsql as $$ begin insert into t values (1, 2); end $$"
    store = Store("postgres").mine(logged(routine, TABLES[0], apart=DAY))
    assert {name for name, *_ in needs(store)} == {"t", "t.a", "t.b"}


@pytest.mark.parametrize("around", [(), ("begin", "commit")])
def test_views_and_keys_follow_renames(around):
    changes = "alter table t rename to old", "alter table old rename b to z", "create table t (a int, b int)"
    store = mined(*TABLES, VIEW, *around[:1], *changes, "alter table u add d int", *around[1:], "select b from v")
    assert {name for name, *_ in needs(store)} == {"old", "old.a", "old.z"}
    assert ("old", "z", "v", "b") in store.lineage(END)[0] and ("t", "v") not in edges(store)
    assert ("old", "z") in read(store)


def test_a_view_that_binds_late_keeps_to_the_name():
    store = mined(TABLES[0], VIEW, "alter table t rename to old", TABLES[0], dialect="snowflake")
    assert ("t", "v") in edges(store) and {name for name, *_ in needs(store)} == {"t", "t.b"}


@pytest.mark.parametrize(
    ("drop", "left", "needed"),
    [
        (["drop table t cascade"], {"u"}, set()),
        (["begin", "drop table t cascade", "rollback"], {"t", "u", "v", "w"}, {"t", "t.a", "t.b", "v", "v.b"}),
        (["alter table t drop b cascade"], {"t", "u"}, {"t", "t.a"}),
        (["alter table u drop constraint u_a_fkey", "drop view v cascade"], {"t", "u"}, set()),
        (["drop schema s cascade"], set(), set()),
    ],
)
def test_cascade_cascades(drop, left, needed):
    store = Store("postgres").mine(logged(*TABLES, VIEW, "create view w as select b from v"))
    store.mine(logged(*drop, at=START + 2 * DAY))
    assert (tables(store), {name for name, *_ in needs(store)}) == (left, needed)
    assert {target for _, target in edges(store)} == left & {"v", "w"}
    assert edges(store, START + DAY) == {("t", "v"), ("v", "w")}


def test_a_cascade_comes_after_the_statements_of_its_own_instant():
    assert edges(Store("postgres").mine(logged(TABLES[0], VIEW, "drop table t cascade", apart=0))) == set()


def test_truncate_cascade_empties_the_tables_that_refer_to_it():
    store = mined(*TABLES, "insert into u select a, c from x", "truncate t cascade")
    assert [(edge.target, edge.ended_by) for edge in store.tables["EdgeRow"]] == [("s.u", "emptied")]


def test_a_parent_reaches_its_partitions_and_takes_them_along():
    parts = [
        "create table p (a int, b int) partition by list (a)",
        "create table q partition of p default partition by list (b)",
        "create table r partition of q default",
    ]
    store = mined(*parts, "alter table p add c int", "truncate p", "select c from p")
    assert {("r", "c"), ("q", "c")} <= read(store) and ("r", "b") not in read(store)
    assert edges(store) == {("p", "q"), ("q", "p"), ("q", "r"), ("r", "q")}
    assert store.lineage(END)[1]["r"] == ["a", "b", "c"]
    store.mine(logged("alter table q detach partition r", "drop table p", at=START + 2 * DAY))
    assert (tables(store), edges(store), needs(store)) == ({"r"}, set(), set())


def test_a_wildcard_reaches_the_tables_that_it_fits():
    made = [f"create table s.{name} (id int64)" for name in ("sales_eu", "sales_us", "salt")]
    store = mined(*made, "drop table s.sales_us", "select id from `s.sales_*`", dialect="bigquery")
    assert {asset for asset, _ in read(store)} == {"sales_*", "sales_eu"}
    assert edges(store) == {("sales_eu", "sales_*")}


def test_a_nightly_build_that_drops_its_views_by_cascade_changes_nothing():
    def night(day):
        table = ["create table t__dbt_tmp as select a from raw", "alter table t rename to t__dbt_backup"]
        table += ["alter table t__dbt_tmp rename to t", "drop table if exists t__dbt_backup cascade"]
        view = ["create view v__dbt_tmp as select a + 1 as n from t", "alter table v__dbt_tmp rename to v"]
        return logged(*table, at=START + day * DAY) + logged(*view, at=START + day * DAY + 3 * HOUR)

    catalog = "create table raw (a int)", "create table t (a int)", "create view v as select (t.a + 1) as n from s.t"
    store = Store("postgres")
    for day in range(4):
        store.mine(night(day)).export(START + day * DAY + 5 * HOUR, *catalog)
    assert [edge.valid_to for table in ("EdgeRow", "ColumnEdgeRow") for edge in store.tables[table]] == [None] * 4
    assert [row.valid_to for row in store.tables["DependencyRow"]] == [None] * 2
    assert not store.tables["JobChangeRow"]
    assert max(row.valid_from or 0 for row in store.tables["SchemaRow"]) < START + HOUR


def test_the_first_export_holds_for_the_past_and_a_later_one_from_its_own_time():
    store = Store("postgres").mine(logged("select b from v", "select b from v", apart=9 * DAY))
    store.export(START + 2 * DAY, *TABLES, VIEW)
    store.export(START + 5 * DAY, "create table t (a bigint, b int)", "create view v as select a as b from t")
    before, after = START + DAY, START + 6 * DAY
    assert {name for name, *_ in needs(store, before)} == {"t", "t.a", "t.b"}
    assert needs(store, after) == {("t", "view", "refused"), ("t.a", "view", "refused")}
    assert ("t", "b", "v", "b") in store.lineage(before)[0] - store.lineage(after)[0]
    assert (tables(store, before), tables(store, after)) == ({"t", "u", "v"}, {"t", "v"})
    assert {("t", "a"), ("t", "b")} <= read(store)
    assert [row.types[0] for row in store.tables["SchemaRow"] if row.asset == "s.t"] == ["integer", "bigint"]
    assert not store.tables["RunRow"]


def test_an_export_takes_nothing_away_if_it_is_partial_or_a_dump_or_the_log_is_as_fresh():
    assert needs(mined(*TABLES, VIEW).export(START + 3 * DAY, "create table t (a int, b int)")) == set()
    whole = needs(mined(*TABLES, VIEW))
    assert needs(mined(*TABLES, VIEW).export(START + 3 * DAY, TABLES[0], missing=["views"])) == whole
    assert needs(mined(*TABLES, VIEW).export(START + 3 * DAY, TABLES[0], is_dump=True)) == whole
    assert needs(mined("select 1").export(START, *TABLES, VIEW).export(START + DAY, TABLES[0], is_dump=True)) == whole
    assert needs(mined(*TABLES, VIEW).export(START + HOUR, TABLES[0])) == whole


DEFINING = [
    "create table {0} (k int primary key, l int references {1}, m int generated always as (l) stored)",
    "create table {0} partition of {1} default",
    "create view {0} as select k, l from {1}",
    "create or replace function f() returns int language sql as 'select l from {0}'",
    "alter table {0} rename to {1}",
    "alter table {0} rename l to n",
    "alter table {0} alter k type bigint",
    "alter table {0} drop k cascade",
    "drop table {0} cascade",
    "select k from {0}",
]


@pytest.mark.parametrize("first_seed", [0, 25])
def test_logs_and_exports_in_any_order_give_every_row_that_one_pass_gives(first_seed):
    seen = Counter()
    for seed in range(first_seed, first_seed + 25):
        chance, history = random.Random(seed), wild_history(seed, also=DEFINING)
        exports = {
            chance.choice(history).at + HOUR: [
                chance.choice(DEFINING[:4]).format(*chance.sample("abc", 2)) for _ in range(4)
            ]
            for _ in range(seed % 4)
        }
        pieces = batches(history, chance)
        for export in exports.items():
            pieces.insert(chance.randrange(len(pieces) + 1), export)
        store, whole = Store("postgres"), Store("postgres")
        for piece in pieces:
            store.mine(piece) if isinstance(piece, list) else store.export(piece[0], *piece[1])
        whole.exports = store.exports
        assert store.contents() == whole.mine(history).contents(), seed
        seen.update(resumed=store.resumed, ended=sum(bool(row.valid_to) for row in store.tables["DependencyRow"]))
    assert min(seen.values()) > 40


def test_a_mysql_triggers_body_names_the_tables_of_its_own_database():
    tables = "create table m.t (a int)", "create table m.log (a int)", "create table log (a int)"
    trigger = "create trigger m.keep after insert on t for each row insert into log (a) values (new.a)"
    rows = mined(*tables, trigger, dialect="mysql").tables["DependencyRow"]
    assert {row.asset for row in rows if row.on_drop == "breaks"} == {"m.t", "m.log"}


def test_a_routine_depends_on_a_bare_name_in_its_own_schema_and_on_the_default_path():
    function = "create function m.f() returns int language sql as 'select a from t'"
    tables = (f"create table {schema}.t (a int)" for schema in ("m", "public", "other"))
    assert {row.asset for row in mined(*tables, function).tables["DependencyRow"]} == {"m.t", "public.t"}


def test_a_sequence_goes_with_its_owner():
    [row] = mined("create table t (n bigserial)").tables["DependencyRow"]
    assert (row.asset, row.kind, row.dependent, row.on_drop) == ("s.t", "sequence", "t_n_seq", "goes")
