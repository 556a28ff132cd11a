"""Turns the requests that a graph gets as they were sent into LangGraph's own types."""

import copy
from collections.abc import Set
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import InvalidUpdateError
from langgraph.types import Command, Send, StateSnapshot
from langgraph.types import StateUpdate as NodeWrite

from runwire.core.requests import GraphCommand, StateUpdate
from runwire.errors import quote
from runwire_worker.graphs.interface import AsSent, UpdateRefused, ValueRefused
from runwire_worker.graphs.langgraph.language import CompiledGraph, Engine
from runwire_worker.graphs.langgraph.messages import to_langchain


def command_of(command: GraphCommand, resume: Any) -> Command[Any]:
    goto = (
        command.goto if isinstance(command.goto, list) else [command.goto] if command.goto else []
    )
    targets = [Send(to["node"], to.get("input")) if isinstance(to, dict) else to for to in goto]
    update = copy.deepcopy(command.update)
    pairs = [tuple(pair) for pair in update] if isinstance(update, list) else update
    return Command(resume=resume, update=pairs, goto=targets)


def input_of(
    as_sent: AsSent, compiled: CompiledGraph, update: dict[str, Any], noted: Set[str]
) -> Any:
    """`update` sets the values that viewers have and the checkpoint lacks."""
    request = as_sent.request
    if isinstance(request, GraphCommand):
        return command_of(request, request.resume)
    values = copy.deepcopy(request.input)
    if not isinstance(values, dict) or compiled.schema.is_whole:
        return values
    values = update | values
    sent = values.get("messages", [])
    sent = sent if isinstance(sent, list) else [sent]
    if any(request.message_ids) and compiled.merges_messages_by_id:
        sent = values["messages"] = list(map(_with_id, sent, request.message_ids))
    earlier_ids = [
        message_id for message_id in as_sent.ids if message_id not in request.message_ids
    ]
    earlier = [
        message
        for message in to_langchain(as_sent.history, earlier_ids, noted)
        if getattr(message, "tool_call_id", None) not in request.answered_calls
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
    engine: Engine, config: RunnableConfig, update: StateUpdate
) -> tuple[RunnableConfig, StateSnapshot]:
    """Give the new checkpoint's config and its state. Some reducers fail only as that is read."""
    supersteps = [
        [NodeWrite(copy.deepcopy(write.values), write.as_node) for write in step]
        for step in update.supersteps
    ]
    try:
        updated = await engine.update(config, supersteps)
        return updated, await engine.state({"configurable": _at_head(config)})
    except (ValueError, InvalidUpdateError) as error:
        kind = ValueRefused if isinstance(error, ValueError) else UpdateRefused
        first_line = str(error).partition("\n")[0]
        raise kind(f"The state cannot be updated: {first_line}") from error
    except (TypeError, AttributeError, LookupError, NotImplementedError) as error:
        # This text comes from the graph's own code, so only its class is shown.
        keys = {key for step in update.supersteps for write in step for key in _keys(write.values)}
        raise ValueRefused(
            f"The state cannot be updated: a value of {quote(', '.join(sorted(keys)))} does not fit"
            f" its key ({type(error).__name__})"
        ) from error


def _at_head(config: RunnableConfig) -> dict[str, Any]:
    place = ("checkpoint_id", "checkpoint_ns", "checkpoint_map")
    return {key: value for key, value in config["configurable"].items() if key not in place}


def _keys(values: Any) -> list[str]:
    return list(values) if isinstance(values, dict) else ["values"]
