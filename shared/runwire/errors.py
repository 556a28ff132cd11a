"""Errors that are meant for a user to read."""


class Refusal(Exception):
    """An HTTP request that is rejected. The message names the cause and how to fix it."""

    def __init__(self, status: int, code: str, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after
        self.headers: dict[str, str] = {}


class SetupError(Exception):
    """A mistake in how a process was set up. Its text is all that the user needs to see."""


class NewerFormat(Exception):
    """A later release of Runwire wrote this data."""


def quote(text: str) -> str:
    """Shorten and escape a user's text, so that it is safe in a message or a log line."""
    return repr(text if len(text) <= 80 else text[:80] + "…")
