"""Translates model calls into streamed replies and usage reports.

A call's chunks can arrive before the part that announces its task. The task decides whose reply it
is and whether viewers see it, so chunks are held back until then.
"""

from dataclasses import dataclass, field
from functools import partial

from runwire.agui import events as ev
from runwire.agui import reports
from runwire_worker.graphs.parts import ModelCall, ModelChunk
from runwire_worker.translation.reply import Reply
from runwire_worker.translation.states import States
from runwire_worker.translation.transcript import Transcript


@dataclass(slots=True, eq=False)
class _Tracked:
    call: ModelCall
    shown: bool
    subagent_id: str | None = None
    held: list[ModelChunk] | None = field(default_factory=list)
    """None once the call's task is known."""
    reply: Reply | None = None
    ended: bool = False
    reported: bool = False


@dataclass(frozen=True, slots=True)
class ShownReply:
    id: str
    call: ModelCall


class ModelCalls:
    def __init__(self, transcript: Transcript, states: States) -> None:
        self._states = states
        self.reports: list[reports.ModelCall] = []
        """The reports of the whole run, including those of earlier attempts."""
        self._transcript = transcript
        self._by_task: dict[str, list[_Tracked]] = {}
        self._by_call: dict[ModelCall, _Tracked] = {}

    def add(self, call: ModelCall) -> None:
        tracked = self._by_call[call] = _Tracked(call, shown=call.streams)
        self._by_task.setdefault(call.task, []).append(tracked)

    def release(self, task: str, subagent_id: str | None, visible: bool) -> None:
        """Stop holding back the calls of a task."""
        for tracked in self._by_task.get(task, ()):
            if tracked.held is not None:
                waiting, tracked.held, tracked.subagent_id = tracked.held, None, subagent_id
                tracked.shown &= visible
                for chunk in waiting:
                    self._show(tracked, chunk)
                if tracked.ended:
                    self._report_once(tracked)

    def chunk(self, chunk: ModelChunk) -> None:
        if (tracked := self._by_call.get(chunk.call)) is None:
            return
        if tracked.held is None:
            self._show(tracked, chunk)
        else:
            tracked.held.append(chunk)

    def end(self, call: ModelCall) -> None:
        if tracked := self._by_call.get(call):
            tracked.ended = True
            if tracked.held is None:
                self._report_once(tracked)

    def report(self, call: reports.ModelCall, subagent_id: str | None) -> None:
        self.reports.append(call)
        subagent_id = None if subagent_id in self._transcript.view.subagent_ends else subagent_id
        self._transcript.emit(reports.report(ev.MODEL_CALL, call, subagent_id))

    def close(self, task: str, *, whole: bool) -> list[ShownReply]:
        """End the calls of a task, and return the replies that were shown."""
        replies = []
        for tracked in self._by_task.pop(task, ()):
            del self._by_call[tracked.call]
            self._report_once(tracked)
            if tracked.reply:
                tracked.reply.finish(whole=whole)
                replies.append(ShownReply(tracked.reply.id, tracked.call))
        return replies

    def close_all(self) -> None:
        for task in list(self._by_task):
            self.close(task, whole=False)

    def _report_once(self, tracked: _Tracked) -> None:
        if not tracked.reported:
            tracked.reported = True
            self.report(tracked.call.report(), tracked.subagent_id)

    def _show(self, tracked: _Tracked, chunk: ModelChunk) -> None:
        if not (tracked.shown and (chunk.text or chunk.reasoning or chunk.tool_calls)):
            return
        if reply := tracked.reply or self._start_reply(tracked):
            if chunk.reasoning and tracked.call.display.text:
                reply.reasoning(chunk.reasoning)
            if chunk.text and tracked.call.display.text:
                reply.text(chunk.text)
            for part in chunk.tool_calls:
                reply.call(part)

    def _start_reply(self, tracked: _Tracked) -> Reply | None:
        message_id = tracked.call.message_id
        # Streaming under a known id would append to that message. Its saved form will replace it.
        if message_id is None or self._transcript.view.get(message_id):
            tracked.shown = False
        else:
            admit = partial(self._admit_call, tracked)
            tracked.reply = Reply(self._transcript, message_id, tracked.subagent_id, admit)
        return tracked.reply

    def _admit_call(self, tracked: _Tracked, name: str) -> bool:
        """Say whether a tool's call is shown. If its arguments predict state, announce that."""
        display = tracked.call.display
        if any(prediction.get("tool") == name for prediction in display.predictions):
            self._states.predicted(str(p.get("state_key")) for p in display.predictions)
            value, subagent_id = list(display.predictions), tracked.subagent_id
            self._transcript.emit(
                ev.Custom(name="PredictState", value=value, subagent_run_id=subagent_id)
            )
        return display.shows_call(name)
