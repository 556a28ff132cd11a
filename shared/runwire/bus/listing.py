"""An agent's threads, newest first.

A thread's entry is written before its first run, so that none is ever missing. The log stays the
truth: an entry counts only while the log's last record agrees with it.
"""

import asyncio
from typing import NamedTuple

import msgspec

from runwire.bus import names
from runwire.bus.jetstream import Bus
from runwire.bus.journal import Journal, Stored, check_format
from runwire.bus.summary import summary_of
from runwire.protocol.messages import Message
from runwire.protocol.records import Accepted

_TITLE_LENGTH = 80
# A look-up may make the broker load a block from disk, and other requests queue behind it.
_LOOK_UPS_AT_ONCE = 4


class _Entry(msgspec.Struct, frozen=True):
    thread: str
    incarnation: str
    title: str
    at: float


class Listed(NamedTuple):
    thread_id: str
    title: str
    status: str
    created: float
    updated: float


class Listing:
    def __init__(self, bus: Bus, agent: str) -> None:
        self._bus = bus
        self._agent = agent

    async def add(self, thread_id: str, first: Accepted, messages: list[Message]) -> list[int]:
        """Enter a thread among all of the agent's, and among those of its owner."""
        text = next((m.text for m in messages if m.role == "user" and m.text), "")
        title = " ".join(text[: 8 * _TITLE_LENGTH].split())[:_TITLE_LENGTH]
        data = msgspec.json.encode(_Entry(thread_id, first.key, title, first.at))
        headers = {names.FORMAT: str(names.FORMAT_VERSION)}
        owners = [None, first.identity.sub] if first.identity else [None]
        subjects = [self._journal(owner).subject for owner in owners]
        return [
            int((await self._bus.call_until_answered(s, data, headers))["seq"]) for s in subjects
        ]

    async def remove(self, seqs: list[int]) -> None:
        for seq in seqs:
            await self._journal(None).delete(seq)

    async def page(
        self, owner: str | None, before: int | None, limit: int
    ) -> tuple[list[Listed], int | None]:
        """Some threads, and where the next page begins if there may be one."""
        entries = await self._journal(owner).latest(before, limit + 1)
        shown = entries[:limit]
        listed: list[Listed | None] = []
        for start in range(0, len(shown), _LOOK_UPS_AT_ONCE):
            some = shown[start : start + _LOOK_UPS_AT_ONCE]
            listed += await asyncio.gather(*map(self._look_up, some))
        following = entries[limit - 1].seq if len(entries) > limit else None
        # An entry is there twice if the answer to its write was lost.
        return list({thread.thread_id: thread for thread in listed if thread}.values()), following

    def _journal(self, owner: str | None) -> Journal:
        shelf = "_" if owner is None else f"of-{owner}"
        return Journal(self._bus, "listing", self._bus.names.subject("listing", self._agent, shelf))

    async def _look_up(self, stored: Stored) -> Listed | None:
        check_format(stored)
        entry = msgspec.json.decode(stored.data, type=_Entry)
        subject = self._bus.names.subject("threads", self._agent, entry.thread)
        last = await Journal(self._bus, "threads", subject).last()
        if last is None or (summary := summary_of(last)).incarnation != entry.incarnation:
            return None
        return Listed(entry.thread, entry.title, summary.status, entry.at, summary.at)
