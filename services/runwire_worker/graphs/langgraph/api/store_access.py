"""Carries out a client's operation on LangGraph's store, or a part of an erasure."""

from datetime import datetime
from typing import Any, cast

from langgraph.store.base import BaseStore, InvalidNamespaceError, PutOp, SearchItem, SearchOp

from runwire.errors import Refusal
from runwire.nats.connection import StoreFull
from runwire.rpc.worker_queries import EraseItems, UseStore
from runwire_worker.persistence.store.store import JetStreamStore

_ERASED_AT_ONCE = 50


async def use_store(store: BaseStore, query: UseStore) -> Any:
    arguments: dict[str, Any] = {
        name: tuple(value)
        if name in ("namespace", "prefix", "suffix") and value is not None
        else value
        for name, value in query.arguments.items()
    }
    try:
        if query.if_updated_at:
            return await _write_if_unchanged(store, arguments, query.if_updated_at)
        match query.operation:
            case "put":
                return await store.aput(**arguments)
            case "delete":
                return await store.adelete(**arguments)
            case "get":
                return (item := await store.aget(**arguments)) and item.dict()
            case "search":
                items = await store.asearch(arguments.pop("namespace"), **arguments)
                return {"items": [item.dict() for item in items]}
        return {"namespaces": await store.alist_namespaces(**arguments)}
    except StoreFull:
        message = "The store of NATS is full, but for the room that running work needs."
        raise Refusal(503, "", f"{message} Delete threads or store items.") from None
    except (ValueError, NotImplementedError) as error:
        raise Refusal(422, "", str(error)) from error


async def erase_items(store: BaseStore, query: EraseItems) -> list[tuple[str, ...]]:
    """This sends bare operations. `asearch` refuses a label with a dot, which a scope can have."""
    offset = query.only_list_from
    search = SearchOp(query.prefix, limit=_ERASED_AT_ONCE, offset=offset or 0, refresh_ttl=False)
    try:
        [items] = cast(list[list[SearchItem]], await store.abatch([search]))
    except InvalidNamespaceError:
        return []  # This store can hold nothing there.
    if offset is None and items:
        await store.abatch([PutOp(item.namespace, item.key, None) for item in items])
    elif offset is None and isinstance(store, JetStreamStore):
        await store.delete_expired(query.prefix)
    return [(*item.namespace, item.key) for item in items]


async def _write_if_unchanged(
    store: BaseStore, arguments: dict[str, Any], updated_at: datetime
) -> None:
    """Only a put into Runwire's own store is one step with its check. With no `value`, delete."""
    item = await store.aget(arguments["namespace"], arguments["key"], refresh_ttl=False)
    if item is None:
        raise Refusal(412, "", "The item has been deleted meanwhile.")
    changed = Refusal(412, "", "The item has been changed meanwhile.")
    if item.updated_at.timestamp() != updated_at.timestamp():
        raise changed
    if "value" not in arguments:
        await store.adelete(**arguments)
    elif not isinstance(store, JetStreamStore):
        await store.aput(**arguments)
    else:
        defaults: dict[str, Any] = {"ttl": (store.ttl_config or {}).get("default_ttl")}
        if not await store.put_if_unchanged(PutOp(**defaults | arguments), item.updated_at):
            raise changed
