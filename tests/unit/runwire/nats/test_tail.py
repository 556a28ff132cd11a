"""A copy of a journal follows it, also when NATS loses its newest messages."""

import pytest

from runwire.nats.tail import Tail


@pytest.mark.parametrize("regrows", [0, 1, 3])
async def test_after_a_loss_the_copy_is_what_nats_holds(bus, regrows):
    journal, copy = bus.thread_log("a", "t"), []

    async def take(page):
        copy.extend(stored.data for stored in page)

    async def start_over():
        copy.clear()

    tail = Tail(journal, take, start_over)
    for seq, data in enumerate([b"kept", b"lost"]):
        await journal.append(data, seq, {})
    await tail.catch_up()
    assert copy == [b"kept", b"lost"]
    bus.lose_after("threads", 1)
    for seq in range(1, 1 + regrows):
        await journal.append(b"new", seq, {})
    await tail.catch_up(await journal.last_seq())
    assert copy == [b"kept", *[b"new"] * regrows]


async def test_a_reconnect_with_no_loss_reads_nothing_again(bus):
    journal, pages = bus.thread_log("a", "t"), []

    async def take(page):
        pages.extend(page)

    tail = Tail(journal, take, pytest.fail)
    await journal.append(b"kept", 0, {})
    await tail.catch_up()
    bus.lose_after("threads", 1)
    await tail.catch_up()
    assert len(pages) == 1
