"""Builds a graph from what a target names: a graph, a function, or a context manager."""

import asyncio
import inspect
import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from runwire.errors import SetupError
from runwire.project.user import AttributeDict
from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.description import About
from runwire_worker.graphs.langgraph.internals import AnyPregel
from runwire_worker.graphs.langgraph.language import BuiltGraph, FactoryCall
from runwire_worker.graphs.python.compiled import PythonGraph
from runwire_worker.persistence.store.store import JetStreamStore

log = logging.getLogger("runwire.worker")

_CLOSE_TIMEOUT = 30.0


async def build(value: Any, where: str, resources: AsyncExitStack) -> AnyPregel:
    """`where` names the value in errors. A context manager stays open until `resources` closes."""
    if _is_function(value):
        value = value()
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
            f"{where} gives a {type(value).__name__}. It must be a compiled graph, or a function or"
            " context manager that gives one."
        )
    return value


class _OpenGraph:
    """A factory's graph, and the task that holds its context manager open.

    One task both enters and leaves it, as anyio's task groups demand, and MCP sessions use those.
    It is left as if all had gone well, so that code after a bare `yield` runs too.
    """

    def __init__(self, make: Callable[[], Any], where: str) -> None:
        self._graph: asyncio.Future[AnyPregel] = asyncio.get_running_loop().create_future()
        self._released = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(make, where))

    async def get(self) -> AnyPregel:
        try:
            return await self._graph
        except asyncio.CancelledError:
            if self._graph.cancelled():
                self._holder.cancel()
            self._released.set()
            raise

    async def close(self, timeout: float) -> None:
        self._released.set()
        await asyncio.wait([self._holder], timeout=timeout)

    async def _hold(self, make: Callable[[], Any], where: str) -> None:
        try:
            async with AsyncExitStack() as resources:
                graph = await build(make, where, resources)
                if not self._graph.done():
                    self._graph.set_result(graph)
                    await self._released.wait()
        except Exception as error:
            if self._graph.done():
                log.exception("The context manager %s failed", where)
            else:
                self._graph.set_exception(error)
        finally:
            self._graph.cancel()


@dataclass(frozen=True)
class FactoryFunction:
    """A function that takes a config or a `ServerRuntime`, and is called for each run."""

    function: Callable[..., Any]
    where: str
    wants: dict[str, str]
    """For each of its parameters that we fill, `config` or `runtime`."""

    def call(self, config: RunnableConfig, runtime: Any) -> _OpenGraph:
        arguments = {"config": config, "runtime": runtime}
        bound = inspect.signature(self.function).bind_partial()
        bound.arguments.update({name: arguments[kind] for name, kind in self.wants.items()})
        return _OpenGraph(lambda: self.function(*bound.args, **bound.kwargs), self.where)


@dataclass(frozen=True)
class PythonFactory:
    """Implements `GraphFactory`."""

    function: FactoryFunction
    about: About
    store: JetStreamStore | None

    async def build(self, call: FactoryCall) -> BuiltGraph:
        context = AttributeDict(call.context)
        runtime = internals.server_runtime(call.access, call.user, call.store, context)
        open_graph = self.function.call(call.config, runtime)
        graph = await open_graph.get()
        try:
            compiled = PythonGraph(self.about, graph, self.store, per_run=True)
        except Exception:
            await open_graph.close(_CLOSE_TIMEOUT)
            raise
        return BuiltGraph(compiled, open_graph.close)


def as_factory(value: Any, where: str) -> FactoryFunction | None:
    """Wrap a function that takes a config or a runtime. Any other value is built once: None."""
    wants = {}
    for parameter in inspect.signature(value).parameters.values() if _is_function(value) else ():
        annotation, name = str(parameter.annotation), parameter.name
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if "RunnableConfig" in annotation or name == "config":
            wants[name] = "config"
        elif "Runtime" in annotation or name == "runtime":
            wants[name] = "runtime"
        elif parameter.default is parameter.empty:
            wants[name] = "config"
    return FactoryFunction(value, where, wants) if wants else None


def _is_function(value: Any) -> bool:
    managers = (AbstractContextManager, AbstractAsyncContextManager)
    return callable(value) and not isinstance(value, managers)
