"""Applies a client's edit of a value's JSON to the value itself.

JSON loses a lot: a secret is masked, a field is excluded, a subclass or a date in an untyped dict
looks like anything else. So only what the client changed is built from JSON, and each other part
stays the object that it was. A masked secret that cannot be traced to its original is refused.
"""

import copy
import dataclasses
from typing import Any, get_args, get_origin

from langchain_core.messages import BaseMessage
from pydantic import BaseModel, RootModel, ValidationError
from typing_extensions import is_typeddict

from runwire_worker.graphs.interface import InvalidInput
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.langgraph.typed_values import (
    DICTS,
    LISTS,
    choices_of,
    field_types,
    may_be,
    refusal,
    to_type,
)
from runwire_worker.graphs.python.item_matching import has_mask, is_same, originals_of

Json = dict[str, Any]


def edited(held: Any, given: Any, kind: Any, where: str) -> Any:
    """The value whose JSON is `given`, made from `held`. It is as `to_type` in all else."""
    return _edited(held, to_json(held), given, kind, where)


def _edited(held: Any, shown: Any, given: Any, kind: Any, where: str) -> Any:
    if is_same(given, shown):
        return held
    if type(held) is list and not isinstance(shown, list):
        return _new(given, kind, where)  # It has no JSON form.
    # With other keys, the client means another member of a union, or another kind of message.
    has_choice = len(set(choices_of(kind)) - {type(None)}) > 1 or isinstance(held, BaseMessage)
    try:
        # A checkpoint can give a plain container for a class. Then the declared type decides.
        if type(held) is list and isinstance(given, list) and may_be(kind, LISTS):
            return _list(held, shown, given, _arguments(kind, LISTS, 1)[0], where)
        if isinstance(given, dict) and isinstance(shown, dict):
            is_dict = may_be(kind, DICTS) or any(map(_is_typed_dict, choices_of(kind)))
            if type(held) is dict and len(held) == len(shown) and is_dict:
                return _dict(held, shown, given, kind, where)
            if given.keys() == shown.keys() or not has_choice:
                if isinstance(held, BaseModel) and not isinstance(held, RootModel):
                    return _model(held, shown, given, where)
                if dataclasses.is_dataclass(held):
                    return _dataclass(held, shown, given, kind, where)
    except InvalidInput:
        if not has_choice:
            raise
    return _new(given, kind, where)


def _new(given: Any, kind: Any, where: str) -> Any:
    if has_mask(given):
        raise InvalidInput(
            f"`{where}` has a masked secret. Send the secret, or change less at once"
        )
    return to_type(given, kind, where)


def _list(held: list[Any], shown: list[Any], given: list[Any], kind: Any, where: str) -> list[Any]:
    made, used = [], set()
    for n, (item, place) in enumerate(zip(given, originals_of(given, shown), strict=True)):
        if place is None:
            made.append(_new(item, kind, f"{where}[{n}]"))
        else:
            original = copy.deepcopy(held[place]) if place in used else held[place]
            made.append(_edited(original, shown[place], item, kind, f"{where}[{n}]"))
            used.add(place)
    return made


def _dict(held: dict[Any, Any], shown: Json, given: Json, kind: Any, where: str) -> dict[Any, Any]:
    keys, (key_kind, item_kind) = dict(zip(shown, held, strict=True)), _arguments(kind, DICTS, 2)
    hints: Json = {}
    for choice in reversed(choices_of(kind)):
        hints |= field_types(choice) if _is_typed_dict(choice) else {}
    made = {}
    for name, item in given.items():
        about = hints.get(name, item_kind), f"{where}.{name}"
        if name in keys:
            made[keys[name]] = _edited(held[keys[name]], shown[name], item, *about)
        else:
            made[to_type(name, key_kind, where)] = _new(item, *about)
    return made


def _dataclass(held: Any, shown: Json, given: Json, kind: Any, where: str) -> Any:
    cls = type(held)
    hints = field_types(next((one for one in choices_of(kind) if get_origin(one) is cls), cls))
    values = {}
    for name in (field.name for field in dataclasses.fields(cls) if field.init):
        if name in given:
            about = given[name], hints[name], f"{where}.{name}"
            values[name] = _edited(getattr(held, name), shown.get(name), *about)
    try:
        return cls(**values)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"`{where}`: {error}") from None


def _model(held: BaseModel, shown: Json, given: Json, where: str) -> BaseModel:
    """Most validators expect a field's JSON, but those of a strict model expect its value."""
    cls, before = type(held), vars(held) | (held.model_extra or {})
    names = {field.serialization_alias or name: name for name, field in cls.model_fields.items()}
    visible = {names.get(key, key) for key in shown}
    as_values = {name: value for name, value in before.items() if name not in visible}
    as_json, untouched = dict(as_values), []
    for key, item in given.items():
        name = names.get(key, key)
        if key in shown and name not in before:
            continue  # It is computed.
        kind = cls.model_fields[name].annotation if name in cls.model_fields else Any
        old = before.get(name), shown.get(key)
        if key in shown and is_same(item, shown[key]):
            untouched.append((key, name))
        is_nested = isinstance(item, dict | list) or has_mask(item)
        try:
            as_values[name] = _edited(*old, item, kind, f"{where}.{key}")
        except InvalidInput:
            if has_mask(item):
                raise
            as_values[name] = item  # A validator of the model may still take it.
        as_json[name] = as_values[name] if is_nested else item
    made = _validated(cls, as_json, as_values, where)
    now = to_json(made)
    # A validator may have changed an untouched field, such as a total. That change stays.
    vars(made).update(
        (name, before[name])
        for key, name in untouched
        if name in cls.model_fields and now.get(key) == shown[key]
    )
    return made


def _validated(cls: type[BaseModel], as_json: Json, as_values: Json, where: str) -> BaseModel:
    try:
        return cls.model_validate(as_json, by_name=True)
    except ValidationError as error:
        try:
            return cls.model_validate(as_values, by_name=True)
        except (ValidationError, TypeError):
            raise refusal(error, where) from None


def _arguments(kind: Any, origins: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """The types in a container, such as `int` for `list[int] | None`."""
    found = (get_args(one) for one in choices_of(kind) if get_origin(one) in origins)
    return next(filter(None, found), (Any,) * count)


def _is_typed_dict(kind: Any) -> bool:
    return is_typeddict(get_origin(kind) or kind)
