"""A viewer is told that events are gone only if they are."""

import time

from runwire.agui.events import RunError
from runwire.core.records import Claimed
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.storage.runs.streams import RunEvents
from runwire.storage.runs.takeover import force_end
from runwire.storage.threads.log import ThreadLog
from runwire_edge.api.agui.playback import check_cursor, start_of


async def test_a_run_that_ends_while_its_viewer_is_checked_has_not_expired(quick):
    thread = (await quick.start()).thread()
    quick.workers[0].kill()
    posted = await thread.post("hi")
    bus = Bus(BusSettings(nats=quick.nats.url), "test")
    await bus.open()
    try:
        log = ThreadLog(bus, "deep", thread.id)
        run = (await log.refresh()).by_id[posted.id]
        await log.append(lambda _: Claimed(run=run.id, at=time.time(), worker_id="gone"))
        pages = []

        class EndsAfterRead(RunEvents):
            async def page(self, after):
                pages.append(await super().page(after))
                await force_end(log, run, RunError(code="timeout", message="Late."), "edge")
                return pages[-1]

        await check_cursor(EndsAfterRead(bus, log.thread, run), start_of(run))
    finally:
        await bus.close()
    assert pages == [[]] and run.ended
    await posted
    assert posted.events[-1]["message"].startswith("Late.")
