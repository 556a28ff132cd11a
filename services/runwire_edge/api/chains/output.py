"""What a chain has produced. All of it comes from what AG-UI's viewers see. No I/O."""

import mimetypes
from typing import Any, NamedTuple

import msgspec

from runwire.agui import events as ev
from runwire.agui.messages import Message, Part, own_metadata
from runwire.core.chains import Chain

FILES = "files"
# A Deep Agent uses these folders to keep its context small.
_OWN_FOLDERS = ("/conversation_history/", "/large_tool_results/")


class File(NamedTuple):
    path: str
    content: str
    is_base64: bool

    @property
    def media_type(self) -> str:
        unknown = "application/octet-stream" if self.is_base64 else "text/plain"
        return mimetypes.guess_type(self.path)[0] or unknown


def is_reply(message: Message) -> bool:
    """Whether the agent itself says or shows something in a message."""
    is_own = message.role == "assistant" and message.subagent_run_id is None
    return is_own and bool(message.text or attachments_of(message))


def attachments_of(message: Message) -> list[Part]:
    """Those that a user has sent, or that a model has generated."""
    if isinstance(message.content, list):
        return [part for part in message.content if part.source]
    try:
        return msgspec.convert(own_metadata(message.metadata).get("parts", []), list[Part])
    except msgspec.ValidationError:  # A client can have put anything there.
        return []


def state_of(chain: Chain) -> dict[str, Any]:
    return chain.settled.after.values if chain.settled else {}


def result_of(chain: Chain) -> Any:
    """The structured response, or the graph's declared output."""
    terminal = chain.settled and chain.settled.terminal
    return terminal.result if isinstance(terminal, ev.RunFinished) else None


def error_of(chain: Chain) -> ev.RunError | None:
    """Why its last run has failed. If that was an answer, the chain can still be waiting."""
    terminal = chain.runs[-1].terminal
    return terminal if isinstance(terminal, ev.RunError) else None


def files_of(chain: Chain) -> list[File]:
    """The files in the state that it has written."""
    before, after = chain.runs[0].before.values.get(FILES), state_of(chain).get(FILES)
    old = before if isinstance(before, dict) else {}
    return [
        File(path, file["content"], file.get("encoding") == "base64")
        for path, file in (after.items() if isinstance(after, dict) else ())
        if isinstance(file, dict) and isinstance(file.get("content"), str)
        if file != old.get(path) and not path.startswith(_OWN_FOLDERS)
    ]
