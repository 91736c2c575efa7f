"""What a plan names beyond its result, in forms that the recorded cases lack."""

import pytest
from plan_logs import ORDERS, explained, shape

WIDE = "Relation spark_catalog.shop.wide[a#1,b#2, ... 3 more fields] parquet"


def lines(text, word):
    return [line.partition(" ")[2] for line in text.split("\n") if line.startswith(f"{word} ")]


def test_a_temporary_view_needs_what_it_names_and_not_what_its_star_takes():
    command = "CreateViewCommand `v`, false, true, LocalTempView, UNSUPPORTED, true"
    reads = explained(command, "Filter (amount#2 > 0)", ORDERS).reads
    assert {read["column"] for read in reads} == {None, "amount"}


def test_all_the_columns_of_a_narrow_table_may_have_been_listed():
    text = shape("Project [id#1L]", "Project [id#1L, amount#2, status#3]", ORDERS)
    assert (lines(text, "names"), lines(text, "maybe")) == ([], ["@1 amount", "@1 status"])


def test_a_column_past_the_end_of_a_cut_list_is_known_by_its_id():
    assert lines(shape("Project [a#1]", "Project [a#1, upper(e#5) AS x#9]", WIDE), "names") == ["@1 e"]
    assert lines(shape("Project [a#1]", "Project [a#1, upper(e#6) AS x#9]", WIDE), "plan") == ["extended cut"]


@pytest.mark.parametrize(
    "name", ["FancyLimit", "ColumnarShuffleMagic", "SkewedCoalesce", "SpatialJoin", "TopAggregate"]
)
def test_an_operator_is_not_known_by_a_part_of_its_name(name):
    text = shape("Project [id#1L]", f"{name} [amount#2]", ORDERS)
    assert lines(text, "gap") == [f"unsupported the operator {name}"]
    assert "#2 @1 amount\nset #1\nunplaced #2" in text


def test_an_alias_with_the_name_of_a_view_is_one_as_iceberg_prints_it():
    table = "RelationV2[id#1L, amount#2, status#3] lake.shop.orders"
    text = shape("SubqueryAlias gold.ids", "Project [cast(id#1L as bigint) AS id#9L]", "Project [id#1L]", table)
    assert "@2 table lake.gold.ids" in text
    assert (lines(text, "beneath"), lines(text, "names")) == (["@1 @2"], ["@2 id"])
    assert not lines(shape("SubqueryAlias ids", "Project [cast(id#1L as int) AS id#9]", table), "through")
