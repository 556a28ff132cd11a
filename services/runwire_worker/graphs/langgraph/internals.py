"""Everything that Runwire assumes of LangGraph and Deep Agents beyond their documented APIs.

Each name here has a test in `test_internals.py`, so an upgrade that breaks an assumption fails
there first. A project has its own versions, so `assumptions.py` tries the vital ones at each start.
"""

import copy
import inspect
import itertools
import traceback
from collections.abc import Callable, Iterable, Mapping
from typing import Any, get_args, get_type_hints

from langchain.agents.middleware import HumanInTheLoopMiddleware, wrap_model_call
from langchain_core.messages import LC_AUTO_PREFIX, BaseMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config
from langchain_core.tools import BaseTool
from langgraph._internal._typing import MISSING
from langgraph.channels import BaseChannel
from langgraph.constants import END, START
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode
from langgraph.prebuilt.tool_node import (
    INVALID_TOOL_NAME_ERROR_TEMPLATE,
    ToolCallRequest,
    ToolInvocationError,
)
from langgraph.pregel import Pregel
from langgraph.pregel._read import PregelNode
from langgraph.types import StateSnapshot, StateUpdate, StreamMode
from langgraph_sdk.runtime import _ExecutionRuntime, _ReadRuntime
from pydantic import BaseModel

from runwire_worker.graphs.interface import SUBAGENT_TOOL
from runwire_worker.graphs.parts import Caller, Namespace

AnyPregel = Pregel[Any, Any, Any, Any]

MODEL_NODE = "model"
"""The node in which `create_agent` calls its model."""

PRIVATE_CONFIG_PREFIX = "__"
"""A `configurable` key with this prefix is not copied into checkpoints or traces."""

STREAM_MODES: tuple[StreamMode, ...] = ("tasks", "tools", "custom", "values")
"""Models stream tokens to callbacks under the "tools" mode, so "messages" is not needed."""

_INVOCATION_KEY = "run_id"


def invocation_metadata(name: str) -> dict[str, str]:
    """LangGraph ignores an input if the last checkpoint has this same metadata, and continues."""
    return {_INVOCATION_KEY: name}


def invocation_of(snapshot: StateSnapshot) -> str | None:
    name = dict(snapshot.metadata or {}).get(_INVOCATION_KEY)
    return name if isinstance(name, str) else None


SEAL = ((StateUpdate(None, END),),)
"""This update applies the writes of the tasks that finished, and drops the other tasks."""


COPY_CHECKPOINT = ((StateUpdate(None, "__copy__"),),)
"""This update makes a copy of the checkpoint that it starts from the thread's last one."""


def task_id_of(metadata: Mapping[str, Any]) -> str:
    """The task that makes a model call, from the call's metadata."""
    return str(metadata.get("langgraph_checkpoint_ns", "")).rpartition(":")[2]


def task_path_of(metadata: Mapping[str, Any]) -> Namespace:
    """The task that makes a call, after those that it is nested in, from the call's metadata."""
    return tuple(str(metadata.get("langgraph_checkpoint_ns", "")).split("|"))


def is_node_run(tags: Iterable[str] | None) -> bool:
    """Whether a callback is about a whole node, and not about something that the node runs."""
    return any(tag.startswith("graph:step:") for tag in tags or ())


def callback_is_awaited() -> bool:
    """Whether LangChain could await the callback that it is getting. Call this from a property.

    It would run an async callback of a sync tool on another event loop, and drop its errors.
    """
    frames = (frame for frame, _ in traceback.walk_stack(inspect.currentframe()))
    caller = next(itertools.islice(frames, 2, None))
    return bool(caller.f_code.co_flags & inspect.CO_COROUTINE)


def namespace_of(config: RunnableConfig) -> Namespace:
    """The path of a checkpoint's graph or of a running task. It is the same when a task reruns."""
    path = config["configurable"].get("checkpoint_ns", "")
    return tuple(path.split("|")) if path else ()


def caller_of_model(*, has_history: bool) -> Caller:
    """Who makes the model call that is starting. Call this from the call's own start callback.

    Nothing in a call's config tells an agent's reply from a call that a `wrap_model_call` makes for
    itself, but the stack does. A call from a task of its own has no such stack, and counts as the
    agent's if it is given messages from a graph's state (`has_history`).
    """
    node = (var_child_runnable_config.get() or {}).get("metadata", {})
    if node.get("langgraph_node") != MODEL_NODE or not is_agent({"metadata": node}):
        return Caller.OTHER
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        name, module = frame.f_code.co_name, frame.f_globals.get("__name__", "")
        if name.startswith("_execute_model"):
            return Caller.AGENT
        if name.endswith("wrap_model_call") or module == wrap_model_call.__module__:
            return Caller.MIDDLEWARE
    return Caller.AGENT if has_history else Caller.MIDDLEWARE


