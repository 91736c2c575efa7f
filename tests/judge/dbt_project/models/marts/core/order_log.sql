{{ config(materialized='incremental', on_schema_change='sync_all_columns') }}
select
    order_id,
    status as first_status,
    total_cents as first_cents,
    order_date
from {{ ref('stg_orders') }}
{{ since_last_run('order_date') }}
