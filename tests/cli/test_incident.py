"""From the demo's raw logs to answers: the cleaning job stops upper-casing the currency, and a join drops rows."""

import csv
import io
import json

import pytest
from commands import command

from lineage_miner.cli.main import app

ORDERS = """
select o.id as order_id, o.customer_id, o.placed_at, o.due_at, o.paid_at,
  {0} as currency, round(o.amount * r.to_eur, 2) as amount_eur
from bronze.orders o join rates.daily r on r.currency = {0} and r.day = o.placed_at::date
where o.status <> 'cancelled'
"""


@pytest.fixture
def ask(demo):
    return lambda *arguments: command(*arguments, "--store", demo[1])


@pytest.fixture
def declared(demo):
    return "--declared", demo[1].parent / "declarations.yaml"


@pytest.mark.parametrize("wrong", ["reports.revenue", "revenue_by_region.revenue", "late_payment"])
def test_root_cause_names_the_job_and_shows_the_expression(ask, wrong):
    first, *others = json.loads(ask("root-cause", wrong, "--since", "2026-03-10", "--format", "json").out)
    assert (first["asset"], first["job"], first["at"][:10]) == (
        "prod.silver.orders",
        "model.teashop.orders",
        "2026-04-07",
    )
    assert ("upper(o.currency)" in first["before"], "upper" in first["after"]) == (True, False)
    assert {"code_version", "rows", "failed_check"} <= {row["kind"] for row in others}


def test_root_cause_in_the_terminal_and_before_it_happened(ask):
    assert "- r.currency = upper(o.currency)" in ask("root-cause", "reports.revenue", "--since", "2026-04-06").out
    code, out, err = ask("root-cause", "reports.revenue", "--since", "2026-04-03", "--as-of", "2026-04-06")
    assert (code, out, "no change upstream" in err) == (0, "", True)


def test_impact_names_the_report_and_the_feature_under_their_owners(ask, declared):
    code, out, err = ask("impact", "crm.orders.currency", *declared, "--format", "csv")
    owners = {row["consumer"] or row["asset"]: row["owner"] for row in csv.DictReader(io.StringIO(out))}
    assert (owners["reports.revenue"], owners["prod.features.late_payment"]) == (
        "finance@example.com",
        "data-science@example.com",
    )
    assert (code, owners["tableau:dashboard/sales-floor"], "dynamic_sql" in err) == (0, "sales@example.com", True)


def test_the_pull_request_would_have_been_stopped(ask, tmp_path):
    file, summary = tmp_path / "orders.sql", tmp_path / "summary.md"
    review = ("impact", file, "--schema", "silver", "--as-of", "2026-04-06", "--summary", summary)
    file.write_text(ORDERS.format("upper(o.currency)"))
    assert ask(*review).code == 0
    file.write_text(ORDERS.format("o.currency"))
    assert ask(*review).code == 1
    for said in (
        "upper(currency)",
        "### Tell `finance@example.com`",
        "`reports.revenue`",
        "`prod.features.late_payment`",
    ):
        assert said in summary.read_text()
    code, out, _ = ask("impact", file)
    assert (code, "could mean" in out) == (3, True)


def test_a_deletion_request_reaches_the_model_and_the_export_and_stops_at_the_hash(ask, declared):
    places = json.loads(ask("sensitive", "raw.customers.email", *declared, "--format", "json").out)["places"]
    assert {(p["type"], p["status"]) for p in places if p["depth"] == 2 and not p["consumer"]} == {
        ("model", "flows"),
        ("export", "flows"),
        ("table", "stopped"),
    }


def test_the_demos_rules_and_housekeeping(ask, declared, demo):
    code, out, _ = ask("check", demo[1].parent / "rules.yaml", *declared, "--format", "json")
    assert (code, [rule["verdict"] for rule in json.loads(out)["rules"]]) == (
        1,
        ["pass", "pass", "fail", "inconclusive"],
    )
    claims = json.loads(ask("housekeeping", "--format", "json").out)["claims"]
    assert {(c["kind"], c["asset"], c["complete_days"]) for c in claims if not c["column"]} == {
        ("unused_table", "prod.gold.tea_league", 41),
        ("dead_branch", "prod.gold.tea_scores", 41),
        ("duplicate", "prod.gold.product_ratings", 41),
    }


def test_the_help_fits_a_screen_and_names_every_command():
    lines = command("--help").out.rstrip().splitlines()
    assert (len(lines) <= 24, max(map(len, lines)) <= 80) == (True, True)
    assert {each.name for each in (*app.registered_commands, *app.registered_groups)} <= set(" ".join(lines).split())
