"""`runwire scope-store`: moves items to where a project's `@auth.on.store` now has graphs look.

An item does not record who wrote it. The first rule that applies decides:

1. It is in a known user's part of the store, or the handler leaves its namespace alone: it stays.
2. The operator names its user: it becomes that user's.
3. One label of its namespace is the id of a known user: it becomes that user's.
4. Otherwise all users may have shared it. It stays, and is reported.

The known users are those who have a run in any thread. An item is copied before it is deleted, and
never overwrites another, so the command can be stopped and repeated.
"""

import logging
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass

from langgraph.store.base import BaseStore, GetOp, Item, SearchOp

from runwire.core.formats import decode_record
from runwire.core.records import Accepted, Identity
from runwire.errors import SetupError, quote
from runwire.nats.journal import Assembler, Journal, format_of
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire_worker.graphs.langgraph.served_graph import ServedGraph
from runwire_worker.loading.loader import load
from runwire_worker.loading.targets import Project
from runwire_worker.persistence.store.scoping import Namespace, StoreScopes
from runwire_worker.persistence.store.store import JetStreamStore

log = logging.getLogger("runwire.worker")

_FIRST_SCOPED_FORMAT = 3
_PAGE = 1000


@dataclass(frozen=True)
class Choice:
    """What the operator has asked for."""

    namespace: Namespace = ()
    """Only the items under this prefix."""
    user: str | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class Outcome:
    namespace: Namespace
    text: str
    is_left: bool = False
    """Graphs do not see some of its items."""


async def warn_of_old_items(agents: Sequence[ServedGraph], store: JetStreamStore) -> None:
    scoped = [agent.name for agent in agents if agent.scopes]
    if scoped and await store.has_items_before(_FIRST_SCOPED_FORMAT):
        log.warning(
            "The store has items from before `@auth.on.store` applied inside graphs, and %s may"
            " not find them. Run `runwire scope-store` with this project",
            quote(scoped[0]),
        )


async def scope_store(
    project: Project, settings: BusSettings, choice: Choice
) -> AsyncIterator[Outcome]:
    async with AsyncExitStack() as resources:
        bus = Bus(settings, "worker")
        ours = JetStreamStore(bus)
        resources.push_async_callback(ours.close)
        agents = await load(project, resources, ours)
        # All stores in NATS have the same items.
        stores = {
            id(ours if isinstance(agent.store, JetStreamStore) else agent.store): (
                agent.store,
                agent.scopes,
            )
            for agent in agents
            if agent.store and agent.scopes
        }
        if not stores:
            raise SetupError("The project has no `@auth.on.store` handler, so no item has to move.")
        resources.push_async_callback(bus.close)
        await bus.open()
        users = await _known_users(bus)
        for store, scopes in stores.values():
            async for outcome in _Migration(store, scopes, users, choice).run():
                yield outcome


async def _known_users(bus: Bus) -> dict[str, Identity]:
    """Each user of a project's `auth`, as their newest run has them."""
    logs, users, seq, has_more = Journal.of_stream(bus, "threads"), {}, 0, True
    assemblers = defaultdict[str, Assembler](Assembler)
    while has_more:
        page, has_more = await logs.page(seq)
        for stored in page:
            seq = stored.seq
            if entry := assemblers[stored.subject].feed(stored):
                del assemblers[stored.subject]
                record = decode_record(entry.data, format_of(entry))
                if isinstance(record, Accepted) and record.by_project and record.identity:
                    users[record.identity.sub] = record.identity
    return users


class _Migration:
    def __init__(
        self, store: BaseStore, scopes: StoreScopes, users: dict[str, Identity], choice: Choice
    ) -> None:
        self._store, self._scopes, self._choice = store, scopes, choice
        self._users = ({choice.user: Identity(sub=choice.user)} if choice.user else {}) | users
        self._roots: set[Namespace] = set()
        """Where each user's part of the store begins."""

    async def run(self) -> AsyncIterator[Outcome]:
        for user in self._users.values():
            self._roots.add(await self._scopes.namespace_for(user, SearchOp(())))
        by_namespace = defaultdict[Namespace, list[Item]](list)
        prefix, count = self._choice.namespace, 0
        while page := await self._store.asearch(
            prefix, limit=_PAGE, offset=count, refresh_ttl=False
        ):
            count += len(page)
            for item in page:
                by_namespace[tuple(item.namespace)].append(item)
        for namespace, items in sorted(by_namespace.items()):
            yield await self._settle(namespace, items)

    async def _settle(self, namespace: Namespace, items: list[Item]) -> Outcome:
        count, user = f"{len(items)} item{'s' * (len(items) > 1)}", self._user_of(namespace)
        # For a namespace with no user, any user shows whether the handler would change it.
        asked = user or next(iter(self._users.values()), None)
        is_placed = any(
            namespace[:length] in self._roots for length in range(1, len(namespace) + 1)
        )
        target = namespace if is_placed else None
        if asked and not is_placed:
            target = await self._scopes.namespace_for(asked, GetOp(namespace, items[0].key))
        if target == namespace:
            for item in [] if self._choice.dry_run else items:
                await self._mark_settled(item)
            return Outcome(namespace, f"{count} in place")
        if user is None or target is None:
            advice = (
                "Give it to one with --namespace and --user, or let the handler leave it alone."
            )
            return Outcome(namespace, f"{count} of no known user. {advice}", is_left=True)
        moved = [await self._move(item, target) for item in items]
        done = "would move" if self._choice.dry_run else "moved"
        text = f"{count} {done} to {quote('.'.join(target))}"
        if kept := [
            item.key for item, has_moved in zip(items, moved, strict=True) if not has_moved
        ]:
            text += (
                f", but for {len(kept)} whose key has another value there, such as {quote(kept[0])}"
            )
        return Outcome(namespace, text, is_left=bool(kept))

    def _user_of(self, namespace: Namespace) -> Identity | None:
        named = {self._choice.user} if self._choice.user else self._users.keys() & namespace
        return self._users[min(named)] if len(named) == 1 else None

    async def _move(self, item: Item, target: Namespace) -> bool:
        """Return False if the target has another value under the item's key."""
        store = self._store
        there = await store.aget(target, item.key, refresh_ttl=False)
        if self._choice.dry_run:
            return there is None or there.value == item.value
        if there is None:
            if isinstance(store, JetStreamStore):
                await store.copy_item(item, target)
            else:
                await store.aput(target, item.key, item.value)
            there = await store.aget(target, item.key, refresh_ttl=False)
        if there is None or there.value != item.value:
            return False
        await store.adelete(item.namespace, item.key)
        return True

    async def _mark_settled(self, item: Item) -> None:
        """Workers warn as long as any item has an old format."""
        if isinstance(self._store, JetStreamStore):
            await self._store.copy_item(item, item.namespace)
