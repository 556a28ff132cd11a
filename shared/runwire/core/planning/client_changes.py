"""Works out what is new in a client's input.

An AG-UI client sends all its messages and its whole state with every run. Only the messages that
the thread lacks, and the state keys that the client itself changed, count.
"""

from typing import Any

from runwire.agui import patch
from runwire.agui.input import RunInput
from runwire.agui.messages import Message
from runwire.core.planning.rounding import without_rounding
from runwire.core.requests import SeenMessage, Turn
from runwire.core.run import Run, ThreadState
from runwire.core.thread import Thread

_ABSENT: Any = object()


def to_turn(
    thread: Thread, run_input: RunInput, state: dict[str, Any], *, retry: bool = False
) -> Turn:
    """Reduce an input to what the thread lacks. `turns.py` later decides what the rest means."""
    messages = [message for message in run_input.messages if not thread.knows(message.id)]
    last = run_input.messages[-1] if run_input.messages else None
    if last and last.role == "user" and thread.knows(last.id):
        messages.append(last)
    seen = newest_seen(thread, run_input.messages)
    base = thread.written_by[seen.id].after.values if seen else thread.state.values
    state = {
        key: value if value == base.get(key) else without_rounding(value, base.get(key))
        for key, value in state.items()
    }
    if seen and not thread.pending:
        state = {key: value for key, value in state.items() if base.get(key, _ABSENT) != value}
    tools, context = thread.settings.tools, thread.settings.context
    # Clients often send an answer with no tools or context. The turn that it continues still needs
    # those of the previous run.
    bare = (bool(run_input.resume) or retry) and not run_input.tools and not run_input.context
    return Turn(
        messages=messages,
        seen=seen,
        state=state,
        resume=run_input.resume,
        tools=None if bare or run_input.tools == tools else run_input.tools,
        context=None if bare or run_input.context == context else run_input.context,
        props=run_input.forwarded_props or None,
        retry=retry,
    )


def newest_seen(thread: Thread, messages: list[Message]) -> SeenMessage | None:
    for message in reversed(messages):
        if message.for_model and (run := thread.written_by.get(message.id)):
            assert run.ended and run.ended.change
            kept = (m for m in reversed(run.ended.change.messages) if m.id == message.id)
            whole = any((m.content or "") == (message.content or "") for m in kept)
            return SeenMessage(id=message.id, whole=whole)
    return None


def client_changes(thread: Thread, turn: Turn, onto: dict[str, Any]) -> dict[str, Any]:
    """The keys that a client changed, each with its whole value once merged into `onto`."""
    seen = newest_seen(thread, turn.messages) or turn.seen
    if seen is None:
        return _differing(turn.state, onto)
    return _changes_since(thread.written_by[seen.id], seen, turn, thread.state, onto)


def earlier_changes(thread: Thread, run: Run, onto: dict[str, Any]) -> dict[str, Any]:
    """As `client_changes`, for a run that has ended."""
    if not isinstance(turn := run.request, Turn):
        return {}
    if (seen := turn.seen) is None:
        return _differing(turn.state, onto)
    writers = (
        earlier for earlier in reversed(thread.runs[: run.number]) if _wrote(earlier, seen.id)
    )
    return _changes_since(next(writers, thread.added_by[seen.id]), seen, turn, run.before, onto)


def _wrote(run: Run, message_id: str) -> bool:
    """Whether a run added or changed a message."""
    written = run.ended.change.messages if run.ended and run.ended.change else ()
    return any(message.id == message_id and message not in run.replaced for message in written)


def _changes_since(
    source: Run, seen: SeenMessage, turn: Turn, latest: ThreadState, onto: dict[str, Any]
) -> dict[str, Any]:
    """`source` is the run that wrote the newest message which the client had."""
    saw_end = seen.whole and seen.id in (source.after.last_message, latest.last_message)
    sent, stale = turn.state, set() if saw_end else _written_by(source)
    if turn.messages and turn.messages[-1].id == seen.id:
        # A client that regenerates lacks the turn's end on purpose. A key that only a client set
        # in that turn cannot be stale.
        stale = _written_by_graph(source)
        objects = {key for key in stale & sent.keys() if isinstance(sent[key], dict)}
        sent = sent | {key: _with_own_entries(source, key, sent[key]) for key in objects}
        stale -= objects
    merged = {
        key: _merge(key, value, source.after, latest, onto)
        for key, value in sent.items()
        if key not in stale
    }
    return _differing(merged, onto)


def _differing(changes: dict[str, Any], onto: dict[str, Any]) -> dict[str, Any]:
    return {
        key: value
        for key, value in changes.items()
        if value is not _ABSENT and onto.get(key, _ABSENT) != value
    }


def _written_by(run: Run) -> set[str]:
    """The keys that a run wrote.

    If a client disconnects in mid-run, its copy of these keys is stale, so its values for them are
    ignored. For example, a client that left at `progress: 50` must not undo `progress: 100`.
    """
    assert run.ended and run.ended.change
    return {*run.ended.change.touched, *patch.keys(run.ended.change.state)}


def _with_own_entries(run: Run, key: str, sent: dict[str, Any]) -> Any:
    """A client's object, but with the entries that a run changed as that run left them."""
    before, after = run.before.values.get(key) or {}, run.after.values.get(key)
    if not (isinstance(before, dict) and isinstance(after, dict)):
        return after
    changed = {
        name for name in before | after if before.get(name, _ABSENT) != after.get(name, _ABSENT)
    }
    kept = {name: value for name, value in sent.items() if name not in changed}
    return kept | {name: value for name, value in after.items() if name in changed}


def _written_by_graph(run: Run) -> set[str]:
    assert run.ended and run.ended.change
    sent = run.request.state if isinstance(run.request, Turn) else {}
    return {k for k in run.ended.change.touched if sent.get(k, _ABSENT) != run.after.values.get(k)}


def _merge(
    key: str, sent: Any, base: ThreadState, latest: ThreadState, onto: dict[str, Any]
) -> Any:
    """Merge a client's value for one key into `onto`, or return `_ABSENT` if it changed nothing.

    A value is unchanged if it equals the one after the last run that the client saw (`base`), or
    the current one (`latest`). Objects are merged one level deep, so that two clients can edit
    different files.
    """
    known = (base.values.get(key, _ABSENT), latest.values.get(key, _ABSENT))
    if sent in known:
        return _ABSENT
    maps: list[Any] = [
        {} if value is _ABSENT else value for value in (*known, onto.get(key, _ABSENT))
    ]
    if not all(isinstance(value, dict) for value in (sent, *maps)):
        return sent
    old, new, target = maps
    merged = dict(target)
    for name in old | sent:
        value = sent.get(name, _ABSENT)
        if value in (old.get(name, _ABSENT), new.get(name, _ABSENT)):
            continue
        if value is _ABSENT:
            merged.pop(name, None)
        else:
            merged[name] = value
    return merged
