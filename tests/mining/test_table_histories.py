"""What tables' own histories add to the logs. Spark wrote the recorded cases, and deltalake all else."""

import json
import random
from collections import Counter
from functools import partial

import pytest
import stores
from commands import command
from deltalake import DeltaTable
from histories import START
from lake_tables import ROWS, dated, delta_commit
from life import contents, differences, moment, stored_text
from mined_lakes import mined_with_histories, recorded_lake
from recorded_cases import applications

from lineage_miner.assets.folders import tables_at
from lineage_miner.collect.collectors import collect
from lineage_miner.config import Config, Source
from lineage_miner.core.model import DAY, HOUR, MINUTE, UNKNOWN_ORIGIN
from lineage_miner.graph.snapshot import Snapshot
from lineage_miner.mining.derive.commits import matched
from lineage_miner.mining.ingest.collected import collected
from lineage_miner.questions.impact.dependents import running_statements
from lineage_miner.store.reader import StoreReader
from lineage_miner.store.tables import CommitRow, RunRow

LATER, EARLIER = 2**52, START
"""Times after and before those of every recorded log."""


def opened(case, folder):
    mined_with_histories(case, folder).opened(folder / "store")
    return folder / "store"


def ask(store, *question):
    code, out, _ = command(*question, "--store", store, "--format", "json")
    return code, json.loads(out)


def test_a_cut_list_of_columns_is_closed_with_its_types(tmp_path):
    store = opened("s_wide", tmp_path)
    columns = [(row["column"], row["data_type"]) for row in ask(store, "schema", "s_wide.made")[1]]
    assert columns == [*((f"c{n}", "bigint") for n in range(30)), ("email", "string")]
    assert len(ask(store, "history", "s_wide.made")[1]) == 1


def test_a_clone_has_the_columns_of_its_source_and_is_one_run(tmp_path):
    store = opened("s_clone", tmp_path)
    edges = StoreReader(str(store)).table("column_edges").to_pylist()
    assert sorted((edge["source"], edge["source_column"], edge["target"], edge["target_column"]) for edge in edges) == [
        ("spark_catalog.s_clone.t", column, "spark_catalog.s_clone.copy", column) for column in ("email", "id")
    ]
    assert (
        "spark_catalog.s_clone.copy" in command("sensitive", "s_clone.t.email", "--store", store, "--format", "csv").out
    )
    assert StoreReader(str(store)).table("runs")["target"].to_pylist().count("spark_catalog.s_clone.copy") == 1


def test_a_generated_column_blocks_a_drop_and_a_restore_is_a_change(tmp_path):
    store = opened("s_delta", tmp_path)
    code, out, _ = command("impact", "s_delta.gen.email", "--store", store, "--format", "csv")
    assert (code, "generated_column,refused" in out) == (0, True)
    assert ask(store, "history", "s_delta.gen")[1][-1]["change"] == "restored to version 0"


def test_a_merged_schema_is_a_safe_change_of_its_run(tmp_path):
    changes = ask(opened("s_partition", tmp_path), "history", "s_partition.out")[1]
    assert not any(row["breaking"] for row in changes)
    told = [(row["column"], row["data_version"], row["rows_written"]) for row in changes if row["kind"] == "schema"]
    assert told == [(None, "0", 3), ("b", "1", 3)]


def test_each_merge_has_its_version_and_its_rows(tmp_path):
    [edge] = ask(opened("s_scd2", tmp_path), "why", "s_scd2.arrivals", "s_scd2.people")[1]
    assert [(run["data_version"], run["rows_written"]) for run in edge["recent_runs"]] == [("2", 80), ("1", 40)]


def test_a_check_blocks_a_drop_of_a_column_of_a_table_with_only_a_path(tmp_path):
    DeltaTable(delta_commit(tmp_path / "lake" / "v1.2" / "loose")).alter.add_constraint({"known": "id > 0"})
    rows = StoreReader(str(opened("s_clone", tmp_path))).table("dependencies").to_pylist()
    held = [(row["asset"], row["column"], row["on_drop"]) for row in rows if row["column"]]
    assert held == [("file:/lake/v1.2/loose", "id", "refused")]


def doubts(store, asset, claim):
    found = Snapshot(StoreReader(str(store))).doubts.of([asset], claim).doubts
    return {doubt.kind for doubt in found} & {"commit", "writer", "gap"}


OTHER, LOGGED = "spark_catalog.s_partition.other", "spark_catalog.s_partition.out"


@pytest.mark.parametrize(
    ("last", "at", "of_others", "of_itself"),
    [
        (delta_commit, LATER, {"commit"}, {"writer"}),
        (delta_commit, EARLIER + 2, set(), set()),
        (lambda path: DeltaTable(path).optimize.compact(), LATER, set(), set()),
        (lambda path: DeltaTable(path).delete("id = 1"), LATER, set(), {"writer"}),
    ],
    ids=["append", "before the logs", "optimize", "delete"],
)
def test_a_commit_that_no_log_explains_is_a_doubt_for_what_it_could_reach(tmp_path, last, at, of_others, of_itself):
    path = tmp_path / "lake" / "warehouse" / "s_partition.db" / "other"
    for step in range(2):
        dated(delta_commit(path), EARLIER + step)
    last(path)
    dated(path, at)
    store = opened("s_partition", tmp_path)
    assert (doubts(store, LOGGED, "readers"), doubts(store, OTHER, "dependents")) == (of_others, of_itself)
    assert not running_statements(Snapshot(StoreReader(str(store))), OTHER, ["add", "replace"])
    assert (doubts(store, LOGGED, "sources"), doubts(store, OTHER, "sources")) == (set(), of_others)


