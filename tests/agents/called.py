"""Graphs that other programs call. Those named `test_*` are for MCP's conformance suite."""

from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from pydantic import BaseModel
from typing_extensions import TypedDict

from tests.agents.forms import PIXEL

_IMAGE = {"type": "image", "base64": PIXEL, "mime_type": "image/png"}
_AUDIO = {"type": "audio", "base64": "UklGRg==", "mime_type": "audio/wav"}
_FILE = {"type": "file", "base64": "JVBERg==", "mime_type": "application/pdf"}


class Address(BaseModel):
    city: str


class Question(TypedDict):
    address: Address
    number: int


class Answer(TypedDict):
    answer: str


class Lookup(Question, Answer):
    secret: str


def _look_up(state):
    answer = f"{state['number']} in {state['address'].city}" if state["number"] else None
    return {"answer": answer, "secret": "PRIVATE"}


lookup = (
    StateGraph(Lookup, input_schema=Question, output_schema=Answer)
    .add_node("look_up", _look_up)
    .add_edge(START, "look_up")
    .compile()
)


class Topic(TypedDict, total=False):
    message: str


class Talk(MessagesState, Topic):
    pass


def _tool(*nodes):
    steps = [(f"step_{number}", node) for number, node in enumerate(nodes)]
    graph = StateGraph(Talk, input_schema=Topic).add_sequence(steps)
    return graph.add_edge(START, "step_0").compile()


def _saying(*content):
    return lambda _: {"messages": [AIMessage(list(content))]}


def _asking(**fields):
    schema = {"type": "object", "properties": fields}
    return lambda _: {"messages": [AIMessage(str(interrupt("Who?", response_schema=schema)))]}


_TEXT = {"type": "text", "text": "Here it is."}
_OPTIONS = [{"const": f"value{n}", "title": f"Option {n}"} for n in (1, 2, 3)]
_CHOICE = {"type": "string", "enum": ["option1", "option2", "option3"]}

test_simple_text = _tool(_saying(_TEXT))
test_image_content = _tool(_saying(_IMAGE))
test_audio_content = _tool(_saying(_AUDIO))
test_embedded_resource = _tool(_saying(_FILE))
test_multiple_content_types = _tool(_saying(_TEXT, _IMAGE, _FILE))
test_error_handling = _tool(lambda _: 1 / 0)
test_tool_with_progress = _tool(lambda _: {}, lambda _: {}, _saying(_TEXT))
test_elicitation = _tool(_asking(username={"type": "string"}, email={"type": "string"}))
test_elicitation_sep1034_defaults = _tool(
    _asking(
        name={"type": "string", "default": "John Doe"},
        age={"type": "integer", "default": 30},
        score={"type": "number", "default": 95.5},
        status={"type": "string", "enum": ["active", "inactive", "pending"], "default": "active"},
        verified={"type": "boolean", "default": True},
    )
)
test_elicitation_sep1330_enums = _tool(
    _asking(
        untitledSingle=_CHOICE,
        titledSingle={"type": "string", "oneOf": _OPTIONS},
        legacyEnum={"type": "string", "enum": ["opt1", "opt2"], "enumNames": ["One", "Two"]},
        untitledMulti={"type": "array", "items": _CHOICE},
        titledMulti={"type": "array", "items": {"anyOf": _OPTIONS}},
    )
)
