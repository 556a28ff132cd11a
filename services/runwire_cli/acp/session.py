"""One ACP session, which is one thread."""

import asyncio
import uuid
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any

import msgspec
from acp import Client as Editor
from acp import RequestError
from acp import schema as acp

from runwire.agui import events as ev
from runwire.agui.approvals import origin
from runwire.agui.messages import Content, Interrupt, Message
from runwire.agui.wording import as_text, wants_yes_or_no
from runwire.client import AsyncAgent, AsyncRun, Refused, RunwireError
from runwire.client.body import Options
from runwire_cli.acp.transcript import Transcript, said

_APPROVE, _REJECT = "approve", "reject"
# There is no "always": each call has its own arguments, and a person must see those.
_CHOICES = [
    acp.PermissionOption(option_id=_APPROVE, name="Approve", kind="allow_once"),
    acp.PermissionOption(option_id=_REJECT, name="Reject", kind="reject_once"),
]
_INTERNAL_ERROR = -32603


class Session:
    def __init__(
        self, editor: Editor, agent: AsyncAgent, thread_id: str, context: Mapping[str, Any]
    ) -> None:
        self._editor, self._agent, self.id, self._context = editor, agent, thread_id, context
        self._transcript = Transcript()
        self._cancelled = asyncio.Event()
        self._turn = asyncio.Lock()
        self._shown_questions: set[str] = set()
        self._answers: dict[str, Any] = {}
        """The answers so far, while other interrupts still lack theirs."""

    async def load(self) -> None:
        """Replay the thread. A run in progress is followed to its end."""
        await self._agent.thread(self.id)
        await self._catch_up()
        await self._show_next_question()

    def cancel(self) -> None:
        self._cancelled.set()

    async def prompt(self, content: Content) -> acp.StopReason:
        async with self._turn:
            self._cancelled.clear()
            message = Message(id=str(uuid.uuid4()), role="user", content=content)
            self._transcript.note_prompt(message)
            if self._interrupts:
                await self._catch_up()  # They may have been answered elsewhere.
            question = self._next_question()
            if question and question.id in self._shown_questions:
                self._answers[question.id] = _answer_to(question, message)
            elif not await self._run([message]):
                return "cancelled"
            return await self._settle()

    @property
    def _interrupts(self) -> list[Interrupt]:
        return self._transcript.view.interrupts

    async def _settle(self) -> acp.StopReason:
        """Ask for each permission. A question ends the turn, and the next prompt answers it."""
        while interrupts := self._interrupts:
            if await self._show_next_question():
                return "end_turn"
            for interrupt in filter(wants_yes_or_no, interrupts):
                if (approved := await self._ask_permission(interrupt)) is None:
                    return "cancelled"  # It stays in the inbox.
                self._answers[interrupt.id] = {"approved": approved}
            answers = {interrupt.id: self._answers[interrupt.id] for interrupt in interrupts}
            self._answers, self._shown_questions = {}, set()
            try:
                if not await self._run([], answers):
                    return "cancelled"
            except Refused as refusal:
                if refusal.code not in ("needs_approver", "interrupt_expired"):
                    raise
                await self._say(str(refusal))
                return "end_turn"
        return "end_turn"

    async def _run(self, messages: list[Message], answers: Mapping[str, Any] | None = None) -> bool:
        """Start a run and show it. False if it was cancelled."""
        options = Options(thread_id=self.id, resume=answers or {})
        options["context"] = {} if answers else self._context
        async with await self._agent.stream_events({"messages": messages}, **options) as run:
            stopping = asyncio.create_task(self._abort_on_cancel(run))
            try:
                await self._show_run(run, is_answer=bool(answers))
            finally:
                stopping.cancel()
        return run.status != "cancelled" and not self._cancelled.is_set()

    async def _show_run(self, run: AsyncRun, *, is_answer: bool) -> None:
        async for event in run:
            await self._show(event)
            if isinstance(event, ev.RunError) and not self._cancelled.is_set():
                raise RequestError(_INTERNAL_ERROR, event.message, {"code": event.code})
            if is_answer and isinstance(event, ev.Custom) and event.name == ev.RESUME_REFUSED:
                for problem in event.value:
                    await self._say(f"The answer was not used. {problem['message']}")

    async def _abort_on_cancel(self, run: AsyncRun) -> None:
        await self._cancelled.wait()
        try:
            await run.abort()
        except RunwireError:
            await run.close()  # The prompt then fails, since the run may go on.

    async def _ask_permission(self, interrupt: Interrupt) -> bool | None:
        """None if the editor's user has cancelled the turn."""
        about = origin(interrupt)
        call = acp.ToolCallUpdate(
            tool_call_id=interrupt.tool_call_id or interrupt.id,
            title=about.tool or "Go on",
            raw_input=about.args,
            content=[acp.ContentToolCallContent(content=said(as_text(interrupt)).content)],
        )
        response = await self._editor.request_permission(
            session_id=self.id, tool_call=call, options=_CHOICES
        )
        if self._cancelled.is_set() or not isinstance(response.outcome, acp.AllowedOutcome):
            return None
        return response.outcome.option_id == _APPROVE

    def _next_question(self) -> Interrupt | None:
        questions = (i for i in self._interrupts if not wants_yes_or_no(i))
        return next((question for question in questions if question.id not in self._answers), None)

    async def _show_next_question(self) -> bool:
        if question := self._next_question():
            self._shown_questions.add(question.id)
            schema = msgspec.json.encode(question.response_schema).decode()
            form = f"\n\nAnswer with JSON that fits `{schema}`." if _wants_json(question) else ""
            await self._say(as_text(question) + form)
        return question is not None

    async def _catch_up(self) -> None:
        async with aclosing(self._agent.events(self.id, follow=False)) as events:
            async for event in events:
                await self._show(event)

    async def _show(self, event: ev.Event) -> None:
        for update in self._transcript.after(event):
            await self._editor.session_update(session_id=self.id, update=update)

    async def _say(self, text: str) -> None:
        await self._editor.session_update(session_id=self.id, update=said(f"\n\n{text}"))


def _wants_json(question: Interrupt) -> bool:
    return (question.response_schema or {"type": "string"}).get("type") != "string"


def _answer_to(question: Interrupt, message: Message) -> Any:
    """Text that is no JSON goes as it is. The agent's schema then refuses it, with the cause."""
    if _wants_json(question):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(message.text)
    return message.text
