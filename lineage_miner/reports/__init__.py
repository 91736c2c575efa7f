"""Answers as people and programs read them. Whatever came from a log stays plain text."""
