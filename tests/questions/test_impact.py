import pytest
from warehouses import Warehouse, names, tangle

from lineage_miner import LineageError

LEFT = "create or replace table left_ as select id, amount * 2 as amount from src where status = 'ok'"
TOP = "create or replace table top as select l.id, l.amount, r.email from left_ l left join right_ r using (id)"


@pytest.fixture(scope="module")
def lineage(tmp_path_factory):
    return tangle().open(tmp_path_factory.mktemp("tangle"))


def effects(frame):
    return dict(zip(names(frame), frame.effect, strict=True))


def changes(frame):
    return [(change["column"], change["change"], change["breaking"]) for change in frame.attrs["changes"]]


def test_a_table_reaches_each_asset_once_and_not_through_an_ended_edge(lineage):
    found = lineage.impact("src")
    assert names(found) == ["top", "models.price", "left_", "right_", "loop", "board", "mailer", "back"]
    assert list(found.owner[:2]) == ["sales@example.com", "science@example.com"]
    assert found.path[1] == ["p.s.src", "p.s.left_", "p.s.top", "p.s.loop", "models.price"]
    assert {"old", "archive"} & set(names(lineage.impact("src", as_of="2026-03-05"))) == {"old"}


def test_a_column_reaches_only_its_own_readers_and_what_may_use_it(lineage):
    assert effects(lineage.impact("src.email")) == {"right_.email": "values", "top.email": "values", "mailer": "values"}
    assert effects(lineage.impact("loop.id")) == {"models.price": "possible"}
    assert lineage.impact("src.spare").attrs["verdict"] == "harmless"


def test_a_column_that_only_filters_reaches_every_reader_of_the_rows(lineage):
    found = effects(lineage.impact("src.status"))
    assert {"left_", "top", "loop", "models.price", "board", "mailer"} <= found.keys()
    assert (set(found.values()), "right_" in found) == ({"rows"}, False)


def test_declarations_give_the_owners_of_assets_and_consumers(lineage, tmp_path):
    (tmp_path / "d.yaml").write_text(
        "consumers: [{name: mailer, owner: crm@example.com}]\nassets: [{name: 'p.s.r*', owner: data@example.com}]"
    )
    found = lineage.impact("src.email", declared=[tmp_path / "d.yaml"])
    assert list(zip(found.owner, names(found), strict=True)) == [
        ("crm@example.com", "mailer"),
        ("data@example.com", "right_.email"),
        ("sales@example.com", "top.email"),
    ]


def test_a_dropped_column_breaks_its_job_and_leaves_the_rest_of_its_target_stale(lineage):
    found = effects(lineage.impact("ALTER TABLE s.src DROP COLUMN email"))
    assert (found["right_.email"], found["mailer"], found["board"]) == ("breaks", "values", "stale")
    assert "left_" not in found


@pytest.mark.parametrize(
    ("sql", "expected", "reaches"),
    [
        (LEFT.replace("amount * 2", "amount + 2"), [("amount", "computed differently", True)], {"board"}),
        (LEFT.replace("id,", "id, spare,"), [("spare", "column added", False)], set()),
        (TOP.replace("left join", "join"), [(None, "statement changed", True)], {"board", "mailer"}),
        (TOP.replace(", r.email", ""), [("email", "column dropped", True)], {"mailer"}),
        ("drop table top", [(None, "dropped", True)], {"board", "mailer"}),
        (
            "truncate table s.right_",
            [(None, "emptied by a statement that does not run today", True)],
            {"board", "mailer"},
        ),
        ("alter table top rename column email to mail", [("email", "column renamed to mail", True)], {"mailer"}),
        ("alter table top alter column email set data type int", [("email", "column redefined", True)], {"mailer"}),
        ("alter table top add column note text", [("note", "column added", False)], set()),
        ("create table fresh as select id from src", [(None, "new: no log shows it", False)], set()),
    ],
)
def test_sql_is_compared_with_what_runs(lineage, sql, expected, reaches):
    found = lineage.impact(sql, schema="s")
    assert changes(found) == expected
    assert {"board", "mailer"} & set(names(found)) == reaches
    assert found.attrs["verdict"] == ("affects" if reaches else "harmless")


def test_a_file_in_another_style_is_no_change(lineage, tmp_path):
    (tmp_path / "left_.sql").write_text(
        "-- Paid orders\nSELECT s.ID, s.AMOUNT*2 AS amount\nFROM p.s.src AS s WHERE s.status='ok';"
    )
    found = lineage.impact(tmp_path / "left_.sql")
    assert (changes(found), found.attrs["verdict"]) == ([(None, "the same as what runs", False)], "harmless")


def test_a_table_that_is_built_aside_and_renamed_is_compared_as_one(lineage):
    sql = LEFT.replace("table left_", "table aside").replace("* 2", "/ 2")
    found = lineage.impact(f"{sql}; drop table left_; alter table aside rename to left_", schema="s")
    assert changes(found) == [("amount", "computed differently", True)]


def test_a_proposal_that_mends_the_users_of_a_column_does_not_break_them(lineage):
    found = lineage.impact(
        "alter table src drop column status", LEFT.replace("status = 'ok'", "spare = 'ok'"), schema="s"
    )
    assert "breaks" not in set(found.effect)
    assert "board" in names(found)


