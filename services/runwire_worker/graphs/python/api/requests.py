"""Turns a `GraphRequest` into LangGraph's inputs."""

import copy
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command, Send
from langgraph.types import StateUpdate as LangGraphUpdate

from runwire.core.graph_request import GraphRequest
from runwire_worker.graphs.interface import Direct, InvalidInput
from runwire_worker.graphs.python.compiled import Compiled
from runwire_worker.graphs.python.internals import AnyPregel
from runwire_worker.graphs.python.messages import to_langchain


def command_of(asked: GraphRequest, resume: Any) -> Command[Any]:
    targets = asked.goto if isinstance(asked.goto, list) else [asked.goto] if asked.goto else []
    goto = [
        Send(one["node"], one.get("input")) if isinstance(one, dict) else one for one in targets
    ]
    update = copy.deepcopy(asked.update)
    pairs = [tuple(pair) for pair in update] if isinstance(update, list) else update
    return Command(resume=resume, update=pairs, goto=goto)


def input_of(asked: GraphRequest, given: Direct, compiled: Compiled, update: dict[str, Any]) -> Any:
    """`update` sets the values that viewers have and the checkpoint lacks."""
    if asked.has_command:
        return command_of(asked, asked.resume)
    values = copy.deepcopy(asked.input)
    if not isinstance(values, dict) or compiled.schema.is_whole:
        return values
    values = update | values
    sent = values.get("messages", [])
    sent = sent if isinstance(sent, list) else [sent]
    if any(asked.message_ids) and compiled.merges_messages_by_id:
        sent = values["messages"] = list(map(_with_id, sent, asked.message_ids))
    earlier = [
        message
        for message in to_langchain(
            given.history, [i for i in given.ids if i not in asked.message_ids]
        )
        if getattr(message, "tool_call_id", None) not in asked.answered_calls
    ]
    return values | {"messages": [*earlier, *sent]} if earlier else values


def _with_id(message: Any, message_id: str | None) -> Any:
    if message_id is None:
        return message
    if isinstance(message, dict):
        return message | {"id": message_id}
    return {
        "role": "user",
        "content": message if isinstance(message, str) else message[1],
        "id": message_id,
    }


async def apply_supersteps(
    graph: AnyPregel, config: RunnableConfig, asked: GraphRequest
) -> RunnableConfig:
    steps = [
        [LangGraphUpdate(copy.deepcopy(one.values), one.as_node) for one in step]
        for step in asked.supersteps
    ]
    try:
        return await graph.abulk_update_state(config, steps)
    except (InvalidUpdateError, ValueError) as error:
        raise InvalidInput(
            f"The state cannot be updated: {str(error).partition(chr(10))[0]}"
        ) from error
