"""What the warehouses log besides plain statements: requests and their parts, their own work, and stated names."""

import json
from pathlib import Path

import pytest

from lineage_miner.attribution import Labeller
from lineage_miner.attribution.precedence import identify
from lineage_miner.core.model import RUNS_UNTIL, Read
from lineage_miner.engine.requests import Logged, Outline, Settled, settled
from lineage_miner.engine.transactions import Result, Statement
from lineage_miner.mining.derive.counts import status_of
from lineage_miner.parse.plans.names import Names

LOGS = Path(__file__).parent / "logs" / "warehouses"
LOAD = "insert into t (a) select a from s"
PROCEDURE = (
    "create procedure p(full boolean) returns varchar language sql as $$ begin if (full) then "
    f"insert into t (a) select a from archive; else {LOAD}; end if; end $$"
)


def log(name):
    return (LOGS / name).read_text()


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def with_times(statements, same, text, id_, time):
    rows = (each if isinstance(each, dict) else {text: each} for each in statements)
    return lines({**same, id_: str(n), time: f"2026-05-01 10:00:{n:02}", **row} for n, row in enumerate(rows))


def snowflake(*statements):
    same = {"SESSION_ID": "1", "USER_NAME": "ETL", "DATABASE_NAME": "D", "SCHEMA_NAME": "M", "END_TIME": None}
    return with_times(statements, same | {"EXECUTION_STATUS": "SUCCESS"}, "QUERY_TEXT", "QUERY_ID", "START_TIME")


def redshift(*statements):
    same = {"userid": 100, "xid": 5, "pid": 7, "database": "dev", "aborted": 0, "endtime": None}
    return with_times(statements, same, "querytxt", "query", "starttime")


def databricks(*statements):
    same = {"session_id": "1", "executed_by": "a", "execution_status": "FINISHED", "lineage": None}
    return with_times(statements, same, "statement_text", "statement_id", "start_time")


def stating(text, source, target=None, *further):
    link = {"source_table_full_name": source, "source_column_name": "a", "target_table_full_name": target}
    return {"statement_text": text, "lineage": [link | {"target_column_name": target and "a"}, *further]}


@pytest.mark.parametrize("name", ["snowflake_multi_statement.jsonl", "snowflake_block_swap.jsonl"])
def test_a_request_and_its_statements_swap_once(lineage, name):
    found = lineage(log(name))
    assert found.changes.count("swap prod.mart.live") == 1
    assert "prod.mart.live.new_col -> prod.mart.report.new_col" in found.columns
    assert found.counts["repeated"] == 1


def test_only_the_branch_that_ran_gives_edges(lineage):
    assert lineage(log("snowflake_call_and_child.jsonl")).tables == {"prod.raw.today -> prod.mart.t"}


@pytest.mark.parametrize(
    "before",
    [
        [f"use schema m; {LOAD};", "use schema m"],
        [f"execute immediate $$ begin {LOAD}; end $$"],
        [f"declare n int; begin select count(*) into :n from s; {LOAD}; end", "select count(*) from s"],
        [PROCEDURE, "call p(false)"],
        [{"QUERY_TEXT": f"begin {LOAD}; end", "END_TIME": "2026-05-01 10:00:01"}],
        [PROCEDURE, "begin call p(false); end", "call p(:x)"],
        [f"with q as procedure() returns int language sql as $$ begin {LOAD}; end $$ call q()"],
        [{"QUERY_TEXT": "/* nightly */ CALL unknown()", "QUERY_TYPE": "CALL"}],
        [{"QUERY_TEXT": "call unknown()", "END_TIME": "2026-05-01 10:00:09"}],
        ["execute task nightly"],
        ["EXECUTE DBT PROJECT shop ARGS = 'run'"],
    ],
)
def test_each_kind_of_request_gives_way_to_its_statement(lineage, before):
    found = lineage(snowflake(*before, LOAD))
    assert (found.changes, found.tables) == (["add d.m.t"], {"d.m.s -> d.m.t"})
    assert set(found.counts) == {"ran", "repeated"}


@pytest.mark.parametrize(
    "request_", [f"execute immediate '{LOAD}'", f"select 1; {LOAD}", f"begin {LOAD}; end", "call p(false)"]
)
def test_a_request_whose_statements_are_not_logged_stands_for_them(lineage, request_):
    others = ("select a from t", "insert into t (a) select a from other")
    found = lineage(snowflake(PROCEDURE, request_, request_, *others))
    assert found.counts == {"ran": 5}
    assert "d.m.s -> d.m.t" in found.tables


