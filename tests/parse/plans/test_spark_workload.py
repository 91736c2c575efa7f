"""A workload of known lineage, run on real Spark and Delta and mined from its event log."""

import json
import re
import subprocess
import sys
from datetime import timedelta
from types import SimpleNamespace
from typing import NamedTuple

import pytest
import shop_workload
import workloads

from lineage_miner.api import open_rows
from lineage_miner.config import Source
from lineage_miner.mining.ingest.inputs import remote_files, remote_signatures
from lineage_miner.mining.ingest.streams import map_files
from lineage_miner.mining.spark.arrow_udf import batches_of
from lineage_miner.sources.files import event_logs_in
from lineage_miner.sources.spark.events import records_in
from lineage_miner.store.reader import StoreReader

EARLIER = timedelta(days=3)


def content_of(folder):
    return b"".join(chunk for chunks in event_logs_in(str(folder)) for chunk in chunks)


def only_the_read_by_path(content):
    """As the log of an application some days before, which does not show that the path is a table's."""
    events = [json.loads(line) for line in content.splitlines() if b"SQLExecution" in line[:100]]
    [id_] = {e["executionId"] for e in events if "from_table_path" in e.get("physicalPlanDescription", "")}
    shift = int(EARLIER.total_seconds() * 1000)
    return "".join(json.dumps(e | {"time": e["time"] - shift}) + "\n" for e in events if e["executionId"] == id_)


@pytest.fixture(scope="module")
def shop(tmp_path_factory, mine):
    folder = tmp_path_factory.mktemp("shop")
    run = subprocess.run([sys.executable, workloads.__file__, "shop_workload", folder], cwd=folder, capture_output=True)
    assert run.returncode == 0, run.stderr[-3000:]
    content, store = content_of(folder / "events"), folder / "store"
    (folder / "earlier").write_text(only_the_read_by_path(content))
    mine(store, folder / "earlier")
    before = open_rows(store).edges()
    summary = mine(store, folder / "events")
    return SimpleNamespace(content=content, store=store, lineage=open_rows(store), before=before, summary=summary)


def test_no_edge_is_false_and_every_miss_is_a_gap(shop):
    edges = [*shop.lineage.edges(), *shop.lineage.edges(columns=True)]
    with_gaps = [gap["detail"].rpartition(" ")[2] for gap in shop.lineage.gaps()]
    score = workloads.score(shop_workload.CASES, edges, with_gaps)
    assert score.writes >= 60
    assert (score.false_edges, score.silent_misses) == ([], [])
    assert score.exact_tables == score.writes
    assert [target for target, _ in score.misses] == ["mapped", "wide_hash"]
    assert sorted(map(workloads.short, with_gaps)) == ["app_orders", "from_jdbc", "mapped", "wide_hash"]
    assert {edge["method"] for edge in edges} == {"spark_plan"}


def test_indirect_edges_say_how(shop):
    hows = {}
    for edge in shop.lineage.edges(columns=True):
        if edge["kind"] == "indirect":
            hows.setdefault(workloads.short(edge["target"]), set()).add((edge["source_column"], edge["how"]))
    assert hows["filtered"] == {("status", "filter")}
    assert hows["joined"] == {("customer_id", "join")}
    assert hows["grouped"] == {("status", "group")}
    assert hows["top"] == {("amount", "sort")}
    assert hows["conditional"] == {("status", "condition")}
    assert hows["windowed"] == {("customer_id", "window"), ("day", "window")}
    assert hows["delta_merged"] == {("order_id", "join"), ("day", "filter")}
    assert ("c39", "unplaced") in hows["wide_hash"]


def test_one_write_is_one_run(shop):
    runs = StoreReader(str(shop.store)).table("runs").to_pylist()
    targets = [workloads.short(run["target"]) for run in runs]
    expected = {"wide_table": 1, "delta_saved": 1, "streamed_to_delta": 1, "delta_merged": 2, "ignored": 1, "failed": 0}
    assert {target: targets.count(target) for target in expected} == expected
    assert shop.summary.set_aside["failed"] == 1


def test_the_application_is_a_reader_by_a_name_without_its_date_or_run(shop):
    [reader] = {row["consumer"] for row in shop.lineage.consumers("default.orders")}
    assert reader == "spark:application/shop-nightly"


def test_a_path_becomes_its_table_also_in_what_was_mined_before(shop):
    [before] = shop.before
    [after] = [edge for edge in shop.lineage.edges() if edge["target"] == before["target"]]
    assert before["source"].endswith("/warehouse/refunds")
    assert (after["source"], after["valid_from"]) == ("spark_catalog.default.refunds", before["valid_from"])
    assert not [row for row in StoreReader(str(shop.store)).table("assets").to_pylist() if "warehouse" in row["asset"]]


def test_no_literal_is_stored(shop):
    assert b"hunter2" in shop.content
    for table in ("shapes", "statements", "gaps", "column_edges", "columns", "assets", "reads"):
        assert "hunter2" not in str(StoreReader(str(shop.store)).table(table).to_pylist())


def test_other_ids_give_the_same_shapes(shop):
    other = re.sub(rb"#(\d+)", lambda found: b"#%d" % (int(found[1]) + 70_000), shop.content.replace(b"x#1", b"x"))
    first, second = (
        [r.text for r in records_in([c]) if len(r) > 1] for c in (shop.content.replace(b"x#1", b"x"), other)
    )
    assert first == second
    assert len(first) > 90


def test_each_of_sparks_codecs_is_read_here_and_from_another_file_system(shop, spark, tmp_path):
    content, jvm = shop.content[: shop.content.index(b"\n", 600_000) + 1], spark._jvm
    (tmp_path / "local-1700000000000").write_bytes(content)
    rolling = tmp_path / "eventlog_v2_app 1"
    rolling.mkdir()
    middle = content.index(b"\n", 300_000) + 1
    (rolling / "events_2_app").write_bytes(content[middle:])
    files = {tmp_path / f"local-1700000000001.{codec}": content for codec in ("zstd", "lz4", "lzf", "snappy")}
    for file, part in (files | {rolling / "events_1_app.lz4": content[:middle]}).items():
        codec = jvm.org.apache.spark.io.CompressionCodec.createCodec(spark._jsc.sc().conf(), file.suffix[1:])
        stream = codec.compressedContinuousOutputStream(jvm.java.io.FileOutputStream(str(file)))
        for start in range(0, len(part), 100_000):
            stream.write(part[start : start + 100_000])
            stream.flush()
        stream.close()
    expected = list(records_in([content]))
    here = [list(records_in(chunks)) for chunks in event_logs_in(str(tmp_path))]
    assert here == [expected] * 6

    uri = f"file://{tmp_path}"
    [(layout, logs)] = remote_files(spark, Source(uri)).items()
    assert sorted(logs) == sorted(remote_signatures(spark, uri))
    row = NamedTuple("Unpacked", [("content", bytes)])  # noqa: UP014
    unpacked = map_files(spark, layout, logs, lambda found: batches_of(((b"".join(c),) for c, _ in found), row), row)
    assert [list(records_in([bytes(content)])) for (content,) in unpacked.collect()] == [expected] * 6
    assert len(expected) > 3
