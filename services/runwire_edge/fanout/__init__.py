"""Sends a run's stored lines to viewers, and knows no protocol. `feed.py` has the rules."""