def test_a_repeated_request_leaves_its_variables_to_its_statements(lineage):
    fill, use = "select max(a) into :top from s", "insert into t (a) values (:top)"
    block = f"declare top int; begin {fill}; {use}; end"
    for request in ([block], [f"create procedure p() returns int language sql as $$ {block} $$", "call p()"]):
        found = lineage(snowflake(*request, "select max(a) from s", use))
        assert (found.columns, found.changes) == ({"d.m.s.a -> d.m.t.a"}, ["add d.m.t"])


def test_the_variables_of_a_procedure_that_a_script_calls_are_no_columns(lineage):
    script, job = map(json.loads, log("bigquery_script_variable.jsonl").splitlines())
    text = f"create procedure m.p(run_day date, _dbt_max_partition date) begin {job['query']}; end"
    made = script | {
        "job_id": "made",
        "statement_type": None,
        "query": text,
        "creation_time": "2026-05-01 09:00:00 UTC",
    }
    found = lineage(lines([made, script | {"query": "call m.p(current_date(), null)"}, job]))
    assert (found.columns, found.changes) == ({"p.r.s.a -> p.m.t.a"}, ["add p.m.t"])


def test_dynamic_sql_may_come_before_the_statement_that_a_block_shows(lineage):
    swap = "alter table a swap with b"
    found = lineage(snowflake(f"begin execute immediate 'insert into ' || :x; {swap}; end", LOAD, swap))
    assert (found.changes, found.counts) == (["add d.m.t", "swap d.m.a"], {"repeated": 1, "ran": 2})


def test_a_definition_is_no_request(lineage):
    assert lineage(snowflake(PROCEDURE, LOAD, "call p(true)")).counts == {"ran": 3}


def test_a_call_that_nothing_ties_to_later_statements_stays_a_gap(lineage):
    ended = {"QUERY_TEXT": "call unknown()", "END_TIME": "2026-05-01 10:00:00.5"}
    assert lineage(snowflake(ended, LOAD, "call unknown()", LOAD)).counts == {"ran": 2, "unknown_routine": 2}


def test_the_parts_of_a_request_take_its_labels():
    request = Logged("script", 0, Outline(), "BEGIN END", '{"dbt.node":"model.a"}', f'{{"{RUNS_UNTIL}":5}}')
    part, later = (Logged(id_, at, Outline(), None, None, None) for id_, at in (("part", 1), ("later", 6)))
    expected = [Settled("script", True, request.labels), Settled("part", False, request.labels)]
    assert list(settled([request, part, later], {})) == expected


def test_a_redshift_call_gives_way_to_its_statements(lineage):
    found = lineage(redshift({"querytxt": "call load()", "endtime": "2026-05-01 10:00:05"}, LOAD))
    assert (found.changes, found.counts) == (["add dev.public.t"], {"repeated": 1, "ran": 1})


def test_a_value_that_passes_through_a_redshift_variable_keeps_its_edge(lineage):
    body = "declare v int; begin select max(a) into v from s; truncate t; insert into t (k) select v; end"
    parts = "select max(a) from s", "truncate t", "insert into t (k) select $1"
    found = lineage(redshift(f"create procedure p() as $$ {body} $$ language plpgsql", "call p()", *parts))
    assert found.columns == {"dev.public.s.a -> dev.public.t.k"}
    assert (found.changes, found.counts["repeated"]) == (["replace dev.public.t"], 2)


def test_a_dynamic_tables_refreshes_are_no_gaps(lineage):
    found = lineage(log("snowflake_dynamic_refresh.jsonl"))
    assert (found.tables, found.counts) == ({"prod.raw.s -> prod.mart.dt"}, {"ran": 4})


def test_a_scripts_variables_are_no_columns(lineage):
    found = lineage(log("bigquery_script_variable.jsonl"))
    assert found.columns == {"p.r.s.a -> p.m.t.a"}
    assert "p.r.s.day filter p.m.t" in found.indirect
    assert not any("_dbt_max_partition" in edge for edge in found.indirect)
    assert found.changes == ["add p.m.t"]


