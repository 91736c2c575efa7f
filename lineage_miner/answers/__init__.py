"""Answers that weigh the graph: impact, root cause, sensitive data, rules, housekeeping, passports, releases."""
