"""Drive and watch runs over HTTP. This needs no LangGraph."""

from runwire.agui import events
from runwire.client.asynchronous import AsyncAgent, AsyncClient, AsyncRun, AsyncSubagent
from runwire.client.blocking import Agent, Client, Run, Subagent
from runwire.client.errors import Disconnected, Refused, RunFailed, RunwireError
from runwire.client.handles import ModelMessage, ToolCall

__all__ = [
    "Agent",
    "AsyncAgent",
    "AsyncClient",
    "AsyncRun",
    "AsyncSubagent",
    "Client",
    "Disconnected",
    "ModelMessage",
    "Refused",
    "Run",
    "RunFailed",
    "RunwireError",
    "Subagent",
    "ToolCall",
    "events",
]
