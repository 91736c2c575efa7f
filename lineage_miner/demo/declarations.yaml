# What the tea shop believes to be reading its tables.
consumers:
  - name: dbt
    owner: analytics@example.com
    match: {consumer: model.teashop.*}
    reads: [prod.raw.*, prod.crm.*, prod.rates.*, prod.bronze.*, prod.silver.*, prod.gold.revenue_by_region, prod.gold.tea_scores]

  - name: nightly-gold-tables
    owner: analytics@example.com
    match: {labels: {airflow.dag: nightly}}
    reads: [prod.silver.*, prod.raw.order_lines, prod.raw.products]

  - name: campaign-results
    owner: marketing@example.com
    match: {labels: {airflow.dag: marketing}}
    reads: [prod.raw.orders, prod.raw.coupons]

  - name: loader
    owner: platform@example.com
    match: {account: LOADER}
    reads: ["@prod.raw.shop_exports"]

  - name: reviews
    owner: platform@example.com
    match: {account: [exporter, spark]}
    reads: [webshop.public.reviews, "file:/mnt/exports/reviews"]

  - name: finance-close
    owner: finance@example.com
    match: {account: FINANCE_SVC}
    reads: [prod.gold.revenue_by_region]

  - name: sales-floor
    owner: sales@example.com
    match: {labels: {tableau.dashboard: sales-floor}}
    reads: [prod.gold.top_markets]

  - name: margins
    owner: buying@example.com
    match: {labels: {tableau.dashboard: margins}}
    reads: [prod.gold.product_margins]

  - name: support-desk
    owner: support@example.com
    match: {account: SUPPORT_APP}
    reads:
      - prod.raw.orders
      - asset: prod.raw.customers
        columns: [id, name]

shared_accounts: [BI_SVC]

set_aside:
  - name: crawler
    match: {tool: openmetadata, account: CATALOG_SVC}

assets:
  - name: prod.raw.*
    owner: platform@example.com
  - name: prod.bronze.*
    owner: platform@example.com
  - name: prod.silver.*
    owner: analytics@example.com
    fresh_within: 26h
  - name: prod.gold.*
    owner: analytics@example.com
  - name: prod.*.customers
    owner: crm@example.com
    columns: {email: pii}
  - name: prod.gold.campaign_results
    owner: marketing@example.com
    deprecated: 2026-03-21

tokenisers:
  - function: sha2

waivers:
  - consumer: ANALYST
    asset: prod.raw.orders
    owner: platform@example.com
    reason: Coupon analysis, until coupons are in the silver layer.
    until: 2026-06-30

settings:
  quiet_days: [2026-03-07]  # its export was lost
