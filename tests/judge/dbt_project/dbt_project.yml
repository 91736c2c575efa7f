name: shop
version: "1.0"
profile: shop
flags:
  send_anonymous_usage_stats: false
vars:
  settled_status: paid
  big_order_cents: 4000
  payment_methods: [card, voucher]
models:
  shop:
    staging:
      +materialized: view
      +schema: staging
    intermediate:
      +materialized: ephemeral
    marts:
      +materialized: table
      finance:
        +schema: finance
        +meta: {owner: finance@example.com}
      core:
        +meta: {owner: analytics@example.com}
seeds:
  +schema: reference
