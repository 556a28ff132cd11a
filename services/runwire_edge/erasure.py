"""Erases a user: their crons, threads, webhooks, usage, and the store items that an admin names.

The rules:

1. An erasure is stored before anything is removed, and is dropped only when nothing is left. Any
   edge goes on with one that nobody has worked on for a while.
2. Each batch of threads is noted in it before they are deleted. Afterwards the index no longer has
   them, and their webhooks and their notice to the sinks are still due.
3. Every step is safe to repeat, also by two edges at once.

The bytes of the threads are overwritten afterwards, as after any delete.
"""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from statistics import median
from typing import Literal

import msgspec
from msgspec.structs import replace

from runwire.core.thread import Thread
from runwire.errors import NewerFormat, Refusal
from runwire.nats.connection import BrokerError, StoreFull
from runwire.nats.journal import Journal
from runwire.nats.overwriting import COMPRESSIBLE
from runwire.storage.catalog.crons import Cron
from runwire.storage.catalog.documents import Documents
from runwire.storage.outbox.erased import Erased, ErasedThread, digest_of, publish_erased
from runwire.storage.outbox.usage import usage_journal
from runwire.storage.outbox.webhooks import pending_webhooks
from runwire.storage.room import making_room
from runwire_edge.access.authorizer import Grant
from runwire_edge.access.permissions import Permission
from runwire_edge.agents import Agents, auth_not_applied
from runwire_edge.catalog.crons import Crons, is_thread_of
from runwire_edge.catalog.item_erasure import ItemErasure
from runwire_edge.index.holdings import Holding
from runwire_edge.resources import Resources
from runwire_edge.threads.deleting import Deleter

log = logging.getLogger("runwire.edge")

_THREADS_AT_ONCE = 100
_REQUEST_SECONDS = 20.0
_ABANDONED_AFTER, _LOOK_EVERY = 15.0, 5.0
_STEP_TIMEOUT = 60.0
# Between two threads, an erasure rests this many times as long as a delete usually takes. The slow
# ones have only waited for NATS to overwrite a block.
_REST_PER_WORK, _LONGEST_REST = 2.5, 0.1

Kind = Literal["threads", "runs", "feedback", "crons", "webhooks", "usage_days", "items"]


class _Erasure(msgspec.Struct, frozen=True, kw_only=True):
    user: str
    namespaces: list[str] = []
    """With dots."""
    batch: list[Holding] = []
    worked_at: float = 0


@dataclass
class Report:
    removed: Counter[Kind] = field(default_factory=Counter)
    is_done: bool = False
    waits_for: str | None = None
    """What has kept it from being done, if that is more than a lack of time."""
    overwrites: bool = True
    """This NATS can overwrite the bytes of what is removed."""
    unreached_stores: list[str] = field(default_factory=list)
    """The agents whose store was not erased, since they have no worker."""


