"""MERGE, UPDATE and DELETE on Iceberg. Under the recommended settings, Spark prints no clause of a MERGE."""

import json

import pytest
from mined_logs import mined_nights
from plan_logs import explained
from recorded_cases import applications

from lineage_miner.api import open_rows
from lineage_miner.questions.impact import impact_of


@pytest.fixture(scope="module")
def lineage(tmp_path_factory):
    set_up, *night = applications("iceberg_shop")
    return open_rows(
        mined_nights(set_up.replace(b"iceberg_shop", b"set-up"), night).opened(tmp_path_factory.mktemp("iceberg")).store
    )


def edges_into(lineage, table, how):
    rows = (row for row in lineage.edges(columns=True) if row["target"] == f"lake.{table}")
    return {(row["source_column"], row["target_column"]) for row in rows if how in (row["kind"], row["how"])}


def test_a_merge_of_all_columns_has_their_edges_and_no_others(lineage):
    direct = edges_into(lineage, "silver.orders", "direct")
    assert len(direct) == 28
    assert {source for source, target in direct if target == "amount_eur"} == {"amount", "discount", "rate"}
    assert not edges_into(lineage, "silver.orders", "unplaced")


def test_what_a_merge_of_some_columns_uses_may_also_go_to_the_others(lineage):
    written = {target for _, target in edges_into(lineage, "silver.customers", "direct")}
    assert written == {"customer_id", "name", "email", "phone", "segment", "digest"}
    assert "email" in {source for source, _ in edges_into(lineage, "silver.customers", "unplaced")}


def test_a_key_that_only_joins_gives_no_value(lineage):
    rows = [row for row in lineage.edges(columns=True) if row["source"] == "lake.ref.erasure_requests"]
    assert [(row["source_column"], row["how"]) for row in rows] == [("customer_id", "join")]


def test_the_matching_is_a_gap_that_hides_no_read(lineage):
    assert sum("matched by name" in gap["detail"] for gap in lineage.gaps()) == 2
    for column, verdict in ("spread", "harmless"), ("rate", "affects"):
        assert impact_of(lineage.snapshot(), [f"lake.ref.fx_rates.{column}"]).verdict == verdict


def test_declaring_a_view_covers_the_views_beneath_it(lineage, tmp_path):
    reads = ["gold.regional_revenue", "ref.targets", "ref.stores"]
    for declared in reads, reads[1:]:
        consumer = {"name": "all", "owner": "a@example.com", "match": {"consumer": "*"}, "reads": declared}
        (file := tmp_path / "declared.yaml").write_text(json.dumps({"consumers": [consumer]}))
        found = {row["asset"] for row in lineage.audit(file) if row["kind"] == "undeclared"}
        assert ("lake.silver.paid_orders" in found) == (declared is not reads)


@pytest.mark.parametrize(
    ("column", "verdict"),
    [("customers.phone", "affects"), ("customers.valid_from", "inconclusive"), ("orders.attr_01", "inconclusive")],
)
def test_a_merge_that_can_have_no_star_lists_the_columns_that_it_takes(lineage, column, verdict):
    assert impact_of(lineage.snapshot(), [f"lake.silver.{column}"]).verdict == verdict


def test_an_update_and_a_delete_read_what_they_name_and_not_what_they_write_again(lineage):
    reads = lineage.store.table("reads").to_pylist()
    columns = {read["column"] for read in reads if read["asset"] == "lake.silver.quarantine"}
    assert columns == {None, "seen_on", "reason", "amount"}


@pytest.mark.parametrize(
    ("conditions", "columns"),
    [
        ("day = 1, note IS NOT NULL", {"day", "note"}),
        ("(`a b` > 2.5) OR (NOT (place.zip IN ('it''s secret = 1', 'x')))", {"a b", "place"}),
    ],
)
def test_the_columns_of_a_delete_that_the_table_does_itself(conditions, columns):
    found = explained(f"DeleteFromTable lake.shop.t, [{conditions}], Strategy$$Lambda@1")
    assert {read["column"] for read in found.reads} == {None, *columns}


def test_the_cut_clauses_of_a_wide_merge_under_the_default_settings(tmp_path):
    lineage = open_rows(mined_nights(applications("iceberg_wide_merge")).opened(tmp_path).store)
    assert len(edges_into(lineage, "silver.orders", "direct")) == 28
    assert "attr_01" not in {
        r["column"] for r in lineage.store.table("reads").to_pylist() if "silver.orders" in r["asset"]
    }
