"""The responses that last until a task ends or waits: its updates as SSE, or the task as JSON."""

from collections.abc import Iterable, Iterator
from contextlib import aclosing, suppress

from a2a.types import a2a_pb2 as a2a
from a2a.utils.errors import TaskNotFoundError
from aiohttp import web

from runwire.agui import events as ev
from runwire.core.chains import Chain
from runwire.core.run import Run
from runwire.storage.runs.streams import EventsGone
from runwire_edge.api.a2a.call import Call
from runwire_edge.api.a2a.tasks import (
    TaskId,
    artifacts_of,
    new_status,
    reply_artifact,
    status_of,
    task_of,
)
from runwire_edge.api.a2a.wire import as_json, error
from runwire_edge.api.chains.following import events_of, until_at_rest
from runwire_edge.api.http.jsonrpc import encode_failure, encode_result
from runwire_edge.api.http.params import EDGE
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.threads.thread_access import ThreadAccess


class TaskUpdates:
    """Turns events into updates, for one client. Once it has applied all, it holds the task."""

    def __init__(self, chain: Chain, held: Iterable[a2a.Artifact]) -> None:
        self._chain, self._task_id = chain, TaskId.of(chain)
        self._held = {artifact.artifact_id: artifact for artifact in held}
        self._replies: dict[str, list[str]] = {}
        """The text that has streamed, by the id of its message."""
        self._is_waiting = False

    def of_events(self, events: Iterable[ev.Event]) -> Iterator[a2a.StreamResponse]:
        for event in events:
            match event:
                case ev.RunStarted():
                    yield self._working()
                case ev.Custom(name=ev.WAITING):
                    self._is_waiting = True
                    yield self._working(a2a.Part(text="The model's provider is busy."))
                case ev.StepStarted() if self._is_waiting:
                    self._is_waiting = False
                    yield self._working()
                case ev.TextMessageStart(role="assistant", subagent_run_id=None):
                    self._replies[event.message_id] = []
                case ev.TextMessageContent() if event.message_id in self._replies:
                    (text := self._replies[event.message_id]).append(event.delta)
                    piece = reply_artifact(event.message_id, [a2a.Part(text=event.delta)])
                    yield self._artifact(piece, append=len(text) > 1)

    def at_rest(self, chain: Chain, final: Iterable[a2a.Artifact]) -> Iterator[a2a.StreamResponse]:
        """A2A cannot remove an artifact, so one whose text was taken back is left empty."""
        streamed = {
            message_id: reply_artifact(message_id, [a2a.Part(text="".join(text))])
            for message_id, text in self._replies.items()
            if text
        }
        held = self._held | streamed
        for artifact in final:
            if held.pop(artifact.artifact_id, None) != artifact:
                yield self._artifact(artifact, is_last=True)
            elif artifact.artifact_id in streamed:
                yield self._artifact(_empty(artifact), append=True, is_last=True)
        for artifact in held.values():
            yield self._artifact(_empty(artifact), is_last=True)
        yield self._status(status_of(chain))

    def _working(self, *parts: a2a.Part) -> a2a.StreamResponse:
        return self._status(new_status(self._chain, a2a.TASK_STATE_WORKING, list(parts)))

    def _status(self, status: a2a.TaskStatus) -> a2a.StreamResponse:
        update = a2a.TaskStatusUpdateEvent(
            task_id=str(self._task_id), context_id=self._task_id.thread_id, status=status
        )
        return a2a.StreamResponse(status_update=update)

    def _artifact(
        self, artifact: a2a.Artifact, *, append: bool = False, is_last: bool = False
    ) -> a2a.StreamResponse:
        update = a2a.TaskArtifactUpdateEvent(
            task_id=str(self._task_id),
            context_id=self._task_id.thread_id,
            artifact=artifact,
            append=append,
            last_chunk=is_last,
        )
        return a2a.StreamResponse(artifact_update=update)


def _empty(artifact: a2a.Artifact) -> a2a.Artifact:
    parts = [a2a.Part(text="")]
    return a2a.Artifact(artifact_id=artifact.artifact_id, name=artifact.name, parts=parts)


class TaskResponse:
    """One client that follows one task. The task goes on if the client leaves."""

    def __init__(
        self, call: Call, access: ThreadAccess, viewer: Viewer, chain: Chain, length: int | None
    ) -> None:
        """`length` limits the task's history."""
        self._call, self._access, self._viewer = call, access, viewer
        self._chain, self._length = chain, length
        self._streaming = call.request.app[EDGE].viewers.streaming(viewer, chain.runs[-1])

    async def wait(self) -> web.StreamResponse:
        """Send the headers at once, line feeds meanwhile, and the task in the end."""
        call, viewer = self._call, self._viewer
        viewer.filler, viewer.response.content_type = b"\n", "application/json"
        with suppress(ConnectionError):
            async with self._streaming:
                try:
                    chain = await until_at_rest(self._access, self._chain)
                except EventsGone:
                    await viewer.send(self._gone())
                else:
                    result = a2a.SendMessageResponse(task=task_of(call.agent, chain, self._length))
                    await viewer.send_large(encode_result(call.id, as_json(result)))
        return viewer.response

    async def stream(self) -> web.StreamResponse:
        """The task comes first, as it was before the run in progress. That is then replayed."""
        agent, viewer = self._call.agent, self._viewer
        task = task_of(agent, self._chain, self._length)
        updates = TaskUpdates(self._chain, task.artifacts)

        async def watch(run: Run) -> None:
            async with aclosing(events_of(self._access, viewer, run)) as batches:
                async for events in batches:
                    await viewer.send(self._frames(updates.of_events(events)))

        with suppress(ConnectionError):
            async with self._streaming:
                await viewer.send_large(self._frames([a2a.StreamResponse(task=task)]))
                try:
                    chain = await until_at_rest(self._access, self._chain, watch)
                except EventsGone:
                    await viewer.send(b"data: %b\n\n" % self._gone())
                else:
                    final = artifacts_of(agent, chain, chain.messages)
                    await viewer.send_large(self._frames(updates.at_rest(chain, final)))
        return viewer.response

    def _frames(self, responses: Iterable[a2a.StreamResponse]) -> bytes:
        results = (encode_result(self._call.id, as_json(response)) for response in responses)
        return b"".join(b"data: %b\n\n" % result for result in results)

    def _gone(self) -> bytes:
        message = "The task was deleted, or its events are no longer stored."
        return encode_failure(self._call.id, error(TaskNotFoundError, message))
