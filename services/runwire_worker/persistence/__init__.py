"""A LangGraph checkpointer and store on JetStream."""
