"""A2A 1.0, over JSON-RPC. A context is a thread, and a task is a chain of runs."""
