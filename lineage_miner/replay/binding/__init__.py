"""One query against known tables: which source columns each output comes from."""
