"""All viewers of an edge."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

from aiohttp import web

from runwire.core.run import Run
from runwire.errors import NewerFormat, Refusal
from runwire.nats.connection import BrokerError
from runwire.storage.runs.streams import EventsGone
from runwire_edge.access.caller import Caller
from runwire_edge.access.quotas import Quotas
from runwire_edge.fanout.large_answers import LargeAnswers
from runwire_edge.fanout.viewer import TRACE_HEADER, Viewer
from runwire_edge.resources import Resources


class Viewers:
    def __init__(self, resources: Resources, quotas: Quotas) -> None:
        self.large_answers = LargeAnswers(resources.settings.snapshot_buffer)
        self._resources = resources
        self._quotas = quotas
        self._viewers: set[Viewer] = set()
        """Those whose response has begun."""

    @contextmanager
    def open(self, request: web.Request, caller: Caller, agent: str) -> Iterator[Viewer]:
        """Make a viewer, which counts against its caller's limit. Nothing is sent yet."""
        self._resources.refuse_if_draining()
        with self._quotas.stream(caller):
            yield Viewer(request, agent, caller.expires, self.large_answers)

    @asynccontextmanager
    async def streaming(self, viewer: Viewer, run: Run | None = None) -> AsyncIterator[None]:
        """Send the response's headers. From here on, a failure can only cut the connection."""
        if run:
            viewer.response.headers[TRACE_HEADER] = run.trace_id
        await viewer.response.prepare(viewer.request)
        self._viewers.add(viewer)
        try:
            yield
        except (EventsGone, BrokerError, NewerFormat, Refusal):
            viewer.cut()
        except ConnectionError:
            raise
        except Exception:
            viewer.cut()
            raise
        finally:
            self._viewers.remove(viewer)

    def count_by_agent(self) -> dict[str, int]:
        return Counter(viewer.agent for viewer in self._viewers.copy())

    async def sweep(self) -> None:
        now, settings = time.monotonic(), self._resources.settings
        buffer = -1 if self.large_answers.crowded else settings.viewer_buffer
        for viewer in list(self._viewers):
            await viewer.sweep(now, settings.keepalive, buffer)

    async def drain(self, timeout: float) -> None:
        """Cut GET streams, which reconnect. Let POST streams finish, since those do not."""
        until = time.monotonic() + timeout
        while self._viewers:
            for viewer in list(self._viewers):
                if viewer.reconnects or time.monotonic() >= until:
                    viewer.cut()
            await asyncio.sleep(0.05)
