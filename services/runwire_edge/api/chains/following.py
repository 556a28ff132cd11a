"""Follows a chain until it ends or waits for an answer."""

from collections.abc import AsyncGenerator, Awaitable, Callable

from runwire.agui import events as ev
from runwire.core.chains import Chain
from runwire.core.run import Run
from runwire.storage.runs.streams import StreamKind
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.threads.reading import until_ended
from runwire_edge.threads.thread_access import ThreadAccess

Watcher = Callable[[Run], Awaitable[None]]


async def until_at_rest(access: ThreadAccess, chain: Chain, watch: Watcher | None = None) -> Chain:
    """`watch` is called with each open run. Raises `EventsGone` if the thread is deleted."""
    while run := chain.open_run:
        if watch:
            await watch(run)
        await until_ended(access, run)
        chain = Chain.starting_with(chain.thread, chain.runs[0])
    return chain


async def events_of(
    access: ThreadAccess, viewer: Viewer, run: Run
) -> AsyncGenerator[list[ev.Event], None]:
    """All events of a run, in batches. Close the iterator after use."""
    async with access.feed(run, StreamKind.EVENTS) as feed:
        async for lines in feed.read(viewer):
            yield ev.decode_lines(lines)
