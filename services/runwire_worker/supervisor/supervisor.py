"""The supervisor: it starts a worker's graph processes, and keeps the leases of their runs.

The rules:

1. A graph process tells the supervisor of a delivery before it claims the run. The supervisor reads
   all that its processes have said before it answers a probe. So a live run is never denied.
2. The supervisor extends the leases. It runs no agent code, so a tool that holds the GIL causes no
   takeover.
3. When a process dies, `blame.py` decides what becomes of its runs, and no lease has to lapse.
4. A process whose event loop is blocked for `--stall-timeout` is killed.
5. A graph process ends at once if its supervisor does. The leases then lapse.

Events and checkpoints go from a graph process straight to NATS. Fencing protects them as it does
between workers, so a wrong decision here costs time and nothing else.
"""

import asyncio
import logging
import secrets
import signal
import time
from collections.abc import Coroutine
from contextlib import AsyncExitStack
from typing import Any

from runwire.errors import SetupError, quote
from runwire.nats.connection import Connection
from runwire.nats.receipts import Receipt
from runwire.nats.versions import AgentVersion, VersionBeacon
from runwire.settings import WorkerSettings
from runwire.storage.catalog.presence import Presence, answer_roll_calls
from runwire.storage.runs.lease import Ownership, answer_probes
from runwire.storage.threads.work_queue import forget_dead_pulls
from runwire.tasks import Tasks, until_first_ends
from runwire_worker.supervisor.blame import judge
from runwire_worker.supervisor.graph_process import GraphProcess, Spawn
from runwire_worker.supervisor.messages import Hold, Launch

log = logging.getLogger("runwire.worker")

_TICK = 0.125
_RESTART_DELAY = 1.0
# Each costs as much memory as any graph process. Further suspects go back to the queue.
_MOST_ISOLATED = 8
# A stopping process has `--drain-timeout`, then this long to hand over its runs and exit.
_STOP_GRACE = 10.0


