"""A column's type, wherever it is shown and compared."""

import pytest
from stores import publish
from warehouses import Warehouse, at, tangle

from lineage_miner.api import open_rows
from lineage_miner.reports.openlineage import events
from lineage_miner.reports.passport import as_markdown

EXPORTED = {"asset": "t", "columns": ["a"], "began_by": "export"}
LOGS = {"logs_from": at(1), "logs_until": at(20)}


def changes(rows):
    return [(row["change"], row["breaking"]) for row in rows]


def typed(data_type, nullable=None):
    return {"types": [data_type], "nullable": [nullable]}


@pytest.mark.parametrize(
    ("before", "after", "began_by", "expected"),
    [
        (typed("numeric(8,2)"), typed("integer"), "alter", [("type narrowed", True)]),
        (typed("numeric(8,2)"), typed("numeric(8,0)"), "export", [("type narrowed", True)]),
        (typed("numeric"), typed("numeric(8,2)"), "alter", [("type narrowed", True)]),
        (typed("integer"), typed("bigint"), "alter", [("type widened", False)]),
        (typed("character varying(9)"), typed("text"), "replace", [("type widened", False)]),
        (typed("text", True), typed("text", False), "alter", [("column made NOT NULL", True)]),
        (typed("text", False), typed("text", True), "export", [("column may now be NULL", False)]),
        ({"known": "kind"}, {"type": "view", "known": "kind"}, "export", [("table became a view", False)]),
        # These only know more.
        ({}, typed("text", False), "export", []),
        (typed("character varying"), typed("character varying(9)"), "export", []),
        (typed("array"), typed("text[]"), "export", []),
        ({"known": "columns"}, {"type": "view", "known": "definition"}, "export", []),
        ({"columns": ["*"], "began_by": "unknown"}, {}, "export", []),
    ],
)
def test_a_new_type_is_a_change_and_learning_one_is_not(tmp_path, before, after, began_by, expected):
    schemas = [EXPORTED | before | {"valid_to": at(5)}, EXPORTED | after | {"valid_from": at(5), "began_by": began_by}]
    lineage = open_rows(publish(tmp_path, LOGS, schemas=schemas))
    assert changes(lineage.history("t.a")[1:]) == changes(lineage.diff("2026-03-02", "2026-03-09")) == expected


def test_what_a_later_version_learns_of_the_past_is_no_difference(tmp_path):
    created = EXPORTED | {"began_by": "create", "valid_from": at(2)}
    publish(tmp_path, LOGS, schemas=[created])
    learnt = [created | typed("text", False) | {"known": "definition"}, EXPORTED | {"asset": "older"}]
    assert open_rows(publish(tmp_path, LOGS, schemas=learnt)).diff("v1", "v2") == []


@pytest.fixture(scope="module")
def lineage(tmp_path_factory):
    made = Warehouse("postgres", src="k amount").runs("create table total as select sum(amount) as amount from src")
    [source] = (row for row in made.rows["schemas"] if row["asset"] == "p.s.src")
    source |= {"types": ["bigint", "numeric(8,2)"], "nullable": [False, True]}
    made.rows["schemas"].append(source | {"types": ["bigint", "integer"], "began_by": "alter", "valid_from": at(9)})
    source["valid_to"] = at(9)
    key = {"asset": "p.s.src", "kind": "foreign_key", "dependent": "to_src", "dependent_asset": "p.s.total"}
    own = {"asset": "p.s.src", "kind": "key", "dependent": "src_pkey", "dependent_asset": "p.s.src", "on_drop": "goes"}
    objects = [key | {"on_drop": "refused"}, own]
    made.rows["dependencies"] = [each | {"column": column} for each in objects for column in (None, "k")]
    made.declares("p.s.src", column="k", description="The key")
    return made.open(tmp_path_factory.mktemp("store"))


def test_the_schema_has_the_types_of_its_time(lineage):
    assert list(lineage.schema("src", as_of="2026-03-05").data_type) == ["bigint", "numeric(8,2)"]
    assert list(lineage.schema("src").nullable) == [False, True]


def test_a_narrowed_type_is_a_root_cause(lineage):
    first = lineage.root_cause("total.amount", "2026-03-08").iloc[0]
    assert (first.column, first.change, first.before, first.after) == (
        "amount",
        "type narrowed",
        "numeric(8,2)",
        "integer",
    )


def test_a_passport_has_types_keys_and_what_names_the_asset(lineage):
    page = as_markdown(lineage.passport("src"))
    assert "| `k` | `bigint not null` |" in page
    assert "| `src_pkey` | key | `k` |" in page
    assert "| `to_src` | foreign key | `p.s.total` | blocks a drop | `k` |" in page


def test_the_export_has_types_and_descriptions(lineage):
    [event] = events(lineage.snapshot(), {})
    assert event["inputs"][0]["facets"]["schema"]["fields"] == [
        {"name": "k", "type": "bigint", "description": "The key"},
        {"name": "amount", "type": "integer"},
    ]


def test_frames_with_gaps_can_be_saved(tmp_path):
    lineage = tangle().gap("select email from src ((", "unparsable").open(tmp_path / "store")
    for frame in (lineage.impact("src.email"), lineage.sensitive("src.email"), lineage.housekeeping()):
        frame.to_parquet(tmp_path / "frame.parquet")
        assert frame.attrs["gaps"][0]["first_day"] == "2026-03-10"


def test_a_type_that_the_last_export_shows_may_have_arrived_before_it(tmp_path):
    made = Warehouse(src="id amount").runs("create or replace table total as select sum(amount) amount from src", "t")
    old = made.rows["schemas"][0] | {"types": [None, "number(8,2)"], "valid_to": at(20, 9)}
    made.rows["schemas"][:1] = [old, old | {"types": [None, "number(8,0)"], "valid_from": at(20, 9), "valid_to": None}]
    made.rows["catalog_exports"] = [{"exported_at": at(day, 9), "system": "snowflake"} for day in (18, 20)]
    [cause] = made.open(tmp_path).root_cause("total.amount", "2026-03-17").to_dict("records")
    assert (cause["change"], cause["score"], cause["arrived_at"]) == ("type narrowed", 0.85, at(19))
