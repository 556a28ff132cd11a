"""Builds the snapshot events that bring a late or stale viewer up to date with a view."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import msgspec
from msgspec.structs import replace

from runwire.agui import events as ev
from runwire.agui import patch
from runwire.agui.messages import Message
from runwire.agui.view import View

# The official client gives up on a frame above 10 MB.
FRAME_BYTES = 9_000_000

_Item = TypeVar("_Item")

_PLACEHOLDER = Message(id="runwire:reset", role="reasoning", content="")

# In the official client, a snapshot neither reorders known messages nor removes reasoning. These
# two snapshots empty the client down to one placeholder, which the next snapshot removes.
RESET = (
    ev.MessagesSnapshot(messages=[_PLACEHOLDER]),
    ev.MessagesSnapshot(messages=[replace(_PLACEHOLDER, role="assistant")]),
)


def snapshots(current: list[Message], wanted: list[Message]) -> list[ev.Event]:
    """The fewest snapshots that turn the messages of a viewer into `wanted`."""
    if current == wanted:
        return []
    snapshot = ev.MessagesSnapshot(messages=wanted)
    if View(current).apply_all([snapshot]).messages == wanted:
        return [snapshot]
    return [*RESET, snapshot]


def state_snapshot(state: Any) -> list[ev.Event]:
    """A snapshot, followed by patches if the state is too large for one frame.

    The official client copies the whole state for each event, so there are as few as possible.
    """
    (_, root), *rest = _split(state, "")
    steps = [{"op": "add", "path": path, "value": value} for path, value in rest]
    deltas = (ev.StateDelta(delta=some) for some in _in_frames(steps))
    return [ev.StateSnapshot(snapshot=root), *deltas]


def _in_frames(items: list[_Item]) -> list[list[_Item]]:
    frames: list[list[_Item]] = []
    room = 0
    for item in items:
        size = _size(item) + 1
        if size > room:
            frames.append([])
            room = FRAME_BYTES
        frames[-1].append(item)
        room -= size
    return frames


def subagent_state(subagent: str, old: Any, new: Any) -> list[ev.Event]:
    """Build the event that patches a subagent's state.

    AG-UI has one state for a run, so this is a CUSTOM event. A subagent's state starts as a copy of
    its parent's.
    """
    delta = patch.diff(old, new)
    event = ev.Custom(name=ev.SUBAGENT_STATE, value=delta, subagent_run_id=subagent)
    return [event] if delta else []


def _split(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict) and _size(value) > FRAME_BYTES:
        yield path, {}
        for key, item in value.items():
            yield from _split(item, patch.pointer(path, key))
    else:
        yield path, value


def _size(value: Any) -> int:
    return len(msgspec.json.encode(value))


def history_runs(thread_id: str, run_id: str, messages: list[Message]) -> list[ev.Event]:
    """Split a history that is too large for one frame into small, artificial runs.

    Each carries some messages in the input of its RUN_STARTED, which a client appends. Returns
    nothing if the history fits in one snapshot.
    """
    if _size(messages) <= FRAME_BYTES:
        return []
    events: list[ev.Event] = []
    for number, part in enumerate(_in_frames(messages)):
        part_id = f"{run_id}:history:{number}"
        events.append(ev.run_started(thread_id, part_id, part))
        if number == 0:
            events += [*RESET, ev.MessagesSnapshot(messages=part)]
        events.append(ev.RunFinished(thread_id=thread_id, run_id=part_id, outcome=ev.Success()))
    return events


def catch_up(view: View, *, reset: bool = False) -> list[ev.Event]:
    """Build the events for a viewer that joins in mid-run, after which it can follow the run.

    Pass `reset` if the viewer already holds messages, which must be replaced.
    """
    assert view.run is not None
    thread_id, run_id = view.run.thread_id, view.run.run_id
    messages, calls = _without_open_calls(view)
    events = history_runs(thread_id, run_id, messages)
    snapshot = [] if events else [*(RESET if reset else ()), ev.MessagesSnapshot(messages=messages)]
    events += [replace(view.run, input=None), *snapshot, *state_snapshot(view.state)]
    for subagent, started in view.subagents.items():
        inherited = view.state_of(started.parent_subagent_run_id)
        events += [started, *subagent_state(subagent, inherited, view.state_of(subagent))]
    events += view.subagent_ends.values()
    events += [o for o in view.open.values() if not isinstance(o, ev.ToolCallStart)]
    return events + calls


def _without_open_calls(view: View) -> tuple[list[Message], list[ev.Event]]:
    """Take the calls that are still streaming out of the messages, and return them as events.

    Clients disagree on how to continue partial arguments from a snapshot.
    """
    starts = {o.tool_call_id: o for o in view.open.values() if isinstance(o, ev.ToolCallStart)}
    parents = {start.parent_message_id for start in starts.values()}
    messages = view.messages
    events: list[ev.Event] = []
    for at, message in enumerate(messages):
        if message.id not in parents or not message.tool_calls:
            continue
        first = next(n for n, call in enumerate(message.tool_calls) if call.id in starts)
        messages[at] = replace(message, tool_calls=message.tool_calls[:first] or None)
        subagent_id = message.subagent_run_id
        for call in message.tool_calls[first:]:
            events.append(
                ev.ToolCallStart(
                    tool_call_id=call.id,
                    tool_call_name=call.function.name,
                    parent_message_id=message.id,
                    subagent_run_id=subagent_id,
                    metadata=call.metadata,
                )
            )
            if delta := call.function.arguments:
                events.append(
                    ev.ToolCallArgs(tool_call_id=call.id, delta=delta, subagent_run_id=subagent_id)
                )
            if call.id not in starts:
                events.append(ev.ToolCallEnd(tool_call_id=call.id, subagent_run_id=subagent_id))
    return messages, events


def holds_result(viewer: View, event: ev.Event) -> bool:
    """Whether the viewer sent this tool result itself. Clients up to 1.0.2 would add it twice."""
    return isinstance(event, ev.ToolCallResult) and viewer.get(event.message_id) is not None


def align(
    viewer: View,
    thread: View,
    opening: Sequence[ev.Event],
    kept: Callable[[list[Message]], list[Message]] = list,
) -> tuple[list[ev.Event], list[ev.Event]]:
    """Build the snapshots that make a client that posts a run agree with the thread.

    `viewer` is what the client sent, and `thread` is the thread before the run. Both are modified.
    `opening` is the run's first events. `kept` filters messages down to what this kind of client
    can hold.

    Returns the events to send before RUN_STARTED, and those to send right after it. Both lists are
    empty if the opening alone brings the client up to date.
    """
    started, *rest = opening
    assert isinstance(started, ev.RunStarted)
    history = thread.messages
    viewer.apply(started)
    thread.apply(started)
    current, wanted, state = viewer.messages, thread.messages, thread.state
    viewer.apply_all([event for event in rest if not holds_result(viewer, event)])
    thread.apply_all(rest)
    before: list[ev.Event] = []
    after: list[ev.Event] = []
    if kept(viewer.messages) != kept(thread.messages):
        before = history_runs(started.thread_id, started.run_id, history)
        if not before:
            after = [
                *snapshots(kept(current), kept(wanted))[:-1],
                ev.MessagesSnapshot(messages=wanted),
            ]
    if viewer.state != thread.state:
        after += state_snapshot(state)
    return before, after
