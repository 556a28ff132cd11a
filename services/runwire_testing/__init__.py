"""For testing agents through a real Runwire. docs/how-to/testing.md describes it."""

from runwire_testing.model import Pause, ScriptedModel, ToolCall
from runwire_testing.server import Server, serve

__all__ = ["Pause", "ScriptedModel", "Server", "ToolCall", "serve"]
