"""The edge: the HTTP server that accepts runs and aborts, and streams events to viewers."""
