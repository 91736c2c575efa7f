"""Which blind spots count against which claims, and what settles each."""

import json
import random
import re

import msgspec
import pytest
import yaml
from commands import command
from stores import publish
from warehouses import Warehouse

from lineage_miner import Lineage
from lineage_miner.config import Assumption
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import Gap, Reason
from lineage_miner.parse.ir import encode
from lineage_miner.parse.sql.engine_lineage import Asset, Feed, Stated, flow, with_stated
from lineage_miner.parse.sql.text.shape import shape

EARLY, USED, LATE = "2026-03-01T01:00", "2026-03-05T02:00", "2026-03-09T01:00"
CLAIMS = ("dependents", "readers", "writers", "sources")


def made(asset, at=EARLY, **more):
    return {"asset": asset, "columns": ["k"], "valid_from": at, "known": "definition"} | more


def listed(asset, known="columns", **more):
    return {"asset": asset, "columns": ["k"], "began_by": "export", "known": known} | more


def read(asset, **more):
    return {"asset": asset, "consumer": "bi", "first_seen": USED} | more


def written(asset, **more):
    return {"target": asset, "at": USED, "action": "add"} | more


def gap(reason, **more):
    return {
        "day": USED[:10],
        "reason": reason,
        "file": "a.log",
        "line": 7,
        "dialect": "postgres",
        "database": "db",
    } | more


def export(at=LATE, **more):
    return {"system": "postgres", "dialect": "postgres", "catalog": "db", "exported_at": at} | more


def logged(*kinds, catalog="db"):
    return [{"day": USED[:10], "dialect": "postgres", "catalog": catalog, "logged_as": kind} for kind in kinds]


@pytest.fixture
def asked(tmp_path_factory):
    """The doubts of a store in which the logs made `db.s.t` and read `db.s.busy`, and that has some more rows."""

    def store(dialect="postgres", assume=(), claims=None, version=None, **tables):
        engine = DIALECTS[dialect].engine
        claims = claims or [[catalog, "", engine, engine] for catalog in ("db", "other")]
        tables["schemas"] = [made("db.s.t"), made("db.s.busy"), *tables.get("schemas", ())]
        tables["reads"] = [read("db.s.busy"), *tables.get("reads", ())]
        used = {row.get("asset") or row["target"] for row in (*tables["reads"], *tables.get("runs", ()))}
        types = dict.fromkeys(used, "table") | {row["asset"]: row.get("type", "table") for row in tables["schemas"]}
        times = {"first_seen": USED, "last_seen": USED}
        assets = [{"asset": name, "type": kind} | (times if name in used else {}) for name, kind in types.items()]
        state = {"state": json.dumps({"claims": claims, "assumptions": list(assume)})} | (version or {})
        folder = tmp_path_factory.mktemp("store")
        publish(folder, state, names=False, assets=assets, coverage=[{"dialect": dialect}], **tables)
        return Lineage.open(folder)

    return store


def kinds(lineage, claim="dependents", asset="db.s.t", as_of=None, **more):
    return [doubt.kind for doubt in lineage.snapshot(as_of).doubts.of([asset], claim, **more).doubts]


def drawing(sql):
    owned = {"asset": "db.s.t", "kind": "sequence", "dependent": "t_k_seq", "on_drop": "goes", "valid_from": EARLY}
    shapes = [{"shape_id": 1, "dialect": "postgres", "text": shape(sql, DIALECTS["postgres"])}]
    return {"dependencies": [owned], "shapes": shapes, "statements": [{"shape_id": 1, "at": USED}]}


CALL = {"day": USED[:10], "routine": "db.s.f", "dialect": "postgres", "shape_id": 5}
SPOTS = {
    "relation": {"reads": [read("db.s.v")]},
    "view": {"reads": [read("db.s.v")], "schemas": [listed("db.s.v", "kind", type="view")]},
    "triggers": {"runs": [written("db.s.w")], "schemas": [listed("db.s.w", "kind")]},
    "routine": {"unknown_calls": [CALL]},
    "statement": {"gaps": [gap("dynamic_sql")]},
    "gap": {"gaps": [gap("unparsable", detail="near s.t", shape_id=1)], "shapes": [{"shape_id": 1, "text": "(("}]},
    "logs": {"logging": logged("slow", "definition")},
    "outage": {"logging": [logged("any")[0] | {"day": f"2026-02-{day}", "hours": 4} for day in (23, 24, 26, 27, 28)]},
    "sequence": drawing("select nextval('s.t_k_seq')"),
    "export": {"catalog_exports": [export(missing=["routines: grant usage"])]},
}


def test_what_the_logs_show_from_its_start_is_in_no_doubt(asked):
    lineage = asked()
    assert [kinds(lineage, claim) for claim in CLAIMS] == [[]] * 4


