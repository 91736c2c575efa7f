sources:
  - name: app
    schema: raw
    tables:
      - name: customers
      - name: orders
      - name: payments
      - name: events
models:
  - name: stg_orders
    columns:
      - name: order_id
        data_tests: [unique]
      - name: channel
        data_tests: [not_null]
