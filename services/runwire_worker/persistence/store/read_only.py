"""The store for code that is only rehearsed."""

from langgraph.store.base import PutOp

from runwire_worker.persistence.store.items import StoredItem
from runwire_worker.persistence.store.store import JetStreamStore


class ReadOnlyStore(JetStreamStore):
    """A factory can read it. Its writes, and the renewal and expiry of items, are left out."""

    async def _put(self, op: PutOp, times: object = None) -> None:
        pass

    async def _renew(self, item: StoredItem) -> None:
        pass

    def start_sweeping(self) -> None:
        pass