@pytest.mark.parametrize("kind", [*SPOTS, "keys", "no_logs"])
def test_each_doubt_is_settled_by_pasting_its_remedy_and_the_answer_quotes_it(asked, kind):
    asset = {"keys": "db.s.old", "no_logs": "other.s.t"}.get(kind, "db.s.t")
    rows = SPOTS.get(kind) or {"schemas": [listed(asset) if kind == "keys" else made(asset)]}
    [doubt] = asked(**rows).snapshot().doubts.of([asset], "dependents").doubts
    [entry] = yaml.safe_load(re.search("`(assume: .*)`", str(doubt))[1])["assume"]
    settled = asked(assume=[entry | {"reason": "We looked."}], **rows).snapshot().doubts.of([asset], "dependents")
    assert (doubt.kind, settled.doubts) == (kind, [])
    assert settled.assumed == [str(msgspec.convert(entry | {"reason": "We looked."}, Assumption))]


def test_an_assumption_is_quoted_only_where_it_counts_and_overrules_no_known_view(asked):
    assume = [{"that": "plain_table", "of": ["db.*"], "reason": "Only tables."}]
    found = asked(assume=assume, **SPOTS["view"]).snapshot().doubts.of(["db.s.t"], "readers")
    assert ([doubt.kind for doubt in found.doubts], found.assumed) == (["view"], [])


@pytest.mark.parametrize("kind", ["relation", "view", "triggers", "routine", "statement", "logs", "export"])
def test_a_blind_spot_of_postgres_stays_in_its_database(asked, kind):
    rows = SPOTS[kind]
    more = {
        "schemas": [*rows.get("schemas", ()), made("other.s.t")],
        "reads": [*rows.get("reads", ()), read("other.s.t")],
    }
    assert kinds(asked(**rows | more), asset="other.s.t") == []


@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("INSERT OVERWRITE", {"schemas": [listed("db.s.w", "kind")]}, ["overwrite"]),
        ("INSERT OVERWRITE", {"schemas": [made("db.s.w")]}, []),
        ("create or replace table", {"schemas": [listed("db.s.w", "kind")]}, []),
        (
            "insert overwrite table",
            {
                "schemas": [made("db.s.w")],
                "dependencies": [{"asset": "db.s.w", "column": "k", "kind": "partition_key"}],
            },
            ["overwrite"],
        ),
    ],
)
def test_an_overwrite_may_have_spared_the_partitions_of_an_earlier_source(asked, text, rows, expected):
    lineage = asked(
        "spark",
        edges=[{"source": "db.s.t", "target": "db.s.w", "valid_from": EARLY, "valid_to": USED, "ended_by": "rebuilt"}],
        runs=[written("db.s.w", action="replace", shape_id=1)],
        shapes=[{"shape_id": 1, "dialect": "spark", "text": f"{text} w select k from busy"}],
        **rows,
    )
    assert kinds(lineage, "sources", "db.s.w", coming_from=["db.s.t"]) == kinds(lineage, "readers") == expected
    assert kinds(lineage, "dependents") == []


def test_that_of_another_engine_stays_in_its_system(asked):
    claims = [
        ["db", "", "snowflake", "snowflake"],
        ["other", "", "snowflake", "snowflake"],
        ["bq", "", "bigquery", "bigquery"],
    ]
    assert kinds(asked("snowflake", claims=claims, reads=[read("other.s.v")])) == ["relation"]
    assert kinds(asked("snowflake", claims=claims, reads=[read("bq.s.v")], gaps=[gap("dynamic_sql")])) == []


@pytest.mark.parametrize(("system", "expected"), [("one", ["statement"]), ("two", [])])
def test_a_statement_on_one_mysql_server_hides_nothing_on_another(asked, system, expected):
    claims = [["db", "", "mysql", "one"], ["", "shop", "mysql", system]]
    gaps = [gap("dynamic_sql", dialect="mysql", database="shop")]
    assert kinds(asked("mysql", claims=claims, gaps=gaps)) == expected


@pytest.mark.parametrize(
    ("dialect", "rows"),
    [
        ("snowflake", {"runs": [written("db.s.w")], "reads": [read("db.s.w")]}),
        ("snowflake", {"reads": [read("db.s.w")], "schemas": [listed("db.s.w", "kind")]}),
        ("snowflake", {"reads": [read("snowflake.account_usage.tables"), read("db.information_schema.tables")]}),
        ("postgres", {"reads": [read("db.pg_catalog.pg_class")], "schemas": [listed("db.s.unused")]}),
        ("postgres", {"reads": [read("db.s.dumped", client="pg_dump")]}),
        ("postgres", {"gaps": [gap("table_function", detail="pg_options_to_table")]}),
        ("postgres", {"reads": [read("db.s.v")], "catalog_exports": [export()]}),
        ("postgres", {"unknown_calls": [CALL], "catalog_exports": [export(schemas=["s"])]}),
        ("postgres", {"gaps": [gap("unknown_routine", detail="load")], "catalog_exports": [export()]}),
        ("spark", {"reads": [read("db.s.v", shape_id=1)], "shapes": [{"shape_id": 1, "dialect": "spark_plan"}]}),
        ("spark", {"gaps": [gap("driver_data", dialect="spark_plan", shape_id=1)], "shapes": [{"shape_id": 1}]}),
    ],
)
def test_what_could_hide_nothing_is_no_blind_spot(asked, dialect, rows):
    assert kinds(asked(dialect, **rows)) == []


