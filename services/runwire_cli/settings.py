"""The settings of `runwire dev`. Its edge and workers also read their own variables."""

from typing import Any

from pydantic import BaseModel, Field

from runwire.extras import is_installed

DEV_DEFAULTS: dict[str, Any] = {
    "cors_origins": "local",
    "client_keys": "*",
    "langgraph_api": True,
    "a2a": is_installed("a2a"),
    "mcp": is_installed("mcp"),
    "artifacts": True,
    "show_errors": True,
    "record_prompts": True,
    "dev": True,
}
"""Where an edge and a worker for development differ from those for production."""


class DevSettings(BaseModel):
    host: str = Field("127.0.0.1", description="Address that the edge listens on.")
    port: int = Field(8420, ge=0, le=65535, description="Port that the edge listens on.")
    allow_unauthenticated: bool = Field(
        False, description="With no authentication set, serve beyond loopback all the same."
    )
    workers: int = Field(1, ge=1, le=64, description="Worker processes.")
    config: str = Field("", description="A langgraph.json, in place of a TARGET.")
    reload: bool = Field(True, description="Restart the workers when a file changes.")
    debug_port: int = Field(
        0, ge=0, le=65535, description="A loopback port for a Python debugger. 0 means none."
    )
    wait_for_client: bool = Field(False, description="Load the agents once a debugger attaches.")
    no_browser: bool = Field(False, description="Accepted. Runwire opens no browser in any case.")
    data_dir: str = Field(".runwire", description="Where threads are kept.")
    model: str = Field("", description="A real model for the demo, as provider:name.")
