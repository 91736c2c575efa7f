"""SQL text to shapes, and shapes to effects. Knows nothing of Spark, schemas or connections."""
