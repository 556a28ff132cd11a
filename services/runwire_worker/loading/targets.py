"""Parses TARGET arguments and `langgraph.json` files, without importing any agent."""

from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any

from dotenv import dotenv_values
from pydantic import BaseModel, ConfigDict, Field, ValidationError

from runwire.agui.input import MAX_ID_LENGTH
from runwire.errors import SetupError, quote

DEMO = "researcher=runwire_worker.demo:agent"

_FORMS = "Give a langgraph.json, name=path/to/file.py:attr or name=package.module:attr."
_JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx")


@dataclass(frozen=True)
class Source:
    """Where one agent's graph is."""

    name: str
    module: str | Path
    attribute: str


@dataclass
class Project:
    sources: list[Source] = field(default_factory=list)
    import_paths: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    """Where the agents' own files are."""
    env: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    """The settings files that were read."""
    notes: list[str] = field(default_factory=list)


class _Graph(BaseModel):
    path: str


class _Config(BaseModel):
    model_config = ConfigDict(extra="allow")

    graphs: dict[str, str | _Graph] = Field(min_length=1)
    dependencies: list[str] | None = None
    env: str | dict[str, str | int | float | bool] | None = None


def read_targets(targets: list[str]) -> Project:
    project = Project()
    for target in targets:
        name, equals, spec = target.partition("=")
        path = Path(target).expanduser()
        if path.is_dir():
            _read_config(path / "langgraph.json", project)
        elif path.suffix == ".json":
            _read_config(path, project)
        elif equals:
            project.sources.append(_source(name, spec, Path.cwd()))
            project.import_paths.append(Path.cwd())
            if isinstance(project.sources[-1].module, str):
                project.folders.append(Path.cwd())
        else:
            raise SetupError(f"{quote(target)} is not a target. {_FORMS}")
    names = [source.name for source in project.sources]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SetupError(f"Two targets are named {quote(twice)}. Give each its own name.")
    return project


def _read_config(path: Path, project: Project) -> None:
    try:
        config = _Config.model_validate_json(_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][:2]))
        raise SetupError(f"{path}: {f'`{where}`: ' if where else ''}{first['msg']}.") from None
    folder = path.resolve().parent
    project.files.append(path.resolve())
    for name, graph in config.graphs.items():
        project.sources.append(
            _source(name, graph if isinstance(graph, str) else graph.path, folder)
        )
    for dependency in config.dependencies or ():
        local = _path(dependency, folder)
        if local.is_dir():
            # As a package of its own, as a folder of modules, or in the src layout.
            package = [local.parent] if (local / "__init__.py").exists() else []
            project.import_paths += [local, local / "src", *package]
            project.folders.append(local)
        elif dependency.startswith("."):
            raise SetupError(f"{path}: the dependency {quote(dependency)} is not a folder.")
    project.import_paths.append(folder)
    _read_env(config.env, folder, project)
    if ignored := [key for key in config.model_extra or () if key != "$schema"]:
        project.notes.append(f"{path}: Runwire does not use {', '.join(map(quote, ignored))}")


def _read_env(env: str | dict[str, Any] | None, folder: Path, project: Project) -> None:
    if isinstance(env, dict):
        project.env |= {
            k: str(v).lower() if isinstance(v, bool) else str(v) for k, v in env.items()
        }
    elif env:
        path = _path(env, folder)
        project.files.append(path)
        if not path.exists():
            project.notes.append(f"{path} does not exist, so no variables are read from it")
            return
        values = dotenv_values(stream=StringIO(_text(path)))
        project.env |= {key: value for key, value in values.items() if value is not None}


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8. Save it as UTF-8.") from None


def _path(text: str, folder: Path) -> Path:
    return (folder / Path(text.strip().replace("\\", "/")).expanduser()).resolve()


def _source(name: str, spec: str, folder: Path) -> Source:
    if name in ("", ".", "..") or len(name) > MAX_ID_LENGTH:
        raise SetupError(f"{quote(name)} cannot be the name of an agent. Choose another.")
    where, _, attribute = spec.strip().rpartition(":")
    if (where or attribute).endswith(_JAVASCRIPT):
        raise SetupError(
            f"{quote(name)} is a JavaScript graph ({spec}). Runwire runs Python graphs only."
        )
    if not where or not attribute:
        raise SetupError(f"{quote(spec)} names no attribute. Add one, as in ./agent.py:agent.")
    if not where.endswith(".py") and "/" not in where and "\\" not in where:
        return Source(name, where, attribute)
    path = _path(where, folder)
    if not path.is_file():
        raise SetupError(f"{path} does not exist. It is the file of the agent {quote(name)}.")
    return Source(name, path, attribute)
