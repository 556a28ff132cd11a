"""A Deep Agent whose tools are the agents of an edge. It needs mcp 1."""

import os

from deepagents import create_deep_agent
from langchain_mcp_adapters.client import MultiServerMCPClient

from tests.agents.model import Scripted


async def caller():
    server = {"transport": "streamable_http", "url": os.environ["TEST_MCP_URL"]}
    tools = await MultiServerMCPClient({"runwire": server}).get_tools()
    return create_deep_agent(Scripted(), [tool for tool in tools if tool.name == "deep"])
