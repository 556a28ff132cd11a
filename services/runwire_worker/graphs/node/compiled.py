"""What Runwire knows of a graph in Node, from the description that Node gives."""

import copy
import hashlib
from datetime import UTC, datetime
from typing import Any, cast

from langgraph.runtime import RunControl
from langgraph.types import Overwrite

from runwire_worker.graphs.interface import GraphShape, Permissions, PublicKeys
from runwire_worker.graphs.json_values import dump_json
from runwire_worker.graphs.node.remote import RemoteControl, RemotePregel
from runwire_worker.graphs.node.replay import MODEL_NODE
from runwire_worker.graphs.node.storage import OpaqueSerializer
from runwire_worker.graphs.node.values import Edit, from_checkpoint
from runwire_worker.graphs.python.compiled import Compiled
from runwire_worker.graphs.python.frontend import MIDDLEWARE_NAME
from runwire_worker.graphs.python.gatekeeper import Gatekeeper
from runwire_worker.graphs.python.internals import AnyPregel
from runwire_worker.graphs.python.state_schema import FILES_SCHEMA, StateSchema, is_for_clients
from runwire_worker.persistence.checkpoint_log import CheckpointLog
from runwire_worker.persistence.saver import JetStreamSaver
from runwire_worker.persistence.store.store import JetStreamStore

Json = dict[str, Any]


class NodeSchema(StateSchema):
    """Values stay JSON, and the graph's own schema checks them in Node."""

    def __init__(self, about: Json) -> None:
        self.is_whole = isinstance(about["output"], str)
        own = None if self.is_whole else tuple(filter(_is_public, about["output"]))
        self.public_keys = PublicKeys(own, {})
        self.input_keys = list(filter(_is_public, about["input"]))
        self.takes_messages = self.is_whole or "messages" in about["input"]
        self._about = about

    def json_schema(self, key: str) -> Json:
        if self._holds_files(key):
            return FILES_SCHEMA
        declared = self._about["schemas"]["state_schema"] or {}
        schema: Json = declared.get("properties", {}).get(key, {})
        return {} if "$ref" in dump_json(schema) else schema

    def needs_state(self, values: Json) -> bool:
        return False

    def with_types(self, values: Json, held: Json) -> Json:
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
        return key in self._about["channels"]

    def _holds_files(self, key: str) -> bool:
        return key == "files" and "write_file" in _tools(self._about)


class NodeCompiled(Compiled):
    model_node = MODEL_NODE
    result_key = "structuredResponse"

    def __init__(
        self, remote: RemotePregel, about: Json, store: JetStreamStore | None, code: str
    ) -> None:
        self.remote, self.about = remote, about
        self.graph = cast(AnyPregel, remote)
        self.own_saver, self.store, self.configurable = None, store, {}
        self.schema = schema = NodeSchema(about)
        self.has_breakpoints = bool(about["interrupt_before"] or about["interrupt_after"])
        self.has_copilotkit_middleware = False
        self.returns_state = "messages" not in about["channels"]
        self.merges_messages_by_id = about["merges_by_id"]
        self.tools, self.suggestions = _tools(about), about["suggestions"]
        is_agent = MODEL_NODE in about["nodes"]
        self.shape = GraphShape(
            keys=schema.public_keys,
            tool_nodes=frozenset({"tools", *about["tools"]}),
            has_model_node=is_agent,
            subgraphs=_shared_keys(about),
            takes_messages=schema.takes_messages,
            takes_frontend_tools=f"{MIDDLEWARE_NAME}.before_model" in about["nodes"]
            or not {"tools", "copilotkit", "ag-ui"}.isdisjoint(about["channels"]),
            input_keys=frozenset(() if is_agent else schema.public_keys.among(schema.input_keys)),
            # The gates are hidden in a closure, so the graph is asked before each answer is sent.
            gates={},
            gates_vary=True,
            fingerprint=hashlib.sha256((code + dump_json(about)).encode()).hexdigest()[:12],
        )

    def sync_tools(self) -> list[str]:
        return []

    def replaced(self) -> list[str]:
        return list(self.about["replaced"])

    def new_saver(self, checkpoints: CheckpointLog) -> JetStreamSaver:
        return JetStreamSaver(checkpoints, OpaqueSerializer())

    def new_gatekeeper(self, permissions: Permissions) -> Gatekeeper:
        return Gatekeeper(permissions.calls)

    def new_control(self) -> RunControl:
        return RemoteControl()

    def output_of(self, state: Any) -> Any:
        """LangGraph's server for JavaScript gives the whole state."""
        return state

    def read_write(self, saved: Any) -> Any:
        return from_checkpoint(saved.text)


def _is_public(key: str) -> bool:
    return is_for_clients(key) and key != "jumpTo"


def _tools(about: Json) -> list[str]:
    return sorted(name for names in about["tools"].values() for name in names if name)


def _shared_keys(about: Json) -> dict[tuple[str, ...], frozenset[str]]:
    found: dict[tuple[str, ...], frozenset[str]] = {}
    for name, inner in about["subgraphs"].items():
        keys = found[name,] = frozenset(inner["output"]).intersection(about["channels"])
        found |= {(name, *path): some & keys for path, some in _shared_keys(inner).items()}
    return found
