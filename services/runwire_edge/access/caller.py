"""Who makes a request."""

import math
from dataclasses import dataclass

from aiohttp import web

from runwire.protocol.errors import Refusal
from runwire.protocol.records import Identity
from runwire.protocol.thread import Thread


@dataclass(frozen=True)
class Grant:
    """Leave to read one thread. A later thread with its id is another."""

    agent: str
    thread_id: str
    incarnation: str


@dataclass(frozen=True)
class Caller:
    identity: Identity | None = None
    admin: bool = False
    grant: Grant | None = None
    expires: float = math.inf

    @property
    def account(self) -> str | Grant | None:
        """What limits count against. A shared link cannot use up its owner's."""
        return self.identity.sub if self.identity else self.grant

    def sees(self, thread: Thread) -> bool:
        """A thread that does not exist yet is anyone's to start."""
        if self.grant:
            return bool(thread.runs) and self.grant.incarnation == thread.incarnation
        if self.admin or not (thread.runs or thread.damaged):
            return True
        return self.identity is not None and self.identity.sub == thread.owner


ANYONE = Caller(admin=True)
CALLER = web.RequestKey("caller", Caller)


def unauthorized(cause: str) -> Refusal:
    return Refusal(401, "unauthorized", cause)