@pytest.mark.parametrize("kind", ["relation", "routine"])
def test_an_export_settles_nothing_that_came_later_or_lies_in_another_schema(asked, kind):
    assert kinds(asked(**SPOTS[kind], catalog_exports=[export(EARLY)])) == [kind]
    assert kinds(asked(**SPOTS[kind], catalog_exports=[export(is_dump=True)])) == [kind]
    assert kinds(asked(**SPOTS[kind], catalog_exports=[export(schemas=["elsewhere"])])) == [kind]
    assert kinds(asked(**SPOTS[kind], catalog_exports=[export()]), as_of="2026-03-06") == [kind]


def test_a_definition_that_was_not_understood_counts_against_what_it_names(asked):
    shapes = [
        {"shape_id": 3, "text": "create view v as (( from s.t", "effects": encode((Gap(Reason.UNPARSABLE),)).decode()}
    ]
    objects = {"catalog_objects": [{"object_id": 2, "shape_id": 3}], "shapes": shapes}
    lineage = asked(catalog_exports=[export(EARLY, objects=[2]), export(LATE)], **objects)
    assert [kinds(lineage, asset=name, as_of=USED) for name in ("db.s.t", "db.s.busy")] == [["gap"], []]
    assert (kinds(lineage), list(lineage.gaps(as_of=USED).reason)) == ([], ["unparsable"])


def test_keys_that_nobody_used_count_only_against_a_drop_that_they_can_refuse(asked):
    old = {"schemas": [listed("db.s.old")]}
    assert [kinds(asked(**old), claim, "db.s.old") for claim in CLAIMS] == [["keys"], [], [], []]
    assert kinds(asked("snowflake", **old), asset="db.s.old") == []
    assert kinds(asked(**old, catalog_exports=[export()]), asset="db.s.old") == []


def test_a_table_that_only_code_names_is_in_doubt_and_a_model_is_not(asked):
    lineage = asked()
    found = [kinds(lineage, asset=name) for name in ("db.s.coded", "other.s.coded", "models.churn")]
    assert found == [["keys"], ["no_logs", "keys"], []]


def test_a_view_that_binds_early_stands_on_no_younger_table(asked):
    rows = {"reads": [read("db.s.v")], "schemas": [made("db.s.young", LATE)]}
    assert [kinds(asked(dialect, **rows), asset="db.s.young") for dialect in ("postgres", "tsql")] == [[], ["relation"]]


def test_an_unknown_view_or_function_hides_a_flow_only_into_what_it_feeds(asked):
    call = CALL | {"dialect": "snowflake"}
    lineage = asked("snowflake", reads=[read("db.s.v")], unknown_calls=[call], runs=[written("db.s.busy", shape_id=5)])
    found = [kinds(lineage, "sources", f"db.s.{name}") for name in ("t", "v", "busy")]
    assert (found, kinds(lineage, "writers", "db.s.busy")) == ([[], ["relation"], ["routine"]], [])
    assert kinds(asked(**SPOTS["triggers"]), "sources") == ["triggers"]
    assert kinds(asked(**SPOTS["triggers"]), "sources", coming_from=["other.s.t"]) == []


@pytest.mark.parametrize(
    ("base", "expected"), [((), []), ((Asset(("db", "s", "t")),), ["relation"]), (None, ["relation"])]
)
def test_a_log_that_states_base_tables_leaves_only_those_in_doubt(asked, base, expected):
    stated = Stated((flow("read", None, [Feed(Asset(("db", "s", "v")))]),), base_tables=base)
    shapes = [{"shape_id": 1, "text": with_stated("select k from v", stated)}]
    lineage = asked("snowflake", reads=[read("db.s.v", shape_id=1)], shapes=shapes)
    assert (kinds(lineage), kinds(lineage, asset="db.s.busy")) == (expected, ["relation"] * (base is None))


