"""The JSON bodies that CopilotKit sends and expects."""

from typing import Any, Literal

import msgspec

from runwire_edge.api.http.responses import JsonBody


class Stop(msgspec.Struct, rename="camel"):
    run_id: str | None = None


class EnvelopeParams(msgspec.Struct, rename="camel"):
    agent_id: str = ""
    thread_id: str = ""


class Envelope(msgspec.Struct):
    """A call to the single endpoint. `body` is what the method's own route takes."""

    method: Literal["info", "agent/run", "agent/connect", "agent/stop"]
    params: EnvelopeParams = msgspec.field(default_factory=EnvelopeParams)
    body: msgspec.Raw = msgspec.field(default_factory=msgspec.Raw)


class RuntimeAgent(JsonBody, frozen=True, kw_only=True):
    name: str
    description: str
    capabilities: dict[str, Any]


class RuntimeInfo(JsonBody, frozen=True, kw_only=True):
    version: str
    mode: Literal["sse"]
    agents: dict[str, RuntimeAgent]
    telemetry_disabled: bool


class Stopped(JsonBody, frozen=True, kw_only=True):
    stopped: bool
