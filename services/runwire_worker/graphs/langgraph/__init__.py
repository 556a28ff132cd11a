"""What serves a graph of either language, in the types of LangGraph for Python."""
