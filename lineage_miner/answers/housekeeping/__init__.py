"""What could go: unused tables and columns, dead branches, and pipelines that do the same."""
