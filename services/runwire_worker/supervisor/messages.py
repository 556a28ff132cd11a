"""What a supervisor and one of its graph processes say to each other, as JSON lines on a socket."""

import socket
from contextlib import suppress
from typing import Any

import msgspec


class _Message(msgspec.Struct, frozen=True, tag=True):
    pass


class Launch(_Message, frozen=True):
    """The supervisor's first message."""

    worker_id: str
    targets: list[str]
    settings: dict[str, Any]
    isolated: bool
    """The process takes no work from the queues. It runs only what it is told to adopt."""


class Ready(_Message, frozen=True):
    """The graph process has loaded these agents."""

    agents: dict[str, str]
    """The version of each, by its name."""


class Hold(_Message, frozen=True):
    """The graph process works on a delivery, and the supervisor must keep it alive."""

    agent: str
    seq: int
    reply: str
    until: float
    slot: int
    """Where the shared state says whether this run is executing."""
    run_key: str = ""
    """Empty if the work is not a run."""
    run_id: str = ""
    losses: int = 0
    """How many times the run was lost with a process before."""
    last_attempt: bool = False


class Drop(_Message, frozen=True):
    """The graph process has finished with a delivery."""

    reply: str


class Adopt(_Message, frozen=True):
    """The graph process must take over the run of a process that died."""

    hold: Hold
    spared: bool
    """The death does not count against the run."""


class Scrape(_Message, frozen=True):
    """The supervisor asks for `Metrics`."""


class Metrics(_Message, frozen=True):
    text: str


ChannelMessage = Launch | Ready | Hold | Drop | Adopt | Scrape | Metrics
_decoder: msgspec.json.Decoder[ChannelMessage] = msgspec.json.Decoder(ChannelMessage)


class Channel:
    """One end of the socket. When `send` returns, the other end can `receive` the message."""

    def __init__(self, connected: socket.socket) -> None:
        self.socket = connected
        self.closed = False
        """The other end is gone."""
        self._unfinished = b""

    def send(self, message: ChannelMessage) -> None:
        with suppress(OSError):  # `receive` notices that the other end is gone.
            self.socket.sendall(msgspec.json.encode(message) + b"\n")

    def receive(self) -> list[ChannelMessage]:
        """Return all messages that have arrived, without waiting."""
        data = self._unfinished
        try:
            while chunk := self.socket.recv(1 << 16, socket.MSG_DONTWAIT):
                data += chunk
            self.closed = True
        except BlockingIOError:
            pass
        except OSError:
            self.closed = True
        *lines, self._unfinished = data.split(b"\n")
        return [_decoder.decode(line) for line in lines]
