"""Listing a user's threads, and erasing that user."""

import asyncio
import gzip
import json

import pytest
from langgraph.store.base import PutOp

from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.storage.visiting import visiting
from runwire_worker.persistence.store.store import JetStreamStore
from tests.support.access import SECRET, as_user, with_token
from tests.support.commands import command
from tests.support.disk import files_with
from tests.support.guarded import ADMIN_KEY, ok, send
from tests.support.network import stored
from tests.support.processes import eventually
from tests.support.projects import write
from tests.support.script import call, said, script
from tests.support.sdk import API, saying, sdk_for
from tests.support.sink import holds, rows, start_sink
from tests.support.webhooks import Receiver

MARK = "xylophonezebra"
FLAGS = [*API, "--jwt-secret", SECRET, "--api-keys", f"ops:{ADMIN_KEY}:admin"]
NOTHING = dict.fromkeys(
    ("threads", "runs", "feedback", "crons", "webhooks", "usageDays", "items"), 0
)
OWN_STORE = """
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

class Own(BaseStore):
    batch, abatch = (items := InMemoryStore()).batch, items.abatch

async def note(state, *, store):
    await store.aput(("notes", "ann"), state["messages"][-1].content, {})
    return {"messages": [("ai", " ".join(item.key for item in await store.asearch(("notes",))))]}

graph = StateGraph(MessagesState).add_node(note).add_edge(START, "note").compile(store=Own())
"""


async def start(stack, *flags):
    await stack.start(workers=0, edge=[*FLAGS, *flags])
    await stack.add_worker(*stack.targets("deep", "plain"), "caller=tests.agents.served:caller")
    return with_token(stack, ADMIN_KEY), as_user(stack, "ann"), as_user(stack, "bob")


async def erase(stack, *arguments):
    url = stack.edges[-1].url
    output = await command(
        stack, "erase-user", *arguments, "--json", "--url", url, "--token", ADMIN_KEY
    )
    return json.loads(output.splitlines()[-1])


async def put_as_a_scoped_graph(stack, namespace, key, value, ttl):
    """A handler of `@auth.on.store` can put dots into a label, which a client cannot."""
    async with visiting(bus := Bus(BusSettings(nats=stack.nats.url), "worker")):
        await JetStreamStore(bus).abatch([PutOp(namespace, key, value, ttl=ttl)])


async def threads_of(admin, user, agent="deep"):
    page = await ok(admin, "GET", f"/agents/{agent}/threads?user={user}")
    return [thread["threadId"] for thread in page["threads"]]


async def test_only_an_admin_lists_or_erases_a_user(quick):
    admin, ann, bob = await start(quick)
    await ann.thread(id="a").run("hi"), await bob.thread(id="b").run("hi")
    assert await threads_of(admin, "ann") == ["a"] and await threads_of(admin, "eve") == []
    for user in (ann, bob):
        assert (await send(user, "GET", "/agents/deep/threads?user=ann")).status == 403
        assert (await send(user, "DELETE", "/users/ann")).status == 403
    assert (await send(admin, "GET", "/agents/deep/threads?user=")).status == 400
    for query in ("dryrun=true", "dry_run=yes", "namespace=", "namespace=a..b"):
        assert (await send(admin, "DELETE", f"/users/ann?{query}")).status == 400
    assert await threads_of(admin, "ann") == ["a"]


async def test_an_edge_with_no_authentication_erases_nobody(quick):
    await quick.start(workers=0)
    assert (await send(quick, "DELETE", "/users/ann")).status == 403


async def test_all_of_a_user_goes_and_nothing_of_another(quick):
    folder = quick.folder / "analytics"
    async with Receiver(*[500] * 1000) as receiver:
        admin, ann, bob = await start(quick, "--webhook-url", receiver.url, "--daily-tokens", 10**9)
        sink = await start_sink(quick, folder, "--content")
        first, running, others = ann.thread(id="first"), ann.thread("plain"), bob.thread()
        run = await first.run(script([MARK]))
        await first.request("PUT", f"/runs/{run.id}/feedback", json={"comment": MARK})
        await admin.thread(id="first").run(script([f"an admin says {MARK}"]))
        await admin.thread(id="first").request("POST", "/copy", json={"threadId": "copy"})
        await admin.thread(id="copy").request("POST", "/copy", json={"threadId": "copy-of-copy"})
        await admin.thread(id="copy").delete()
        await ann.thread("caller").run(script(call("delegate", agent="deep", text=MARK)))
        await others.run(script(["kept"]))
        await holds(folder, 5)
        sink.kill()
        await ann.thread(id="waits").run(script(call("send", to=MARK)))
        await bob.thread(id="waits-too").run(script(call("send", to="kept")))
        open_run = await running.post(script([MARK, call("wait", gate="g")]))
        await running.at_gate("g")
        async with sdk_for(ann) as sdk:
            await sdk.threads.create(metadata={"note": MARK})
        async with sdk_for(as_user(quick, "ann", scope="runwire:admin")) as sdk:
            await sdk.crons.create("deep", schedule="0 0 1 1 *", input=saying(MARK))
        async with sdk_for(admin) as sdk:
            await sdk.crons.create_for_thread("first", "deep", schedule="0 0 1 1 *")
            kept_cron = await sdk.crons.create("deep", schedule="0 0 1 1 *")
            for namespace in (["notes", "ann"], ["notes", "ann", "old"], ["notes", "anna"]):
                await sdk.store.put_item(namespace, "k", {"text": MARK * ("ann" in namespace)})
        await eventually(lambda: len(receiver.got) >= 2)

        everything = {"threads": 7, "runs": 6, "feedback": 1, "crons": 2, "webhooks": 1}
        everything |= {"usageDays": 1, "items": 2}
        preview = await erase(quick, "ann", "--namespace", "notes.ann", "--dry-run")
        assert preview["removed"] == everything and "first" in await threads_of(admin, "ann")
        report = await erase(quick, "ann", "--namespace", "notes.ann")
        assert report["removed"] == everything and report["overwrites"]
        assert (await open_run).outcome == "cancelled"
        assert (await erase(quick, "ann", "--namespace", "notes.ann"))["removed"] == NOTHING

        async with sdk_for(admin) as sdk:
            assert {t["thread_id"] for t in await sdk.threads.search()} == {others.id, "waits-too"}
            assert [cron["cron_id"] for cron in await sdk.crons.search()] == [kept_cron["cron_id"]]
            assert (await sdk.store.list_namespaces())["namespaces"] == [["notes", "anna"]]
        assert [
            b"waits-too" in body for _, _, body in await stored(quick.nats.url, "webhooks")
        ] == [True]
        assert not [m for m in await stored(quick.nats.url, "usage") if "of-ann" in m[0]]
        await start_sink(quick, folder, "--content")
        await eventually(lambda: rows(folder, "SELECT user_id FROM runs") == [("bob",)] * 2)
        for table in ("model_calls", "tool_calls", "feedback"):
            assert not rows(folder, f"SELECT 1 FROM {table} WHERE user_id != 'bob'")
        await eventually(lambda: not files_with(quick.nats.store, MARK), 60)
        assert said((await others.get())["messages"]) == ["kept"]
        await ann.thread(id="first").run("a new life")
        await holds(folder, 3)


