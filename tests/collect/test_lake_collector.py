"""`collect lake+URI` on tables that deltalake, pyiceberg and Spark wrote."""

import gzip
import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pyarrow as pa
import pytest
from commands import command
from deltalake import DeltaTable
from lake_tables import ROWS, delta_commit, iceberg_commit, iceberg_table
from mined_lakes import collected, recorded_lake
from pyiceberg.types import DecimalType

import lineage_miner.collect
from lineage_miner.collect.collectors import collect
from lineage_miner.config import load_config
from lineage_miner.core.errors import InputError
from lineage_miner.mining.ingest.histories import rows_in
from lineage_miner.sources.files import local_exports


@pytest.fixture
def lake(tmp_path):
    return tmp_path / "lake"


@pytest.fixture
def new(lake, tmp_path):
    """Collects, and gives some fields of the new commits; or with `kind`, of the new rows of that kind."""

    def rows(*fields, kind=None):
        found = [row._replace(location=row.location.rpartition("/")[2]) for row in collected(lake, tmp_path / "out")]
        wanted = (row for row in found if (row.kind == kind if kind else row.kind not in ("listing", "gone")))
        return [tuple(getattr(row, field) for field in fields) for row in wanted]

    return rows


def test_finds_tables_at_any_depth_and_no_store(lake, new):
    delta_commit(lake / "a")
    delta_commit(lake / "a" / "inner")
    delta_commit(lake / "env=prod" / "x" / "y" / "b", partition_by=["id"])
    iceberg_table(lake / "ice" / "s" / "c")
    for table in ("versions", "statements", "shapes", "column_edges"):
        delta_commit(lake / "lineage" / table)
    (lake / "ice" / "circle").symlink_to(lake)
    (lake / "plain" / "metadata").mkdir(parents=True)
    found = sorted(new("location", "format", kind="listing"))
    assert found == [("a", "delta"), ("b", "delta"), ("c", "iceberg"), ("inner", "delta")]


def test_a_delta_history_has_its_operations_and_counts_and_no_literal(lake, new, tmp_path):
    from deltalake import CommitProperties

    delta_commit(lake / "t", commit_properties=CommitProperties(custom_metadata={"userMetadata": "hunter2"}))
    table = DeltaTable(delta_commit(lake / "t"))
    table.alter.add_constraint({"known": "email <> 'hunter2'"})
    table.update({"id": "7"}, predicate="email = 'hunter2@example.com'")
    table.delete("email = 'hunter2@example.com'")
    table.optimize.compact()
    table.restore(0)
    delta_commit(lake / "t", ROWS[:1], "overwrite")
    rows = new("operation", "action", "rows_written", "definition")
    assert [row[:3] for row in rows if row[0] != "OPTIMIZE"] == [
        ("WRITE", "replace", 3), ("WRITE", "add", 3), ("ADD CONSTRAINT", None, None), ("UPDATE", "add", 2),
        ("DELETE", "delete", 0), ("RESTORE", "restore", 3), ("WRITE", "replace", 1),
    ]  # fmt: skip
    assert all(action is None for operation, action, *_ in rows if operation == "OPTIMIZE")
    assert "CHECK (email != '?'" in rows[2][3]
    assert "hunter2" not in "".join(file.read_text() for file in (tmp_path / "out").iterdir())


def test_both_formats_spell_types_as_spark_does(lake, new):
    inner = pa.struct([("Zip", pa.int32()), ("cost", pa.list_(pa.decimal128(8, 2)))])
    schema = pa.schema([pa.field("ID", pa.int64(), False), ("to", inner), ("m", pa.map_(pa.string(), pa.bool_()))])
    DeltaTable.create(lake / "d", schema)
    iceberg_table(lake / "i", schema)
    types = ["bigint", "struct<zip:int,cost:array<decimal(8,2)>>", "map<string,boolean>"]
    assert new("kind", "columns", "types", "nullable") == 2 * [
        ("creation", ["id", "to", "m"], types, [False, True, True])
    ]


def test_reads_only_what_is_new(lake, new):
    delta_commit(lake / "d")
    iceberg = iceberg_commit(iceberg_table(lake / "i"))
    assert len(new("at")) == 3
    assert new("at") == new("at", kind="listing") == []
    delta_commit(lake / "d", ROWS.append_column("n", pa.array([1, 2, 3])), schema_mode="merge")
    iceberg_commit(iceberg, ROWS[:1]).update_schema().add_column("cost", DecimalType(5, 1)).commit()
    assert new("location", "rows_written", "columns") == [
        ("d", 3, ["id", "email", "n"]), ("i", 1, None), ("i", None, ["id", "email", "cost"]),
    ]  # fmt: skip


