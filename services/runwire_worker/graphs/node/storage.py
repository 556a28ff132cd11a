"""Answers the checkpointer and the store of a graph in Node. `child/storage.mjs` asks."""

import base64
from typing import Any, NamedTuple

import msgspec
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointTuple
from langgraph.store import base as stores

from runwire_worker.graphs.json_values import to_json

_PREFIX = "js:"


class Serialized(NamedTuple):
    """A value as LangGraph's serializer gave it in JavaScript. Any but JSON is in base64."""

    kind: str
    text: str


class OpaqueSerializer:
    def dumps_typed(self, value: Any) -> tuple[str, bytes]:
        if not isinstance(value, Serialized):
            return f"{_PREFIX}plain", msgspec.json.encode(to_json(value))
        data = value.text.encode() if value.kind == "json" else base64.b64decode(value.text)
        return _PREFIX + value.kind, data

    def loads_typed(self, stored: tuple[str, bytes]) -> Any:
        if not stored[0].startswith(_PREFIX):
            raise ValueError("A Python graph began this thread. A JavaScript one cannot go on.")
        kind, data = stored[0].removeprefix(_PREFIX), stored[1]
        if kind == "plain":
            return msgspec.json.decode(data)
        return Serialized(kind, (data if kind == "json" else base64.b64encode(data)).decode())


async def use_saver(saver: BaseCheckpointSaver[str], method: str, arguments: list[Any]) -> Any:
    match method, arguments:
        case "get", [config]:
            return await saver.aget_tuple(config)
        case "list", [config, filter, before, limit]:
            listing = saver.alist(config, filter=filter, before=before, limit=limit)
            checkpoints: list[CheckpointTuple] = [saved async for saved in listing]
            return checkpoints
        case "put", [config, checkpoint, metadata, versions]:
            values = checkpoint["channel_values"]
            checkpoint["channel_values"] = {name: Serialized(*v) for name, v in values.items()}
            return await saver.aput(config, checkpoint, metadata, versions)
        case "put_writes", [config, writes, task, path]:
            dumped = [(channel, Serialized(*value)) for channel, value in writes]
            return await saver.aput_writes(config, dumped, task, path)
        case "history", [config, channels]:
            return await saver.aget_delta_channel_history(config=config, channels=channels)
    raise ValueError(f"The checkpointer has no method {method}.")


async def use_store(store: stores.BaseStore, operations: list[dict[str, Any]]) -> Any:
    ttl = (store.ttl_config or {}).get("default_ttl")
    results = await store.abatch([_operation(operation, ttl) for operation in operations])
    return to_json(list(map(_plain, results)))


def _operation(operation: dict[str, Any], ttl: float | None) -> stores.Op:
    page = {key: operation[key] for key in ("limit", "offset") if key in operation}
    if "namespacePrefix" in operation:
        prefix = tuple(operation["namespacePrefix"])
        return stores.SearchOp(
            prefix, operation.get("filter"), query=operation.get("query"), **page
        )
    if "value" in operation:
        place = tuple(operation["namespace"]), operation["key"]
        return stores.PutOp(*place, operation["value"], operation.get("index"), ttl)
    if "key" in operation:
        return stores.GetOp(tuple(operation["namespace"]), operation["key"])
    conditions = tuple(
        stores.MatchCondition(condition["matchType"], tuple(condition["path"]))
        for condition in operation.get("matchConditions") or ()
    )
    return stores.ListNamespacesOp(conditions, operation.get("maxDepth"), **page)


def _plain(result: Any) -> Any:
    if isinstance(result, list):
        return list(map(_plain, result))
    return result.dict() if isinstance(result, stores.Item) else result