class Supervisor:
    def __init__(self, spawn: Spawn, targets: list[str], settings: WorkerSettings) -> None:
        self.id = secrets.token_hex(6)
        self._spawn = spawn
        self._targets = targets
        self._settings = settings
        self._connection = Connection(settings, "worker", label="NATS (connection for leases)")
        self._listening = self._stopping = False
        self._beacon = VersionBeacon(self._connection)
        self._agents: dict[str, str] = {}
        """The version of each agent, in the process that was ready last."""
        self._regular: list[GraphProcess] = []
        self._isolated: list[GraphProcess] = []
        self._isolations = 0
        """How many isolated processes run or are being started."""
        self._awaiting_isolation: list[list[Hold]] = []
        """The groups of runs whose process is being started."""
        self._spared: dict[str, float] = {}
        """The keys of the runs that a death does not count against, each with its time limit."""
        self._tasks = Tasks()
        self._failure: asyncio.Future[None] = asyncio.get_running_loop().create_future()

    @property
    def ready(self) -> bool:
        serving = any(process.agents is not None for process in self._regular)
        return serving and self._listening and self._connection.connected and not self._stopping

    async def metrics(self) -> dict[str, str]:
        processes = self._processes
        pages = await asyncio.gather(*(process.metrics() for process in processes))
        return {process.name: page for process, page in zip(processes, pages, strict=True)}

    async def run(self, stop: asyncio.Event) -> None:
        try:
            await until_first_ends(self._keep_leases(), self._watch(), self._serve(stop))
        finally:
            for process in self._processes:
                process.signal(signal.SIGKILL)
            await self._connection.close()

    @property
    def _processes(self) -> list[GraphProcess]:
        return self._regular + self._isolated

    async def _serve(self, stop: asyncio.Event) -> None:
        try:
            await until_first_ends(self._start_processes(), self._until_failed(), stop.wait())
        finally:
            self._stopping = True
            # This comes first, so that the runs which are handed over do not wait for this worker.
            await self._beacon.show(set())
            for process in self._processes:
                process.signal(signal.SIGTERM)
        await self._tasks.wait(self._settings.drain_timeout + _STOP_GRACE)
        if self._failure.done():
            self._failure.result()

    async def _until_failed(self) -> None:
        await asyncio.wait([self._failure])

    async def _start_processes(self) -> None:
        """The rest start once the first has loaded, so that a mistake is reported once."""
        count = self._settings.processes
        for number in range(count):
            name = str(number + 1) if count > 1 else ""
            self._tasks.start("keep a graph process running", self._keep_running(name))
            while not self.ready:
                await asyncio.sleep(0.005)
        while sum(process.agents is not None for process in self._regular) < count:
            await asyncio.sleep(0.005)
        log.info("Worker %s serves %s", self.id, ", ".join(self._agents))
        await self._until_failed()

    async def _start(self, name: str, *, isolated: bool) -> GraphProcess:
        launch = Launch(self.id, self._targets, self._settings.model_dump(), isolated)
        process = await GraphProcess.start(self._spawn, launch, name)
        (self._isolated if isolated else self._regular).append(process)
        self._promise_leases()
        if self._stopping:
            process.signal(signal.SIGTERM)
        return process

    async def _keep_running(self, name: str) -> None:
        while not self._stopping:
            try:
                process = await self._start(name, isolated=False)
            except OSError as error:
                log.error("Cannot start a graph process: %s; trying again", error)
                await asyncio.sleep(_RESTART_DELAY)
                continue
            code = await self._until_exit(process, self._note_agents(process))
            if process.agents is not None or self._stopping:
                continue
            if code == 1 or not self._agents:
                # With code 1 the process has said why it cannot load.
                reason = [] if code == 1 else [f"The agents did not load: {_cause(process, code)}."]
                self._stopping = True
                self._failure.set_exception(SetupError(*reason))
            else:
                await asyncio.sleep(_RESTART_DELAY)

    async def _note_agents(self, process: GraphProcess) -> None:
        while process.agents is None:
            await process.changed.wait()
        self._agents = process.agents

    async def _run_isolated(self, group: list[Hold]) -> None:
        try:
            process = await self._start(f"isolated-{group[0].seq}", isolated=True)
            await self._until_exit(process, self._hand_to(process, group))
        finally:
            self._isolations -= 1
            if group in self._awaiting_isolation:
                self._awaiting_isolation.remove(group)
                await self._give_back(group)

    async def _hand_to(self, process: GraphProcess, group: list[Hold]) -> None:
        await self._note_agents(process)
        self._awaiting_isolation.remove(group)
        for hold in group:
            process.holds[hold.reply] = hold
            process.adopt(hold, spared=hold.run_key in self._spared)
        while process.holds:
            process.changed.clear()
            await process.changed.wait()
        process.signal(signal.SIGTERM)

    async def _until_exit(self, process: GraphProcess, meanwhile: Coroutine[Any, Any, None]) -> int:
        task = self._tasks.start("attend to a graph process", meanwhile)
        code = await process.exited()
        task.cancel()
        (self._regular if process in self._regular else self._isolated).remove(process)
        if process.agents is not None and (code or process.holds):
            await self._recover(process, code)
        return code

    async def _recover(self, process: GraphProcess, code: int) -> None:
        runs = process.lost_runs()
        verdict = judge(runs, crashed=process.stalled or code != -signal.SIGKILL)
        log.error(
            "Graph process %d is lost with %d runs: %s. %s",
            process.pid,
            len(runs),
            _cause(process, code),
            f"It counts against run {quote(verdict.blamed.run_id)}"
            if verdict.blamed
            else "It counts against no run",
        )
        for run in runs:
            self._spared.pop(run.hold.run_key, None)
            if run.hold is not verdict.blamed:
                self._spared[run.hold.run_key] = run.hold.until
        given_back = verdict.given_back + [h for h in process.holds.values() if not h.run_key]
        for group in verdict.isolated:
            if self._stopping or self._isolations >= _MOST_ISOLATED:
                given_back += group
            else:
                self._isolations += 1
                self._awaiting_isolation.append(group)
                self._tasks.start("retry runs apart", self._run_isolated(group))
        await self._give_back(given_back)

    async def _give_back(self, holds: list[Hold]) -> None:
        for agent in {hold.agent for hold in holds}:
            await forget_dead_pulls(self._connection, agent)
        for hold in holds:
            await Receipt(self._connection, hold.reply).give_back()

    def _holds(self) -> list[Hold]:
        """The deliveries to keep alive. None is kept past its run's time limit."""
        for process in self._processes:
            process.read_messages()
        groups = [[*p.holds.values()] for p in self._processes] + self._awaiting_isolation
        now = time.time()
        return [hold for group in groups for hold in group if now < hold.until]

    def _ownership(self, run_key: str) -> Ownership:
        if any(hold.run_key == run_key for hold in self._holds()):
            return Ownership.HELD
        return Ownership.SPARED if run_key in self._spared else Ownership.LOST

    def _versions(self) -> set[AgentVersion]:
        """A process that is being replaced still counts. Its successor may load other code."""
        served = [process.agents for process in self._regular if process.agents] or [self._agents]
        return set() if self._stopping else {pair for agents in served for pair in agents.items()}

    def _presence(self) -> Presence | None:
        if not self.ready:
            return None
        serving = (process for process in self._regular if process.agents is not None)
        free = sum(max(0, self._settings.concurrency - len(p.holds)) for p in serving)
        return Presence(sorted(self._versions()), free)

    async def _keep_leases(self) -> None:
        # Until the agents have loaded, a warning about NATS would only hide a mistake in them.
        while not self._agents:
            await asyncio.sleep(0.005)
        connection = self._connection
        await connection.connect()
        await self._beacon.show(self._versions())
        await answer_roll_calls(connection, self._presence)
        await answer_probes(connection, self.id, self._ownership)
        self._listening = True
        self._promise_leases()
        await until_first_ends(self._extend_leases(), connection.until_closed())

    async def _extend_leases(self) -> None:
        while True:
            for hold in self._holds():
                await Receipt(self._connection, hold.reply).extend()
            now = time.time()
            self._spared = {key: until for key, until in self._spared.items() if now < until}
            await asyncio.sleep(self._settings.lease / 4)

    async def _watch(self) -> None:
        timeout = self._settings.stall_timeout or self._settings.run_timeout
        while True:
            await asyncio.sleep(_TICK)
            self._promise_leases()
            if self._listening:
                await self._beacon.show(self._versions())
            for process in self._processes:
                process.kill_if_stalled(_TICK, timeout)

    def _promise_leases(self) -> None:
        connected = self._listening and self._connection.connected
        for process in self._processes:
            process.state.promise_leases(self._settings.lease if connected else 0)


def _cause(process: GraphProcess, code: int) -> str:
    if process.stalled:
        return "its event loop was blocked for --stall-timeout"
    if code == -signal.SIGKILL:
        return "it was killed, perhaps for lack of memory"
    return f"it exited with code {code}" if code >= 0 else f"it got signal {-code}"


async def supervise(
    spawn: Spawn, targets: list[str], settings: WorkerSettings, stop: asyncio.Event
) -> None:
    supervisor = Supervisor(spawn, targets, settings)
    async with AsyncExitStack() as resources:
        if settings.metrics_port:
            # Imported here, because the HTTP server is a quarter of this process's memory.
            from runwire.http_server import serve_probes
            from runwire_worker.supervisor.scraping import merge_pages

            async def page() -> bytes:
                return merge_pages(await supervisor.metrics())

            await resources.enter_async_context(
                serve_probes(settings, lambda: supervisor.ready, page)
            )
        await supervisor.run(stop)
