"""Impact, root causes, the spread of labels, rules and housekeeping, in words."""
