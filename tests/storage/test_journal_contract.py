"""A journal behaves alike on a real server, and on the bus in memory that unit tests use."""

import pytest

from runwire.nats.journal import PIECE_HEADER, Conflict, Journal, republished
from runwire.nats.key_value import KeyValue
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from tests.support.memory_bus import MemoryBus
from tests.support.processes import eventually


@pytest.fixture(params=["nats", "memory"])
async def bus(request, quick):
    if request.param == "memory":
        yield MemoryBus()
        return
    await quick.start(edges=0, workers=0)
    real = Bus(BusSettings(nats=quick.nats.url), "test")
    await real.open()
    yield real
    await real.close()


async def test_the_contract_of_a_journal(bus):
    ours, other, live = bus.thread_log("a", "t"), bus.thread_log("b", "t"), []

    async def receive(message):
        live.append(republished(message).seq)

    unsubscribe = await bus.subscribe(bus.subjects.of("log", "a", "t"), receive)
    assert await ours.last() is None and await ours.read(0) == []
    assert [await ours.append(b"1", 0, {"A": "b"}), await other.append(b"x", 0, {})] == [1, 2]
    with pytest.raises(Conflict):
        await ours.append(b"late", 0, {})
    long = b"y" * (bus.max_body + 1)
    assert await ours.append(long, 1, {}) == 4
    assert (await ours.whole(await ours.last())).data == long
    assert [stored.seq for stored in await ours.read(0)] == [1, 3, 4]
    assert ((await ours.next(1)).seq, (await ours.at(1)).headers["A"]) == (3, "b")
    await eventually(lambda: live == [1, 3, 4])
    await unsubscribe()

    of_any_agent = Journal(bus, "threads", "runwire.threads.*.t")
    assert await of_any_agent.subjects() == {ours.subject, other.subject}
    await ours.delete(1)
    await ours.delete(1)
    await ours.purge(before=4)
    assert [stored.seq for stored in await Journal.of_stream(bus, "threads").read(0)] == [2, 4]
    await ours.clear()
    assert (await ours.append(b"again", 0, {}), await ours.last_seq()) == (5, 5)
    for number in range(20):
        await ours.append(b"%d" % number, 5 + number, {})
    assert [stored.data for stored in await ours.read(5)] == [b"%d" % n for n in range(20)]


@pytest.mark.parametrize("bus", ["nats"], indirect=True)
async def test_a_page_repeats_nothing_from_a_replica_that_is_catching_up(bus, monkeypatch):
    """NATS starts a consumer at the end of its replica, if that lacks the wanted sequence."""
    journal, call = bus.thread_log("a", "t"), bus.call
    await journal.append(b"1", 0, {})

    async def create_and_then_catch_up(subject, *request):
        answer = await call(subject, *request)
        for after in range(1, 7) if ".CONSUMER.CREATE." in subject else ():
            await journal.append(b"later", after, {})
        return answer

    monkeypatch.setattr(bus, "call", create_and_then_catch_up)
    page, _ = await journal.page(4, bodies=False, until=100)
    assert [stored.seq for stored in page] == [5, 6, 7]


@pytest.mark.parametrize("bus", ["nats"], indirect=True)
async def test_a_deleted_value_stays_deleted_when_nats_is_killed(bus, quick):
    values = KeyValue(bus, "store")
    subjects = [bus.subjects.of("store", name) for name in "abcdef"]
    for subject in subjects:
        await values.put(subject, b"value", {})
    for subject in subjects[1:-1]:
        await values.delete(subject)
    quick.nats.kill()
    await quick.nats.restart()
    assert [s for s in subjects if await values.get(s)] == [subjects[0], subjects[-1]]


async def test_a_value_can_be_swapped_after_a_write_that_was_torn(bus):
    values, subject = KeyValue(bus, "store"), "runwire.store.torn"
    await values.put(subject, b"whole")
    await bus.call(subject, b"half", bus.stamped({PIECE_HEADER: "1/2"}))
    assert not await values.swap(subject, b"another", b"new", {})
    assert await values.swap(subject, b"whole", b"new", {})
    assert await values.get(subject) == b"new"
