"""Reads a `langgraph.json`, without importing any of the project's code."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import Any, Literal, Self

from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError, model_validator

from runwire.core.expiry import Ttl
from runwire.errors import SetupError, quote

JAVASCRIPT = (".js", ".mjs", ".cjs", ".ts", ".mts", ".cts", ".jsx", ".tsx")


class Section(BaseModel):
    """An object in the file. `unused.py` reports the keys that it does not declare."""

    model_config = ConfigDict(extra="allow")


class GraphSection(Section):
    path: str
    description: str | None = None


class AuthSection(Section):
    path: str | None = None

    @model_validator(mode="after")
    def _has_no_misspelt_path(self) -> Self:
        unknown = set(self.model_extra or ()) - {"disable_studio_auth", "openapi", "cache"}
        if unknown and not self.path:
            raise ValueError(f"it has no `path`, and the unknown key {quote(min(unknown))}")
        return self


class CorsSection(Section):
    allow_origins: list[str] = []
    allow_origin_regex: re.Pattern[str] | None = None
    allow_methods: list[str] | None = None
    allow_headers: list[str] | None = None
    allow_credentials: bool = False
    expose_headers: list[str] = []
    max_age: int = 600


class HeaderPatterns(Section):
    includes: list[str] | None = Field(None, validation_alias=AliasChoices("includes", "include"))
    excludes: list[str] | None = Field(None, validation_alias=AliasChoices("excludes", "exclude"))


class HttpSection(Section):
    app: str | None = None
    cors: CorsSection | None = None
    configurable_headers: HeaderPatterns | None = None
    enable_custom_route_auth: bool = False
    middleware_order: Literal["auth_first", "middleware_first"] | None = None
    disable_meta: bool = False
    disable_assistants: bool = False
    disable_threads: bool = False
    disable_runs: bool = False
    disable_store: bool = False
    disable_webhooks: bool = False
    disable_a2a: bool = False
    disable_mcp: bool = False


class WebhookUrlSection(Section):
    require_https: bool = True
    allowed_domains: list[str] = []
    allowed_ports: list[int] = []
    max_url_length: int = 2048
    disable_loopback: bool = True


class WebhooksSection(Section):
    env_prefix: str = "LG_WEBHOOK_"
    url: WebhookUrlSection = WebhookUrlSection()
    headers: dict[str, str] = {}


class IndexSection(Section):
    embed: str
    dims: int = Field(gt=0)
    fields: list[str] | None = None


class TtlSection(Section):
    """Times are in minutes."""

    default_ttl: float | None = Field(None, gt=0)
    refresh_on_read: bool = True
    sweep_interval_minutes: float | None = Field(None, gt=0)


class StoreSection(Section):
    index: IndexSection | None = None
    ttl: TtlSection | None = None


class SerdeSection(Section):
    """The options of LangGraph's serializer."""

    model_config = ConfigDict(extra="forbid")

    allowed_json_modules: list[tuple[str, ...]] | bool | None = None
    allowed_msgpack_modules: list[tuple[str, ...]] | bool | None = None
    pickle_fallback: bool = False


class ThreadTtlSection(Section):
    default_ttl: float | None = Field(None, gt=0, le=1e9)
    """In minutes."""
    strategy: Literal["delete", "keep_latest"] | None = None


class CheckpointerSection(Section):
    ttl: ThreadTtlSection | None = None
    serde: SerdeSection | None = None


class ConfigFile(Section):
    graphs: dict[str, str | GraphSection] = Field(min_length=1)
    dependencies: list[str] | None = None
    env: str | dict[str, Any] | None = None
    auth: AuthSection | None = None
    http: HttpSection | None = None
    store: StoreSection | None = None
    webhooks: WebhooksSection | None = None
    checkpointer: CheckpointerSection | None = None
    encryption: Any = None


@dataclass(frozen=True)
class Reference:
    """Where in a project an object is."""

    module: str | Path
    attribute: str

    @property
    def is_javascript(self) -> bool:
        return isinstance(self.module, Path) and self.module.suffix in JAVASCRIPT

    def __str__(self) -> str:
        return f"{self.module}:{self.attribute}"


@dataclass
class ProjectFile:
    path: Path
    declared: ConfigFile
    import_paths: list[Path] = field(default_factory=list)
    folders: list[Path] = field(default_factory=list)
    """Where the project's own files are."""
    env: dict[str, str] = field(default_factory=dict)
    files: list[Path] = field(default_factory=list)
    """The settings files that were read."""
    warnings: list[str] = field(default_factory=list)

    @property
    def auth_path(self) -> str:
        """Where the project's `Auth` is. It is empty if there is none."""
        return (self.declared.auth and self.declared.auth.path) or ""

    @property
    def thread_ttl(self) -> Ttl | None:
        section = self.declared.checkpointer.ttl if self.declared.checkpointer else None
        if section is None or section.default_ttl is None:
            return None
        return Ttl(minutes=section.default_ttl, strategy=section.strategy or "delete")

    @property
    def concerns_edge(self) -> bool:
        return bool(self.auth_path or self.declared.http or self.declared.webhooks)

    def reference(self, spec: str, what: str) -> Reference:
        return parse_reference(spec, self.path.parent, what)


