"""Fan-out: sending stored events to viewers over SSE. `feed.py` has the rules."""
