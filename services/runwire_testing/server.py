"""A whole Runwire for a test: a nats-server of its own, and an edge and a worker in threads."""

import asyncio
import os
import tempfile
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any, Self

from runwire.errors import SetupError
from runwire.project.config import apply_env
from runwire.settings import EdgeSettings, WorkerSettings
from runwire_cli.local_nats import free_port, start_nats, until_listening
from runwire_cli.settings import DEV_DEFAULTS
from runwire_edge.serve import new_edge, serve_edge
from runwire_testing.graph_thread import GraphThread
from runwire_worker.loading.targets import Project, read_targets, source_of
from runwire_worker.supervisor.supervisor import Supervisor

Target = str | os.PathLike[str] | Mapping[str, Any]

_DEFAULTS = DEV_DEFAULTS | {"port": 0, "drain_timeout": 0.05}
_SETTINGS = EdgeSettings.model_fields.keys() | WorkerSettings.model_fields.keys()
# These concern separate processes, or NATS, which each server has of its own.
_FIXED = {"nats", "processes", "metrics_port", "debug_port", "wait_for_client", "replicas"}
_FIXED |= {"log_format", "log_level"}


def serve(*targets: Target, **settings: Any) -> "Server":
    """Serve agents for as long as a `with` or `async with` block lasts.

    A target is what `runwire dev` takes, or a mapping from names to graphs or factories. `settings`
    are the flags of the edge and the worker, as in `jwt_secret="..."`.
    """
    if refused := settings.keys() - (_SETTINGS - _FIXED):
        raise TypeError(f"serve() takes no setting {min(refused)!r}.")
    return Server(_read_project(targets), _DEFAULTS | settings)


def _read_project(targets: tuple[Target, ...]) -> Project:
    named = [pair for target in targets if isinstance(target, Mapping) for pair in target.items()]
    texts = [os.fspath(target) for target in targets if not isinstance(target, Mapping)]
    texts += [f"{name}={value}" for name, value in named if isinstance(value, str)]
    sources = [source_of(name, value) for name, value in named if not isinstance(value, str)]
    project = read_targets(texts, sources)
    if not project.sources:
        raise TypeError('serve() needs an agent, as in serve({"name": graph}).')
    return project


class Server:
    url: str
    """The edge, for any client."""
    nats_url: str

    def __init__(self, project: Project, settings: dict[str, Any]) -> None:
        self._project, self._settings = project, settings

    def __enter__(self) -> Self:
        self._started: Future[None] = Future()
        self._leaving = threading.Event()
        self._failure: Exception | None = None
        self._thread = threading.Thread(target=self._run, name="runwire-edge", daemon=True)
        self._thread.start()
        try:
            self._started.result()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *error: object) -> None:
        self._leaving.set()
        self._thread.join()
        if self._failure:
            raise self._failure

    async def __aenter__(self) -> Self:
        return await asyncio.to_thread(self.__enter__)

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self.__exit__)

    def _run(self) -> None:
        added = self._project.env.keys() - os.environ.keys()
        apply_env(self._project.env)
        try:
            with tempfile.TemporaryDirectory(prefix="runwire-") as folder:
                asyncio.run(self._serve(Path(folder)))
        except Exception as error:
            self._failure = error
        finally:
            for name in added:
                os.environ.pop(name, None)
            if not self._started.done():
                self._started.set_exception(self._failure or SetupError("It stopped at its start."))
                self._failure = None

    async def _serve(self, folder: Path) -> None:
        async with AsyncExitStack() as resources:
            nats = await start_nats(folder, port := free_port())
            resources.push_async_callback(nats.stop, 0)
            await until_listening(nats, port)
            if nats.exited:
                raise SetupError(f"nats-server stopped:\n{(folder / 'nats.log').read_text()}")
            self.nats_url = f"nats://127.0.0.1:{port}"
            await self._serve_on_nats(self._settings | {"nats": self.nats_url})

    async def _serve_on_nats(self, settings: dict[str, Any]) -> None:
        def part_for(fields: Mapping[str, object]) -> dict[str, Any]:
            return {name: value for name, value in settings.items() if name in fields}

        def listening(port: int) -> None:
            self.url = f"http://127.0.0.1:{port}"

        if config := self._project.edge_config:
            settings = {"project": str(config.path)} | settings
        edge = new_edge(EdgeSettings(**part_for(EdgeSettings.model_fields)))
        for_worker = WorkerSettings(**part_for(WorkerSettings.model_fields))
        graphs = GraphThread(self._project, for_worker)
        supervisor, stop = Supervisor(graphs.spawn, [], for_worker), asyncio.Event()
        services = [asyncio.create_task(serve_edge(edge, stop, listening))]
        while not self._leaving.is_set() and not any(service.done() for service in services):
            # One at a time, since NATS 2.9 can crash when two clients create the same stream.
            if edge.ready and len(services) == 1:
                services.append(asyncio.create_task(supervisor.run(stop)))
            if supervisor.ready and not self._started.done():
                self._started.set_result(None)
            await asyncio.sleep(0.005)
        stop.set()
        ends = await asyncio.gather(*services, return_exceptions=True)
        if failure := graphs.failure or next(filter(None, ends), None):
            raise failure
