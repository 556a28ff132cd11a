"""What Runwire knows of a graph in Node, from the description that Node gives."""

import copy
import hashlib
import logging
from collections.abc import Collection
from datetime import UTC, datetime
from functools import cache
from typing import Any

from langgraph.store.base import BaseStore
from langgraph.types import Overwrite

from runwire.core.config import USER_ID
from runwire.errors import quote
from runwire.rpc.worker_queries import Describe
from runwire_worker.graphs.interface import GraphShape, Permissions, PublicKeys
from runwire_worker.graphs.json_values import dump_json
from runwire_worker.graphs.langgraph.callbacks import Callbacks
from runwire_worker.graphs.langgraph.description import About
from runwire_worker.graphs.langgraph.frontend import MIDDLEWARE_NAME
from runwire_worker.graphs.langgraph.language import Breakpoints, NodePath, StateSchema
from runwire_worker.graphs.langgraph.own_checkpointer import Saver
from runwire_worker.graphs.langgraph.run_config import OWN_KEYS
from runwire_worker.graphs.langgraph.state_keys import FILES_SCHEMA, is_for_clients
from runwire_worker.graphs.node.engine import GraphHandle, NodeEngine
from runwire_worker.graphs.node.replay import MODEL_NODE
from runwire_worker.graphs.node.storage import OpaqueSerializer
from runwire_worker.graphs.node.values import Edit, from_checkpoint
from runwire_worker.persistence.checkpoint_log import CheckpointLog
from runwire_worker.persistence.saver import JetStreamSaver

log = logging.getLogger("runwire.worker")

Json = dict[str, Any]


class NodeSchema:
    """Implements `StateSchema`. Values stay JSON, and the graph checks them in Node."""

    whole_input_type: Any = Any

    def __init__(self, about: Json) -> None:
        self.is_whole = isinstance(about["output"], str)
        own = None if self.is_whole else tuple(filter(_is_public, about["output"]))
        self.public_keys = PublicKeys(own, {})
        self.input_keys = list(filter(_is_public, about["input"]))
        self.takes_messages = self.is_whole or "messages" in about["input"]
        self.keys = frozenset(about["channels"])
        self._about = about

    def json_schema(self, key: str) -> Json:
        if self._holds_files(key):
            return FILES_SCHEMA
        declared = self._about["schemas"]["state_schema"] or {}
        schema: Json = declared.get("properties", {}).get(key, {})
        return {} if "$ref" in dump_json(schema) else schema

    def needs_state(self, values: Json) -> bool:
        return False

    def with_types(self, values: Json, state: Json) -> Json:
        return {
            key: Edit(key, value)
            if isinstance(value, dict | list) and not self._holds_files(key)
            else self.typed(key, value)
            for key, value in values.items()
        }

    def overwrite(self, key: str, value: Any) -> Any:
        return Overwrite(value) if key in self._about["reduced"] else value

    def typed(self, key: str, value: Any) -> Any:
        if not self._holds_files(key):
            return copy.deepcopy(value)
        now = datetime.now(UTC).isoformat()
        required = {"mimeType": "text/plain", "created_at": now, "modified_at": now}
        return {path: required | file for path, file in value.items()}

    def takes(self, key: str, value: Any) -> bool:
        return key in self.keys

    def _holds_files(self, key: str) -> bool:
        return key == "files" and "write_file" in _tools(self._about)


