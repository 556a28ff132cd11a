"""The edge: serves stored events over SSE, and takes runs and aborts."""
