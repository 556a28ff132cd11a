"""The checkpointer and the store, on a real JetStream."""

import asyncio
import json
import sys
import uuid

import pytest
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore

from runwire.nats.journal import Journal
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire_worker.persistence.checkpoint_log import CheckpointLog, LoadedCheckpoints
from runwire_worker.persistence.saver import JetStreamSaver
from runwire_worker.persistence.store.store import JetStreamStore
from tests.agents.graphs import deep
from tests.support.processes import Process
from tests.support.reload import comparable
from tests.support.script import approve, call, said, script, tokens


@pytest.fixture
async def bus(stack):
    bus = Bus(BusSettings(nats=stack.nats.url), "test")
    await bus.open()
    yield bus
    await bus.close()


class Rereading(JetStreamSaver):
    """Forgets its memory before each read, so that the suite judges what NATS holds."""

    def __init__(self, journal):
        self.journal = journal
        super().__init__(CheckpointLog(journal, "key", 1, LoadedCheckpoints()))

    async def reread(self):
        await self.log.flush()
        self.log = CheckpointLog(self.journal, "key", 1, LoadedCheckpoints())
        await self.log.load()

    async def aget_tuple(self, config):
        await self.reread()
        return await super().aget_tuple(config)

    async def alist(self, config, **options):
        await self.reread()
        async for found in super().alist(config, **options):
            yield found


async def test_conformance(bus):
    @checkpointer_test(name="JetStream")
    async def saver():
        yield Rereading(Journal(bus, "checkpoints", f"runwire.checkpoints.{uuid.uuid4().hex}"))

    report = await validate(saver)
    ran = [result for result in report.results.values() if result.detected]
    assert [result.failures for result in ran if result.failures] == []
    assert report.passed_all_base()
    assert sum(result.tests_passed for result in ran) >= 58


@pytest.mark.slow
async def test_120_turns_reload_in_a_new_process_as_from_memory(stack, monkeypatch):
    monkeypatch.setenv("TEST_LEDGER", str(stack.folder))
    thread, graph = stack.thread(), deep().copy({"checkpointer": InMemorySaver()})
    config = {"configurable": {"thread_id": "in memory"}}
    for turn in range(120):
        calls = [
            call("write_file", f"w{turn}", file_path=f"/{turn}.md", content=f"text {turn}"),
            call("echo", f"a{turn}", text=f"a {turn}"),
            call("echo", f"b{turn}", text=f"b {turn}"),
        ]
        text = script(calls, f"turn {turn}")
        run_id = await thread.submit(text)
        await graph.ainvoke({"messages": [text]}, config)
    assert (await (await thread.watch(f"/runs/{run_id}/events"))).outcome == "success"
    command = [sys.executable, "-m", "tests.support.reload", stack.nats.url, thread.id]
    reloading = Process(stack.folder, command)
    assert await reloading.exited(60) == 0, reloading.output
    expected = comparable((await graph.aget_state(config)).values)
    assert (len(expected["messages"]), len(expected["files"])) == (720, 120)
    assert json.loads(reloading.output) == expected


async def test_everything_comes_back_after_a_restart_of_everything(quick):
    await quick.start()
    thread = quick.thread()
    tab = thread.tab()
    await tab.run(script([tokens(1, size=1_500_000), call("memory", key="k", text="remembered")]))
    write = call("write_file", file_path="/a", content="a")
    before = await tab.run(
        script([{"think": "hm"}, write], call("send", to="ann"), call("memory", key="k"))
    )
    calls = len(thread.ledger.read("model"))
    for process in quick.processes:
        process.kill()
    await quick.nats.restart()
    quick.edges.clear()
    await quick.start()
    assert (await thread.agrees(before)).interrupts == before.interrupts
    assert (len(thread.ledger.read("model")), len((await thread.get())["runs"])) == (calls, 2)
    run = await tab.run(resume=[approve(before.interrupts[0])])
    assert said(run.messages, "tool")[-2:] == ["sent to ann", "remembered"]


async def test_the_store_behaves_as_langgraphs_own(bus):
    root = uuid.uuid4().hex
    spaces = [(root, "a"), (root, "*"), (root, "é >"), (root, *"abcdefghij"), (root, *"abcdefghik")]

    async def use(store):
        for number, space in enumerate(spaces):
            await store.aput(space, "k.>", {"n": number})
        await store.aput(spaces[0], "big", {"n": 9, "text": "x" * 2_500_000})
        await store.aput(spaces[0], "big", {"n": 8, "text": "y" * 2_500_000})
        await store.aput(spaces[1], "gone", {"n": 7})
        await store.adelete(spaces[1], "gone")
        searches = [
            await store.asearch((root,), limit=100),
            await store.asearch((root, "*")),
            await store.asearch(spaces[3]),
            await store.asearch((root,), filter={"n": {"$gte": 3}}),
        ]
        return [
            [
                sorted((i.namespace, i.key, json.dumps(i.value)) for i in found)
                for found in searches
            ],
            await store.aget(spaces[1], "gone"),
            (await asyncio.to_thread(store.get, spaces[0], "big")).value,
            await store.alist_namespaces(prefix=(root,), max_depth=2),
            len(await store.asearch((root,), limit=4, offset=4)),
        ]

    assert await use(JetStreamStore(bus)) == await use(InMemoryStore())


async def test_writers_that_race_on_one_key_leave_one_whole_value(bus):
    space, stores = (uuid.uuid4().hex,), [JetStreamStore(bus) for _ in range(3)]
    values = [{"text": letter * 1_500_000} for letter in "abc"]
    await asyncio.gather(*(s.aput(space, "k", v) for s, v in zip(stores, values, strict=True)))
    assert (await stores[0].aget(space, "k")).value in values


async def test_a_store_write_that_cannot_be_encoded_fails_alone(bus):
    space, store = (uuid.uuid4().hex,), JetStreamStore(bus)
    values = {"before": {"n": 1}, "bad": {"n": object()}, "after": {"n": 2}}
    writes = (store.aput(space, key, value) for key, value in values.items())
    before, bad, after = await asyncio.gather(*writes, return_exceptions=True)
    assert (before, type(bad), after) == (None, TypeError, None)
    assert {item.key for item in await store.asearch(space)} == {"before", "after"}
