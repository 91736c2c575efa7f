"""Readers: the bytes or rows of one log format to records. Knows nothing of Spark."""
