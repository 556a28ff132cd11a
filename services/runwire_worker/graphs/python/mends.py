"""Mends, for the whole process, faults of LangGraph that would break a promise of Runwire's."""

import functools
import uuid
from collections.abc import Callable, Iterator, MutableSequence
from contextlib import suppress
from typing import Any

from langchain_core.messages import convert_to_messages
from langchain_core.runnables.config import var_child_runnable_config
from langgraph.graph import add_messages
from langgraph.prebuilt import ToolNode
from langgraph.pregel import _algo
from langgraph.pregel._loop import PregelLoop
from langgraph.types import Interrupt

from runwire_worker.graphs.langgraph import internals
from runwire_worker.library_versions import is_older


@functools.cache
def mend_langgraph() -> None:
    # A subgraph with `checkpointer=False` fails under `durability="sync"`.
    PregelLoop._put_checkpoint_fut = _NoSave()  # type: ignore[assignment]
    if is_older("langgraph", "1.2.15"):
        _wrap(PregelLoop, "__init__", _keeping_finished_tasks)
        _wrap(PregelLoop, "put_writes", _giving_message_ids)
    if is_older("langgraph", "1.2.20"):
        _wrap(Interrupt, "from_ns", _numbering_the_question)
        _wrap(_algo, "_scratchpad", _expecting_the_next_answer)
    if is_older("langgraph-prebuilt", "1.2.0"):
        _wrap(ToolNode, "_run_one", _naming_its_call)
        _wrap(ToolNode, "_arun_one", _naming_its_call)


class _NoSave:
    """The save that a graph with no checkpointer waits for. It is over at once."""

    def __get__(self, loop: Any, owner: Any) -> "_NoSave":
        if loop is None or loop.checkpointer is not None:
            raise AttributeError("_put_checkpoint_fut")
        return self

    def result(self) -> None:
        return None

    def __await__(self) -> Iterator[None]:
        return iter(())


def _keeping_finished_tasks(initialize: Any, loop: Any, *given: Any, **named: Any) -> None:
    """A subgraph that goes on takes that for a replay, and would run its finished tasks again."""
    initialize(loop, *given, **named)
    names_a_checkpoint = loop.checkpoint_config["configurable"].get("checkpoint_id")
    parent_replays = loop.config["configurable"].get("__pregel_replay_state")
    if not (names_a_checkpoint or parent_replays):
        loop.is_replaying = False


def _giving_message_ids(put_writes: Any, loop: Any, task_id: str, writes: Any) -> None:
    """A message would get its id only from the reducer, after it has been streamed and saved."""
    for number, (channel, value) in enumerate(list(writes)):
        if getattr(loop.specs.get(channel), "operator", None) is add_messages:
            # The reducer refuses what is no message, and an `Overwrite` passes it by.
            with suppress(ValueError, NotImplementedError, KeyError):
                messages = convert_to_messages(value if isinstance(value, list) else [value])
                for message in messages:
                    message.id = message.id or str(uuid.uuid4())
                if isinstance(writes, MutableSequence):
                    writes[number] = channel, messages
    put_writes(loop, task_id, writes)


def _numbering_the_question(from_ns: Any, *given: Any, **named: Any) -> Any:
    """All questions of a task would have one id, so a repeated yes would answer the next one."""
    interrupt, config = from_ns(*given, **named), var_child_runnable_config.get() or {}
    if scratchpad := config.get("configurable", {}).get("__pregel_scratchpad"):
        interrupt.id = _question_id(interrupt.id, len(scratchpad.resume))
    return interrupt


def _expecting_the_next_answer(
    scratchpad: Any, parent: Any, writes: Any, task_id: str, first_id: str, *rest: Any
) -> Any:
    answers: Any = next((w[2] for w in writes if w[0] == task_id and w[1] == "__resume__"), [])
    answered = len(answers) if isinstance(answers, list) else 1
    return scratchpad(parent, writes, task_id, _question_id(first_id, answered), *rest)


def _question_id(first_id: str, answered: int) -> str:
    return uuid.uuid5(uuid.UUID(first_id), str(answered)).hex if answered else first_id


def _naming_its_call(run: Any, node: ToolNode, call: Any, input_type: Any, runtime: Any) -> Any:
    """A takeover needs a subagent's checkpoints to name the tool call that it runs in."""
    metadata = runtime.config.get("metadata") or {}
    runtime.config["metadata"] = metadata | internals.naming_tool_call(call["id"])
    return run(node, call, input_type, runtime)


def _wrap(owner: object, method: str, wrapper: Callable[..., Any]) -> None:
    """`wrapper` gets the original method, and then its arguments."""
    original = getattr(owner, method)
    setattr(owner, method, lambda *given, **named: wrapper(original, *given, **named))
