"""Graphs written with LangGraph for Python, which run in the worker's own process."""