def test_an_assumption_settles_a_run_of_unknown_origin(tmp_path):
    dated(delta_commit(tmp_path / "lake" / "warehouse" / "s_partition.db" / "other"), LATER)
    mined = mined_with_histories("s_partition", tmp_path)
    state = {"assumptions": [{"that": "uses_no_other_table", "of": ["s_partition.other"], "reason": "A loader."}]}
    store = stores.publish(tmp_path / "store", mined.span() | {"state": json.dumps(state)}, **mined.published())
    assert (doubts(store, LOGGED, "readers"), doubts(store, OTHER, "dependents")) == (set(), {"writer"})


def test_a_hudi_table_is_a_gap_that_concerns_only_itself(tmp_path):
    (tmp_path / "lake" / "warehouse" / "s_partition.db" / "other" / ".hoodie").mkdir(parents=True)
    store = opened("s_partition", tmp_path)
    [gap] = ask(store, "gaps")[1]
    assert (gap["reason"], "Hudi" in gap["detail"], OTHER in gap["detail"]) == ("unread_history", True, True)
    assert (doubts(store, OTHER, "dependents"), doubts(store, LOGGED, "dependents")) == ({"gap"}, set())
    assert "hides" not in command("impact", LOGGED, "--store", store).err


SESSION, ICE = ("spark_catalog", "s", "t"), ("ice", "s", "t")


@pytest.mark.parametrize(
    ("formats", "placed", "paths", "expected"),
    [
        ({"/w/s.db/t": "delta", "/i/s/t": "iceberg"}, {}, [], {"/w/s.db/t": SESSION, "/i/s/t": ICE}),
        ({"/dev/s.db/t": "delta", "/prod/s.db/t": "delta"}, {}, [], {}),
        ({"/dev/s.db/t": "delta"}, {"/prod/s.db/t": SESSION, "/i/s/t": ICE}, [], {}),
        ({"/dev/s.db/t": "delta"}, {"/prod/s.db/t": SESSION}, [], {}),
        ({"/exports/s/t": "delta"}, {}, ["/exports/s/t"], {}),
        ({"/exports/s/t": "delta", "/w/s.db/t": "delta"}, {}, [], {"/w/s.db/t": SESSION}),
        ({f"/i/s/t_{'a' * 32}": "iceberg"}, {}, [], {f"/i/s/t_{'a' * 32}": ICE}),
        ({"/i/s/t": "iceberg", "/i/s/u": "iceberg"}, {}, [], {"/i/s/t": ICE, "/i/s/u": ("ice", "s", "u")}),
        ({"/i/other/t": "iceberg"}, {}, [], {}),
    ],
)
def test_which_table_a_folder_is(formats, placed, paths, expected):
    assert tables_at(formats, [SESSION, ICE], placed, paths) == expected


