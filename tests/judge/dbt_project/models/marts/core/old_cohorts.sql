select
    date_trunc('month', order_date) as cohort,
    count(*) as orders
from {{ ref('stg_orders') }}
group by 1
