"""The LangGraph server API. docs/reference/langgraph-api.md says what is served."""
