"""What a run did, beyond its messages: what people decided, and how it ended.

A copy of a thread has no runs of its source, and a pruning drops old ones. Both store the summaries
of those runs, so that a frontend shows the same history as before.
"""

from typing import Any, Literal

from runwire.core.stored import Stored


class CallNote(Stored, frozen=True, kw_only=True):
    """What became of a tool call, where its result does not say so."""

    tool_call_id: str
    outcome: Literal["edited", "rejected", "answered", "raised"]
    args: dict[str, Any] | None = None
    """The arguments that an edit gave it."""


class AnsweredQuestion(Stored, frozen=True, kw_only=True):
    question: Any
    answer: Any = None
    is_cancelled: bool = False


class RunSummary(Stored, frozen=True, kw_only=True):
    run: str
    status: str
    after: str | None = None
    """The last message of the user or of the agent itself when the run ended."""
    turn: str | None = None
    """The last message of the user by then. It stays if a retry takes `after` back."""
    before: str | None = None
    """As `after`, when the run began. Its answers came at this place."""
    error: tuple[str, str] | None = None
    """The code and the message."""
    failed_node: str | None = None
    calls: list[CallNote] = []
    questions: list[AnsweredQuestion] = []
    input: Any = None
    result: Any = None
    """These two are set only for a run that brings no message."""
    user: str | None = None
    has_handlers: bool = False
    """A project's handlers may have added to its input."""
