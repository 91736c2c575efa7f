"""Event logs as clusters leave them. Spark's own codecs are tried in tests/parse/plans/test_spark_workload.py."""

import gzip
import io
import json
import zipfile
from pathlib import Path

import pytest
import zstandard
from typer.testing import CliRunner

from lineage_miner.cli.main import app
from lineage_miner.config import Config, Source
from lineage_miner.core.errors import InputError
from lineage_miner.mining.ingest.discover import survey
from lineage_miner.sources.files import event_logs_in
from lineage_miner.sources.records import Record
from lineage_miner.sources.spark import events
from lineage_miner.sources.spark.events import records_in

PACKED = (Path(__file__).parents[1] / "parse/plans/logs/spark-3.5-formatted.zstd").read_bytes()
LINES = zstandard.decompress(PACKED).splitlines(keepends=True)[:150]
WHOLE = b"".join(LINES)
THIRDS = [b"".join(LINES[start : start + 50]) for start in (0, 50, 100)]
EXPECTED = list(records_in([WHOLE]))


def frames(content):
    return b"".join(map(zstandard.compress, content.splitlines(keepends=True)))


def zipped(files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return archive.getvalue()


def found(folder, files, **settings):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return survey(Config(str(folder / "store"), (Source(str(folder), **settings),))).sources[0]


def read(folder, files):
    logs = [log for logs in found(folder, files).files.values() for log in logs]
    return [list(records_in(chunks)) for log in logs for chunks in event_logs_in(log)]


ROLLING = {f"eventlog_v2_a/events_{n}_a.zstd": frames(part) for n, part in zip((1, 2, 10), THIRDS, strict=True)}
ROLLING |= {f"eventlog_v2_a/events_{n}_a.zstd": frames(b"\n") for n in range(3, 10)}
ROLLING |= {"eventlog_v2_a/appstatus_a.inprogress": b"", "eventlog_v2_a/.events_2_a.crc": b"crc"}
LAYOUTS = {
    "plain": {"any name": WHOLE},
    "from Windows": {"log.json": b"\xef\xbb\xbf" + WHOLE.replace(b"\n", b"\r\n")},
    "frames": {"app-20260301020000-0001.zstd.inprogress": frames(WHOLE), "app-20260301020000-0002.inprogress": b""},
    "rolling": ROLLING,
    "Databricks": {
        "c/eventlog": THIRDS[2],
        "c/eventlog-2026-03-01--09-00.gz": gzip.compress(THIRDS[0]),
        "c/eventlog-2026-03-01--10-00.gz": gzip.compress(THIRDS[1]),
    },
    "archive": {"eventLogs-a.zip": zipped(dict(reversed(ROLLING.items())))},
    "archive with another file first": {"a.zip": zipped({"c/cluster.json": '{"id": 1}', "c/eventlog": WHOLE})},
    "after zeros": {"log": bytes(600_000) + WHOLE},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same(tmp_path, layout):
    assert read(tmp_path, LAYOUTS[layout]) == [EXPECTED]
    assert sum(isinstance(record, Record) for record in EXPECTED) > 15


@pytest.mark.parametrize(
    ("old", "new", "why"), [("_1_a", None, "missing"), ("_5_a", None, "missing"), ("_9_a", ".compact", "compacted")]
)
def test_a_part_that_is_missing_or_compacted_is_a_gap(tmp_path, old, new, why):
    parts = {
        name + new * (old in name) if new else name: part for name, part in ROLLING.items() if new or old not in name
    }
    [records] = read(tmp_path, parts)
    [gap] = [r.gap for r in records if isinstance(r, Record) and r.gap and r.gap.reason.value == "unreadable_record"]
    assert why in gap.detail


def test_the_attempts_in_an_archive_are_separate_logs(tmp_path):
    assert read(tmp_path, {"a.zip": zipped({"a_1": WHOLE, "a_2.gz": gzip.compress(WHOLE)})}) == [EXPECTED] * 2


@pytest.mark.parametrize("size", [1, 97, 4096])
def test_records_do_not_depend_on_chunks(size):
    content = b"".join(LINES[:20])
    assert list(records_in(content[n : n + size] for n in range(0, len(content), size))) == list(records_in([content]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, frames])
def test_a_log_that_is_cut_off_gives_what_it_has(tmp_path, pack):
    [[*whole, last]] = read(tmp_path, {"log.inprogress": pack(WHOLE)[: len(pack(WHOLE)) * 2 // 3]})
    assert whole == EXPECTED[: len(whole)] != []
    assert last == EXPECTED[len(whole)] or last.gap.reason.value == "unfinished_write"


def test_a_finished_log_that_is_cut_off_is_also_a_gap(tmp_path):
    [records] = read(tmp_path, {"log.gz": gzip.compress(WHOLE)[:-500]})
    assert any("cut short" in record.gap.detail for record in records if isinstance(record, Record) and record.gap)


def test_damage_in_the_middle_is_a_gap(tmp_path):
    [records] = read(tmp_path, {"log": frames(THIRDS[0]) + b"damage" + frames(THIRDS[1])})
    assert any("damaged" in record.gap.detail for record in records if isinstance(record, Record) and record.gap)


def test_an_event_past_the_limit_is_a_gap(monkeypatch):
    monkeypatch.setattr(events, "LONGEST_EVENT", 100)
    [record] = records_in([next(line for line in LINES if b"ExecutionStart" in line)])
    assert record.gap.reason.value == "too_complex"


def test_a_new_part_makes_the_whole_log_new(tmp_path):
    [(name, before)] = found(tmp_path, ROLLING).signatures.items()
    assert found(tmp_path, {"eventlog_v2_a/events_11_a": LINES[0]}).signatures[name] != before


@pytest.mark.parametrize(
    ("files", "settings", "cause"),
    [
        ({"log": WHOLE}, {"format": "postgres"}, "this is a Spark event log"),
        ({"eventlog": b"a,b\n1,2\n"}, {}, "named as the parts of a Spark event log"),
        ({"a.zip": zipped({"log": WHOLE})[:-30]}, {}, "the zip archive is cut short"),
    ],
)
def test_refusals(tmp_path, files, settings, cause):
    with pytest.raises(InputError, match=cause):
        found(tmp_path, files, **settings)


def test_explain_takes_a_log_or_one_plan(tmp_path):
    plan = next(json.loads(line)["physicalPlanDescription"] for line in LINES if b"Execute InsertIntoHiveTable" in line)
    (tmp_path / "plan.txt").write_text(plan)
    (tmp_path / "log").write_bytes(PACKED)
    for name in ("plan.txt", "log"):
        run = CliRunner().invoke(app, ["explain", str(tmp_path / name), "--database", "prod", "--format", "csv"])
        assert "prod.default.orders,qty,prod.default.hive_ctas,a,direct" in run.stdout
