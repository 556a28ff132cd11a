"""A graph process takes deliveries from the work queues, and carries out `next_step` for each."""

import asyncio
import logging
import os
import time
from collections.abc import Callable, Coroutine, Sequence
from functools import partial
from typing import Any

from runwire.agui.events import Terminal
from runwire.core.ending import store_full
from runwire.core.lifecycle import (
    AsWorker,
    Claim,
    CloseRun,
    ForceEnd,
    Leave,
    Postpone,
    Probe,
    ProbeOwner,
    RunPhase,
    next_step,
    phase_of,
)
from runwire.core.records import Claimed
from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import NewerFormat, quote
from runwire.nats.connection import StoreFull
from runwire.nats.fencing import Fenced
from runwire.nats.journal import Journal
from runwire.nats.positions import Reconnects
from runwire.nats.pulling import Puller
from runwire.prices import Prices, read_overrides
from runwire.rpc.graph_client import acting_for
from runwire.settings import WorkerSettings
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentInfo, AgentRegistry
from runwire.storage.headers import DUE_HEADER
from runwire.storage.outbox.usage import DailyUsage
from runwire.storage.runs.scheduled import start_scheduled
from runwire.storage.runs.takeover import (
    close_run_events,
    force_end,
    lift_stale_fences,
    probe_owner,
)
from runwire.storage.threads.cache import ThreadCache
from runwire.storage.threads.log import ThreadLog
from runwire.storage.threads.purge import purge_late_writes
from runwire.storage.threads.summary import DELETED, summary_of
from runwire.storage.threads.version_queue import Ticket, version_queue
from runwire.storage.threads.work_queue import Delivery, work_queue
from runwire.tasks import Tasks
from runwire.telemetry import logs, metrics, names, spans
from runwire_worker.execution.attempt.attempt import Attempt, AttemptResources
from runwire_worker.execution.attempt.prompt_recorder import PromptRecorder
from runwire_worker.execution.attempt.write_schedule import Ticker
from runwire_worker.execution.checkpoint_cache import CheckpointCache
from runwire_worker.execution.cold_start import save_snapshots
from runwire_worker.execution.fairness import Load, PeerLoads, UserShares
from runwire_worker.execution.query_server import QueryServer
from runwire_worker.execution.router import Router
from runwire_worker.execution.supervisor_link import SupervisorLink
from runwire_worker.graphs.interface import Graph
from runwire_worker.supervisor.messages import Adopt
from runwire_worker.supervisor.shared_state import OVERBOOKING

log = logging.getLogger("runwire.worker")

_LARGEST_PULL = 32
_HAND_OVER_TIMEOUT = 3.0
_LONGEST_DELAY = 3600.0
_ANNOUNCE_AGAIN = 1.0
# After this many losses, a mismatch with what NATS holds counts as an attempt.
_MOST_RESUMES = 10


