"""Imports the objects that a project's references name."""

import hashlib
import importlib
import importlib.util
import os
import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from runwire.errors import SetupError, quote
from runwire.project.config import Reference

_PACKAGES = ("runwire", "runwire_edge", "runwire_worker")


def import_object(reference: Reference, import_paths: Sequence[Path]) -> Any:
    module = import_module(reference.module, import_paths)
    if not hasattr(module, reference.attribute):
        graphs = [key for key, value in vars(module).items() if hasattr(type(value), "aget_state")]
        hint = f" Its graphs: {', '.join(graphs)}." if graphs else ""
        raise SetupError(f"{reference.module} has no attribute {quote(reference.attribute)}.{hint}")
    return getattr(module, reference.attribute)


def import_module(module: str | Path, import_paths: Sequence[Path]) -> ModuleType:
    roots = [str(path) for path in dict.fromkeys(import_paths) if path.is_dir()]
    sys.path[:] = [*roots, *(path for path in sys.path if path not in roots)]
    if isinstance(module, str):
        return importlib.import_module(module)
    # Under its own name, a file's relative imports work and its siblings get the same module.
    for name in _module_names(module, import_paths):
        if not _is_other_module(name.partition(".")[0], module):
            sys.path.append(str(module.parent))
            return importlib.import_module(name)
    sys.path.append(str(module.parent))
    name = "runwire_target_" + hashlib.sha256(bytes(module)).hexdigest()[:12]
    if name in sys.modules:
        return sys.modules[name]
    spec = importlib.util.spec_from_file_location(name, module)
    if spec is None or spec.loader is None:
        raise SetupError(f"{module} is not a Python file.")
    imported = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(imported)
    return imported


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """Turn an error of the project's code into one line, which names the user's own frame."""
    try:
        yield
    except SetupError:
        raise
    except Exception as error:
        raise SetupError(f"Cannot load {what}: {explain(error)}") from None


def explain(error: Exception) -> str:
    frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users_file(f.filename)]
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


def users_traceback(error: BaseException) -> TracebackType | None:
    """The traceback from the user's first frame on. All of it, if the user has none in it."""
    entry = error.__traceback__
    while entry and not is_users_file(entry.tb_frame.f_code.co_filename):
        entry = entry.tb_next
    return entry or error.__traceback__


def is_users_file(filename: str) -> bool:
    ours = [sys.modules[name].__path__[0] + os.sep for name in _PACKAGES if name in sys.modules]
    installed = (sys.prefix + os.sep, sys.base_prefix + os.sep)
    return not filename.startswith(("<", *installed, *ours))


def _module_names(path: Path, import_paths: Sequence[Path]) -> list[str]:
    """The names that a file can be imported by, from the nearest folder outside its package."""
    top = path.parent
    while (top / "__init__.py").exists() and top.parent != top:
        top = top.parent
    roots = [root for root in import_paths if path.is_relative_to(root)]
    roots.sort(key=lambda root: (root != top or top == path.parent, -len(root.parts)))
    if top != path.parent and top not in roots:
        sys.path.append(str(top))
        roots.insert(0, top)
    names = [path.relative_to(root).with_suffix("").parts for root in roots]
    return [
        ".".join(part for part in parts if part != "__init__")
        for parts in names
        if all(map(str.isidentifier, parts)) and parts != ("__init__",)
    ]


def _is_other_module(top_name: str, path: Path) -> bool:
    """Whether a name leads somewhere else, as with two projects that each have an agent.py."""
    spec = importlib.util.find_spec(top_name)
    if spec is None:
        return True
    places = spec.submodule_search_locations or [spec.origin or ""]
    return not any(path.is_relative_to(Path(place).resolve()) for place in places if place)
