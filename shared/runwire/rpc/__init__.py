"""Requests between processes: an edge's questions to workers, and a graph's requests to edges."""
