import pytest
from dbt_projects import mine
from warehouses import Warehouse

from lineage_miner import LineageError
from lineage_miner.reports.passport import as_markdown

NOTES = """
assets:
  - name: s.paid
    changes:
      - {date: 2026-03-09, column: amount, reason: Refunds are taken off., migration: Add refund back.}
      - {date: 2026-03-18, reason: The source was corrected by hand.}
"""


def test_a_note_explains_the_first_change_from_its_date_on(tmp_path):
    (tmp_path / "assets.yaml").write_text(NOTES)
    warehouse = Warehouse(src="id amount refund")
    warehouse.runs("create or replace table paid as select id, amount from src", "job", range(1, 10), ended="rebuilt")
    warehouse.runs(
        "create or replace table paid as select id, amount - refund as amount from src", "job", range(10, 21)
    )
    lineage = mine(warehouse, tmp_path / "assets.yaml", "2026-03-30").open(tmp_path / "store")

    def noted(name, **when):
        rows = lineage.history(name, **when).dropna(subset="reason")
        return [(row.at.day, row.kind, row.reason.split()[0]) for row in rows.itertuples()]

    assert noted("paid") == [(10, "logic", "Refunds"), (18, "note", "The")]
    assert noted("paid", as_of="2026-03-12") == noted("paid.amount") == [(10, "logic", "Refunds")]
    assert noted("paid.id") == []
    assert "Add refund back." in as_markdown(lineage.passport("paid"))


def test_a_note_needs_a_reason(tmp_path):
    (tmp_path / "assets.yaml").write_text("assets: [{name: paid, changes: [{date: 2026-03-09}]}]")
    with pytest.raises(LineageError, match="reason"):
        mine(Warehouse(), tmp_path / "assets.yaml")
