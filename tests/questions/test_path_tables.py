"""DDL on a table that goes by its path, and that one application writes and then reads."""

import pytest
from mined_logs import mined_nights
from plan_logs import ORDERS, end, extended, insert, job, line, start

from lineage_miner.questions.impact import impact_of

OUT = "delta.`s3a://lake/out`"


def snapshot_of(folder, *plans):
    events = [line("SparkListenerApplicationStart", **{"App Name": "nightly", "App ID": "local-1", "Timestamp": 900})]
    for number, nodes in enumerate(plans):
        text = extended(*nodes)
        scan = {"simpleString": "FileScan parquet [id#7L]", "metadata": {"Location": "Index(1 paths)[s3a://lake/out]"}}
        shown = {"sparkPlanInfo": scan | {"nodeName": "Scan parquet", "children": []}} if "id#7L" in text else {}
        events += [start(number, text, **shown), job(number, number), end(number)]
    return mined_nights(b"".join(events)).opened(folder).snapshot()


@pytest.fixture(scope="module")
def snapshot(tmp_path_factory):
    writing = insert(), "Project [id#1L, amount#2]", ORDERS
    return snapshot_of(
        tmp_path_factory.mktemp("store"), writing, ("Project [id#7L]", "Relation [id#7L,amount#8] parquet")
    )


@pytest.mark.parametrize(
    ("sql", "verdict"),
    [
        (f"drop table {OUT}", "affects"),
        (f"alter table {OUT} drop column id", "affects"),
        (f"alter table {OUT} rename column id to code", "affects"),
        (f"alter table {OUT} drop column amount", "harmless"),
        ("drop table delta.`s3a://lake/other`", "inconclusive"),
    ],
)
def test_its_reader_counts(snapshot, sql, verdict):
    assert impact_of(snapshot, [sql], "spark").verdict == verdict
