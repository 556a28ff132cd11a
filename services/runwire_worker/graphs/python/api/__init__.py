"""What a Python graph does for the LangGraph API: its inputs, stream modes and states."""
