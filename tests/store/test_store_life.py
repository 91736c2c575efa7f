"""One store through nights, late logs, interruptions and upkeep. Each fixture works on a copy of the one before."""

import re
import shutil
from pathlib import Path
from types import SimpleNamespace

import duckdb
import pytest
from deltalake import DeltaTable
from histories import START
from life import (
    LAST_DAY,
    PERSON,
    PUBLIC,
    SILENT_DAY,
    SOUND,
    contents,
    differences,
    moment,
    noon,
    stored_text,
    write_days,
    write_growing,
)

from lineage_miner.api import open_rows
from lineage_miner.config import Config, Input, Retention, Source
from lineage_miner.core.errors import ConfigError, StoreError
from lineage_miner.core.secret_key import Key, find_key
from lineage_miner.mining.upkeep import maintain
from lineage_miner.mining.upkeep.forget import forget
from lineage_miner.mining.upkeep.maintain import faults
from lineage_miner.mining.upkeep.pseudonyms import pseudonyms_of
from lineage_miner.mining.upkeep.withdraw import Withdrawal, withdraw
from lineage_miner.store import publish
from lineage_miner.store.draft import Draft
from lineage_miner.store.lock import sole_writer
from lineage_miner.store.tables import TABLES

WORKING = {"checkpoints", "copies", "digests", "logging", "shapes"}
WRITTEN_EACH_NIGHT = [*sorted({*PUBLIC, *WORKING}), "statements", "files"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("life")
    header = "table_catalog,table_schema,table_name,column_name,ordinal_position\n"
    (folder / "columns.csv").write_text(f"{header}SHOP,SALES,ORDERS,K,1\nSHOP,SALES,ORDERS,L,2\n")
    return folder


def exports(folder):
    return [Input(str(folder / "columns.csv"), dialect="snowflake")]


def copy(store, name):
    return Path(shutil.copytree(store, store.with_name(name), ignore=shutil.ignore_patterns("_work")))


@pytest.fixture(scope="module")
def clean(mine, folder):
    write_growing(write_days(folder / "all/all.jsonl", 0, LAST_DAY).parent, is_whole=True)
    mine(folder / "clean", folder / "all", catalogs=exports(folder))
    return folder / "clean"


@pytest.fixture(scope="module")
def first(mine, folder):
    """Days 6 and 7 are late."""
    write_days(folder / "logs/1.jsonl", 0, 5)
    write_days(folder / "logs/2.jsonl", 8, 10)
    write_growing(folder / "logs", is_whole=False)
    mine(folder / "first", folder / "logs", catalogs=exports(folder))
    return folder / "first"


@pytest.fixture(scope="module")
def night(mine, folder, first):
    """The next days, overlapping the last. The store is copied as it stands after each table's write."""
    store, real, interrupted = copy(first, "night"), publish.commit, {}
    write_days(folder / "logs/3.jsonl", 10, LAST_DAY)
    logs = copy(folder / "logs", "logs of the night")

    def commit(draft, table, *arguments):
        real(draft, table, *arguments)
        interrupted[table] = copy(store, f"after {table}")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(publish, "PARALLEL_WRITES", 1)
        patch.setattr(publish, "commit", commit)
        summary = mine(store, folder / "logs", catalogs=exports(folder))
    return SimpleNamespace(store=store, summary=summary, interrupted=interrupted, logs=logs)


@pytest.fixture(scope="module")
def late(mine, folder, night):
    """The late days, the grown files, and two logs that should not have been mined: one repeats a late day."""
    store = copy(night.store, "late")
    write_days(folder / "logs/4.jsonl", 5, 8)
    write_growing(folder / "logs", is_whole=True)
    row = f"insert into t (k) select k from a,{moment(noon(LAST_DAY) - 1)},wrong,s,snowflake"
    (folder / "wrong.csv").write_text(f"query,timestamp,database,schema,dialect\n{row}\n")
    mine(store, folder / "logs", folder / "wrong.csv", write_days(folder / "copied.jsonl", 6, 6))
    return store


@pytest.fixture(scope="module")
def whole(spark, folder, late):
    store = copy(late, "whole")
    withdraw(spark, Config(str(store)), Withdrawal((str(folder / "wrong.csv"), str(folder / "copied.jsonl"))))
    return store


def test_a_night_reads_only_the_new_file_and_derives_only_its_days(night):
    summary = night.summary
    assert (summary.files, summary.files_already_mined, str(summary.derived_from)) == (1, 12, "2026-03-11")
    assert summary.set_aside["already_mined"] > 0
    assert summary.records == summary.used + sum(summary.set_aside.values()) + sum(summary.gaps.values())


def test_late_overlapping_growing_and_withdrawn_logs_give_every_row_of_one_clean_pass(whole, clean):
    assert differences(contents(whole), contents(clean)) == {}


def test_a_statement_stays_with_the_other_file_that_held_it(late, whole):
    def holders(store):
        rows = open_rows(store).store.table("statements").to_pylist()
        return {Path(row["file"]).name for row in rows if row["day"] == moment(noon(6)).date()}

    assert "copied.jsonl" in holders(late)
    assert holders(whole) == {"4.jsonl"}


def test_a_row_that_was_cut_in_its_last_cell_gives_way_to_the_whole_one(first, whole):
    def accounts(store):
        return {row["account"] for row in open_rows(store).consumers("cell.s.src")} - {None}

    assert (accounts(first), accounts(whole)) == ({"ana"}, {"analyst"})
    edges = {e["target"]: (e["runs"], str(e["valid_from"].date())) for e in open_rows(whole).edges()}
    assert [edges[f"cell.s.{name}"] for name in ("t2", "j2", "l")] == [(runs, "2026-03-12") for runs in (1, 1, 2)]
    assert edges["cell.s.n"] == (4, "2026-03-12")


def test_an_export_with_the_newest_row_first_runs_from_the_bottom_up(whole):
    edges = open_rows(whole).edges(columns=True)
    assert [(e["source"], e["source_column"]) for e in edges if e["target"] == "cell.s.c"] == [("cell.s.b", "x")]


def test_a_gap_points_into_the_file_that_its_log_was_rotated_to(whole):
    gaps = open_rows(whole).store.table("gaps").to_pylist()
    places = {gap["detail"]: (Path(gap["file"]).name, gap["line"]) for gap in gaps if "where" in gap["detail"]}
    assert places == {"nowhere": ("server.log.1", 2), "elsewhere": ("server.log", 2)}


@pytest.mark.parametrize("database", SOUND)
def test_at_every_moment_the_store_has_the_reference_models_edges(whole, database):
    graph, prefix = open_rows(whole), f"{database}.s."
    for logged, (expected, _) in SOUND[database]:
        edges = graph.edges(as_of=moment(logged.at)) + graph.edges(columns=True, as_of=moment(logged.at))
        ends = ((e["source"], e["source_column"], e["target"], e["target_column"]) for e in edges)
        found = {(s.removeprefix(prefix), c, t.removeprefix(prefix), d) for s, c, t, d in ends if t.startswith(prefix)}
        assert found == expected, logged.text


def test_a_version_shows_what_was_known_then(whole):
    def sources(version, database):
        return sorted(e["source"] for e in open_rows(whole, version).edges() if f"{database}." in e["target"])

    assert sources(1, "grown") == ["grown.public.cut", "grown.public.failed"]
    assert sources(4, "grown") == [
        "postgres:grown.public.cut",
        "postgres:grown.public.whole",
        "snowflake:grown.public.revealed",
    ]
    assert (sources(3, "wrong"), sources(4, "wrong")) == (["wrong.s.a"], [])


def test_days_without_logs_are_recorded_until_their_logs_come(whole):
    def silent(version):
        rows = open_rows(whole, version).store.table("coverage").to_pylist()
        days = (row["day"] for row in rows if (row["status"], row["dialect"]) == ("no_logs", "snowflake"))
        return sorted((day - moment(START).date()).days for day in days)

    assert (silent(2), silent(4)) == ([6, 7, SILENT_DAY], [SILENT_DAY])


def test_after_any_write_but_the_last_readers_see_the_old_version_whole(first, night):
    assert list(night.interrupted) == [*WRITTEN_EACH_NIGHT, "versions"]
    old = contents(first)
    assert old != contents(night.store)
    for table in WRITTEN_EACH_NIGHT:
        assert differences(contents(night.interrupted[table]), old) == {}, table


@pytest.mark.parametrize(
    "table", [pytest.param(t, marks=() if t == "column_edges" else pytest.mark.thorough) for t in WRITTEN_EACH_NIGHT]
)
def test_the_run_after_an_interrupted_one_equals_an_undisturbed_run(mine, night, table):
    store = copy(night.interrupted[table], f"healed {table}")
    assert mine(store, night.logs).version == 2
    assert differences(contents(store), contents(night.store)) == {}
    stored = [open_rows(each).store.table("statements")["statement_id"].to_pylist() for each in (store, night.store)]
    assert sorted(stored[0]) == sorted(stored[1])


def test_of_two_runs_begun_on_one_version_only_the_first_publishes(spark, first, monkeypatch):
    store, release = copy(first, "contested"), publish.VersionInfo("mine", "", {}, 0, 0)
    winner, early, overlapping = (Draft(spark, str(store)) for _ in range(3))
    real = publish.commit

    def overtaken(draft, *arguments):
        """The winner gets in between the other's last check and its row."""
        if draft is overlapping:
            publish.publish(winner, release)
        real(draft, *arguments)

    monkeypatch.setattr(publish, "commit", overtaken)
    for loser in (overlapping, early):
        with pytest.raises(StoreError, match="Another run has written"):
            publish.publish(loser, release)
    assert [row["run_id"] for row in open_rows(store).store.versions][1:] == [winner.run_id]


def test_a_local_store_takes_one_writer_at_a_time(tmp_path):
    with sole_writer(tmp_path), pytest.raises(StoreError, match="Another run is writing"), sole_writer(tmp_path):
        pass


def test_withdrawing_what_was_never_mined_is_refused(spark, whole):
    with pytest.raises(ConfigError, match="Nothing was mined from"):
        withdraw(spark, Config(str(whole)), Withdrawal(("elsewhere",)))


def test_spark_sql_travels_by_version_and_by_time(spark, whole):
    edges = f"delta.`{whole}/edges`"
    history = (
        spark.sql(f"describe history {edges}").selectExpr("version", "string(timestamp)", "userMetadata").collect()
    )
    labels = [re.sub(r" \(run \w+\)", "", row.userMetadata) for row in history]
    assert labels == ["lineage-miner withdraw: version 4", *(f"lineage-miner mine: version {n}" for n in (3, 2, 1))]
    version, time, _ = history[1]
    for clause in (f"version as of {version}", f"timestamp as of '{time}'"):
        assert spark.sql(f"select * from {edges} {clause} where source = 'wrong.s.a'").count() == 1


def documented(language):
    return re.findall(
        rf"```{language}\n(.*?)```", (Path(__file__).parents[2] / "docs/reference/store.md").read_text(), re.S
    )


def test_the_documented_queries_give_the_same_rows_in_spark_and_duckdb(spark, whole):
    database = duckdb.connect()
    for table in (*PUBLIC, "versions"):
        spark.read.format("delta").load(str(whole / table)).createOrReplaceTempView(table)
        database.register(table, DeltaTable(whole / table).to_pyarrow_dataset())
    queries = [query for query in documented("sql") if "delta.`" not in query]
    assert len(queries) >= 4
    for query in queries:
        rows = [list(row.values()) for row in spark.sql(query).toArrow().to_pylist()]
        assert rows, query
        assert rows == [list(row.values()) for row in database.sql(query).to_arrow_table().to_pylist()], query


def test_the_documented_time_travel_runs(spark, whole):
    [block] = [query for query in documented("sql") if "delta.`" in query]
    [(latest,)] = spark.sql(f"describe history delta.`{whole}/edges` limit 1").selectExpr("string(timestamp)").collect()
    for query in filter(str.strip, block.replace("/lineage", str(whole)).replace("2026-04-01", latest).split(";")):
        assert spark.sql(query).count(), query


@pytest.mark.parametrize("table", [*PUBLIC, "versions"])
def test_every_public_column_is_documented(table):
    section = (
        (Path(__file__).parents[2] / "docs/reference/store.md").read_text().split(f"### `{table}`\n")[1].split("\n#")[0]
    )
    assert [column for column in TABLES[table]._fields if f"`{column}`" not in section] == []


@pytest.fixture(scope="module")
def kept(spark, whole):
    """A name is forgotten; then the old versions are purged, and few statements are kept."""
    store = copy(whole, "kept")
    note = forget(spark, Config(str(store)), PERSON.upper()).note
    before = contents(store)
    maintain.purge(spark, Config(str(store), retention=Retention(statement_days=2)))
    return SimpleNamespace(store=store, note=note, before=before)


def test_a_forgotten_name_is_in_no_file_once_the_old_versions_are_gone(whole, kept):
    assert PERSON.lower() in stored_text(whole)
    assert PERSON.lower() not in stored_text(kept.store)
    assert re.search(r"Versions up to 4 hold it until .*`lineage-miner purge`", kept.note)
    [reader] = open_rows(kept.store).consumers("sales.orders")
    assert (reader["account"][:10], reader["statements"]) == ("forgotten-", LAST_DAY)


def test_after_a_vacuum_with_no_retention_every_past_date_still_answers(whole, kept):
    def answers(store):
        """Without each edge's last run before that date, since the old runs were not kept."""
        graph, of_runs = open_rows(store), dict.fromkeys(("last_seen", "runs", "statement_id", "shape_id", "job"))
        asked = [(columns, moment(noon(day))) for day in range(LAST_DAY + 1) for columns in (False, True)]
        return [[edge | of_runs for edge in graph.edges(columns=columns, as_of=at)] for columns, at in asked]

    assert answers(kept.store) == answers(whole)
    assert len(list((kept.store / "edges").glob("*.parquet"))) == len(DeltaTable(kept.store / "edges").file_uris())
    with pytest.raises(StoreError, match=r"have been purged.*--as-of"):
        open_rows(kept.store, 4)


def test_a_purge_leaves_the_retention_as_it_was(kept):
    versions = open_rows(kept.store).versions()
    assert [row["expired"] for row in versions] == [True] * 5 + [False]
    assert open_rows(kept.store).store.published["retention_days"] == 400
    kept_for = DeltaTable(kept.store / "edges").metadata().configuration["delta.deletedFileRetentionDuration"]
    assert kept_for == "interval 400 days"


def test_a_forgotten_name_cannot_be_guessed_with_the_store_alone(spark, kept):
    state = Draft(spark, str(kept.store)).state
    assert pseudonyms_of(state, find_key()).digest(PERSON) in state.forgotten
    assert pseudonyms_of(state, find_key()).salt not in stored_text(kept.store)
    with pytest.raises(ConfigError, match="under another key"):
        pseudonyms_of(state, Key(b"another key, long enough", "a test"))


def test_old_statements_go(kept):
    assert str(min(open_rows(kept.store).store.table("statements")["day"].to_pylist())) == "2026-03-15"


@pytest.mark.thorough
def test_a_rebuild_loses_nothing_by_their_going(spark, kept):
    store = copy(kept.store, "rebuilt")
    maintain.rebuild(spark, Config(str(store)))
    assert differences(contents(store, tables={*PUBLIC} - {"runs"}), kept.before) == {}


def test_the_check_finds_a_lost_file(spark, first):
    store = copy(first, "damaged")
    next((store / "reads").rglob("part-*.parquet")).unlink()
    assert faults(Draft(spark, str(store))) == [
        "a file of `reads` is missing or damaged (`lineage-miner rebuild` fixes this)"
    ]


@pytest.mark.thorough
def test_a_rebuild_mends_a_lost_file(spark, first):
    store = copy(first, "mended")
    next((store / "reads").rglob("part-*.parquet")).unlink()
    maintain.rebuild(spark, Config(str(store)))
    assert differences(contents(store), contents(first)) == {}


@pytest.mark.thorough
def test_a_withdrawn_period_can_be_mined_again(spark, mine, folder, clean):
    store = copy(clean, "period")
    withdraw(spark, Config(str(store)), Withdrawal(first=moment(noon(3)).date(), last=moment(noon(4)).date()))
    assert [edge for edge in open_rows(store).edges() if "grown." in edge["target"]] == []
    mine(store, folder / "all")
    assert differences(contents(store), contents(clean)) == {}


@pytest.mark.thorough
def test_other_settings_replace_what_a_file_gave_and_a_later_export_holds_from_its_logs_on(mine, tmp_path):
    def run(day, columns, **settings):
        (tmp_path / f"{day}.csv").exists() or (tmp_path / f"{day}.csv").write_text(
            f"query,timestamp\ncreate or replace table t as select * from a,{moment(noon(day))}\n"
        )
        rows = "".join(f"right,s,a,{column},{n}\n" for n, column in enumerate(columns, 1))
        (tmp_path / "columns").write_text(f"table_catalog,table_schema,table_name,column_name,ordinal_position\n{rows}")
        source = Source(str(tmp_path / f"{day}.csv"), dialect="snowflake", schema="s", **settings)
        mine(tmp_path / "store", source, catalogs=[Input(str(tmp_path / "columns"), dialect="postgres")])

    run(0, "k", database="wrong")
    run(0, "k", database="right")
    run(1, "kl", database="right")
    graph = open_rows(tmp_path / "store")
    assert [(edge["source"], edge["runs"]) for edge in graph.edges()] == [("right.s.a", 2)]
    assert [[e["source_column"] for e in graph.edges(columns=True, as_of=moment(noon(day)))] for day in (0, 1)] == [
        ["k"],
        ["k", "l"],
    ]
