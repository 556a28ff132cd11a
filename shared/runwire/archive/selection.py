"""What `--user`, `--agent`, `--thread` and `--namespace` select, in an export or a restore.

With none of them, that is everything. The first three select threads and crons, which must match
each one that is given, and the agents and assistants that those use. The store is shared by all
agents and users, so beside them only `--namespace` selects any of it.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from runwire.core.thread import Thread
from runwire.storage.catalog.assistants import Assistant
from runwire.storage.catalog.crons import Cron


@dataclass
class Selection:
    users: Collection[str] = ()
    agents: Collection[str] = ()
    threads: Collection[str] = ()
    namespaces: Collection[str] = ()
    """With dots."""
    _used_agents: set[str] = field(default_factory=set)
    _used_assistants: set[str] = field(default_factory=set)
    _matched: set[tuple[str, str | None]] = field(default_factory=set)

    @property
    def is_everything(self) -> bool:
        return not (self.users or self.agents or self.threads or self.namespaces)

    @property
    def has_threads(self) -> bool:
        return self.is_everything or bool(self.users or self.agents or self.threads)

    @property
    def has_items(self) -> bool:
        return self.is_everything or bool(self.namespaces)

    def may_take(self, agent: str, thread_id: str | None) -> bool:
        """As far as can be told without the user."""
        return self.has_threads and _among(agent, self.agents) and _among(thread_id, self.threads)

    def takes_thread(self, thread: Thread) -> bool:
        assistants = {run.options.assistant_id for run in thread.runs}
        return self._takes(thread.agent, thread.id, thread.user, assistants)

    def takes_cron(self, cron: Cron) -> bool:
        return self._takes(cron.agent, cron.thread_id, cron.user, {cron.assistant_id})

    def takes_assistant(self, assistant: Assistant) -> bool:
        """Ask this after the threads and the crons."""
        if self.users or self.threads:
            if is_used := assistant.id in self._used_assistants:
                self._used_agents.add(assistant.current.agent)
            return is_used
        return self._takes(assistant.current.agent, None, None, set())

    def takes_agent(self, name: str) -> bool:
        """Ask this after whatever may use it."""
        return self.is_everything or name in self._used_agents

    def takes_item(self, namespace: Sequence[str]) -> bool:
        matching = {("--namespace", n) for n in prefixes_of(namespace) if n in self.namespaces}
        self._matched |= matching
        return self.is_everything or bool(matching)

    def unmatched(self) -> list[tuple[str, str]]:
        """Each flag and value that has selected nothing so far."""
        return [named for named in self._named() if named not in self._matched]

    def _named(self) -> list[tuple[str, str]]:
        flags = {"--user": self.users, "--agent": self.agents, "--thread": self.threads}
        flags["--namespace"] = self.namespaces
        return [(flag, value) for flag, values in flags.items() for value in values]

    def _takes(
        self, agent: str, thread_id: str | None, user: str | None, assistants: set[str | None]
    ) -> bool:
        if not (self.may_take(agent, thread_id) and _among(user, self.users)):
            return False
        self._used_agents.add(agent)
        self._used_assistants.update(filter(None, assistants))
        own = {("--user", user), ("--agent", agent), ("--thread", thread_id)}
        self._matched |= own.intersection(self._named())
        return True


def prefixes_of(namespace: Sequence[str]) -> list[str]:
    return [".".join(namespace[: length + 1]) for length in range(len(namespace))]


def _among(value: str | None, wanted: Collection[str]) -> bool:
    return not wanted or value in wanted
