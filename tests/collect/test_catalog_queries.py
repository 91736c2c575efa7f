"""The queries of the engines that cannot run here give files that mining reads. They run on stand-ins."""

import re
from datetime import datetime, timedelta, timezone
from pathlib import Path

import duckdb
import pytest
import servers
import sqlglot
from cloud_warehouses import Account
from commands import command

from lineage_miner.collect.catalog import query
from lineage_miner.collect.folder import Folder
from lineage_miner.collect.warehouse import RefusedError, Warehouse, catalog_written
from lineage_miner.config import Source
from lineage_miner.core.dialects import DIALECTS
from lineage_miner.core.model import Gap
from lineage_miner.mining.ingest.definitions import exports_at
from lineage_miner.parse.ir import Attach, Create, Define
from lineage_miner.parse.sql.analysis import analyse
from lineage_miner.sources.archives import contents, stream_of
from lineage_miner.sources.detect import log_layout, results_in
from lineage_miner.sources.records import Record

EXPORTS = Path(__file__).parents[2] / "conf" / "exports"
HOUR = timedelta(hours=1)


def warehouse_of(account):
    def run(text):
        try:
            return account.run(text).to_pylist()
        except duckdb.CatalogException as error:
            raise RefusedError(str(error).partition("\n")[0]) from None

    return Warehouse(run)


class Listing:
    """What mining reads of the one export in a folder."""

    def __init__(self, folder):
        [export] = exports_at(Source(str(folder)))
        self.row, dialect = export.row, DIALECTS[export.row.dialect]
        self.relations = {each.name: each for each in export.objects if each.kind not in ("definition", "dependency")}
        self.kinds = {name: each.kind for name, each in self.relations.items()}
        self.blocked = {(each.name, *each.columns, each.dependent) for each in export.objects if each.dependent}
        shapes = [export.shapes[each.shape_id] for each in export.objects if each.shape_id]
        effects = [effect for shape in shapes for effect in analyse(shape, dialect)]
        self.gaps = [each for each in effects if isinstance(each, Gap)]
        self.queries = {each.target.parts[-1] for each in effects if isinstance(each, Create) and each.query}
        self.routines = sorted(each.name.parts[-1] for each in effects if isinstance(each, Define))
        self.attached = sorted((each.target.parts[-1], each.kind) for each in effects if isinstance(each, Attach))
        assert "hunter2" not in str(shapes)


def listed(account, folder, *also_missing):
    rows = warehouse_of(account).catalog(f"{account.engine}_catalog")
    with catalog_written(Folder(folder), account.engine, "server", "", rows) as refused:
        refused += also_missing
    return Listing(folder)


def test_snowflake_is_listed_as_it_stood_three_hours_ago(tmp_path):
    found = listed(Account("snowflake"), tmp_path)
    age = datetime.now(timezone.utc) - datetime.fromtimestamp(found.row.exported_at / 1e6, timezone.utc)
    assert (round(age / HOUR), found.row.catalog, found.row.missing) == (3, "prod", [])
    assert found.kinds == {
        **dict.fromkeys(("orders", "customers", "regions", "rates", "daily", "files", "just_dropped"), "table"),
        "paid": "view",
        "secret": "view",
        "new_orders": "stream",
    }
    orders = found.relations["orders"]
    assert (orders.columns, orders.nullable) == (["id", "buyer", "note"], [False, True, True])
    assert found.relations["files"].location == "s3://lake/in"
    assert (found.queries, found.gaps) == ({"paid", "daily", "new_orders"}, [])
    assert found.routines == ["clean", "hide", "load", "mine", "nightly", "rate", "rate"]
    assert found.attached == [("customers", "key"), ("orders", "foreign_key"), *[("orders", "policy")] * 2]
    assert found.blocked == {("customers", "view prod.s.secret"), ("rates", "share partners")}


def test_bigquery_is_listed_by_dataset(tmp_path):
    found = listed(Account("bigquery"), tmp_path)
    assert (found.row.catalog, found.row.schemas, found.row.missing) == ("shop", ["s"], [])
    assert [found.kinds[name] for name in ("copy", "paid", "daily")] == ["table", "view", "materialized_view"]
    assert (found.relations["files"].columns, found.relations["files"].location) == (["id"], "gs://lake/in")
    assert (found.queries >= {"paid", "daily"}, "copy" in found.queries, found.gaps) == (True, False, [])
    assert (found.routines, found.attached) == (["load"], [("customers", "key")])
    assert found.blocked == {("orders", "day", "partitioning of orders")}


