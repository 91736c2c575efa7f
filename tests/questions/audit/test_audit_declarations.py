import dataclasses
import json
import re
from datetime import date
from pathlib import Path

import pytest
import yaml
from audit_stores import found
from hypothesis import given, settings
from hypothesis import strategies as st

from lineage_miner.assets.matching import escaped, matches
from lineage_miner.core.errors import ConfigError
from lineage_miner.core.yaml import Section
from lineage_miner.declared import declarations as keys
from lineage_miner.declared.dbt import Node
from lineage_miner.declared.declarations import Match
from lineage_miner.declared.load import load_declarations
from lineage_miner.questions.audit.suggest import quoted

ROOT = Path(__file__).parents[3]
EXAMPLE = ROOT / "conf/declarations.yaml"
CONTRACT = """\
apiVersion: v3.1.0
kind: DataContract
id: customers
status: active
servers: [{server: live, type: snowflake, database: PROD, schema: RAW}]
schema:
  - name: people
    physicalName: CUSTOMERS
    properties:
      - {name: key, physicalName: ID, classification: public}
      - {name: email, properties: [{name: domain, classification: restricted}]}
team:
  name: crm
  members: [{username: left, role: Owner, dateOut: 2025-01-01}, {username: crm@example.com, role: Owner}]
roles: [{role: CRM_READER, access: read}]
"""


def reads_of(declarations):
    return {consumer.name: [read.asset for read in consumer.reads] for consumer in declarations.consumers}


def test_the_example_loads_as_it_is_and_with_every_setting_switched_on(saved):
    assert list(reads_of(load_declarations([EXAMPLE]))) == ["finance-close", "revenue-board"]
    text = re.sub(r"(?m)^( *)# (?= *(- )?[a-z_]+: )", r"\1", EXAMPLE.read_text())
    loaded = load_declarations([saved(text)])
    assert (len(loaded.waivers), len(loaded.assets), loaded.settings.quiet_days) == (1, 3, (6, date(2026, 12, 25)))


def test_every_key_is_documented():
    manual = (ROOT / "docs/guides/audit.md").read_text(encoding="utf-8")
    sections = [each for each in vars(keys).values() if isinstance(each, type) and issubclass(each, Section)]
    names = {field.name for each in sections if each is not Section for field in dataclasses.fields(each) if field.init}
    assert [name for name in names if f"`{name}`" not in manual] == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("# nothing", "expected keys such as `consumers`"),
        ("consumers: [", "not valid YAML"),
        ("consumers:\n\t- name: a", "line 2: .*Indent with plain spaces"),
        ("consumers:\n  - name:\xa0a\n    owner: b", "line 3: .*plain spaces"),
        ("```yaml\nconsumers: []\n```", "line 1: not valid YAML"),
        ("Consumers: []", "line 1, Consumers: Unknown key. Did you mean `consumers`"),
        ("consumers:\n  - name: a\n    match:\n      acount: b", r"line 4, consumers\[0\].match.acount: .*`account`"),
        ("consumers:\n  - name: a\n    reads:\n      - {asset: t, column: c}", "line 4, .* `columns`"),
        ("consumers:\n  - name: a\n    where: b", "line 3, .*Unknown key"),
        ("consumers:\n  - owner: a", r"line 2, consumers\[0\].name: This key is needed"),
        ("consumers:\n  - name: a\n    match:\n      account:\n      role: r", "line 4, .*This is empty"),
        ("consumers:\n  - name: a\n    match: {account: [[a]]}", "line 3, .*Expected one value"),
        ("consumers:\n  - name: a\n    match: FINANCE", "line 3, .*Expected keys"),
        ("consumers:\n  - name: a\n    until: 2026-02-30", "line 3, .*'2026-02-30' is no date"),
        ("consumers:\n  - name: a\n    until: 01/02/2026", "line 3, .*Write it as 2026-03-31"),
        ("consumers: [{name: a, since: 2026-02-02, until: 2026-02-01}]", "`until` is before `since`"),
        ("consumers: [{name: a, cadence: often}]", "'monthly'"),
        ("consumers: [{name: a, match: {shape: f}, reads: [{asset: t, columns: c}]}]", "Remove `columns`"),
        ("waivers:\n  - {consumer: a, owner: b, reason: c}", r"line 2, waivers\[0\].until: This key is needed"),
        ("waivers: [{owner: b, reason: c, until: 2026-01-01}]", "Say what is waived"),
        ("waivers: [{consumer: , asset: a, owner: b, reason: c, until: 2026-01-01}]", "consumer: This is empty"),
        ("assets: [{name: a, sensitivity: no}]", "`no` is no label"),
        ("assets:\n- name: a\n  columns:\n    email, phone: pii", "line 4, .*several names"),
        ("set_aside: [{name: a, match: {}}]", "`match` is empty"),
        ("settings: {coverage_floor: 95}", "less than or equal to 1"),
        ('settings: {name: "it\'s"}', "settings.name"),
        ("include:\n  - none/*.yaml", "line 2, .*No file matches"),
        (
            "a: &a [x, x]\n" + "".join(f"k{n}: &a{'a' * (n + 1)} [{('*a' + 'a' * n + ',') * 9}]\n" for n in range(12)),
            "aliases",
        ),
        (CONTRACT.replace("v3.1.0", "v2.2.2"), "line 1, apiVersion: Only version 3"),
        (CONTRACT.replace("DataContract", "DataProduct"), "line 2, kind"),
        (CONTRACT + "slaProperties:\n  - property: endOfLife\n    value: soon", "line 18, .*no date"),
        ('{"metadata": {"dbt_schema_version": "https://schemas.getdbt.com/dbt/catalog/v1.json"}}', "no dbt manifest"),
        ('{"metadata": {"dbt_schema_version": "/dbt/manifest/v12.json"}, "nodes": [1]}', "nodes: not as dbt writes"),
    ],
)
def test_mistakes_name_their_file_and_line(saved, text, message):
    with pytest.raises(ConfigError, match=rf"declared1\.yaml.*{message}"):
        load_declarations([saved(text)])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_people_save_and_type_it(tmp_path, encoding):
    text = "consumers:\n- name: 007\n  match: {account: é}\n  reads: t\n  until: 2026/3/1\n  cadence: Daily\nwaivers:\n"
    (tmp_path / "d.yml").write_text(text, encoding=encoding, newline="\r\n")
    [consumer] = load_declarations([tmp_path / "d.yml"]).consumers
    assert (consumer.name, consumer.match.account, consumer.reads[0].asset) == ("007", ("é",), "t")
    assert (consumer.until, consumer.cadence) == (date(2026, 3, 1), "daily")


