"""An editor's prompt as the content of an AG-UI message. No I/O."""

from collections.abc import Sequence

from acp import schema as acp

from runwire.agui.input import media_kind
from runwire.agui.messages import Content, Part, Source

Block = (
    acp.TextContentBlock
    | acp.ImageContentBlock
    | acp.AudioContentBlock
    | acp.ResourceContentBlock
    | acp.EmbeddedResourceContentBlock
)


def content_of(prompt: Sequence[Block]) -> Content:
    parts = list(map(_part, prompt))
    return parts[0].text if len(parts) == 1 and parts[0].text is not None else parts


def _part(block: Block) -> Part:
    match block:
        case acp.TextContentBlock():
            return Part(type="text", text=block.text)
        case acp.ImageContentBlock() | acp.AudioContentBlock():
            return _attachment(block.data, block.mime_type, None)
        case acp.ResourceContentBlock():  # The agent runs elsewhere, and cannot open it.
            return Part(type="text", text=f"[{block.name}]({block.uri})")
    resource = block.resource
    if isinstance(resource, acp.TextResourceContents):
        return Part(type="text", text=f"The content of {resource.uri}:\n\n{resource.text}")
    media_type = resource.mime_type or "application/octet-stream"
    return _attachment(resource.blob, media_type, resource.uri.rpartition("/")[2])


def _attachment(data: str, media_type: str, filename: str | None) -> Part:
    source = Source(type="data", value=data, mime_type=media_type)
    metadata = {"filename": filename} if filename else None
    return Part(type=media_kind(media_type), source=source, metadata=metadata)
