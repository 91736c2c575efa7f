"""Queries and expressions, parsed by sqlglot and reduced to the nodes of `effects.queries`."""
