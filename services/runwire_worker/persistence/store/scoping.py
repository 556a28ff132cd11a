"""Applies a project's `@auth.on.store` to the store that its graphs use.

1. The handler's rewrite of a namespace applies, so a graph and its user's own requests meet.
2. The graph gets results in the namespaces that it asked for, without what the handler added.
3. The handler's refusals do not apply, and nor does a global handler. Many projects close the store
   to clients, and use it in the graph. Any other exception fails the call.
"""

import asyncio
import copy
import logging
from collections.abc import Iterable
from typing import Any

from cachetools import LRUCache
from langgraph.store.base import (
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchOp,
)

from runwire.core.records import Identity
from runwire.errors import quote
from runwire.project.handlers import Handlers, context_for, is_http_exception
from runwire.project.user import user_of
from runwire.tasks import run_from_thread

log = logging.getLogger("runwire.worker")

Namespace = tuple[str, ...]


class StoreScopes:
    """Says where the project's handlers keep each user's items."""

    def __init__(self, handlers: Handlers) -> None:
        self._handlers = handlers
        self._checked: LRUCache[Namespace, None] = LRUCache(10_000)

    async def namespace_for(self, user: Identity, op: Op) -> Namespace:
        """The namespace that an operation has once the handler has seen it."""
        action, value = _described(op)
        if handler := self._handlers.of_resource("store", action):
            try:
                await handler(
                    ctx=context_for(user_of(user), user.scopes, "store", action), value=value
                )
            except Exception as error:
                if not (isinstance(error, AssertionError) or is_http_exception(error)):
                    raise
        namespace = value["namespace"] or ()
        if isinstance(namespace, str) or not all(isinstance(label, str) for label in namespace):
            raise TypeError(f"The handler of `store.{action}` must leave a tuple of strings.")
        return tuple(namespace)

    async def warn_if_left_behind(self, whole: BaseStore, namespace: Namespace) -> None:
        """Look once for items that are still where a graph would have found them with no scope."""
        if namespace and namespace not in self._checked:
            self._checked[namespace] = None
            if await whole.asearch(namespace, limit=1, refresh_ttl=False):
                log.warning(
                    "The store has items in %s, which graphs do not see, since `@auth.on.store`"
                    " gives them another namespace. Move them with `runwire scope-store`",
                    quote(".".join(namespace)),
                )


class ScopedStore(BaseStore):
    """The store as one user's graph sees it."""

    def __init__(self, whole: BaseStore, scopes: StoreScopes, user: Identity) -> None:
        self.whole = whole
        self.supports_ttl, self.ttl_config = whole.supports_ttl, whole.ttl_config
        self._scopes, self._user = scopes, user
        self._loop = asyncio.get_running_loop()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return run_from_thread(self._loop, lambda: self.abatch(ops))

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        moves = [(op, await self._scopes.namespace_for(self._user, op)) for op in ops]
        for op, scoped in moves:
            if scoped != namespace_of(op) and isinstance(op, GetOp | SearchOp):
                await self._scopes.warn_if_left_behind(self.whole, namespace_of(op))
        results = await self.whole.abatch([_moved(op, scoped) for op, scoped in moves])
        return [
            _as_asked(result, namespace_of(op), scoped)
            for result, (op, scoped) in zip(results, moves, strict=True)
        ]


def namespace_of(op: Op) -> Namespace:
    match op:
        case SearchOp():
            return tuple(op.namespace_prefix)
        case ListNamespacesOp():
            return _path(op, "prefix") or ()
    return tuple(op.namespace)


def _path(op: ListNamespacesOp, match_type: str) -> Namespace | None:
    paths = (tuple(c.path) for c in op.match_conditions or () if c.match_type == match_type)
    return next(paths, None)


def _described(op: Op) -> tuple[str, dict[str, Any]]:
    """The action and the value that the same operation has over HTTP."""
    if isinstance(op, ListNamespacesOp):
        page = {"max_depth": op.max_depth, "limit": op.limit, "offset": op.offset}
        paths = {"namespace": _path(op, "prefix") or None, "suffix": _path(op, "suffix")}
        return "list_namespaces", paths | page
    value = copy.deepcopy(op._asdict()) | {"namespace": namespace_of(op)}
    if isinstance(op, SearchOp):
        del value["namespace_prefix"]
        return "search", value
    if isinstance(op, PutOp) and op.value is None:
        return "delete", {"namespace": value["namespace"], "key": op.key}
    return "put" if isinstance(op, PutOp) else "get", value


def _moved(op: Op, scoped: Namespace) -> Op:
    if isinstance(op, SearchOp):
        return op._replace(namespace_prefix=scoped)
    if not isinstance(op, ListNamespacesOp):
        return op._replace(namespace=scoped)
    conditions = [c for c in op.match_conditions or () if c.match_type != "prefix"]
    conditions += [MatchCondition("prefix", scoped)] if scoped else []
    depth = op.max_depth and op.max_depth + len(scoped) - len(namespace_of(op))
    return op._replace(match_conditions=tuple(conditions), max_depth=depth)


def _as_asked(result: Any, asked: Namespace, scoped: Namespace) -> Any:
    """A result, in which each namespace starts as the graph asked, and not as the handler said."""
    if result is None or asked == scoped:
        return result
    if isinstance(result, list):
        return [found for item in result if (found := _as_asked(item, asked, scoped))]
    if isinstance(result, Item):
        item = copy.copy(result)
        item.namespace = _as_asked(tuple(item.namespace), asked, scoped)
        return item
    added = len(scoped) - len(asked)
    # A listing's prefix can have a wildcard, which a result must not get in place of its label.
    return result[added:] if scoped[added:] == asked else (*asked, *result[len(scoped) :])
