"""What is stored follows what changed, and a cold process need not read a thread's whole life."""

import random

import msgspec
import pytest

from runwire.storage.checkpoints.shared_bytes import SharedBytes
from tests.support.network import FaultyProxy, jetstream, stored
from tests.support.processes import eventually
from tests.support.script import call, results, script, task
from tests.support.stack import targets


async def stream_bytes(stack, kind):
    return (await jetstream(stack.nats.url, f"STREAM.INFO.runwire_{kind}"))["state"]["bytes"]


async def replace_processes(stack):
    stack.workers.pop().kill(), stack.edges.pop().kill()
    await stack.start()


async def test_subagents_do_not_store_their_parents_files_again(quick):
    await quick.start()
    thread, text = quick.thread(), random.Random(1).randbytes
    files = {f"/{n}.txt": {"content": text(10_000).hex(), "encoding": "utf-8"} for n in range(100)}
    await thread.run("hello", state={"files": files})
    before = await stream_bytes(quick, "checkpoints")
    run = await thread.run(script([task("idle") for _ in range(30)], "done"))
    assert run.outcome == "success"
    assert before < 3 << 20 and await stream_bytes(quick, "checkpoints") < 4 << 20
    await replace_processes(quick)
    reading = call("read_file", "r", file_path="/7.txt")
    run = await thread.tab().run(script(task(reading, "read"), "done"))
    assert files["/7.txt"]["content"][:500] in results(run.messages)["r"]


@pytest.mark.parametrize("agent", ["deep", "plain"])
@pytest.mark.slow
async def test_a_cold_worker_goes_on_from_a_snapshot_and_can_edit_any_turn(quick, agent):
    await quick.start(agents=(agent,))
    thread = quick.thread(agent)
    tab = thread.tab()
    for number in range(35):
        last = await tab.run(f"turn {number}")
    subjects = {
        subject.rsplit(".")[-1] for subject, _, _ in await stored(quick.nats.url, "checkpoints")
    }
    assert {"snapshot", "segments"} < subjects
    before = thread.model_saw()
    quick.workers.pop().kill(), quick.edges.pop().kill()
    async with FaultyProxy(quick.nats) as cable:
        await quick.add_edge()
        await quick.add_worker(*targets(agent), env={"RUNWIRE_NATS": cable.url})
        await thread.agrees(last)
        assert (await thread.run("cold")).outcome == "success"
        assert thread.model_saw()[:-2] == before
        assert cable.bytes_from_server < 0.7 * await stream_bytes(quick, "checkpoints")
        target = [m for m in last.messages if m["role"] == "user"][3]
        await thread.run(messages=[target | {"content": "edited"}])
    assert thread.model_saw()[-1] == "edited"
    assert thread.model_saw()[:-1] == before[: before.index("turn 3")]
    quick.workers.pop().kill()
    await quick.add_worker(*targets(agent))
    await thread.run("after the edit")
    assert thread.model_saw()[-3::2] == ["edited", "after the edit"]
    await thread.delete()

    async def all_gone():
        return not await stream_bytes(quick, "checkpoints")

    await eventually(all_gone)


def test_shared_bytes_give_back_what_was_split():
    chance, shared, values = random.Random(2), SharedBytes(), []
    for _ in range(200):
        parts = [chance.randbytes(chance.choice([3, 500, 9000])), b"x" * chance.choice([0, 5000])]
        for earlier in chance.sample(values[-3:], min(len(values), 2)):
            start = chance.randrange(len(earlier))
            parts.append(earlier[start : start + 30_000])
        chance.shuffle(parts)
        values.append(b"".join(parts))
        pieces = shared.split(values[-1])
        shared.add(pieces)
        assert shared.join(pieces) == values[-1]
    shared.add(whole := chance.randbytes(100_000))
    assert len(msgspec.msgpack.encode(shared.split(b"head" + whole + b"tail"))) < 100
