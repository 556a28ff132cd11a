"""A user's LangGraph project: its `langgraph.json`, and importing its code."""