def test_a_table_that_is_gone_or_made_again(lake, new):
    for name in ("again", "gone"):
        delta_commit(delta_commit(lake / name))
    new()
    shutil.rmtree(lake / "again")
    for _ in range(3):
        delta_commit(lake / "again", ROWS.select(["id"]))
    assert new("kind", "version", "columns") == [("creation", 0, ["id"]), ("commit", 1, None), ("commit", 2, None)]
    shutil.rmtree(lake / "gone")
    assert new("location", kind="gone") == [("gone",)]
    assert new("location", kind="gone") == []


@pytest.mark.parametrize("first", [2, 3])
def test_a_cleaned_log_takes_its_schema_from_the_checkpoint(lake, new, first):
    settings = {"delta.enableDeletionVectors": "true", "delta.deletedFileRetentionDuration": "interval 2 days"}
    delta_commit(delta_commit(lake / "t", configuration=settings))
    DeltaTable(delta_commit(lake / "t")).create_checkpoint()
    delta_commit(lake / "t")
    with (lake / "t" / "_delta_log" / f"{3:020}.json").open("a") as commit:
        commit.write('\n{"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, "readerFeatures": ["notYet"]}}')
    for version in range(first):
        (lake / "t" / "_delta_log" / f"{version:020}.json").unlink()
    assert new("version", "columns", "retention_hours") == [(first, ["id", "email"], 48), (3, None, None)][: 4 - first]


def test_sparks_column_mapping_generated_columns_clones_and_restores(lake, new):
    recorded_lake("s_clone", recorded_lake("s_delta", lake))
    rows = {
        row[:2]: row[2:] for row in new("location", "operation", "columns", "source", "source_version", "definition")
    }
    assert rows["t", "RENAME COLUMN"][0] == ["id", "mail", "x", "y"]
    assert rows["copy", "CLONE"] == (["id", "email"], "spark_catalog.s_clone.t", 0, None)
    assert rows["gen", "RESTORE"][2] == 0
    assert "GENERATED ALWAYS AS (substring(email, ?)" in rows["gen", "CREATE TABLE"][3]


def test_icebergs_rollback_partitions_and_views(lake, new):
    table = iceberg_commit(iceberg_commit(iceberg_table(lake / "t")))
    first = table.snapshots()[0].snapshot_id
    table.manage_snapshots().rollback_to_snapshot(first).commit()
    table.update_spec().add_identity("email").commit()
    (lake / "v" / "metadata").mkdir(parents=True)
    (lake / "v" / "metadata" / "00000-a.gz.metadata.json").write_bytes(gzip.compress(b'{"view-uuid": "a"}'))
    rows = new("operation", "version", "partitioned_by")
    assert (rows[0], rows[-1]) == ((None, None, ["email"]), ("ROLLBACK", first, None))


@pytest.mark.parametrize("damage", [b"", b"{", b"[1]", b'{"metaData": {"schemaString": "{}"}}', b"\xff\x00", None])
def test_a_damaged_table_is_named_and_the_rest_goes_on(lake, tmp_path, damage):
    for _ in range(3):
        delta_commit(lake / "broken")
    delta_commit(lake / "fine")
    ice = Path(iceberg_table(lake / "ice").metadata_location.removeprefix("file://"))
    (lake / "hudi" / ".hoodie").mkdir(parents=True)
    commit = lake / "broken" / "_delta_log" / f"{1:020}.json"
    whole = commit.read_bytes()
    ice.write_bytes(damage or b"")
    commit.unlink() if damage is None else commit.write_bytes(damage)
    for commits in (3, 0):
        code, out, err = command("collect", f"lake+{lake}", "-o", tmp_path / "out", "--format", "json")
        assert (code, json.loads(out)["found"].get("commit", 0)) == (3, commits)
        assert [each in err for each in ("broken: version 1 of", "hudi: it is a Hudi", "ice: its latest")] == [True] * 3
    commit.write_bytes(whole)
    assert [(row.version, row.problem) for row in collected(lake, tmp_path / "out")][:3] == [
        (2, None),
        (0, None),
        (1, None),
    ]


def test_without_the_extra_an_iceberg_table_gets_the_pip_line(lake, tmp_path, monkeypatch):
    iceberg_table(lake / "t")
    monkeypatch.setitem(sys.modules, "lineage_miner.collect.iceberg_history", None)
    monkeypatch.delattr(lineage_miner.collect, "iceberg_history", raising=False)
    [listing] = collected(lake, tmp_path / "out")
    assert listing.problem.endswith('pip install ".[iceberg]"')


