"""An MCP server over standard input and output."""

import os

from mcp.server import MCPServer

server = MCPServer("test")


@server.tool()
def pid() -> str:
    return str(os.getpid())


@server.tool()
def die() -> str:
    os._exit(1)


if __name__ == "__main__":
    server.run()
