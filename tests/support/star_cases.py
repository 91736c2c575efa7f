"""Statements with stars and bare names, each with the changes to its table that break it on PostgreSQL."""

import re
from typing import NamedTuple

from histories import START, Logged
from mined_logs import MinedPlans

from lineage_miner.core.model import HOUR
from lineage_miner.questions.impact import impact_of

TABLES = ("create table t (a int, b int, c int)", "create table u (k int, x int)")
ROWS = (
    "insert into t values (1, 2, 3), (1, 5, 3), (1, 5, 4), (2, 5, 4), (3, 1, 9)",
    "insert into u values (1, 7), (2, 8)",
)
CHANGES = {name: f"alter table t drop column {name}" for name in "abc"} | {"x": "alter table t add column x int"}
_OWN_NAMES = re.compile(r"\b(t|u|v|f|o)\b")


class Case(NamedTuple):
    workload: str
    broken_by: str
    """The keys of CHANGES after which it is refused or fails. After a drop, other rows count too."""
    definitions: tuple[str, ...] = ()


def function(body, returns="bigint", language="sql"):
    return (f"create function f() returns {returns} language {language} as $$ {body} $$",)


def block(declarations, body):
    return function(f"declare {declarations} begin {body} end", language="plpgsql")


CASES = [
    Case("with s as (select * from t) select a from s", "a"),
    Case("with s as (select * from t), r as (select * from s where c > 1) select a from r", "a c"),
    Case("with s as (select * from t), r as (select a, b as d from s) select a from r", "a b"),
    Case("with s as (select * from t), r as (select a from s) select * from r", "a"),
    Case("with s as (select * from t) select * from s", "a b c"),
    Case("select q.b from (select t.* from t) q", "b"),
    Case("select count(*) from (select * from t) q", ""),
    Case("select count(*) from (select distinct * from t) q", "a b c"),
    Case("select k from u where exists (select * from t where a = k)", "a"),
    Case("with s as (select * from t) select to_json(s)::text from s", "a b c"),
    Case("select a from (select * from t union all select 1, 2, 3) q", "a b c x"),
    Case("select a from (select * from t except select 1, 2, 3) q", "a b c x"),
    Case("select a from (select * from t order by 2 limit 1) q", "a b"),
    Case("with s (p, q, r) as (select * from t) select p from s", "a b c"),
    Case("create table o as with s as (select * from t) select a from s; select a from o", "a"),
    Case("insert into o with s as (select * from t) select a from s", "a", ("create table o (a int)",)),
    Case("insert into o (p, q, r) select * from t", "a b c x", ("create table o (p int, q int, r int)",)),
    Case("select a from v", "a b c", ("create view v as with s as (select * from t) select a from s",)),
    Case("select f()", "a", function("with s as (select * from t) select sum(a) from s")),
    Case("select * from f()", "b", function("select b from (select * from t) q", "table (n int)")),
    Case(
        "select f()",
        "a b c",
        ("create function f() returns bigint begin atomic select sum(a) from (select * from t) q; end",),
    ),
    Case("select f()", "b", block("r record;", "select * into r from t limit 1; return r.b;")),
    Case("select f()", "c", block("r t%rowtype;", "for r in select * from t loop return r.c; end loop;")),
    Case("select f()", "a b c", block("r record;", "select * into r from t limit 1; return length(r::text);")),
    Case("select * from t where 1=0", ""),
    Case("select * from t where false", ""),
    Case("select * from t limit 0", ""),
    Case("select * from t where 1=1", "a b c"),
    Case("select * from t limit 10", "a b c"),
    Case("select *, b from t where c > 5 and 1 <> 1", "b c"),
    Case("select * from t where c > 1 or b > 1 and 1=0", "a b c"),
    Case("select * from (select * from t) q where (0 = 1) limit 1", ""),
    Case("with s as (select * from t) select * from s fetch first 0 rows only", ""),
    Case("select x from t join u on k = a", "a x"),
    Case("select u.x from t join u on k = a", "a"),
    Case("with s as (select * from t) select x from s, u", "x"),
    Case("with s as (select a from t) select x from s, u", "a"),
    Case("select k from t, u order by x", "x"),
    Case("create table o as select t.*, u.x from t join u on u.k = t.a; select * from o", "a b c x"),
    Case("create table o as select * from t; select x, o.* from o, u", "a b c x"),
    Case("select n from v", "a", ("create view v as select x as n from t join u on k = a",)),
    Case("select f()", "x", function("select sum(x) from t, u")),
    Case("select a from f()", "a c", function("select * from t where c > 3", "setof t")),
    Case("select * from f()", "a b c", function("select * from t", "setof t")),
    Case("select p from f()", "a b c x", function("select * from t", "table (p int, q int, r int)")),
    Case("select f()", "b", block("r t;", "select * into r from t limit 1; return r.b;")),
    Case("select f()", "", block("", "perform * from t; return 1;")),
]


def numbered(sql, number):
    """A statement on the tables of one case, so that all cases can be in one database."""
    return _OWN_NAMES.sub(rf"\g<0>{number}", sql)


def snapshot_of(folder, cases):
    """The store of some cases, of which each is a job with tables of its own."""
    made = [numbered(sql, n) for n, case in enumerate(cases) for sql in (*TABLES, *case.definitions)]
    jobs = ((f"job{n}", *numbered(case.workload, n).split("; ")) for n, case in enumerate(cases))
    return lineage_of(folder, "postgres", (None, *made), *jobs).snapshot()


def said_to_break(snapshot, number):
    found = {key: impact_of(snapshot, [numbered(sql, number)], "postgres", schema="s") for key, sql in CHANGES.items()}
    return " ".join(key for key, impact in found.items() if impact.affected)


def lineage_of(folder, dialect, *sessions):
    """A store in which each session is a job, with its statements; or with no job, where the name is None."""
    statements = [(n, job, text) for n, (job, *texts) in enumerate(sessions) for text in texts]
    log = [Logged(str(n), START + HOUR + n * 1000, own, text, job) for n, (own, job, text) in enumerate(statements)]
    return MinedPlans(dialect, log).opened(folder)
