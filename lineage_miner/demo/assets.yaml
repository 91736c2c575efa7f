# What the tea shop has that no log shows.
assets:
  - name: dashboards.best_teas
    type: dashboard
    owner: buying@example.com
    description: The teas that customers rate highest.
    since: 2026-03-02
    review_by: 2030-03-01
    columns:
      rating: {sources: prod.gold.product_ratings.rating, terms: Customer rating}

  - name: models.recommender
    type: model
    owner: data-science@example.com
    description: Picks the teas on the shop's front page.
    since: 2026-03-02
    review_by: 2026-04-01
    columns:
      rating_feature: {sources: prod.gold.product_ratings.rating}

  - name: reports.revenue
    type: report
    owner: finance@example.com
    description: Revenue by region, sent to the board every month.
    since: 2026-03-02
    review_by: 2030-03-01
    columns:
      region: {sources: prod.gold.revenue_by_region.region}
      revenue: {sources: prod.gold.revenue_by_region.revenue, terms: Net revenue}

  - name: prod.features.late_payment
    type: feature
    owner: data-science@example.com
    description: How often each customer pays late.

  - name: models.churn
    type: model
    owner: data-science@example.com
    description: Predicts who will stop ordering.
    since: 2026-03-02
    review_by: 2030-03-01
    columns:
      late_share: {sources: prod.features.late_payment.late_share}
      mail_domain: {sources: prod.silver.customers.email}

  - name: prod.silver.orders
    owner: analytics@example.com
    description: Invoiced orders, in euros.
    columns:
      currency: {description: ISO 4217 code of the invoice.}
      amount_eur: {description: At the rate of the day of the order., terms: Net revenue}