class Erasures:
    def __init__(
        self, resources: Resources, agents: Agents, deleter: Deleter, crons: Crons
    ) -> None:
        self._bus, self._nats = resources.bus, resources.nats
        self._agents, self._deleter = agents, deleter
        self._crons = crons.unchecked()
        self._open = Documents(self._bus, "erasures", _Erasure, is_vital=True, is_private=True)

    async def erase(self, grant: Grant, user: str, namespaces: Sequence[str]) -> Report:
        """Work on it for some seconds, and report what that has removed. Edges do the rest."""
        report = await self._new_report(grant)
        erasure = await self._store(_Erasure(user=user, namespaces=list(namespaces)))
        try:
            await self._work_on(erasure, report, time.monotonic() + _REQUEST_SECONDS)
        except Refusal as refusal:
            if refusal.status != 503:
                raise
            report.waits_for = str(refusal)
        return report

    async def preview(self, grant: Grant, user: str, namespaces: Sequence[str]) -> Report:
        """Report what `erase` would remove."""
        report = await self._new_report(grant)
        removed, crons = report.removed, await self._all_crons()
        doomed, after = {cron.id for cron in crons if cron.user == user}, None
        while batch := await self._deleter.held_for(user, after, _THREADS_AT_ONCE):
            for holding in batch:
                if thread := await self._deleter.read_held(holding):
                    _count_thread(removed, thread)
                    doomed.update(cron.id for cron in crons if _is_on(thread, cron))
            removed["webhooks"] += len(await self._webhooks_of(batch))
            after = batch[-1]
        removed["crons"] = len(doomed)
        async with self._nats.guard():
            removed["usage_days"] = await usage_journal(self._bus, user).count_subjects()
        items = await ItemErasure.plan(self._bus, self._agents, namespaces)
        removed["items"], report.unreached_stores = await items.count(), items.unreached
        report.is_done = True
        return report

    async def finish_abandoned(self) -> None:
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            for erasure in list(await self._open.all()):
                if time.time() > erasure.worked_at + _ABANDONED_AFTER:
                    try:
                        await self._work_on(await self._store(erasure), Report(), float("inf"))
                    except (Refusal, BrokerError, NewerFormat) as error:
                        log.warning("A user is not wholly erased yet: %s", error)

    async def _new_report(self, grant: Grant) -> Report:
        grant.require(Permission.OPERATE)
        for agent in await self._agents.refused_for_all():
            raise auth_not_applied(agent)
        kinds = [shard for kind in COMPRESSIBLE for shard in self._bus.shards.get(kind, [kind])]
        async with self._nats.guard():
            return Report(overwrites=all([await self._bus.can_overwrite(kind) for kind in kinds]))

    async def _work_on(self, erasure: _Erasure, report: Report, until: float) -> None:
        user, removed = erasure.user, report.removed
        await self._remove_crons(user, removed)
        batch = erasure.batch
        while batch := batch or await self._deleter.held_for(user, None, _THREADS_AT_ONCE):
            await self._store(erasure, batch)
            await self._remove_threads(batch, removed)
            await self._store(erasure, batch := [])
            if time.monotonic() > until:
                return
        await self._remove_usage(user, removed)
        namespaces = list(map(digest_of, erasure.namespaces))
        await self._publish(Erased(at=time.time(), user=digest_of(user), namespaces=namespaces))
        items = await ItemErasure.plan(self._bus, self._agents, erasure.namespaces)
        report.unreached_stores = items.unreached
        async for count in items.remove():
            removed["items"] += count
            await self._store(erasure)
            if time.monotonic() > until:
                return
        await self._drop(erasure)
        report.is_done = True

    async def _store(self, erasure: _Erasure, batch: list[Holding] | None = None) -> _Erasure:
        """Add it to the one that is stored. A full store must not keep anyone from deleting."""

        def merged(stored: _Erasure | None) -> _Erasure:
            stored = stored or erasure
            return replace(
                stored,
                namespaces=sorted({*stored.namespaces, *erasure.namespaces}),
                batch=stored.batch if batch is None else batch,
                worked_at=time.time(),
            )

        async with self._nats.guard():
            with suppress(StoreFull), making_room(self._bus):
                return await self._open.change(digest_of(erasure.user), merged) or erasure
        return erasure

    async def _drop(self, done: _Erasure) -> None:
        def unless_widened(stored: _Erasure | None) -> _Erasure | None:
            return stored if stored and not {*stored.namespaces} <= {*done.namespaces} else None

        async with self._nats.guard():
            await self._open.change(digest_of(done.user), unless_widened)

    async def _publish(self, erased: Erased) -> None:
        async with self._nats.guard():
            with making_room(self._bus):
                await publish_erased(self._bus, erased)

    async def _all_crons(self) -> list[Cron]:
        async with self._nats.guard():
            return list(await self._crons.all())

    async def _remove_crons(self, user: str, removed: Counter[Kind]) -> None:
        for cron in await self._all_crons():
            if cron.user == user:
                async with self._nats.guard():
                    await self._crons.change(cron.id, lambda _: None)
                removed["crons"] += 1

    async def _remove_threads(self, batch: list[Holding], removed: Counter[Kind]) -> None:
        crons = await self._all_crons()
        # An edge that tries to deliver one may drop it as soon as its thread is gone.
        pending = await self._webhooks_of(batch)
        durations = []
        for holding in batch:
            began = time.monotonic()
            if thread := await self._deleter.delete_held(holding):
                _count_thread(removed, thread)
                removed["crons"] += sum(_is_on(thread, cron) for cron in crons)
            durations.append(time.monotonic() - began)
            await asyncio.sleep(min(_REST_PER_WORK * median(durations), _LONGEST_REST))
        webhooks = await self._webhooks_of(batch)
        async with self._nats.guard(_STEP_TIMEOUT):
            await Journal.of_stream(self._bus, "webhooks").overwrite_each(webhooks)
        removed["webhooks"] += max(len(pending), len(webhooks))
        await self._publish(Erased(at=time.time(), threads=[ErasedThread(*h) for h in batch]))

    async def _webhooks_of(self, batch: list[Holding]) -> list[int]:
        ids = {holding[:2] for holding in batch}
        async with self._nats.guard(_STEP_TIMEOUT):
            pending = pending_webhooks(self._bus)
            return [seq async for seq, due in pending if (due.agent, due.thread_id) in ids]

    async def _remove_usage(self, user: str, removed: Counter[Kind]) -> None:
        async with self._nats.guard():
            subjects = await usage_journal(self._bus, user).subjects()
        for subject in subjects:
            async with self._nats.guard(_STEP_TIMEOUT):
                await Journal(self._bus, "usage", subject).clear()
            removed["usage_days"] += 1


def _is_on(thread: Thread, cron: Cron) -> bool:
    return cron.thread_id == thread.id and is_thread_of(cron, thread)


def _count_thread(removed: Counter[Kind], thread: Thread) -> None:
    removed["threads"] += 1
    removed["runs"] += sum(not run.is_import for run in thread.runs) + len(thread.scheduled)
    removed["feedback"] += sum(run.feedback is not None for run in thread.runs)