def has_history(prompt_ids: Iterable[str]) -> bool:
    """Whether a prompt has a message from a graph's state. A model gives the others an id."""
    return any(not message_id.startswith(LC_AUTO_PREFIX) for message_id in prompt_ids)


def is_agent(config: Mapping[str, Any]) -> bool:
    """Whether the config of a graph, or of a call within it, comes from `create_agent`."""
    return config.get("metadata", {}).get("ls_integration") in (
        "langchain_create_agent",
        "deepagents",
    )


def tool_call_of_task(task_input: Any) -> tuple[str | None, Any]:
    """The id and the arguments of the tool call that a task runs, from the task's input."""
    match task_input:
        case (
            [{"type": "tool_call", "id": str()} as call]
            | {"tool_call": {"id": str()} as call}
            | {"lg_tool_call": {"id": str()} as call}  # In JavaScript.
        ):
            return call["id"], call.get("args")
    return None, None


class Arguments(list[Any]):
    """The input of a `task()` in JavaScript, which has no keyword arguments."""


def is_subtask(start: Mapping[str, Any]) -> bool:
    """Whether a task was started by another task. Its input is then a call's args and kwargs."""
    match start["input"]:
        case (tuple(), dict()) | Arguments():
            return "__pregel_push" in start["triggers"]
    return False


def function_of(node: PregelNode) -> Any:
    """What a node runs: its author's function, or else the runnable that they gave."""
    return getattr(node.bound, "func", None) or getattr(node.bound, "afunc", None) or node.bound


def tool_call_of_checkpoint(metadata: Mapping[str, Any]) -> str | None:
    """The id of the tool call that a subagent runs in, from the metadata of its checkpoint."""
    call = metadata.get("lc_tool_call_id")
    return str(call) if call else None


def naming_tool_call(call: str | None) -> dict[str, str]:
    """The metadata that `tool_call_of_checkpoint` reads."""
    return {"lc_tool_call_id": call} if call else {}


def split_writes(value: Any) -> list[Any] | None:
    """The values that a task wrote to one key, if it wrote to that key several times."""
    return value["$writes"] if isinstance(value, dict) and "$writes" in value else None


def is_injected(message: BaseMessage) -> bool:
    """Whether middleware wrote a message for the model to read, as summarization does."""
    return "lc_source" in message.additional_kwargs


def is_unknown_tool_result(result: object, tool_name: str) -> bool:
    """Whether this is a ToolNode's answer to a call of a tool that it does not have."""
    start = INVALID_TOOL_NAME_ERROR_TEMPLATE.partition("{available_tools}")[0]
    if not isinstance(result, ToolMessage) or result.status != "error":
        return False
    return start.format(requested_tool=tool_name) in result.text


def tool_nodes(graph: AnyPregel) -> dict[str, ToolNode]:
    return {name: n.bound for name, n in graph.nodes.items() if isinstance(n.bound, ToolNode)}


def tools_of(graph: AnyPregel) -> dict[str, BaseTool]:
    return {
        n: tool for node in tool_nodes(graph).values() for n, tool in node.tools_by_name.items()
    }


def wrap_tool_calls(
    node: ToolNode, refuse: Callable[[ToolCallRequest], ToolMessage | None]
) -> None:
    """Let `refuse` answer a node's calls before its middleware, if it has any. This lasts."""
    inner, sync_inner = node._awrap_tool_call, node._wrap_tool_call
    if getattr(inner or sync_inner, "refuse", None) is refuse:
        return

    async def outer(request: ToolCallRequest, execute: Any) -> Any:
        assert inner is not None
        return refuse(request) or await inner(request, execute)

    def sync_outer(request: ToolCallRequest, execute: Any) -> Any:
        assert sync_inner is not None
        return refuse(request) or sync_inner(request, execute)

    vars(outer)["refuse"] = vars(sync_outer)["refuse"] = refuse
    node._awrap_tool_call = outer if inner else None
    node._wrap_tool_call = sync_outer if sync_inner else None


def subagents_of(graph: AnyPregel) -> dict[str, AnyPregel]:
    """A Deep Agent's subagents, which it keeps only in the closure of its `task` tool."""
    task = getattr(tools_of(graph).get(SUBAGENT_TOOL), "coroutine", None)
    closure = inspect.getclosurevars(task).nonlocals if inspect.isfunction(task) else {}
    subagents = closure.get("subagent_graphs", {})
    return {name: subagent for name, subagent in subagents.items() if isinstance(subagent, Pregel)}


def has_file_data(annotation: Any) -> bool:
    """Whether a type has Deep Agents' type of a file in it. That package need not be installed."""
    name, module = getattr(annotation, "__name__", ""), getattr(annotation, "__module__", "")
    is_file = name == "FileData" and module.startswith("deepagents.")
    return is_file or any(map(has_file_data, get_args(annotation)))


def has_hook(graphs: Iterable[AnyPregel], middleware: str, hook: str) -> bool:
    """Whether one of some graphs has a middleware's hook. Each is a node with both names."""
    return any(f"{middleware}.{hook}" in graph.nodes for graph in graphs)


