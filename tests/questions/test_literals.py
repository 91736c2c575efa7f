"""Changed literals and casts are changes, dates and ids are not, and no value is told."""

import random
from datetime import timedelta

import pytest
from histories import START, Logged
from mined_logs import Mined, mined_nights
from plan_logs import ORDERS, end, extended, insert, start
from stores import moment, publish

from lineage_miner import Lineage
from lineage_miner.config import Source
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import DAY, HOUR, MINUTE
from lineage_miner.core.secret_key import Key
from lineage_miner.explanation import effects_of
from lineage_miner.graph.literal_series import Series, Use
from lineage_miner.mining.ingest.normalize import Normalizer
from lineage_miner.parse.digests import differences, digested
from lineage_miner.parse.ir import encode
from lineage_miner.sources.archives import contents, stream_of
from lineage_miner.sources.detect import log_layout, results_in
from lineage_miner.sources.records import in_batches

pytestmark = pytest.mark.filterwarnings("ignore:It may affect more")
POSTGRES, KEY = DIALECTS["postgres"], Key(b"k" * 16, "a test")
QUERY = "select id, amount::numeric(8,2) as net, amount * 1.2 as gross from s.src"
QUERY += " where status = 'paid' and day < '{day}'"
BUILD = f"drop table if exists s.t; create table s.t as {QUERY}"
STYLES = {
    "insert": f"truncate s.t; insert into s.t {QUERY}",
    "swap": f"create table s.t__dbt_tmp as ({QUERY}); drop table s.t; alter table s.t__dbt_tmp rename to t",
    "temporary": f"create temporary table t__dbt_tmp0{{run}} as ({QUERY}); "
    "insert into s.t select * from t__dbt_tmp0{run}",
    "cte": f"truncate s.t; insert into s.t with c (i, n, g) as ({QUERY}) select i, n, g from c",
    "procedure": "create or replace procedure s.p() language sql as $$ insert into s.u select 1.2 * id from s.src! "
    f"insert into s.t {QUERY} $$; call s.p()",
    "view": f"create or replace view s.t as {QUERY}",
}
FILTER = (None, "a literal changed in status = '?'", True)


def mined(*nights, table="create table s.t (id int, net numeric, gross numeric)"):
    """Each night's statements, with a new `{day}` and `{run}`. A `!` is a semicolon inside a statement."""
    first = ["create table s.src (id int, amount numeric, status text, day date)", "create table s.u (n int)", table]
    log = [Logged(f"first{n}", START + n, 0, text) for n, text in enumerate(filter(None, first))]
    for night, script in enumerate(nights):
        texts = script.format(day=f"2026-03-{night + 10}", run=41_000_000 + night).split("; ")
        at = START + night * DAY + HOUR
        log += [Logged(f"{night}.{n}", at + n * MINUTE, night + 1, t.replace("!", ";")) for n, t in enumerate(texts)]
    return Mined("postgres", log)


def of_literals(rows):
    found = [row for row in rows if row["change"].startswith(("a literal", "a cast"))]
    return [(row["column"], row["change"], row["breaking"]) for row in found]


@pytest.mark.parametrize("style", STYLES)
def test_history_names_the_expression_and_the_column_however_the_table_is_written(style, tmp_path):
    usual = STYLES[style]
    edited = usual.replace("'paid'", "'a secret'").replace("* 1.2", "* 1.3").replace("(8,2)", "(8,0)")
    store = mined(usual, usual, edited, edited, **({"table": ""} if style == "view" else {}))
    rows = store.opened(tmp_path).history("s.t").to_dict("records")
    assert of_literals(rows) == [
        ("net", "a cast narrowed in amount::numeric(?,?) as net", True),
        ("gross", "a literal changed in amount * ? as gross", True),
        FILTER,
    ]
    assert (rows[-3]["before"], rows[-3]["after"]) == ("numeric(8,2)", "numeric(8,0)")
    assert len({row["at"] for row in rows[-3:]}) == 1
    assert not any(b"secret" in file.read_bytes() for file in tmp_path.rglob("*.*") if file.is_file())


def test_a_routines_literal_for_another_table_is_no_change_to_this_one(tmp_path):
    usual = STYLES["procedure"]
    lineage = mined(usual, usual, usual.replace("1.2 * id", "1.3 * id")).opened(tmp_path)
    assert of_literals(lineage.history("s.t").to_dict("records")) == []
    assert of_literals(lineage.history("s.u").to_dict("records")) == [("n", "a literal changed in ? * id", True)]


def test_a_literal_is_followed_through_an_edit_that_is_harmless_in_itself(tmp_path):
    edited = BUILD.replace("select id,", "select id, 7 as seven,").replace("paid", "open")
    cause = mined(BUILD, BUILD, edited).opened(tmp_path).root_cause("s.t.net", "2020-01-01").to_dict("records")[0]
    assert (cause["change"], cause["score"]) == (FILTER[1], 0.9)


