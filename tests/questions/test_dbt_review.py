"""`impact` on dbt manifests. tests/judge/test_pull_requests.py has real dbt say whether such answers are true."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from dbt_projects import manifest, mine, run
from warehouses import Warehouse

from lineage_miner import LineageError
from lineage_miner.api import open_rows

MACROS = (
    "{% macro euros(c) %}({{ c }} / 100)::numeric(8, 2){% endmacro %}"
    "{% macro recent(c) %}{% if is_incremental() %} where {{ c }} > {{ var('days') }} {% endif %}{% endmacro %}"
)
VARIABLES = {"state": "swordfish", "days": 3}
MODELS = {
    "stg": "{{ config(materialized='view') }} with s as (select * from {{ source('raw', 'src') }}) "
    "select id, {{ euros('cents') }} as amount, status, lower(email) as email, spare from s",
    "eph": "{{ config(materialized='ephemeral') }} "
    "select id, amount * 2 as twice, amount + 1 as more from {{ ref('stg') }}",
    "mart": "with c as (select o.id, o.email, e.twice - 1 as total from {{ ref('stg') }} o "
    "left join {{ ref('eph') }} e on e.id = o.id where o.status = '{{ var('state') }}') "
    "select id, email, total, '{{ invocation_id }}' as run from c",
    "wide": "select * from {{ ref('mart') }}",
    "inc": "{{ config(materialized='incremental', unique_key='id') }} select id, day, 1 as one "
    "from {{ source('raw', 'src') }} {{ recent('day') }}",
    "snap_users": "{{ config(unique_key='id') }} select id, email, spare from {{ source('raw', 'src') }}",
    "seed_codes": "a,b",
    "coded": "select code from {{ ref('seed_codes') }} {% if target.name != 'prod' %} limit 5 {% endif %}",
    "late": "{{ config(enabled=target.name == 'prod') }} select id, day from {{ ref('inc') }}",
    "both": "select * from {{ ref('pair') }} union all select id, day from {{ ref('inc') }}",
    "pair": "select distinct id, cents from {{ source('raw', 'src') }}",
    "test_status": "select status from {{ ref('stg') }} where status is null",
}


def warehouse(folder):
    production = manifest(folder / "production.json", MODELS, "prod", MACROS, VARIABLES)
    found = run(Warehouse("postgres", src="id cents status email spare day", seed_codes="code"), production)
    found.reads("select total from mart", "board").reads("select email from wide", "mailer")
    found.reads("select id, day from inc", "daily").reads("select email from snap_users", "auditor")
    return found.reads("select * from coded", "loader"), production


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("dbt")


@pytest.fixture(scope="module")
def mined(folder):
    found, production = warehouse(folder)
    mine(found, production)
    mine(
        found, manifest(folder / "dev.json", MODELS | {"wide": "select 1 as x"}, "ci", MACROS, VARIABLES), "2026-03-09"
    )
    found.open(folder / "mined")
    return open_rows(folder / "mined")


@pytest.fixture(scope="module")
def logged(folder):
    warehouse(folder)[0].open(folder / "logged")
    return open_rows(folder / "logged")


@pytest.fixture
def review(mined, tmp_path):
    def of(*edits, lineage=mined, base=None, macros=MACROS, variables=VARIABLES, **how):
        """Each edit is a model, a text in it and what replaces that. With no text, all of it is replaced."""
        models = dict(MODELS)
        for name, old, new in edits:
            assert not old or old in models[name]
            models[name] = models[name].replace(old, new) if old else new
        models = {name: code for name, code in models.items() if code}
        return lineage.impact(
            str(manifest(tmp_path / "pr-7", models, macros=macros, variables=variables, **how)), base=base
        )

    return of


def told(answer):
    """The verdict; or, if something is affected, the effect on each consumer and on each model that breaks."""
    rows = (row for row in answer if row["consumer"] or row["effect"] == "breaks")
    found = {f"{(row['consumer'] or row['asset']).rpartition('.')[2]} {row['effect']}" for row in rows}
    return ", ".join(sorted(found)) or answer.attrs["verdict"]


CASES = {
    "nothing": ([], "harmless"),
    "comments and layout": ([("mart", "select id, email,", "SELECT /* x */ id ,\n{# y #} EMAIL,")], "harmless"),
    "aliases": ([("mart", "o.", "x."), ("mart", "}} o ", "}} as x "), ("mart", " c", " d")], "harmless"),
    "a qualifier": ([("mart", "o.email", "email")], "harmless"),
    "a star spelt out": ([("wide", "*", "id, email, total, run")], "harmless"),
    "a new column": ([("mart", "total, '", "total, total / 2 as half, '")], "harmless"),
    "a new column of the run": ([("wide", "*", "*, '{{ target.name }}' as made_for")], "harmless"),
    "a column renamed": ([("mart", "email, total,", "email, total as sum_,")], "board breaks"),
    "a column dropped behind a star": ([("mart", "select id, email,", "select id,")], "mailer breaks"),
    "an unused column dropped behind a star": ([("mart", "select id, email,", "select email,")], "harmless"),
    "a column dropped under a model": (
        [("stg", " lower(email) as email,", "")],
        "board stale, mailer stale, mart breaks",
    ),
    "a column renamed with its readers": (
        [
            ("stg", "as amount", "as euros"),
            ("eph", "amount", "euros"),
            ("stg", "status,", "status as state,"),
            ("mart", "o.status", "o.state"),
            ("test_status", "status", "state"),
        ],
        "harmless",
    ),
    "a column renamed under its test": (
        [("stg", "status,", "status as state,"), ("mart", "o.status", "o.state")],
        "test_status breaks",
    ),
    "a column renamed and changed": (
        [("eph", "* 2 as twice", "* 3 as thrice"), ("mart", "e.twice", "e.thrice")],
        "board values",
    ),
    "two names swapped": ([("eph", "as twice, amount + 1 as more", "as more, amount + 1 as twice")], "board values"),
    "an inner operator": ([("mart", "twice - 1", "twice + 1")], "board values"),
    "an inner literal": ([("mart", "twice - 1", "twice - 2")], "board values"),
    "another table's column": ([("mart", "select o.id", "select e.id")], "affects"),
    "an outer join made inner": ([("mart", "left join", "join")], "board values, mailer values"),
    "a bare name made ambiguous": (
        [("mart", "o.email", "email"), ("eph", "id,", "id, 'x' as email,")],
        "board stale, mailer stale, mart breaks",
    ),
    "a function that makes rows": ([("wide", "*", "*, generate_series(1, 2) as n")], "mailer values"),
    "an ephemeral model's used column": ([("eph", "* 2", "* 3")], "board values"),
    "an ephemeral model's unused column": ([("eph", "+ 1", "+ 2")], "harmless"),
    "an ephemeral model made a view": ([("eph", "ephemeral", "view")], "harmless"),
    "a view made ephemeral": ([("stg", "'view'", "'ephemeral'")], "harmless"),
    "a table made a view": ([("wide", "select", "{{ config(materialized='view') }} select")], "harmless"),
    "a table made incremental": (
        [("wide", "select", "{{ config(materialized='incremental') }} select")],
        "mailer values",
    ),
    "a model deleted": ([("wide", "", "")], "mailer stale"),
    "a model renamed": ([("wide", "", ""), ("broad", "", MODELS["wide"])], "mailer stale"),
    "a model renamed, and not its table": (
        [("wide", "", ""), ("broad", "", "{{ config(alias='wide') }}" + MODELS["wide"])],
        "harmless",
    ),
    "a model moved": ([("wide", "select", "{{ config(schema='crm') }} select")], "mailer stale"),
    "a new model": ([("fresh", "", "select total from {{ ref('mart') }}")], "harmless"),
    "a new model that fails": ([("fresh", "", "select tax from {{ ref('mart') }}")], "fresh breaks"),
    "a source's unknown column": ([("fresh", "", "select tax from {{ source('raw', 'src') }}")], "inconclusive"),
    "SQL that does not parse": ([("wide", "select *", "select select (")], "mailer values"),
    "a branch that CI does not take": ([("inc", "recent('day')", "recent('id')")], "daily values"),
    "an incremental model's key": ([("inc", "key='id'", "key='day'")], "daily values"),
    "an incremental model's unused column": ([("inc", ", 1 as one", "")], "daily stale, inc breaks"),
    "a snapshot's read column": ([("snap_users", " email,", "")], "auditor values"),
    "a snapshot's unused column": ([("snap_users", ", spare", "")], "harmless"),
    "a seed": ([("seed_codes", "b", "c")], "loader values"),
    "a model disabled": ([("wide", "select", "{{ config(enabled=false) }} select")], "mailer stale"),
    "a model that only production builds": ([("late", "id, day", "id, tax")], "late breaks"),
    "a new column under a union": ([("pair", "cents", "cents, day")], "both breaks"),
    "a column twice": ([("pair", "id, cents", "id, id")], "pair breaks"),
    "the values of a snapshot's key": ([("snap_users", "select id", "select id / 2 as id")], "auditor values"),
    "a hook": ([("wide", "select", "{{ config(sql_header='set x = 1;') }} select")], "inconclusive"),
}


QUICK = ("nothing", "a column dropped under a model", "a column renamed with its readers", "a model renamed")
QUICK += ("an ephemeral model's used column", "a branch that CI does not take", "a snapshot's read column")


@pytest.mark.parametrize("case", [pytest.param(c, marks=() if c in QUICK else pytest.mark.thorough) for c in CASES])
def test_an_edit_compiled_for_ci(review, case):
    edits, expected = CASES[case]
    assert told(review(*edits)) == expected


@pytest.mark.parametrize("target", [pytest.param("prod", marks=pytest.mark.thorough), "ci"])
def test_a_base_of_any_target_needs_no_mined_manifest_and_no_key(review, logged, tmp_path, monkeypatch, target):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    base = manifest(tmp_path / "base.json", MODELS, target, MACROS, VARIABLES)
    for case in ("nothing", "an inner literal", "a model deleted", "a column renamed"):
        assert told(review(*CASES[case][0], lineage=logged, base=base)) == CASES[case][1]


@pytest.mark.thorough
def test_macros_and_variables(review):
    assert told(review(macros=MACROS.replace("/ 100", "/100 {# cents #}"))) == "harmless"
    assert told(review(macros=MACROS.replace("100", "10"))) == "board values"
    assert told(review(macros=MACROS.replace("(8, 2)", "(10, 2)"))) == "harmless"
    assert [c["change"] for c in review(macros=MACROS.replace("8, 2", "8, 0")).attrs["changes"]] == ["cast narrowed"]
    assert told(review(macros=MACROS.replace(" > ", " >= "))) == "daily values"
    assert told(review(macros=MACROS + "{% macro generate_schema_name() %}x{% endmacro %}")) == "inconclusive"
    assert told(review(variables=VARIABLES | {"days": 4}, target="prod")) == "daily values"
    assert "model.shop.inc" in review().attrs["assumed"][0]


def test_no_literal_is_stored_or_shown(review, mined):
    answer = review(variables=VARIABLES | {"state": "marlin"})
    assert told(answer) == "board values, mailer values"
    assert "a literal changed in o.status = '?'" in answer.attrs["changes"][0]["change"]
    assert not re.search("marlin|swordfish", f"{answer}{answer.attrs}{mined.store.table('dbt_nodes').to_pylist()}")


def test_with_another_key_only_what_may_have_changed_is_in_doubt(review, monkeypatch):
    monkeypatch.setenv("LINEAGE_MINER_KEY", "another key of some length")
    [doubt] = review(*CASES["an inner literal"][0]).attrs["doubts"]
    assert "model.shop.mart" in doubt and "model.shop.stg" not in doubt and "LINEAGE_MINER_KEY" in doubt
    assert told(review(*CASES["a column renamed"][0])) == "board breaks"


@pytest.mark.thorough
def test_a_manifest_that_is_not_all_compiled(review):
    assert told(review(deferred=["stg", "wide"])) == "harmless"
    assert told(review(*CASES["a column renamed"][0], deferred=["stg"])) == "board breaks"
    assert told(review(("eph", "* 2", "* 3"), compiled=False)) == "board values"
    [doubt] = review(compiled=False).attrs["doubts"]
    assert "no compiled SQL for model.shop.mart," in doubt


@pytest.mark.thorough
def test_with_no_manifest_of_production_the_logs_are_the_base(review, logged):
    unchanged = review(lineage=logged)
    assert unchanged.attrs["verdict"] == "inconclusive"
    assert not any(change["breaking"] for change in unchanged.attrs["changes"])
    assert "--base" in unchanged.attrs["doubts"][0] and "model.shop.stg" not in unchanged.attrs["doubts"][0]
    for case in ("a column renamed", "a model deleted", "a column dropped behind a star"):
        assert told(review(*CASES[case][0], lineage=logged)) == CASES[case][1]
    assert review(*CASES["an ephemeral model made a view"][0], lineage=logged).attrs["verdict"] != "harmless"
    assert told(review(lineage=logged, macros=MACROS.replace("100", "10"))) == "board values"


@pytest.mark.thorough
def test_the_selector_has_the_least_that_must_be_rebuilt(review):
    assert review().attrs["select"] is None
    assert review(("eph", "* 2", "* 3")).attrs["select"] == "mart+"
    assert review(("stg", "spare from", "upper(spare) as spare from")).attrs["select"] == "stg"
    assert review(("inc", "day, 1", "day, 2")).attrs["full_refresh"] == "inc"


def test_the_summary_leads_with_what_breaks_and_leaves_out_the_rest(review):
    summary = review(*CASES["a column renamed"][0], exposures={"kpis": "mart"}).attrs["summary"]
    assert summary.split("\n\n")[2] == "- Breaks: `board`\n- Tell: `bi@example.com`"
    assert '```mermaid\nflowchart LR\n  n0["p.s.mart.total"]:::focus' in summary
    assert "dbt build --select mart+" in summary
    assert not re.search(r"stg|\binc\b|snap_users|coded", summary)


def test_a_new_model_is_named_as_production_would_name_it(review):
    models = {"a": "select 1 as x", "b": "{{ config(schema='crm', alias='c') }} select 1 as x"}
    changes = review(*((name, "", code) for name, code in models.items())).attrs["changes"]
    assert {change["asset"] for change in changes} == {"p.s.a", "p.s_crm.c"}


def test_drift_takes_a_manifest_of_any_target(mined, tmp_path):
    def drift(models):
        found = mined.drift(manifest(tmp_path / "pr-7", models, macros=MACROS, variables=VARIABLES))
        return {(row["status"], row["target"]) for row in found}

    assert drift(MODELS) == set()
    assert drift({name: code for name, code in MODELS.items() if name != "wide"}) == {("not_designed", "p.s.wide")}


def test_an_inner_name_that_only_a_branch_uses_chooses_rows(review, tmp_path):
    code = (
        "with c as (select id, email, total + 1 as size from {{ ref('mart') }}) select id, email from c "
        "{% if target.name == 'prod' %} where size > 0 {% endif %}"
    )
    base = manifest(tmp_path / "base.json", MODELS | {"wide": code}, "ci", MACROS, VARIABLES)
    assert told(review(("wide", "", code.replace("+ 1", "- 1")), base=base)) == "mailer values"


def test_a_base_needs_a_manifest(mined, folder):
    with pytest.raises(LineageError, match="--base names"):
        mined.impact("drop table p.s.mart", base=folder / "production.json")


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not installed")
def test_the_workflow_passes_actionlint():
    workflow = Path(__file__).parents[2] / "conf/github/lineage-impact.yml"
    done = subprocess.run(["actionlint", workflow], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
