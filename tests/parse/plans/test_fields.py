"""The fields of nested columns in plans that real Spark wrote for tests/support/nested_workload.py."""

import re

import pytest
from mined_logs import mined_case, mined_nights
from recorded_cases import applications

from lineage_miner.core.dialects import SPARK_PLAN
from lineage_miner.core.fields import MIXED, FieldMap
from lineage_miner.parse.ir import Use, nodes_in
from lineage_miner.parse.plans.analysis import analyse
from lineage_miner.parse.plans.fields import steps_in
from lineage_miner.questions.impact import impact_of
from lineage_miner.questions.sensitive import sensitive
from lineage_miner.sources.records import Record
from lineage_miner.sources.spark.events import records_in

WHOLE_SHIPPING = "copied.address collected.all jsons.json edited.rough edited.hashed chosen.maybe"
WHOLE_ITEMS = "lines.n lines.item inlined.sku inlined.price chosen.head countries.items"


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    return mined_case("s_nested_x").opened(tmp_path_factory.mktemp("nested")).snapshot()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("shipping.zip", f"{WHOLE_SHIPPING} zips.zip"),
        ("shipping.geo.lat", f"{WHOLE_SHIPPING} lats.lat"),
        (
            "shipping.country",
            f"{WHOLE_SHIPPING} by_country.country contacts.contact lands.land united.country countries.country",
        ),
        ("email", "contacts.contact collected.who"),
        ("items.note", WHOLE_ITEMS),
        ("items.price", f"{WHOLE_ITEMS} totals.total firsts.prices"),
        ("items.sku", f"{WHOLE_ITEMS} skus.sku firsts.first"),
        ("tags.a", "firsts.a"),
        ("tags.b", ""),
    ],
)
def test_the_values_of_a_field_reach_only_what_takes_it(snapshot, name, expected):
    places = (
        place for place in sensitive(snapshot, f"orders.{name}").places if place["depth"] and not place["consumer"]
    )
    assert {f"{place['asset'].rpartition('.')[2]}.{place['column']}" for place in places} == set(expected.split())


@pytest.mark.parametrize(
    ("column", "verdict"),
    [("orders.tags.value.a", "affects"), ("contacts.contact.land", "affects"), ("contacts.contact.email", "harmless")],
)
def test_the_drop_of_a_field(snapshot, column, verdict):
    table, path = column.split(".", 1)
    assert impact_of(snapshot, [f"alter table s_nested_x.{table} drop column {path}"], "spark").verdict == verdict


def test_plans_that_an_earlier_release_read_use_whole_columns_and_the_next_run_is_no_change(tmp_path):
    new = [record for record in records_in(applications("s_nested")) if isinstance(record, Record)]
    old = [record._replace(text=re.sub(r"\nfields .*", "", record.text)) for record in new]
    earlier = mined_nights(old).opened(tmp_path / "old").snapshot()
    assert any(row["asset"].endswith(".lands") for row in impact_of(earlier, ["contacts.contact.email"]).affected)

    upgraded = mined_nights(old, new)
    assert not any(row.ended_by == "logic_changed" for row in upgraded.tables["ColumnEdgeRow"])
    lineage = upgraded.opened(tmp_path / "new")
    assert "changed" not in {*lineage.history("lands")["action"], *lineage.history("contacts")["action"]}
    places = sensitive(lineage.snapshot(), "contacts.contact.email").places
    assert not any(place["asset"].endswith(".lands") for place in places)


@pytest.mark.parametrize(
    ("text", "step"),
    [
        ("(\0.first name = x)", MIXED),
        ("(\0.a.zip-code = x)", MIXED),
        ("cast(\0 as struct<p:int>).p", MIXED),
        ("f(\0).a", MIXED),
        ("struct(a value, \0)", MIXED),
        ("if (c) null else \0.a", FieldMap("a", "", True)),
    ],
)
def test_what_the_text_leaves_unclear_uses_all_fields(text, step):
    assert steps_in(text) == [step]


def test_a_query_that_spark_sends_to_a_database_keeps_its_steps():
    shape = "@1 query select coalesce(c, d) as a from t\nfetch\nfrom @1\n#1 @1 a\nset #1"
    steps = {node.step for node in nodes_in(analyse(shape, SPARK_PLAN)) if isinstance(node, Use)} - {None}
    assert steps
    assert all(isinstance(step, FieldMap) for step in steps)
