"""`runwire import --from`, against any server of the LangGraph API.

`make oracle-api` runs it against `langgraph dev`, and the test suite against another Runwire.
"""

import argparse
import asyncio
import tempfile
from pathlib import Path

from langgraph_sdk import get_client

from tests.oracle.api import servers
from tests.support import projects
from tests.support.access import SECRET, as_user, with_token
from tests.support.commands import command
from tests.support.fork_client import ForkServer
from tests.support.guarded import ADMIN_KEY
from tests.support.script import call, said, script
from tests.support.sdk import API, saying, sdk_for, texts
from tests.support.stack import Stack

_GRAPHS = """
import operator
from typing import Annotated, TypedDict

from deepagents import create_deep_agent
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from tests.agents.model import Scripted

class Trail(TypedDict, total=False):
    trail: Annotated[list[str], operator.add]
    asks: bool
    fails: bool

def first(state):
    return {"trail": ["first"]}

def last(state):
    assert not state.get("fails")
    return {"trail": [interrupt("Which?") if state.get("asks") else "last"]}

deep = create_deep_agent(Scripted())
steps = StateGraph(Trail).add_sequence([first, last]).add_edge(START, "first").compile()
"""
_COMPARED = ("created_at", "updated_at")


def write_project(folder):
    graphs = {name: f"./served.py:{name}" for name in ("deep", "steps")}
    project = {"dependencies": ["."], "graphs": graphs}
    projects.write(folder, {"served.py": _GRAPHS, "langgraph.json": project})
    return folder


async def _fill(old):
    async def thread(graph, run_input, **metadata):
        thread_id = (await old.threads.create(metadata={"owner": "ann", **metadata}))["thread_id"]
        if graph:
            await old.runs.wait(thread_id, graph, input=run_input, raise_error=False)
        return thread_id

    writing = call("write_file", file_path="/a.txt", content="kept")
    ids = {
        "chat": await thread("deep", saying(script(writing, ["said"])), owner="bob", tags=["a"]),
        "trail": await thread("steps", {"trail": ["start"]}),
        "failed": await thread("steps", {"fails": True}),
        "waiting": await thread("steps", {"asks": True}),
        "empty": await thread(None, None),
    }
    assistant = await old.assistants.create("deep", name="first", context={"tone": "dry"})
    await old.assistants.update(assistant["assistant_id"], name="second")
    yearly = {"schedule": "0 0 1 1 *", "input": saying("wake")}
    await old.crons.create(assistant["assistant_id"], **yearly)
    await old.crons.create_for_thread(ids["chat"], "deep", **yearly)
    for number in range(120):
        await old.store.put_item(
            ["notes", "ann" if number % 2 else "bob"], str(number), {"n": number}
        )
    return ids, assistant["assistant_id"]


async def _items(client):
    items = (await client.store.search_items(["notes"], limit=200))["items"]
    return sorted((i["key"], i["namespace"], i["value"]["n"], i["created_at"][:26]) for i in items)


def _same(ours, theirs):
    """A time can end with `Z` or with `+00:00`."""
    return all(str(ours[key])[:26] == str(theirs[key])[:26] for key in _COMPARED)


async def check(stack, project, url):
    """`stack` has nothing but its NATS."""
    importing = ("import", project, "--from", url, "--owner-key", "owner")
    async with get_client(url=url, api_key=None) as old:
        ids, assistant_id = await _fill(old)
        await command(stack, *importing, code=-9, env={"TEST_DIE_AT": "rewritten after"})
        output = await command(stack, *importing, code=1)
        assert f"{ids['waiting']} was left out: It waits" in output, output
        assert "3 threads imported" in output and "2 crons imported, and paused" in output, output
        flags = [*API, "--jwt-secret", SECRET, "--api-keys", f"ops:{ADMIN_KEY}:admin"]
        await stack.start(workers=0, edge=flags)
        await stack.add_worker(project)
        async with sdk_for(with_token(stack, ADMIN_KEY)) as new:
            for thread_id in (ids[name] for name in ids if name != "waiting"):
                ours, theirs = await new.threads.get(thread_id), await old.threads.get(thread_id)
                assert (
                    _same(ours, theirs) and theirs["metadata"].items() <= ours["metadata"].items()
                )
                state = await new.threads.get_state(thread_id)
                assert state["values"] == (await old.threads.get_state(thread_id))["values"]
                assert not state["next"]
            assistant = await new.assistants.get(assistant_id)
            assert (assistant["name"], assistant["version"]) == ("second", 2)
            assert (await new.assistants.set_latest(assistant_id, 1))["context"] == {"tone": "dry"}
            crons = await new.crons.search()
            assert [cron["enabled"] for cron in crons] == [False, False]
            for cron in crons:
                assert (await new.crons.update(cron["cron_id"], enabled=True))["next_run_date"]
            assert await _items(new) == await _items(old)

            chat = as_user(stack, "bob").thread(id=ids["chat"])
            assert (await as_user(stack, "ann").thread(id=chat.id).request("GET")).status == 404
            await chat.run(script(call("read_file", file_path="/a.txt")))
            assert (
                "kept" in chat.model_saw()[-1] and said((await chat.get())["messages"])[0] == "said"
            )

            await old.runs.wait(ids["waiting"], "steps", command={"resume": "yes"})
            await old.runs.wait(ids["trail"], "steps", input={"trail": ["again"]})
            await old.runs.wait(ids["chat"], "deep", input=saying(script(["on the old one"])))
            output = await command(stack, *importing)
            assert "2 threads imported" in output and "1 thread kept" in output, output
            assert "on the old one" not in texts((await new.threads.get(chat.id))["values"])
            trail = (await new.runs.wait(ids["trail"], "steps", input={"trail": ["new"]}))["trail"]
            assert trail == [
                w for word in ("start", "again", "new") for w in (word, "first", "last")
            ]


async def main(references):
    with tempfile.TemporaryDirectory() as name, ForkServer() as fork_server:
        project = write_project((folder := Path(name)) / "project")
        async with Stack(folder, fork_server=fork_server) as stack:
            server = stack.keep(servers.start_reference(project, "python", references.resolve()))
            await stack.start(edges=0, workers=0)
            await servers.until_it_serves(server, "steps")
            await check(stack, project, server.url)
    print("The import has brought all that it should.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--references", type=Path, required=True, help="Where it is installed.")
    asyncio.run(main(parser.parse_args().references))
