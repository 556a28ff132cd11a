"""`runwire import`: brings in data from a LangGraph server, or from a graph's own checkpointer."""
