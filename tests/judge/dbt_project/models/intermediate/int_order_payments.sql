select
    order_id,
    {% for method in var('payment_methods') -%}
    sum(case when method = '{{ method }}' then amount else 0 end) as {{ method }}_amount,
    {% endfor -%}
    count(*) as payments,
    sum(amount) as amount
from {{ ref('stg_payments') }}
group by 1
