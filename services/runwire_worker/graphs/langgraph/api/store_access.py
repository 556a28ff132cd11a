"""Carries out a client's operation on LangGraph's store."""

from datetime import datetime
from typing import Any

from langgraph.store.base import BaseStore, PutOp

from runwire.errors import Refusal
from runwire.nats.connection import StoreFull
from runwire.rpc.worker_queries import UseStore
from runwire_worker.persistence.store.store import JetStreamStore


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
