"""The result of a call, from its chain. No I/O."""

from collections.abc import Iterator
from itertools import takewhile
from urllib.parse import quote as escape

import jsonschema
import mcp_types as mcp
import msgspec
import referencing

from runwire.agui.messages import Message, Part
from runwire.agui.wording import as_text
from runwire.core.chains import Chain
from runwire.errors import Refusal
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.chains import output
from runwire_edge.api.http.jsonrpc import Json
from runwire_edge.api.mcp.tools import INTERRUPTS, THREAD_ID, output_keys


def refused(refusal: Refusal) -> mcp.CallToolResult:
    """A model can read this and try again, which it cannot with an error of the protocol."""
    meta = {"runwire/code": refusal.code}
    return mcp.CallToolResult(content=[_text(str(refusal))], is_error=True, _meta=meta)


def result_of(agent: AgentInfo, chain: Chain, unused: Refusal | None) -> mcp.CallToolResult:
    """`unused` says why the caller's answer took no effect, if it did not."""
    thread_id, failure = chain.thread.id, output.error_of(chain)
    meta = {f"runwire/{THREAD_ID}": thread_id, "runwire/status": chain.status}
    meta |= {"runwire/code": cause.code} if (cause := failure or unused) else {}
    said = [f"The answer was not used. {unused}"] if unused else []
    said += [failure.message] if failure else []
    if chain.status in ("error", "cancelled"):
        texts = said if failure else [*said, "The run was cancelled."]
        return mcp.CallToolResult(content=list(map(_text, texts)), is_error=True, _meta=meta)
    state = output.state_of(chain)
    shown = {key: state[key] for key in output_keys(agent) if key in state}
    fitting = {key: value for key, value in shown.items() if _fits(value, agent.state[key])}
    structured: Json = {THREAD_ID: thread_id} | fitting
    content = [block for message in _last_replies(chain) for block in _blocks(message)]
    if interrupts := chain.interrupts:
        structured.setdefault(INTERRUPTS, msgspec.to_builtins(interrupts))
        said.append(
            f"The agent has not finished. It waits for a person, and thread {thread_id} is in the"
            " inbox. Call the tool again with only that `thread_id` for the result. It asks:\n"
            + "\n".join(map(as_text, interrupts))
        )
    elif (result := output.result_of(chain)) is not None or not content:
        content.append(_json(shown if result is None else result))
    elif fitting != shown:
        content.append(_json({key: shown[key] for key in shown.keys() - fitting.keys()}))
    files = map(_resource, output.files_of(chain) if agent.needs_message else ())
    return mcp.CallToolResult(
        content=[*map(_text, said), *content, *files], structured_content=structured, _meta=meta
    )


def _last_replies(chain: Chain) -> list[Message]:
    """What the agent has said since its last tool result."""
    own = (message for message in reversed(chain.messages) if message.subagent_run_id is None)
    since = takewhile(lambda message: message.role not in ("tool", "user"), own)
    return list(filter(output.is_reply, since))[::-1]


def _fits(value: object, schema: Json) -> bool:
    """LangGraph lets a node write a value of any type, and a client rejects the whole result."""
    return jsonschema.Draft202012Validator(schema, registry=referencing.Registry()).is_valid(value)


def _blocks(message: Message) -> Iterator[mcp.ContentBlock]:
    if message.text:
        yield _text(message.text)
    yield from map(_media, output.attachments_of(message))


def _media(part: Part) -> mcp.ContentBlock:
    source = part.source
    if source is None or source.type == "file":  # Only its provider knows that id.
        return _json(msgspec.to_builtins(part))
    if source.type == "url":
        return mcp.ResourceLink(name=part.type, uri=source.value, mime_type=source.mime_type)
    media_type = source.mime_type or "application/octet-stream"
    if part.type == "image":
        return mcp.ImageContent(data=source.value, mime_type=media_type)
    if part.type == "audio":
        return mcp.AudioContent(data=source.value, mime_type=media_type)
    uri = f"runwire:{part.type}"
    blob = mcp.BlobResourceContents(uri=uri, blob=source.value, mime_type=media_type)
    return mcp.EmbeddedResource(resource=blob)


def _resource(file: output.File) -> mcp.EmbeddedResource:
    """The scheme is not `file`, since the file is on nobody's disk."""
    uri, media_type = f"runwire:{escape(file.path)}", file.media_type
    return mcp.EmbeddedResource(
        resource=mcp.BlobResourceContents(uri=uri, blob=file.content, mime_type=media_type)
        if file.is_base64
        else mcp.TextResourceContents(uri=uri, text=file.content, mime_type=media_type)
    )


def _json(value: object) -> mcp.ContentBlock:
    return _text(msgspec.json.encode(value).decode())


def _text(text: str) -> mcp.ContentBlock:
    return mcp.TextContent(text=text)
