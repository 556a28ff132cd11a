"""Assistants, crons and the store: all that belongs to no thread."""
