"""Several processes append to one thread's log."""

import asyncio

from runwire.core.requests import Turn
from runwire.nats.journal import format_of
from runwire.storage.runs.writers import RunOutput
from runwire.storage.threads.log import ThreadLog
from runwire_edge.threads.creating import new_first_run


def accept(run_id):
    return lambda _: new_first_run(run_id, Turn(), None)


async def test_writers_with_stale_copies_agree_on_one_order(bus):
    logs = [ThreadLog(bus, "a", "t") for _ in range(4)]
    await asyncio.gather(*(log.append(accept(str(n))) for n, log in enumerate(logs)))
    orders = [[run.id for run in (await log.refresh()).runs] for log in logs]
    assert sorted(orders[0]) == ["0", "1", "2", "3"] and orders == [orders[0]] * 4


async def test_a_copy_starts_again_if_nats_has_lost_its_last_record(bus):
    log = ThreadLog(bus, "a", "t")
    for run_id in ("kept", "lost"):
        await log.append(accept(run_id))
    bus.lose_after("threads", 1)
    await ThreadLog(bus, "a", "t").append(accept("new"))
    assert [run.id for run in (await log.refresh()).runs] == ["kept", "new"]


async def test_every_internal_write_has_format_3_and_events_have_format_1(bus):
    log = ThreadLog(bus, "a", "t")
    await log.append(accept("r"))
    await RunOutput(bus, log.thread, log.thread.runs[0], 1).take_over()
    formats = {kind: {*map(format_of, bus.stored[kind].values())} for kind in bus.stored}
    assert (formats["threads"], formats["checkpoints"], formats["events"]) == ({3}, {3}, {1})
