"""Lets a project's own code call the LangGraph API with `get_client()` and no URL."""
