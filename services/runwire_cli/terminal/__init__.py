"""The terminal client: `run`, `watch`, `abort` and `threads`."""
