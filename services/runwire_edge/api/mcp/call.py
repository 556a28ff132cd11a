"""One response to `tools/call`. It lasts until the chain ends, or waits and nobody here answers.

| The client's version | Is asked by               | Cancels by                | After a cut     |
|----------------------|---------------------------|---------------------------|-----------------|
| From 2026-07-28      | A result, and calls again | Closing the response      | Calls again     |
| Earlier              | A request in the stream   | `notifications/cancelled` | `Last-Event-ID` |

An earlier client posts its answer or its cancellation to any edge, which relays it to this one.
"""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager, suppress
from functools import partial

import mcp_types as mcp
import msgspec
from aiohttp import web
from msgspec.structs import replace
from pydantic import BaseModel, ValidationError

from runwire.core.chains import Chain
from runwire.core.planning.approvals import for_approvers
from runwire.core.run import Run
from runwire.errors import Refusal
from runwire.storage.catalog.agents import AgentInfo
from runwire.storage.runs.streams import EventsGone
from runwire_edge.access.permissions import Permission
from runwire_edge.api.agui.opening import thread_of
from runwire_edge.api.chains.calling import chain_in, check_answers_to, derived_id, new_order
from runwire_edge.api.chains.following import events_of, until_at_rest
from runwire_edge.api.chains.output import state_of
from runwire_edge.api.http.jsonrpc import Json, encode_result
from runwire_edge.api.http.params import CALLER, EDGE
from runwire_edge.api.http.route_table import EVENT_STREAM
from runwire_edge.api.mcp import forms
from runwire_edge.api.mcp.peer import Peer
from runwire_edge.api.mcp.place import Place
from runwire_edge.api.mcp.progress import Progress
from runwire_edge.api.mcp.results import refused, result_of
from runwire_edge.fanout.viewer import Viewer
from runwire_edge.runs.stopping import abort_open_run, abort_value
from runwire_edge.threads.thread_access import ThreadAccess

FORM = "answers"
"""The key of the one elicitation in a result that asks for input."""

# Some clients close the response first, and cancel the call then.
_CANCEL_GRACE = 30.0
_FIRST_TO_RESUME = "2025-11-25"


def as_json(model: BaseModel) -> Json:
    return model.model_dump(by_alias=True, mode="json", exclude_none=True)


def relay_key(session: str, kind: str, request_id: object) -> str:
    return repr((session, kind, request_id))