async def test_a_graphs_own_store_is_erased_too_and_an_export_says_that_it_lacks_it(quick):
    write(quick.folder, {"own.py": OWN_STORE})
    admin, _, bob = await start(quick)
    await ok(admin, "PUT", "/store/items", {"namespace": ["notes", "ann"], "key": "k", "value": {}})
    await quick.add_worker(f"own={quick.folder}/own.py:graph")
    await (thread := bob.thread("own")).run("before")
    assert "The store own was left out" in await command(quick, "export", quick.folder / "archive")
    for flags in (["--dry-run"], []):
        report = await erase(quick, "ann", "--namespace", "notes.ann", *flags)
        assert report["removed"]["items"] == 2
    await thread.run("after")
    assert said((await thread.get())["messages"]) == ["before", "after"]
    assert not await stored(quick.nats.url, "store")
    quick.workers[-1].kill()
    report = await erase(quick, "ann", "--namespace", "notes.ann")
    assert report["unreachedStores"] == ["own"] and "NOT erased" in report["notes"][0]


async def test_items_go_also_under_an_email_address_and_after_they_have_expired(quick):
    admin, _, _ = await start(quick)
    for user, key, ttl in (
        ("a.b@c.de", "k", 60),
        ("a.b@c.de", "old", 0.001),
        ("a.b@c.def", "k", 60),
    ):
        await put_as_a_scoped_graph(quick, (user, "notes"), key, {"text": MARK + user + "."}, ttl)
    await asyncio.sleep(0.1)
    await command(quick, "export", archive := quick.folder / "archive")
    assert gzip.decompress(archive.read_bytes()).count(MARK.encode()) == 2
    report = await erase(quick, "a.b@c.de", "--namespace", "a.b@c.de")
    assert report["removed"]["items"] == 1 and len(await stored(quick.nats.url, "store")) == 1
    assert not files_with(quick.nats.store, f"{MARK}a.b@c.de.")
    assert (await send(admin, "DELETE", "/users/ann?namespace=a" + ".a" * 11)).status == 400


async def test_the_daily_limit_of_an_erased_user_starts_again(quick):
    admin, ann, _ = await start(quick, "--daily-tokens", 1)
    await ann.thread().run("hi")

    async def status():
        thread = ann.thread()
        return (await ann.request("POST", thread.runs_url(), json=thread.body("hi"))).status

    assert await status() == 429
    await ok(admin, "DELETE", "/users/ann")

    async def may_run():
        return await status() == 200

    await eventually(may_run)


@pytest.mark.slow
@pytest.mark.parametrize("place", ["erasures after", "deleted after", "erased before"])
async def test_another_edge_finishes_what_a_killed_one_began(quick, place):
    folder = quick.folder / "analytics"
    admin, ann, _ = await start(quick)
    await start_sink(quick, folder)
    for number in range(3):
        await ann.thread(id=f"t{number}").run(MARK)
        await admin.thread(id=f"t{number}").run(MARK)
    await holds(folder, 6)
    doomed = await quick.add_edge(*FLAGS, env={"TEST_DIE_AT": place})
    await asyncio.gather(admin.request("DELETE", f"{doomed.url}/users/ann"), return_exceptions=True)
    await doomed.says("dies")
    await eventually(lambda: rows(folder, "SELECT count(*) FROM runs") == [(0,)], 60)
    assert await threads_of(admin, "ann") == []
    await eventually(lambda: not files_with(quick.nats.store, MARK), 60)


@pytest.mark.slow
async def test_store_items_wait_for_a_worker(quick):
    admin, _, _ = await start(quick)
    await ok(admin, "PUT", "/store/items", {"namespace": ["ann"], "key": "k", "value": {}})
    quick.workers[0].kill()
    response = await send(admin, "DELETE", "/users/ann?namespace=ann")
    assert response.status == 202 and "needs a worker" in response.body["waitsFor"]
    await quick.add_worker()

    async def is_gone():
        return not await stored(quick.nats.url, "store")

    await eventually(is_gone, 60)
