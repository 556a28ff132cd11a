"""What an editor has been shown of a thread, and the updates that bring it up to date. No I/O.

An editor can only append. So text that a run takes back stays, and a text that has changed is shown
again. A subagent shows as its tool calls, and its own text is the result of the call that began it.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from acp import schema as acp

from runwire.agui import events as ev
from runwire.agui.messages import Message, ToolCall, parse_args
from runwire.agui.view import View, result_message

Update = (
    acp.UserMessageChunk
    | acp.AgentMessageChunk
    | acp.AgentThoughtChunk
    | acp.ToolCallStart
    | acp.ToolCallProgress
    | acp.AgentPlanUpdate
)

# The tools of Deep Agents. An editor picks an icon by the kind.
_KINDS: dict[str, acp.ToolKind] = {
    "read_file": "read",
    "ls": "search",
    "glob": "search",
    "grep": "search",
    "write_file": "edit",
    "edit_file": "edit",
    "delete": "delete",
    "execute": "execute",
    "write_todos": "think",
}


def said(text: str, message_id: str | None = None) -> acp.AgentMessageChunk:
    return acp.AgentMessageChunk(content=_text(text), message_id=message_id)


class Transcript:
    def __init__(self) -> None:
        self.view = View(state={})
        self._texts: dict[str, str] = {}
        """What has been shown of each message."""
        self._calls: set[str] = set()
        self._todos: Any = []

    def note_prompt(self, message: Message) -> None:
        """The editor shows its user's prompt by itself."""
        self._texts[message.id] = message.text

    def after(self, event: ev.Event) -> Iterator[Update]:
        view = self.view
        view.apply(event)
        match event:
            case ev.TextMessageContent() | ev.ReasoningMessageContent():
                yield from self._of_messages(filter(None, [view.get(event.message_id)]))
            case ev.ToolCallEnd():
                yield from self._of_calls(filter(None, [view.call(event.tool_call_id)]))
            case ev.Custom(name=ev.TOOL_STARTED, value={"toolCallId": str(call_id)}):
                if call_id in self._calls:
                    yield acp.ToolCallProgress(tool_call_id=call_id, status="in_progress")
            case ev.Custom(name=ev.WAITING):
                yield acp.AgentThoughtChunk(content=_text("The model's provider is busy.\n"))
            case ev.ToolCallResult():
                yield from self._of_messages([result_message(event)])
            case ev.StateDelta() | ev.StateSnapshot():
                yield from self._of_todos()
            case ev.RunStarted() | ev.MessagesSnapshot() | ev.RunFinished() | ev.RunError():
                yield from self._of_messages(view.messages)

    def _of_messages(self, messages: Iterable[Message]) -> Iterator[Update]:
        for message in messages:
            if message.role == "tool":
                yield from self._of_result(message)
            elif message.subagent_run_id is None and message.text:
                yield from self._of_text(message)
            writing = {key[2] for key in self.view.open}
            yield from self._of_calls(c for c in message.tool_calls or () if c.id not in writing)

    def _of_text(self, message: Message) -> Iterator[Update]:
        shown, text = self._texts.get(message.id, ""), message.text
        if shown.startswith(text):  # After a cut, a run is replayed from its start.
            return
        self._texts[message.id] = text
        new = _text(text.removeprefix(shown) if text.startswith(shown) else f"\n\n{text}")
        if message.role == "assistant":
            yield acp.AgentMessageChunk(content=new, message_id=message.id)
        elif message.role == "reasoning":
            yield acp.AgentThoughtChunk(content=new, message_id=message.id)
        elif message.role == "user":
            yield acp.UserMessageChunk(content=new, message_id=message.id)

    def _of_calls(self, calls: Iterable[ToolCall]) -> Iterator[Update]:
        for call in calls:
            if call.id not in self._calls:
                self._calls.add(call.id)
                yield acp.ToolCallStart(
                    tool_call_id=call.id,
                    title=call.function.name,
                    kind=_KINDS.get(call.function.name, "other"),
                    status="pending",
                    raw_input=parse_args(call.function.arguments),
                )

    def _of_result(self, result: Message) -> Iterator[Update]:
        call_id = result.tool_call_id or ""
        yield from self._of_calls(filter(None, [self.view.call(call_id)]))
        if call_id in self._calls and self._texts.get(result.id) != result.text:
            self._texts[result.id] = result.text
            yield acp.ToolCallProgress(
                tool_call_id=call_id,
                status="failed" if result.failed else "completed",
                content=[acp.ContentToolCallContent(content=_text(result.text))],
            )

    def _of_todos(self) -> Iterator[Update]:
        todos = self.view.state.get("todos", []) if isinstance(self.view.state, dict) else []
        if isinstance(todos, list) and todos != self._todos:
            self._todos = todos
            yield acp.AgentPlanUpdate(entries=list(filter(None, map(_plan_entry, todos))))


def _plan_entry(todo: Any) -> acp.PlanEntry | None:
    match todo:
        case {"content": str(content), "status": "pending" | "in_progress" | "completed" as status}:
            return acp.PlanEntry(content=content, priority="medium", status=status)
    return None


def _text(text: str) -> acp.TextContentBlock:
    return acp.TextContentBlock(text=text)
