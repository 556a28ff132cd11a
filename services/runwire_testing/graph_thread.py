"""A graph process that is a thread of the test's own process, so it can serve graph objects."""

import asyncio
import os
import signal
import threading
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from contextvars import ContextVar

from runwire.settings import WorkerSettings
from runwire_worker.execution.supervisor_link import SupervisorLink
from runwire_worker.loading.targets import Project
from runwire_worker.serve import serve_graphs

server_ended: ContextVar[threading.Event | None] = ContextVar("server_ended", default=None)
"""In a graph's code, an event that is set once its server has stopped."""


class GraphThread:
    """It has its own event loop. An agent that blocks it leaves the edge and the leases running."""

    def __init__(self, project: Project, settings: WorkerSettings) -> None:
        self.pid = os.getpid()
        self.failure: Exception | None = None
        self._project, self._settings = project, settings
        self._stop_wanted: Future[None] = Future()
        self._exit_code: Future[int] = Future()

    async def spawn(self, descriptors: Sequence[int]) -> "GraphThread":
        work = self._serve(*map(os.dup, descriptors))
        threading.Thread(
            target=asyncio.run, args=[work], name="runwire-graphs", daemon=True
        ).start()
        return self

    def send_signal(self, number: int) -> None:
        """Stop the thread. It cannot be killed, so SIGKILL only ends the wait for it."""
        if not self._stop_wanted.done():
            self._stop_wanted.set_result(None)
        if number == signal.SIGKILL:
            self._exit(1)

    async def wait(self) -> int:
        return await asyncio.shield(asyncio.wrap_future(self._exit_code))

    async def _serve(self, socket: int, memory: int) -> None:
        stop, loop = asyncio.Event(), asyncio.get_running_loop()

        def stop_soon(_: object) -> None:
            with suppress(RuntimeError):  # The loop has ended already.
                loop.call_soon_threadsafe(stop.set)

        self._stop_wanted.add_done_callback(stop_soon)
        server_ended.set(ended := threading.Event())
        link = SupervisorLink(socket, memory, on_lost=stop.set)
        try:
            await serve_graphs(self._project, self._settings, link, stop, owns_process=False)
        except Exception as error:
            self.failure = error
        finally:
            link.close()
            ended.set()
            self._exit(1 if self.failure else 0)

    def _exit(self, code: int) -> None:
        with suppress(InvalidStateError):
            self._exit_code.set_result(code)