def test_includes_are_read_once_even_in_a_circle(saved):
    team = saved("include: ../main.yaml\nconsumers: [{name: b}]", "teams/b.yaml")
    main = saved("include: [teams/*.yaml]\nconsumers: [{name: a}]\nsettings: {window_days: 5}", "main.yaml")
    assert list(reads_of(load_declarations([main, team]))) == ["b", "a"]
    with pytest.raises(ConfigError, match="different `settings`"):
        load_declarations([main, saved("settings: {window_days: 6}")])


def test_a_contract_gives_owner_severity_and_scope_but_declares_no_one(audited, saved):
    saved(CONTRACT, "customers.odcs.yaml")
    [finding] = audited("include: [customers.odcs.yaml]\nscope: [contracts]").findings
    assert (finding.consumer, finding.owner, finding.severity) == ("ANN", "crm@example.com", "high")
    assert finding.reasons[:2] == (
        "reads sensitive data: email.domain (restricted)",
        "role ANALYST is not among those permitted",
    )
    ended = "slaProperties: [{property: endOfLife, value: '2026-03-15T09:30:00-08:00', element: people.key}]"
    saved(CONTRACT.replace("CRM_READER", "analyst") + ended, "customers.odcs.yaml")
    audit = audited("include: [customers.odcs.yaml]")
    assert found(audit)["ANN", "prod.raw.customers"].reasons[1] == "the asset is deprecated from 2026-03-15"
    assert list(found(audit, "reads_deprecated")) == [("ANN", "prod.raw.customers")]
    saved(CONTRACT.replace("physicalName: CUSTOMERS", "physicalName: CUSTOMERS\n    deprecated: true"), "old.yaml")
    assert list(found(audited("include: [old.yaml]"), "reads_deprecated")) == [("ANN", "prod.raw.customers")]


def test_a_manifest_declares_parents_through_ephemeral_models(shared):
    loaded = load_declarations([shared / "samples/dbt/shop_1.10/manifest.json"])
    assert reads_of(loaded) == {
        "model.shop.revenue": ["shop.raw.ORDERS_V2", "shop.raw.customers"],
        "model.shop.by_country.v1": ["shop.mart.fct_revenue"],
        "model.shop.by_country.v2": ["shop.mart.fct_revenue"],
    }
    owners = {asset.name: asset.owner for asset in loaded.described}
    assert (owners["shop.mart.fct_revenue"], owners["shop.raw.customers"]) == (
        "finance@example.com",
        "ingest@example.com",
    )
    assert "exposure.shop.weekly_report" in loaded.notes[0]


