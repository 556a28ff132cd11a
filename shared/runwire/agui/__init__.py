"""The AG-UI protocol: events, messages, input, and the view that events add up to. No I/O."""
