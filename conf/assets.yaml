# Assets and edges that no log shows. Mine this file like any other: `lineage-miner mine assets.yaml --store DIR`.
# Every key is described in docs/guides/code-and-manual-lineage.md.
assets:
  # With a `type`, an entry makes a new asset.
  - name: models.late_payment
    type: model
    description: Predicts which invoices will be paid late.
    tags: [production]
    # An asset that has sources needs both of these. Past the date, its edges are flagged.
    owner: data-science@example.com
    review_by: 2027-06-30
    since: 2026-01-15          # for --as-of; by default, when the file was first mined
    sources: [prod.gold.invoices]
    columns:
      days_overdue:
        sources: [prod.gold.invoices.paid_at, prod.gold.invoices.due_at]
        terms: [Days sales outstanding]

  # With none, it describes one that the logs show. Any unambiguous suffix of its name will do.
  - name: raw.customers
    owner: crm@example.com
    sensitivity: confidential
    columns:
      email: {description: Where receipts go., sensitivity: pii}
    # Why it changed. `history` and its passport show this beside the first changes from that date on.
    changes:
      - date: 2026-04-07
        column: email              # optional
        reason: Addresses are now kept in lower case, so that each customer has one.
        migration: Compare with lower(...) in your joins.
