"""Makes what viewers were shown agree with what the graph saved, after a crash or a stop.

Events are stored on a tick and checkpoints at each step, so either can be ahead of the other.
"""

from collections import Counter, defaultdict

import msgspec

from runwire.agui import reports
from runwire.agui.closing import close_items
from runwire.agui.messages import reasoning_id
from runwire.agui.view import View
from runwire_worker.graphs.interface import GraphState
from runwire_worker.graphs.parts import Caller, GraphMessage, Namespace, SavedWrite
from runwire_worker.translation.model_calls import ShownReply
from runwire_worker.translation.translator import Translator


def take_over(
    translator: Translator, opened: View, saved: list[SavedWrite], state: GraphState
) -> None:
    """Withdraw the output that will be made again. `opened` is the view after the run's opening."""
    transcript, view = translator.transcript, translator.transcript.view
    unconfirmed = set(view.unconfirmed)
    transcript.emit_all(close_items(view))
    kept = {message.id for write in saved for message in write.written.messages}
    # What a finished step emitted for display is not emitted again.
    kept |= {
        m.id
        for m in view.messages
        if m.display_only and (m.id not in unconfirmed or m.role == "tool")
    }
    kept |= set(map(reasoning_id, kept))
    transcript.withdraw({m.id for m in view.messages if m.id not in kept and not opened.get(m.id)})
    nested = _show_missing(translator, saved)
    translator.history.report(state.history)
    translator.history.settle(nested | translator.history.known.doubtful)
    _report_missing(translator, opened, saved)


def salvage(
    translator: Translator, saved: list[SavedWrite], state: GraphState, *, stopped: bool
) -> set[str]:
    """Settle a run that was stopped or failed, once its checkpoint is sealed.

    Returns the messages that stay although the graph lacks them. The next run gives it those.
    """
    _show_missing(translator, saved)
    translator.history.report(state.history)
    kept = translator.nested.shared() if stopped else set()
    kept |= {r.id for ns, r in translator.unfinished if _is_own(translator, ns, r, stopped)}
    translator.history.settle(kept)
    translator.states.restore(state.values)
    return kept.difference(translator.history.ids)


def _is_own(translator: Translator, ns: Namespace, reply: ShownReply, stopped: bool) -> bool:
    """Whether a reply that was shown and not saved is the agent's own answer, cut short."""
    call, shown = reply.call, translator.transcript.view.get(reply.id)
    cut_short = call.ended is None or call.error is not None
    if call.caller is Caller.AGENT and translator.nested.shares_messages(ns):
        # A whole reply in a task that failed may be just what a guard raised its error about.
        return stopped or cut_short
    is_text = shown is not None and not shown.tool_calls
    return stopped and cut_short and is_text and any(map(translator.history.holds, call.prompt_ids))


def _show_missing(translator: Translator, saved: list[SavedWrite]) -> set[str]:
    """Show what was saved and not shown. Return the messages that nested graphs hold."""
    scopes, history, view = translator.scopes, translator.history, translator.transcript.view
    results: list[tuple[int, GraphMessage, str | None]] = []
    nested, removed = set[str](), set[str]()
    saved_ids, latest = _replay(translator, saved)
    for write in saved:
        if write.ns and write.call and write.ns[-1].startswith("tools:"):
            scopes.calls.setdefault(write.ns[-1].partition(":")[2], (write.call, None))
        if (scope := scopes.of(write.ns)).hidden:
            continue
        for message in write.written.messages:
            kept = message.id in saved_ids[write.ns] or message.id in history.known.answered
            if write.ns and (
                message.id in history.known.saved or history.known.stays_anyway(message.id)
            ):
                continue
            if write.ns:
                (nested if kept else removed).add(message.id)
            if not kept or (message.id in view.withdrawn and message.id not in saved_ids[write.ns]):
                continue
            message = latest[write.ns, message.id]
            if message.role == "tool":
                results.append((len(write.ns), message, scope.subagent_id))
            elif not write.written.rewrites or view.get(message.id):
                translator.show(
                    [message] if message.role == "assistant" or not write.ns else [],
                    scope.subagent_id,
                )
    # A subagent's result closes it, so the results inside it go first.
    for _, message, subagent_id in sorted(results, key=lambda result: -result[0]):
        translator.show([message], subagent_id)
    translator.transcript.withdraw(removed - nested)
    return nested


def _replay(
    translator: Translator, saved: list[SavedWrite]
) -> tuple[dict[Namespace, set[str]], dict[tuple[Namespace, str], GraphMessage]]:
    """Work out which messages each graph holds after these writes, and their last versions.

    It also tells the history which of them were saved, and which a model answered.
    """
    history, known = translator.history, translator.history.known
    saved_ids: defaultdict[Namespace, set[str]] = defaultdict(set)
    saved_ids[()] = known.doubtful - known.replaced
    latest, at_start = {}, dict[tuple[Namespace, str], set[str]]()
    placed = {(write.ns, message.id) for write in saved for message in write.written.messages}
    graphs_holding = Counter(message_id for _, message_id in placed)
    for write in saved:
        written, ids = write.written, saved_ids[write.ns]
        # A subgraph's input and output repeat many replies, and do not show who read which.
        has_many = sum(message.generated for message in written.messages) > 1
        before = set(ids)
        of_other_tasks = before - at_start.setdefault((write.ns, write.step), before)
        ids -= before if written.replaces_all else set(written.removed)
        for message in written.messages:
            is_new = (write.ns, message.id) not in latest and message.id not in known.opened
            if is_new and message.generated and not (has_many and graphs_holding[message.id] > 1):
                known.answered |= ids - of_other_tasks
            ids.add(message.id)
            latest[write.ns, message.id] = message
        if any(message.injected and message.id not in before for message in written.messages):
            known.answered |= before - ids
        if not write.ns:
            known.saved.update(message.id for message in written.messages)
            history.touch(message.id for message in written.messages)
            history.reordered |= written.replaces_all
    return saved_ids, latest


def _report_missing(translator: Translator, opened: View, saved: list[SavedWrite]) -> None:
    """Report the model call of a saved reply, if its worker died before reporting it."""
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
