"""What a client's A2A message means: a new turn, or the answers to open interrupts. No I/O."""

import base64
import mimetypes
from dataclasses import dataclass, field
from typing import Any

import msgspec
from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import ContentTypeNotSupportedError

from runwire.agui.approvals import by_source
from runwire.agui.input import Answer, media_kind
from runwire.agui.messages import Interrupt, Message, Part, Source
from runwire.agui.wording import wants_yes_or_no
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.a2a.wire import error
from runwire_edge.api.chains.calling import input_keys
from runwire_edge.api.http.jsonrpc import Json, invalid_params

_ANSWER_FORM = (
    'Answer with a data part, such as {"interruptId": ID, "payload": {"approved": true}}, for each'
    " open interrupt."
)


@dataclass
class Sent:
    """The parts of a message, sorted by what they are for."""

    content: list[Part] = field(default_factory=list)
    """Text and files, for the model."""
    state: Json = field(default_factory=dict)
    answers: list[Answer] = field(default_factory=list)

    def messages(self, message_id: str, clients_id: str) -> list[Message]:
        """The id is ours, since a known id with a new text would be an edit."""
        if not self.content:
            return []
        only_text = self.content[0].text if len(self.content) == 1 else None
        content = self.content if only_text is None else only_text
        metadata = {"a2a": {"messageId": clients_id}}
        return [Message(id=message_id, role="user", content=content, metadata=metadata)]


def parts_of(message: a2a.Message, as_sent: Json) -> list[Part | Any]:
    """Text and files as a `Part`, and data as plain JSON, in which large integers stay exact."""
    if not message.message_id or message.role != a2a.ROLE_USER or not message.parts:
        raise invalid_params("`message` needs a `messageId`, the role ROLE_USER, and `parts`.")
    pairs = zip(message.parts, as_sent["parts"], strict=True)
    return [
        _with_integers(sent["data"]) if part.HasField("data") else _part(part)
        for part, sent in pairs
    ]


def as_turn(agent: AgentInfo, parts: list[Part | Any]) -> Sent:
    """A data part sets keys of the graph's input if it has no others. Else the model reads it."""
    sent, keys = Sent(), input_keys(agent)
    takes_any_key = agent.open_input and not agent.needs_message
    for part in parts:
        if isinstance(part, dict) and (takes_any_key or (part and part.keys() <= keys.keys())):
            sent.state |= part
        elif not agent.needs_message:
            names = ", ".join(keys) or "none"
            message = f"This agent takes only a data part with the keys of its input: {names}."
            raise error(ContentTypeNotSupportedError, message)
        elif isinstance(part, Part):
            sent.content.append(part)
        else:
            sent.content.append(Part(type="text", text=msgspec.json.encode(part).decode()))
    if agent.needs_message and not (sent.content or agent.provisional):
        raise invalid_params("This agent runs only when it gets a message. Add a text part.")
    return sent


def as_answers(interrupts: list[Interrupt], parts: list[Part | Any]) -> Sent:
    """Text beside the answers is a message for the agent. Text alone answers a single question."""
    sent = Sent([part for part in parts if isinstance(part, Part)])
    for data in (part for part in parts if not isinstance(part, Part)):
        sent.answers += _answers_in(data, interrupts)
    if sent.answers:
        return sent
    texts = [part.text for part in sent.content if part.text is not None]
    if interrupts[1:] or wants_yes_or_no(interrupts[0]) or len(texts) < len(parts):
        raise invalid_params(_ANSWER_FORM)
    return Sent(answers=[_resolved(interrupts[0], "\n".join(texts))])


def _with_integers(data: Any) -> Any:
    """A2A has only one type of number, so its clients send 5 as 5.0."""
    if isinstance(data, dict):
        return {key: _with_integers(value) for key, value in data.items()}
    if isinstance(data, list):
        return list(map(_with_integers, data))
    is_whole = isinstance(data, float) and data.is_integer() and abs(data) <= 1 << 53
    return int(data) if is_whole else data


def _answers_in(data: Any, interrupts: list[Interrupt]) -> list[Answer]:
    match data:
        case {"interruptId": _}:
            return [_entry(data)]
        case {"resume": [{"interruptId": _}, *_] as entries} | (
            [{"interruptId": _}, *_] as entries
        ):
            return list(map(_entry, entries))
        case {"decisions": list()} if len(by_source(interrupts)) == 1:
            return [_resolved(interrupt, data) for interrupt in interrupts]
    if interrupts[1:]:
        raise invalid_params(f"{len(interrupts)} interrupts are open. {_ANSWER_FORM}")
    return [_resolved(interrupts[0], data)]


def _entry(entry: Any) -> Answer:
    try:
        return msgspec.convert({"status": "resolved"} | entry, Answer)
    except (msgspec.ValidationError, TypeError) as problem:
        raise invalid_params(f"An answer is wrong: {problem}. {_ANSWER_FORM}") from None


def _resolved(interrupt: Interrupt, payload: Any) -> Answer:
    return Answer(interrupt_id=interrupt.id, status="resolved", payload=payload)


def _part(part: a2a.Part) -> Part:
    if part.HasField("text"):
        return Part(type="text", text=part.text)
    if not (part.HasField("raw") or part.url):
        raise invalid_params("Each part needs one of `text`, `raw`, `url` and `data`.")
    media_type = part.media_type or mimetypes.guess_type(part.filename or part.url)[0]
    if not media_type:
        raise invalid_params("A file needs a `mediaType`, such as image/png.")
    if part.url:
        source = Source(type="url", value=part.url, mime_type=media_type)
    else:
        source = Source(
            type="data", value=base64.b64encode(part.raw).decode(), mime_type=media_type
        )
    metadata = {"filename": part.filename} if part.filename else None
    return Part(type=media_kind(media_type), source=source, metadata=metadata)
