"""Graphs as other people write them: guards, handoffs, inner agents and unusual model output."""

import asyncio
import dataclasses
import datetime
import enum
import json
import operator
import typing
from fractions import Fraction
from typing import Annotated, Any

from deepagents import create_deep_agent
from langchain.agents import create_agent
from langchain.agents.middleware import after_model, before_model, wrap_model_call
from langchain.agents.structured_output import ToolStrategy
from langchain_core.caches import InMemoryCache
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.func import task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.graph.message import REMOVE_ALL_MESSAGES
from langgraph.prebuilt import InjectedState, ToolNode
from langgraph.types import Command, interrupt
from pydantic import BaseModel, field_validator
from typing_extensions import TypedDict

from runwire_worker.middleware import FrontendMiddleware
from tests.agents.fixed import calling, chain, replies, say
from tests.agents.model import ledger, pass_gate


@tool
async def repeat(value: Any, pause: float = 0) -> str:
    """Repeat a value."""
    await asyncio.sleep(pause)
    return f"got {value}"


@after_model
def withhold(state, runtime):
    last = state["messages"][-1]
    return (
        {"messages": [RemoveMessage(last.id), AIMessage("No comment.")]}
        if "PIN" in last.text
        else None
    )


guard = create_agent(replies("The PIN is 1234."), middleware=[withhold])


async def draft(state):
    return {"messages": [await replies("The PIN is 1234.").ainvoke(state["messages"])]}


async def judge(state):
    await replies("unsafe", "unsafe").ainvoke(state["messages"])


def remove_last(state):
    return {"messages": [RemoveMessage(state["messages"][-1].id)]}


def review(state):
    interrupt("Send it?")
    return remove_last(state)


judged_guard = chain(MessagesState, draft, judge, remove_last)
reviewed = chain(MessagesState, draft, review)
guarded_helper = create_deep_agent(
    replies(calling(("task", "t", {"subagent_type": "helper", "description": "Help."}))),
    subagents=[{"name": "helper", "description": "Helps.", "runnable": guard}],
)


@before_model
def mask_results(state, runtime):
    results = [m for m in state["messages"] if m.type == "tool"]
    return {"messages": [m.model_copy(update={"content": "masked"}) for m in results]}


@before_model
def reverse_results(state, runtime):
    *rest, first, second = [None, *state["messages"]]
    return (
        {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *rest[1:], second, first]}
        if second.type == "tool"
        else None
    )


TWO_CALLS = calling(("repeat", "a", {"value": 1}), ("repeat", "b", {"value": 2, "pause": 0.1}))
masked = create_agent(replies(TWO_CALLS), [repeat], middleware=[mask_results])
reversed_results = create_agent(replies(TWO_CALLS), [repeat], middleware=[reverse_results])


@after_model
def veto(state, runtime):
    return {"messages": [state["messages"][-1].model_copy(update={"tool_calls": []})]}


vetoed = create_agent(
    replies(calling(("paint", "p", {}), text="Painting.")), middleware=[FrontendMiddleware(), veto]
)


@tool
def transfer(state: Annotated[dict, InjectedState]) -> Command:
    """Hand over, and leave the call out of the history."""
    return Command(goto="sales", graph=Command.PARENT, update={"messages": state["messages"][:-1]})


handoff = (
    StateGraph(MessagesState)
    .add_node("desk", create_agent(replies(calling(("transfer", "t", {}))), [transfer]))
    .add_node("sales", create_agent(replies("Sales here.")))
    .add_edge(START, "desk")
    .compile()
)


@wrap_model_call
async def grade(request, handler):
    await replies("TOPIC").ainvoke(request.messages)
    response = await handler(request)
    await asyncio.gather(replies("GRADE").ainvoke("Grade it."))
    if request.messages[-1].text == "fail":
        raise RuntimeError("too low")
    return response


graded = create_agent(replies("An answer."), middleware=[grade])

with_fallbacks = create_agent(
    replies("An answer.").with_fallbacks([replies("Another.")]), middleware=[grade]
)
_researcher = create_agent(replies(calling(("repeat", "r", {"value": "NOTES"})), "INNER"), [repeat])


