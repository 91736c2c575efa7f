-- One row for each order.
with orders as (
    select * from {{ ref('stg_orders') }}
),

paid as (
    select * from {{ ref('int_order_payments') }}
),

final as (
    select
        orders.order_id,
        orders.customer_id,
        orders.order_date,
        orders.status,
        orders.total_cents > {{ var('big_order_cents') }} as is_big,
        orders.total_cents / 1000 as size_class,
        paid.card_amount,
        coalesce(paid.amount, 0) as amount
    from orders
    left join paid on paid.order_id = orders.order_id
)

select * from final
