"""When an interrupt expires. A worker writes that into it, so that all edges go by one time."""

from collections.abc import Hashable
from datetime import UTC, datetime

from msgspec.structs import replace

from runwire.agui.approvals import origin
from runwire.agui.messages import Interrupt
from runwire.core.thread import Thread


def with_deadlines(
    interrupts: list[Interrupt], before: list[Interrupt], deadline: float | None
) -> list[Interrupt]:
    """Give the new interrupts a deadline. One that was open `before` keeps its own."""
    kept = {_question_in(interrupt): interrupt.expires_at for interrupt in before}
    new = None if deadline is None else _as_text(deadline)
    return [
        replace(interrupt, expires_at=kept.get(_question_in(interrupt), new))
        for interrupt in interrupts
    ]


def expired(thread: Thread, timeout: float, now: float) -> list[Interrupt]:
    """`timeout` is for the interrupts that were asked before there was one."""
    return [i for i in thread.state.interrupts if now >= deadline_of(thread, i, timeout)]


def deadline_of(thread: Thread, interrupt: Interrupt, timeout: float) -> float:
    if interrupt.expires_at:
        return datetime.fromisoformat(interrupt.expires_at).timestamp()
    return thread.asked_at(interrupt) + timeout if timeout else float("inf")


def _as_text(moment: float) -> str:
    text = datetime.fromtimestamp(moment, UTC).isoformat(timespec="milliseconds")
    return text.replace("+00:00", "Z")


def _question_in(interrupt: Interrupt) -> Hashable:
    """An approval gets a new id when another call of its message is answered."""
    about = origin(interrupt)
    if about.kind == "question":
        return interrupt.id
    return about.source, interrupt.tool_call_id, about.tool
