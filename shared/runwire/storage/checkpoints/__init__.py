"""A thread's checkpoints as they are stored. Nothing here needs LangGraph to read them."""
