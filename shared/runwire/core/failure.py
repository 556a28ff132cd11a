"""The exception that has failed a run. Its text can hold secrets, so only admins get this."""

from runwire.core.stored import Stored


class Failure(Stored, frozen=True, kw_only=True):
    type: str
    message: str
    traceback: str
    path: list[str]
    """The node that raised it, after the nodes that it is nested in. Empty if it was no node."""
