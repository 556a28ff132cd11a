"""A digest of what a function does, which stays the same when other code changes.

It covers the function's instructions, and what they name: its closure, its globals, the project's
own functions, classes and objects among those, and variables of the environment. A library's code
counts only by its name. Where it errs, it errs towards a change.
"""

import dataclasses
import functools
import hashlib
import inspect
import os
import re
import sys
from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from pathlib import PurePath
from types import CodeType, FunctionType, MemberDescriptorType, MethodType, ModuleType
from types import SimpleNamespace as Namespace
from uuid import UUID

from pydantic.fields import FieldInfo

from runwire.project.importing import is_users_file

_MOST_PARTS = 100_000
_PLAIN = (bytes, Number, range, Enum, date, time, timedelta, PurePath, UUID, type(None))
_FIELDS = ("__dataclass_fields__", "__pydantic_fields__")


def code_digest(function: object) -> str | None:
    """None if it refers to too much to go through."""
    digest, inner = hashlib.sha256(), function
    while isinstance(inner, functools.partial):
        inner = inner.func
    with suppress(RecursionError, RuntimeError):  # Another thread can change a container meanwhile.
        for number, part in enumerate(_Walk(_package_of(inner)).parts(function)):
            if number > _MOST_PARTS:
                return None
            digest.update(ascii(part).encode())
        return digest.hexdigest()[:16]
    return None


def _module_of(value: object) -> ModuleType | None:
    name = getattr(value, "__module__", None)
    return value if isinstance(value, ModuleType) else sys.modules.get(str(name))


def _package_of(value: object) -> str:
    return getattr(_module_of(value), "__name__", "").partition(".")[0]


class _Walk:
    def __init__(self, package: str) -> None:
        """`package` counts as the project's even if it is installed, as it can be in an image."""
        self._package = package
        self._seen: dict[int, object] = {}

    def _is_own(self, value: object) -> bool:
        file = getattr(_module_of(value), "__file__", None) or "<built in>"
        return is_users_file(file) or _package_of(value) == self._package

    def parts(self, value: object) -> Iterator[object]:
        if isinstance(value, str):
            yield value, os.environ.get(value) if value.isidentifier() else None
        elif isinstance(value, _PLAIN):
            yield value
        elif id(value) not in self._seen:
            self._seen[id(value)] = value
            yield type(value).__qualname__
            for inner in self._inside(value):
                yield from self.parts(inner)

    def _inside(self, value: object) -> list[object]:
        match value:
            case FunctionType() if self._is_own(value) or is_users_file(value.__code__.co_filename):
                return self._of_function(value)
            case FunctionType():  # A library's decorator can wrap the project's function.
                return [value.__qualname__, vars(value).get("__wrapped__")]
            case CodeType():
                return [value.co_code, value.co_names, value.co_consts]
            case MethodType():
                return [value.__func__, value.__self__]
            case functools.partial():
                return [value.func, value.args, value.keywords]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget]
            case ModuleType():
                return [value.__name__]
            case type():
                return _of_class(value) if self._is_own(value) else [value.__qualname__]
            case dataclasses.Field() | FieldInfo():
                default = getattr(value, "default", None)
                return [default, getattr(value, "default_factory", None)]
            case re.Pattern():
                return [value.pattern, value.flags]
            case Namespace():
                return [vars(value)]
            case Mapping() if value is not os.environ:
                return [*value.items()]
            case list() | tuple():
                return list(value)
            case set() | frozenset():
                return sorted(value, key=repr)
        if self._is_own(type(value)):
            return [type(value), getattr(value, "__dict__", None), *_slots_of(value)]
        # A tool or a runnable of a library wraps the project's function.
        return [
            inspect.getattr_static(value, name, None)
            for name in ("func", "afunc", "coroutine", "__wrapped__")
        ]

    def _of_function(self, function: FunctionType) -> list[object]:
        names = sorted(set(_names_in(function.__code__)))
        named = [function.__globals__[name] for name in names if name in function.__globals__]
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # It has no value yet.
                named.append(cell.cell_contents)
        # What it imports as it runs, and the attributes of the project's modules that it uses.
        modules = [v for v in (*named, *map(sys.modules.get, names)) if isinstance(v, ModuleType)]
        attributes: list[object] = []
        for module in filter(self._is_own, modules):
            used = [vars(module)[name] for name in names if name in vars(module)]
            modules += [v for v in used if isinstance(v, ModuleType) and v not in modules]
            attributes += used
        return [
            function.__code__,
            function.__defaults__,
            function.__kwdefaults__,
            *named,
            *attributes,
        ]


def _of_class(kind: type) -> list[object]:
    own = {
        name: member
        for name, member in vars(kind).items()
        if not name.startswith("__") or name in _FIELDS or isinstance(member, FunctionType)
    }
    return [own, kind.__bases__]


def _slots_of(value: object) -> list[object]:
    return [
        getattr(value, name, None)
        for kind in type(value).__mro__
        for name, member in vars(kind).items()
        if isinstance(member, MemberDescriptorType) and not name.startswith("__")
    ]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)
