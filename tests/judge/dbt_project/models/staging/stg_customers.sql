with source as (
    select * from {{ source('app', 'customers') }}
),

renamed as (
    select
        id as customer_id,
        lower(email) as email,
        upper(country) as country_code,
        phone as phone_number,
        tier
    from source
)

select * from renamed
