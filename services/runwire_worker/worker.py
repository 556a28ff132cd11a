"""A worker takes deliveries, and decides for each what its thread needs."""

import asyncio
import logging
import secrets
import time
from collections.abc import Sequence

from cachetools import LRUCache

from runwire.bus.agents import Agents
from runwire.bus.erasing import erase, erase_late_writes
from runwire.bus.fence import Fenced
from runwire.bus.jetstream import Bus
from runwire.bus.lease import LeaseKeeper, owner_holds
from runwire.bus.pulling import Puller
from runwire.bus.queue import Delivery, work_queue
from runwire.bus.seize import close_ended, force_end, unchanged
from runwire.bus.summary import DELETED, summary_of
from runwire.bus.threads import ThreadLog, Threads
from runwire.protocol.ending import CLOSING_GRACE, reason_to_end
from runwire.protocol.errors import quote
from runwire.protocol.events import RunError, Terminal
from runwire.protocol.records import Claimed
from runwire.protocol.thread import Run, Thread
from runwire.settings import WorkerSettings
from runwire.tasks import Tasks
from runwire.telemetry import logs, metrics, names, spans
from runwire_worker.agent import Agent
from runwire_worker.attempt import Attempt, Means
from runwire_worker.outlet import Ticker
from runwire_worker.persistence.log import Loaded
from runwire_worker.persistence.own import erase_deleted
from runwire_worker.persistence.store import JetStreamStore

log = logging.getLogger("runwire.worker")

_CACHE_BYTES = 128 << 20
# This holds the cache to a thousand threads.
_LEAST_BYTES = 128 << 10
_LARGEST_PULL = 32
_ADD_MIDDLEWARE = (
    "A client sent frontend tools, which the agent %s ignores. To offer them to its model, add"
    " runwire_worker.middleware.FrontendMiddleware() to its `middleware`."
)


