"""Decides which worker carries out a query, of those that got a copy of it.

An edge sends an unanswered query again, since its worker may be dead. A worker that was only
blocked finds its copy later, and would then undo newer writes. So a worker claims a query from the
edge that waits for it, and renews the claim while it works. The edge answers with the seconds that
are left, so the two processes need no common clock.

A graph's requests to an edge go the other way, by the same rules.
"""

import asyncio
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import msgspec

from runwire.nats.connection import Connection, NoResponders, Unavailable
from runwire.nats.fast_client import Incoming

PATIENCE = 30.0
"""How many seconds an edge waits for the answer to a query."""

_RENEW_EVERY = 1.0
# A worker gives up this long before its edge, so that its last write is on its way by then.
_MARGIN = 1.0


class Ticket(msgspec.Struct, frozen=True):
    """What a copy of a query says about its claim."""

    inbox: str
    claim_first: bool
    """Otherwise the work starts at once, and a quick answer needs no claim."""


class Claims:
    """The edge's side, for one query."""

    def __init__(self, inbox: str, *, writes: bool) -> None:
        self._inbox = inbox
        self._writes = writes
        self._copies = 0
        self._holder: bytes | None = None
        self._renewed = False

    @property
    def may_have_written(self) -> bool:
        return self._writes and self._holder is not None

    def new_ticket(self) -> Ticket:
        """The ticket of another copy. A read then goes to whichever worker claims it next."""
        self._copies += 1
        if not self._writes:
            self._holder = None
        return Ticket(self._inbox, claim_first=self._writes or self._copies > 1)

    def grant(self, claimant: bytes) -> bool:
        self._holder = self._holder or claimant
        self._renewed |= claimant == self._holder
        return claimant == self._holder

    def needs_copy(self) -> bool:
        """Whether no worker has shown, since the last call, that it is at work."""
        renewed, self._renewed = self._renewed, False
        return not (renewed or self.may_have_written)


@asynccontextmanager
async def taking_claims(
    connection: Connection, *, writes: bool, patience: float = PATIENCE
) -> AsyncIterator[Claims]:
    """Answer the claims to a query. Raises `TimeoutError` after `patience` seconds."""
    loop, inbox = asyncio.get_running_loop(), connection.new_inbox()
    claims, deadline = Claims(inbox, writes=writes), loop.time() + patience

    async def answer(claim: Incoming) -> None:
        left = deadline - _MARGIN - loop.time() if claims.grant(claim.data) else 0.0
        await connection.publish(claim.reply, b"%f" % left)

    unsubscribe = await connection.subscribe(inbox, answer)
    try:
        async with asyncio.timeout_at(deadline):
            yield claims
    finally:
        await unsubscribe()


@asynccontextmanager
async def claimed(connection: Connection, ticket: Ticket) -> AsyncIterator[None]:
    """Hold the claim to a query. Raises `TimeoutError` once its edge does not want the work."""
    loop, claimant = asyncio.get_running_loop(), secrets.token_hex(8).encode()

    async def wanted_until() -> float:
        while True:
            asked_at = loop.time()
            with suppress(Unavailable):
                try:
                    return asked_at + float(await connection.request(ticket.inbox, claimant))
                except NoResponders:
                    return asked_at
            await asyncio.sleep(0.1)

    async def renew() -> None:
        while not deadline.expired():
            await asyncio.sleep(_RENEW_EVERY)
            until = await wanted_until()
            if not deadline.expired():
                deadline.reschedule(until)

    async with asyncio.timeout(PATIENCE) as deadline:
        if ticket.claim_first:
            if (until := await wanted_until()) <= loop.time():
                raise TimeoutError
            deadline.reschedule(until)
        renewing = asyncio.create_task(renew())
        try:
            yield
        finally:
            renewing.cancel()
