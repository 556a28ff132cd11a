"""What was erased, so that a restore or an import does not bring it back by accident.

Each question names the time that the data is from. Only a later erasure counts. A user, a thread or
a namespace that the command names is wanted, also if it was erased.
"""

from collections.abc import Collection, Iterable, Sequence

from runwire.archive.selection import Selection, prefixes_of
from runwire.storage.bus import Bus
from runwire.storage.catalog.crons import Cron
from runwire.storage.outbox.erased import Erased, all_erased, digest_of

ERASED = "left out, since it was erased"


class PastErasures:
    def __init__(self, wanted: Selection) -> None:
        self._wanted = wanted
        self._users: dict[str, float] = {}
        self._namespaces: dict[str, float] = {}
        """These two have the time of the last erasure, by digest."""
        self._threads: dict[tuple[str, float], float] = {}
        """Likewise, by the id of the thread and the time of its creation."""

    async def read(self, bus: Bus, after: float = 0) -> None:
        async for erased in all_erased(bus):
            if erased.at > after:
                self.add(erased)

    def add(self, erased: Erased) -> None:
        self._threads |= {(one.thread_id, one.created): erased.at for one in erased.threads}
        if erased.user:
            self._users[erased.user] = erased.at
            if erased.user not in map(digest_of, self._wanted.users):
                self._namespaces |= dict.fromkeys(erased.namespaces, erased.at)

    def has_thread(
        self, thread_id: str, created: float, users: Collection[str], as_of: float
    ) -> bool:
        """`users` are all whose data the thread holds."""
        if thread_id in self._wanted.threads:
            return False
        if erased := self._erased_among(users, as_of):
            return not erased <= set(self._wanted.users)
        return self._threads.get((thread_id, created), 0) > as_of

    def has_cron(self, cron: Cron, as_of: float) -> bool:
        users = [] if cron.user is None else [cron.user]
        return self.has_thread(cron.thread_id or "", cron.thread_created or 0, users, as_of)

    def has_item(self, namespace: Sequence[str], as_of: float) -> bool:
        """To name `memories` does not ask for an erased `memories.ann`."""
        for prefix in reversed(prefixes_of(namespace)):
            if prefix in self._wanted.namespaces:
                return False
            if self._namespaces.get(digest_of(prefix), 0) > as_of:
                return True
        return False

    def _erased_among(self, users: Iterable[str], as_of: float) -> set[str]:
        return {user for user in users if self._users.get(digest_of(user), 0) > as_of}
