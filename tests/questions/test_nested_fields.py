"""Two fields of one struct are told apart in reads, `impact` and `sensitive`."""

import pytest
from star_cases import lineage_of

from lineage_miner import explain

pytestmark = pytest.mark.filterwarnings("ignore:It may affect more", "ignore:The values may reach more")
WHOLE = None
READS = [
    ("spark", "select s.zip, t.s.geo.lat from t where s is not null", {"s": ["geo.lat", "zip"]}),
    ("spark", "select 1 from t where s is not null", {"s": WHOLE}),
    ("spark", "select i.sku from t lateral view explode(items) e as i", {"items": ["sku"]}),
    ("spark", "select i.sku from (select explode(items) as i from t)", {"items": ["sku"]}),
    ("spark", "select sku from t lateral view inline(items) e", {"items": ["sku"]}),
    ("spark", "select p from t lateral view inline(items) e as p, q", {"items": WHOLE}),
    ("spark", "select items[0].sku, size(items), items.price from t", {"items": ["price", "sku"]}),
    ("spark", "select s['geo'].lat from t", {"s": WHOLE}),
    ("spark", "select country from (select s.* from t)", {"s": ["country"]}),
    ("spark", "with q as (select s as a, s.zip from t) select a.country from q", {"s": ["country", "zip"]}),
    ("spark", "select w.a.zip from (select struct(s as a) as w from t)", {"s": ["zip"]}),
    ("spark", "select first(s).zip, to_json(items) from t", {"s": ["zip"], "items": WHOLE}),
    ("spark", "select max(s).zip from t", {"s": WHOLE}),
    ("spark", "select cast(s as struct<p:int, q:int>).p from t", {"s": WHOLE}),
    ("spark", "select s.zip from t group by s", {"s": WHOLE}),
    ("spark", "select a.zip from (select distinct s as a from t)", {"s": WHOLE}),
    ("spark", "select s.zip from (select s from t union all select s from t)", {"s": WHOLE}),
    ("spark", "select coalesce(s, items[0]).zip from t", {"s": WHOLE, "items": WHOLE}),
    ("spark", "select transform(items, x -> x.sku), items.price from t", {"items": WHOLE}),
    ("databricks", "select s:a[*].b, items:['k'].c from t", {"s": ["a.b"], "items": WHOLE}),
    ("bigquery", "select sku, s.zip from t, unnest(items)", {"s": ["zip"], "items": ["sku"]}),
    ("bigquery", "select i.sku from t, t.items i", {"items": ["sku"]}),
    ("bigquery", "select (select sum(i.price) from unnest(items) i) from t", {"items": ["price"]}),
    ("bigquery", "select array(select as struct s)[offset(0)].s.zip from t", {"s": WHOLE}),
    ("trino", "select i.sku from t cross join unnest(items) as i", {"items": ["sku"]}),
    ("trino", "select p.x from t cross join unnest(items) as i (p, q)", {"items": WHOLE}),
    ("postgres", "select (s).zip, (items[1]).sku from t", {"s": ["zip"], "items": ["sku"]}),
    ("postgres", "select (s).zip from t where s is null", {"s": WHOLE}),
    ("postgres", "select s ->> 'zip' from t", {"s": WHOLE}),
    ("snowflake", "select s:a.b[0].C::string from t", {"s": ["a.b.c"]}),
    ("snowflake", "select f.value:sku from t, lateral flatten(items:list) f", {"items": ["list"]}),
    ("clickhouse", "select s.1 from t", {"s": WHOLE}),
]


@pytest.mark.parametrize(("dialect", "sql", "expected"), READS)
def test_the_fields_that_a_query_needs(dialect, sql, expected):
    found = explain(sql, dialect, schema="x", tables={"x.t": ["id", "s", "items"]})
    assert {read["column"]: read.get("fields") for read in found.reads if read["column"]} == expected


def test_a_recursion_into_ever_deeper_fields_ends():
    sql = "with recursive r as (select s from t union all select s:child from r) select s:name from r"
    assert not explain(sql, "snowflake", schema="x", tables={"x.t": ["s"]}).gaps


