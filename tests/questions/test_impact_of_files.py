"""Several files of SQL are one proposal."""

from functools import partial
from itertools import permutations

import pytest
from warehouses import Warehouse, names

MAKE = "create or replace table {} as select {} from {}".format


@pytest.fixture(scope="module")
def impact(tmp_path_factory):
    warehouse = Warehouse(src="id amount email spare").runs(MAKE("stg", "id, amount, email", "src"), "a")
    warehouse.runs(MAKE("wide", "*", "stg"), "b").runs(MAKE("mart", "id, amount", "wide"), "c")
    warehouse.reads("select email from wide", "mailer").reads("select amount from mart", "board")
    return partial(warehouse.open(tmp_path_factory.mktemp("files")).impact, schema="s")


def test_a_file_may_use_what_a_later_one_adds(impact):
    files = (
        MAKE("stg", "id, amount, email, spare", "src"),
        MAKE("wide", "*", "stg"),
        MAKE("mart", "id, amount, spare", "wide"),
    )
    for order in list(permutations(files))[::2]:
        found = impact(*order).attrs
        assert (found["verdict"], [c["asset"] for c in found["changes"]]) == (
            "harmless",
            ["p.s.stg", "p.s.wide", "p.s.mart"],
        )
    found = impact(MAKE("stg", "id, amount, email, tax", "src"), "alter table src add column tax int")
    assert found.attrs["verdict"] == "harmless"


def test_a_renamed_column_breaks_its_readers_and_not_its_table(impact):
    found = impact(MAKE("wide", "*", "stg"), MAKE("stg", "id, amount, email as address", "src"))
    assert dict(zip(names(found), found.effect, strict=True)) == {"mailer": "breaks"}


def test_a_file_that_still_uses_what_another_drops_breaks(impact):
    found = impact(MAKE("mart", "id, amount", "wide"), MAKE("wide", "id, email", "stg"))
    assert dict(zip(names(found), found.effect, strict=True))["mart.amount"] == "breaks"


def test_an_inner_edit_does_not_hide_behind_one_of_an_unused_column(tmp_path):
    sql = MAKE("net", "rest * 2 as twice, spare + 1 as more", "(select amount - id as rest, spare from src) x")
    lineage = Warehouse(src="id amount spare").runs(sql, "job").reads("select twice from net", "board").open(tmp_path)
    assert names(lineage.impact(sql.replace("spare + 1", "spare - 1"), schema="s")) == []
    assert names(lineage.impact(sql.replace("spare + 1", "spare - 1").replace("- id", "+ id"), schema="s")) == ["board"]
