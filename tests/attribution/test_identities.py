import dataclasses
import fnmatch
import json
from pathlib import Path

import msgspec
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter, ValidationError

from lineage_miner.attribution import Labeller, Match, Rule, identify, with_engine_ids
from lineage_miner.attribution import labels as comments
from lineage_miner.attribution.precedence import upkeep_kind
from lineage_miner.attribution.rules import Pattern
from lineage_miner.attribution.tools import LABEL_NAMES
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.parse.sql.text.lexer import string_token

CASES = yaml.safe_load(Path(__file__).with_name("cases.yaml").read_bytes())
rules_from = TypeAdapter(tuple[Rule, ...]).validate_python
seeded = settings(derandomize=True, deadline=None, max_examples=200)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(case):
    rules = rules_from(case.get("rules", []))
    tag = with_engine_ids(case.get("tag"), case.get("workload"))
    labels, person = Labeller(rules).read(case.get("sql", "select 1"), tag, case.get("dialect", "snowflake"))
    account = case.get("account", "SVC")
    found = identify(rules, account, case.get("role"), case.get("client"), labels, case.get("target"))
    assert list(found) == [*case["is"], case.get("job", False)]
    assert person == case.get("person")
    assert upkeep_kind(found.consumer, found.tool, None) == case.get("housekeeping")
    assert "VARIES" not in str(labels) and "SECRET" not in str(labels)
    if "labels" in case:
        assert labels == (case["labels"] and json.dumps(case["labels"], sort_keys=True, separators=(",", ":")))


def test_rules_reach_executors_unchanged():
    rules = (Rule("a {x}", Match(tag="t={x}", labels={"tool": "dbt"}), job=True),)
    sent = json.loads(json.dumps([dataclasses.asdict(rule) for rule in rules]))
    assert msgspec.convert(sent, tuple[Rule, ...]) == rules


def test_rules_that_differ_only_in_labels_are_not_confused():
    def named(tool):
        return identify((Rule("x", Match(labels={"tool": tool})),), "A", None, None, '{"tool":"hex"}', None).consumer

    assert (named("hex"), named("mode")) == ("x", "A")


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"name": "a", "match": {}}, "`match` is empty"),
        ({"name": " ", "match": {"role": "r"}}, "`name` is empty"),
        ({"name": "a", "match": {"role": ""}}, "pattern for `role` is empty"),
        ({"name": "a", "match": {"acount": "x"}}, "Unexpected keyword"),
        ({"name": "{b}", "match": {"role": "{a}"}}, "no pattern captures"),
        ({"name": "a", "match": {"role": "{a}", "tag": "{a}"}}, "captured twice"),
        ({"name": "a", "match": {"role": "*{a}"}}, "where `\\*{a}` splits"),
        ({"name": "a", "match": {"labels": {"airflow.dag_id": "x"}}}, "Did you mean `airflow.dag`"),
    ],
)
def test_bad_rules_are_refused(rule, message):
    with pytest.raises(ValidationError, match=message):
        rules_from([rule])


def test_long_ids_are_bounded_and_stay_apart():
    read = [Labeller().read("", json.dumps({"node_id": "test." + "a" * 900 + end}), "ansi")[0] for end in "xy"]
    assert read[0] != read[1] and len(read[0]) < 250


def test_a_tag_cannot_pose_as_the_engine():
    assert Labeller().read("", with_engine_ids('\x1e{"job_id": "1"}', None), "ansi") == (None, None)


@seeded
@given(st.lists(st.sampled_from([*"'\"\\\n$#`[; a", "--", "/*", "*/", "$$"])), st.sampled_from(list(DIALECTS.values())))
def test_no_string_is_read_as_a_comment_or_hides_one(parts, dialect):
    text = f"select {string_token(''.join(parts), dialect).text}"
    assert comments.outer_comments(text, dialect.name) == []
    assert comments.outer_comments(f"/* a */ {text} -- b\n;", dialect.name) == ["a", "b"]


@seeded
@given(st.text("ab*", max_size=6), st.text("ab", max_size=8))
def test_stars_match_as_in_a_shell(written, value):
    assert (Pattern(written).captures(value) is not None) == fnmatch.fnmatchcase(value, written)


@pytest.mark.parametrize("unit", ["'", "/*", "/**/x", "--\n", "$a$ $b", "\\", '"url":"', '"sourceUrl":"-', "a:b,", "1"])
def test_repetitive_text_is_read_in_one_pass(unit):
    """At this size, a quadratic reader would not finish."""
    rules = (Rule("a", Match(comment="*a*a*a*a*b", tag="*a*a*a*b")),)
    text = unit * 100_000
    tag = f"modeanalytics.com/ sigmacomputing.com/ {text}"
    for dialect in ("postgres", "bigquery"):
        labels, _ = Labeller(rules).read(f"select {text} /* a */", tag, dialect)
        assert identify(rules, "A", None, text, labels, None) == ("A", "account", "mode", False)


def test_the_manual_lists_every_label_and_its_rules_work():
    manual = (Path(__file__).parents[2] / "docs/guides/consumers.md").read_text(encoding="utf-8")
    assert [label for label in LABEL_NAMES if f"`{label}`" not in manual] == []
    rules = rules_from(yaml.safe_load(manual.split("```yaml")[1].split("```")[0])["consumers"])
    labels, _ = Labeller(rules).read("-- script: load_rates.py started 03:00\nselect 1", None, "ansi")
    assert identify(rules, "A", None, None, labels, None) == ("cron:load_rates.py", "rule", None, True)


@pytest.mark.parametrize("name", ["0a1b2c3d4e5f6a7b", "1b2c3d4e-5f6a-7b8c-9d0e-1f2a3b4c5d6e", "123456789012345"])
def test_an_id_that_looks_like_a_runs_is_kept_where_it_names_the_workload(name):
    labels, _ = Labeller().read(f'select 1 /* {{"dag_id": "{name}", "run_id": "{name}"}} */', None, "ansi")
    assert json.loads(labels) == {"airflow.dag": name, "tool": "airflow"}
