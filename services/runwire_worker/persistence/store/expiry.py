"""Removes expired items from NATS. Reads hide an item from the moment that it expires."""

import asyncio
import time

from runwire.nats.journal import Journal
from runwire.storage.bus import Bus
from runwire_worker.persistence.store.items import EXPIRES_HEADER


async def sweep_forever(bus: Bus, every: float) -> None:
    """Go through the items' headers from the first that can expire, at an interval in seconds."""
    everything, start = Journal.of_stream(bus, "store"), 0
    connects = bus.connects
    while True:
        await asyncio.sleep(every)
        if connects != bus.connects:  # NATS may have come back from a backup.
            connects, start = bus.connects, 0
        seq, more, has_expiring = start, True, False
        while more:
            page, more = await everything.page(seq, bodies=False)
            for stored in page:
                seq, expires = stored.seq, stored.headers.get(EXPIRES_HEADER)
                if expires and float(expires) <= time.time():
                    # A newer value of the item has a later sequence, and stays.
                    await Journal(bus, "store", stored.subject).purge(before=seq + 1)
                elif expires:
                    has_expiring = True
                if not has_expiring:
                    start = seq