@pytest.mark.parametrize(
    "start",
    [
        "begin declare run_day, _dbt_max_partition date; set run_day = (select max(d) from r.days);",
        "declare _dbt_max_partition date; for run_day in (select d from r.days) do",
    ],
)
def test_lineage_passes_through_a_scripts_variables(lineage, start):
    script, job = map(json.loads, log("bigquery_script_variable.jsonl").splitlines())
    failed = {"query": f"{start} {job['query']}; end", "error_result": {"reason": "invalid"}}
    assert lineage(lines([script | failed, job])).columns == {"p.r.s.a -> p.m.t.a", "p.r.days.d -> p.m.t.loaded"}


@pytest.mark.parametrize("settings", [{}, {"database": "other", "schema": "default"}])
def test_stated_names_beat_defaults(lineage, settings):
    found = lineage(log("databricks_two_part_names.jsonl"), **settings)
    assert found.tables == {"main.landing.f -> main.raw.s", "main.raw.s -> main.gold.t"}
    assert "bi@x main.gold.t" in found.reads
    assert lineage(log("databricks_night2_with_lineage.jsonl"), **settings).tables == {"main.gold.s -> main.gold.t"}
    assert lineage(log("bigquery_other_default_project.jsonl"), **settings).tables == {"data.r.s -> data.m.t"}


def test_stated_names_leave_ctes_temporary_views_and_the_session_alone(lineage):
    found = lineage(
        databricks(
            "use catalog dev",
            "create temp view s as select b as a from raw.s",
            stating("insert into gold.t (a) select a from s", "dev.raw.s", "dev.gold.t"),
            stating("insert into u (a) with r as (select c a from r) select a from r", "dev.raw.r", "dev.raw.u"),
            "truncate table gold.t",
        ),
        database="main",
    )
    assert found.columns == {"dev.raw.s.b -> dev.gold.t.a", "dev.raw.r.c -> dev.raw.u.a"}
    assert found.changes[-1] == "replace dev.gold.t"


def test_databricks_text_that_is_no_sql(lineage):
    assert lineage(log("databricks_not_sql.jsonl")).counts == {"opaque_code": 2, "system_catalog": 2}
    code = ["import os", "df = spark.range(3)", "# load\nx, y = 1, 2", "from a import b"]
    sql = ["select(1)", "from a.b.c select d", "values(1)", "set x = 1"]
    assert lineage(databricks(*code, *sql)).counts == {"opaque_code": 4, "ran": 4}
    assert lineage(databricks(stating("df.write.save()", "a.b.s", "a.b.t"))).tables == {"a.b.s -> a.b.t"}


def test_a_cluster_and_a_warehouse_name_the_hive_metastore_alike(lineage):
    assert lineage(log("databricks_hive_metastore.jsonl")).tables == {"hive_metastore.shop.orders -> main.gold.t"}
    cluster = Names(settings={"spark.databricks.cloudProvider": "AWS"})
    for name in (
        cluster.table(["spark_catalog", "shop", "orders"]),
        Names().table(["hive_metastore", "shop", "orders"]),
    ):
        assert name.parts == ("hive_metastore", "shop", "orders")


def test_the_tables_under_a_view_are_read(lineage):
    assert lineage(log("trino_view_reader.jsonl")).reads == {
        "analyst lake.mart.contacts",
        "analyst lake.mart.customers",
    }
    beneath = {"source_table_full_name": "a.b.base", "direct_access": False}
    assert lineage(databricks(stating("select a from b.v", "a.b.v", None, beneath))).reads == {"a a.b.v", "a a.b.base"}
    view, base = ([{"objectDomain": kind, "objectName": f"D.M.{kind}_1"}] for kind in ("VIEW", "TABLE"))
    row = {"QUERY_TEXT": "select 1 from view_1", "DIRECT_OBJECTS_ACCESSED": view, "BASE_OBJECTS_ACCESSED": base}
    assert lineage(snowflake(row)).reads == {"ETL d.m.view_1", "ETL d.m.table_1"}
    job = json.loads(log("bigquery_other_default_project.jsonl")) | {"query": "insert m.t (a) select a from r.v"}
    job["referenced_tables"][0]["table_id"] = "base"
    assert lineage(lines([job])).reads == {"a@x data.r.v", "a@x data.r.base"}


