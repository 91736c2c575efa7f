{% snapshot customer_history %}
{{ config(schema='history', unique_key='id', strategy='timestamp', updated_at='updated_at') }}
select
    id,
    country,
    tier,
    phone,
    updated_at
from {{ source('app', 'customers') }}
{% endsnapshot %}
