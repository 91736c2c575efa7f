"""The database under `dbt_project/`, each day's new rows, and who reads the marts."""

import random
from datetime import date, timedelta

SET_UP = """
create schema raw;
create table raw.customers (id int primary key, email text, country text, phone text, tier text, updated_at timestamp);
create table raw.orders (
    id int primary key, customer_id int, status text, channel text, coupon text, total_cents int, is_test boolean,
    placed_at timestamp
);
create table raw.payments (id int primary key, order_id int, method text, cents int, fee_cents int);
create table raw.events (id int primary key, customer_id int, kind text, url text, happened_at timestamp);
create table raw.targets (month date, goal numeric, note text);
insert into raw.targets values ('2026-03-01', 1000, 'spring');
insert into raw.customers
select n, 'User' || n || '@example.com', (array['de', 'fr', 'us'])[n % 3 + 1], '555-' || n, 'basic', '2026-02-01'
from generate_series(1, 12) n;
"""
READERS = {
    "finance": [
        "select day, revenue, average_order from analytics_finance.daily_revenue",
        "select day, orders, goal, note from analytics_finance.daily_revenue"
        " join raw.targets on month = date_trunc('month', day)",
    ],
    "support": ["select * from analytics_finance.refunds"],
    "marketing": [
        "select customer_id, email, segment from analytics.european_customers",
        "with all_of as (select * from analytics.customers) select region, sum(lifetime_value) from all_of group by 1",
    ],
    "product": [
        "select section, count(*), count(distinct customer_id) from analytics.page_views group by 1",
        "select order_id, is_big, card_amount from analytics.orders",
        "select order_id, first_status from analytics.order_log",
    ],
    "compliance": ["select id, tier, dbt_valid_from, dbt_valid_to from analytics_history.customer_history"],
}


def rows_of_day(number):
    """What the application writes on one day. Some events are a day late."""
    chance, day = random.Random(number), date(2026, 3, 1) + timedelta(number)
    statements = [
        f"update raw.customers set tier = 'gold', phone = '556', updated_at = '{day}' where id = {number + 1}"
    ]
    for n in range(number * 100, number * 100 + 24):
        status = ("paid", "paid", "paid", "pending", "returned", "cancelled")[n % 6]
        buyer, cents = chance.randint(1, 11), chance.randint(500, 9000)
        late = day - timedelta(n % 4 == 0)
        statements += [
            f"insert into raw.orders values ({n}, {buyer}, '{status}', 'web', 'C{n}', {cents}, {n % 11 == 0}, '{day}')",
            f"insert into raw.events values ({n}, {buyer}, '{('view', 'view', 'click')[n % 3]}', "
            f"'/{chance.choice(['shoes', 'hats'])}/{n}', '{late} 00:{n % 100:02}')",
        ]
        method = chance.choice(["card", "voucher", "cash"])
        statements += [f"insert into raw.payments values ({n}, {n}, '{method}', {cents}, 31)"] * (n % 7 > 0)
    return ";\n".join(statements) + ";"