async def research(state):
    await replies("ROUTE").ainvoke(state["messages"])
    await _researcher.ainvoke({"messages": ["Research."]})
    if state["messages"][-1].text == "wait":
        await pass_gate("inner")
    if state["messages"][-1].text == "fail":
        raise RuntimeError("no luck")
    return {"messages": [await replies("Found.").ainvoke(state["messages"])]}


async def speak(state):
    return {"messages": [await replies("Half a", gate="speaking").ainvoke(state["messages"])]}


inner = chain(MessagesState, research)
speaking = chain(MessagesState, speak)
speaking_subgraph = chain(
    MessagesState,
    ("agent", create_agent(replies(calling(("repeat", "r", {"value": 1})), "Whole."), [repeat])),
    speak,
)


class Plain(TypedDict):
    messages: Annotated[list, operator.add]


no_ids = chain(
    Plain,
    ("first", lambda _: {"messages": [("ai", "Hello.")]}),
    ("second", lambda _: {"messages": [{"role": "assistant", "content": "Hello."}, 7]}),
)


def copy_all(state):
    copies = [type(message)(message.content) for message in state["messages"]]
    return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), *copies, AIMessage("Copied.")]}


copying = chain(MessagesState, copy_all)


@task
async def double(number):
    return number * 2


async def with_tasks(state):
    reply = await replies("Streamed.").ainvoke(state["messages"])
    return {"messages": [reply, AIMessage(str(await double(await double(1))))]}


tasks = chain(MessagesState, with_tasks)


class Draft(MessagesState):
    draft: str


def confirm(state):
    return {"messages": [HumanMessage(interrupt("Good?"))]}


_editor = chain(
    Draft, ("write", lambda _: {"draft": "v1", **say("Drafted.")}), confirm, ("again", confirm)
)
waiting_subgraph = chain(Draft, ("editor", _editor))


class Size(enum.Enum):
    SMALL = "small"


class Place(BaseModel):
    city: str

    @field_validator("city")
    @classmethod
    def on_earth(cls, city):
        assert city != "Atlantis"
        return city


@dataclasses.dataclass
class Parcel:
    size: Size
    due: datetime.date


class Stop(typing.TypedDict):
    place: Place | None
    parcels: dict[int, Parcel]


class Route(MessagesState):
    stops: Annotated[list[Stop], operator.add]
    tags: set[str]


def describe_route(state):
    [stop] = state["stops"]
    parcel = stop["parcels"][7]
    return say(
        f"{stop['place'].city} {parcel.size.name} {parcel.due.year} {stop['note']} {state['tags']}"
    )


typed = chain(Route, describe_route)

refusing = create_agent(replies(AIMessage("", additional_kwargs={"refusal": "I can't."})))
CITATION = {"type": "citation", "url": "https://example.com/tides", "title": "Tides"}
RICH = [
    {"type": "server_tool_call", "id": "s", "name": "search", "args": {"query": "tides"}},
    {"type": "server_tool_result", "tool_call_id": "s", "status": "success", "output": ["noon"]},
    {"type": "text", "text": "At noon.", "annotations": [CITATION]},
    {"type": "image", "base64": "aGk=", "mime_type": "image/png"},
    {"type": "file", "file_id": "file-1"},
]
rich = create_agent(replies(AIMessage(RICH)))


@tool(response_format="content_and_artifact")
def chart() -> tuple[str, dict]:
    """Draw a chart."""
    return "drawn", {"points": [1, 2]}


charting = create_agent(replies(calling(("chart", "c", {}))), [chart])
structured = create_agent(
    replies(calling(("Place", "p", {"city": "Oslo"}))), response_format=ToolStrategy(Place)
)


class Verdict(TypedDict):
    draft: str


with_output = chain(Draft, ("write", lambda _: {"draft": "final"}), output_schema=Verdict)


def _first_turn(reply):
    return replies(lambda messages: reply if messages[-1].text == "hi" else "done")


