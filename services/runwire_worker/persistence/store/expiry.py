"""Removes expired items from NATS. Reads hide an item from the moment that it expires."""

import asyncio
import time

from runwire.nats.journal import Journal
from runwire.storage.bus import Bus
from runwire_worker.persistence.store.items import EXPIRES_HEADER


async def sweep_forever(bus: Bus, every: float) -> None:
    """Go through the headers of all items, at an interval in seconds."""
    everything = Journal.of_stream(bus, "store")
    while True:
        await asyncio.sleep(every)
        seq, more = 0, True
        while more:
            page, more = await everything.page(seq, bodies=False)
            for stored in page:
                seq = stored.seq
                if float(stored.headers.get(EXPIRES_HEADER, "inf")) <= time.time():
                    # A newer value of the item has a later sequence, and stays.
                    await Journal(bus, "store", stored.subject).purge(before=seq + 1)
