"""The interface through which a worker reaches a graph, and its implementations."""
