"""Requests of A2A and MCP, written by hand."""

MODERN = "2026-07-28"


def rpc(method, /, **params):
    return {"jsonrpc": "2.0", "id": 7, "method": method, "params": params}


def modern_meta(capabilities=None, version=MODERN):
    return {
        "io.modelcontextprotocol/protocolVersion": version,
        "io.modelcontextprotocol/clientCapabilities": capabilities or {},
    }


def modern_headers(method, name=None, version=MODERN):
    named = {"Mcp-Name": name} if name else {}
    return {"MCP-Protocol-Version": version, "Mcp-Method": method, **named}
