"""Failures that have a stable code."""


class Refusal(Exception):
    """A request that is turned down. The message names the field and the mend."""

    def __init__(self, status: int, code: str, message: str, retry_after: int = 1) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.retry_after = retry_after


class SetupError(Exception):
    """A mistake in how a process was set up. Its text is all that the user needs to see."""


def quote(text: str) -> str:
    """Someone's text, made short and inert for a message or a log."""
    return repr(text if len(text) <= 80 else text[:80] + "…")
