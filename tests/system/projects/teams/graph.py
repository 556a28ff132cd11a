"""Memory for each user, searched by meaning."""

import asyncio

from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph


def embed(texts):
    return [
        [0.1 + any(w in text for w in words) for words in (("dog", "pet"), ("car", "drive"))]
        for text in texts
    ]


async def note(state, config: RunnableConfig, runtime):
    user, text = runtime.server_info.user, state["messages"][-1].text
    space = ("notes", user.identity)
    if text == "wait":
        await asyncio.Event().wait()
    if text.endswith("?"):
        found = await runtime.store.asearch(space, query=text, limit=1)
        return {"messages": [AIMessage(found[0].value["text"] if found else "nothing")]}
    await runtime.store.aput(space, text, {"text": text})
    desks = [value for key, value in config["configurable"].items() if key.startswith("x-")]
    return {"messages": [AIMessage(f"{user['team']} {config['metadata']['team']} {desks}")]}


graph = StateGraph(MessagesState).add_node(note).add_edge(START, "note").compile()
