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
from runwire_worker.graphs.python.item_matching import has_mask, is_same, origins_of

Json = dict[str, Any]


def edited(original: Any, sent: Any, kind: Any, where: str) -> Any:
    """The value whose JSON is `sent`, made from `original`. It is as `to_type` in all else."""
    return _edited(original, to_json(original), sent, kind, where)


def _edited(original: Any, shown: Any, sent: Any, kind: Any, where: str) -> Any:
    if is_same(sent, shown):
        return original
    if type(original) is list and not isinstance(shown, list):
        return _new(sent, kind, where)  # It has no JSON form.
    # With other keys, the client means another member of a union, or another kind of message.
    has_choice = len(set(choices_of(kind)) - {type(None)}) > 1 or isinstance(original, BaseMessage)
    try:
        # A checkpoint can give a plain container for a class. Then the declared type decides.
        if type(original) is list and isinstance(sent, list) and may_be(kind, LISTS):
            return _list(original, shown, sent, _arguments(kind, LISTS, 1)[0], where)
        if isinstance(sent, dict) and isinstance(shown, dict):
            is_dict = may_be(kind, DICTS) or any(map(_is_typed_dict, choices_of(kind)))
            if type(original) is dict and len(original) == len(shown) and is_dict:
                return _dict(original, shown, sent, kind, where)
            if sent.keys() == shown.keys() or not has_choice:
                if isinstance(original, BaseModel) and not isinstance(original, RootModel):
                    return _model(original, shown, sent, where)
                if dataclasses.is_dataclass(original):
                    return _dataclass(original, shown, sent, kind, where)
    except InvalidInput:
        if not has_choice:
            raise
    return _new(sent, kind, where)


def _new(sent: Any, kind: Any, where: str) -> Any:
    if has_mask(sent):
        raise InvalidInput(
            f"`{where}` has a masked secret. Send the secret, or give the items of its list an `id`"
        )
    return to_type(sent, kind, where)


def _list(
    originals: list[Any], shown: list[Any], sent: list[Any], kind: Any, where: str
) -> list[Any]:
    made, used = [], set()
    for n, (item, origin) in enumerate(zip(sent, origins_of(sent, shown), strict=True)):
        if origin is None:
            made.append(_new(item, kind, f"{where}[{n}]"))
            continue
        place, original = origin.place, originals[origin.place]
        # An item that is only alike may lend its types, but nothing that the client has not seen.
        if not origin.is_certain and (has_mask(item) or _has_hidden_fields(original)):
            raise InvalidInput(
                f"`{where}[{n}]` has changed, and has a masked secret or a hidden field. It is not"
                " clear which item it was. Give the items an `id`, or remove it and add a whole one"
            )
        original = copy.deepcopy(original) if place in used else original
        made.append(_edited(original, shown[place], item, kind, f"{where}[{n}]"))
        used.add(place)
    return made


def _has_hidden_fields(value: Any) -> bool:
    """Whether a model within a value has set a field that its JSON leaves out."""
    if isinstance(value, BaseModel):
        fields = type(value).model_fields
        is_set = (
            vars(value)[name] != field.default for name, field in fields.items() if field.exclude
        )
        return any(is_set) or _has_hidden_fields(vars(value))
    if dataclasses.is_dataclass(value):
        return _has_hidden_fields([getattr(value, f.name) for f in dataclasses.fields(value)])
    items = value.values() if isinstance(value, dict) else value
    return isinstance(value, dict | list | tuple) and any(map(_has_hidden_fields, items))


def _dict(
    original: dict[Any, Any], shown: Json, sent: Json, kind: Any, where: str
) -> dict[Any, Any]:
    keys, (key_kind, item_kind) = (
        dict(zip(shown, original, strict=True)),
        _arguments(kind, DICTS, 2),
    )
    hints: Json = {}
    for choice in reversed(choices_of(kind)):
        hints |= field_types(choice) if _is_typed_dict(choice) else {}
    made = {}
    for name, item in sent.items():
        about = hints.get(name, item_kind), f"{where}.{name}"
        if name in keys:
            made[keys[name]] = _edited(original[keys[name]], shown[name], item, *about)
        else:
            made[to_type(name, key_kind, where)] = _new(item, *about)
    return made


def _dataclass(original: Any, shown: Json, sent: Json, kind: Any, where: str) -> Any:
    cls = type(original)
    hints = field_types(
        next((choice for choice in choices_of(kind) if get_origin(choice) is cls), cls)
    )
    values = {}
    for name in (field.name for field in dataclasses.fields(cls) if field.init):
        if name in sent:
            about = sent[name], hints[name], f"{where}.{name}"
            values[name] = _edited(getattr(original, name), shown.get(name), *about)
    try:
        return cls(**values)
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"`{where}`: {error}") from None


def _model(original: BaseModel, shown: Json, sent: Json, where: str) -> BaseModel:
    """Most validators expect a field's JSON, but those of a strict model expect its value."""
    cls, before = type(original), vars(original) | (original.model_extra or {})
    names = {field.serialization_alias or name: name for name, field in cls.model_fields.items()}
    visible = {names.get(key, key) for key in shown}
    as_values = {name: value for name, value in before.items() if name not in visible}
    as_json, untouched = dict(as_values), []
    for key, item in sent.items():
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
    arguments = (get_args(choice) for choice in choices_of(kind) if get_origin(choice) in origins)
    return next(filter(None, arguments), (Any,) * count)


def _is_typed_dict(kind: Any) -> bool:
    return is_typeddict(get_origin(kind) or kind)