class NodeGraph:
    """Implements `CompiledGraph`."""

    callbacks = Callbacks
    model_node = MODEL_NODE
    result_key = "structuredResponse"
    shares_writer = True
    context_schema: Any = None
    own_saver: Saver | None = None

    def __init__(
        self, agent: About, handle: GraphHandle, about: Json, store: BaseStore | None
    ) -> None:
        """`about` is from `child/describing.mjs`."""
        self._handle, self._about, code = handle, about, agent.code + agent.version
        self.store = store
        self.schema: StateSchema = NodeSchema(about)
        schema = self.schema
        self.breakpoints = Breakpoints(about["interrupt_before"], about["interrupt_after"])
        self.has_breakpoints = bool(self.breakpoints)
        for kind in about["replaced"]:
            _note_replaced(agent.name, kind)
        self.has_copilotkit_middleware = False
        self.returns_state = "messages" not in about["channels"]
        self.merges_messages_by_id = about["merges_by_id"]
        self.tools, self.metadata = _tools(about), about["metadata"]
        is_agent = MODEL_NODE in about["nodes"]
        self.shape = GraphShape(
            keys=schema.public_keys,
            tool_nodes=frozenset({"tools", *about["tools"]}),
            has_model_node=is_agent,
            is_agent=is_agent,
            subgraphs=_shared_keys(about),
            takes_messages=schema.takes_messages,
            takes_frontend_tools=f"{MIDDLEWARE_NAME}.before_model" in about["nodes"]
            or not {"tools", "copilotkit", "ag-ui"}.isdisjoint(about["channels"]),
            input_keys=frozenset(() if is_agent else schema.public_keys.among(schema.input_keys)),
            # The gates are hidden in a closure, so the graph is asked before each answer is sent.
            gates={},
            gates_vary=True,
            fingerprint=hashlib.sha256((code + dump_json(_structure(about))).encode()).hexdigest()[
                :12
            ],
        )

    def sync_tools(self) -> list[str]:
        return []

    def replaced(self) -> list[str]:
        return list(self._about["replaced"])

    def new_saver(self, checkpoints: CheckpointLog) -> JetStreamSaver:
        return JetStreamSaver(checkpoints, OpaqueSerializer())

    def refuse_early(self, permissions: Permissions) -> set[tuple[str, str | None]]:
        """An agent's middleware is hidden in a closure, so nothing can come before it."""
        return set()

    def new_engine(
        self, saver: Saver, breakpoints: Breakpoints, store: BaseStore | None
    ) -> NodeEngine:
        schema = self._about["schemas"]["context_schema"] or {}
        unknown = {*OWN_KEYS, USER_ID}.difference(schema.get("properties", ()))
        refused = unknown if schema.get("additionalProperties") is False else set()
        return NodeEngine(self._handle, saver, store, breakpoints, refused)

    async def describe(self, agent: str, query: Describe) -> Any:
        if query.what == "schemas":
            return {"graph_id": agent, **self._about["schemas"]}
        if query.what == "graph":
            request = self._handle.request("drawing", xray=query.xray)
        else:
            only = {"ns": query.namespace} if query.namespace else {}
            request = self._handle.request("subgraphs", recurse=query.recurse, **only)
        return await self._handle.node.call(request)

    def nodes_at(self, path: NodePath) -> Collection[str] | None:
        return list(outline["nodes"]) if (outline := self._outline_at(path)) else None

    def channels_at(self, path: NodePath) -> Collection[str]:
        return list(outline["channels"]) if (outline := self._outline_at(path)) else []

    def _outline_at(self, path: NodePath) -> Any:
        outline = self._about
        for node in path:
            if (outline := outline["subgraphs"].get(node)) is None:
                return None
        return outline

    def code_of(self, path: NodePath) -> str | None:
        return {tuple(at): digest for at, digest in self._about["asking_code"]}.get(path)

    def gated_tools(self) -> None:
        """They are hidden in a closure."""

    def output_of(self, state: Any) -> Any:
        """LangGraph's server for JavaScript gives the whole state."""
        return state

    def saved_values(self, streamed: Any) -> None:
        """The stream has only the keys that the graph returns."""

    def read_write(self, saved: Any) -> Any:
        return from_checkpoint(saved.text) if saved.kind == "json" else saved.text


@cache
def _note_replaced(agent: str, kind: str) -> None:
    level = logging.INFO if "Memory" in kind else logging.WARNING
    log.log(level, "%s: its %s is replaced by JetStream", quote(agent), kind)


def _structure(about: Json) -> Json:
    """What the fingerprint covers. It is stored, so its form must stay as it is."""
    renamed = {"suggestions" if key == "metadata" else key: value for key, value in about.items()}
    del renamed["asking_code"]
    return renamed | {"suggestions": about["metadata"].get("suggestions")}


def _is_public(key: str) -> bool:
    return is_for_clients(key) and key != "jumpTo"


def _tools(about: Json) -> list[str]:
    return sorted(name for names in about["tools"].values() for name in names if name)


def _shared_keys(about: Json) -> dict[tuple[str, ...], frozenset[str]]:
    shared: dict[tuple[str, ...], frozenset[str]] = {}
    for name, inner in about["subgraphs"].items():
        keys = shared[name,] = frozenset(inner["output"]).intersection(about["channels"])
        shared |= {(name, *path): some & keys for path, some in _shared_keys(inner).items()}
    return shared
