"""The LangGraph server API. docs/langgraph-api.md says what is served."""
