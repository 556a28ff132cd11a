"""LangGraph's stream into AG-UI events. Nothing here does I/O."""