@pytest.mark.parametrize(
    ("seen", "settings", "left_out"),
    [
        (["slow", "fast"], {}, None),
        (["slow", "any"], {"log_statement": "none"}, None),
        (["write"], {"log_statement": "all"}, None),
        (["slow"], {"log_min_duration_statement": "0"}, None),
        (["slow"], {}, "fast statements"),
        (["write", "definition"], {}, "reads"),
        (["definition"], {}, "reads and writes"),
        (["fast"], {"log_min_duration_statement": "5ms"}, "fast statements"),
        (["fast"], {"log_min_duration_sample": "0", "log_statement_sample_rate": "0.1"}, "fast statements"),
        (["any"], {"log_statement": "all", "log_statement for etl": "none"}, "the statements of some roles"),
    ],
)
def test_logs_that_leave_statements_out(asked, seen, settings, left_out):
    lineage = asked(logging=logged(*seen), catalog_exports=[export(USED, settings=json.dumps(settings))])
    details = [
        [each.detail for each in lineage.snapshot().doubts.of(["db.s.t"], claim).doubts] for claim in CLAIMS[1:3]
    ]
    said = [f"db leave out {left_out}"] * bool(left_out)
    assert details == [said, said * (left_out != "reads")]


def test_one_use_in_the_window_is_enough_and_none_outside_it_counts(asked):
    lineage = asked(**SPOTS["relation"], **SPOTS["routine"], **SPOTS["statement"])
    day = lineage.store.published["logs_from"].date()
    assert kinds(lineage, first=day, last=day) == ["relation", "routine", "statement"]
    assert kinds(lineage, first=day.replace(day=6)) == kinds(lineage, as_of="2026-03-04") == ["no_logs"]


def test_many_blind_spots_are_one_sentence(asked):
    lineage = asked(reads=[read(f"db.s.v{number:03}") for number in range(500)])
    [sentence] = lineage.snapshot().doubts.of(["db.s.t"], "readers").sentences
    assert "db.s.v000, db.s.v001, db.s.v002 and 497 more" in sentence
    assert 'of: ["db.s.*"]' in sentence


def test_a_store_of_an_earlier_release_has_one_doubt(asked):
    assert kinds(asked(version={"store_format": 2}, **SPOTS["relation"], **SPOTS["statement"])) == ["store"]


@pytest.mark.parametrize("seed", range(3))
def test_asking_of_many_assets_is_asking_of_each(asked, seed):
    chance, names = random.Random(seed), [f"{db}.s.a{n}" for db in ("db", "other") for n in range(5)]
    schemas = [chance.choice([made(name), made(name, LATE), listed(name)]) for name in names]
    used = {"reads": list(map(read, chance.sample(names, 4))), "runs": list(map(written, chance.sample(names, 1)))}
    doubts = asked(schemas=schemas, **used).snapshot().doubts
    for claim in CLAIMS:
        together = {(doubt.kind, asset) for doubt in doubts.of(names, claim).doubts for asset in doubt.assets}
        assert together == {(doubt.kind, name) for name in names for doubt in doubts.of([name], claim).doubts}


def test_every_question_asks_and_a_real_finding_still_wins(tmp_path):
    shop = Warehouse(src="k", idle="k", out="k", lone="k").runs("insert into out select k from src")
    shop.reads("select k from out", "bi").gap("execute immediate $text", "dynamic_sql")
    lineage, store = shop.open(tmp_path / "store"), tmp_path / "store"
    (rules := tmp_path / "rules.yaml").write_text("rules: [{name: r, no_path: {source: idle, target: out}}]")
    (declared := tmp_path / "declared.yaml").write_text("scope: [p.s.out]\nconsumers: [{name: bi, reads: [out]}]")
    asked = [
        ("impact", "drop table p.s.idle"), ("impact", "drop table p.s.src"), ("check", rules), ("sensitive", "lone.k"),
        ("sensitive", "src.k"), ("audit", "--declared", declared, "--as-of", "2026-03-20"),
    ]  # fmt: skip
    assert [command(*question, "--store", store).code for question in asked] == [3, 1, 3, 3, 0, 3]
    claims = lineage.housekeeping()
    assert (set(claims.sure), claims.doubts[0]) == ({False}, ["a statement hides its tables"])


@pytest.mark.parametrize(
    ("sql", "last_write", "expected"),
    [
        ("""SELECT NEXTVAL ('"db"."s"."t_k_seq"'::regclass) from generate_series(1, 50)""", EARLY, ["sequence"]),
        ("select nextval('T_K_SEQ')", EARLY, ["sequence"]),
        ("select nextval('t_k_seq')", USED, []),
        ("select nextval('other.t_k_seq')", EARLY, []),
    ],
)
def test_a_sequence_that_is_drawn_from_holds_on_to_an_idle_table(asked, sql, last_write, expected):
    lineage = asked(**drawing(sql), runs=[written("db.s.t", at=last_write)])
    assert (kinds(lineage), kinds(lineage, "readers")) == (expected, [])
