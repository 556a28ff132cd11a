"""Decides how to invoke the graph next. An invocation is one call that runs the graph.

Most runs are one invocation. A run that answers interrupts can take up to three:

1. After a takeover or a deploy, `Continue` with no input, to learn which interrupts are open. An
   answer that was already used must not be sent again, because it would answer the tool's next
   question. A retry begins in this way too.
2. `SendAnswers` for the interrupts that are open.
3. `SendMessages`, if the user wrote a message while the interrupt was open. It cannot go with the
   answers, because it would land between a tool call and its result. So the first two invocations
   pause before the model, and the message follows.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar

from runwire.agui.approvals import CheckedAnswers, origin
from runwire.agui.messages import Interrupt
from runwire_worker.execution.resume.binding import bind
from runwire_worker.graphs.interface import GraphState


class Stage(Enum):
    """How far a run has come."""

    UNKNOWN = auto()
    """It is not known what the graph waits for."""
    ANSWERS_DUE = auto()
    ANSWERED = auto()
    MESSAGES_DUE = auto()
    FINISHED = auto()


@dataclass(frozen=True)
class Continue:
    then: ClassVar[Stage] = Stage.ANSWERS_DUE


@dataclass(frozen=True)
class SendAnswers:
    answers: dict[str, Any]
    then: ClassVar[Stage] = Stage.ANSWERED


@dataclass(frozen=True)
class SendMessages:
    after_answers: bool = False
    """Calls that still have no result get a stand-in first."""
    seal_first: bool = False
    """The graph waits at a question that was cancelled."""
    then: ClassVar[Stage] = Stage.FINISHED


@dataclass(frozen=True)
class Done:
    """The graph has finished, or waits at these interrupts."""

    interrupts: list[Interrupt]


@dataclass(frozen=True)
class Dismissed:
    """The graph waits only at cancelled questions, so its turn is over."""


Invocation = Continue | SendAnswers | SendMessages


def stage_after_takeover(state: GraphState, messages_name: str, pauses: bool) -> Stage:
    """Work out the stage of a run that answers interrupts from its last checkpoint."""
    if state.invocation == messages_name:
        return Stage.MESSAGES_DUE
    return Stage.ANSWERED if pauses and state.before_model else Stage.UNKNOWN


def next_invocation(
    stage: Stage,
    waiting: list[Interrupt],
    answers: CheckedAnswers,
    has_messages: bool,
    *,
    changed: bool = False,
) -> Invocation | Done | Dismissed:
    """`waiting` is the interrupts that the graph is known to wait at. See `bind` for `changed`."""
    if stage is Stage.UNKNOWN:
        return Continue()
    if stage is Stage.MESSAGES_DUE:
        return SendMessages()
    if stage is Stage.FINISHED:
        return Done(waiting)
    sources = {origin(interrupt).source for interrupt in waiting}
    if stage is Stage.ANSWERS_DUE and (due := bind(waiting, answers, changed=changed)):
        return SendAnswers(due)
    if sources - answers.dismissed:
        return Done(waiting)
    if has_messages:
        return SendMessages(after_answers=True, seal_first=bool(waiting))
    return Dismissed() if waiting else Done([])