def subgraph_nodes(graph: AnyPregel) -> dict[str, AnyPregel]:
    """The nodes that are graphs themselves, and not functions that call one."""
    return {
        name: node.bound for name, node in graph.nodes.items() if isinstance(node.bound, Pregel)
    }


def output_keys(graph: AnyPregel) -> list[str]:
    keys = graph.output_channels
    return [keys] if isinstance(keys, str) else list(keys)


def declares_output(graph: AnyPregel) -> bool:
    """Whether a graph's author gave it an output schema. `create_agent` derives one."""
    if not isinstance(graph, CompiledStateGraph) or is_agent(graph.config or {}):
        return False
    return graph.builder.output_schema is not graph.builder.state_schema


def state_types(graph: AnyPregel) -> dict[str, Any]:
    """The declared type of each state key. A channel knows its type only in part."""
    if not isinstance(graph, CompiledStateGraph):
        return {}
    schemas = reversed(graph.builder.schemas)
    return {key: kind for schema in schemas for key, kind in get_type_hints(schema).items()}


def state_model(graph: AnyPregel) -> type[BaseModel] | None:
    """The class of a graph's state, if it is a Pydantic model."""
    schema = graph.builder.state_schema if isinstance(graph, CompiledStateGraph) else None
    return schema if isinstance(schema, type) and issubclass(schema, BaseModel) else None


def input_keys(graph: AnyPregel) -> list[str]:
    if not isinstance(graph, CompiledStateGraph):
        return [] if isinstance(graph.input_channels, str) else list(graph.input_channels)
    return list(graph.builder.schemas[graph.builder.input_schema])


def merges_messages_by_id(graph: AnyPregel) -> bool:
    """Whether the reducer of `messages` makes message objects, and replaces one by its id.

    That is found out by writing one message twice to an empty copy of the channel.
    """
    if not isinstance(declared := graph.channels.get("messages"), BaseChannel):
        return False
    try:
        channel = declared.from_checkpoint(MISSING)
        for _ in range(2):
            channel.update([[{"role": "user", "content": "", "id": "probe"}]])
        return [isinstance(message, BaseMessage) for message in channel.get()] == [True]
    except Exception:  # A project's own reducer can refuse the probe in any way.
        return False


def whole_input_type(graph: AnyPregel) -> Any:
    """The type of the input of a graph that takes one value, such as an entrypoint."""
    channel = graph.channels.get("__root__") or graph.channels.get(START)
    return getattr(channel, "ValueType", Any)


def with_open_start(graph: AnyPregel) -> AnyPregel:
    """A copy of a graph whose start writes every key of the state and leads to no node.

    The start writes only the keys of the input. The first writer of any other node writes every
    key, and its later writers are its edges.
    """
    node = next((node for name, node in graph.nodes.items() if name != START), graph.nodes[START])
    opened = copy.copy(graph)
    opened.nodes = graph.nodes | {START: graph.nodes[START].copy({"writers": node.writers[:1]})}
    return opened


def returned_by(result: Mapping[str, Any]) -> Any:
    """What a `@task`, an entrypoint or a node of a graph with one value returned."""
    return next((result[key] for key in ("__return__", END, "__root__") if key in result), None)


def all_graphs(graph: AnyPregel) -> list[AnyPregel]:
    """A graph and the subgraphs that its nodes are, or call."""
    graphs = (graph, *(inner for _, inner in graph.get_subgraphs(recurse=True)))
    return [candidate for candidate in graphs if isinstance(candidate, Pregel)]


def approval_middleware(
    graphs: Iterable[AnyPregel],
) -> list[HumanInTheLoopMiddleware[Any, Any, Any]]:
    """The middleware that asks for approvals. Each hook is a node that wraps its bound method."""
    hooks = (getattr(node.bound, "func", None) for graph in graphs for node in graph.nodes.values())
    owners = (getattr(hook, "__self__", None) for hook in hooks)
    return [owner for owner in owners if isinstance(owner, HumanInTheLoopMiddleware)]


def mode_of(gate: HumanInTheLoopMiddleware[Any, Any, Any]) -> str:
    """`batched` or `per_call`. Early releases have no such option, and always ask in a batch."""
    return getattr(gate, "interrupt_mode", "batched")


class CallRefused(ToolInvocationError):
    """Raised as a tool starts. A ToolNode makes the message of this error the call's result."""

    def __init__(self, message: str) -> None:
        Exception.__init__(self, message)
        self.message = message


def server_runtime(access: Any, user: Any, store: Any, context: Any = None) -> Any:
    """Build the `ServerRuntime` for a factory. The SDK exports only a union of its classes."""
    if access == "threads.create_run":
        return _ExecutionRuntime(access_context=access, user=user, store=store, context=context)
    return _ReadRuntime(access_context=access, user=user, store=store)
