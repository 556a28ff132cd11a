"""One user's queue does not hold up another's run, and work goes to the least busy worker."""

from tests.support.access import with_token
from tests.support.drivers import LangGraph
from tests.support.processes import eventually
from tests.support.script import gate, script
from tests.support.sdk import API


async def waiting_on(stack, count):
    """Start runs one by one, and count them by worker."""
    workers = []
    for _ in range(count):
        thread = stack.thread()
        await thread.submit(script(gate("g")))
        workers.append((await thread.at_gate("g"))["worker"])
    return [workers.count(worker.pid) for worker in stack.workers]


async def test_a_user_fills_only_a_share_of_the_slots_and_all_their_runs_finish(own):
    own.env["RUNWIRE_API_KEYS"] = "ann:key-of-ann,bob:key-of-bob"
    await own.start(worker=("--concurrency", "4", "--user-share", "0.6"))
    own.headers = {"Authorization": "Bearer key-of-ann"}
    threads = [own.thread() for _ in range(60)]
    runs = [await thread.post(script([gate("g"), "done"])) for thread in threads]
    await eventually(lambda: sum(bool(thread.ledger.read("at_gate")) for thread in threads) == 3)
    own.headers = {"Authorization": "Bearer key-of-bob"}
    assert (await own.thread().run("hello")).outcome == "success"
    assert sum(bool(thread.ledger.read("at_gate")) for thread in threads) == 3
    for thread in threads:
        thread.ledger.open("g")
    assert [(await run).outcome for run in runs] == ["success"] * 60


async def test_a_client_cannot_pass_its_run_off_as_a_child(quick):
    quick.env["RUNWIRE_API_KEYS"] = "ann:key-of-ann,bob:key-of-bob"
    await quick.start(edge=API, worker=("--concurrency", "4", "--user-share", "0.5"))
    anns = [LangGraph(with_token(quick, "key-of-ann")) for _ in range(4)]
    for ann in anns:
        ann.run_id_in(await ann.start(script(gate("g")), context={"deepagents_parent": {}}))
    assert (await LangGraph(with_token(quick, "key-of-bob")).run("hello")).text == "ok"
    await eventually(lambda: sum(bool(ann.thread.ledger.read("at_gate")) for ann in anns) == 2)


async def test_runs_that_come_one_by_one_are_spread(own):
    await own.start(workers=2)
    assert min(await waiting_on(own, 20)) >= 8


async def test_a_new_worker_gets_the_new_runs_until_it_is_as_busy(own):
    await own.start(workers=1)
    await waiting_on(own, 14)
    await own.add_worker()
    old, new = await waiting_on(own, 10)
    assert old <= 1 and new >= 9
