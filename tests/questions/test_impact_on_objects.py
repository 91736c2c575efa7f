"""Views, keys, routines, triggers and partitions count by their definitions, whether or not a log shows them in use."""

import json
import re

import pytest
from stores import publish
from warehouses import Warehouse, at

from lineage_miner import Lineage
from lineage_miner.reports.impact import as_lines

pytestmark = pytest.mark.filterwarnings("ignore:It may affect more")
TABLES = {
    "base": "a b c",
    "codes": "code label",
    "coded": "code",
    "rates": "rate spare",
    "people": "email",
    "copy": "email spare",
    "events": "day kind",
    "events_1": "day kind",
    "idle": "day",
    "idle_1": "day",
    "idle_2": "day",
    "sent": "a",
    "animals": "name age",
    "cats": "name age lives",
    "mail": "email domain",
    "single": "only_",
    "pairs": "first second",
}


def depends(made, asset, columns, kind, name, owner, on_drop, whole=None):
    row = {"asset": f"p.s.{asset}", "kind": kind, "dependent": name, "dependent_asset": owner and f"p.s.{owner}"}
    rows = [row | {"column": column, "on_drop": on_drop} for column in columns.split()]
    made.rows.setdefault("dependencies", []).extend([row | {"on_drop": whole or on_drop}, *rows])


def inherits(made, child, parent, kind):
    depends(made, child, "", kind, "parent", parent, "loses_rows")
    depends(made, parent, "", kind, f"p.s.{child}", child, "goes" if kind == "partition" else "refused")
    edge = {"source": f"p.s.{child}", "target": f"p.s.{parent}", "method": "catalog", "runs": 0, "valid_from": at(1)}
    routed = [edge | {"source": edge["target"], "target": edge["source"]}] * (kind == "partition")
    for each in (edge, *routed):
        made.rows["edges"].append(each)
        made.rows["column_edges"] += (each | {"source_column": c, "target_column": c} for c in TABLES[parent].split())


@pytest.fixture(scope="module")
def lineage(tmp_path_factory):
    made = Warehouse("postgres", **TABLES)
    made.runs("create view v as select a, b from base", days=[1]).reads("select a from v", "board")
    made.runs("create view unread as select rate from rates", days=[1])
    made.writes("people", "insert into people (email) values ('a')", "signup")
    made.writes("copy", "insert into people (email) values ('a')", "signup")
    made.reads("select day from events", "daily").reads("select lives from cats", "vet")
    depends(made, "base", "a b", "view", "p.s.v", "v", "refused")
    depends(made, "rates", "rate", "view", "p.s.unread", "unread", "refused")
    depends(made, "base", "b", "routine", "p.s.count_b", None, "breaks")
    depends(made, "codes", "code", "foreign_key", "to_codes", "coded", "refused")
    depends(made, "coded", "code", "foreign_key", "to_codes", "coded", "goes")
    depends(made, "codes", "code", "key", "codes_pkey", "codes", "goes")
    depends(made, "people", "email", "trigger", "keep", "people", "breaks", "goes")
    depends(made, "copy", "email", "trigger", "keep", "people", "breaks")
    depends(made, "mail", "email", "generated_column", "domain", "mail", "refused", "goes")
    depends(made, "pairs", "first second", "key", "first", "pairs", "refused", "goes")
    inherits(made, "events_1", "events", "partition")
    inherits(made, "idle_1", "idle", "partition")
    inherits(made, "idle_2", "idle", "partition")
    depends(made, "sent", "a", "publication", "feed", "sent", "breaks")
    inherits(made, "cats", "animals", "child")
    return made.open(tmp_path_factory.mktemp("store"))


