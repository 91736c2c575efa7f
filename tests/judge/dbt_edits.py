"""Edits of `dbt_project/`, as pull requests would make them. None says whether it breaks anything."""

import random
import re
from pathlib import Path
from typing import NamedTuple

PROJECT = Path(__file__).with_name("dbt_project")
_ITEM = re.compile(r"^ +(?P<value>[^\n]+?)(?: as (?P<alias>\w+))?,\n", re.M)
_LISTING = "stg_customers stg_orders stg_payments orders customers page_views order_log daily_revenue refunds".split()


class Edit(NamedTuple):
    name: str
    steps: tuple
    """Each a file, a text in it and what replaces that. With no text the file is made, or with neither deleted."""
    made_by: str = "compile"
    """Or `parse`; or `defer`, for a compile that takes what it does not select from production."""

    def apply(self, folder):
        for name, old, new in self.steps:
            file = next(folder.rglob(name), folder / name)
            if old is not None:
                assert old in file.read_text(), (self.name, old)
                file.write_text(file.read_text().replace(old, new))
            elif new is None:
                file.unlink()
            else:
                file.write_text(new)


def _text(name):
    return next(PROJECT.rglob(name)).read_text()


def _renamed(old, new, folder, *readers):
    moved = (f"{old}.sql", None, None), (f"models/{folder}/{new}.sql", None, _text(f"{old}.sql"))
    return (*moved, *((reader, f"ref('{old}')", f"ref('{new}')") for reader in readers))


def _configured(name, settings):
    return f"{name}.sql", None, f"{{{{ config({settings}) }}}}\n{_text(f'{name}.sql')}"


