with spending as (
    select
        customer_id,
        min(order_date) as first_order,
        count(*) as order_count,
        sum(amount) as lifetime_value
    from {{ ref('orders') }}
    group by customer_id
)

select
    c.customer_id,
    c.email,
    r.region,
    s.first_order,
    s.lifetime_value,
    case when s.order_count > 6 then 'loyal' else 'new' end as segment,
    '{{ run_started_at }}'::timestamptz as built_at,
    c.tier
from {{ ref('stg_customers') }} as c
left join spending as s on s.customer_id = c.customer_id
left join {{ ref('countries') }} as r on r.code = c.country_code