def run_at(at, action="add", **facts):
    return RunRow(at // DAY, str(at), at, "job", None, "t", action, [], 1, json.dumps(facts), ["spark_plan"]), {}


def commit_at(at, kind="commit", action="add"):
    return CommitRow("/t", "delta", kind, at, at, "WRITE", action, 1)


def versions(runs, commits):
    found = ((run, json.loads(run.facts).get("assets", {}).get("t", {})) for run in matched("t", runs, commits))
    return {int(own["version"]): None if run.job == UNKNOWN_ORIGIN else run.at for run, own in found if own}


def test_a_run_that_committed_nothing_does_not_explain_a_later_commit():
    assert versions([run_at(10, ended_at=20)], [commit_at(21)]) == {21: None}


def test_a_commit_during_a_run_is_not_its_own_too():
    assert versions([run_at(10, ended_at=20)], [commit_at(12), commit_at(19)]) == {12: None, 19: 10}


def test_a_table_that_is_renamed_into_place_brings_its_commits():
    commits = [commit_at(1), commit_at(5, "creation"), commit_at(6)]
    assert versions([run_at(10, "rename", ended_at=11)], commits) == {1: None, 6: 10}


@pytest.mark.parametrize("tells_ends", [True, False])
def test_each_commit_goes_to_its_own_run_or_to_none(tells_ends):
    chance, runs, expected, at = random.Random(20), [], {}, START
    for _ in range(300):
        at += chance.randrange(2 * MINUTE, DAY)
        took, is_logged = chance.randrange(1, HOUR), chance.random() < 0.8
        runs += [run_at(at, **{"ended_at": at + took + 5} if tells_ends else {})] * is_logged
        expected[at + took], at = at if is_logged else None, at + took + 5
    commits = chance.sample([*map(commit_at, expected)] * 2, 2 * len(expected))
    assert versions(chance.sample(runs, len(runs)), commits) == expected


def night(folder, day):
    """One night's log and commits. Its load commits after midnight, and on the third night no log has a commit."""
    at, lake = (START // DAY + day + 1) * DAY - MINUTE, folder / "lake"
    texts = [
        "insert into spark_catalog.raw.t select 1, 'a'",
        "insert into spark_catalog.mart.u select * from spark_catalog.raw.t",
    ]
    rows = [
        {"query_text": text, "start_time": str(moment(at - back))} for text, back in zip(texts, (HOUR, 0), strict=True)
    ]
    (log := folder / f"log-{day}.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    dated(delta_commit(lake / "raw.db" / "t"), at - HOUR + MINUTE)
    dated(delta_commit(lake / "mart.db" / "u", ROWS[:2]), at + 3 * MINUTE)
    if day == 2:
        dated(delta_commit(lake / "mart.db" / "u", ROWS[:1]), at + 9 * HOUR, userName="ann")
        cloned = {"source": "spark_catalog.mart.u", "sourceVersion": 1}
        dated(delta_commit(lake / "mart.db" / "copy"), at + HOUR, operation="CLONE", operationParameters=cloned)
        (lake / "raw.db" / "hudi" / ".hoodie").mkdir(parents=True)
    return Source(str(log), dialect="spark"), *collect(f"lake+{lake}", folder / "exports").files


@pytest.fixture(scope="module")
def nights(tmp_path_factory, mine):
    folder = tmp_path_factory.mktemp("nights")
    logs, histories = zip(*(night(folder, day) for day in range(5)), strict=True)
    mine(folder / "whole", *logs, folder / "exports")
    return folder, logs, histories


@pytest.mark.real
def test_mining_gives_each_run_its_versions_in_any_order(nights, mine):
    folder, logs, histories = nights
    runs = StoreReader(str(folder / "whole")).table("runs").sort_by("at").to_pylist()
    own = [(run["job"] == UNKNOWN_ORIGIN, json.loads(run["facts"])) for run in runs if run["target"].endswith("mart.u")]
    told = [
        (is_unknown, facts["rows_written"], *(it["version"] for it in facts["assets"].values()))
        for is_unknown, facts in own
    ]
    assert told == [
        (False, 2, "0", "0"),
        (False, 2, "1", "1"),
        (False, 2, "2", "2"),
        (True, 1, "3"),
        (False, 2, "4", "3"),
        (False, 2, "5", "4"),
    ]
    assert Counter(run["target"].rpartition(".")[2] for run in runs) == {"t": 5, "u": 6, "copy": 1}
    for given in (histories[:4], logs, histories[4:]):
        summary = mine(folder / "apart", *given)
    assert summary.derived_from
    assert not differences(contents(folder / "whole"), contents(folder / "apart"))


@pytest.mark.thorough
def test_upkeep_covers_the_histories(nights, mine, spark):
    from lineage_miner.mining.upkeep.forget import forget
    from lineage_miner.mining.upkeep.maintain import maintain
    from lineage_miner.mining.upkeep.withdraw import Withdrawal, withdraw

    folder, logs, _ = nights
    config = Config(str(store := folder / "kept"))
    mine(store, *logs, folder / "exports")
    forget(spark, config, "ann")
    assert "ann" not in StoreReader(str(store)).table("table_histories")["account"].to_pylist()
    maintain(spark, config)
    withdraw(spark, config, Withdrawal((f"lake+{folder / 'lake'}",)))
    mine(folder / "logs only", *logs)
    assert not differences(contents(store), contents(folder / "logs only"))
    assert "hunter2" not in stored_text(store)


@pytest.mark.thorough
def test_a_lake_as_a_source_settles_the_gap_of_a_cut_create(tmp_path, mine):
    lake = recorded_lake("s_wide", tmp_path / "lake")
    (tmp_path / "log").write_bytes(applications("s_wide")[0].replace(b"/lake/", f"{lake}/".encode()))
    config, notes = (
        Config(store := str(tmp_path / "store"), (Source(f"lake+{lake}"), Source(str(tmp_path / "log")))),
        [],
    )
    for _ in range(2):
        with collected(config, partial(StoreReader, store), lambda stage: None) as folders:
            notes.append(mine(store, *folders.sources).note)
    assert ("1 new commit" in notes[0], "nothing new" in notes[1]) == (True, True)
    assert not any("s_wide.made" in detail for detail in StoreReader(store).table("gaps")["detail"].to_pylist())


def test_a_path_is_in_doubt_where_no_log_reaches_the_lake(tmp_path):
    table = {"location": "file:/lake/t", "asset": "file:/lake/t", "format": "delta"}
    store = stores.publish(tmp_path, lake_tables=[table], schemas=[{"asset": "file:/lake/t", "type": "location"}])
    found = Snapshot(StoreReader(store)).doubts.of(["file:/lake/t"], "readers").doubts
    assert [doubt.kind for doubt in found] == ["no_logs"]
