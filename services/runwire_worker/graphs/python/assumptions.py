"""Tries, on the libraries that a project has installed, what `internals.py` assumes of them.

Most of those assumptions would fail in silence: a gate or a subagent would just not be found. So a
small agent is built and run before any of the project's, and a process does not start if that
goes wrong. It calls no provider, and is not traced.
"""

import logging
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, Self

import langsmith.utils
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from runwire_worker.graphs.langgraph import checkpoint_nodes, internals
from runwire_worker.graphs.parts import Caller
from runwire_worker.graphs.python.mends import mend_langgraph
from runwire_worker.library_versions import incompatible

_TOOL, _CALL = "probe", "the call"
_has_passed = False


async def check_langgraph() -> None:
    """Raises `SetupError`. Call it before a project is imported, which may trace every run."""
    global _has_passed
    if not _has_passed:
        with _refusing_failures(), _leaving_no_trace():
            async for assumption, holds in _trials():
                if not holds:
                    raise _Broken(assumption)
        _has_passed = True


def check_deep_agents() -> None:
    """Raises `SetupError`. Call it after a project is imported, which may not use that package."""
    if "deepagents" in sys.modules:
        _try_deep_agent()


class _Broken(Exception):
    pass


@contextmanager
def _refusing_failures() -> Iterator[None]:
    try:
        yield
    except _Broken as broken:
        raise incompatible(f"it cannot {broken}") from None
    except Exception as error:
        raise incompatible(f"a trial agent fails with {type(error).__name__}: {error}") from None


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """LangChain logs the refused call, and LangSmith remembers variables that a project may set."""
    callbacks_log = logging.getLogger("langchain_core.callbacks.manager")
    was_disabled, callbacks_log.disabled = callbacks_log.disabled, True
    try:
        with langsmith.tracing_context(enabled=False):
            yield
    finally:
        callbacks_log.disabled = was_disabled
        reader: Any
        for reader in (langsmith.utils.get_env_var, langsmith.utils.get_tracer_project):
            reader.cache_clear()


async def _trials() -> AsyncIterator[tuple[str, bool]]:
    mend_langgraph()
    saver, watcher = InMemorySaver(), _Watcher()
    gate: Any = HumanInTheLoopMiddleware({_TOOL: True})
    agent = create_agent(_Model(cache=False), [_tool()], middleware=[gate], checkpointer=saver)
    config: RunnableConfig = {"configurable": {"thread_id": "trial"}, "callbacks": [watcher]}
    yield "recognize an agent", internals.is_agent(agent.config or {})
    yield "find an agent's tools", list(internals.tools_of(agent)) == [_TOOL]
    yield "find an agent's gates", internals.approval_middleware([agent]) == [gate]
    for node in internals.tool_nodes(agent).values():
        internals.wrap_tool_calls(node, lambda _: None)
    internals.server_runtime("threads.create_run", None, None)

    async def run(name: str, graph_input: Any) -> Any:
        named = config | {"metadata": internals.invocation_metadata(name)}
        return await agent.ainvoke(graph_input, named, durability="sync")

    [asked] = (await run("first", {"messages": ["Hello"]}))["__interrupt__"]
    state, saved = await agent.aget_state(config), await saver.aget_tuple(config)
    due = saved and checkpoint_nodes.due_nodes(saved, lambda value: value)
    yield "tell an agent's own model call", watcher.callers == [Caller.AGENT]
    yield "read a request for approval", asked.value["action_requests"][0]["name"] == _TOOL
    yield "read which nodes a checkpoint runs next", due == set(state.next)
    repeated = await run("first", {"messages": ["Hello"]})
    yield "repeat an input safely", len(repeated["messages"]) == len(state.values["messages"])

    answer: Command[Any] = Command(resume={asked.id: {"decisions": [{"type": "approve"}]}})
    result = (await run("second", answer))["messages"][2]
    yield "wait before a tool starts", watcher.awaited == [True]
    yield "refuse a tool call", result.text == "refused"
    yield "tell which call a tool runs for", watcher.calls == [_CALL, _CALL]

    await run("third", {"messages": ["Again"]})
    await agent.abulk_update_state(config, internals.SEAL)
    yield "end an open step", not (await agent.aget_state(config)).next


@cache
def _try_deep_agent() -> None:
    with _refusing_failures():
        from deepagents import create_deep_agent

        helper: Any = {"name": "helper", "description": "Helps.", "system_prompt": "Help."}
        gated: Any = {_TOOL: True}
        agent = create_deep_agent(_Model(), [_tool()], subagents=[helper], interrupt_on=gated)
        subagents = internals.subagents_of(agent)
        if "helper" not in subagents:
            raise _Broken("find a Deep Agent's subagents")
        if not all(internals.approval_middleware([one]) for one in (agent, subagents["helper"])):
            raise _Broken("find a Deep Agent's gates")


def _tool() -> StructuredTool:
    async def run() -> str:
        return "ran"

    return StructuredTool.from_function(coroutine=run, name=_TOOL, description="Does nothing.")


class _Model(BaseChatModel):
    """Calls the tool for each message of the user."""

    @property
    def _llm_type(self) -> str:
        return "trial"

    def bind_tools(self, *_: Any, **__: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        calls = [{"name": _TOOL, "args": {}, "id": _CALL}] if messages[-1].type == "human" else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage("", tool_calls=calls))])

    async def _agenerate(self, messages: list[BaseMessage], *_: Any, **__: Any) -> ChatResult:
        return self._generate(messages)


class _Watcher(BaseCallbackHandler):
    run_inline = raise_error = True

    def __init__(self) -> None:
        self.callers: list[Caller] = []
        self.awaited: list[bool] = []
        self.calls: list[str | None] = []
        """As a tool's task has it, and as a subagent's checkpoints would."""

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        self.callers.append(internals.caller_of_model(has_history=False))

    def on_chain_start(self, _: Any, inputs: Any, **about: Any) -> None:  # type: ignore[override]
        if internals.is_node_run(about["tags"]) and (
            call := internals.tool_call_of_task(inputs)[0]
        ):
            self.calls.append(call)

    @property
    def on_tool_start(self) -> Any:
        self.awaited.append(internals.callback_is_awaited())
        return self._refuse

    def _refuse(self, *_: Any, metadata: dict[str, Any], **__: Any) -> None:
        self.calls.append(internals.tool_call_of_checkpoint(metadata))
        raise internals.CallRefused("refused")
