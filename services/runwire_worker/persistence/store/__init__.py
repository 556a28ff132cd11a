"""LangGraph's store on JetStream. All threads and agents share it, so it is not fenced."""
