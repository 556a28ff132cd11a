"""The title of a thread that nobody has named."""

from collections.abc import Iterable

from runwire.agui.messages import Message

_LENGTH = 80


def title_from(messages: Iterable[Message]) -> str:
    """The start of the first user message that has text."""
    text = next((m.text for m in messages if m.role == "user" and m.text), "")
    return " ".join(text[: 8 * _LENGTH].split())[:_LENGTH]