class Worker:
    def __init__(self, bus: Bus, agents: Sequence[Agent], settings: WorkerSettings) -> None:
        self.id = secrets.token_hex(6)
        self._bus = bus
        self._agents = {agent.name: agent for agent in agents}
        self._settings = settings
        self._threads = Threads(bus)
        self._store = JetStreamStore(bus)
        self._ticker = Ticker(settings.tick)
        self._leases = LeaseKeeper(settings, self.id, list(self._agents))
        self._queues = [work_queue(bus, name, settings.lease, self._take) for name in self._agents]
        self._intake = Tasks()
        self._looks = Tasks()
        self._attempts: set[Attempt] = set()
        self._freed = asyncio.Event()
        self._stopping = False
        self._advised: set[str] = set()
        # By incarnation: the checkpoints in memory, and the epoch that last wrote them.
        self._loaded: LRUCache[str, tuple[Loaded, int]] = LRUCache(
            _CACHE_BYTES, lambda kept: min(4 * kept[0].size + _LEAST_BYTES, _CACHE_BYTES)
        )

    @property
    def ready(self) -> bool:
        return len(self._intake) > 0 and self._bus.connected and not self._stopping

    async def start(self) -> None:
        await self._announce()
        for queue in self._queues:
            await queue.open()
        await self._leases.start()
        for queue in self._queues:
            self._intake.start("pull work", self._pull(queue))
        self._bus.on_reconnect.add(self._reconnected)

    async def stop(self) -> None:
        """Take no more work, and hand over each run once its current call has finished."""
        self._stopping = True
        self._leases.agents = []
        await self._intake.cancel()
        for queue in self._queues:
            await queue.close()
        for now, patience in ((False, self._settings.drain_timeout), (True, 3.0)):
            for attempt in self._attempts:
                attempt.hand_over(now=now)
            await self._looks.wait(patience)
        await self._looks.cancel()
        self._leases.stop()

    async def _announce(self) -> None:
        for agent in self._agents.values():
            await Agents(self._bus).announce(agent.describe())

    def _reconnected(self) -> None:
        """The server may have come back without its data, or from a backup."""
        self._loaded.clear()
        self._intake.start("announce the agents", self._announce())

    async def _pull(self, queue: Puller) -> None:
        while True:
            free = self._settings.concurrency - len(self._looks)
            if free > 0:
                await queue.pull(min(free, _LARGEST_PULL))
            else:
                self._freed.clear()
                await self._freed.wait()

    async def _take(self, delivery: Delivery) -> None:
        if self._stopping or len(self._looks) >= self._settings.concurrency:
            await delivery.give_back(self._bus)
            return
        name = f"serve thread {quote(delivery.thread_id)}"
        task = self._looks.start(name, self._look(delivery))
        task.add_done_callback(lambda _: self._freed.set())

    async def _look(self, delivery: Delivery) -> None:
        """Leaving without an acknowledgement means that the delivery comes again."""
        thread_log = self._threads.get(delivery.agent, delivery.thread_id)
        thread_log.offer(delivery.stored)
        seq = delivery.stored.seq
        if summary_of(delivery.stored).status == DELETED:
            return await self._clean_up(thread_log, delivery)
        # A stale cache can only fail a claim. Every other decision needs a fresh thread.
        pending = thread_log.thread.pending
        if thread_log.behind or not pending or pending[0].claim:
            await thread_log.refresh()
        while True:
            await close_ended(thread_log)
            thread = thread_log.thread
            if not thread.pending or seq in thread.spent_leases:
                break
            run = thread.pending[0]
            if (claim := run.claim) and not run.released:
                epoch = run.epoch
                held = await self._is_held(thread_log, run, claim)
                if not unchanged(await thread_log.refresh(), run, epoch):
                    continue
                if held and claim.lease == seq:
                    return None
                if held:
                    break
            if terminal := self._reason_to_end(thread, run):
                await force_end(thread_log, run, terminal, self.id)
            elif self._stopping:
                return await delivery.give_back(self._bus)
            else:
                try:
                    if await self._claim_and_run(thread_log, run, delivery):
                        break
                except Fenced:
                    log.info("Run %s has another owner now", quote(run.id))
                    await thread_log.refresh()
                    if not thread.deleted:
                        return None
                    await erase_late_writes(self._bus, thread, run)
        await delivery.ack(self._bus)
        return None

    async def _clean_up(self, thread_log: ThreadLog, delivery: Delivery) -> None:
        with self._leases.holding(delivery, "", time.time() + self._settings.run_timeout):
            thread = await thread_log.refresh()
            for incarnation in thread.tombstone.incarnations if thread.tombstone else ():
                self._loaded.pop(incarnation, None)
            if saver := self._agents[thread.agent].own_saver:
                await erase_deleted(saver, thread)
            await erase(self._bus, thread.agent, thread.id, delivery.stored.seq)
        await delivery.ack(self._bus)

    async def _is_held(self, thread_log: ThreadLog, run: Run, claim: Claimed) -> bool:
        """A redelivery is only a suspicion: an outage of the broker redelivers healthy runs."""
        if claim.lease is not None:
            return await owner_holds(self._bus, claim.owner, run.key)
        epoch, until = run.epoch, time.monotonic() + CLOSING_GRACE
        while time.monotonic() < until and unchanged(await thread_log.refresh(), run, epoch):
            await asyncio.sleep(0.05)
        return False

    def _reason_to_end(self, thread: Thread, run: Run) -> Terminal | None:
        reason = reason_to_end(thread, run, time.time())
        if reason is None and not run.released and run.attempts >= self._settings.max_attempts:
            message = f"The run was lost with its worker {run.attempts} times, so it was given up."
            return RunError(code="too_many_attempts", message=message)
        return reason

    async def _claim_and_run(self, thread_log: ThreadLog, run: Run, delivery: Delivery) -> bool:
        thread, seen, now = thread_log.thread, run.epoch, time.time()
        end_by = run.end_by or now + self._settings.run_timeout
        lost = run.claim is not None and not run.released

        def claim(thread: Thread) -> Claimed | None:
            if not unchanged(thread, run, seen) or thread.unclosed or run.abort_at:
                return None
            return Claimed(
                run=run.id, at=now, owner=self.id, lease=delivery.stored.seq, end_by=end_by
            )

        changed = asyncio.Event()
        # Both come before the claim, so that no abort is missed and no one finds it unowned.
        with self._leases.holding(delivery, run.key, end_by):
            unfollow = await thread_log.follow(changed.set)
            try:
                epoch = await thread_log.append(claim)
                if epoch is None:
                    return False
                if thread.deleted:
                    raise Fenced(run.id)
                with logs.about(thread, run), spans.processing(self._bus.names, thread, run):
                    if lost:
                        log.warning("Taking over run %s: its worker is gone", quote(run.id))
                        metrics.takeovers.add(1, {names.AGENT: thread.agent})
                    await self._attempt(thread_log, run, epoch, changed)
                    log.info("Run %s", f"ended: {run.status}" if run.ended else "handed over")
            finally:
                await unfollow()
        return True

    async def _attempt(
        self, thread_log: ThreadLog, run: Run, epoch: int, changed: asyncio.Event
    ) -> None:
        thread = thread_log.thread
        # Taken out while in use: an attempt that fails leaves them in doubt.
        loaded, written_in = self._loaded.pop(thread.incarnation, (Loaded(), 0))
        earlier = next((r.epoch for r in reversed(thread.runs[: run.number]) if r.epoch), 0)
        current = epoch == run.first_epoch and written_in == earlier
        agent = self._agents[thread.agent]
        if run.tools and not agent.has_frontend and agent.name not in self._advised:
            self._advised.add(agent.name)
            log.warning(_ADD_MIDDLEWARE, quote(agent.name))
        means = Means(agent, self._store, self._ticker, loaded, current)
        attempt = Attempt(thread_log, run, epoch, means, changed)
        self._attempts.add(attempt)
        if self._stopping:
            attempt.hand_over(now=False)
        try:
            await attempt.run()
        finally:
            self._attempts.remove(attempt)
        if attempt.reusable:
            self._loaded[thread.incarnation] = (loaded, epoch)
