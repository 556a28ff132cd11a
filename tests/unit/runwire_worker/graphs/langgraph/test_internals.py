"""One test for each thing that `internals.py` assumes of LangGraph and Deep Agents."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import SummarizationMiddleware, wrap_model_call, wrap_tool_call
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import ToolMessage, convert_to_messages
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.types import Command, Send, interrupt

from runwire_worker.graphs.langgraph import checkpoint_nodes, internals
from runwire_worker.graphs.python.mends import mend_langgraph
from tests.agents import configured, graphs, varied
from tests.agents.graphs import deep
from tests.agents.model import Scripted
from tests.agents.tools import echo
from tests.support.script import call, script, task

CONFIG = {"configurable": {"thread_id": "t"}}


@pytest.fixture(autouse=True)
def ledger(tmp_path, monkeypatch):
    monkeypatch.setenv("TEST_LEDGER", str(tmp_path))


def agent(**options):
    return create_agent(Scripted(), [echo], checkpointer=InMemorySaver(), **options)


def parallel(*nodes, state=MessagesState):
    builder = StateGraph(state)
    for node in nodes:
        builder.add_node(node).add_edge(START, node.__name__)
    return builder.compile(InMemorySaver())


async def streamed(graph, text, **config):
    options = {"stream_mode": internals.STREAM_MODES, "subgraphs": True, "version": "v2"}
    return [part async for part in graph.astream({"messages": [text]}, CONFIG | config, **options)]


def tasks(parts, field):
    return [part["data"] for part in parts if part["type"] == "tasks" and field in part["data"]]


async def texts(graph):
    return [message.text for message in (await graph.aget_state(CONFIG)).values["messages"]]


class Listener(BaseCallbackHandler):
    def __init__(self):
        self.tokens, self.tasks = [], []

    def on_chat_model_start(self, serialized, messages, *, metadata, **kwargs):
        self.tasks.append(internals.task_id_of(metadata))

    def on_llm_new_token(self, token, **kwargs):
        self.tokens.append(token)


def test_an_agent_has_a_model_node():
    assert internals.MODEL_NODE in agent().nodes


async def test_a_private_config_key_stays_out_of_checkpoints():
    graph, private = agent(), f"{internals.PRIVATE_CONFIG_PREFIX}key"
    await streamed(graph, "hi", configurable={"thread_id": "t", private: "x", "public": "y"})
    metadata = (await graph.aget_state(CONFIG)).metadata
    assert "public" in metadata and private not in metadata


async def test_a_model_streams_to_callbacks_and_names_its_task():
    listener = Listener()
    parts = await streamed(agent(), script("one two"), callbacks=[listener])
    assert listener.tokens[:2] == ["one ", "two"]
    assert listener.tasks == [started["id"] for started in tasks(parts, "input")]


async def test_an_input_under_the_last_invocations_name_is_ignored():
    graph = agent()
    for text, name in (("first", "a"), ("ignored", "a"), ("second", "b")):
        await streamed(graph, text, metadata=internals.invocation_metadata(name))
    assert await texts(graph) == ["first", "ok", "second", "ok"]
    assert internals.invocation_of(await graph.aget_state(CONFIG)) == "b"


async def test_sealing_keeps_finished_tasks_and_drops_the_others():
    def finishes(state):
        return {"messages": ["kept"]}

    def waits(state):
        interrupt("?")

    graph = parallel(finishes, waits)
    await streamed(graph, "hi")
    await graph.abulk_update_state(CONFIG, internals.SEAL)
    assert await texts(graph) == ["hi", "kept"]
    assert (await graph.aget_state(CONFIG)).interrupts == ()


async def test_a_copied_checkpoint_becomes_the_last():
    graph = agent()
    await streamed(graph, "first")
    earlier = (await graph.aget_state(CONFIG)).config
    await streamed(graph, "second")
    await graph.abulk_update_state(earlier, internals.COPY_CHECKPOINT)
    assert await texts(graph) == ["first", "ok"]


async def test_a_tasks_namespace_is_the_same_when_it_runs_again():
    seen = []

    def asks(state, config):
        seen.append(internals.namespace_of(config))
        interrupt("?")

    graph = parallel(asks)
    [started] = tasks(await streamed(graph, "hi"), "input")
    await graph.ainvoke(Command(resume="yes"), CONFIG)
    assert seen == [(f"asks:{started['id']}",)] * 2


async def test_a_tool_task_and_a_subagents_checkpoints_name_their_call():
    mend_langgraph()
    graph = graphs.deep()
    parts = await streamed(graph, script(task("done", id="call")))
    calls = {internals.tool_call_of_task(started["input"])[0] for started in tasks(parts, "input")}
    assert calls == {None, "call"}
    inner = [c for c in graph.checkpointer.list(CONFIG) if internals.namespace_of(c.config)]
    assert {internals.tool_call_of_checkpoint(found.metadata) for found in inner} == {"call"}


async def test_several_writes_to_one_key_are_reported_together():
    def twice(state):
        return [Command(update={"messages": ["a"]}), Command(update={"messages": ["b"]})]

    [ended] = tasks(await streamed(parallel(twice), "hi"), "result")
    writes = internals.split_writes(ended["result"]["messages"])
    assert [[m.text for m in convert_to_messages(write)] for write in writes] == [["a"], ["b"]]


async def test_a_summary_is_marked_as_injected():
    summarize = SummarizationMiddleware(Scripted(), trigger=("messages", 3), keep=("messages", 1))
    graph = agent(middleware=[summarize])
    await streamed(graph, "first")
    await streamed(graph, "second")
    messages = (await graph.aget_state(CONFIG)).values["messages"]
    assert list(map(internals.is_injected, messages)) == [True, False, False]


async def test_the_result_of_an_unknown_tool_is_told_from_other_errors():
    given = {"messages": [script([call("missing"), call("echo")])]}
    unknown, bad_arguments = (await agent().ainvoke(given, CONFIG))["messages"][2:4]
    assert internals.is_unknown_tool_result(unknown, "missing")
    assert bad_arguments.status == "error"
    assert not internals.is_unknown_tool_result(bad_arguments, "echo")


def test_tools_are_found_in_tool_nodes():
    assert list(internals.tool_nodes(agent())) == ["tools"]
    assert internals.tools_of(agent()) == {"echo": echo}


def test_a_deep_agents_subagents_are_found():
    assert set(internals.subagents_of(graphs.deep())) == {"general-purpose", "helper", "lead"}


def test_a_middlewares_hook_is_a_node():
    assert internals.has_hook(
        internals.all_graphs(graphs.front()), "FrontendMiddleware", "before_model"
    )
    assert not internals.has_hook(
        internals.all_graphs(graphs.deep()), "FrontendMiddleware", "before_model"
    )


def test_the_types_of_the_state_are_found():
    class State(MessagesState):
        visits: Annotated[list[int], operator.add]

    def node(state): ...

    assert internals.state_types(parallel(node, state=State))["visits"] == list[int]
    types = internals.state_types(deep())
    assert [key for key, kind in types.items() if internals.has_file_data(kind)] == ["files"]


async def test_the_stack_tells_an_agents_own_model_call_from_a_middlewares():
    callers = []

    class Watcher(BaseCallbackHandler):
        run_inline = True

        def on_chat_model_start(self, *args, **kwargs):
            callers.append(internals.caller_of_model(has_history=True).name)

    @wrap_model_call
    async def aside(request, handler):
        await Scripted().ainvoke(request.messages)
        return await handler(request)

    async def own_node(state):
        await Scripted().ainvoke("hi")

    await streamed(agent(middleware=[aside]), "hi", callbacks=[Watcher()])
    await streamed(parallel(own_node), "hi", callbacks=[Watcher()])
    assert callers == ["MIDDLEWARE", "AGENT", "OTHER"]


def test_agents_subgraph_nodes_and_output_schemas_are_recognized():
    assert internals.is_agent(agent().config) and internals.is_agent(graphs.deep().config)
    assert list(internals.subgraph_nodes(graphs.custom())) == ["writer"]
    assert internals.output_keys(varied.with_output) == ["draft"]
    found = map(internals.declares_output, (varied.with_output, graphs.custom(), agent()))
    assert list(found) == [True, False, False]


async def test_a_task_that_another_task_starts_is_recognized():
    starts = tasks(await streamed(varied.tasks, "hi"), "input")
    assert list(map(internals.is_subtask, starts)) == [False, True, True]


@pytest.mark.new_libraries
def test_gates_are_found_on_their_nodes():
    found = internals.approval_middleware([graphs.deep(), graphs.per_call(), agent()])
    assert [(internals.mode_of(gate), set(gate.interrupt_on)) for gate in found] == [
        (mode, {"send", "pay"}) for mode in ("batched", "per_call")
    ]


async def test_a_refusal_at_a_tools_start_becomes_its_result():
    class Refuser(BaseCallbackHandler):
        raise_error = run_inline = True

        def on_tool_start(self, *args, **kwargs):
            raise internals.CallRefused("no")

    given = {"messages": [script(call("echo", text="yes"))]}
    result = (await agent().ainvoke(given, CONFIG | {"callbacks": [Refuser()]}))["messages"][2]
    assert (result.content, result.status) == ("no", "error")


def test_inputs_and_server_runtimes():
    assert internals.input_keys(configured.essays) == ["topic"]
    assert internals.whole_input_type(configured.functional_text) is str
    run = internals.server_runtime("threads.create_run", None, None, {"a": 1})
    assert run.execution_runtime.context == {"a": 1}
    assert internals.server_runtime("threads.read", None, None).execution_runtime is None


def test_the_reducers_that_merge_messages_by_id():
    class Appending(TypedDict):
        messages: Annotated[list, operator.add]

    def merges(state):
        graph = StateGraph(state).add_node("a", lambda _: {}).add_edge(START, "a").compile()
        return internals.merges_messages_by_id(graph)

    class Wrapped(TypedDict):
        messages: Annotated[list, lambda old, new: add_messages(old, new)[-50:]]

    def append_messages(old, new):
        return old + new

    class NamedLikeOne(TypedDict):
        messages: Annotated[list, append_messages]

    assert merges(MessagesState) and not merges(Appending)
    assert merges(Wrapped) and not merges(NamedLikeOne)
    assert internals.merges_messages_by_id(deep())


async def test_a_wrapper_of_a_tool_node_comes_before_its_middleware():
    @wrap_tool_call
    async def carry_out(request, handler):
        return ToolMessage("by the middleware", tool_call_id=request.tool_call["id"])

    asked = []

    def refuse(request):
        asked.append(request.tool_call["id"])
        return ToolMessage("refused", tool_call_id="no") if asked[-1] == "no" else None

    graph = agent(middleware=[carry_out])
    for _ in range(2):
        internals.wrap_tool_calls(internals.tool_nodes(graph)["tools"], refuse)
    calls = [call("echo", "no", text="a"), call("echo", "yes", text="a")]
    state = await graph.ainvoke({"messages": [script(calls)]}, CONFIG)
    assert [m.text for m in state["messages"][2:4]] == ["refused", "by the middleware"]
    assert sorted(asked) == ["no", "yes"]


def test_the_model_of_a_state():
    def node(state):
        return {}

    assert internals.state_model(parallel(node, state=configured.Account)) is configured.Account
    assert internals.state_model(parallel(node)) is None


@pytest.mark.parametrize("is_sync", [False, True])
async def test_a_subgraph_with_no_checkpointer_runs_under_sync_durability(is_sync):
    def reply(state):
        return {"messages": [("ai", "inner")]}

    inner = parallel(reply).copy({"checkpointer": False})

    def in_thread(state):
        return inner.invoke(state)

    async def on_loop(state):
        return await inner.ainvoke(state)

    mend_langgraph()
    graph = parallel(in_thread if is_sync else on_loop)
    state = await graph.ainvoke({"messages": ["hi"]}, CONFIG, durability="sync")
    assert state["messages"][-1].text == "inner"


async def test_an_open_start_writes_every_key_and_follows_no_edge():
    class State(MessagesState):
        vetted: bool

    builder = StateGraph(State, input_schema=MessagesState).add_node("node", lambda _: {})
    graph = builder.add_edge(START, "node").compile(checkpointer=InMemorySaver())
    await graph.aupdate_state(CONFIG, {"vetted": True}, as_node=START)
    assert "vetted" not in (await graph.aget_state(CONFIG)).values
    await internals.with_open_start(graph).aupdate_state(CONFIG, {"vetted": True}, as_node=START)
    state = await graph.aget_state(CONFIG)
    assert (state.values["vetted"], state.next) == (True, ())


async def test_a_checkpoint_names_the_nodes_that_are_next():
    builder = StateGraph(MessagesState)
    for name in ("a", "b", "joined", "sent", "jumped"):
        builder.add_node(name, lambda _: None)
    builder.add_edge(START, "a").add_edge(START, "b").add_edge(["a", "b"], "joined")
    builder.add_conditional_edges("a", lambda _: [Send("sent", {})])
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": "t"}}

    async def due_after(graph_input, *stops):
        await graph.ainvoke(graph_input, config, interrupt_before=stops)
        return checkpoint_nodes.due_nodes(
            await graph.checkpointer.aget_tuple(config), lambda value: value
        )

    assert await due_after({"messages": []}, "a") == {"a", "b"}
    assert await due_after(None, "sent") == {"joined", "sent"}
    assert await due_after(None) == set()
    assert internals.function_of(graph.nodes["a"]).__name__ == "<lambda>"
    assert list(filter(checkpoint_nodes.is_state_key, graph.channels)) == ["messages"]


async def test_callbacks_show_a_nodes_run_its_path_and_whether_they_are_awaited():
    seen = []

    class Watcher(BaseCallbackHandler):
        run_inline = True

        @property
        def on_tool_start(self):
            awaited = internals.callback_is_awaited()
            return lambda *_, metadata, **__: seen.append(
                (awaited, internals.task_path_of(metadata))
            )

        def on_chain_error(self, error, *, tags, **_):
            seen.append(internals.is_node_run(tags))

    @tool
    def nothing() -> str:
        """Do nothing."""
        return ""

    async def work(_):
        await echo.ainvoke({"text": ""}), nothing.invoke({})
        raise KeyError

    graph = StateGraph(MessagesState).add_node(work).add_edge(START, "work").compile()
    with pytest.raises(KeyError):
        await graph.ainvoke({"messages": []}, CONFIG | {"callbacks": [Watcher()]})
    (first, [task]), (second, _), *errors = seen
    assert (first, second, errors, task.partition(":")[0]) == (True, False, [True, False], "work")


async def test_a_subgraph_that_goes_on_keeps_the_tasks_that_had_finished():
    ran = []

    def finishes(state):
        ran.append("finishes")
        return {"messages": ["kept"]}

    def waits(state):
        interrupt("?")

    mend_langgraph()
    inner = parallel(finishes, waits).copy({"checkpointer": None})
    graph = StateGraph(MessagesState).add_node("inner", inner).add_edge(START, "inner")
    graph = graph.compile(InMemorySaver())
    await graph.ainvoke({"messages": ["hi"]}, CONFIG)
    await graph.ainvoke(Command(resume="yes"), CONFIG)
    assert (ran, await texts(graph)) == (["finishes"], ["hi", "kept"])


async def test_a_written_message_has_its_id_when_it_is_streamed():
    def reply(state):
        return {"messages": [("ai", "hello")]}

    mend_langgraph()
    [ended] = tasks(await streamed(graph := parallel(reply), "hi"), "result")
    kept = (await graph.aget_state(CONFIG)).values["messages"][-1]
    assert [message.id for message in ended["result"]["messages"]] == [kept.id]
