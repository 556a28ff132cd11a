"""Says what is lost for each key of a `langgraph.json` that does not take effect."""

from collections.abc import Iterator
from typing import Any

from runwire.errors import quote
from runwire.project.config import ProjectFile, Section

_ABOUT_IMAGES = frozenset(
    {"$schema", "python_version", "node_version", "api_version", "base_image", "image_distro"}
    | {"pip_config_file", "pip_installer", "dockerfile_lines", "keep_pkg_tools", "source"}
    | {"_INTERNAL_docker_tag"}
)
# Each of these turns off something that Runwire does not serve in any case.
_ALREADY_SO = frozenset(
    {"auth.disable_studio_auth", "http.disable_ui", "http.disable_mcp", "http.disable_a2a"}
)
_LOST = {
    "auth.cache": "`authenticate` is called for every request",
    "auth.openapi": "/openapi.json does not describe your security scheme",
    "checkpointer.backend": "checkpoints are stored in NATS",
    "checkpointer.path": "checkpoints are stored in NATS, unless you compile the graph with yours",
    "checkpointer.serde": "checkpoints use LangGraph's default serializer",
    "checkpointer.ttl": "threads do not expire, unless an edge has --thread-ttl",
    "encryption": "nothing is encrypted by your handlers. Use JetStream's encryption at rest",
    "http.logging_headers": "no request header is logged",
    "http.mount_prefix": "routes stay at the root. Let a proxy add the prefix",
    "priority": "runs start in the order in which they came",
    "store.path": "items are stored in NATS, unless you compile the graph with your store",
    "ui": "the components are not built or served",
    "ui_config": "the components are not built or served",
}


def unused_keys(project: ProjectFile) -> list[str]:
    """One warning for each key that is set and has no effect."""
    http = project.declared.http
    partly = [key for key in ("disable_runs", "disable_threads") if getattr(http, key, False)]
    return [
        f"{project.path}: 'http.{key}' closes the LangGraph API's routes, and not those of AG-UI"
        for key in partly
    ] + [
        f"{project.path}: {quote(key)} has no effect: {_LOST.get(key, 'Runwire does not know it')}"
        for key, value in _undeclared(project.declared, "")
        if value and key not in _ABOUT_IMAGES | _ALREADY_SO
    ]


def _undeclared(section: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in section.items() if isinstance(section, dict) else section:
        key = prefix + name
        if isinstance(value, Section) or (
            key in ("graphs", "checkpointer") and isinstance(value, dict)
        ):
            yield from _undeclared(value, f"{key}.")
        elif prefix == "checkpointer." or name in (getattr(section, "model_extra", None) or ()):
            yield key, value
