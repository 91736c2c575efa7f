# What an imaginary online tea shop runs on Snowflake. {day} and {n} change from run to run.
tables:
  RAW.ORDERS: [ID, CUSTOMER_ID, PLACED_AT, STATUS, CURRENCY, AMOUNT, COUPON]
  RAW.ORDER_LINES: [ORDER_ID, SKU, QUANTITY, UNIT_PRICE]
  RAW.CUSTOMERS: [ID, NAME, EMAIL, COUNTRY, SIGNED_UP_AT, MARKETING_OPT_IN]
  RAW.PRODUCTS: [SKU, TITLE, CATEGORY, COST]
  RAW.FX_RATES: [DAY, CURRENCY, TO_EUR]
  GOLD.PRODUCT_MARGINS: [DAY, CATEGORY, UNITS, MARGIN]
  GOLD.CUSTOMER_VALUE: [CUSTOMER_ID, EMAIL_HASH, LIFETIME_EUR, LAST_ORDER_AT]

workloads:
  - account: LOADER
    hours: [1]
    statements:
      - COPY INTO raw.orders FROM @raw.shop_exports/orders/{day}/ FILE_FORMAT = (TYPE = CSV)
      - COPY INTO raw.order_lines FROM @raw.shop_exports/order_lines/{day}/ FILE_FORMAT = (TYPE = CSV)
      - COPY INTO raw.customers FROM @raw.shop_exports/customers/{day}/ FILE_FORMAT = (TYPE = CSV)

  - account: DBT
    hours: [2]
    dbt_model: orders
    statements:
      - |
        create or replace transient table prod.silver.orders__dbt_tmp as (
          select o.id as order_id, o.customer_id, o.placed_at, round(o.amount * r.to_eur, 2) as amount_eur
          from prod.raw.orders o
          join prod.raw.fx_rates r on r.currency = upper(o.currency) and r.day = o.placed_at::date
          where o.status <> 'cancelled'
        )
      - drop table if exists prod.silver.orders
      - alter table prod.silver.orders__dbt_tmp rename to prod.silver.orders

  - account: DBT
    hours: [2]
    dbt_model: customers
    statements:
      - |
        create or replace table prod.silver.customers as (
          select * exclude (name) replace (lower(trim(email)) as email) from prod.raw.customers
          qualify row_number() over (partition by id order by signed_up_at desc) = 1
        )

  - account: DBT
    hours: [3]
    dbt_model: revenue_by_country
    statements:
      - |
        create or replace table prod.gold.revenue_by_country as (
          select c.country, date_trunc('month', o.placed_at) as month, sum(o.amount_eur) as revenue, count(*) as orders
          from prod.silver.orders o join prod.silver.customers c on c.id = o.customer_id
          group by 1, 2
        )

  - account: DBT
    hours: [3]
    dbt_model: top_markets
    statements:
      - |
        create or replace view prod.gold.top_markets as (
          select country, sum(revenue) as revenue from prod.gold.revenue_by_country group by 1 order by 2 desc limit 10
        )

  - account: AIRFLOW
    hours: [4]
    statements:
      - use schema silver
      - |
        create temporary table spend as
        select customer_id, sum(amount_eur) as total, max(placed_at) as latest from orders group by customer_id
      - |
        merge into gold.customer_value v
        using (select s.*, c.email from spend s join customers c on c.id = s.customer_id) n
        on v.customer_id = n.customer_id
        when matched then update set lifetime_eur = n.total, last_order_at = n.latest
        when not matched then insert values (n.customer_id, sha2(n.email), n.total, n.latest)
      - begin
      - delete from gold.product_margins where day = '{day}'
      - |
        insert into gold.product_margins
        select '{day}', p.category, sum(l.quantity), sum(l.quantity * (l.unit_price - p.cost))
        from raw.order_lines l join raw.products p using (sku) group by 2
      - commit

  - account: MARKETING_SYNC
    hours: [6]
    statements:
      - |
        copy into 's3://example-newsletter/audience/' from (
          select email, country from silver.customers where marketing_opt_in
        ) credentials = (aws_key_id = 'EXAMPLE-KEY' aws_secret_key = 'EXAMPLE-SECRET')

  - account: METABASE
    hours: [8, 9, 10, 11, 12, 13, 14, 15, 16, 17]
    statements:
      - select country, revenue from gold.top_markets
      - select category, sum(margin) from gold.product_margins where day > dateadd(day, -{n}, current_date) group by 1

  - account: FINANCE_SVC
    hours: [7]
    statements:
      - select month, country, revenue from gold.revenue_by_country where month <= '{day}'
      - select currency, sum(amount) from raw.orders where status = 'refunded' group by 1

  - account: SUPPORT_APP
    hours: [9, 10, 11, 13, 14, 15, 16]
    statements:
      - select name, email from raw.customers where id = {n}
      - select id, status, amount from raw.orders where customer_id = {n} order by placed_at desc limit 20

  - account: ANALYST
    hours: [11]
    weekdays: [1, 3]
    statements:
      - select coupon, count(*), avg(amount) from raw.orders where id > {n} group by 1
      - fails: create table sandbox.coupons as select coupon, discount from raw.orders
      - begin
      - update raw.products p set cost = l.unit_price from raw.order_lines l where l.sku = p.sku
      - rollback
      - select * from identifier($table_to_check) limit {n}
