"""What a client's input holds that its thread does not: new messages and changed state."""

from typing import Any

from runwire.protocol import patch
from runwire.protocol.input import RunInput
from runwire.protocol.messages import Message
from runwire.protocol.records import Request, Seen
from runwire.protocol.thread import Run, Standing, Thread

_ABSENT: Any = object()


def to_request(thread: Thread, given: RunInput, state: dict[str, Any]) -> Request:
    """Leave out of an input what the thread has. What the rest means is decided at its start."""
    messages = [message for message in given.messages if not thread.knows(message.id)]
    last = given.messages[-1] if given.messages else None
    if last and last.role == "user" and thread.knows(last.id):
        messages.append(last)
    seen = newest_seen(thread, given.messages)
    if seen and not thread.pending:
        base = thread.written_by[seen.id].after.state
        state = {key: value for key, value in state.items() if base.get(key, _ABSENT) != value}
    tools, context = (thread.runs[-1].tools, thread.runs[-1].context) if thread.runs else ([], [])
    # An answer often comes alone, and the turn that it continues still needs its frontend.
    bare = bool(given.resume) and not given.tools and not given.context
    return Request(
        messages=messages,
        seen=seen,
        state=state,
        resume=given.resume,
        tools=None if bare or given.tools == tools else given.tools,
        context=None if bare or given.context == context else given.context,
        props=given.forwarded_props or None,
    )


def newest_seen(thread: Thread, messages: list[Message]) -> Seen | None:
    for message in reversed(messages):
        if message.for_model and (run := thread.written_by.get(message.id)):
            assert run.ended and run.ended.change
            kept = (m for m in reversed(run.ended.change.messages) if m.id == message.id)
            whole = any((m.content or "") == (message.content or "") for m in kept)
            return Seen(id=message.id, whole=whole)
    return None


def client_changes(thread: Thread, request: Request, onto: dict[str, Any]) -> dict[str, Any]:
    """The keys that a client changed, each with its whole value once merged into `onto`."""
    seen = newest_seen(thread, request.messages) or request.seen
    changes = request.state
    if seen is not None:
        run = thread.written_by[seen.id]
        saw_end = seen.whole and seen.id == run.after.last_message
        passing = set() if saw_end else _written_by(run)
        changes = {
            key: _merge(key, value, run.after, thread.standing, onto)
            for key, value in request.state.items()
            if key not in passing
        }
    return {
        key: value
        for key, value in changes.items()
        if value is not _ABSENT and onto.get(key, _ABSENT) != value
    }


def _written_by(run: Run) -> set[str]:
    """A client that left in mid-run holds some passing value of these keys, and no edit."""
    assert run.ended and run.ended.change
    return {*run.ended.change.touched, *patch.keys(run.ended.change.state)}


def _merge(key: str, given: Any, base: Standing, latest: Standing, onto: dict[str, Any]) -> Any:
    """A value counts as changed if the client got it neither from its run nor from the latest."""
    known = (base.state.get(key, _ABSENT), latest.state.get(key, _ABSENT))
    if given in known:
        return _ABSENT
    maps: list[Any] = [
        {} if value is _ABSENT else value for value in (*known, onto.get(key, _ABSENT))
    ]
    if not all(isinstance(value, dict) for value in (given, *maps)):
        return given
    old, new, target = maps
    merged = dict(target)
    for name in old | given:
        value = given.get(name, _ABSENT)
        if value in (old.get(name, _ABSENT), new.get(name, _ABSENT)):
            continue
        if value is _ABSENT:
            merged.pop(name, None)
        else:
            merged[name] = value
    return merged
