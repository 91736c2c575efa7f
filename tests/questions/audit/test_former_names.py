"""A store of format 2 called an application of an event log `client:application/NAME`. Users' files still may."""

import pytest
from audit_stores import DAYS, logged, reads
from stores import publish

from lineage_miner.questions.audit.findings import finding_id

FORMER, ORDERS = "client:application/load", "prod.raw.orders"
WAIVER = "waivers: [{%s, owner: crm, reason: moving, until: 2026-12-31}]"


@pytest.mark.parametrize(
    ("text", "statuses"),
    [
        ("consumers: []", ["new"]),
        (f"consumers: [{{name: load, owner: me, match: {{consumer: '{FORMER}'}}, reads: [{ORDERS}]}}]", []),
        (WAIVER % f"consumer: '{FORMER}'", ["waived"]),
        (WAIVER % f"finding: '{finding_id('undeclared', FORMER, ORDERS)}'", ["waived"]),
    ],
    ids=["nothing", "a declaration", "a waiver", "an id"],
)
def test_the_former_name_of_an_application_still_means_it(audited, tmp_path, text, statuses):
    rows = reads("spark:application/load", ORDERS, identified_by="engine", tool="spark", account="etl")
    store = publish(tmp_path / "store", reads=list(rows), coverage=logged(DAYS))
    assert [finding.status for finding in audited(text, store).findings] == statuses
