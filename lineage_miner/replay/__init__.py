"""Effects, run in order against the schemas and connection state of their time. Knows nothing of Spark."""
