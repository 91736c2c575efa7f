{{ config(materialized='incremental', unique_key='event_id') }}
select
    id as event_id,
    customer_id,
    split_part(url, '/', 2) as section,
    length(url) as url_length,
    happened_at
from {{ source('app', 'events') }}
where kind = 'view'
{% if is_incremental() %}
    -- Events come late.
    and happened_at > (select max(happened_at) - interval '2 days' from {{ this }})
{% endif %}