_RENAME = ("daily_revenue.sql", "as average_order", "as mean_order")
_LITERAL = ("refunds.sql", "'cancelled'", "'pending'")
_COMMENT = ("orders.sql", "-- One row for each order.", "{# Orders. #}\n/* Each once. */")
_WRITTEN = {
    "nothing": [],
    "a comment": [_COMMENT],
    "layout and letter case": [("refunds.sql", "select\n    o.order_id,\n   ", "SELECT o.order_id ,")],
    "a comment in a macro": [("money.sql", "    ({{ cents }}", "    {# Cents. #} ( {{cents}}")],
    "a comment in an incremental branch": [("page_views.sql", "-- Events come late.", "-- Some are late.")],
    "a description": [("schema.yml", "One row for each order.", "Orders.")],
    "a table's alias": [("customers.sql", " s.", " spent."), ("customers.sql", "as s on", "as spent on")],
    "a CTE's name": [("orders.sql", "final", "joined")],
    "a new model": [("models/marts/core/coupons.sql", None, "select coupon_code from {{ ref('stg_orders') }}")],
    "a new model that cannot be built": [("models/marts/core/bad.sql", None, "select tax from {{ ref('orders') }}")],
    "a new column": [("orders.sql", "orders.status,", "orders.status,\n        orders.channel,")],
    "a new column in two models": [
        ("stg_customers.sql", "        tier", "        updated_at,\n        tier"),
        ("customers.sql", "    c.email,", "    c.email,\n    c.updated_at,"),
    ],
    "a new column that a reader's bare name could mean": [("daily_revenue.sql", "as day,", "as day, 'x' as note,")],
    "a new column that a model's bare name could mean": [
        ("stg_payments.sql", "    method,", "    method,\n    'ok' as status,"),
        ("refunds.sql", "o.status", "status"),
    ],
    "a read column renamed": [_RENAME],
    "a column renamed under its readers": [("stg_orders.sql", "as order_date", "as placed_on")],
    "a column renamed with all its readers": [
        ("stg_payments.sql", "as amount", "as euros"),
        ("int_order_payments.sql", "then amount", "then euros"),
        ("int_order_payments.sql", "sum(amount)", "sum(euros)"),
        ("refunds.sql", "p.amount", "p.euros"),
    ],
    "a tested column dropped": [("stg_orders.sql", "        channel,\n", "")],
    "a tested column dropped with its test": [
        ("stg_orders.sql", "        channel,\n", ""),
        ("sources.yml", "      - name: channel\n        data_tests: [not_null]\n", ""),
    ],
    "a column dropped behind a star": [("customers.sql", "    c.email,\n", "")],
    "an unused column dropped behind a star": [("customers.sql", "    s.first_order,\n", "")],
    "columns reordered": [("orders.sql", "order_date,\n        orders.status,", "status,\n        orders.order_date,")],
    "a filter's literal": [_LITERAL],
    "a column's literal": [("customers.sql", "'loyal'", "'regular'")],
    "an unused column's literal": [("orders.sql", "/ 1000", "/ 500")],
    "a cast narrowed": [("daily_revenue.sql", "numeric(8, 2)", "numeric(8, 0)")],
    "a cast widened": [("daily_revenue.sql", "numeric(8, 2)", "numeric(12, 2)")],
    "an inner expression beside an unused one": [
        ("customers.sql", "sum(amount)", "max(amount)"),
        ("customers.sql", "    c.tier", "    upper(c.tier) as tier"),
    ],
    "an outer join made inner": [("orders.sql", "left join", "join")],
    "a macro": [("money.sql", "100.0", "1000.0")],
    "a variable in a filter": [("dbt_project.yml", "settled_status: paid", "settled_status: pending")],
    "a variable in a column": [("dbt_project.yml", "4000", "2000")],
    "a variable that adds a column": [("dbt_project.yml", "[card, voucher]", "[card, voucher, cash]")],
    "a variable that takes a column away": [("dbt_project.yml", "[card, voucher]", "[voucher]")],
    "a read model deleted": [("page_views.sql", None, None)],
    "an unread model deleted": [("old_cohorts.sql", None, None)],
    "a read model disabled": [("order_log.sql", "config(", "config(enabled=false, ")],
    "a read model renamed": _renamed("daily_revenue", "revenue", "marts/finance", "no_negative_revenue.sql"),
    "an inner model renamed": _renamed("stg_customers", "stg_buyers", "staging", "customers.sql"),
    "a read model given an alias": [_configured("refunds", "alias='paid_back'")],
    "a read model moved to another schema": [_configured("customers", "schema='crm'")],
    "a table made a view": [_configured("daily_revenue", "materialized='view'")],
    "a read table made ephemeral": [_configured("daily_revenue", "materialized='ephemeral'")],
    "an inner view made ephemeral": [_configured("stg_customers", "materialized='ephemeral'")],
    "an ephemeral model made a table": [_configured("int_order_payments", "materialized='table'")],
    "a table made incremental": [_configured("daily_revenue", "materialized='incremental'")],
    "an ephemeral model's expression": [("int_order_payments.sql", "sum(amount)", "sum(amount + fee)")],
    "an ephemeral model's unused expression": [("int_order_payments.sql", "count(*)", "count(distinct method)")],
    "an incremental branch": [("page_views.sql", "- interval '2 days'", "- interval '0 days'")],
    "an incremental branch in a macro": [("money.sql", "{{ column }} > (select", "{{ column }} >= (select")],
    "an incremental model's filter": [("page_views.sql", "'view'", "'click'")],
    "the values of an incremental model's key": [("page_views.sql", "id as event_id", "id + 1000 as event_id")],
    "an incremental model's key": [("page_views.sql", ", unique_key='event_id'", "")],
    "an incremental model's unused column dropped": [("page_views.sql", "    length(url) as url_length,\n", "")],
    "a synchronised model's unused column dropped": [("order_log.sql", "    total_cents as first_cents,\n", "")],
    "a branch for production": [("money.sql", "{% endif -%}", "{% else %} and total_cents > 2000 {% endif -%}")],
    "a seed's row": [("countries.csv", "FR,Europe", "FR,France")],
    "an unused seed's row": [("holidays.csv", "New Year", "New Year's Day")],
    "a snapshot's read column dropped": [("customer_history.sql", "    tier,\n", "")],
    "a snapshot's new column": [("customer_history.sql", "    tier,\n", "    tier,\n    email,\n")],
    "a source pointed elsewhere": [("sources.yml", "name: payments", "name: payments\n        identifier: events")],
}
_MADE_OTHERWISE = [
    Edit("nothing, deferred", (), "defer"),
    Edit("a comment, deferred", (_COMMENT,), "defer"),
    Edit("a read column renamed, deferred", (_RENAME,), "defer"),
    Edit("a filter's literal, deferred", (_LITERAL,), "defer"),
    Edit("a filter's literal, only parsed", (_LITERAL,), "parse"),
    Edit("a read model deleted, only parsed", (("page_views.sql", None, None),), "parse"),
]


def seeded(seed):
    """One column of one model, both drawn by chance, is dropped, renamed or computed differently."""
    chance = random.Random(seed)
    file, verb = f"{chance.choice(_LISTING)}.sql", chance.choice(["dropped", "renamed", "emptied"])
    item = chance.choice(list(_ITEM.finditer(_text(file))))
    value, name = item["value"], item["alias"] or item["value"].rpartition(".")[2]
    new = {
        "dropped": "",
        "renamed": f"    {value} as {name}_2,\n",
        "emptied": f"    nullif({value}, {value}) as {name},\n",
    }[verb]
    return Edit(f"seed {seed}, {name} of {file} {verb}", ((file, f"\n{item[0]}", f"\n{new}"),))


def edits(seeds):
    return [*(Edit(name, tuple(steps)) for name, steps in _WRITTEN.items()), *_MADE_OTHERWISE, *map(seeded, seeds)]