def effects(frame):
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    named = [(row["consumer"] or row["object"] or (not row["column"] and row["asset"]), row["effect"]) for row in rows]
    return {name.removeprefix("p.s."): effect for name, effect in named if name}


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("drop table codes", {"to_codes": "refused"}),
        ("drop table codes cascade", {}),
        ("drop table codes, coded", {}),
        ("drop table coded; drop table codes", {}),
        ("drop table codes; drop table coded", {"to_codes": "refused"}),
        ("drop table codes; create table codes (code int, label text)", {"to_codes": "refused"}),
        ("alter table coded drop constraint to_codes; drop table codes", {}),
        ("alter table coded drop column code; drop table codes", {}),
        ("alter table codes drop column code", {"to_codes": "refused"}),
        ("alter table codes drop column label", {}),
        ("alter table codes rename to kinds", {}),
        ("truncate codes", {"to_codes": "refused"}),
        ("truncate codes, coded", {}),
        ("truncate codes cascade", {}),
        ("drop table base", {"v": "refused", "board": "breaks", "count_b": "breaks"}),
        ("drop table base cascade", {"board": "breaks", "count_b": "breaks"}),
        ("alter table base drop column b", {"v": "refused", "board": "breaks", "count_b": "breaks"}),
        ("alter table base drop column c", {}),
        ("alter table base rename to basis", {"count_b": "breaks"}),
        ("alter table base rename column a to z", {}),
        ("alter table rates alter column rate type bigint", {"unread": "refused"}),
        ("drop table rates", {"unread": "refused"}),
        ("drop table rates cascade", {}),
        ("drop view unread; drop table rates", {}),
        ("create or replace view unread as select spare as rate from rates; alter table rates drop rate", {}),
        ("drop table copy", {"keep": "breaks", "signup": "breaks"}),
        (
            "alter table copy drop column email",
            {"keep": "breaks", "signup": "breaks", "people": "stale", "copy": "stale"},
        ),
        ("alter table copy drop column spare", {}),
        ("drop table people", {"signup": "breaks"}),
        ("drop table events_1", {"events": "rows", "daily": "rows"}),
        ("drop table idle_1", {}),
        ("drop table idle", {}),
        ("alter table events drop column kind", {}),
        ("alter table events_1 drop column kind", {"events": "refused", "daily": "stale", "events_1": "stale"}),
        ("drop table animals", {"cats": "refused"}),
        ("drop table animals cascade", {"vet": "breaks"}),
        ("alter table cats drop column lives", {"vet": "breaks"}),
        ("alter table mail drop column email", {"domain": "refused"}),
        ("alter table mail drop column email cascade", {}),
        ("alter table mail drop column domain, drop column email", {}),
        ("drop table mail", {}),
        ("drop table sent", {"feed": "breaks"}),
        ("alter table single drop column only_", {}),
    ],
)
def test_what_a_statement_runs_into(lineage, sql, expected):
    found = lineage.impact(sql)
    assert (effects(found), found.attrs["verdict"]) == (expected, "affects" if expected else "harmless"), found.attrs[
        "doubts"
    ]


def test_a_name_and_its_drop_agree(lineage):
    for table, columns in TABLES.items():
        drops = {f"{table}.{column}": f"alter table {table} drop column {column}" for column in columns.split()}
        for name, sql in (drops | {table: f"drop table {table}"}).items():
            assert lineage.impact(f"s.{name}").attrs["verdict"] == lineage.impact(sql).attrs["verdict"], name


def test_a_name_lists_the_writers_that_a_trigger_would_break(lineage):
    assert effects(lineage.impact("s.copy")) == {"keep": "breaks", "signup": "breaks"}


def test_what_goes_along_is_among_the_changes(lineage):
    changes = lineage.impact("drop table idle; alter table animals drop column age").attrs["changes"]
    assert {("p.s.idle_1", None), ("p.s.cats", "age")} < {(change["asset"], change["column"]) for change in changes}


def test_a_schema_that_is_not_empty_needs_cascade(lineage):
    assert "refused" in set(lineage.impact("drop schema s").effect)
    assert set(effects(lineage.impact("drop schema s cascade"))) == {"board", "daily", "vet", "signup", "feed"}


@pytest.mark.parametrize(
    "sql",
    [
        "alter table codes drop constraint codes_pkey",
        "alter table codes alter column code type date",
        "drop trigger keep on people; drop table copy",
    ],
)
def test_a_change_to_a_key_or_a_trigger_is_not_decided(lineage, sql):
    assert lineage.impact(sql).attrs["verdict"] == "inconclusive"


def test_mysql_keeps_a_last_column_and_ignores_cascade(lineage):
    for sql in ("alter table s.single drop column only_", "drop table s.codes cascade"):
        assert list(lineage.impact(sql, dialect="mysql").effect) == ["refused"]


