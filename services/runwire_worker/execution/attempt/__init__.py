"""One worker's work on one run. `attempt.py` is the entry."""
