"""Loads the parts of a project that an edge applies. It imports no entry of `graphs`."""

import importlib.util
import os
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from typing import Any

from runwire.errors import SetupError
from runwire.project.config import (
    HttpSection,
    WebhooksSection,
    apply_env,
    read_project,
    refuse_server_variables,
)
from runwire.project.importing import explaining, import_object
from runwire.rpc.graph_client import GraphClient
from runwire.settings import EdgeSettings
from runwire.storage.bus import Bus
from runwire_edge.access.project_auth import ProjectAuth


@dataclass(frozen=True)
class EdgeProject:
    auth: ProjectAuth | None = None
    auth_path: str = ""
    http: HttpSection = field(default_factory=HttpSection)
    webhooks: WebhooksSection = field(default_factory=WebhooksSection)
    app: Any = None
    """The project's own Starlette or FastAPI application."""
    graphs: frozenset[str] = frozenset()
    """The names of its agents."""


def sdk_for_project(settings: EdgeSettings, bus: Bus) -> AbstractContextManager[None]:
    """While it is open, `get_client()` with no URL works in the project's routes."""
    if not (settings.project and importlib.util.find_spec("langgraph_sdk")):
        return nullcontext()
    from runwire.rpc.sdk_transport import sdk_transport

    return sdk_transport(GraphClient(bus).send)


def load_project(settings: EdgeSettings) -> EdgeProject:
    refuse_server_variables(os.environ)
    if not settings.project:
        return EdgeProject()
    project = read_project(settings.project)
    apply_env(project.env)
    auth_path, http = project.auth_path, project.declared.http or HttpSection()
    if (auth_path or http.app) and not all(
        map(importlib.util.find_spec, ("langgraph_sdk", "starlette"))
    ):
        raise SetupError("A project's `auth` and `http.app` need Runwire's [project] extra.")

    def load(spec: str, what: str) -> Any:
        with explaining(what):
            return import_object(project.reference(spec, what), project.import_paths)

    auth = ProjectAuth(load(auth_path, "`auth`"), settings.admin_scope) if auth_path else None
    app = load(http.app, "`http.app`") if http.app else None
    if http.app and not hasattr(app, "router"):
        raise SetupError("`http.app` must name a Starlette or FastAPI application.")
    return EdgeProject(
        auth,
        auth_path,
        http,
        project.declared.webhooks or WebhooksSection(),
        app,
        frozenset(project.declared.graphs),
    )