def test_databricks_is_listed_with_its_filters_and_shares(tmp_path):
    found = listed(Account("databricks"), tmp_path)
    assert (found.row.catalog, found.row.schemas, found.row.missing) == ("main", [], [])
    assert found.kinds == {
        "orders": "table",
        "customers": "table",
        "regions": "table",
        "paid": "view",
        "secret": "view",
    }
    assert found.relations["orders"].types == ["bigint", "decimal(10,0)"]
    assert (found.queries, found.gaps) == ({"paid"}, [])
    assert found.routines == ["clean", "hidden", "load", "mine", "recent"]
    assert found.attached == [
        ("customers", "key"),
        ("customers", "policy"),
        ("orders", "foreign_key"),
        ("orders", "policy"),
    ]
    assert found.blocked == {("orders", "buyer", "partitioning of orders"), ("customers", "share partners")}


@pytest.mark.parametrize(
    ("engine", "change", "missing"),
    [
        ("snowflake", "update dynamic_tables set text = null", ["the queries of the dynamic tables in PROD"]),
        ("snowflake", "update tables set is_hybrid = 'YES'", ["the keys of the hybrid tables in PROD"]),
        ("snowflake", "drop table imported_keys", ["the keys"]),
        ("snowflake", "drop table masking_policies", ["the policies"]),
        ("snowflake", "drop table tasks; drop table primary_keys", ["the keys", "the tasks"]),
        ("databricks", "drop table row_filters", ["the row filters and column masks"]),
        ("databricks", "drop table key_column_usage; drop table table_share_usage", ["the keys", "the shares"]),
        ("databricks", "update catalog_privileges set grantee = 'others'", ["part of the catalog main"]),
    ],
)
def test_what_the_login_cannot_see_makes_the_export_partial(tmp_path, engine, change, missing):
    account = Account(engine)
    account.database.execute(change)
    found = listed(account, tmp_path)
    assert [said.partition(":")[0] for said in found.row.missing if "`database` row" not in said] == missing
    assert "paid" in found.queries


def test_a_refused_history_makes_the_export_partial(tmp_path):
    account = Account("databricks")
    account.database.execute("drop table table_lineage")
    refused = warehouse_of(account).write_history(Folder(tmp_path), "s", "databricks_lineage", HOUR, HOUR, "lineage")
    assert [said.partition(":")[0] for said in listed(account, tmp_path, *refused).row.missing] == [
        "the lineage of queries"
    ]


def test_a_table_that_is_just_being_made_is_left_out(tmp_path):
    account = Account("bigquery")
    account.database.execute("delete from tables where table_name = 'copy'")
    assert "copy" not in listed(account, tmp_path).kinds


def records_in(folder):
    source = Source(str(folder))
    for file in sorted(folder.iterdir()):
        for member in contents(file.name, stream_of([file.read_bytes()])):
            layout, lines = log_layout(member, source)
            yield from (each for each in results_in(member, layout, source, lines=lines) if isinstance(each, Record))


@pytest.mark.parametrize(
    ("engine", "kind", "target", "hours_ago", "tag"),
    [
        ("snowflake", "history", "rates", 102, ""),
        ("bigquery", "history", "customers", 50, "nightly"),
        ("databricks", "history", "regions", 54, "etl"),
        ("databricks", "lineage", "customers", 53, "job"),
    ],
)
def test_a_history_has_long_statements_with_their_lineage_and_none_of_ours(
    tmp_path, engine, kind, target, hours_ago, tag
):
    folder = Folder(tmp_path, since=datetime.now(timezone.utc) - (29 if kind == "history" else 53) * HOUR)
    warehouse_of(Account(engine)).write_history(folder, engine, f"{engine}_{kind}", 3 * HOUR, 2 * HOUR, kind)
    record, *scripts = records_in(tmp_path)
    assert [script.text for script in scripts] == ["BEGIN END; call s.load()"] * (engine == "bigquery")
    [flow] = record.stated.flows
    assert (record.dialect, record.gap, flow.target.parts[-1]) == (engine, None, target)
    assert round((datetime.now(timezone.utc).timestamp() - record.at / 1e6) / 3600) == hours_ago
    assert tag in (record.tag or "")
    assert not folder.collected.missing


@pytest.mark.parametrize(("engine", "refused"), [("snowflake", "access_history"), ("databricks", "column_lineage")])
def test_a_history_is_collected_where_its_lineage_is_refused(tmp_path, engine, refused):
    account, folder = Account(engine), Folder(tmp_path)
    account.database.execute(f"drop table {refused}")
    warehouse_of(account).write_history(folder, engine, f"{engine}_history", 3 * HOUR, HOUR)
    assert [record.text[:6] for record in records_in(tmp_path)] == ["insert"]
    assert [missing.what[:11] for missing in folder.collected.missing] == ["the lineage"]
    assert sum(refused in text for text in account.asked) == 2


