"""Gives a graph's streams and states the shapes that they have in the LangGraph API."""
