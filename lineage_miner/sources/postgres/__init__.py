"""PostgreSQL server logs: three file formats to entries, and entries to records."""
