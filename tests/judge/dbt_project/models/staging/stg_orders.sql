with source as (
    select * from {{ source('app', 'orders') }}
),

renamed as (
    select
        id as order_id,
        customer_id,
        status,
        channel,
        coupon as coupon_code,
        total_cents,
        placed_at::date as order_date
    from source
    where not is_test {{ recent_unless_prod('placed_at') }}
)

select * from renamed