def test_exposures_are_bound_by_address_or_meta(shared, saved):
    loaded = load_declarations([shared / "samples/dbt/metabase_exposures_1.8/manifest.json"])
    exposures = {each.name: each for each in loaded.consumers if each.name.startswith("exposure.")}
    card = exposures["exposure.sandbox.completed_orders_cte_sql"]
    assert (len(exposures), card.match.labels) == (8, {"metabase.card": ("32",)})
    manifest = json.loads((shared / "samples/dbt/shop_1.10/manifest.json").read_text())
    manifest["exposures"]["exposure.shop.weekly_report"]["meta"] = {"lineage_miner": {"match": {"account": "BI"}}}
    report = load_declarations([saved(json.dumps(manifest), "manifest.json")]).consumers[-1]
    assert (report.match, report.owner, len(report.reads)) == (Match(account=("BI",)), "bi@example.com", 2)


@pytest.mark.parametrize("project", ["jaffle_shop_1.12", "jaffle_shop_1.3_bigquery"])
def test_old_and_new_manifests(shared, project):
    parents = reads_of(load_declarations([shared / "samples/dbt" / project / "manifest.json"]))
    assert "stg_customers" in [name.rpartition(".")[2] for name in parents["model.jaffle_shop.customers"]]


@settings(derandomize=True, max_examples=200, database=None)
@given(st.text(st.sampled_from("a*?[]!\\\"'#:{, \n\x85\u2028\ufeff\x00\U000e0001éİ0-~"), min_size=1, max_size=8))
def test_any_name_survives_being_written_as_a_pattern_in_yaml(name):
    [pattern] = yaml.safe_load(f"[{quoted(escaped(name))}]")
    assert matches([pattern], name)
    assert not matches([pattern], name + "x")


def test_a_contracts_array_takes_the_classifications_of_its_items(saved):
    fields = "properties: [{name: domain, classification: restricted}]"
    [asset] = load_declarations([saved(CONTRACT.replace(fields, f"items: {{{fields}}}"))]).assets
    assert asset.columns["email.domain"] == "restricted"


@pytest.mark.parametrize(
    ("said", "labels"),
    [
        ({"meta": {"sensitivity": ["pci", "secret"]}}, "pci, secret"),
        ({"meta": {"sensitivity": "internal"}, "tags": ["PII"]}, "internal, pii"),
        ({"meta": {"contains_pii": False}}, None),
    ],
)
def test_no_mark_of_a_dbt_node_hides_another(said, labels):
    assert Node(**said).sensitivity == labels


def test_a_pattern_that_matches_nothing_is_said_with_its_key_and_line(audited):
    text = """shared_accounts: [bi_*, "ETL, LOOKER"]
out_of_scope: [dev.*, sandbox.*, contracts]
set_aside: [{name: s, match: {labels: {metabase.dashboard: [5, 7]}}}]
consumers: [{name: ANN}, {name: c, match: {account: VIEWER STOPPED}}]
assets: [{name: prod.raw.customers, roles: [analyst, anlyst], columns: {e*l: pii, emial: pii}}]
tokenisers: [{job: prod.gold.*}, {job: anonymise}]
"""
    said = [
        re.fullmatch(r'Under `(.*)`.*: "([^"]*)" \(.*, line (\d)\)\. Check.*', note) for note in audited(text).notes
    ]
    assert [each.groups() for each in said if each] == [
        ("shared_accounts", "ETL, LOOKER", "1"),
        ("out_of_scope", "sandbox.*", "2"),
        ("labels.metabase.dashboard", "7", "3"),
        ("account", "VIEWER STOPPED", "4"),
        ("job", "anonymise", "6"),
        ("roles", "anlyst", "5"),
        ("columns", "emial", "5"),
    ]


def test_a_manifest_keeps_its_truth_values_under_any_name(saved):
    columns = {"a": {"meta": {"contains_pii": True}}, "b": {"meta": {"contains_pii": False}}}
    node = {"resource_type": "model", "database": "d", "schema": "s", "name": "m", "alias": "m", "columns": columns}
    manifest = {"metadata": {"dbt_schema_version": "/dbt/manifest/v12.json"}, "nodes": {"model.p.m": node}}
    for name in ("manifest.json", "manifest.txt"):
        [described] = load_declarations([saved(json.dumps(manifest), name)]).described
        assert described.columns == {"a": "pii"}
