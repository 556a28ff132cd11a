"""Says how each key of a `langgraph.json` is served, and what is lost where it has no effect."""

from collections.abc import Iterator
from typing import Any

from runwire.errors import quote
from runwire.project.config import ProjectFile, Section

_SERVED = {
    "graphs": "workers serve each as an agent",
    "dependencies": "local folders go on the import path. Install the packages yourself",
    "env": "set in the workers, and in an edge with --project",
    "auth": "an edge with --project authenticates and authorizes by it",
    "http": "an edge with --project applies it",
    "store": "workers apply it to the store in NATS",
    "webhooks": "an edge with --project applies it",
}

_ABOUT_IMAGES = frozenset(
    {"$schema", "python_version", "node_version", "api_version", "base_image", "image_distro"}
    | {"pip_config_file", "pip_installer", "dockerfile_lines", "keep_pkg_tools", "source"}
    | {"_INTERNAL_docker_tag"}
)
# Each of these turns off something that Runwire does not serve in any case.
_ALREADY_SO = frozenset({"auth.disable_studio_auth", "http.disable_ui"})
_ABOUT_SWEEPS = frozenset(
    {"checkpointer.ttl.sweep_interval_minutes", "checkpointer.ttl.sweep_limit"}
)
_LOST = {
    "auth.cache": "`authenticate` is called for every request",
    "auth.openapi": "/openapi.json does not describe your security scheme",
    "checkpointer.backend": "checkpoints are stored in NATS",
    "checkpointer.path": "checkpoints are stored in NATS, unless you compile the graph with yours",
    "http.logging_headers": "no request header is logged",
    "http.mount_prefix": "routes stay at the root. Let a proxy add the prefix",
    "priority": "runs start in the order in which they came",
    "store.path": "items are stored in NATS, unless you compile the graph with your store",
    "ui": "the components are not built or served",
    "ui_config": "the components are not built or served",
}


def describe_keys(project: ProjectFile) -> dict[str, str]:
    """How each key that the file sets is served. A part that has no effect gets its own entry."""
    declared = project.declared
    served = {key: how for key, how in _SERVED.items() if key in declared.model_fields_set}
    if "auth" in served and not project.auth_path:
        served["auth"] = "it has no `path`, so it guards nothing"
    if declared.checkpointer and declared.checkpointer.serde:
        served["checkpointer.serde"] = "workers apply it to the checkpoints of Python graphs"
    if declared.checkpointer and declared.checkpointer.ttl:
        has_ttl = project.thread_ttl is not None
        served["checkpointer.ttl"] = "edges apply it" if has_ttl else "it has no `default_ttl`"
    if declared.http and declared.http.app:
        served["http.app"] = "that edge serves it. Graphs do not see what its lifespan opens"
    return served | {key: _effect_of(key) for key, _ in _undeclared(declared, "")}


def unused_keys(project: ProjectFile) -> list[str]:
    """One warning for each key that is set and has no effect."""
    unused = {
        key: _effect_of(key)
        for key, value in _undeclared(project.declared, "")
        if value and key not in _ABOUT_IMAGES | _ALREADY_SO | _ABOUT_SWEEPS
    }
    webhooks = project.declared.webhooks
    if webhooks and webhooks.headers and not webhooks.url.allowed_domains:
        unused["webhooks.headers"] = (
            "has no effect: they go only to the hosts of `webhooks.url.allowed_domains`"
        )
    return [f"{project.path}: {quote(key)} {effect}" for key, effect in unused.items()]


def _effect_of(key: str) -> str:
    if key in _ABOUT_IMAGES:
        return "is not needed: it is for editors, or for building LangGraph's image"
    if key in _ABOUT_SWEEPS:
        return "is not needed: each thread expires within seconds of its time"
    if key in _ALREADY_SO:
        return "is not needed: Runwire does not serve what it turns off"
    return f"has no effect: {_LOST.get(key, 'Runwire does not know it')}"


def _undeclared(section: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, value in section.items() if isinstance(section, dict) else section:
        key = prefix + name
        if isinstance(value, Section) or (key == "graphs" and isinstance(value, dict)):
            yield from _undeclared(value, f"{key}.")
        elif name in (getattr(section, "model_extra", None) or ()):
            yield key, value
