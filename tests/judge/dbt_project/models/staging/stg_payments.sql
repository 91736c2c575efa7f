select
    id as payment_id,
    order_id,
    method,
    {{ to_euros('fee_cents') }} as fee,
    {{ to_euros('cents') }} as amount
from {{ source('app', 'payments') }}
