"""The runs that led to a run, when a graph has started it through the LangGraph API."""

from collections.abc import Set

from msgspec.structs import replace

from runwire.core.stored import Stored

Ancestor = tuple[str, str]
"""A thread's incarnation, and the key of its run."""


class Lineage(Stored, frozen=True, kw_only=True):
    agent: str
    thread_id: str
    run_id: str
    """These three name the root: the run that a client started. Its log counts the descendants."""
    ancestors: list[Ancestor]
    """The root comes first."""
    users: tuple[str, ...] = ()
    """Those whose data the threads of the ancestors hold. Erasing one takes the child along."""
    is_inherited: bool = False
    """A person has continued a child. An ancestor that was stopped before that does not stop it."""

    def through(self, parent: Ancestor, users: Set[str]) -> "Lineage":
        """The lineage of a child. Runs that go round the same threads do not make it longer."""
        threads = [incarnation for incarnation, _ in self.ancestors]
        end = threads.index(parent[0]) + 1 if parent[0] in threads else len(threads)
        ancestors, all_users = [*self.ancestors[:end], parent], sorted({*self.users, *users})
        return replace(self, ancestors=ancestors, users=tuple(all_users), is_inherited=False)
