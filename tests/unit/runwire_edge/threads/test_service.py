"""Threads are handed out only for a grant, and an unbound thread is followed as it moves."""

from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from runwire.core.records import Identity
from runwire.core.requests import Turn
from runwire.errors import Refusal
from runwire.storage.catalog.agents import AgentInfo
from runwire.storage.threads.cache import ThreadCache
from runwire.storage.threads.log import ThreadLog
from runwire_edge.access.caller import Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.runs.orders import RunOrder
from runwire_edge.runs.stopping import abort_run
from runwire_edge.threads.annotating import patch_thread
from runwire_edge.threads.creating import new_first_run

ANN, BOB = Caller(Identity(sub="ann")), Caller(Identity(sub="bob"))


async def create_unbound(edge, caller, metadata):
    grant, new_thread = await edge.threads.permit_new(caller, "t", metadata)
    return await edge.threads.create_unbound(grant, "t", new_thread)


async def start_run(edge, caller, agent="a"):
    info = AgentInfo(name=agent, state={}, tools=[], capabilities={})
    payload = SimpleNamespace(request_for=lambda *_: Turn())
    order = RunOrder(agent=info, thread_id="t", run_id="r", payload=payload, size=0)
    authorized = await edge.runs.authorize(caller, order)
    async with edge.runs.open(authorized) as access:
        await edge.runs.accept(access, authorized)
    await edge.resources.tasks.wait(5)


@asynccontextmanager
async def located(edge, caller, permission=Permission.READ_THREAD):
    grant = await edge.threads.authorize(caller, permission, "t")
    async with edge.threads.locate(grant, "t") as access:
        yield access


@pytest.mark.parametrize("agent", ["a", "a name that is hashed"])
async def test_a_reader_and_a_writer_follow_a_thread_to_its_agent(edge, agent):
    await create_unbound(edge, ANN, {"a": 1})
    async with located(edge, ANN) as reader, located(edge, ANN, Permission.UPDATE_THREAD) as writer:
        await start_run(edge, ANN, agent)
        assert reader.existing_thread().metadata == {"a": 1}
        await patch_thread(writer, None, {"b": 2})
        await reader.refresh()
        assert (reader.agent, reader.thread.user) == (agent, "ann")
        assert {"a": 1, "b": 2}.items() <= reader.thread.metadata.items()


async def test_a_delete_follows_it_too(edge):
    await create_unbound(edge, ANN, {})
    async with located(edge, ANN, Permission.DELETE_THREAD) as access:
        await start_run(edge, ANN)
        await edge.threads.delete(access)
    assert not await edge.threads.is_taken("t")


async def test_a_stranger_neither_finds_nor_binds_an_unbound_thread(edge):
    await create_unbound(edge, ANN, {})
    assert not await create_unbound(edge, BOB, {})
    with pytest.raises(Refusal, match="has no thread"):
        await start_run(edge, BOB)
    grant = await edge.threads.authorize(BOB, Permission.READ_THREAD, "t")
    assert await edge.threads.find(grant, "t") is None


async def test_a_grant_to_read_cannot_write(edge):
    await start_run(edge, ANN)
    async with located(edge, ANN) as access:
        for operation in (
            patch_thread(access, "title", {}),
            abort_run(access, "r"),
            edge.threads.delete(access),
        ):
            with pytest.raises(TypeError, match=r"not threads\.read"):
                await operation


async def test_a_thread_is_not_created_without_leave(edge):
    grant = await edge.threads.authorize(ANN, Permission.UPDATE_THREAD, "t")
    async with edge.threads.open(grant, "a", "t") as access:
        with pytest.raises(Refusal):
            await access.append(lambda _: new_first_run("r", Turn(), ANN.identity))
    assert not await edge.threads.is_taken("t")


async def test_threads_that_the_cache_cannot_keep_are_found_all_the_same(edge, monkeypatch):
    await start_run(edge, ANN)
    monkeypatch.setattr(ThreadCache, "get", lambda cache, *ids: ThreadLog(cache._bus, *ids))
    async with located(edge, ANN) as access:
        assert access.run("r").status == "queued"
