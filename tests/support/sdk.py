"""Helpers around LangGraph's Python SDK."""

from langgraph_sdk import get_client

from tests.support.processes import eventually
from tests.support.stack import targets

API = ("--langgraph-api",)
PROTOCOLS = ("--a2a", "--mcp")
SERVED = [
    *targets("deep", "plain", "front"),
    "looping=tests.agents.growing:looping",
    "untracked=tests.agents.growing:untracked",
    "untyped=tests.agents.configured:untyped",
    *(
        f"{name}=tests.agents.served:{name}"
        for name in (
            "steps",
            "pair",
            "settings",
            "filing",
            "manager",
            "caller",
            "answering",
            "fanned",
        )
    ),
]


def sdk_for(stack, edge=0):
    return get_client(url=stack.edges[edge].url, api_key=None, headers=stack.headers)


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def texts(values):
    """What the model said. The content of a message is text or a list of blocks."""
    contents = [message["content"] for message in values["messages"] if message["type"] == "ai"]
    plain = [c if isinstance(c, str) else "".join(b.get("text", "") for b in c) for c in contents]
    return [text for text in plain if text]


async def opened(sdk, stack, agent="deep", **options):
    """A new thread, as the harness sees it."""
    return stack.thread(agent, (await sdk.threads.create(**options))["thread_id"])


async def collect(stream):
    return [part async for part in stream]


async def reaches(sdk, run, status):
    async def has_it():
        return (await sdk.runs.get(run["thread_id"], run["run_id"]))["status"] == status

    await eventually(has_it)
