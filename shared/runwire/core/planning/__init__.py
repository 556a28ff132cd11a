"""Decides what a run's request means for its thread. `planner.py` is the entry."""
