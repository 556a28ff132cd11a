"""`runwire dev`: a nats-server, an edge and workers, with the workers restarted on a change."""

import asyncio
import importlib.util
import os
import signal
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from urllib.parse import quote

import aiohttp
import click

from runwire.errors import SetupError
from runwire.folder_lock import lock_folder
from runwire.project.config import config_in
from runwire.sanitize import sanitize
from runwire.settings import ConnectionSettings
from runwire.storage.bus import Bus
from runwire.storage.catalog.presence import live_workers
from runwire.tasks import until_stopped
from runwire_cli.children import Child
from runwire_cli.local_nats import find_nats, free_port, start_nats, until_listening
from runwire_cli.options import settings_from
from runwire_cli.reloading import Reloader
from runwire_cli.settings import DEV_DEFAULTS, DevSettings
from runwire_worker.loading.targets import DEMO, Project, read_targets

_DRAIN_SECONDS = 2
_NATS_URL_FILE = "nats-url"


async def serve(targets: list[str], settings: DevSettings, stop: asyncio.Event) -> None:
    targets = [*targets, settings.config] if settings.config else targets
    targets = targets or [config_file.name if (config_file := config_in(Path.cwd())) else DEMO]
    if DEMO in targets and not importlib.util.find_spec("deepagents"):
        raise SetupError(
            "There is no langgraph.json here, and the demo needs Deep Agents."
            " Name a TARGET, or install Runwire with its [demo] extra."
        )
    if settings.model and DEMO not in targets:
        raise SetupError("--model is for the demo agent. Your own agent chooses its model.")
    if settings.debug_port and settings.workers > 1:
        raise SetupError("--debug-port needs --workers 1, since only one can listen on it.")
    asyncio.get_running_loop().add_signal_handler(signal.SIGHUP, stop.set)
    async with AsyncExitStack() as resources:
        await until_stopped(_Dev(targets, settings, resources).run(), stop)


