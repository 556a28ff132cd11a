"""The store that `langgraph.config.get_store()` gives in a route of the project's application."""

import asyncio
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import msgspec
from langchain_core.runnables.config import var_child_runnable_config
from langgraph._internal._constants import CONFIG_KEY_RUNTIME
from langgraph.runtime import Runtime
from langgraph.store import base as stores

from runwire.tasks import run_from_thread
from runwire_edge.catalog.items import Items


class RouteStore(stores.BaseStore):
    supports_ttl = True

    def __init__(self, items: Items) -> None:
        self._items, self._loop = items, asyncio.get_running_loop()

    def batch(self, ops: Iterable[stores.Op]) -> list[stores.Result]:
        return run_from_thread(self._loop, lambda: self.abatch(ops))

    async def abatch(self, ops: Iterable[stores.Op]) -> list[stores.Result]:
        return [await self._carry_out(op) for op in ops]

    async def _carry_out(self, op: stores.Op) -> stores.Result:
        if isinstance(op, stores.GetOp):
            item = await self._ask("get", **op._asdict())
            return stores.Item(**_without(item, "score")) if item else None
        if isinstance(op, stores.SearchOp):
            arguments = _without(op._asdict(), "namespace_prefix")
            found = await self._ask("search", namespace=op.namespace_prefix, **arguments)
            return [stores.SearchItem(**item) for item in found["items"]]
        if isinstance(op, stores.ListNamespacesOp):
            paths = {one.match_type: one.path for one in op.match_conditions or ()}
            arguments = _without(op._asdict(), "match_conditions") | dict(paths.items())
            found = await self._ask("list_namespaces", **arguments)
            return list(map(tuple, found["namespaces"]))
        if op.value is None:
            await self._ask("delete", namespace=op.namespace, key=op.key)
        else:
            # An item with no `ttl` gets the project's default, which the worker knows.
            await self._ask("put", **(op._asdict() if op.ttl else _without(op._asdict(), "ttl")))
        return None

    async def _ask(self, operation: str, **arguments: Any) -> Any:
        answer = await self._items.use_as_project(operation, msgspec.to_builtins(arguments))
        return msgspec.json.decode(answer or b"null")


def _without(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key != name}


@contextmanager
def with_store(items: Items) -> Iterator[None]:
    runtime: Runtime[None] = Runtime(store=RouteStore(items))
    token = var_child_runnable_config.set({"configurable": {CONFIG_KEY_RUNTIME: runtime}})
    try:
        yield
    finally:
        var_child_runnable_config.reset(token)