@pytest.fixture(scope="module")
def lineage(tmp_path_factory):
    tables = (
        "create table s.orders (id int, email string, items array<struct<sku:string, note:string>>,"
        " shipping struct<country:string, zip:string, geo:struct<lat:double, lon:double>>)",
        "create table s.renamed (address struct<land:string, postcode:string, place:struct<a:double, b:double>>)",
        "create table s.kept (id int, address struct<city:string, spare:int, note:string>)",
        "create view s.v as select id, shipping.country, items from s.orders",
    )
    jobs = {
        "copied": "create or replace table s.copied as select id, shipping as address from s.orders",
        "lats": "create or replace table s.lats as select address.geo.lat from s.copied",
        "zips": "create or replace table s.zips as select upper(address.zip) as zip from s.copied",
        "renamed": "insert into s.renamed select shipping from s.orders",
        "contacts": "create temp view w as select struct(email, shipping as dest) as who from s.orders;"
        " create or replace table s.contacts as"
        " select named_struct('mail', who.email, 'land', who.dest.country) as c from w",
        "kept": "update s.kept set address.note = id where address.city = 'x'",
    }
    boards = {
        "countries": "select shipping.country from s.orders where shipping is not null",
        "addresses": "select address.country from s.copied",
        "postcodes": "select address.postcode from s.renamed",
        "lands": "select c.land from s.contacts",
        "mails": "select c.mail from s.contacts",
        "skus": "select i.sku from s.v lateral view explode(items) e as i",
    }
    sessions = [*((f"model.p.{name}", *sql.split("; ")) for name, sql in jobs.items()), *boards.items()]
    return lineage_of(tmp_path_factory.mktemp("nested"), "spark", (None, *tables), *sessions)


def records(frame):
    return frame.astype(object).where(frame.notna(), None).to_dict("records")


def reached(frame):
    """The columns, and the consumers that are no jobs."""
    rows = [row for row in records(frame) if "model." not in (row["consumer"] or "") and row["consumer"] != "s.v"]
    return {
        row["consumer"] or f"{row['asset'][2:]}.{row['column']}" for row in rows if row["consumer"] or row["column"]
    }


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        # Fields that have other names in the target are all taken to be it.
        ("orders.shipping.zip", "copied.address zips.zip renamed.address postcodes"),
        ("orders.shipping.geo.lon", "copied.address renamed.address postcodes"),
        ("orders.shipping.geo", "copied.address lats.lat renamed.address postcodes"),
        ("orders.email", "contacts.c mails"),
        ("orders.items.sku", "v.items skus"),
        ("orders.items.note", "v.items"),
        ("copied.address.country", "addresses"),
    ],
)
def test_a_field_reaches_only_what_takes_it(lineage, name, expected):
    assert reached(lineage.impact(name)) == set(expected.split())
    assert reached(lineage.sensitive(name).query("depth > 0")) == set(expected.split())


@pytest.mark.parametrize(
    ("change", "verdict"),
    [
        ("copied drop column address.geo.lon", "harmless"),
        ("copied rename column address.geo.lon to x", "harmless"),
        ("copied rename column address.geo to x", "affects"),
        ("copied drop columns (address.geo.lon, address.zip)", "affects"),
        ("copied drop column address.geo.typo", "inconclusive"),
        ("renamed drop column address.land", "affects"),  # its writer gives a struct that has the field
        ("kept drop column address.spare", "harmless"),
        ("kept drop column address.note", "affects"),
    ],
)
def test_the_drop_or_rename_of_a_field(lineage, change, verdict):
    assert lineage.impact(f"alter table s.{change}").attrs["verdict"] == verdict


def test_a_copy_of_the_struct_loses_the_field_and_its_readers_break(lineage):
    effects = {
        (row["asset"], row["consumer"]): row["effect"]
        for row in records(lineage.impact("alter table s.orders drop column shipping.zip"))
    }
    assert (effects["s.copied", None], effects["s.zips", None], effects["s.renamed", None]) == (
        "values",
        "breaks",
        "breaks",
    )
    assert ("s.lats", None) not in effects


def test_an_array_is_named_with_or_without_its_element(lineage):
    assert "skus" in reached(lineage.impact("alter table s.orders drop column items.element.sku"))


def test_a_label_on_a_field_says_where_in_each_struct_the_values_are(lineage, tmp_path):
    (tmp_path / "d.yaml").write_text("assets: [{name: s.orders, columns: {shipping.country: pii}}]")
    places = records(lineage.sensitive(declared=[tmp_path / "d.yaml"]))
    assert {place["origin"] for place in places} == {"s.orders.shipping.country"}
    paths = {place["path"][-1] for place in places}
    assert {"s.copied.address.country", "s.contacts.c.land", "s.v.country", "lands", "addresses"} <= paths
    assert not paths & {"mails", "s.zips.zip"}


def test_the_consumers_of_a_field(lineage):
    rows = {row["consumer"]: row["fields"] for row in records(lineage.consumers("copied.address.zip"))}
    assert rows == {"model.p.zips": ["address.zip"]}
    assert [row["consumer"] for row in records(lineage.reads("copied.address.geo"))] == ["model.p.lats"]


def test_an_attribute_of_a_composite_type_is_followed_into_its_columns(tmp_path):
    readers = {"zips": "select (home).zip from t", "cities": "select (home).city, (earlier[1]).city from t"}
    made = lineage_of(
        tmp_path, "postgres", (None, "create table t (home address, earlier address[])"), *readers.items()
    )
    assert reached(made.impact("alter type address drop attribute zip")) == {"zips"}
    assert made.impact("alter type address rename attribute spare to x").attrs["verdict"] == "inconclusive"
