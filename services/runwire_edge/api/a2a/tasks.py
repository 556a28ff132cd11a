"""A chain as an A2A task. No I/O."""

import base64
import binascii
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote as escape
from urllib.parse import unquote

import msgspec
from a2a.types import a2a_pb2 as a2a
from google.protobuf.struct_pb2 import Value

from runwire.agui.messages import Message, Part
from runwire.agui.wording import as_text
from runwire.core.chains import Chain
from runwire.core.run import RunStatus
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.a2a.wire import filled
from runwire_edge.api.chains import output

STATES: dict[RunStatus, a2a.TaskState] = {
    "queued": a2a.TASK_STATE_SUBMITTED,
    "running": a2a.TASK_STATE_WORKING,
    "interrupted": a2a.TASK_STATE_INPUT_REQUIRED,
    "success": a2a.TASK_STATE_COMPLETED,
    "error": a2a.TASK_STATE_FAILED,
    "cancelled": a2a.TASK_STATE_CANCELED,
}
_ROLES = {"user": a2a.ROLE_USER, "assistant": a2a.ROLE_AGENT}


class TaskId(NamedTuple):
    """As on LangGraph's server, it is the two ids with a colon between them."""

    thread_id: str
    run_id: str

    @classmethod
    def parse(cls, text: str) -> "TaskId":
        thread_id, _, run_id = text.rpartition(":")
        return cls(thread_id, unquote(run_id))

    @classmethod
    def of(cls, chain: Chain) -> "TaskId":
        return cls(chain.thread.id, chain.runs[0].id)

    def __str__(self) -> str:
        return f"{self.thread_id}:{escape(self.run_id, safe='')}"


def task_of(
    agent: AgentInfo,
    chain: Chain,
    history_length: int | None = None,
    *,
    live: Sequence[Message] = (),
    with_artifacts: bool = True,
) -> a2a.Task:
    """`live` is what a run in progress has added so far."""
    task_id, messages = TaskId.of(chain), {m.id: m for m in (*chain.messages, *live)}.values()
    said = [m for m in messages if output.is_reply(m) or (m.role == "user" and m.for_model)]
    recent = said if history_length is None else said[max(0, len(said) - history_length) :]
    return a2a.Task(
        id=str(task_id),
        context_id=task_id.thread_id,
        status=status_of(chain),
        artifacts=artifacts_of(agent, chain, messages) if with_artifacts else (),
        history=[_history_entry(task_id, message) for message in recent],
    )


def status_of(chain: Chain) -> a2a.TaskStatus:
    parts = []
    if failure := output.error_of(chain):
        parts += [a2a.Part(text=failure.message), _data({"code": failure.code})]
    if interrupts := chain.interrupts:
        parts.append(a2a.Part(text="\n".join(map(as_text, interrupts))))
        parts.append(_data({"interrupts": msgspec.to_builtins(interrupts)}))
    status = new_status(chain, STATES[chain.status], parts)
    status.timestamp.FromMicroseconds(int(chain.updated * 1e6))
    return status


def new_status(chain: Chain, state: a2a.TaskState, parts: list[a2a.Part]) -> a2a.TaskStatus:
    message_id = f"{chain.runs[-1].id}:{a2a.TaskState.Name(state)}"
    message = _message(TaskId.of(chain), message_id, a2a.ROLE_AGENT, parts) if parts else None
    return a2a.TaskStatus(state=state, message=message)


def artifacts_of(
    agent: AgentInfo, chain: Chain, messages: Iterable[Message]
) -> Iterator[a2a.Artifact]:
    for message in filter(output.is_reply, messages):
        yield reply_artifact(message.id, _parts(message))
    for file in output.files_of(chain):
        part = _bytes(file.content) if file.is_base64 else a2a.Part(raw=file.content.encode())
        part.filename, part.media_type = file.path.rpartition("/")[2], file.media_type
        yield a2a.Artifact(artifact_id=f"file:{file.path}", name=file.path, parts=[part])
    result = output.result_of(chain)
    if result is None and chain.status == "success" and not agent.needs_message:
        result = output.state_of(chain) or None
    if result is not None:
        yield a2a.Artifact(artifact_id="result", name="result", parts=[_data(result)])


def reply_artifact(message_id: str, parts: list[a2a.Part]) -> a2a.Artifact:
    return a2a.Artifact(artifact_id=message_id, name="reply", parts=parts)


def _history_entry(task_id: TaskId, message: Message) -> a2a.Message:
    match message.metadata:
        case {"a2a": {"messageId": str(message_id)}}:
            pass
        case _:
            message_id = message.id
    return _message(task_id, message_id, _ROLES[message.role], _parts(message))


def _message(
    task_id: TaskId, message_id: str, role: a2a.Role, parts: list[a2a.Part]
) -> a2a.Message:
    return a2a.Message(
        message_id=message_id,
        context_id=task_id.thread_id,
        task_id=str(task_id),
        role=role,
        parts=parts,
    )


def _parts(message: Message) -> list[a2a.Part]:
    files = list(map(_file, output.attachments_of(message)))
    return [a2a.Part(text=message.text), *files] if message.text or not files else files


def _file(attachment: Part) -> a2a.Part:
    source, metadata = attachment.source, attachment.metadata
    if source is None or source.type == "file":  # Only its provider knows that id.
        return _data(msgspec.to_builtins(attachment))
    part = _bytes(source.value) if source.type == "data" else a2a.Part(url=source.value)
    part.media_type = source.mime_type or ""
    if isinstance(metadata, dict) and isinstance(metadata.get("filename"), str):
        part.filename = metadata["filename"]
    return part


def _bytes(encoded: str) -> a2a.Part:
    """What is no valid base64 is passed on as the text that it is."""
    with suppress(binascii.Error, ValueError):
        return a2a.Part(raw=base64.b64decode(encoded))
    return a2a.Part(text=encoded)


def _data(value: Any) -> a2a.Part:
    return a2a.Part(data=filled(Value(), value), media_type="application/json")
