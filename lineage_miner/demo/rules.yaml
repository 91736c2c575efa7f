# What the tea shop wants to hold of its graph.
rules:
  - name: The CRM reaches gold only through silver
    no_path: {source: prod.crm.*, target: prod.gold.*, except_through: prod.silver.*}

  - name: Ratings do not leak into the payment feature
    no_leakage: {label: reviews.stars, features: features.late_payment}

  - name: Gold reads only silver
    layers: {order: [[prod.raw.*, prod.crm.*, prod.rates.*, prod.bronze.*], prod.silver.*, prod.gold.*], within: true}

  - name: Revenue is owned, explained and fresh
    critical: {assets: [silver.orders, gold.revenue_by_region], fresh_within: 26h}
