"""What a run of the LangGraph API asks of its graph, as it is stored.

Unlike an AG-UI input, it goes to the graph as it is: reducers apply to its values.
"""

from typing import Any, Literal

import msgspec


class _Stored(msgspec.Struct, kw_only=True, omit_defaults=True, frozen=True):
    pass


class StateUpdate(_Stored, frozen=True, kw_only=True):
    values: Any = None
    as_node: str | None = None


class GraphRequest(_Stored, frozen=True, kw_only=True):
    assistant_id: str
    input: Any = None
    resume: Any = None
    update: Any = None
    goto: Any = None
    """These three are the parts of a LangGraph `Command`."""
    supersteps: list[list[StateUpdate]] = []
    """If there are any, the run only applies them to the state, and runs no node."""
    checkpoint: dict[str, Any] = {}
    """The checkpoint to start from. By default it is the thread's last."""
    message_ids: list[str | None] = []
    """For each of the input's messages, the id under which viewers are shown it at once."""
    answered_calls: list[str] = []
    """The tool calls that the input brings results for."""
    interrupt_before: Literal["*"] | list[str] = []
    interrupt_after: Literal["*"] | list[str] = []
    stream_mode: list[str] = []
    subgraphs: bool = False
    strategy: str = "enqueue"
    webhook: str | None = None

    @property
    def has_command(self) -> bool:
        return any(part is not None for part in (self.resume, self.update, self.goto))

    @property
    def continues(self) -> bool:
        """It goes on with what the thread was doing, and starts no turn."""
        return not self.supersteps and (self.has_command or self.input is None)


PROTOCOL_MODE = "protocol"
"""The stream mode of a run that was started through the command protocol."""
