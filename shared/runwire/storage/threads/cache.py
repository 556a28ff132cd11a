"""The thread logs that a process keeps in memory."""

import weakref

from cachetools import LRUCache

from runwire.storage.bus import Bus
from runwire.storage.threads.log import ThreadLog

_CACHE_BYTES = 64 << 20


class ThreadCache:
    """Holds one `ThreadLog` for each thread in use, and recently used ones up to a total size."""

    def __init__(self, bus: Bus, max_bytes: int = _CACHE_BYTES) -> None:
        self._bus = bus
        self._in_use: weakref.WeakValueDictionary[tuple[str, str], ThreadLog]
        self._in_use = weakref.WeakValueDictionary()
        self._recent: LRUCache[tuple[str, str], ThreadLog]
        self._recent = LRUCache(max_bytes, lambda thread_log: thread_log.size)
        self._oversized: ThreadLog | None = None
        """The last thread that is larger than the cache. It is the slowest to read again."""

    def get(self, agent: str, thread_id: str) -> ThreadLog:
        key = (agent, thread_id)
        thread_log = self._in_use.get(key) or ThreadLog(self._bus, agent, thread_id, self._remember)
        self._in_use[key] = thread_log
        self._remember(thread_log)
        return thread_log

    def _remember(self, thread_log: ThreadLog) -> None:
        """`LRUCache` measures a value only on insertion, so insert it again when it grows."""
        key = (thread_log.thread.agent, thread_log.thread.id)
        self._recent.pop(key, None)
        if thread_log.size <= self._recent.maxsize:
            self._recent[key] = thread_log
            self._oversized = None if self._oversized is thread_log else self._oversized
        else:
            self._oversized = thread_log