class Worker:
    def __init__(
        self,
        bus: Bus,
        graphs: Sequence[Graph],
        settings: WorkerSettings,
        supervisor: SupervisorLink,
    ) -> None:
        self.id = supervisor.launch.worker_id
        self._supervisor = supervisor
        self._bus = bus
        self._graphs = {graph.name: graph for graph in graphs}
        self._settings = settings
        self._threads = ThreadCache(bus)
        self._checkpoints = CheckpointCache()
        self._prompts = PromptRecorder(bus) if settings.record_prompts else None
        self._prices, self._usage = Prices(read_overrides(settings.prices)), DailyUsage(bus)
        self._unreadable: set[str] = set()
        """The incarnations of the threads that only a later release can read."""
        self._queries = QueryServer(
            bus, graphs, self._checkpoints, show_errors=settings.show_errors
        )
        self._parents: set[Attempt] = set()
        """The attempts that have called the LangGraph API, and so may wait for other runs."""
        self._ticker = Ticker(settings.tick)
        self._shares = UserShares(settings.concurrency, settings.user_share)
        self._peers = PeerLoads(bus, self._load, self._announce_again)
        self._queues = [work_queue(bus, name, settings.lease, self._take) for name in self._graphs]
        self._versions = {graph.name: graph.version for graph in graphs}
        self._router = Router(bus, self._versions, self._open_version_queue)
        self._intake = Tasks()
        self._deliveries = Tasks()
        self._attempts: set[Attempt] = set()
        self._slot_freed = asyncio.Event()
        self._stopping = False
        self._announced: dict[str, AgentInfo] = {}

    async def start(self) -> None:
        self._bus.on_reconnect.add(self._reconnected)
        if self._settings.max_run_cost:
            await asyncio.to_thread(self._prices.load)
        if self._supervisor.launch.isolated:
            return
        await self._queries.start()
        await self._announce()
        for queue in (work_queues := self._queues.copy()):
            await queue.open()
        await self._router.start(self._intake)
        for queue in work_queues:
            self._intake.start_loop("pull work", partial(self._pull, queue))
        self._intake.start_loop("exchange loads", self._peers.exchange)

    def adopt(self, adoption: Adopt) -> None:
        self._deliveries.start(f"adopt run {quote(adoption.hold.run_id)}", self._adopt(adoption))

    async def stop(self) -> None:
        """Take no more work, and hand over each run once its current call has finished."""
        self._stopping = True

        await self._intake.cancel()
        for queue in self._queues:
            await queue.close()
        for now, timeout in ((False, self._settings.drain_timeout), (True, _HAND_OVER_TIMEOUT)):
            for attempt in self._attempts:
                attempt.hand_over(now=now)
            await self._deliveries.wait(timeout)
        await self._deliveries.cancel()
        await self._queries.stop()

    async def _announce(self) -> None:
        for graph in self._graphs.values():
            await self._announce_one(graph)

    async def _announce_one(self, graph: Graph) -> None:
        info = self._announced[graph.name] = await graph.describe()
        try:
            await AgentRegistry(self._bus).announce(info)
        except StoreFull:
            # The worker must start all the same, since it ends the runs that have filled the store.
            self._intake.start("announce an agent", self._announce_later(graph))

    async def _announce_later(self, graph: Graph) -> None:
        await asyncio.sleep(_ANNOUNCE_AGAIN)
        await self._announce_one(graph)

    def _reconnected(self) -> None:
        """Forget what is cached, since the server may have come back with other data."""
        self._checkpoints.clear()
        self._unreadable.clear()
        self._announce_again()

    def _announce_again(self) -> None:
        """NATS may have lost the agents, or a version that was rolled back has described them."""
        self._intake.start("announce the agents", self._announce())

    async def _open_version_queue(self, agent: str) -> None:
        version, lease = self._graphs[agent].version, self._settings.lease
        queue = version_queue(self._bus, agent, version, lease, self._take_ticket)
        await queue.open()
        self._queues.append(queue)
        self._intake.start_loop("pull forwarded work", partial(self._pull, queue))

    async def _pull(self, queue: Puller) -> None:
        while True:
            free = self._free_slots
            if not self._supervisor.leases_kept:
                # A run that started now could not keep its lease.
                await asyncio.sleep(0.02)
            elif free > 0:
                # JetStream fills one request before the next, so a large one would take all runs.
                await queue.pull(max(1, min(free, queue.backlog // 2, _LARGEST_PULL)))
            else:
                self._slot_freed.clear()
                await self._slot_freed.wait()

    @property
    def _free_slots(self) -> int:
        slots = self._settings.concurrency
        return min(slots + len(self._parents), OVERBOOKING * slots) - len(self._deliveries)

    def _load(self) -> Load:
        process = f"{self.id}.{os.getpid()}"
        busy, slots = len(self._deliveries), self._settings.concurrency
        return Load(process, list(self._versions), busy, slots, list(self._versions.values()))

    async def _take(self, delivery: Delivery) -> None:
        if (wait := float(delivery.stored.headers.get(DUE_HEADER, 0)) - time.time()) > 0:
            await delivery.receipt.give_back(min(wait, _LONGEST_DELAY))
            return
        if self._stopping or self._free_slots <= 0 or self._peers.should_pass_on(delivery):
            await delivery.receipt.give_back()
            return
        self._fill_slot(f"serve thread {quote(delivery.thread_id)}", self._handle(delivery))

    def _take_ticket(self, ticket: Ticket) -> bool:
        async def handle() -> None:
            if delivery := await ticket.delivery(self._bus):
                await self._handle(delivery)

        if has_room := self._free_slots > 0 and not self._stopping:
            self._fill_slot("serve a forwarded thread", handle())
        return has_room

    def _fill_slot(self, name: str, work: Coroutine[Any, Any, None]) -> None:
        self._deliveries.start(name, work).add_done_callback(self._free_slot)
        self._peers.changed.set()

    def _free_slot(self, _: object) -> None:
        self._slot_freed.set()
        self._peers.changed.set()

    async def _adopt(self, adoption: Adopt) -> None:
        hold = adoption.hold
        try:
            threads = Journal.of_stream(self._bus, "threads")
            if stored := await threads.at(hold.seq):
                await self._handle(Delivery.of(self._bus, hold.agent, stored, hold.reply), adoption)
        finally:
            self._supervisor.drop(hold.reply)

    async def _handle(self, delivery: Delivery, adoption: Adopt | None = None) -> None:
        """A delivery that is not acknowledged comes again, so an exception here loses nothing."""
        thread_log = self._threads.get(delivery.agent, delivery.thread_id)
        thread_log.offer(delivery.stored)
        leave: Leave | Postpone
        if summary_of(delivery.stored).status == DELETED:
            leave = await self._purge(thread_log, delivery)
        elif DUE_HEADER in delivery.stored.headers:
            await start_scheduled(thread_log, lambda scheduled: scheduled.due <= time.time())
            leave = Leave.ACKNOWLEDGE
        else:
            leave = await self._take_steps(thread_log, delivery, adoption)
        if await delivery.is_void(self._bus):
            return
        if leave is Leave.ACKNOWLEDGE:
            await delivery.receipt.acknowledge()
        elif leave is Leave.GIVE_BACK:
            await delivery.receipt.give_back()
        elif isinstance(leave, Postpone):
            await delivery.receipt.give_back(max(0, min(leave.until - time.time(), _LONGEST_DELAY)))
        elif leave is Leave.DEFER and thread_log.thread.pending:
            delay = self._shares.defer(thread_log.thread.pending[0].user, time.monotonic())
            await delivery.receipt.give_back(delay)

    async def _take_steps(
        self, thread_log: ThreadLog, delivery: Delivery, adoption: Adopt | None
    ) -> Leave | Postpone:
        # A stale cache can only make a claim fail. Every other step needs a fresh thread.
        pending = thread_log.thread.pending
        if adoption or thread_log.behind or not pending or pending[0].claim:
            await thread_log.refresh()
        probe = self._probe_from(adoption, thread_log.thread) if adoption else None
        while True:
            is_lent = self._shares.total >= self._settings.concurrency
            me = AsWorker(
                delivery.stored.seq,
                self._settings.max_attempts,
                self._stopping,
                probe,
                self._shares,
                is_lent,
            )
            seq, step, probe = thread_log.seq, next_step(thread_log.thread, time.time(), me), None
            if (isinstance(step, Claim) or step is Leave.DEFER) and not adoption:
                version = await self._router.other_version(thread_log.thread)
                if version and await self._router.forward(thread_log, delivery, version):
                    return Leave.KEEP_DELIVERY
                if version or thread_log.seq != seq or self._stopping != me.stopping:
                    probe = me.probe
                    continue
            match step:
                case CloseRun(run):
                    await close_run_events(thread_log, run)
                case ForceEnd(run, terminal):
                    await self._force_end(thread_log, run, terminal, delivery)
                case ProbeOwner(run):
                    probe = await probe_owner(thread_log, run)
                case Claim() if thread_log.thread.incarnation in self._unreadable:
                    return Leave.KEEP_DELIVERY
                case Claim() if await delivery.is_void(self._bus):
                    return Leave.KEEP_DELIVERY
                case Claim():
                    outcome = await self._claim(thread_log, step, delivery)
                    if isinstance(outcome, Leave):
                        return outcome
                    probe = outcome
                case Leave() | Postpone():
                    return step

    def _probe_from(self, adoption: Adopt, thread: Thread) -> Probe | None:
        """The supervisor holds an adopted run, so asking it would not show that its owner died."""
        for run in thread.pending[:1]:
            if run.key == adoption.hold.run_key and run.claim and run.claim.worker_id == self.id:
                return Probe(run, run.epoch, holds_run=False, spared=adoption.spared)
        return None

    async def _purge(self, thread_log: ThreadLog, delivery: Delivery) -> Leave:
        """Remove a deleted thread from a graph's own checkpointer. Edges remove it from NATS."""
        with self._supervisor.holding(delivery, time.time() + self._settings.run_timeout):
            thread = await thread_log.refresh()
            for incarnation in thread.tombstone.incarnations if thread.tombstone else ():
                self._checkpoints.forget(incarnation)
            await self._graphs[thread.agent].purge_deleted(thread)
        return Leave.ACKNOWLEDGE

    async def _force_end(
        self, thread_log: ThreadLog, run: Run, terminal: Terminal, delivery: Delivery
    ) -> None:
        """For a large run this outlasts a lease. No other worker may resume it meanwhile."""
        with self._supervisor.holding(delivery, time.time() + self._settings.run_timeout):
            await force_end(thread_log, run, terminal, self.id)

    async def _claim(
        self, thread_log: ThreadLog, step: Claim, delivery: Delivery
    ) -> Leave | Probe | None:
        """Claim a run and run it. Unless the result is a `Leave`, the thread needs another step."""
        thread, run, epochs = thread_log.thread, step.run, list[int]()
        seen = run.epoch
        try:
            with self._shares.counting(run.user):
                await self._claim_and_run(thread_log, step, delivery, epochs.append)
        except Fenced:
            if not thread.deleted and await lift_stale_fences(thread_log, run, epochs[0]):
                log.error("Run %s does not match what NATS holds, and is resumed", quote(run.id))
                return Probe(run, epochs[0], holds_run=False, spared=run.losses < _MOST_RESUMES)
            log.info("Run %s has another owner now", quote(run.id))
            if not thread.deleted:
                return Leave.KEEP_DELIVERY
            await purge_late_writes(self._bus, thread, run)
            return None
        except StoreFull:
            if not run.starts:
                return Leave.KEEP_DELIVERY  # It waits in the queue until there is room.
            log.error("Run %s is ended: the store of NATS has no room for it", quote(run.id))
            if thread.is_open_at(run, epochs[0] if epochs else seen):
                await self._force_end(thread_log, run, store_full(), delivery)
            return None
        except NewerFormat as error:
            log.error("Run %s is left to a worker of a later release: %s", quote(run.id), error)
            self._unreadable.add(thread.incarnation)
            return Leave.KEEP_DELIVERY
        return Leave.ACKNOWLEDGE if epochs else None

    async def _claim_and_run(
        self, thread_log: ThreadLog, step: Claim, delivery: Delivery, claimed: Callable[[int], None]
    ) -> None:
        run = step.run
        thread, seen, now = thread_log.thread, run.epoch, time.time()
        end_by = run.end_by or now + self._settings.run_timeout
        owner_died = phase_of(thread, run) in (RunPhase.RUNNING, RunPhase.ENDING)

        def claim(thread: Thread) -> Claimed | None:
            if not thread.is_open_at(run, seen) or thread.unclosed or run.abort_at:
                return None
            return Claimed(
                run=run.id,
                at=now,
                worker_id=self.id,
                lease=delivery.stored.seq,
                end_by=end_by,
                version=self._graphs[thread.agent].version,
                spared=step.spared,
                records_prompts=self._settings.record_prompts,
            )

        wake = asyncio.Event()
        # Hold the lease and follow the log before claiming. Otherwise another worker could find
        # the claim with no live owner, or this one could miss an abort.
        attempts = run.counted_attempts + (not (run.released or step.spared))
        with self._supervisor.holding(
            delivery,
            end_by,
            run_key=run.key,
            run_id=run.id,
            losses=run.losses + owner_died,
            last_attempt=attempts >= self._settings.max_attempts,
        ):
            unfollow = await thread_log.follow(wake.set)
            try:
                epoch = await thread_log.append(claim)
                if epoch is None:
                    return
                claimed(epoch)
                if thread.deleted:
                    raise Fenced(run.id)
                with logs.about(thread, run), spans.processing(self._bus.subjects, thread, run):
                    if owner_died:
                        log.warning("Taking over run %s: its worker is gone", quote(run.id))
                        metrics.takeovers.add(1, {names.AGENT_NAME: thread.agent})
                    await self._attempt(thread_log, run, epoch, wake)
                    log.info("Run %s", f"ended: {run.status}" if run.ended else "handed over")
            finally:
                await unfollow()

    async def _attempt(
        self, thread_log: ThreadLog, run: Run, epoch: int, wake: asyncio.Event
    ) -> None:
        thread = thread_log.thread
        graph = self._graphs[thread.agent]

        loaded, current = self._checkpoints.take(thread, run)
        reconnects = Reconnects(self._bus)
        attempt = Attempt(
            thread_log,
            run,
            epoch,
            AttemptResources(
                graph,
                self._ticker,
                loaded,
                current,
                self._settings,
                self._prompts,
                self._prices,
                self._usage,
            ),
            wake,
        )
        self._attempts.add(attempt)
        if self._stopping:
            attempt.hand_over(now=False)

        def lend_slot() -> None:
            if attempt in self._attempts:
                self._parents.add(attempt)
                self._slot_freed.set()

        lineage = thread.lineage_after(run)
        try:
            with acting_for(run.accepted.principal, run.accepted.trace, lend_slot, lineage):
                await attempt.run()
        finally:
            self._attempts.remove(attempt)
            self._parents.discard(attempt)
        if attempt.checkpoints_reusable and not reconnects.happened:
            self._checkpoints.put(thread, loaded, epoch)
            await save_snapshots(thread_log, run, loaded)
        if await graph.describe() is not self._announced.get(graph.name):
            await self._announce_one(graph)
