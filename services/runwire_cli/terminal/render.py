"""A view as things that a terminal can draw."""

from collections.abc import Iterator
from typing import Any

from rich.console import Group, RenderableType
from rich.panel import Panel
from rich.text import Text

from runwire.agui import events as ev
from runwire.agui.messages import Message, ToolCall, parse_args
from runwire.agui.view import View
from runwire.sanitize import one_line, sanitize

_TODO_MARKS = {"completed": ("✓", "green"), "in_progress": ("▸", "yellow")}
# Of a subagent that still works, so that several fit on the screen.
_LATEST_ITEMS = 4


class Drawing:
    def __init__(self) -> None:
        self.view = View(state={})
        self.told: set[str] = set()
        """Messages whose text is on the screen already."""
        self._output: dict[str, str] = {}
        """What each running tool has said so far."""

    def apply(self, event: ev.Event) -> None:
        self.view.apply(event)
        if isinstance(event, ev.Custom) and event.name == ev.TOOL_OUTPUT:
            call = event.value["toolCallId"]
            self._output[call] = (self._output.get(call, "") + str(event.value["delta"]))[-400:]
        elif isinstance(event, ev.ToolCallResult):
            self._output.pop(event.tool_call_id, None)

    def message(self, message: Message) -> Iterator[RenderableType]:
        text = sanitize(message.text)
        if message.role == "user":
            yield Text(f"> {text}", style="bold")
        elif message.role == "reasoning":
            yield Text(text, style="dim italic")
        elif message.role == "assistant":
            if text and message.id not in self.told:
                yield Text(text)
            for call in message.tool_calls or ():
                yield self._call(call)

    def todos(self) -> Iterator[RenderableType]:
        todos: Any = self.view.state.get("todos")
        for todo in todos if isinstance(todos, list) else ():
            if isinstance(todo, dict):
                mark, style = _TODO_MARKS.get(str(todo.get("status")), ("·", "dim"))
                yield Text(f"{mark} {one_line(str(todo.get('content')))}", style=style)

    def _call(self, call: ToolCall) -> RenderableType:
        messages = self.view.messages
        result = next((m for m in reversed(messages) if m.tool_call_id == call.id), None)
        style = "yellow" if result is None else "red" if result.failed else "green"
        own = [message for message in messages if message.subagent_run_id == call.id]
        if own or call.id in self.view.subagents:
            return self._subagent(call, own, style, working=result is None)
        line = Text.assemble(("● ", style), (one_line(call.function.name), "bold"))
        line.append(f" {one_line(call.function.arguments, 120)}", style="dim")
        said = result.text if result else self._output.get(call.id, "").strip().rpartition("\n")[2]
        return line.append(f"\n  └ {one_line(said)}") if said else line

    def _subagent(self, call: ToolCall, own: list[Message], style: str, working: bool) -> Panel:
        task_arguments = parse_args(call.function.arguments)
        items = [item for message in own for item in self.message(message)]
        task = Text(one_line(str(task_arguments.get("description", ""))), style="dim")
        return Panel(
            Group(task, *(items[-_LATEST_ITEMS:] if working else items)),
            title=Text(one_line(str(task_arguments.get("subagent_type", "subagent")))),
            title_align="left",
            border_style=style,
        )
