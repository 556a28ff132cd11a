"""Leaves out of a history what the model's provider rejects.

A rejected message would fail every later turn too. The provider seldom says which message it means,
so the step is run again with one suspect after another left out. The first omission that works
stays, and viewers keep the whole messages. If none works, the history is put back.
"""

import logging
from collections.abc import Awaitable, Callable, Set

from runwire.agui import events as ev
from runwire.agui.messages import Message
from runwire.agui.reports import report
from runwire.core.thread import Thread
from runwire_worker.graphs.interface import GraphSession, Omit, PromptRejected, SessionInput
from runwire_worker.translation.translator import Translator

log = logging.getLogger("runwire.worker")


async def invoke_with_omissions(
    invoke: Callable[[SessionInput], Awaitable[None]],
    session_input: SessionInput,
    session: GraphSession,
    translator: Translator,
    thread: Thread,
) -> None:
    try:
        return await invoke(session_input)
    except PromptRejected as rejected:
        error = rejected.__cause__ or rejected
    history, view = translator.history, translator.transcript.view
    messages = [message for message in view.messages if history.holds(message.id)]
    earlier = {message.id for message in thread.messages}
    position, replies = await session.position(), history.replies
    for omit in omissions_to_try(messages, earlier, failed_before=thread.last_status == "error"):
        translator.close_invocation()
        try:
            await invoke(omit)
        except PromptRejected as rejected:
            if history.replies == replies:
                await session.rewind(position)
                continue
            _report(translator, omit)
            raise rejected.__cause__ or rejected from None
        return _report(translator, omit)
    raise error


def _report(translator: Translator, omit: Omit) -> None:
    ids = sorted(omit.attachments | omit.contents | omit.messages)
    log.warning(
        "The model's provider rejected %d messages, which it no longer gets whole", len(ids)
    )
    translator.transcript.emit(report(ev.LEFT_OUT, {"messageIds": ids}))


def omissions_to_try(
    history: list[Message], earlier: Set[str], *, failed_before: bool
) -> list[Omit]:
    """`earlier` is the ids from before this run. `failed_before` says that the last run failed.

    The text of the newest question always stays, although a retry or a regeneration did not add it.
    """
    new_attachments = _with_attachments(_after_last_reply(history))
    options = [Omit(new_attachments)]
    if failed_before:
        old = [message for message in history if message.id in earlier]
        unanswered = _after_last_reply(old)
        contents = frozenset(m.id for m in unanswered if m.role in ("user", "tool"))
        answered = old[: len(old) - len(unanswered)]
        start = max((n for n, m in enumerate(answered) if m.role == "user"), default=0)
        question = {m.id for m in [m for m in history if m.role == "user"][-1:]}
        options.append(Omit(new_attachments, contents=contents - question))
        if question.isdisjoint(last_turn := frozenset(m.id for m in old[start:])):
            options.append(Omit(new_attachments, messages=last_turn))
    options.append(Omit(_with_attachments(history)))
    return [option for option in dict.fromkeys(options) if option != Omit()]


def _after_last_reply(messages: list[Message]) -> list[Message]:
    last = max((n for n, m in enumerate(messages) if m.role == "assistant"), default=-1)
    return messages[last + 1 :]


def _with_attachments(messages: list[Message]) -> frozenset[str]:
    return frozenset(
        m.id for m in messages if isinstance(m.content, list) and any(p.source for p in m.content)
    )
