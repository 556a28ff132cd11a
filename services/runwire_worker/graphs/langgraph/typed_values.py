"""Gives a client's JSON the types that a graph declared, at any depth.

Pydantic converts the leaves. Containers are walked here, because it would drop the undeclared keys
of a `TypedDict`, and before Python 3.12 it refuses one from `typing`.
"""

import dataclasses
from collections import abc
from functools import lru_cache
from types import UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

from langchain_core.messages import BaseMessage, convert_to_messages
from pydantic import PydanticUserError, TypeAdapter, ValidationError
from typing_extensions import is_typeddict

from runwire_worker.graphs.interface import InvalidInput

LISTS = (list, abc.Sequence, abc.MutableSequence, abc.Iterable, abc.Collection)
DICTS = (dict, abc.Mapping, abc.MutableMapping)
_JSON = (str, int, bool, type(None), list, dict)


def to_type(value: Any, kind: Any, where: str) -> Any:
    """Convert a value, or raise `InvalidInput`. `where` names the value in that error."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is Any or isinstance(kind, TypeVar) or (kind is type(value) and kind in _JSON):
        return value
    if all(
        isinstance(choice, type) and issubclass(choice, BaseMessage) for choice in choices_of(kind)
    ):
        return _message(value, where)
    if origin in (Union, UnionType) and any(map(_is_walked, arguments)):
        return _first_that_fits(value, arguments, where)
    if isinstance(value, list) and origin in LISTS and arguments:
        return [to_type(item, arguments[0], f"{where}[{n}]") for n, item in enumerate(value)]
    if isinstance(value, dict) and origin in DICTS and arguments:
        return {
            to_type(key, arguments[0], where): to_type(item, arguments[1], f"{where}.{key}")
            for key, item in value.items()
        }
    if _has_fields(origin or kind):
        return _with_fields(value, kind, where)
    try:
        return _adapter(kind).validate_python(value, by_name=True)
    except PydanticUserError:
        return value  # The type has no JSON form.
    except ValidationError as error:
        raise refusal(error, where) from None


def refusal(error: ValidationError, where: str) -> InvalidInput:
    first = error.errors()[0]
    return InvalidInput(f"`{'.'.join([where, *map(str, first['loc'])])}`: {first['msg']}")


def choices_of(kind: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type itself."""
    return get_args(kind) if get_origin(kind) in (Union, UnionType) else (kind,)


def may_be(kind: Any, origins: tuple[Any, ...]) -> bool:
    """Whether a type allows one of these containers."""
    return any(
        choice is Any or (get_origin(choice) or choice) in origins for choice in choices_of(kind)
    )


def field_types(kind: Any) -> dict[str, Any]:
    """The types of a class's fields. For `Box[date]`, a field of the type `T` is a `date`."""
    cls = get_origin(kind) or kind
    bound = dict(zip(getattr(cls, "__parameters__", ()), get_args(kind), strict=False))

    def filled(hint: Any) -> Any:
        if isinstance(hint, TypeVar):
            return bound.get(hint, Any)
        variables = getattr(hint, "__parameters__", ()) if get_origin(hint) else ()
        return hint[tuple(map(filled, variables))] if variables else hint

    return {name: filled(hint) for name, hint in get_type_hints(cls).items()}


def _message(value: Any, where: str) -> BaseMessage:
    try:
        return convert_to_messages([value])[0]
    except (ValueError, TypeError, LookupError, NotImplementedError):
        raise InvalidInput(f"`{where}`: Input should be a message") from None


def _has_fields(kind: Any) -> bool:
    return is_typeddict(kind) or dataclasses.is_dataclass(kind)


def _is_walked(kind: Any) -> bool:
    return _has_fields(get_origin(kind) or kind) or any(map(_is_walked, get_args(kind)))


def _with_fields(value: Any, kind: Any, where: str) -> Any:
    if not isinstance(value, dict):
        raise InvalidInput(f"`{where}`: Input should be an object")
    hints, kind = field_types(kind), get_origin(kind) or kind
    fields = {k: to_type(item, hints.get(k, Any), f"{where}.{k}") for k, item in value.items()}
    if is_typeddict(kind):
        return fields
    settable = {field.name for field in dataclasses.fields(kind) if field.init}
    try:
        return kind(**{key: item for key, item in fields.items() if key in settable})
    except (TypeError, ValueError) as error:
        raise InvalidInput(f"`{where}`: {error}") from None


def _first_that_fits(value: Any, kinds: tuple[Any, ...], where: str) -> Any:
    def unknown_keys(kind: Any) -> int:
        """Count the keys that a dataclass would drop. The member with the fewest is tried first."""
        if not (isinstance(value, dict) and _has_fields(get_origin(kind) or kind)):
            return 0
        return len(value.keys() - get_type_hints(get_origin(kind) or kind).keys())

    errors = []
    # The error of `None` says the least, so it is never the first.
    for kind in sorted(kinds, key=lambda kind: (kind is type(None), unknown_keys(kind))):
        try:
            return to_type(value, kind, where)
        except InvalidInput as error:
            errors.append(error)
    raise errors[0]


@lru_cache(maxsize=1024)
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)