def after_trino_ran(text, name):
    event = json.loads(log(name))
    metadata = {"queryId": "0", "query": text, "queryState": "FINISHED"}
    earlier = {
        "metadata": metadata,
        "context": event["context"] | {"user": "etl"},
        "createTime": "2026-03-01T01:00:00Z",
    }
    return lines([event | earlier, event])


def test_a_known_view_is_not_read_twice(lineage):
    for source, is_stated in (("customers", False), ("other", True)):
        events = after_trino_ran(f"create view contacts as select email from {source}", "trino_view_reader.jsonl")
        assert ("analyst lake.mart.customers" in lineage(events).reads) == is_stated


def test_a_refresh_gives_the_edges_of_a_view_that_is_not_known(lineage):
    assert lineage(log("trino_refresh.jsonl")).tables == {"lake.mart.orders -> lake.mart.daily"}
    known = after_trino_ran("create materialized view daily as select amount from orders", "trino_refresh.jsonl")
    assert not lineage(known).indirect


def test_a_query_that_was_cancelled_is_a_read_if_rows_went_out(lineage):
    event = log("trino_closed_early.jsonl")
    assert lineage(event).reads == {"analyst lake.mart.customers"}
    assert lineage(event.replace("20000}", "0}")).counts == {"failed": 1}
    assert lineage(event.replace('"SELECT"', '"INSERT"')).counts == {"failed": 1}


@pytest.mark.parametrize("name", ["delta_append", "iceberg_merge", "partition_overwrite"])
def test_sparks_words_for_partial_writes_replace_nothing(lineage, name):
    assert lineage(log(f"openlineage_{name}.jsonl")).changes == ["add s3://lake/gold/orders"] * 2


@pytest.mark.parametrize(
    ("command", "word", "verb"),
    [
        ("overwrite_partitions_dynamic", "OVERWRITE", "add"),
        ("write_delta", "OVERWRITE", "add"),
        ("execute_create_data_source_table_as_select_command", "CREATE", "add"),
        ("execute_save_into_data_source_command", "OVERWRITE", "add"),
        ("execute_insert_into_hive_table", "OVERWRITE", "add"),
        ("execute_insert_into_hadoop_fs_relation_command", "OVERWRITE", "replace"),
        ("atomic_create_table_as_select", "CREATE", "replace"),
    ],
)
def test_sparks_word_goes_by_its_command(lineage, command, word, verb):
    events = log("openlineage_iceberg_merge.jsonl").replace("replace_data", command).replace("OVERWRITE", word)
    assert lineage(events).changes[1] == f"{verb} s3://lake/gold/orders"


@pytest.mark.parametrize(("server", "verb"), [("postgres://db:5432", "replace"), ("snowflake://org", "add")])
def test_only_over_jdbc_does_sparks_overwrite_go_by_the_mode_of_save(lineage, server, verb):
    events = [json.loads(line) for line in log("openlineage_iceberg_merge.jsonl").splitlines()]
    for event in events:
        event["job"]["name"] = "load.execute_save_into_data_source_command.orders"
        event["outputs"] = [output | {"namespace": server, "name": "shop.gold.orders"} for output in event["outputs"]]
    assert lineage("\n".join(map(json.dumps, events))).changes[1] == f"{verb} shop.gold.orders"


def test_redshifts_own_work_invents_no_table(lineage):
    found = lineage(log("redshift_copy_analyze.jsonl"))
    assert (found.tables, found.counts["internal"]) == ({"s3://b/o -> dev.public.orders"}, 2)
    found = lineage(
        redshift(
            "CREATE TABLE public.mv_tbl__daily__0_tmp BACKUP YES AS (select a from s)",
            "drop table public.mv_tbl__daily__0",
            "select a from mv_tbl__daily__0",
        )
    )
    assert (found.changes, found.tables) == (["add dev.public.daily"], {"dev.public.s -> dev.public.daily"})
    assert "100 dev.public.daily" in found.reads


def test_athena_keeps_prepared_statements_in_the_workgroup(lineage):
    assert lineage(log("athena_prepared.json")).tables == {"awsdatacatalog.db.s -> awsdatacatalog.db.t"}


def test_a_text_that_clickhouse_cut_is_read_by_its_tables(lineage):
    text = "select a from db.t where b in (1, 2... (truncated 512 characters)"
    row = {"type": "QueryFinish", "query": text, "event_time": "2026-05-01 10:00:00", "query_kind": "Select"}
    found = lineage(lines([row | {"user": "bi", "tables": ["db.t"]}]))
    assert (found.reads, found.counts) == ({"bi db.t"}, {"truncated": 1})