def said(lineage, sql):
    whole = Lineage(lineage.store, lambda answer, *_: answer.whole).impact(sql)
    return "\n".join("".join(text for text, _ in line) for line in as_lines(whole))


def test_a_refusal_is_said_plainly_and_an_unused_column_is_not_called_breaking(lineage):
    assert "The database would refuse it, because of the foreign key to_codes of p.s.coded." in said(
        lineage, "drop table codes"
    )
    assert said(lineage, "alter table base drop column c").startswith("unused    p.s.base.c: column dropped")


STATEMENTS = {
    "insert into t (a) select b from u": "a",
    "insert into t (a) values (1) on conflict (b) do update set c = excluded.d": "a b c d",
    "insert into t (a) select b from u on conflict (b) do nothing": "a b",
    "insert into t (b) values (1) on conflict on constraint t_pkey do nothing": "a b",
    "insert into t (a) select d from (select b as d from u) q": "a",
    "insert into t values (1, 2)": "a b",
    "insert into t default values": "",
    "insert into t (a) values (1) returning c": "a c",
    "update t set a = u.b from u where t.c = u.a": "a c",
    "delete from t where d = 1": "d",
    "copy t from stdin": "a b c d",
    "copy t (a, c) from stdin": "a c",
    "truncate t": "",
    "select count(*) from t": "",
    "select count(*) from (select * from t) x": "",
    "select * from t": "a b c d",
    "select * from t where 1=0": "",
    "select to_json(t) from t": "a b c d",
    "select a from t order by c": "a c",
    "select t.c from t join u using (b)": "b c",
    "select t.c from t natural join u": "a b c",
    "with s as (select * from t) select a from s": "a",
    "with s as (select distinct * from t) select a from s": "a b c d",
    "with s (w, x, y, z) as (select * from t) select w from s": "a b c d",
    "with s as (select * from t union all select 1, 2, 3, 4) select a from s": "a b c d",
}


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    """A table for each of those statements."""
    made = Warehouse("postgres", u="a b", **{f"t{number}": "a b c d" for number in range(len(STATEMENTS))})
    for number, written in enumerate(STATEMENTS):
        table = f"t{number}"
        made.reads(sql := re.sub(r"\bt\b", table, written), table)
        depends(made, table, "a", "key", "t_pkey", table, "goes")
        if not sql.startswith(("select", "with")):
            made.writes(table, sql, table)
    return made.open(tmp_path_factory.mktemp("store"))


@pytest.mark.parametrize(("number", "sql"), list(enumerate(STATEMENTS)))
def test_a_statement_needs_just_these_columns(used, number, sql):
    verdicts = {column: used.impact(f"alter table t{number} drop {column}").attrs["verdict"] for column in "abcd"}
    assert verdicts == {column: "affects" if column in STATEMENTS[sql] else "harmless" for column in "abcd"}
    assert used.impact(f"drop table t{number}").attrs["verdict"] == "affects"


def test_a_doubt_has_its_remedy_and_an_assumption_is_quoted(tmp_path):
    rows = {"schemas": [{"asset": "p.s.t", "columns": ["a"]}], "reads": [{"asset": "p.s.maybe", "consumer": "app"}]}
    rows["coverage"] = [{"day": "2026-03-02"}]
    unsure = Lineage.open(publish(tmp_path, **rows))
    for subject in ("p.s.t", "drop table p.s.t"):
        told = unsure.impact(subject).attrs
        assert (told["verdict"], "lineage-miner collect" in told["summary"]) == ("inconclusive", True)
    state = json.dumps({"assumptions": [{"that": "plain_table", "of": ["p.s.*"], "reason": "We have no views."}]})
    store = publish(tmp_path, {"state": state})
    told = Lineage.open(store).impact("drop table p.s.t").attrs
    assert (told["verdict"], told["assumed"]) == ("harmless", ['Assumed plain_table of p.s.*: "We have no views."'])
    assert "We have no views." in told["summary"]
    assert "We have no views." in said(Lineage.open(store), "drop table p.s.t")


