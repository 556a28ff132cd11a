"""Keeps the agent's own messages in the view equal to the graph's, by the rules of `retention.py`.

Streaming shows messages before the graph has decided on them. After each step of the root graph,
`History.settle` compares the two, and emits the difference. A view that agrees costs no event.
"""

import uuid
from collections.abc import Iterable, Set
from dataclasses import replace as replace_field

from runwire.agui.messages import Message, model_call_id, without
from runwire.agui.view import View
from runwire_worker.graphs.parts import GraphHistory, GraphMessage
from runwire_worker.translation.retention import Provenance, in_order, with_paired_calls, withdrawn
from runwire_worker.translation.saved_messages import SavedMessages, is_shown, same_content
from runwire_worker.translation.transcript import Transcript


class History:
    def __init__(self, transcript: Transcript, saved: SavedMessages, known: Provenance) -> None:
        self.known = known
        self.ids: list[str] = []
        """The graph's messages, by the ids that viewers know them by."""
        self.unannounced: set[str] = set()
        """Replies that the graph asked to keep out of the stream. They come by snapshot."""
        self.reordered = False
        self.waiting: Set[str] = frozenset()
        """The messages that stayed at the last comparison although the graph lacks them."""
        self._transcript = transcript
        self._saved = saved
        self._graph: GraphHistory | None = None
        self._in_graph: set[str] = set()
        self._settled: set[str] = known.saved | known.opened
        """The graph's messages when the view last agreed with it."""
        self._changed: set[str] = set()
        self._read_in_step: set[str] = set()
        self._stale = True

    def holds(self, message_id: str) -> bool:
        return message_id in self._in_graph

    def touch(self, ids: Iterable[str]) -> None:
        """Note messages that were shown or written, and may now differ from the graph's."""
        for message_id in ids:
            self._changed.add(message_id)
            self._stale = True

    def note_read(self, ids: Iterable[str]) -> None:
        self._read_in_step.update(ids)

    def report(self, graph: GraphHistory) -> None:
        """Take the latest value of the root graph's `messages`."""
        self.touch(graph.changed)
        if self._graph is None:
            self.ids = self._align(graph, self._transcript.view.messages, first=True)
        last, self._graph = self._graph.ids if self._graph else [], graph
        if graph.ids == last:
            return
        before, self._in_graph, self._stale = self._in_graph, set(graph.ids), True
        self.known.saved |= self._in_graph
        if graph.ids[: len(last)] != last:
            common = before & self._in_graph
            self.reordered |= [i for i in last if i in common] != [
                i for i in graph.ids if i in common
            ]

    def settle(self, also_kept: Set[str] = frozenset()) -> None:
        """Make the view agree with the last report. `also_kept` stays in any case."""
        if self._graph is None or not (self._stale or also_kept or self._read_in_step):
            return
        graph, view = self._graph, self._transcript.view
        shown = view.messages
        self.ids = self._align(graph, shown, first=False)
        ranks = {message_id: n for n, message_id in reversed(list(enumerate(self.ids)))}
        due = sorted(n for i, n in ranks.items() if i in self._changed or not view.get(i))
        saved = [replace_field(graph.messages[n], id=self.ids[n]) for n in due]
        waiting = (view.get(i) for i in also_kept if i not in ranks and i not in self.known.opened)
        self._note_step(saved, ranks.keys(), any(m and m.role == "assistant" for m in waiting))
        kept = ranks.keys() | also_kept
        gone = withdrawn(shown, kept, self.known) | self._superseded(shown, saved, kept)
        self.known.trimmed = {m.id for m in shown if m.for_model} - kept - gone
        wanted = with_paired_calls(without(shown, gone) if gone else shown, kept)
        self._transcript.replace_messages(self._saved.corrected(wanted, saved, None))
        self._add(saved, ranks)
        self.waiting = also_kept
        self._changed, self.reordered, self._stale = set(), False, bool(also_kept)

    def unread(self) -> list[str]:
        """The messages of this turn that a later run may still have to withdraw."""
        known = self.known
        return [
            message_id
            for message_id in self.ids
            if not known.stays_anyway(message_id) and message_id not in known.turn_over
        ]

    def _align(self, graph: GraphHistory, shown: list[Message], *, first: bool) -> list[str]:
        """The id that viewers know, or will know, each of the graph's messages by.

        A graph can keep messages that have no id, or make copies of them under new ids. Such a
        message takes the id of the next equal one that viewers hold and the graph does not. A new
        message can only stand for one that the graph just had, and not for one trimmed long ago.
        """
        places, ids = {message.id: n for n, message in enumerate(shown)}, list(graph.ids)
        if places.keys() >= (taken := set(ids)):
            return ids
        after, recent = 0, self._changed.union(self.ids)
        for n, message_id in enumerate(ids):
            if message_id not in places and is_shown(saved := graph.messages[n]):
                is_old = first and not (message_id and message_id in self._changed)
                spare = (
                    m for m in map(shown.__getitem__, range(after, len(shown))) if m.id not in taken
                )
                twin = next(
                    (m for m in spare if (is_old or m.id in recent) and _is_copy(m, saved)), None
                )
                ids[n] = twin.id if twin else message_id or str(uuid.uuid4())
                taken.add(ids[n])
            if (place := places.get(ids[n])) is not None and shown[place].role != "tool":
                after = max(after, place + 1)
        return ids

    def _note_step(self, saved: list[GraphMessage], in_graph: Set[str], reply_waits: bool) -> None:
        """Record what the step that has just ended means for the rules of retention.

        `reply_waits` says that a subgraph has answered, and then stopped at an interrupt. The run
        that finishes the step will not know what was read.
        """
        known, read, self._read_in_step = self.known, self._read_in_step, set()
        new = [m for m in saved if m.id in self._changed and m.id not in self._settled]
        known.saved |= in_graph
        known.read |= read
        if any(message.injected and message.id in self._changed for message in saved):
            # A summary has taken their place.
            known.answered |= self._settled - in_graph
        has_reply = any(message.role == "assistant" for message in new)
        if has_reply or reply_waits:
            known.answered |= read & in_graph
        self._settled = set(in_graph)

    def _superseded(
        self, shown: list[Message], saved: list[GraphMessage], kept: Set[str]
    ) -> set[str]:
        """The messages whose place a new one takes: a call's old result, or an emitted text."""
        view, gone = self._transcript.view, set()
        results = {self._call_of(m) for m in saved if m.role == "tool" and not view.get(m.id)}
        texts = [m.content for m in saved if m.role == "assistant" and m.content]
        for message in shown if results or texts else ():
            replaced = message.role == "tool" and message.tool_call_id in results
            emitted = message.display_only and message.role == "assistant"
            repeated = emitted and message.id not in self.known.opened and message.content in texts
            if (replaced or repeated) and message.id not in kept:
                gone.add(message.id)
        return gone

    def _add(self, saved: list[GraphMessage], ranks: dict[str, int]) -> None:
        """Add what viewers lack, by events where possible, and then put all in order."""
        quiet = [message for message in saved if message.id in self.unannounced]
        scratch = Transcript(self._transcript.view.fork()) if quiet else self._transcript
        self._saved.writing_to(scratch).extend(
            saved, None, lambda m: self._open_call(m, scratch.view)
        )
        view = scratch.view
        rest = [self._saved.as_new(m) for m in saved if _needs_snapshot(m) and not view.get(m.id)]
        exact = self.reordered or bool(rest)
        self._transcript.replace_messages(in_order(view.messages + rest, ranks, exact=exact))

    def _open_call(self, result: GraphMessage, view: View) -> str | None:
        call_id = self._call_of(result, view)
        return call_id if call_id in view.open_calls else None

    def _call_of(self, result: GraphMessage, view: View | None = None) -> str | None:
        """The call that a result answers: the nearest with its id, preferably an open one."""
        view = view or self._transcript.view
        for message_id in reversed(self.ids[: self.ids.index(result.id)]):
            issuer = view.get(message_id)
            calls = [
                c.id
                for c in (issuer and issuer.tool_calls) or ()
                if model_call_id(c.id) == result.tool_call_id
            ]
            if calls:
                return next((call for call in calls if call in view.open_calls), calls[0])
        return None


def _needs_snapshot(message: GraphMessage) -> bool:
    """Whether a message may be one that events cannot add, as is a result that has no call."""
    return message.role != "assistant" and is_shown(message)


def _is_copy(shown: Message, saved: GraphMessage) -> bool:
    calls = [model_call_id(call.id) for call in shown.tool_calls or () if not call.display_only]
    return (
        shown.for_model
        and shown.role == saved.role
        and model_call_id(shown.tool_call_id or "") == saved.tool_call_id
        and calls == [call.id for call in saved.tool_calls]
        and same_content(shown, saved)
    )
