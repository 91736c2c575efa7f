"""The review of a dbt manifest: each node is held against production's, parents first."""
