models:
  - name: orders
    description: One row for each order.
    columns:
      - name: customer_id
        data_tests:
          - relationships: {to: ref('customers'), field: customer_id}
exposures:
  - name: refund_report
    type: dashboard
    owner: {email: support@example.com}
    depends_on: [ref('refunds')]
