select
    order_date as day,
    count(*) as orders,
    max(amount) as largest_order,
    cast(avg(amount) as numeric(8, 2)) as average_order,
    sum(amount) as revenue
from {{ ref('orders') }}
where status = '{{ var("settled_status") }}'
group by 1
