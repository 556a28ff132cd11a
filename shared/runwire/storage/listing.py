"""Lists an agent's threads, newest first.

A thread's entry is written before its first run, so no thread is ever missing from the list. An
entry is shown only if the thread's log confirms that the thread exists.
"""

import asyncio
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from runwire.agui.messages import Message
from runwire.core.records import Accepted
from runwire.nats.headers import FORMAT_HEADER
from runwire.nats.journal import Journal, StoredMessage, check_format
from runwire.storage.bus import Bus
from runwire.storage.summary import summary_of

_TITLE_LENGTH = 80

_SCAN = 500
# A look-up may make the broker load a block from disk, and other requests queue behind it.
_LOOK_UPS_AT_ONCE = 4


class _Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    thread: str
    incarnation: str
    title: str
    at: float
    metadata: dict[str, Any] = {}


class ListedThread(NamedTuple):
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
        """Add a thread to its agent's list and its user's list. Return the entries' sequences."""
        text = next((m.text for m in messages if m.role == "user" and m.text), "")
        title = " ".join(text[: 8 * _TITLE_LENGTH].split())[:_TITLE_LENGTH]
        data = msgspec.json.encode(
            _Entry(thread_id, first.key, title, first.at, first.thread_metadata)
        )
        headers = {FORMAT_HEADER: "1"}
        users = [None, first.identity.sub] if first.identity else [None]
        subjects = [self._journal(user).subject for user in users]
        return [
            int((await self._bus.call_until_answered(s, data, headers))["seq"]) for s in subjects
        ]

    async def remove(self, seqs: list[int]) -> None:
        for seq in seqs:
            await self._journal(None).delete(seq)

    async def page(
        self,
        user: str | None,
        before: int | None,
        limit: int,
        shows: Callable[[dict[str, Any]], bool] | None = None,
    ) -> tuple[list[ListedThread], int | None]:
        """Some threads, and where the next page begins if there may be one.

        `shows` picks threads by their metadata.
        """
        entries = await self._entries(user, before, limit + 1, shows)
        shown = entries[:limit]
        listed: list[ListedThread | None] = []
        for start in range(0, len(shown), _LOOK_UPS_AT_ONCE):
            some = shown[start : start + _LOOK_UPS_AT_ONCE]
            listed += await asyncio.gather(*map(self._look_up, some))
        following = entries[limit - 1].seq if len(entries) > limit else None
        # An entry is there twice if the answer to its write was lost.
        return list({thread.thread_id: thread for thread in listed if thread}.values()), following

    async def _entries(
        self,
        user: str | None,
        before: int | None,
        count: int,
        shows: Callable[[dict[str, Any]], bool] | None,
    ) -> list[StoredMessage]:
        if shows is None:
            return await self._journal(user).latest(before, count)
        found: list[StoredMessage] = []
        while len(found) < count and (some := await self._journal(user).latest(before, _SCAN)):
            found += [s for s in some if shows(msgspec.json.decode(s.data, type=_Entry).metadata)]
            before = some[-1].seq
        return found[:count]

    def _journal(self, user: str | None) -> Journal:
        scope = "_" if user is None else f"of-{user}"
        return Journal(self._bus, "listing", self._bus.subjects.of("listing", self._agent, scope))

    async def _look_up(self, stored: StoredMessage) -> ListedThread | None:
        check_format(stored)
        entry = msgspec.json.decode(stored.data, type=_Entry)
        subject = self._bus.subjects.of("threads", self._agent, entry.thread)
        last = await Journal(self._bus, "threads", subject).last()
        if last is None or (summary := summary_of(last)).incarnation != entry.incarnation:
            return None
        return ListedThread(entry.thread, entry.title, summary.status, entry.at, summary.at)
