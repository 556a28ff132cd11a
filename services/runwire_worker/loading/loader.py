"""Importing the agents of a project."""

import importlib
import importlib.util
import inspect
import logging
import sys
import traceback
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from pathlib import Path
from types import ModuleType
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore

from runwire.errors import SetupError, quote
from runwire_worker.graphs.python.graph import PythonGraph
from runwire_worker.graphs.python.internals import AnyPregel
from runwire_worker.loading.targets import Project, Source

log = logging.getLogger("runwire.worker")


async def load(
    project: Project, resources: AsyncExitStack, store: BaseStore | None = None
) -> list[PythonGraph]:
    """Load each agent. A context manager's graph stays open until `resources` closes."""
    sys.path[:0] = [str(path) for path in dict.fromkeys(project.import_paths) if path.is_dir()]
    agents = []
    for source in project.sources:
        try:
            graph = await _build(source, _attribute(_import(source, project), source), resources)
        except SetupError:
            raise
        except Exception as error:
            raise SetupError(_explain(source, error)) from None
        agents.append(PythonGraph(source.name, graph, store))
    return agents


def _import(source: Source, project: Project) -> ModuleType:
    if isinstance(source.module, str):
        return importlib.import_module(source.module)
    # Under its own name, a file's relative imports work and its siblings get the same module.
    path = source.module
    for name in _module_names(path, project):
        if not _is_other_module(name.partition(".")[0], path):
            sys.path.append(str(path.parent))
            return importlib.import_module(name)
    sys.path.append(str(path.parent))
    spec = importlib.util.spec_from_file_location(f"runwire_target_{source.name}", path)
    if spec is None or spec.loader is None:
        raise SetupError(f"{path} is not a Python file.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _module_names(path: Path, project: Project) -> list[str]:
    """The names that a file can be imported by, from the nearest folder outside its package."""
    top = path.parent
    while (top / "__init__.py").exists() and top.parent != top:
        top = top.parent
    roots = [root for root in project.import_paths if path.is_relative_to(root)]
    roots.sort(key=lambda root: (root != top or top == path.parent, -len(root.parts)))
    if top != path.parent and top not in roots:
        sys.path.append(str(top))
        roots.insert(0, top)
    names = [path.relative_to(root).with_suffix("").parts for root in roots]
    return [
        ".".join(part for part in parts if part != "__init__")
        for parts in names
        if all(map(str.isidentifier, parts)) and parts != ("__init__",)
    ]


def _is_other_module(top_name: str, path: Path) -> bool:
    """Whether a name leads somewhere else, as with two projects that each have an agent.py."""
    spec = importlib.util.find_spec(top_name)
    if spec is None:
        return True
    places = spec.submodule_search_locations or [spec.origin or ""]
    return not any(path.is_relative_to(Path(place).resolve()) for place in places if place)


def _attribute(module: ModuleType, source: Source) -> Any:
    if not hasattr(module, source.attribute):
        graphs = [key for key, value in vars(module).items() if isinstance(value, Pregel)]
        hint = f" Its graphs: {', '.join(graphs)}." if graphs else ""
        raise SetupError(f"{source.module} has no attribute {quote(source.attribute)}.{hint}")
    return getattr(module, source.attribute)


async def _build(source: Source, value: Any, resources: AsyncExitStack) -> AnyPregel:
    if callable(value) and not isinstance(
        value, AbstractContextManager | AbstractAsyncContextManager
    ):
        parameters = inspect.signature(value).parameters.values()
        wants_config = any(
            p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD for p in parameters
        )
        value = value({"configurable": {}}) if wants_config else value()
    if inspect.isawaitable(value):
        value = await value
    if isinstance(value, AbstractAsyncContextManager):
        value = await resources.enter_async_context(value)
    elif isinstance(value, AbstractContextManager):
        value = resources.enter_context(value)
    if isinstance(value, StateGraph):
        value = value.compile()
    if not isinstance(value, Pregel):
        raise SetupError(
            f"{source.module}:{source.attribute} gives a {type(value).__name__}. It must be a"
            " compiled graph, or a function or context manager that gives one."
        )
    return value


def _explain(source: Source, error: Exception) -> str:
    """The error and the user's own line, without the frames of the machinery around it."""
    here = str(Path(__file__).parents[1])
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(("<", sys.prefix, sys.base_prefix, here))
    ]
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"Cannot load the agent {quote(source.name)}: {type(error).__name__}: {error}{where}"