def test_backups_creations_and_what_is_set_aside_need_no_table(tmp_path):
    made = Warehouse("postgres", t="a").reads("copy t (a) to stdout", "backup", client="pg_dump")
    made.writes("t", "create table if not exists t (a int)").reads("select a from t", "profiler")
    (tmp_path / "d.yaml").write_text("set_aside: [{name: profiling, match: {consumer: profiler}}]")
    lineage = made.open(tmp_path / "store")
    assert effects(lineage.impact("drop table t")) == {"profiler": "breaks"}
    assert lineage.impact("drop table t", declared=[tmp_path / "d.yaml"]).attrs["verdict"] == "harmless"


def test_a_prepared_statement_writes_what_its_text_says(tmp_path):
    sql = "prepare put (int) as insert into t (a) values ($1); execute put(1)"  # as PostgreSQL's log gives it
    lineage = Warehouse("postgres", t="a b").writes("t", sql, "app").open(tmp_path)
    assert [lineage.impact(f"t.{column}").attrs["verdict"] for column in "ab"] == ["affects", "harmless"]


def test_a_job_that_drops_a_table_needs_it_unless_it_asks_first(tmp_path):
    made = Warehouse(a="k", b="k").writes("a", "drop table a", "blunt", action="drop")
    lineage = made.writes("b", "drop table if exists b", "careful", action="drop").open(tmp_path)
    assert effects(lineage.impact("drop table a, b")) == {"blunt": "breaks"}


def test_a_new_column_may_make_a_bare_name_ambiguous(tmp_path):
    made = Warehouse(a="k", b="k v w").reads("select v, b.w, a.k as x from a join b using (k) order by x", "app")
    lineage = made.open(tmp_path)
    verdicts = [lineage.impact(f"alter table a add column {name} int").attrs["verdict"] for name in "vwx"]
    assert verdicts == ["affects", "harmless", "harmless"]


def test_the_statement_that_made_a_view_is_no_reader_once_the_view_is_gone(tmp_path):
    made = Warehouse("postgres", t="a b c", u="a").reads("select b from t", "admin")
    made.reads("create or replace view v as select t.a from t, u", "admin")
    lineage = made.reads("create temp view w as select c from t", "app").open(tmp_path)
    verdicts = [lineage.impact(name).attrs["verdict"] for name in ("s.u", "t.a", "t.b", "t.c")]
    assert verdicts == ["harmless", "harmless", "affects", "affects"]


def test_a_last_column_is_not_free_to_go(tmp_path):
    assert list(Warehouse(t="a").open(tmp_path).impact("t.a").effect) == ["refused"]


def test_a_column_that_only_the_engine_says_was_read_is_needed(tmp_path):
    made = Warehouse(t="a b", v="a").reads("select * from v", "app")
    made.rows["reads"] += [read | {"asset": "p.s.t"} for read in made.rows["reads"]]
    assert effects(made.open(tmp_path).impact("alter table t drop column a")) == {"app": "breaks"}


def test_names_are_found_as_the_engine_finds_them(tmp_path):
    read = ["p.public.Order Items", "p.public.Users", "p.other.users", "p.analytics.customers"]
    unread = ["p.public.users", "jdbc.analytics.customers"]
    schemas = [{"asset": asset, "columns": ["Unit Price", "id"], "known": "definition"} for asset in read + unread]
    reads = [{"asset": asset, "column": column, "consumer": "app"} for asset in read for column in (None, "Unit Price")]
    coverage = [{"dialect": "postgres", "day": "2026-03-02"}]
    exports = [{"dialect": "postgres", "system": "postgres", "catalog": "p"}]
    lineage = Lineage.open(publish(tmp_path, schemas=schemas, reads=reads, coverage=coverage, catalog_exports=exports))
    expected = {
        'drop table "Order Items"': "affects",
        'alter table "Order Items" drop column "Unit Price"': "affects",
        'alter table public."Order Items" drop column ID': "harmless",
        'drop table "Users"': "affects",
        "drop table Users": "harmless",
        "alter table users drop column id": "harmless",
        "set search_path = other; drop table users": "affects",
        'alter table analytics.customers drop column "Unit Price"': "affects",
    }
    assert {sql: lineage.impact(sql).attrs["verdict"] for sql in expected} == expected


def test_a_key_does_not_go_with_the_column_that_it_is_named_after(lineage):
    drop = "alter table p.s.pairs drop column first"
    assert lineage.impact(drop).attrs["verdict"] == "affects"
    assert lineage.impact(f"alter table p.s.pairs drop constraint first; {drop}").attrs["verdict"] != "affects"
