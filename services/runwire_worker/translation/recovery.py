"""Makes what viewers were shown agree with what the graph saved.

Events are stored on a tick and checkpoints at each step, so after a crash or a cancel either can be
ahead of the other.
"""

import msgspec

from runwire.agui import reports
from runwire.agui.closing import close_items
from runwire.agui.messages import reasoning_id
from runwire.agui.view import View
from runwire_worker.graphs.parts import GraphMessage, SavedWrite
from runwire_worker.translation.reply import show_saved
from runwire_worker.translation.translator import Translator


def show_missing(translator: Translator, saved: list[SavedWrite]) -> None:
    """Show what was saved and not shown. `saved` is oldest first."""
    scopes, view = translator.scopes, translator.transcript.view
    results: list[tuple[int, GraphMessage, str | None]] = []
    for write in saved:
        if write.ns and write.call and write.ns[-1].startswith("tools:"):
            scopes.calls.setdefault(write.ns[-1].partition(":")[2], write.call)
        scope = scopes.of(write.ns)
        for message in () if scope.hidden else write.written.messages:
            if message.role == "tool":
                results.append((len(write.ns), message, scope.subagent_id))
            elif message.role == "assistant" and (
                not write.written.rewrites or view.get(message.id)
            ):
                show_saved(translator.transcript, message, scope.subagent_id)
    # A subagent's result closes it, so the results inside it go first.
    for _, message, subagent_id in sorted(results, key=lambda result: -result[0]):
        translator.show_result(message, subagent_id)


def take_over(translator: Translator, opened: View, saved: list[SavedWrite]) -> None:
    """Withdraw the output that will be made again. `opened` is the view after the run's opening."""
    transcript = translator.transcript
    transcript.emit_all(close_items(transcript.view))
    messages = {m.id: m for write in saved for m in write.written.messages}
    kept = {*messages, *map(reasoning_id, messages)}
    transcript.replace_messages(
        [m for m in transcript.view.messages if m.id in kept or opened.get(m.id)]
    )
    show_missing(translator, saved)
    _report_missing(translator, opened, saved)


def _report_missing(translator: Translator, opened: View, saved: list[SavedWrite]) -> None:
    """A reply can be saved a tick before its model call is reported."""
    reported = {call.message_id for call in translator.models.reports}
    for write in saved:
        for message in write.written.messages:
            known = message.id in reported or opened.get(message.id)
            if message.usage and not known:
                reported.add(message.id)
                call = reports.ModelCall(
                    message_id=message.id, **msgspec.structs.asdict(message.usage)
                )
                translator.models.report(call, translator.scopes.of(write.ns).subagent_id)