class _Dev:
    def __init__(
        self, targets: list[str], settings: DevSettings, resources: AsyncExitStack
    ) -> None:
        self._targets = targets
        self._settings = settings
        self._resources = resources
        self._project = read_targets(targets)
        self._data = Path(settings.data_dir).expanduser().resolve()
        self._port = free_port(settings.host, settings.port)
        self._nats_port = _nats_port(self._data / _NATS_URL_FILE)
        self._nats = f"nats://127.0.0.1:{self._nats_port}"
        host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(settings.host, settings.host)
        self._url = f"http://{f'[{host}]' if ':' in host else host}:{self._port}"
        defaults = DEV_DEFAULTS | {"drain_timeout": _DRAIN_SECONDS}
        variables = {f"RUNWIRE_{name.upper()}": str(value) for name, value in defaults.items()}
        self._env = {key: os.environ.get(key, value) for key, value in variables.items()}
        self._env["RUNWIRE_DEBUG_PORT"] = str(settings.debug_port)
        self._env["RUNWIRE_WAIT_FOR_CLIENT"] = str(settings.wait_for_client)
        self._env["RUNWIRE_INDEX_DIR"] = os.getenv("RUNWIRE_INDEX_DIR") or str(self._data / "index")
        self._env |= {"RUNWIRE_NATS": self._nats, "RUNWIRE_MODEL": settings.model}
        prefix = {"prefix": os.environ["RUNWIRE_PREFIX"]} if os.getenv("RUNWIRE_PREFIX") else {}
        link = settings_from(ConnectionSettings, {"nats": self._nats, **prefix})
        self._link = Bus(link, "dev", quiet=True)
        self._reloader = Reloader(self._link, self._data, lambda: bool(self._workers))
        self._servers: list[Child] = []
        self._edge: Child | None = None
        self._workers: list[Child] = []

    async def run(self) -> None:
        await self._start_nats()
        self._resources.push_async_callback(self._link.close)
        await self._link.connect()
        self._resources.push_async_callback(self._stop_edge)
        await self._start_edge()
        changes = self._reloader.changes(self._watched)
        # It watches from its first step on. A file that is saved while the workers load counts.
        await anext(changes)
        self._resources.push_async_callback(self._stop_workers)
        await self._start_workers()
        await self._wait_until_served()
        self._print_urls()
        async for changed in changes:
            await self._note_lost_edge()
            if changed and self._settings.reload:
                click.echo(f"{sanitize(str(changed))} changed. Restarting the workers.")
                await self._stop_workers()
                await self._restart_edge_for_project()
                await self._start_workers()
            await self._replace_lost_workers()

    @property
    def _watched(self) -> Project:
        """The project whose files cause a reload when they change. The demo has none."""
        return Project() if self._targets == [DEMO] else self._project

    async def _start_nats(self) -> None:
        find_nats()  # Without one, no folder is made.
        self._lock_data()
        self._keep(server := await start_nats(self._data, self._nats_port))
        await until_listening(server, self._nats_port)
        self._check(self._servers)
        (self._data / _NATS_URL_FILE).write_text(self._nats + "\n")

    def _lock_data(self) -> None:
        """Two servers on one store would corrupt it."""
        self._resources.enter_context(lock_folder(self._data, "runwire dev", "--data-dir"))
        if self._data.name == ".runwire":
            (self._data / ".gitignore").write_text("*\n")

    def _keep(self, server: Child) -> None:
        self._servers.append(server)
        self._resources.push_async_callback(server.stop, _DRAIN_SECONDS + 3)

    async def _start_edge(self) -> None:
        arguments = ["--host", self._settings.host, "--port", str(self._port)]
        arguments += ["--allow-unauthenticated"] if self._settings.allow_unauthenticated else []
        env = dict(self._env)
        if config := self._project.edge_config:
            arguments += ["--project", str(config.path)]
            if config.declared.http and config.declared.http.cors:
                env["RUNWIRE_CORS_ORIGINS"] = os.environ.get("RUNWIRE_CORS_ORIGINS", "")
        self._edge = await Child.runwire("edge", *arguments, env=env)

    async def _stop_edge(self) -> None:
        if self._edge:
            await self._edge.stop(_DRAIN_SECONDS + 3)
            self._edge = None

    async def _restart_edge_for_project(self) -> None:
        """The edge runs a project's `auth` and `http.app`, which a change may concern."""
        was_concerned = any(config.concerns_edge for config in self._project.configs)
        with suppress(SetupError):  # The workers report a mistake.
            project = read_targets(self._targets)
            if project.edge_config or was_concerned or self._edge is None:
                self._project = project
                await self._stop_edge()
                await self._start_edge()

    async def _note_lost_edge(self) -> None:
        """Notice an edge that has exited. One that could not load waits for a change."""
        if self._edge and self._edge.exited and self._edge.process.returncode == 1:
            await self._stop_edge()
            click.echo("The edge stopped. It starts again when you save a file.")
        self._check([*self._servers, *filter(None, [self._edge])])

    async def _start_workers(self) -> None:
        """The rest start once the first has loaded, so that a mistake is reported once."""
        self._reloader.note_start(self._watched)
        self._workers = [await Child.runwire("worker", *self._targets, env=self._env)]
        while self._settings.workers > 1 and not await self._served(1):
            if self._workers[0].exited or not self._edge or self._edge.exited:
                return
        for _ in range(self._settings.workers - 1):
            self._workers.append(await Child.runwire("worker", *self._targets, env=self._env))

    async def _stop_workers(self) -> None:
        await asyncio.gather(*(worker.stop(_DRAIN_SECONDS + 5) for worker in self._workers))
        self._workers = []

    async def _replace_lost_workers(self) -> None:
        """Replace each worker that was killed. One that could not load waits for a change."""
        for worker in [worker for worker in self._workers if worker.exited]:
            await worker.stop(0)
            self._workers.remove(worker)
            if worker.process.returncode == 1:
                click.echo("A worker stopped. It starts again when you save a file.")
            else:
                self._workers.append(await Child.runwire("worker", *self._targets, env=self._env))

    async def _wait_until_served(self) -> None:
        while not await self._served(self._settings.workers):
            self._check([*self._workers, *filter(None, [self._edge])])

    async def _served(self, workers: int) -> bool:
        self._check(self._servers)
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"{self._url}/readyz", raise_for_status=True):
                if len(await live_workers(self._link)) >= workers:
                    return True
        await asyncio.sleep(0.05)
        return False

    def _check(self, children: list[Child]) -> None:
        for child in children:
            if child.exited and child.name == "nats-server":
                raise SetupError(f"nats-server stopped. See {self._data / 'nats.log'}.")
            if child.exited and child.process.returncode in (1, 2):
                raise SetupError()  # It has said why.
            if child.exited:
                raise SetupError(f"The {child.name} stopped with code {child.process.returncode}.")

    def _print_urls(self) -> None:
        click.echo(f"\nRunwire is ready. Open {self._url}, or point an AG-UI client at:\n")
        for source in self._project.sources:
            click.echo(f"  {self._url}/agents/{quote(source.name, safe='')}/runs")
        click.echo(f"\nLangGraph's own clients take the URL {self._url}.")
        if DEMO in self._targets and not self._settings.model:
            click.echo("\nThe demo's model is scripted. For a real one, add --model provider:name.")
        click.echo(f"\nNATS is at {self._nats}, and its data in {self._data}. Ctrl-C stops all.\n")


def _nats_port(url_file: Path) -> int:
    """The port of the last start if it is still free, so that a sink beside it can reconnect."""
    with suppress(OSError, ValueError, OverflowError, SetupError):
        return free_port(port=int(url_file.read_text().rpartition(":")[2]))
    return free_port()
