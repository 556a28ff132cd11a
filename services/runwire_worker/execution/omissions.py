"""Decides what to leave out of a history that the model's provider rejects.

A rejected message would fail every later turn too. The provider seldom says which message it means,
so the step is run again with one suspect after another left out. The first omission that works
stays, and viewers keep the whole messages. If none works, the history is put back.
"""

from collections.abc import Set

from runwire.agui.messages import Message
from runwire_worker.graphs.interface import Omit


def omissions_to_try(
    history: list[Message], earlier: Set[str], *, failed_before: bool
) -> list[Omit]:
    """`earlier` is the ids from before this run. `failed_before` says that the last run failed."""
    new_attachments = _with_attachments(_after_last_reply(history))
    options = [Omit(new_attachments)]
    if failed_before:
        old = [message for message in history if message.id in earlier]
        unanswered = _after_last_reply(old)
        contents = frozenset(m.id for m in unanswered if m.role in ("user", "tool"))
        answered = old[: len(old) - len(unanswered)]
        start = max((n for n, m in enumerate(answered) if m.role == "user"), default=0)
        options.append(Omit(new_attachments, contents=contents))
        options.append(Omit(new_attachments, messages=frozenset(m.id for m in old[start:])))
    options.append(Omit(_with_attachments(history)))
    return [option for option in dict.fromkeys(options) if option != Omit()]


def _after_last_reply(messages: list[Message]) -> list[Message]:
    last = max((n for n, m in enumerate(messages) if m.role == "assistant"), default=-1)
    return messages[last + 1 :]


def _with_attachments(messages: list[Message]) -> frozenset[str]:
    return frozenset(
        m.id for m in messages if isinstance(m.content, list) and any(p.source for p in m.content)
    )
