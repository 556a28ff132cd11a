"""The keys and types of a graph's state."""

import copy
from typing import Any, get_args

import msgspec
from deepagents.backends.protocol import FileData
from langgraph.channels import LastValue
from langgraph.types import Overwrite
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from runwire_worker.graphs.interface import InvalidInput, PublicKeys
from runwire_worker.graphs.python import internals
from runwire_worker.graphs.python.copilotkit import INPUT_KEYS
from runwire_worker.graphs.python.edited_values import edited
from runwire_worker.graphs.python.internals import AnyPregel
from runwire_worker.graphs.python.typed_values import to_type

# Deep Agents save a file that has no text content, and then fail every run that reads it.
FILES_SCHEMA = {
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
        self.is_whole = isinstance(graph.output_channels, str)
        """The graph takes and returns one value, as an entrypoint does, and has no keys."""
        keys = [] if self.is_whole else internals.input_keys(graph)
        self.input_keys = [key for key in keys if is_for_clients(key)]
        self.takes_messages = self.is_whole or "messages" in keys
        self._channels = graph.channels
        self._types = internals.state_types(graph)
        self._model = internals.state_model(graph)

    def settable_outputs(self) -> list[str]:
        """The keys that the graph keeps out of its input. A client can edit all that it sees."""
        meant = ("todos", "structured_response", "structuredResponse", *self.input_keys)
        return [key for key in self.public_keys.own or () if key not in meant]

    def json_schema(self, key: str) -> dict[str, Any]:
        """The schema that an edge checks a client's value against."""
        if self._holds_files(key):
            return FILES_SCHEMA
        kind = self._types.get(key, Any)
        try:
            return msgspec.json.schema(kind)
        except (TypeError, NameError):
            try:
                return TypeAdapter(kind).json_schema(by_alias=False)
            except PydanticUserError:
                return {}

    def needs_state(self, values: dict[str, Any]) -> bool:
        """Whether `with_types` needs the graph's state for these values. Reading it is costly."""
        return any(
            self._model or (isinstance(value, dict | list) and not self._holds_files(key))
            for key, value in values.items()
        )

    def with_types(self, values: dict[str, Any], held: dict[str, Any]) -> dict[str, Any]:
        """JSON values as edits of the state `held`, in their types. Raises `InvalidInput`."""
        typed = {
            key: edited(held[key], copy.deepcopy(value), self._types.get(key, Any), f"state.{key}")
            if key in held and self.needs_state({key: value}) and value is not None
            else self.typed(key, value)
            for key, value in values.items()
        }
        if self._model and typed:
            _check_model(self._model, held, typed)
        return typed

    def to_update(self, typed: dict[str, Any]) -> dict[str, Any]:
        """Build the update that sets keys to these values, whatever their reducers do."""
        return {key: self.overwrite(key, value) for key, value in typed.items()}

    def overwrite(self, key: str, value: Any) -> Any:
        return value if isinstance(self._channels[key], LastValue) else Overwrite(value)

    def typed(self, key: str, value: Any) -> Any:
        """A copy of a JSON value in the type of its key. Raises `InvalidInput`."""
        if self._holds_files(key):
            # Added last, as a patch would add it. States compare faster if key order agrees.
            return {
                path: file | {"encoding": file.get("encoding", "utf-8")}
                for path, file in value.items()
            }
        if value is None:
            return None
        return to_type(copy.deepcopy(value), self._types.get(key, Any), f"state.{key}")

    def takes(self, key: str, value: Any) -> bool:
        """Whether the state has this key, with a type that this value fits."""
        try:
            self.typed(key, value)
        except InvalidInput:
            return False
        return key in self._channels

    def _holds_files(self, key: str) -> bool:
        return key == "files" and _mentions(self._types.get(key), FileData)


def _check_model(model: type[BaseModel], held: dict[str, Any], changes: dict[str, Any]) -> None:
    """LangGraph checks a Pydantic state only as a node starts, when the value is stored already."""
    try:
        model.model_validate(held | changes, by_name=True)
    except ValidationError as error:
        for found in error.errors():
            # The run's input can still bring other keys, and completes the state of a new thread.
            place = found["loc"]
            if (place and place[0] in changes) or (held and not place):
                where = ".".join(["state", *map(str, place)])
                raise InvalidInput(f"`{where}`: {found['msg']}") from None
    except (LookupError, AttributeError, TypeError):
        return  # A validator counts on a key that the run's input has not brought yet.


def _mentions(annotation: Any, kind: type) -> bool:
    return annotation is kind or any(_mentions(inner, kind) for inner in get_args(annotation))


def is_for_clients(key: str) -> bool:
    return key not in ("messages", *INPUT_KEYS) and not key.startswith("_")


def _public_keys(graph: AnyPregel) -> PublicKeys:
    if isinstance(graph.output_channels, str):
        return PublicKeys(None, {})
    own = tuple(filter(is_for_clients, graph.output_channels))
    subagents = internals.subagents_of(graph).items()
    return PublicKeys(own, {name: _public_keys(subagent) for name, subagent in subagents})


def shared_keys(graph: AnyPregel) -> dict[tuple[str, ...], frozenset[str]]:
    """For each subgraph that is a node, at any depth, the keys whose values reach this graph."""
    found: dict[tuple[str, ...], frozenset[str]] = {}
    for name, subgraph in internals.subgraph_nodes(graph).items():
        keys = found[name,] = frozenset(internals.output_keys(subgraph)).intersection(
            graph.channels
        )
        found |= {(name, *path): inner & keys for path, inner in shared_keys(subgraph).items()}
    return found
