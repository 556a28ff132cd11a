"""Turns the records of a stream in Node into the parts and callbacks of LangGraph in Python."""

from collections.abc import Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, LLMResult
from langgraph.types import Interrupt, PregelTask, StateSnapshot

from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.api.modes import TOOL_EVENTS
from runwire_worker.graphs.langgraph.callbacks import Callbacks
from runwire_worker.graphs.node.process import NodeRecord
from runwire_worker.graphs.node.values import Decoder, with_approval_keys
from runwire_worker.graphs.parts import Caller, Namespace

Json = dict[str, Any]

MODEL_NODE = "model_request"
"""The node in which `createAgent` calls its model."""

_TOOL_EVENTS = {name: (event, theirs, ours) for event, (name, ours, theirs) in TOOL_EVENTS.items()}


class Replay:
    def __init__(self, handlers: Sequence[BaseCallbackHandler], values: Decoder) -> None:
        self.calls: dict[str, str] = {}
        """The tool call that each task runs."""
        self.has_begun = False
        self._handlers = handlers
        self._values = values
        self._states: dict[Namespace, Any] = {}
        self._message_ids: dict[str, str] = {}
        """For each model call in progress."""

    def take(self, record: NodeRecord) -> Json | None:
        """Return the part, if the record is one."""
        match record:
            case ["text", run_id, text]:
                for handler in self._handlers:
                    if isinstance(handler, Callbacks):
                        handler.take_text(run_id, text)
                    else:
                        chunk = AIMessageChunk(content=text, id=self._message_ids.get(run_id))
                        made = ChatGenerationChunk(message=chunk)
                        handler.on_llm_new_token("", run_id=run_id, chunk=made)
            case ["part", ns, mode, data]:
                self.has_begun = True
                return {"type": mode, "ns": tuple(ns), **self._part(tuple(ns), mode, data)}
            case ["chunk", run_id, chunk]:
                self._token(run_id, chunk)
            case ["error", name, error, run_id]:
                self._call(name, self._values.error(error), run_id=run_id)
            case ["callback", "on_llm_end", [message], named]:
                self._message_ids.pop(named["run_id"], None)
                replies: list[Any] = (
                    [ChatGeneration.model_construct(message=message)] if message else []
                )
                self._call("on_llm_end", LLMResult.model_construct(generations=[replies]), **named)
            case ["callback", "on_chat_model_start", arguments, named]:
                caller = _caller(named.get("metadata") or {}, arguments[1][0])
                self._call("on_chat_model_start", *arguments, caller=caller, **named)
            case ["callback", name, arguments, named]:
                self._call(name, *arguments, **named)
        return None

    def _token(self, run_id: str, message: AIMessageChunk) -> None:
        message.id = self._message_ids.setdefault(run_id, message.id or f"run-{run_id}")
        chunk = ChatGenerationChunk.model_construct(message=message)
        self._call("on_llm_new_token", "", run_id=run_id, chunk=chunk)

    def _call(self, method: str, /, *arguments: Any, **named: Any) -> None:
        for handler in self._handlers:
            getattr(handler, method)(*arguments, **named)

    def _part(self, ns: Namespace, mode: str, data: Any) -> Json:
        match mode, data:
            case "values", {"__interrupt__": raised}:
                return {"data": self._states.get(ns, {}), "interrupts": interrupts_of(raised)}
            case "values", _:
                self._states[ns] = data
            case "updates", {"__interrupt__": raised}:
                data = data | {"__interrupt__": interrupts_of(raised)}
            case "tasks", {"input": list(arguments)}:
                data["input"] = internals.Arguments(arguments)
            case "tasks", {"input": task_input}:
                if call := internals.tool_call_of_task(task_input)[0]:
                    self.calls[data["id"]] = call
            case "tasks", _:
                data = {"error": None, **data, "interrupts": list(map(_asked, data["interrupts"]))}
            case "tools", _:
                event, theirs, ours = _TOOL_EVENTS[data["event"]]
                about = {"tool_call_id": data.get("toolCallId"), "tool_name": data["name"]}
                data = {"event": event, **about, ours: data.get(theirs)}
        return {"data": data}


def _caller(metadata: Json, prompt: list[Any]) -> Caller:
    if metadata.get("langgraph_node") != MODEL_NODE:
        return Caller.OTHER
    return Caller.AGENT if any(message.id for message in prompt) else Caller.MIDDLEWARE


def _asked(interrupt: Json) -> Json:
    schema = interrupt.get("response_schema") or interrupt.get("responseSchema")
    value = with_approval_keys(interrupt.get("value"))
    return {"id": interrupt.get("id"), "value": value, "response_schema": schema}


def interrupts_of(raised: list[Json]) -> tuple[Interrupt, ...]:
    return tuple(
        Interrupt(interrupt["value"], interrupt["id"])
        for interrupt in map(_asked, raised)
        if interrupt["id"]
    )


def snapshot_of(state: Json, *, with_answered: bool = False) -> StateSnapshot:
    """LangGraph.js keeps the interrupts of a task that has since been answered and has ended."""
    tasks = tuple(_task(task, with_answered) for task in state["tasks"])
    return StateSnapshot(
        values=state["values"],
        next=tuple(state["next"]),
        config=state["config"],
        metadata=state.get("metadata"),
        created_at=state.get("createdAt"),
        parent_config=state["parentConfig"],
        tasks=tasks,
        interrupts=tuple(interrupt for task in tasks for interrupt in task.interrupts),
    )


def _task(task: Json, with_answered: bool) -> PregelTask:
    error: Any = task.get("error")
    inner = task["state"]
    if isinstance(error, dict):
        error = f"{error.get('name', 'Error')}({error.get('message')!r})"
    return PregelTask(
        task["id"],
        task["name"],
        tuple(task.get("path") or ()),
        error,
        interrupts_of(task["interrupts"]) if with_answered or task.get("result") is None else (),
        snapshot_of(inner) if inner and "tasks" in inner else inner,
        task.get("result"),
    )
