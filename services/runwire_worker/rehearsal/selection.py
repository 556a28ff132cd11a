"""Chooses the threads that a rehearsal opens. They are noted on disk, so memory stays flat."""

import sqlite3
from collections.abc import Callable, Collection, Iterator

from runwire.storage.bus import Bus
from runwire.storage.threads.scanning import scan_logs
from runwire.storage.threads.summary import DELETED, summary_of


class Selection:
    """Each thread that waits, has failed or is unfinished, and the newest of the others."""

    def __init__(self, agents: Collection[str], sample: int) -> None:
        """`sample` is how many of the others it takes, for each agent."""
        self._agents, self._sample = agents, sample
        self._database = sqlite3.connect("")  # With no name, SQLite keeps it in a temporary file.
        self._database.execute(
            "CREATE TABLE threads (agent, id, status, seq, PRIMARY KEY (agent, id)) WITHOUT ROWID"
        )

    async def scan(self, bus: Bus, advance: Callable[[int], None]) -> None:
        async for agent, thread_id, stored in scan_logs(bus, advance):
            if agent in self._agents and not stored.unfinished:
                row = agent, thread_id, summary_of(stored).status, stored.seq
                self._database.execute("REPLACE INTO threads VALUES (?, ?, ?, ?)", row)
        self._database.execute("DELETE FROM threads WHERE status = ?", (DELETED,))
        for agent in self._agents:
            settled = "FROM threads WHERE agent = ?1 AND status = 'success'"
            newest = f"SELECT id {settled} ORDER BY seq DESC LIMIT ?2"
            self._database.execute(
                f"DELETE {settled} AND id NOT IN ({newest})", (agent, self._sample)
            )

    def __len__(self) -> int:
        return int(self._database.execute("SELECT count(*) FROM threads").fetchone()[0])

    def __iter__(self) -> Iterator[tuple[str, str]]:
        """Each thread's agent and id, in the order of their records, which NATS reads fastest."""
        return self._database.execute("SELECT agent, id FROM threads ORDER BY seq")

    def close(self) -> None:
        self._database.close()
