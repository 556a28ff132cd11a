"""Follows the frames of a run of the LangGraph API.

As for events, a live batch counts only if it starts where the reader is, and anything else is read
from the stream. The run's "ended" record says when there is no more.
"""

from collections import deque
from collections.abc import AsyncGenerator
from typing import NamedTuple

from runwire.core.cursor import Cursor
from runwire.core.run import Run
from runwire.nats.fast_client import Incoming
from runwire.nats.journal import republished
from runwire.storage.run_events import Batch, Batcher, EventsGone, RunEvents
from runwire_edge.fanout.watch import ThreadWatch

# Beyond this a slow reader's live batches are dropped, and it reads them from the stream later.
_BUFFER_BYTES = 1 << 20


class Frame(NamedTuple):
    event: bytes
    data: bytes
    cursor: Cursor


async def follow_frames(
    watch: ThreadWatch, run: Run, cursor: Cursor
) -> AsyncGenerator[list[Frame], None]:
    """Yield the frames after a cursor, until the run has ended. Raises `EventsGone`."""
    bus, thread = watch.log.bus, watch.log.thread
    stored, batcher = RunEvents(bus, thread, run, "frames"), Batcher(run.key)
    live: deque[Batch] = deque()
    read_on = 0

    async def receive(message: Incoming) -> None:
        if batch := batcher.feed(republished(message)):
            if sum(len(one.lines) for one in live) > _BUFFER_BYTES:
                live.clear()
            live.append(batch)
            watch.changed()

    def has_news() -> bool:
        return bool(live or run.ended or thread.deleted or read_on != bus.connects)

    subject = bus.subjects.of("liveframes", thread.agent, thread.id, run.id)
    unsubscribe = await bus.subscribe(subject, receive)
    try:
        while True:
            while live and live[0].offset <= cursor.seen:
                if frames := _after(live.popleft(), cursor):
                    cursor = frames[-1].cursor
                    yield frames
            ended, connects = run.ended, bus.connects
            if ended and ended.frames == cursor.seen:
                return
            if live or ended or read_on != connects:
                read_on, after = connects, cursor.after
                live.clear()
                while page := await stored.page(after):
                    after = page[-1].seq
                    for batch in page:
                        if frames := _after(batch, cursor):
                            cursor = frames[-1].cursor
                            yield frames
            if thread.deleted or (ended and cursor.seen < (ended.frames or 0)):
                raise EventsGone(run.id)
            if ended:
                return
            await watch.until(has_news)
    finally:
        await unsubscribe()


def _after(batch: Batch, cursor: Cursor) -> list[Frame]:
    if batch.offset > cursor.seen:
        raise EventsGone(cursor.key)
    lines = batch.lines.split(b"\n")[cursor.seen - batch.offset : -1]
    parts = (line.partition(b"\t") for line in lines)
    return [
        Frame(event, data, Cursor(cursor.key, batch.first - 1, seen))
        for seen, (event, _, data) in enumerate(parts, cursor.seen + 1)
    ]
