"""The keys and types of a graph's state."""

import copy
from typing import Any, get_args

import msgspec
from deepagents.backends.protocol import FileData
from langgraph.channels import LastValue
from langgraph.types import Overwrite
from pydantic import PydanticUserError, TypeAdapter

from runwire_worker.graphs.interface import PublicKeys
from runwire_worker.graphs.python import internals
from runwire_worker.graphs.python.internals import AnyPregel

# Deep Agents save a file that has no text content, and then fail every run that reads it.
_FILES_SCHEMA = {
    "type": "object",
    "additionalProperties": {
        "type": "object",
        "required": ["content"],
        "properties": {"content": {"type": "string"}, "encoding": {"enum": ["utf-8", "base64"]}},
    },
}


class StateSchema:
    def __init__(self, graph: AnyPregel) -> None:
        self.public_keys = _public_keys(graph)
        self._channels = graph.channels
        self._types = internals.state_types(graph)

    def json_schema(self, key: str) -> dict[str, Any]:
        """The schema that an edge checks a client's value against."""
        if self._holds_files(key):
            return _FILES_SCHEMA
        kind = self._types.get(key, Any)
        try:
            return msgspec.json.schema(kind)
        except (TypeError, NameError):
            try:
                return TypeAdapter(kind).json_schema()
            except PydanticUserError:
                return {}

    def to_update(self, values: dict[str, Any]) -> dict[str, Any]:
        """Build the update that sets keys to these JSON values, whatever their reducers do."""
        update = {}
        for key, value in copy.deepcopy(values).items():
            if self._holds_files(key):
                # Added last, as a patch would add it. States compare faster if key order agrees.
                for file in value.values():
                    file.setdefault("encoding", "utf-8")
            update[key] = value if isinstance(self._channels[key], LastValue) else Overwrite(value)
        return update

    def _holds_files(self, key: str) -> bool:
        return key == "files" and _mentions(self._types.get(key), FileData)


def _mentions(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_mentions(inner, kind) for inner in get_args(annotation))


def _public_keys(graph: AnyPregel) -> PublicKeys:
    outputs = graph.output_channels
    public = [outputs] if isinstance(outputs, str) else outputs
    own = tuple(key for key in public if key != "messages" and not key.startswith("_"))
    subagents = internals.subagents_of(graph).items()
    return PublicKeys(own, {name: _public_keys(subagent) for name, subagent in subagents})