@pytest.mark.parametrize("also", [TOP, "truncate table top"])
def test_a_proposal_mends_no_job_but_the_one_that_it_rewrites(lineage, also):
    found = lineage.impact("alter table loop drop column amount", also, schema="s")
    assert "back" in set(found.job[found.effect == "breaks"])


def test_a_column_that_a_star_leaves_out_by_name_is_not_free_to_go(tmp_path):
    lineage = Warehouse(a="k v w").reads("select * exclude (v, w) from a", "board").open(tmp_path)
    with pytest.warns(UserWarning, match=r"board leaves p\.s\.a\.v out"):
        assert lineage.impact("alter table s.a drop column v").attrs["verdict"] == "inconclusive"


def test_a_dropped_schema_takes_its_tables(lineage):
    assert effects(lineage.impact("drop schema p.s cascade"))["board"] == "breaks"


@pytest.mark.parametrize(
    ("sql", "said"),
    [
        ("drop table s.sorce", "no log shows that s.sorce is there"),
        ("alter table s.src drop column sparre", "no column sparre"),
        ("create table s.left_ as select (id from", "unparsable"),
    ],
)
def test_what_cannot_be_compared_is_not_called_harmless(lineage, sql, said):
    with pytest.warns(UserWarning, match=said):
        assert lineage.impact(sql).attrs["verdict"] == "inconclusive"


def test_a_gap_that_names_the_table_keeps_a_drop_from_being_harmless(tmp_path):
    lineage = (
        tangle()
        .gap("select spare from src where ((", "unparsable")
        .gap("select k from elsewhere ((", "unparsable")
        .gap("call nightly()", "unknown_routine")
        .open(tmp_path)
    )
    with pytest.warns(UserWarning, match=r"names p\.s\.src"):
        found = lineage.impact("alter table s.src drop column spare")
    assert [(gap["reason"], gap["names"]) for gap in found.attrs["gaps"]] == [
        ("unparsable", ["p.s.src"]),
        ("unknown_routine", []),
    ]
    assert lineage.impact("alter table s.other drop column id", as_of="2026-03-05").attrs["verdict"] == "harmless"


def test_names_and_sql_do_not_mix(lineage):
    with pytest.raises(LineageError, match="either names"):
        lineage.impact("src", "drop table top")


def test_a_dropped_column_passes_through_a_star_and_breaks_what_names_it(tmp_path):
    made = Warehouse(a="k v").runs("create or replace table b as select * from a").reads("select k from b", "keys")
    made.runs("create or replace table c as select k, v from b").reads("select k from c", "board")
    found = effects(made.open(tmp_path).impact("alter table s.a drop column v"))
    assert found == {"b.v": "values", "c.v": "breaks", "board": "stale"}


DELTA = "create or replace table d as select a.k, a.v - b.v as delta, a.w as idle from a join b on a.k = b.k"


@pytest.fixture(scope="module")
def loads(tmp_path_factory):
    made = Warehouse(a="k v w", b="k v w", listed="k memo", copied="k v w", lone="k", src="k v w")
    made.runs("insert into listed (k, memo) select k, k from a", "load").reads("select k from listed", "on_listed")
    made.runs("insert into copied select * from src", "copy").reads("select k from copied", "on_copied")
    made.runs("create or replace table u as select * from a union all select * from b", "stack")
    made.runs(DELTA, "diff").reads("select delta from d", "on_d").reads("select k from u", "on_u")
    return made.open(tmp_path_factory.mktemp("loads"))


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("alter table listed drop column memo", {"load": "breaks", "on_listed": "stale"}),
        ("alter table listed add column more int", {}),
        ("drop table listed", {"load": "breaks", "on_listed": "breaks"}),
        ("alter table copied drop column w", {"copy": "breaks", "on_copied": "stale"}),
        ("alter table src add column more int", {"copy": "breaks", "on_copied": "stale"}),
        ("alter table b add column more int", {"stack": "breaks", "on_u": "stale"}),
        ("alter table b drop column w", {"stack": "breaks", "on_u": "stale"}),
        ("alter table lone rename to alone", {}),
        (DELTA.replace("a.v - b.v", "b.v - a.v"), {"on_d": "values"}),
        (DELTA.replace("a.w as", "a.w + 1 as"), {}),
        (DELTA.replace("a.w as", "a.w + 1 as") + " where false", {"on_d": "values"}),
        (DELTA + "; delete from d where k > 3", {"on_d": "values"}),
    ],
)
def test_what_no_edge_shows_to_depend_on_a_change(loads, sql, expected):
    found = loads.impact(sql, schema="s")
    assert effects(found[found.consumer.notna()]) == expected
    assert found.attrs["doubts"] == []


@pytest.mark.parametrize(
    "sql",
    [
        "drop function f(int)",
        "alter table s.lone add row access policy p on (k)",
        "-- soon",
        "create or replace stage files url = 's3://other'",
        "create or replace sequence ids",
        "grant ownership on table s.lone to role r",
    ],
)
def test_a_statement_whose_effect_is_not_followed_is_not_harmless(loads, sql):
    with pytest.warns(UserWarning, match="not known|no statement"):
        assert loads.impact(sql).attrs["verdict"] == "inconclusive"


def test_a_time_before_the_logs_is_refused(lineage):
    with pytest.raises(LineageError, match="The logs begin"):
        lineage.impact("src", as_of="2020-01-01")
