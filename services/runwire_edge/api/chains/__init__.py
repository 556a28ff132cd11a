"""What A2A and MCP share. Both call an agent, and follow the chain of runs that this begins."""