def test_a_dataform_action_is_a_job(records):
    labels = {Labeller().read(each.text, each.tag, "bigquery")[0] for each in records(log("bigquery_dataform.jsonl"))}
    [identity] = (identify((), "dataform@example.com", None, None, each, "mart.baskets") for each in labels)
    assert identity == ("dataform:action/shop.mart.baskets", "tag", "dataform", True)


@pytest.mark.parametrize(
    ("dialect", "asset", "is_own"),
    [
        ("snowflake", "snowflake.account_usage.tables", True),
        ("databricks", "system.access.audit", True),
        ("trino", "system.runtime.queries", True),
        ("clickhouse", "system.parts", True),
        ("mysql", "performance_schema.threads", True),
        ("tsql", "shop.sys.tables", True),
        ("postgres", "system.jobs", False),
        ("snowflake", "prod.snowflake.costs", False),
    ],
)
def test_an_engines_own_tables_are_its_catalog(dialect, asset, is_own):
    result = Result(Statement(()), frozenset([Read(asset)]), used=True)
    assert status_of(result, dialect) == (("set_aside", "system_catalog") if is_own else ("used", None))


def test_bigquerys_meta_tables_are_its_catalog(lineage):
    [read] = lineage(log("bigquery_meta_tables.jsonl")).reads
    result = Result(Statement(()), frozenset([Read(read.split()[1])]), used=True)
    assert status_of(result, "bigquery") == ("set_aside", "system_catalog")


@pytest.mark.thorough
def test_copies_and_parts_meet_across_files_and_nights(mine, spark, tmp_path):
    logs, store = tmp_path / "logs", tmp_path / "store"
    logs.mkdir()
    for number, line in enumerate(log("snowflake_multi_statement.jsonl").splitlines()):
        (logs / f"snowflake_{number}.jsonl").write_text(line + "\n")
    script, job = map(json.loads, log("bigquery_script_variable.jsonl").splitlines())
    script["query"] = '/* {"app": "dbt", "node_id": "model.shop.t"} */ ' + script["query"]
    (logs / "script.jsonl").write_text(lines([script]))
    (logs / "job.jsonl").write_text(lines([job]))
    (logs / "trino.jsonl").write_text(log("trino_view_reader.jsonl"))
    (logs / "night1.jsonl").write_text(log("databricks_night1_no_lineage_yet.jsonl"))
    row = {"QUERY_TEXT": "create or replace table x as select a from v", "QUERY_TAG": '{"node_id": "model.shop.x"}'}
    view, base = ([{"objectDomain": kind, "objectName": f"D.M.{kind[0]}"}] for kind in ("VIEW", "TABLE"))
    row |= {"DIRECT_OBJECTS_ACCESSED": view, "BASE_OBJECTS_ACCESSED": None, "SESSION_ID": "2"}
    days = [row, row | {"BASE_OBJECTS_ACCESSED": base}, row | {"QUERY_TEXT": row["QUERY_TEXT"] + " where b"}]
    days = [each | {"START_TIME": f"2026-05-0{n} 10:00:00"} for n, each in enumerate(days, 1)]
    (logs / "access.jsonl").write_text(snowflake(*days))
    mine(store, logs)
    (logs / "night2.jsonl").write_text(log("databricks_night2_with_lineage.jsonl"))
    mine(store, logs)

    def rows(table, *columns, where="true"):
        return set(
            map(tuple, spark.read.format("delta").load(str(store / table)).where(where).select(*columns).collect())
        )

    edges = rows("edges", "source", "target", where="valid_to is null")
    assert {("prod.raw.v2", "prod.mart.live"), ("main.gold.s", "main.gold.t"), ("p.r.s", "p.m.t")} <= edges
    assert edges.isdisjoint({("prod.raw.v1", "prod.mart.live"), ("default.s", "default.t")})
    assert {("model.shop.t", "p.r.s"), ("analyst", "lake.mart.customers")} <= rows("reads", "consumer", "asset")
    assert rows("coverage", "reason", "statements", where="reason = 'repeated'") == {("repeated", 1)}
    assert rows("job_changes", "statement_id", where="target = 'd.m.x' and kind = 'statement'") == {("2",)}
