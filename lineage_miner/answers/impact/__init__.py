"""What a change reaches: one to a table or column, or one that some SQL proposes."""
