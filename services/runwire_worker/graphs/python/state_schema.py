"""The keys and types of a graph's state."""

import copy
from typing import Any

import msgspec
from langgraph.channels import LastValue
from langgraph.types import Overwrite
from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from runwire_worker.graphs.interface import InvalidInput, PublicKeys
from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.internals import AnyPregel
from runwire_worker.graphs.langgraph.state_keys import FILES_SCHEMA, is_for_clients
from runwire_worker.graphs.langgraph.typed_values import to_type
from runwire_worker.graphs.python.edited_values import edited


class PythonSchema:
    """Implements `StateSchema`."""

    def __init__(self, graph: AnyPregel) -> None:
        self.public_keys = _public_keys(graph)
        self.is_whole = isinstance(graph.output_channels, str)
        self.whole_input_type = internals.whole_input_type(graph)
        self.keys = frozenset(graph.channels)
        keys = [] if self.is_whole else internals.input_keys(graph)
        self.input_keys = [key for key in keys if is_for_clients(key)]
        self.takes_messages = self.is_whole or "messages" in keys
        self._channels = graph.channels
        self._types = internals.state_types(graph)
        self._model = internals.state_model(graph)

    def json_schema(self, key: str) -> dict[str, Any]:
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
        return any(
            self._model or (isinstance(value, dict | list) and not self._holds_files(key))
            for key, value in values.items()
        )

    def with_types(self, values: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
        typed = {
            key: edited(state[key], copy.deepcopy(value), self._types.get(key, Any), f"state.{key}")
            if key in state and self.needs_state({key: value}) and value is not None
            else self.typed(key, value)
            for key, value in values.items()
        }
        if self._model and typed:
            _check_model(self._model, state, typed)
        return typed

    def overwrite(self, key: str, value: Any) -> Any:
        return value if isinstance(self._channels[key], LastValue) else Overwrite(value)

    def typed(self, key: str, value: Any) -> Any:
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
        try:
            self.typed(key, value)
        except InvalidInput:
            return False
        return key in self._channels

    def _holds_files(self, key: str) -> bool:
        return key == "files" and internals.has_file_data(self._types.get(key))


def _check_model(model: type[BaseModel], state: dict[str, Any], changes: dict[str, Any]) -> None:
    """LangGraph checks a Pydantic state only as a node starts, when the value is stored already."""
    try:
        model.model_validate(state | changes, by_name=True)
    except ValidationError as error:
        for problem in error.errors():
            # The run's input can still bring other keys, and completes the state of a new thread.
            place = problem["loc"]
            if (place and place[0] in changes) or (state and not place):
                where = ".".join(["state", *map(str, place)])
                raise InvalidInput(f"`{where}`: {problem['msg']}") from None
    except (LookupError, AttributeError, TypeError):
        return  # A validator counts on a key that the run's input has not brought yet.


def _public_keys(graph: AnyPregel) -> PublicKeys:
    if isinstance(graph.output_channels, str):
        return PublicKeys(None, {})
    own = tuple(filter(is_for_clients, graph.output_channels))
    subagents = internals.subagents_of(graph).items()
    return PublicKeys(own, {name: _public_keys(subagent) for name, subagent in subagents})


def shared_keys(graph: AnyPregel) -> dict[tuple[str, ...], frozenset[str]]:
    """For each subgraph that is a node, at any depth, the keys whose values reach this graph."""
    problem: dict[tuple[str, ...], frozenset[str]] = {}
    for name, subgraph in internals.subgraph_nodes(graph).items():
        keys = problem[name,] = frozenset(internals.output_keys(subgraph)).intersection(
            graph.channels
        )
        problem |= {(name, *path): inner & keys for path, inner in shared_keys(subgraph).items()}
    return problem
