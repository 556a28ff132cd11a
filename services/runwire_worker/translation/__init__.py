"""Translates the parts that a graph reports into AG-UI events. No I/O, and no LangGraph."""