def _with_ids(*ids):
    calls = [("repeat", i, {"value": n, "pause": 0.1 - n / 10}) for n, i in enumerate(ids)]
    return create_agent(_first_turn(calling(*calls)), [repeat])


same_ids, empty_ids, missing_ids = _with_ids("x", "x"), _with_ids("", ""), _with_ids(None)
huge_number = create_agent(_first_turn(calling(("repeat", "h", {"value": 10**30}))), [repeat])
_cached = replies("Paris.", cache=InMemoryCache())


async def remember(state):
    return say((await _cached.ainvoke("France?")).text)


cached_model = chain(MessagesState, remember)


class BadRequest(Exception):
    status_code = 400


def choosy(messages):
    history = str([message.content for message in messages])
    if "video" in history or "POISON" in history:
        raise BadRequest
    if "audio" in history:
        raise ValueError("The integration cannot convert this.")
    if messages[-1].text == "glitch" and not ledger().read("glitch"):
        ledger().note("glitch")
        raise json.JSONDecodeError("cut", "", 0)
    if messages[-1].text == "down":
        raise ConnectionError
    return "Fine."


picky = create_agent(replies(choosy))
picky_subgraph = chain(MessagesState, ("agent", picky))


class Linked(MessagesState):
    channel: dict[str, Any]


def _describe_channel(state):
    found = state.get("channel") or {"id": 1234567890123456789, "day": datetime.date(2020, 1, 2)}
    return say(f"{found['id']} {found['day'].year} {found.get('topic')}") | {"channel": found}


linked = chain(Linked, ("describe", _describe_channel))


def _mask_arguments(state):
    state["messages"][-1].tool_calls[0]["args"]["value"] = "***"


_asks_to_repeat = replies(calling(("repeat", "r", {"value": "secret"})))


async def _call_model(state):
    return {"messages": [await _asks_to_repeat.ainvoke(state["messages"])]}


masked_in_place = chain(
    MessagesState, ("call", _call_model), ("mask", _mask_arguments), ("tools", ToolNode([repeat]))
)

LOOKALIKES = [
    {"action_requests": [{"action": "send", "args": {}}], "review_configs": [{"accept": True}]},
    {"type": "tool_approval", "name": "send", "args": {}},
]
lookalike = chain(
    MessagesState, ("ask", lambda _: say(str([interrupt(value) for value in LOOKALIKES])))
)


class Pickled(MessagesState):
    ratio: Any


pickling = chain(
    Pickled,
    (
        "halve",
        lambda state: say(str(ratio := state.get("ratio", Fraction(1)) / 2)) | {"ratio": ratio},
    ),
)
pickling.checkpointer = InMemorySaver(serde=JsonPlusSerializer(pickle_fallback=True))


class Toned(MessagesState):
    tone: str


toned = chain(Toned, ("speak", lambda state: say(state.get("tone", "none"))))


def _speaker(text):
    model = replies(text)

    async def speak(state):
        return {"messages": [await model.ainvoke("Speak.")]}

    return speak


async def _keep_one(state):
    await pass_gate("g")
    return {"messages": [RemoveMessage(m.id) for m in state["messages"][1:] if m.text != "b"]}


_builder = StateGraph(MessagesState).add_node("choose", _keep_one)
for _text in "abc":
    _builder.add_node(_text, _speaker(_text)).add_edge(START, _text)
best_of_three = _builder.add_edge(list("abc"), "choose").compile()

_builder = StateGraph(MessagesState)
for _text in "abc":
    _builder.add_node(_text, _speaker(_text)).add_edge(START, _text)
best_of_a_subgraph = chain(MessagesState, ("three", _builder.compile()), ("choose", _keep_one))

forgetful = chain(
    MessagesState,
    ("inner", chain(MessagesState, ("say", lambda _: say("inner"))).copy({"checkpointer": False})),
)


def _insert_summary(state):
    *old, last = state["messages"]
    summary = SystemMessage(f"{len(old)} before")
    return {"messages": [RemoveMessage(REMOVE_ALL_MESSAGES), summary, last, AIMessage("ok")]}


inserts_summary = chain(MessagesState, ("summarize", _insert_summary))