@pytest.mark.parametrize(
    ("url", "said"),
    [("lake+{}/nothing", "cannot be listed"), ("lake+{}", "has no Delta"), ("lake+", "lake+FOLDER")],
)
def test_refuses_what_is_no_lake(tmp_path, url, said):
    code, _, err = command("collect", url.format(tmp_path), "-o", tmp_path / "out")
    assert (code, said in " ".join(err.split())) == (2, True)


def test_a_file_that_is_cut_is_refused(lake, tmp_path):
    [file] = map(Path, collect(f"lake+{delta_commit(lake / 't')}", tmp_path / "out").files)
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(InputError, match="cut short"):
        rows_in(local_exports(str(file), lineage_miner.config.Source(str(file))))


def test_a_lake_in_the_configuration_starts_from_its_folder(tmp_path):
    (tmp_path / "conf.yaml").write_text("sources: [{path: lake+tables}, {path: 'lake+s3://b/t'}]")
    assert [it.path for it in load_config(tmp_path / "conf.yaml").sources] == [
        f"lake+{tmp_path}/tables",
        "lake+s3://b/t",
    ]


class Bucket(SimpleHTTPRequestHandler):
    """As much of S3 as reading takes, over the folders of `self.directory`."""

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        url = urlsplit(self.path)
        query, root = (
            {key: values[0] for key, values in parse_qs(url.query).items()},
            Path(self.translate_path(url.path)),
        )
        if "list-type" not in query:
            return self._part(root) if "Range" in self.headers else super().do_GET()
        prefix, listed = query.get("prefix", ""), {}
        for file in sorted(each for each in root.rglob("*") if each.is_file()):
            if (key := str(file.relative_to(root))).startswith(prefix) and key > query.get("start-after", ""):
                folder, slash, _ = key[len(prefix) :].partition("/")
                facts = f"<Size>{file.stat().st_size}</Size><LastModified>2026-03-01T00:00:00Z</LastModified>"
                is_folder = slash and "delimiter" in query
                entry = f"<CommonPrefixes><Prefix>{prefix}{folder}/</Prefix></CommonPrefixes>"
                listed[entry if is_folder else f"<Contents><Key>{key}</Key>{facts}</Contents>"] = None
        return self._send(200, f"<ListBucketResult>{''.join(sorted(listed))}</ListBucketResult>".encode())

    def date_time_string(self, timestamp=None):
        return "Sun, 01 Mar 2026 00:00:00 GMT"

    def _part(self, file):
        content, (first, last) = file.read_bytes(), self.headers["Range"].removeprefix("bytes=").split("-")
        start, end = (
            (int(first), int(last or len(content) - 1))
            if first
            else (max(0, len(content) - int(last)), len(content) - 1)
        )
        self._send(206, content[start : end + 1], {"Content-Range": f"bytes {start}-{end}/{len(content)}"})

    def _send(self, status, body, headers=()):
        self.send_response(status)
        for header in {"Content-Length": len(body), "Last-Modified": self.date_time_string(), **dict(headers)}.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)


@pytest.mark.real
def test_a_bucket(tmp_path):
    lake = tmp_path / "bucket" / "lake"
    DeltaTable(delta_commit(delta_commit(lake / "s.db" / "d"))).create_checkpoint()
    (lake / "s.db" / "d" / "_delta_log" / f"{0:020}.json").unlink()
    iceberg_commit(iceberg_table(lake / "s" / "i"))
    server = ThreadingHTTPServer(("127.0.0.1", 0), lambda *given: Bucket(*given, directory=tmp_path))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}", "ALLOW_HTTP": "true", "REGION": "us-east-1"}
    settings |= {"ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy", "EC2_METADATA_DISABLED": "true"}
    own = {name: value for name, value in os.environ.items() if "AWS_" not in name and "PROXY" not in name.upper()}
    arguments = ["-m", "lineage_miner", "collect", "lake+s3://bucket/lake", "-o", tmp_path / "out", "--format", "json"]

    def found():
        environment = own | {f"AWS_{name}": value for name, value in settings.items()}
        done = subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True, timeout=60)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)["found"]

    try:
        assert found() == {"table": 2, "commit": 2}
        delta_commit(lake / "s.db" / "d")
        assert found() == {"table": 2, "commit": 1}
    finally:
        server.shutdown()
        server.server_close()
    assert '"location":"s3://bucket/lake/s.db/d"' in min((tmp_path / "out").iterdir()).read_text()
