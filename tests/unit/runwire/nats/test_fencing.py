"""Once a new owner has written its marker, the old one can write nothing."""

import pytest

from runwire.nats.fencing import Fenced, FencedWriter


async def test_the_old_owner_is_fenced_and_the_new_one_reads_all_that_it_wrote(bus):
    journal = bus.journal("events", "a", "t", "r")
    old, new = FencedWriter(journal, "key", 1), FencedWriter(journal, "key", 2)
    await old.write(b"before", {})
    await new.fence(lambda _: {})
    for _ in range(2):
        with pytest.raises(Fenced):
            await old.write(b"after", {})
    await new.write(b"new", {})
    assert [stored.data for stored in await journal.read(0)] == [b"before", b"", b"new"]


async def test_an_owner_notices_that_nats_has_lost_its_write(bus):
    writer = FencedWriter(bus.journal("events", "a", "t", "r"), "key", 1)
    for data in (b"kept", b"lost"):
        await writer.write(data, {})
    bus.lose_after("events", 1)
    with pytest.raises(Fenced):
        await writer.write(b"next", {})
