"""`runwire check`: how a project will be served, found out without NATS."""

from collections.abc import Iterator
from contextlib import AsyncExitStack

import msgspec

from runwire.errors import SetupError, quote
from runwire.project.importing import explain
from runwire.project.unused import describe_keys
from runwire.rpc.worker_queries import Describe
from runwire.sanitize import sanitize
from runwire_worker.graphs.langgraph.description import settable_keys
from runwire_worker.graphs.langgraph.served_graph import ServedGraph
from runwire_worker.library_versions import below_floors
from runwire_worker.loading.loader import load
from runwire_worker.loading.targets import Project

_FIELDS = ["state", "settable", "context", "tools", "approvals"]
_STAND_IN = (
    "Its factory was called with no run, config or user, and may have given a stand-in."
    " A run's graph can have other state, tools and approvals."
)


class GraphReport(msgspec.Struct):
    name: str
    state: list[str] = []
    settable: list[str] = []
    """The keys of `state` that an AG-UI client may set."""
    context: list[str] = []
    tools: list[str] = []
    approvals: list[str] = []
    unseen: list[str] = []
    """The fields above that are not known before a run. They hold what could be seen with none."""
    warnings: list[str] = []


class Report(msgspec.Struct):
    graphs: list[GraphReport]
    files: dict[str, dict[str, str]]
    """For each `langgraph.json`, how each of its keys is served."""
    warnings: list[str]

    def lines(self) -> Iterator[str]:
        for graph in self.graphs:
            yield quote(graph.name)
            for field in _FIELDS:
                yield f"  {field}: {_listed(getattr(graph, field), field in graph.unseen)}"
            yield from (f"  Warning: {warning}" for warning in graph.warnings)
        for path, keys in self.files.items():
            yield sanitize(path)
            yield from (f"  {quote(key)}: {how}" for key, how in keys.items())
        yield from (f"Warning: {warning}" for warning in self.warnings)


def _listed(names: list[str], is_unseen: bool) -> str:
    listed = ", ".join(map(quote, names))
    if is_unseen:
        return "not known before a run" + (f". With no run: {listed}" if names else "")
    return listed or "none"


async def check(project: Project) -> Report:
    """Raises `SetupError` if an agent does not load."""
    async with AsyncExitStack() as resources:
        agents = await load(project, resources)
        graphs = [await _check_graph(agent) for agent in agents]
    files = {str(config.path): describe_keys(config) for config in project.configs}
    return Report(graphs, files, [*project.warnings, *below_floors()])


async def _check_graph(agent: ServedGraph) -> GraphReport:
    try:
        answer = await agent.answer(Describe(what="schemas"), None, show_errors=True)
    except SetupError:
        raise
    except Exception as error:
        return GraphReport(
            agent.name,
            unseen=_FIELDS,
            warnings=[f"With no run, its factory fails: {explain(error)}"],
        )
    context = msgspec.json.decode(answer)["context_schema"] or {}
    async with agent.without_run("assistants.read") as compiled:
        warnings = [f"Its {kind} is replaced by JetStream." for kind in compiled.replaced()]
        if agent.has_factory:
            warnings.append(_STAND_IN)
        if sync := compiled.sync_tools():
            warnings.append(f"A stop cannot end these sync tools: {', '.join(map(quote, sync))}.")
        if compiled.shape.has_model_node and not compiled.shape.takes_frontend_tools:
            warnings.append("It has no frontend middleware, so it ignores a frontend's tools.")
        gated = compiled.gated_tools()
        messages = ["messages"] if compiled.schema.takes_messages else []
        return GraphReport(
            agent.name,
            state=[*messages, *(compiled.shape.keys.own or ())],
            settable=settable_keys(agent.name, compiled),
            context=list(context.get("properties", ())),
            tools=compiled.tools,
            approvals=sorted(set(gated or ()).union(*compiled.shape.gates.values())),
            unseen=_FIELDS if agent.has_factory else ["approvals"] if gated is None else [],
            warnings=warnings,
        )
