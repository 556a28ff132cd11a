"""Finds the stored objects that no longer load as what they were.

LangGraph's serializer hides that: for a class that is gone it gives the plain data, and it builds a
Pydantic model even if its fields no longer fit.
"""

from contextlib import suppress
from typing import Any

import msgspec
from langgraph.checkpoint.serde.base import SerializerProtocol
from pydantic import BaseModel, ValidationError

_LIBRARIES = ("langchain_core", "langgraph", "builtins", "datetime", "numpy")


class LoadChecker:
    """A serializer that loads as another does, and notes the problems."""

    def __init__(self, serializer: SerializerProtocol) -> None:
        self.problems: dict[str, str] = {}
        """By the name of the class."""
        self._serializer = serializer
        self._decode = msgspec.msgpack.Decoder(ext_hook=self._check).decode

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return self._serializer.dumps_typed(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        if data[0] == "msgpack":
            with suppress(msgspec.DecodeError, TypeError):  # The serializer judges those bytes.
                self._decode(data[1])
        return self._serializer.loads_typed(data)

    def _check(self, code: int, data: memoryview) -> None:
        match self._decode(data):
            case [str(module), str(name), _, *_] if not _is_library(module):
                packed = msgspec.msgpack.encode(msgspec.msgpack.Ext(code, bytes(data)))
                if problem := _problem_with(
                    self._serializer.loads_typed(("msgpack", packed)), name
                ):
                    self.problems[f"{module}.{name}"] = problem


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _problem_with(value: object, class_name: str) -> str | None:
    if type(value).__module__ == "builtins" and type(value).__name__ != class_name:
        return "it is gone, or does not take the stored data"
    return misfit(type(value), vars(value)) if isinstance(value, BaseModel) else None


def misfit(model: type[Any], fields: dict[str, Any], *, may_lack: bool = False) -> str | None:
    """Why some fields do not fit a Pydantic model. No value is quoted, since it is a user's."""
    try:
        model.model_validate(fields, by_name=True)
    except ValidationError as error:
        for problem in error.errors():
            if not (may_lack and problem["type"] == "missing" and len(problem["loc"]) == 1):
                return f"`{'.'.join(map(str, problem['loc']))}` does not fit ({problem['type']})"
    return None
