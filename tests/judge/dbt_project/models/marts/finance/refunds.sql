select
    o.order_id,
    o.order_date,
    p.method,
    p.amount as refunded
from {{ ref('stg_orders') }} o
join {{ ref('stg_payments') }} p using (order_id)
where o.status in ('returned', 'cancelled')
