"""What a client raises."""


class RunwireError(Exception):
    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Refused(RunwireError):
    """The edge turned a request down."""

    def __init__(self, status: int, code: str, message: str) -> None:
        super().__init__(code, message)
        self.status = status


class Disconnected(RunwireError):
    """No edge could be reached. A run that had started goes on without this client."""

    def __init__(self, message: str) -> None:
        super().__init__("disconnected", message)


class RunFailed(RunwireError):
    """A run or a subagent ended with an error."""
