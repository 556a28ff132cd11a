"""Decides when an attachment that a model cannot take is replaced by a note.

Such an attachment stays in the history, and would fail every later turn too. The rules:

1. The run that fails changes nothing. It gives a strike to each message with attachments that no
   model has answered yet.
2. If the provider refused the request, that counts as two strikes. An error in the integration
   counts as one, since it can be a passing one.
3. The run that follows two strikes gives the graph notes for those attachments. Viewers keep them.
4. A run that ends in any other way clears the strikes.
"""

from collections.abc import Sequence

from runwire.agui.messages import Message
from runwire.core.thread import Thread

_OUT = 2


def strikes_before(thread: Thread, opened: Sequence[Message]) -> dict[str, int]:
    """The strikes that still count as a run opens. An edit can have replaced a message."""
    strikes = thread.state.position.rejected
    struck = [message for message in thread.messages if message.id in strikes] if strikes else []
    return {message.id: strikes[message.id] for message in struck if message in opened}


def to_leave_out(strikes: dict[str, int]) -> frozenset[str]:
    return frozenset(message_id for message_id, count in strikes.items() if count >= _OUT)


def strikes_after(
    before: dict[str, int], messages: Sequence[Message], *, by_provider: bool
) -> dict[str, int]:
    """The strikes once a model call has failed. `messages` is the thread's history by then."""
    history = [message for message in messages if message.for_model]
    last_reply = max((n for n, m in enumerate(history) if m.role == "assistant"), default=-1)
    return {
        message.id: _OUT if by_provider else before.get(message.id, 0) + 1
        for message in history[last_reply + 1 :]
        if isinstance(message.content, list) and any(part.source for part in message.content)
    }
