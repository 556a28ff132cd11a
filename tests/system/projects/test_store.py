"""The store beside LangGraph's own, and where its Postgres store is the model."""

import asyncio
import itertools
import random
import uuid
from datetime import UTC, datetime

import pytest
from langgraph.store.memory import InMemoryStore

from runwire.nats.journal import Journal
from runwire.nats.key_value import KeyValue
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire_worker.persistence.store import mirror, search
from runwire_worker.persistence.store.items import StoredItem, encode_item, subject_of
from runwire_worker.persistence.store.store import JetStreamStore
from tests.agents.embedding import embed
from tests.support.processes import eventually

INDEX = {"dims": 4, "embed": embed, "fields": ["text", "tags[*]"]}
FILTERS = [
    None,
    {"n": 1},
    {"n": {"$gte": 1, "$lt": 3}},
    {"n": {"$ne": 2}},
    {"deep": {"even": True}},
]


@pytest.fixture
async def bus(stack):
    bus = Bus(BusSettings(nats=stack.nats.url), "test")
    await bus.open()
    yield bus
    await bus.close()


@pytest.fixture
async def store(bus):
    store = JetStreamStore(bus)
    yield store
    await store.close()


def keys(items):
    return [item.key for item in items]


@pytest.mark.parametrize("seed", range(6))
async def test_two_workers_agree_with_the_in_memory_store(bus, seed, monkeypatch):
    if seed >= 4:  # A worker's copy then has room for only a few values.
        monkeypatch.setattr(mirror, "_VALUE_BYTES", 6000)
    choose, root, model = random.Random(seed), uuid.uuid4().hex, InMemoryStore(index=INDEX)
    workers = [JetStreamStore(bus).configured(INDEX, None) for _ in range(2)]
    spaces = [
        (root, *rest) for rest in ([], ["a"], ["a", "b"], ["b c"], ["a"] * 9, ["a"] * 8 + ["z"])
    ]
    for step in range(200):
        ours, space, key, n = (
            choose.choice(workers),
            choose.choice(spaces),
            choose.choice("uvw"),
            choose.randrange(4),
        )
        if (kind := choose.random()) < 0.6:
            # The in-memory store would keep the vectors of an item's earlier value.
            await model.adelete(space, key)
            value = {
                "n": n,
                "deep": {"even": n % 2 == 0},
                "text": f"t{step}",
                "tags": [f"{c}{step}" for c in "xyz"[:n]],
            }
            index = choose.choice([None, None, False, ["tags[0]"]])
            for one in (ours, model):
                await (
                    one.aput(space, key, value, index) if kind < 0.45 else one.adelete(space, key)
                )
            continue
        asked = {"filter": choose.choice(FILTERS), "query": choose.choice([None, "q"]), "limit": 99}
        found, wanted = [await one.asearch(space, **asked) for one in (ours, model)]
        assert {(i.namespace, i.key, str(i.value)) for i in found} == {
            (i.namespace, i.key, str(i.value)) for i in wanted
        }
        assert [i.score for i in found] == pytest.approx([i.score for i in wanted], abs=1e-5)
        assert keys(await ours.asearch(space, **asked | {"limit": 2, "offset": 1})) == keys(
            found[1:3]
        )
        item, other = [await one.aget(space, key) for one in (ours, model)]
        assert (item and item.value) == (other and other.value)
        depth = choose.choice([None, 2])
        spaces_left = {item.namespace[:depth] for item in await model.asearch((root,), limit=99)}
        assert await ours.alist_namespaces(prefix=(root,), max_depth=depth) == sorted(spaces_left)


async def test_the_newest_comes_first_and_mixed_types_do_not_match(store):
    space = (uuid.uuid4().hex,)
    for key, value in (("a", 5), ("b", "text"), ("c", None), ("d", "2030-01-02"), ("a", 6)):
        await store.aput(space, key, {"v": value})
    assert keys(await store.asearch(space)) == ["a", "d", "c", "b"]
    assert keys(await store.asearch(space, filter={"v": {"$gt": 1}})) == ["a"]
    assert keys(await store.asearch(space, filter={"v": {"$lt": "2031-01-01"}})) == ["d"]
    (await store.asearch(space))[0].value["v"] = "changed by a caller"
    assert (await store.asearch(space))[0].value == {"v": 6}


async def test_items_expire_unless_they_are_read_and_are_then_removed(store, bus):
    space = (uuid.uuid4().hex,)
    store = store.configured(None, {"default_ttl": 2 / 60, "sweep_interval_minutes": 0.2 / 60})
    for key, options in (("read", {}), ("idle", {}), ("for ever", {"ttl": None})):
        await store.aput(space, key, {}, **options)
    stored = Journal(bus, "store", bus.subjects.under("store", *space))

    async def is_swept():
        assert await store.aget(space, "read")
        await asyncio.sleep(0.1)
        return await stored.count_subjects() == 2

    await eventually(is_swept)
    assert await store.aget(space, "idle") is None
    assert keys(await store.asearch(space, refresh_ttl=False)) == ["for ever", "read"]


async def test_a_sweep_finds_what_an_earlier_worker_stored_and_what_comes_later(store, bus):
    space = (uuid.uuid4().hex,)
    stored = Journal(bus, "store", bus.subjects.under("store", *space))

    async def is_swept():
        return await stored.count_subjects() == 1

    await store.aput(space, "for ever", {})
    await store.aput(space, "earlier", {}, ttl=0.3 / 60)
    store.configured(None, {"sweep_interval_minutes": 0.1 / 60})
    await eventually(is_swept)
    await store.aput(space, "later", {}, ttl=0.3 / 60)
    await eventually(is_swept)


async def test_a_search_past_a_bound_is_refused_with_that_bound(store, monkeypatch):
    space = (uuid.uuid4().hex,)
    for key in range(10):
        await store.aput((*space, str(key % 2)), str(key), {"text": "x" * 1000})
    monkeypatch.setattr(search, "_PAGE_BYTES", 5000)
    assert len(await store.asearch(space, limit=4)) == 4
    with pytest.raises(ValueError, match="over 5000 bytes"):
        await store.asearch(space)
    monkeypatch.setattr(mirror, "MIRROR_BYTES", 5000)
    with pytest.raises(ValueError, match="longer prefix"):
        await store.asearch((*space, "0"), limit=1)


async def test_namespaces_are_listed_for_items_that_have_no_header_for_them(bus, store):
    root, now = uuid.uuid4().hex, datetime.now(UTC)
    spaces = [(root, "ann@example"), (root, *"abcdefgh"), (root, *"abcdefgi"), (root, "plain")]
    for space, key in itertools.product(spaces, "abc"):
        item = encode_item(StoredItem(space, key, {}, now, now))
        await KeyValue(bus, "store").put(subject_of(bus.subjects, space, key), item)
    assert await store.alist_namespaces(prefix=(root,)) == sorted(spaces)
