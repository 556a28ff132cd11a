"""Carries out a plan on a graph session. There is one runner for each kind of plan."""
