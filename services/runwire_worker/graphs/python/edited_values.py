"""Applies a client's edit of a value's JSON to the value itself.

JSON loses a lot: a secret is masked, a field is excluded, a subclass or a date in an untyped dict
looks like anything else. So only what the client changed is built from JSON, and each other part
stays the object that it was.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, get_args, get_origin, get_type_hints

from pydantic import BaseModel, ValidationError
from typing_extensions import is_typeddict

from runwire_worker.graphs.interface import InvalidInput
from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.python.typed_values import DICTS, LISTS, choices_of, refusal, to_type

Json = dict[str, Any]


def edited(held: Any, given: Any, kind: Any, where: str) -> Any:
    """The value whose JSON is `given`, made from `held`. It is as `to_type` in all else."""
    return _edited(held, to_json(held), given, kind, where)


def _edited(held: Any, shown: Any, given: Any, kind: Any, where: str) -> Any:
    if given == shown and _key(given) == _key(shown):
        return held
    has_choice = len([one for one in choices_of(kind) if one is not type(None)]) > 1
    try:
        if type(held) is list and isinstance(given, list) and isinstance(shown, list):
            return _list(held, shown, given, _arguments(kind, LISTS, 1)[0], where)
        if isinstance(given, dict) and isinstance(shown, dict):
            if type(held) is dict and len(held) == len(shown):
                return _dict(held, shown, given, kind, where)
            # With other keys, the client means another member of a union.
            is_object = isinstance(held, BaseModel) or dataclasses.is_dataclass(held)
            if is_object and (given.keys() == shown.keys() or not has_choice):
                return _object(held, shown, given, where)
    except InvalidInput:
        if not has_choice:
            raise
    return to_type(given, kind, where)


def _list(held: list[Any], shown: list[Any], given: list[Any], kind: Any, where: str) -> list[Any]:
    """An item can move. A changed one is an edit of the one in its place, unless some are gone."""
    places = defaultdict(list)
    for place, item in reversed(list(enumerate(shown))):
        places[_key(item)].append(place)
    sources = [found.pop() if (found := places.get(_key(item))) else None for item in given]
    replaced = set(range(len(shown))).difference(sources) if len(given) >= len(shown) else ()
    return [
        held[source]
        if source is not None
        else _edited(held[n], shown[n], item, kind, f"{where}[{n}]")
        if n in replaced
        else to_type(item, kind, f"{where}[{n}]")
        for n, (item, source) in enumerate(zip(given, sources, strict=True))
    ]


def _dict(held: dict[Any, Any], shown: Json, given: Json, kind: Any, where: str) -> dict[Any, Any]:
    keys, (key_kind, item_kind) = dict(zip(shown, held, strict=True)), _arguments(kind, DICTS, 2)
    hints: Json = {}
    for choice in reversed(choices_of(kind)):
        declared = get_origin(choice) or choice
        hints |= get_type_hints(declared) if is_typeddict(declared) else {}
    made = {}
    for name, item in given.items():
        about = hints.get(name, item_kind), f"{where}.{name}"
        if name in keys:
            made[keys[name]] = _edited(held[keys[name]], shown[name], item, *about)
        else:
            made[to_type(name, key_kind, where)] = to_type(item, *about)
    return made


def _object(held: Any, shown: Json, given: Json, where: str) -> Any:
    """A Pydantic model or a dataclass. Its class checks the fields again."""
    cls = type(held)
    if isinstance(held, BaseModel):
        kinds = {name: field.annotation for name, field in cls.model_fields.items()}
        names = {f.serialization_alias or name: name for name, f in cls.model_fields.items()}
        values = vars(held) | (held.model_extra or {})
    else:
        hints, names = get_type_hints(cls), {}
        kinds = {field.name: hints[field.name] for field in dataclasses.fields(cls) if field.init}
        values = {name: getattr(held, name) for name in kinds}
    for key in shown.keys() - given.keys():
        values.pop(names.get(key, key), None)
    for key, item in given.items():
        name = names.get(key, key)
        about = kinds.get(name, Any), f"{where}.{key}"
        if key in shown and name in values:
            values[name] = _edited(values[name], shown[key], item, *about)
        elif name in kinds or (key not in shown and isinstance(held, BaseModel)):
            values[name] = to_type(item, *about)
    try:
        return (
            cls.model_validate(values, by_name=True)
            if isinstance(held, BaseModel)
            else cls(**values)
        )
    except ValidationError as error:
        raise refusal(error, where) from None
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"`{where}`: {error}") from None


def _arguments(kind: Any, origins: tuple[Any, ...], count: int) -> tuple[Any, ...]:
    """The types in a container, such as `int` for `list[int] | None`."""
    found = (get_args(one) for one in choices_of(kind) if get_origin(one) in origins)
    return next(filter(None, found), (Any,) * count)


def _key(value: Any) -> Hashable:
    """Equal for equal JSON. JavaScript writes 1.0 as 1, and Python would take `True` for 1."""
    if isinstance(value, dict):
        return frozenset((name, _key(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_key, value))
    return (bool, value) if isinstance(value, bool) else value
