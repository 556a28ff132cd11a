"""Bringing what viewers were shown in line with what the graph saved.

Events are stored on a tick and checkpoints on each step, so after a crash or a cancel either
can be ahead of the other.
"""

from dataclasses import dataclass

from langchain_core.messages import AIMessage, ToolMessage

from runwire.protocol.closing import close_items
from runwire.protocol.messages import reasoning_id
from runwire.protocol.reports import ModelCall
from runwire.protocol.view import View
from runwire_worker.translation.models import token_counts
from runwire_worker.translation.parts import Namespace, Written
from runwire_worker.translation.reply import show_saved
from runwire_worker.translation.translator import Translator


@dataclass(frozen=True, slots=True)
class Saved:
    """A write to `messages` that a checkpoint holds."""

    ns: Namespace
    call: str | None
    """The tool call that the namespace runs in."""
    written: Written


def show_missing(translator: Translator, saved: list[Saved]) -> None:
    """Show what was saved and not shown. `saved` is oldest first."""
    scopes, view = translator.scopes, translator.out.view
    results: list[tuple[int, ToolMessage, str | None]] = []
    for write in saved:
        if write.ns and write.call and write.ns[-1].startswith("tools:"):
            scopes.calls.setdefault(write.ns[-1].partition(":")[2], write.call)
        scope = scopes.of(write.ns)
        for message in () if scope.hidden else write.written.messages:
            if isinstance(message, ToolMessage):
                results.append((len(write.ns), message, scope.owner))
            elif isinstance(message, AIMessage) and (
                not write.written.rewrites or view.get(str(message.id))
            ):
                show_saved(translator.out, message, scope.owner)
    # A subagent's result closes it, so the results inside it go first.
    for _, message, owner in sorted(results, key=lambda result: -result[0]):
        translator.show_result(message, owner)


def take_over(translator: Translator, opened: View, saved: list[Saved]) -> None:
    """Withdraw what will be done again. `opened` is the view before the graph first ran."""
    out = translator.out
    out.emit_all(close_items(out.view))
    messages = {str(m.id): m for write in saved for m in write.written.messages}
    kept = {*messages, *map(reasoning_id, messages)}
    out.restate([m for m in out.view.messages if m.id in kept or opened.get(m.id)])
    show_missing(translator, saved)
    _report_missing(translator, opened, saved)


def _report_missing(translator: Translator, opened: View, saved: list[Saved]) -> None:
    """A reply can be saved a tick before its model call is reported."""
    reported = {call.message_id for call in translator.models.reports}
    for write in saved:
        for message in write.written.messages:
            known = message.id in reported or opened.get(str(message.id))
            if isinstance(message, AIMessage) and message.usage_metadata and not known:
                reported.add(message.id)
                about, counts = message.response_metadata, token_counts(message.usage_metadata)
                provider, model = about.get("model_provider"), about.get("model_name")
                call = ModelCall(provider=provider, model=model, message_id=message.id, **counts)
                translator.models.report(call, translator.scopes.of(write.ns).owner)
