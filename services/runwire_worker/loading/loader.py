"""Imports the agents of a project."""

import hashlib
import logging
import os
import sys
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, cast

from langgraph.store.base import IndexConfig, TTLConfig, ensure_embeddings

from runwire.errors import quote
from runwire.project.config import JAVASCRIPT, ProjectFile, refuse_server_variables
from runwire.project.handlers import Handlers
from runwire.project.importing import explaining, import_object
from runwire_worker.graphs.langgraph.description import About
from runwire_worker.graphs.langgraph.internals import AnyPregel
from runwire_worker.graphs.langgraph.language import CompiledGraph, GraphFactory
from runwire_worker.graphs.langgraph.served_graph import ServedGraph
from runwire_worker.graphs.node.compiled import NodeGraph
from runwire_worker.graphs.node.engine import GraphHandle
from runwire_worker.graphs.node.factories import NodeFactory
from runwire_worker.graphs.python.assumptions import check_deep_agents, check_langgraph
from runwire_worker.graphs.python.compiled import PythonGraph
from runwire_worker.graphs.python.factories import FactoryFunction, PythonFactory, as_factory, build
from runwire_worker.library_versions import below_floors
from runwire_worker.loading.javascript import LoadedInNode, NodeLoader, digest_of_sources, folder_of
from runwire_worker.loading.targets import Project, Source
from runwire_worker.persistence.store.scoping import StoreScopes
from runwire_worker.persistence.store.store import JetStreamStore

log = logging.getLogger("runwire.worker")


async def load(
    project: Project,
    resources: AsyncExitStack,
    store: JetStreamStore | None = None,
    version: str = "",
    stall_timeout: float | None = None,
    *,
    scoped_store: bool = True,
) -> list[ServedGraph]:
    """Load each agent. A graph that is built once stays open until `resources` closes.

    With a `stall_timeout`, this process exits if Node dies or is blocked for that long.
    """
    refuse_server_variables(os.environ)
    await check_langgraph()
    for warning in below_floors():
        log.warning("%s", warning)
    loaded: list[LoadedInNode | FactoryFunction | AnyPregel] = []
    nodes = NodeLoader(resources)
    for source in project.sources:
        if source.reference.is_javascript:
            loaded.append(await nodes.load(source))
            continue
        with explaining(f"the agent {quote(source.name)}"):
            value = source.value
            if value is None:
                value = import_object(source.reference, project.import_paths)
            factory = as_factory(value, str(source.reference))
            loaded.append(factory or await build(value, str(source.reference), resources))
    check_deep_agents()
    python_code = _digest_of_code(project)
    stores = {id(config): _store_of(config, store) for config in project.configs}
    scopes = {id(config): _scopes_of(config) for config in project.configs if scoped_store}
    agents: list[ServedGraph] = []
    for source, graph in zip(project.sources, loaded, strict=True):
        code = (
            digest_of_sources(folder_of(source)) if source.reference.is_javascript else python_code
        )
        about = _about(source, code, version)
        own_store = stores.get(id(source.file), store)
        with explaining(f"the agent {quote(source.name)}"):
            built = _source_of(graph, about, own_store)
            agents.append(ServedGraph(about, built, own_store, scopes.get(id(source.file))))
    if stall_timeout:
        for node in nodes.processes.values():
            node.guard(stall_timeout)
    return agents


def _about(source: Source, code: str, version: str) -> About:
    if source.file is None:
        return About(source.name, source.description, "", code, version)
    checkpointer = source.file.declared.checkpointer
    serde = checkpointer.serde if checkpointer else None
    auth, ttl = source.file.auth_path, source.file.thread_ttl
    return About(source.name, source.description, auth, code, version, serde, ttl)


def _scopes_of(config: ProjectFile) -> StoreScopes | None:
    if not config.auth_path:
        return None
    with explaining("`auth`, which a worker needs for the store unless it has --no-scoped-store"):
        auth = import_object(config.reference(config.auth_path, "`auth`"), config.import_paths)
    handlers = Handlers(auth)
    return StoreScopes(handlers) if handlers.guards("store") else None


def _source_of(
    loaded: LoadedInNode | FactoryFunction | AnyPregel, about: About, store: JetStreamStore | None
) -> CompiledGraph | GraphFactory:
    match loaded:
        case LoadedInNode(node, dict(description)):
            return NodeGraph(about, GraphHandle(node, about.name), description, store)
        case LoadedInNode(node):
            return NodeFactory(node, about, store)
        case FactoryFunction():
            return PythonFactory(loaded, about, store)
    return PythonGraph(about, loaded, store, per_run=False)


def _store_of(config: ProjectFile, store: JetStreamStore | None) -> JetStreamStore | None:
    declared = config.declared.store
    if store is None or declared is None:
        return store
    index = None
    if declared.index:
        with explaining("`store.index.embed`"):
            embed = _embedder(config, declared.index.embed)
            index = IndexConfig(
                dims=declared.index.dims,
                embed=ensure_embeddings(embed),
                fields=declared.index.fields,
            )
    ttl = cast(TTLConfig, declared.ttl.model_dump()) if declared.ttl else None
    return store.configured(index, ttl)


def _embedder(config: ProjectFile, spec: str) -> Any:
    """`spec` names a function of the project, or a provider's model, as in `openai:name`."""
    where = spec.rpartition(":")[0]
    is_module = "." in where and ":" not in where
    if (
        where.endswith((".py", *JAVASCRIPT))
        or is_module
        or (config.path.parent / f"{where}.py").exists()
    ):
        return import_object(config.reference(spec, "`store.index.embed`"), config.import_paths)
    return spec


def _digest_of_code(project: Project) -> str:
    """A digest of the project's own modules that have been imported."""
    modules = [s.reference.module for s in project.sources]
    roots = [*project.import_paths, *(path.parent for path in modules if isinstance(path, Path))]
    starts, installed = tuple(map(str, roots)), (sys.prefix, sys.base_prefix)
    digests = set()
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        is_own = file.startswith(starts) and not file.startswith(installed)
        if file.endswith(".py") and (is_own or name in modules) and Path(file).is_file():
            digests.add(hashlib.sha256(Path(file).read_bytes()).hexdigest())
    return hashlib.sha256("".join(sorted(digests)).encode()).hexdigest()