@pytest.mark.parametrize(
    ("name", "script"),
    [
        ("snowflake_history", "snowflake_query_history"),
        ("bigquery_history", "bigquery_jobs"),
        ("databricks_history", "databricks_query_history"),
        ("databricks_lineage", "databricks_lineage"),
    ],
)
def test_the_scripts_that_unload_a_history_have_the_columns_that_collect_fetches(name, script):
    def columns(text):
        trees = sqlglot.parse(text, name.partition("_")[0], error_level=sqlglot.ErrorLevel.IGNORE)
        selects = (select for tree in trees if tree for select in tree.find_all(sqlglot.exp.Select))
        return set(max((select.named_selects for select in selects), key=len))

    assert columns(query(name)) == columns((EXPORTS / f"{script}.sql").read_text())


@pytest.mark.parametrize("engine", ["athena", "clickhouse", "redshift", "sqlserver", "trino"])
def test_the_other_engines_have_a_query_to_run_by_hand(engine, tmp_path):
    tree = sqlglot.parse_one(
        command("collect", f"{engine}://", "--show-query").out, engine.replace("sqlserver", "tsql")
    )
    assert {"engine", "exported_at", "export_rows"} <= set(tree.named_selects)
    for union in tree.find_all(sqlglot.exp.Union):
        assert len(union.left.selects) == len(union.right.selects)
    assert "--show-query" in command("collect", f"{engine}://", "--output", tmp_path).err


@pytest.mark.parametrize("engine", ["trino", "athena"])
def test_trino_and_athena_list_a_catalog(engine, tmp_path):
    database = duckdb.connect()
    database.execute("""
        create macro to_iso8601(moment) as strftime(moment, '%Y-%m-%dT%H:%M:%SZ');
        create table schemata as select 'memory' catalog_name, unnest(['s', 'information_schema']) schema_name;
        create table tables as select 'memory' table_catalog, 's' table_schema, *
            from (values ('orders', 'BASE TABLE'), ('paid', 'VIEW'), ('daily', 'BASE TABLE')) t (table_name,
            table_type);
        create table views as select 's' table_schema, 'paid' table_name, 'SELECT id FROM orders' view_definition;
        create table materialized_views as select 'memory' catalog_name, 's' schema_name, 'daily' as name,
            'SELECT id FROM orders' definition;
        create table table_comments as select 'memory' catalog_name, 's' schema_name, 'orders' table_name, 'All'
            as comment;
        create table columns as select *, 'id' column_name, 1 ordinal_position, 'bigint' data_type, 'YES' is_nullable,
            null::text as comment from tables""")
    text = re.sub(r"information_schema\.|system\.metadata\.", "", query(f"{engine}_catalog"))
    database.sql(sqlglot.transpile(text, engine, "duckdb")[0]).write_csv(str(tmp_path / "export.csv"))
    found = Listing(tmp_path)
    assert (found.row.schemas, found.row.missing, found.gaps) == (["s"], [], [])
    assert found.queries == ({"paid", "daily"} if engine == "trino" else {"paid"})


def test_redshift_lists_a_database(tmp_path):
    with servers.postgres() as server:
        server.script("""
            create schema s; create schema catalog_history; set search_path = catalog_history;
            create view pg_proc_info as select * from pg_proc;
            create table svv_external_tables as select current_database() redshift_database_name, 'lake' schemaname,
                'files' tablename, 's3://lake/in' as location;
            create table svv_external_columns as select *, 'id' columnname, 1 columnnum, 'int' external_type
                from svv_external_tables;
            create function pg_get_late_binding_view_cols() returns setof record language plpgsql as 'begin end';
            create table s.customers (id int primary key); create table s.orders (id int,
                buyer int references s.customers);
            create table s.mv_tbl__daily__0 (id int); create view s.paid as select id from s.orders;
            create procedure s.load(a int, b text) language plpgsql as 'begin insert into s.customers select a; end';
            create procedure s.load() language plpgsql as 'begin end';
            create function s.twice(int) returns int language sql as 'select $1 * 2'""")
        script = f"set search_path = catalog_history; {query('redshift_catalog')}"
        (tmp_path / "export.csv").write_text(server.client("psql", "postgres", "-Xq", "--csv", sql=script))
    found = Listing(tmp_path)
    assert found.kinds == {"customers": "table", "orders": "table", "files": "table", "paid": "view"}
    assert (found.row.missing, found.gaps, found.queries) == ([], [], {"paid"})
    assert found.routines == ["load", "load", "twice"]
    assert found.attached == [("customers", "key"), ("orders", "foreign_key")]
