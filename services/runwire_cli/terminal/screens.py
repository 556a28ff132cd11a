"""Three ways to show a stream of events: live, as plain text, and as JSON lines."""

import sys
import threading
import time
from collections.abc import Iterable

import click
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.live import Live
from rich.segment import Segment

from runwire.agui import events as ev
from runwire.agui.messages import Message
from runwire.sanitize import json_line, sanitize
from runwire_cli.terminal.render import Drawing

_WAITS_FOR = {"rate_limit": "has reached a rate limit", "overloaded": "is overloaded"}


class Screen:
    """Plain text. A message is printed once it is whole, since a takeover can withdraw it."""

    def __init__(self, *, history: bool) -> None:
        self._drawing = Drawing()
        self._history = history
        self._printed: set[str] = set()
        self._begun = False

    def show(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            self._apply(event)

    def _apply(self, event: ev.Event) -> None:
        if not self._begun and isinstance(event, ev.StepStarted | ev.Terminal):
            self._begun = True
            if not self._history:
                # What precedes the agent's first step is the thread as the run found it.
                messages = self._drawing.view.messages
                self._printed |= {message.id for message in messages if not self._waits(message)}
        self._drawing.apply(event)
        if isinstance(event, ev.Custom) and event.name == ev.WAITING:
            seconds = max(0, round(event.value["until"] / 1000 - time.time()))
            cause = _WAITS_FOR.get(event.value["reason"], "is busy")
            self._notice(f"The model's provider {cause}. The run goes on in {seconds} s.")
        if isinstance(event, ev.StepStarted | ev.Terminal):
            for message in self._whole():
                if message.id not in self._printed:
                    self._printed.add(message.id)
                    self._print(message)

    def _notice(self, text: str) -> None:
        click.echo(text, err=True)

    def _whole(self) -> Iterable[Message]:
        """The agent's own messages, up to the first that is still being written."""
        view = self._drawing.view
        writing = {key[2] for key in view.open}
        for message in view.messages:
            if message.subagent_run_id is None:
                if message.id in writing or self._waits(message):
                    return
                yield message

    def _waits(self, message: Message) -> bool:
        return False

    def _print(self, message: Message) -> None:
        if message.role == "assistant" and message.text:
            click.echo(sanitize(message.text))
        elif message.role == "user" and self._history:
            click.echo(f"> {sanitize(message.text)}")


class JsonScreen(Screen):
    def _apply(self, event: ev.Event) -> None:
        click.echo(json_line(event))


class LiveScreen(Screen):
    """What is whole scrolls away. The rest, and the todos, are drawn again and again below it."""

    def __init__(self, *, history: bool) -> None:
        super().__init__(history=history)
        self._console = Console(highlight=False)
        self._lock = threading.Lock()
        self._ready: list[Group] = []
        self._todos: list[RenderableType] = []

    def show(self, events: Iterable[ev.Event]) -> None:
        with Live(self, console=self._console, transient=True, refresh_per_second=12):
            for event in events:
                with self._lock:
                    self._apply(event)
                    ready, self._ready = self._ready, []
                for group in ready:
                    self._console.print(group)
        if (todos := list(self._drawing.todos())) != self._todos:
            self._todos = todos
            self._console.print(Group(*todos))

    def _notice(self, text: str) -> None:
        self._ready.append(Group(text))

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        with self._lock:
            shown = self._drawing.view.messages if self._begun or self._history else []
            rest = (m for m in shown if m.subagent_run_id is None and m.id not in self._printed)
            items = [item for message in rest for item in self._drawing.message(message)]
            group = Group(*items, *self._drawing.todos())
        for line in console.render_lines(group, options, pad=False)[2 - console.height :]:
            yield from (*line, Segment.line())

    def _apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.RunStarted):
            # Calls that waited for an answer go on in this run, and are drawn again.
            view = self._drawing.view
            waiting = {issuer.id for call in view.pending_calls if (issuer := view.issuer(call))}
            self._drawing.told |= waiting & self._printed
            self._printed -= waiting
        super()._apply(event)

    def _waits(self, message: Message) -> bool:
        view = self._drawing.view
        calls = message.tool_calls or ()
        return view.run is not None and any(call.id in view.open_calls for call in calls)

    def _print(self, message: Message) -> None:
        if items := list(self._drawing.message(message)):
            self._ready.append(Group(*items))


def screen_for(as_json: bool, *, history: bool = False) -> Screen:
    kind = JsonScreen if as_json else LiveScreen if sys.stdout.isatty() else Screen
    return kind(history=history)
