"""Turns the `resume` of a LangGraph command into answers, so that both APIs check them alike."""

import re
from contextlib import suppress
from typing import Any, Literal

from runwire.agui.approvals import by_source, check_answers, origin
from runwire.agui.input import Answer
from runwire.agui.messages import Interrupt
from runwire.core.requests import GraphCommand, Request, Turn
from runwire.errors import quote

# `@ag-ui/langgraph` sends several answers, or a cancellation, in these forms.
_SEVERAL = "__agui_resume_map__"
CANCELLED_KEY = "__agui_cancelled__"
# LangGraph's own id, or one that Runwire has made from it for one of several gated calls.
_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}(-[0-9a-f]+)*")


class UnclearResume(Exception):
    """It is not clear which interrupts are meant. The text is for the client."""


def answers_from(resume: Any, interrupts: list[Interrupt]) -> list[Answer]:
    """LangGraph has one id for all gated calls of a message, so each of them gets its answer."""
    groups = by_source(interrupts)
    by_id = _by_id(resume, list(groups))
    if unknown := by_id.keys() - groups.keys() - {interrupt.id for interrupt in interrupts}:
        raise UnclearResume(f"The thread does not wait at the interrupt {quote(min(unknown))}")
    return [
        Answer(interrupt_id=interrupt.id, status=answer[0], payload=answer[1])
        for source, group in groups.items()
        for interrupt in group
        if (answer := by_id.get(interrupt.id) or by_id.get(source))
    ]


def problem_with(resume: Any, interrupts: list[Interrupt]) -> str | None:
    """Why a resume cannot answer these interrupts, if it cannot."""
    try:
        answers = answers_from(resume, interrupts)
    except UnclearResume as error:
        return f"`command.resume`: {error}."
    named = {answer.interrupt_id for answer in answers}
    named_interrupts = [
        interrupt for interrupt in interrupts if interrupt.id in named
    ] or interrupts
    problems = check_answers(named_interrupts, answers).problems
    return (
        f"`command.resume` is refused. {next(iter(problems.values())).message}"
        if problems
        else None
    )


def answers_in(request: Request, interrupts: list[Interrupt]) -> list[Answer]:
    """The answers that a request of any kind brings, as far as that is clear."""
    if isinstance(request, Turn):
        return request.resume
    if isinstance(request, GraphCommand) and request.resume is not None and interrupts:
        with suppress(UnclearResume):
            return answers_from(request.resume, interrupts)
    return []


def only_breakpoints(interrupts: list[Interrupt]) -> bool:
    return all(origin(interrupt).breakpoint for interrupt in interrupts)


def _by_id(
    resume: Any, sources: list[str]
) -> dict[str, tuple[Literal["resolved", "cancelled"], Any]]:
    if isinstance(resume, dict):
        if isinstance(several := resume.get(_SEVERAL), dict):
            if not all(isinstance(answer, dict) for answer in several.values()):
                raise UnclearResume(f"Each answer in `{_SEVERAL}` must be an object")
            return {
                key: (
                    "cancelled" if answer.get("status") == "cancelled" else "resolved",
                    answer.get("payload"),
                )
                for key, answer in several.items()
            }
        if resume.get(CANCELLED_KEY) is True:
            named = resume.get("interrupt_id")
            return dict.fromkeys(
                [named] if isinstance(named, str) else sources, ("cancelled", None)
            )
        if resume and all(_INTERRUPT_ID.fullmatch(key) for key in resume):
            return {key: ("resolved", value) for key, value in resume.items()}
    if len(sources) > 1:
        raise UnclearResume("The thread waits at several interrupts. Send a map by their ids")
    return {sources[0]: ("resolved", resume)}
