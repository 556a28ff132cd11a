"""Parses TARGET arguments, without importing any agent."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from runwire.agui.input import MAX_ID_LENGTH
from runwire.errors import SetupError, quote
from runwire.project.config import (
    JAVASCRIPT,
    ProjectFile,
    Reference,
    names_project,
    parse_reference,
    read_project,
)
from runwire.project.unused import unused_keys

DEMO = "researcher=runwire_worker.demo:agent"

_FORMS = "Give a langgraph.json, name=path/to/file.py:attr or name=package.module:attr."


@dataclass(frozen=True)
class Source:
    """Where one agent's graph is."""

    name: str
    reference: Reference
    file: ProjectFile | None = None
    """The `langgraph.json` that names it."""
    description: str = ""
    value: object = None
    """The graph or its factory, where the caller has it already."""


@dataclass
class Project:
    """All that the targets of a worker name."""

    sources: list[Source] = field(default_factory=list)
    configs: list[ProjectFile] = field(default_factory=list)
    import_paths: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    """Where the agents' own files are."""

    @property
    def files(self) -> list[Path]:
        """The settings files that were read."""
        return [file for config in self.configs for file in config.files]

    @property
    def env(self) -> dict[str, str]:
        return {key: value for config in self.configs for key, value in config.env.items()}

    @property
    def edge_config(self) -> ProjectFile | None:
        """The `langgraph.json` that an edge has to apply, if there is one."""
        configs = [config for config in self.configs if config.concerns_edge]
        if len(configs) > 1:
            raise SetupError(
                f"{configs[0].path} and {configs[1].path} both have `auth` or `http`, and an edge"
                " applies one project. Serve them apart."
            )
        return configs[0] if configs else None

    @property
    def warnings(self) -> list[str]:
        return [
            line for config in self.configs for line in (*config.warnings, *unused_keys(config))
        ]


def read_targets(targets: list[str], imported: Sequence[Source] = ()) -> Project:
    project = Project(sources=list(imported))
    for target in targets:
        name, equals, spec = target.partition("=")
        if names_project(target):
            _add_config(read_project(target), project)
        elif equals:
            reference = parse_reference(spec, Path.cwd(), _agent(name), is_graph=True)
            project.sources.append(Source(name, reference))
            project.import_paths.append(Path.cwd())
            if isinstance(reference.module, str):
                project.folders.append(Path.cwd())
        else:
            raise SetupError(f"{quote(target)} is not a target. {_FORMS}")
    names = [source.name for source in project.sources]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SetupError(f"Two targets are named {quote(twice)}. Give each its own name.")
    return project


def source_of(name: str, value: object) -> Source:
    """For a graph or a factory that is imported already."""
    _agent(name)
    return Source(name, Reference("serve()", name), value=value)


def _add_config(config: ProjectFile, project: Project) -> None:
    for name, graph in config.declared.graphs.items():
        spec, about = (graph, "") if isinstance(graph, str) else (graph.path, graph.description)
        reference = parse_reference(spec, config.path.parent, _agent(name), is_graph=True)
        project.sources.append(Source(name, reference, config, about or ""))
    _refuse_javascript_guards(config)
    project.configs.append(config)
    project.import_paths += config.import_paths
    project.folders += config.folders


def _refuse_javascript_guards(config: ProjectFile) -> None:
    """Refuse an `auth` or an `http.app` in JavaScript, which no edge can apply."""
    auth, http = config.declared.auth, config.declared.http
    for what, spec in (("`auth`", auth and auth.path), ("`http.app`", http and http.app)):
        if isinstance(spec, str) and spec.rpartition(":")[0].endswith(JAVASCRIPT):
            config.reference(spec, what)


def _agent(name: str) -> str:
    """Check an agent's name, and return the words that name it in an error."""
    if name in ("", ".", "..") or len(name) > MAX_ID_LENGTH:
        raise SetupError(f"{quote(name)} cannot be the name of an agent. Choose another.")
    return f"the agent {quote(name)}"
