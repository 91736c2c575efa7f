"""Readers that only look after a table, as each question sees them."""

import json

import pytest
from warehouses import LAST_DAY, Warehouse, at

from lineage_miner.declared.load import load_declarations
from lineage_miner.questions.audit.run import run_audit
from lineage_miner.questions.audit.suggest import suggestion

MODEL = "model.shop.m"


def tagged(tool, account, **more):
    return {"tool": tool, "account": account, "identified_by": "tag", "labels": json.dumps({"tool": tool})} | more


def warehouse(tmp_path, consumer, who):
    made = Warehouse("postgres", t="a b", u="a", m="a").reads("select a from t", consumer, **who)
    sql = "insert into m select a from u"
    made.writes("m", sql, MODEL).reads(sql, MODEL, **tagged("dbt", "transformer"))
    made.rows["runs"] = [run | {"account": "transformer"} for run in made.rows["runs"]]
    return made.open(tmp_path / "store")


def audit(lineage, tmp_path, text="consumers: []"):
    (tmp_path / "d.yaml").write_text(text)
    return run_audit(lineage.store, load_declarations([tmp_path / "d.yaml"]), today=at(LAST_DAY).date())


def accused(found):
    return [finding for finding in found.findings if finding.asset == "p.s.t"]


@pytest.mark.parametrize(
    ("consumer", "who", "breaks", "is_in_use", "is_a_finding"),
    [
        ("admin", {"client": "pg_dump"}, False, False, False),
        ("datahub:crawler/c", tagged("datahub", "c", client="acryl-datahub 1.2"), False, False, False),
        ("atlan:crawler/svc_atlan", tagged("atlan", "svc_atlan"), False, False, False),
        ("atlan:crawler/atlanta", tagged("atlan", "atlanta"), False, False, True),
        ("soda:crawler/c", tagged("soda", "c", client="soda-core"), True, False, False),
        ("elementary:crawler/transformer", tagged("elementary", "transformer"), True, False, False),
        ("elementary:crawler/intern", tagged("elementary", "intern"), True, False, True),
        ("test.shop.unique", tagged("dbt", "transformer"), True, False, False),
        ("test.shop.unique", tagged("dbt", "intern"), True, False, True),
        ("client:application/debezium", {"client": "debezium"}, True, True, True),
    ],
)
def test_each_question_knows_what_a_reader_needs(tmp_path, consumer, who, breaks, is_in_use, is_a_finding):
    lineage = warehouse(tmp_path, consumer, who)
    assert list(lineage.consumers("t")["consumer"]) == [consumer]
    for change in ("drop table t", "alter table t drop column a"):
        assert lineage.impact(change).attrs["verdict"] == ("affects" if breaks else "harmless")
    claims = lineage.housekeeping().query("asset == 'p.s.t' and kind == 'unused_table'")
    assert (claims.empty, bool(accused(audit(lineage, tmp_path)))) == (is_in_use, is_a_finding)


def test_the_remedy_for_a_crawler_vouches_for_one_account(tmp_path):
    lineage = warehouse(tmp_path, "openmetadata:crawler/catalog", tagged("openmetadata", "catalog"))
    [finding] = accused(found := audit(lineage, tmp_path))
    assert "only a comment says that it is openmetadata" in finding.reasons
    assert not accused(audit(lineage, tmp_path, finding.remedy))
    assert not audit(lineage, tmp_path, suggestion(found, [])).findings
    assert accused(audit(lineage, tmp_path, finding.remedy.replace("account: catalog", "account: other")))


@pytest.mark.parametrize(("account", "is_a_finding"), [("transformer", False), (None, False), ("intern", True)])
def test_a_pasted_comment_borrows_no_declaration(tmp_path, account, is_a_finding):
    lineage = warehouse(tmp_path, MODEL, tagged("dbt", account))
    declared = f"consumers: [{{name: m, owner: me, match: {{consumer: {MODEL}}}, reads: [t, u]}}]"
    assert bool(accused(audit(lineage, tmp_path, declared))) == is_a_finding


def test_a_pasted_comment_does_not_make_a_reader_the_writer(tmp_path):
    made = Warehouse("postgres", t="a").writes("t", "insert into t values (1)", "airflow:task/d.load")
    made.reads("select a from t", "airflow:task/d.load", **tagged("airflow", "intern"))
    assert accused(audit(made.open(tmp_path / "store"), tmp_path))