def test_an_update_by_id_is_data_and_a_nightly_one_is_logic(tmp_path):
    nightly, by_id = "delete from s.t where net < {}", "update s.t set gross = {} where id = {}"
    nights = [f"{nightly.format(n // 3)}; {by_id.format(n // 2, n)}" for n in range(5)]
    rows = mined(*nights).opened(tmp_path).history("s.t").to_dict("records")
    assert of_literals(rows) == [(None, "a literal changed in net < ?", True)]


@pytest.mark.parametrize("keys", [[KEY, KEY, Key(b"n" * 16, "a test")], [None] * 3])
def test_a_new_key_or_none_reports_no_change_and_says_what_it_hides(keys, tmp_path):
    store = mined(BUILD, BUILD, BUILD.replace("(8,2)", "(9,2)"))
    store.key_at = lambda at: keys[(at - START) // DAY]
    rows = store.opened(tmp_path).history("s.t")
    assert of_literals(rows.to_dict("records")) == [("net", "a cast widened in amount::numeric(?,?) as net", False)]
    assert "LINEAGE_MINER_KEY" in rows.attrs["unseen"]


@pytest.fixture(scope="module")
def lineage(tmp_path_factory):
    nightly = STYLES["temporary"] + "; create or replace view s.top as select net from s.t"
    return mined(*[nightly] * 3).opened(tmp_path_factory.mktemp("literals"))


def proposed(lineage, old="", new=""):
    sql = STYLES["temporary"].format(day="2026-05-01", run=41_000_002).replace(old, new)
    found = lineage.impact(sql, dialect="postgres").attrs
    return of_literals(found["changes"]), [doubt for doubt in found["doubts"] if "literals" in doubt]


def test_impact_tells_a_new_literal_from_a_new_date(lineage):
    assert lineage.history("s.t").attrs["unseen"] is None
    assert proposed(lineage) == proposed(lineage, "'paid'", "E'paid'") == ([], [])
    assert proposed(lineage, "paid", "open") == ([FILTER], [])
    assert proposed(lineage, "1.2", "2") == ([("gross", "a literal changed in amount * ? as gross", True)], [])


@pytest.mark.parametrize("other", ["", "another key of some length"])
def test_without_the_key_impact_is_in_doubt_and_still_sees_a_cast(lineage, other, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("LINEAGE_MINER_KEY", other)
    changes, [doubt] = proposed(lineage, "(8,2)", "(8,1)")
    assert changes == [("net", "a cast narrowed in amount::numeric(?,?) as net", True)]
    assert "set LINEAGE_MINER_KEY" in doubt
    assert not list(tmp_path.iterdir())


def test_a_variable_that_no_digest_covers_is_a_doubt(tmp_path):
    sql = "set wanted = 'paid'; create or replace table s.t as select id from s.src where status = $wanted"
    log = [Logged(str(n), START + n, 1, text) for n, text in enumerate(sql.split("; "))]
    found = Mined("snowflake", log).opened(tmp_path).impact(sql.replace("paid", "open"), dialect="snowflake")
    assert any("gives wanted" in doubt for doubt in found.attrs["doubts"])


def test_a_spark_jobs_literals_and_casts_are_seen_and_its_ids_and_dates_are_not(tmp_path):
    def night(number, status="paid", scale=2, country="NL"):
        amount = f"cast(amount#{number} as decimal(8,{scale}))"
        plan = extended(
            insert(),
            f"Project [{amount} AS net#90, {country} AS country#91, 2026-03-0{number - 10} AS day#92]",
            f"Filter (status#3 = {status})",
            ORDERS.replace("#2", f"#{number}"),
        )
        return start(0, plan) + end(0)

    store = mined_nights(night(11), night(12), night(13, "a secret", 0, "DE"))
    assert of_literals(store.opened(tmp_path).history("s3://lake/out").to_dict("records")) == [
        ("net", "a cast narrowed in cast(amount as decimal) AS net", True),
        ("country", "a literal changed in ? AS country", True),
        (None, "a literal changed in (status = ?)", True),
    ]


def test_a_views_literal_is_followed_from_export_to_export(tmp_path):
    views = [digested(f"create view v as select a from t where s = '{s}'", POSTGRES, KEY) for s in ("x", "y")]
    effects = encode(effects_of(views[0].shape, POSTGRES)).decode()
    store = publish(
        tmp_path,
        {"logs_until": "2026-03-09T00:00"},
        schemas=[{"asset": "p.s.v", "type": "view", "columns": ["a"]}],
        shapes=[{"shape_id": 1, "dialect": "postgres", "text": views[0].shape, "effects": effects}],
        catalog_objects=[
            {"object_id": n, "shape_id": 1, "digests": view.digests, "catalog": "p", "schema": "s", "name": "v"}
            for n, view in enumerate(views)
        ],
        catalog_exports=[{"exported_at": f"2026-03-0{day}T01:00", "objects": [day // 5]} for day in (3, 4, 5, 6)],
    )
    change = Lineage.open(store).history("s.v").to_dict("records")[-1]
    assert (change["at"].day, change["change"]) == (5, "a literal changed in s = '?'")


@pytest.mark.parametrize(
    ("runs", "edits"),
    [
        ("a b", [1]),
        ("a a a b a a", [3, 4]),
        ("a a a b c c", [3, 4]),
        ("a b c", []),
        ("a a a b c d e f", [3]),
        ("a a b b a a b b a a b b", []),
        ("ab ab ab ac ac", [3]),
        ("ab ab a ab ab", []),
        ("1 2", []),
        ("1 1 1 1 2 2", [4]),
        ("1 1 1 2 2 2 3 3 3", []),
    ],
)
def test_an_edit_is_told_from_what_moves_on(runs, edits):
    """A word is a night's loop, a letter a value, and a digit a date."""
    first = moment("2026-03-05T02:00")
    uses = [
        Use(first + timedelta(night, seconds=step), ("d" if value.isdigit() else "v") + value, 0, night)
        for night, loop in enumerate(runs.split())
        for step, value in enumerate(loop)
    ]
    assert [after.number for _, after in Series(uses, "x = ?").edits()] == edits


TEMPLATES = [
    "insert into t select {}, case when a between {} and {} then b end from s where c in ({}, {}) limit {}",
    "update t set a = -{} from (values ({}, 'x'), ({}, 'y')) v (n, m) where b = any(array[{}, {}]) group by 1",
    "merge into t using s on s.k = {} when matched and s.a > {} then update set a = round(s.a, {})",
    "create function f() returns int language plpgsql as $x$ begin execute 'delete from t where a = ' || {}; "
    "return {}; end $x$",
]


@pytest.mark.parametrize("template", TEMPLATES)
def test_any_one_literal_shows_and_layout_does_not(template):
    chance = random.Random(template)
    values = [chance.choice(["{}", "'v{}'", "{}.5"]).format(n) for n in range(10, 10 + template.count("{}"))]
    usual = digested(template.format(*values), POSTGRES, KEY)
    assert not [*differences(usual, digested(template.replace(", ", " ,\n").format(*values), POSTGRES, KEY))]
    for place, value in enumerate(values):
        other = [*values[:place], value.replace("1", "7"), *values[place + 1 :]]
        assert [each.kind for each in differences(usual, digested(template.format(*other), POSTGRES, KEY))] == ["value"]


def test_a_digest_gives_away_no_literal_that_is_shown_or_compared_elsewhere():
    sql = "insert into t select a, char(65) from s where pin = 1 and flag = 1 group by 1"
    entries = digested(sql, POSTGRES, KEY).entries
    assert ([entry[:1] for entry in entries], len(set(entries))) == (["v", "v", "v", ""], 4)


def test_the_parameters_that_postgresql_logs_count_as_literals_and_reads_get_no_digests():
    log = "".join(
        f"2026-03-02 02:00:0{n}.000 UTC [7] etl@shop LOG:  execute <unnamed>: {sql} from s where status = $1\n"
        f"2026-03-02 02:00:0{n}.000 UTC [7] etl@shop DETAIL:  parameters: $1 = '{value}'\n"
        for n, (sql, value) in enumerate([*(("insert into t select a", value) for value in "xxy"), ("select a", "x")])
    )
    source, content = Source("log"), next(contents("log", stream_of([log.encode()])))
    layout, lines = log_layout(content, source)
    batches = in_batches(results_in(content, layout, source, lines=lines))
    [rows] = Normalizer((), None, KEY, may_be_cut=False).rows("log", batches)
    first, same, other, read = rows["digests"].to_pylist()
    assert (first == same != other, read) == (True, None)


def test_a_failed_spark_write_counts_against_its_own_target_only(tmp_path):
    def night(error=""):
        plans = [extended(insert(f"s3a://lake/{name}"), ORDERS) for name in ("out", "other")]
        return start(0, plans[0]) + end(0) + start(1, plans[1]) + end(1, error)

    lineage = mined_nights(night(), night(), night("out of memory")).opened(tmp_path)
    kinds = [list(lineage.root_cause(f"s3://lake/{name}", "2026-03-03").kind) for name in ("out", "other")]
    assert kinds == [[], ["failed_run"]]


def test_a_long_quiet_history_hides_no_edit_before_or_after_it(tmp_path):
    wider = BUILD.replace("select id,", "select id, status,").replace("paid", "open")
    nights = [*[BUILD] * 10, *[wider] * 5, *[wider.replace("1.2", "2")] * 5]
    rows = mined(*nights).opened(tmp_path).history("s.t").to_dict("records")
    assert [(row["at"].day, row["column"]) for row in rows if "literal" in row["change"]] == [(12, None), (17, "gross")]


def test_a_widened_cast_hides_no_literal_beside_it():
    old, new = (digested(f"select a::{each} from t", POSTGRES, KEY) for each in ("int * 2", "bigint * 3"))
    assert [each.kind for each in differences(old, new)] == ["value"]


def test_a_spark_write_that_succeeds_at_the_second_try_ranks_low(tmp_path):
    plan = extended(insert(), ORDERS)
    usual, retried = start(0, plan) + end(0), start(0, plan) + end(0, "a lost executor") + start(1, plan) + end(1)
    causes = mined_nights(usual, usual, retried).opened(tmp_path).root_cause("s3://lake/out", "2026-03-03")
    assert list(zip(causes.kind, causes.score, strict=True)) == [("failed_run", 0.2)]
