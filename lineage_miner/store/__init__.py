"""The Delta tables: their rows, writing them with Spark, and reading them without it."""
