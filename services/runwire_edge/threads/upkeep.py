"""The work on threads that no request waits for."""

from contextlib import AbstractContextManager
from functools import partial

from runwire.storage.checkpoints.staging import sweep_staged_forever
from runwire.tasks import Tasks
from runwire_edge.threads.children import Children
from runwire_edge.threads.deadlines import close_expired
from runwire_edge.threads.deleting import Deleter
from runwire_edge.threads.expiry import Expirer
from runwire_edge.threads.forgetting import follow_forgetting
from runwire_edge.threads.purging import Purger
from runwire_edge.threads.store import ThreadStore
from runwire_edge.threads.stranded_runs import rescue_stranded_runs


class Upkeep:
    def __init__(
        self, store: ThreadStore, children: Children, deleter: Deleter, *, has_project_auth: bool
    ) -> None:
        self._expirer = Expirer(store, deleter)
        self._store, self._children, self._has_project_auth = store, children, has_project_auth

    def opened(self) -> AbstractContextManager[None]:
        """Keep the files of the index open."""
        return self._store.index.opened()

    def start(self, loops: Tasks) -> None:
        """Call this once NATS is connected."""
        store = self._store
        loops.start_loop("keep the index", store.index.follow)
        loops.start_loop("expire temporary threads", self._expirer.expire_temporary)
        loops.start_loop("apply times to live", self._expirer.apply_ttls)
        loops.start_loop("scrub the index", store.index.scrub_forever)
        loops.start_loop("purge threads", Purger(store, in_bulk=False).run)
        loops.start_loop("purge threads in bulk", Purger(store, in_bulk=True).run)
        loops.start_loop("rescue stranded runs", partial(rescue_stranded_runs, store))
        loops.start_loop("forget threads", partial(follow_forgetting, store))
        loops.start_loop("sweep checkpoints", partial(sweep_staged_forever, store.resources.bus))
        loops.start_loop("stop orphans", self._children.stop_orphans)
        closing = partial(close_expired, store, has_project_auth=self._has_project_auth)
        loops.start_loop("close expired interrupts", closing)
        if store.resources.settings.thread_ttl:
            loops.start_loop("expire threads", self._expirer.expire_idle)

    def sweep(self) -> None:
        """Check the threads that requests are watching. Call this several times a second."""
        if self._store.resources.bus.connected:
            self._store.watches.sweep(self._store.resources.settings.keepalive)