def names_project(target: str) -> bool:
    path = Path(target).expanduser()
    return path.is_dir() or path.suffix.lower() == ".json"


def read_project(target: str) -> ProjectFile:
    """Read a `langgraph.json`, or the one in a folder."""
    path = Path(target).expanduser()
    if path.is_dir():
        path = config_in(path) or path / "langgraph.json"
    try:
        declared = ConfigFile.model_validate_json(_text(path))
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"][: 2 if first["loc"][:1] == ("graphs",) else 3]))
        raise SetupError(f"{path}: {f'`{where}`: ' if where else ''}{first['msg']}.") from None
    project = ProjectFile(path.resolve(), declared, files=[path.resolve()])
    _read_dependencies(project)
    _read_env(project)
    if declared.encryption:
        raise cannot_encrypt(f"{path} has `encryption`")
    refuse_server_variables(project.env)
    return project


def refuse_server_variables(variables: Mapping[str, str]) -> None:
    """Refuse the variables that change what LangGraph's server does, and that Runwire lacks."""
    if re.match(r'\s*\{\s*"', variables.get("LANGGRAPH_CONFIG", "")):
        raise SetupError(
            "Runwire does not apply LANGGRAPH_CONFIG. Give each graph its config with"
            " `with_config`, or through an assistant, and then remove the variable."
        )
    if variables.get("LANGGRAPH_AES_KEY"):
        raise cannot_encrypt("LANGGRAPH_AES_KEY is set")


def cannot_encrypt(cause: str) -> SetupError:
    return SetupError(
        f"{cause}, and Runwire would store your threads unencrypted. Turn on JetStream's"
        " encryption at rest (`key` in the `jetstream` block of nats-server), and then remove it."
    )


def config_in(folder: Path) -> Path | None:
    """The folder's `langgraph.json`, however its name is capitalized."""
    return max((p for p in folder.iterdir() if p.name.lower() == "langgraph.json"), default=None)


def parse_reference(spec: str, folder: Path, what: str, *, is_graph: bool = False) -> Reference:
    """Parse `./file.py:attr` or `package.module:attr`. `what` names the object in errors."""
    where, _, attribute = spec.strip().rpartition(":")
    if (where or attribute).endswith(JAVASCRIPT):
        if not is_graph:
            raise SetupError(
                f"{spec} is JavaScript. It is {what}, which Runwire serves only in Python."
                " Write it in Python, or take it out of the project."
            )
        where, attribute = (where, attribute) if where else (attribute, "default")
    if not where or not attribute:
        raise SetupError(f"{quote(spec)} names no attribute. Add one, as in ./agent.py:agent.")
    if not where.endswith((".py", *JAVASCRIPT)) and "/" not in where and "\\" not in where:
        return Reference(where, attribute)
    path = _path(where, folder)
    if not path.is_file():
        raise SetupError(f"{path} does not exist. It is the file of {what}.")
    return Reference(path, attribute)


def apply_env(env: Mapping[str, str]) -> None:
    """Call this before LangChain is imported, which reads some variables only then."""
    for key, value in env.items():
        os.environ.setdefault(key, value)


def _read_dependencies(project: ProjectFile) -> None:
    for dependency in project.declared.dependencies or ():
        local = _path(dependency, project.path.parent)
        if local.is_dir():
            # As a package of its own, as a folder of modules, or in the src layout.
            package = [local.parent] if (local / "__init__.py").exists() else []
            project.import_paths += [local, local / "src", *package]
            project.folders.append(local)
        elif dependency.startswith("."):
            raise SetupError(f"{project.path}: the dependency {quote(dependency)} is not a folder.")
    project.import_paths.append(project.path.parent)


def _read_env(project: ProjectFile) -> None:
    env = project.declared.env
    if isinstance(env, dict):
        for key, value in env.items():
            if value is None or isinstance(value, dict | list):
                raise SetupError(
                    f"{project.path}: `env.{key}` must be a string. Give it one, or remove it."
                )
            project.env[key] = str(value).lower() if isinstance(value, bool) else str(value)
    elif env:
        project.files.append(path := _path(env, project.path.parent))
        if not path.exists():
            project.warnings.append(f"{path} does not exist, so no variables are read from it")
            return
        values = dotenv_values(stream=StringIO(_text(path)))
        project.env = {key: value for key, value in values.items() if value is not None}


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise SetupError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{path} is not UTF-8. Save it as UTF-8.") from None


def _path(text: str, folder: Path) -> Path:
    return (folder / Path(text.strip().replace("\\", "/")).expanduser()).resolve()
