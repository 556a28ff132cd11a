"""A graph process, as its supervisor sees it."""

import asyncio
import signal
import socket
import tempfile
from asyncio.subprocess import Process
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Protocol

from runwire_worker.supervisor.blame import LostRun
from runwire_worker.supervisor.messages import (
    Adopt,
    Channel,
    Drop,
    Hold,
    Launch,
    Metrics,
    Ready,
    Scrape,
)
from runwire_worker.supervisor.shared_state import HEARTBEAT_EVERY, OVERBOOKING, SharedState

_SCRAPE_TIMEOUT = 2.0


class Spawned(Protocol):
    """As much of a process as a supervisor uses."""

    @property
    def pid(self) -> int: ...

    def send_signal(self, number: int, /) -> None: ...

    async def wait(self) -> int: ...


Spawn = Callable[[Sequence[int]], Awaitable[Spawned]]
"""Starts a graph process, and gives it the descriptors of a socket and of shared memory."""


async def spawn(command: Sequence[str], descriptors: Sequence[int]) -> Process:
    arguments = [*command, *map(str, descriptors)]
    return await asyncio.create_subprocess_exec(*arguments, pass_fds=descriptors)


class GraphProcess:
    def __init__(self, process: Spawned, channel: Channel, state: SharedState, name: str) -> None:
        self.name = name
        """Its label in metrics. A process that replaces it has the same one."""
        self.pid = process.pid
        self.state = state
        self.agents: dict[str, str] | None = None
        """The version of each agent that it serves. None until it is ready."""
        self.holds: dict[str, Hold] = {}
        """By the reply subject of the delivery."""
        self.stalled = False
        self.changed = asyncio.Event()
        """Set when it becomes ready, and when it drops its last delivery."""
        self._process = process
        self._channel = channel
        self._metrics = ""
        self._scraped = asyncio.Event()
        self._heartbeat, self._blocked_for = 0.0, 0.0

    @classmethod
    async def start(cls, spawn: Spawn, launch: Launch, name: str) -> "GraphProcess":
        ours, theirs = socket.socketpair()
        with theirs, tempfile.TemporaryFile() as memory:
            memory.truncate(SharedState.size_for(OVERBOOKING * launch.settings["concurrency"]))
            channel, state = Channel(ours), SharedState(memory.fileno())
            channel.send(launch)
            process = await spawn([theirs.fileno(), memory.fileno()])
        started = cls(process, channel, state, name)
        asyncio.get_running_loop().add_reader(ours, started.read_messages)
        return started

    def read_messages(self) -> None:
        """Take in all that the process has said so far."""
        if self._channel.closed:
            return
        for message in self._channel.receive():
            match message:
                case Hold():
                    self.holds[message.reply] = message
                case Drop():
                    self.holds.pop(message.reply, None)
                    if not self.holds:
                        self.changed.set()
                case Ready():
                    self.agents = message.agents
                    self.changed.set()
                case Metrics():
                    self._metrics = message.text
                    self._scraped.set()
        if self._channel.closed:
            asyncio.get_running_loop().remove_reader(self._channel.socket)

    def adopt(self, hold: Hold, *, spared: bool) -> None:
        self._channel.send(Adopt(hold, spared))

    def lost_runs(self) -> list[LostRun]:
        runs = [hold for hold in self.holds.values() if hold.run_key]
        return [LostRun(hold, self.state.executing_since(hold.slot)) for hold in runs]

    def kill_if_stalled(self, elapsed: float, timeout: float) -> None:
        """Time is added up from the supervisor's ticks, so a pause of both is not a stall."""
        beat = self.state.heartbeat
        blocked = self.agents is not None and beat == self._heartbeat
        self._heartbeat, self._blocked_for = beat, self._blocked_for + elapsed if blocked else 0
        if self._blocked_for > timeout + HEARTBEAT_EVERY:
            self.stalled = True
            self.signal(signal.SIGKILL)

    async def metrics(self) -> str:
        """Its metrics in Prometheus's format. For a blocked process, the last that it gave."""
        if self.agents is not None and self._blocked_for < _SCRAPE_TIMEOUT:
            self._scraped.clear()
            self._channel.send(Scrape())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._scraped.wait(), _SCRAPE_TIMEOUT)
        return self._metrics

    def signal(self, number: int) -> None:
        with suppress(ProcessLookupError):
            self._process.send_signal(number)

    async def exited(self) -> int:
        code = await self._process.wait()
        self.read_messages()
        asyncio.get_running_loop().remove_reader(self._channel.socket)
        self._channel.closed = True
        self._channel.socket.close()
        return code
