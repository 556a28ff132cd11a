"""MCP, over streamable HTTP. An agent is a tool, and a call of it is a chain of runs."""