class Call:
    def __init__(
        self, request: web.Request, peer: Peer, agent: AgentInfo, viewer: Viewer, place: Place
    ) -> None:
        self._request, self._edge, self._peer = request, request.app[EDGE], peer
        self._agent, self._viewer, self._place = agent, viewer, place
        self._streams = EVENT_STREAM in request.headers.get("Accept", "")
        self._unused: Refusal | None = None
        """Why the client's last answer took no effect."""
        self._may_ask = peer.has_forms and (peer.is_modern or self._streams)
        self._cancelled = asyncio.Event()
        self._storing: asyncio.Future[object] | None = None
        """Set once this call has sent a run. One that only reads a result stops nothing."""

    async def store(self, storing: Awaitable[object]) -> None:
        """Store a run, also if the client leaves meanwhile. Only then can it be stopped."""
        self._storing = asyncio.ensure_future(storing)
        await asyncio.shield(self._storing)

    def go_on_with_own_run(self) -> None:
        """For a call whose run an earlier request has stored."""
        self._storing = asyncio.Future()
        self._storing.set_result(None)

    @asynccontextmanager
    async def cancellable(self) -> AsyncIterator[None]:
        stop_listening: Callable[[], None] | None = None
        if session := self._peer.session:
            key = relay_key(session, "cancel", self._place.request_id)
            stop_listening = await self._edge.relay.listen(key, lambda _: self._cancel())
        try:
            yield
        except (asyncio.CancelledError, ConnectionError):
            if self._peer.is_modern and not self._viewer.was_cut:
                self._cancel()
            elif stop_listening:
                asyncio.get_running_loop().call_later(_CANCEL_GRACE, stop_listening)
                stop_listening = None
            raise
        finally:
            if stop_listening:
                stop_listening()

    async def answer(self, chain: Chain, response: mcp.ElicitResult) -> None:
        """Store what a person has put into the form. If that fails, the result will say why."""
        place, runs, self._unused = self._place, self._edge.runs, None
        run_id = derived_id(place.thread_id, place.asked_by, place.asked_after, as_json(response))
        if run_id in chain.thread.by_id:
            self.go_on_with_own_run()
            return
        if not (chain.interrupts and _asker_of(chain).id == place.asked_by):
            if response.action != "cancel":
                self._unused = Refusal(409, "too_late", "The question had been settled meanwhile.")
            return
        try:
            if answers := forms.answers_in(chain.interrupts, response):
                check_answers_to(self._request, chain, answers)
                order = new_order(
                    self._request, self._agent, place.thread_id, run_id, None, answers=answers
                )
                run = await runs.authorize(self._request[CALLER], order)
                async with runs.open(run) as access:
                    await self.store(runs.accept(access, run))
        except Refusal as refusal:
            self._unused = refusal

    async def respond(self, access: ThreadAccess) -> None:
        viewer, chain = self._viewer, chain_in(access, self._place.first_run)
        if not self._streams:
            viewer.filler, viewer.response.content_type = b"\n", "application/json"
        async with self._edge.viewers.streaming(viewer, chain.runs[-1]):
            if self._streams and self._peer.version == _FIRST_TO_RESUME:
                await viewer.send(self._frame(b""))
            try:
                result = await self._result(access, chain)
            except EventsGone:
                result = refused(Refusal(404, "unknown_thread", "The thread was deleted."))
            body = encode_result(self._place.request_id, as_json(result))
            await viewer.send_large(self._frame(body) if self._streams else body)

    async def _result(
        self, access: ThreadAccess, chain: Chain
    ) -> mcp.CallToolResult | mcp.InputRequiredResult:
        reports = self._streams and self._place.progress_token is not None
        while True:
            watch = partial(self._report_progress, access) if reports else None
            chain = await until_at_rest(access, chain, watch)
            if not self._should_ask(chain):
                break
            asker, newest = _asker_of(chain), chain.thread.runs[-1]
            asked = replace(self._place, asked_by=asker.id, asked_after=newest.id)
            request = mcp.ElicitRequest(params=forms.form_for(chain.interrupts))
            if self._peer.is_modern:
                return mcp.InputRequiredResult(
                    input_requests={FORM: request}, request_state=str(asked)
                )
            response = await self._ask(access, chain, request, asked)
            await access.refresh()
            if response:
                await self.answer(chain_in(access, asked.first_run), response)
            chain = chain_in(access, asked.first_run)
        build = partial(result_of, self._agent, chain, self._unused)
        # Checking a state against its schema can take long.
        return await asyncio.to_thread(build) if state_of(chain) else build()

    def _should_ask(self, chain: Chain) -> bool:
        """Each question is asked once. What needs an approver is left to the inbox."""
        interrupts, tools = chain.interrupts, self._edge.settings.approvers_tools
        if not (interrupts and self._may_ask) or self._cancelled.is_set():
            return False
        is_new = _asker_of(chain).id != self._place.asked_by
        return is_new and not for_approvers(interrupts, tools)

    async def _ask(
        self, access: ThreadAccess, chain: Chain, request: mcp.ElicitRequest, asked: Place
    ) -> mcp.ElicitResult | None:
        """Wait for the client's response. None if it has none, or another API comes first."""
        assert self._peer.session is not None
        request_id, thread = derived_id(asked.request_id, asked.asked_by), chain.thread
        responses: asyncio.Queue[bytes] = asyncio.Queue()
        key = relay_key(self._peer.session, "response", request_id)
        stop_listening = await self._edge.relay.listen(key, responses.put_nowait)

        def is_settled() -> bool:
            return thread.deleted or thread.state.interrupts != chain.interrupts

        answered = asyncio.create_task(responses.get())
        others = map(asyncio.create_task, (access.until(is_settled), self._cancelled.wait()))
        waits = [answered, *others]
        try:
            # The event's id does not say that it was asked, so after a cut it is asked again.
            await self._send({"id": request_id, **as_json(request)})
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            stop_listening()
            for task in waits:
                task.cancel()
        self._place = asked
        if thread.deleted:
            raise EventsGone(thread.id)
        if not answered.done():
            params = {"requestId": request_id, "reason": "It is no longer asked here."}
            await self._send({"method": "notifications/cancelled", "params": params})
            return None
        with suppress(ValidationError):  # The client has sent an error.
            return mcp.ElicitResult.model_validate_json(answered.result())
        return None

    async def _report_progress(self, access: ThreadAccess, run: Run) -> None:
        place, progress = self._place, Progress(self._place.progress)
        earlier = access.thread.runs[access.run(place.first_run).number : run.number]
        count = sum(ended.event_count or 0 for ended in earlier)
        async with aclosing(events_of(access, self._viewer, run)) as batches:
            async for events in batches:
                for message in progress.of_events(events, count, time.monotonic()):
                    self._place = replace(self._place, progress=progress.reported)
                    params = {"progressToken": place.progress_token, "message": message}
                    params["progress"] = progress.reported
                    await self._send({"method": "notifications/progress", "params": params})
                count += len(events)

    async def _send(self, message: Json) -> None:
        await self._viewer.send(self._frame(msgspec.json.encode({"jsonrpc": "2.0", **message})))

    def _frame(self, data: bytes) -> bytes:
        event_id = b"" if self._peer.is_modern else b"id: %b\n" % str(self._place).encode()
        return b"%bdata: %b\n\n" % (event_id, data)

    def _cancel(self) -> None:
        if not self._cancelled.is_set():
            self._cancelled.set()
            self._edge.resources.tasks.start("abort a run", self._abort())

    async def _abort(self) -> None:
        """A question stays in the inbox, since clients also cancel when a person is slow."""
        if self._storing is None:
            return
        ids = self._agent.name, self._place.thread_id
        with suppress(Refusal):
            await self._storing
            async with thread_of(
                self._request, Permission.UPDATE_THREAD, abort_value(), ids
            ) as own:
                await own.refresh()
                if run := chain_in(own, self._place.first_run).open_run:
                    await abort_open_run(own, run.id)


def _asker_of(chain: Chain) -> Run:
    """The run after which the open interrupts came to be as they are."""
    assert chain.settled is not None
    newest_first = reversed(chain.thread.runs[: chain.settled.number + 1])
    changing = (r for r in newest_first if r.after.interrupts != r.before.interrupts)
    return next(changing, chain.runs[0])
