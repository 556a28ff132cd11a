"""Loads a project's JavaScript and TypeScript graphs into Node."""

import asyncio
import hashlib
import logging
import os
import re
import shutil
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from runwire.errors import SetupError, quote
from runwire.project.config import JAVASCRIPT
from runwire_worker.graphs.node.process import NodeProcess, node_program
from runwire_worker.graphs.node.values import JavaScriptError
from runwire_worker.loading.targets import Source

log = logging.getLogger("runwire.worker")

_TSX = "tsx@4.23.16"
_MISSING_PACKAGE = re.compile(r"Cannot find (?:package|module) '((?:@[^/']+/)?[^./'][^/']*)")


@dataclass(frozen=True)
class LoadedInNode:
    node: NodeProcess
    description: dict[str, Any] | None
    """None for a factory that takes a run's config."""


class NodeLoader:
    """Starts one Node process for each project, when it is first needed."""

    def __init__(self, resources: AsyncExitStack) -> None:
        self.processes: dict[Path, NodeProcess] = {}
        self._resources = resources

    async def load(self, source: Source) -> LoadedInNode:
        file, folder = Path(source.reference.module), folder_of(source)
        if folder not in self.processes:
            node = NodeProcess()
            await node.start(node_program(file), folder)
            self._resources.push_async_callback(node.close)
            self.processes[folder] = node
        tsx = _with_tsx(file) or (await _own_tsx(file) if "ts" in file.suffix else None)
        request = {"operation": "load", "handle": source.name, "file": str(file)}
        request |= {"name": source.reference.attribute, "tsx": str(tsx or "")}
        try:
            return LoadedInNode(self.processes[folder], await self.processes[folder].call(request))
        except JavaScriptError as error:
            message = f"Cannot load the agent {quote(source.name)} from {file}: {_explain(error)}"
            if missing := _MISSING_PACKAGE.search(str(error)):
                message += f" Run `npm install {missing[1]}` in {folder}."
            raise SetupError(message) from None


def folder_of(source: Source) -> Path:
    """The nearest folder with a package.json."""
    file = Path(source.reference.module)
    return next(
        (folder for folder in file.parents if (folder / "package.json").exists()), file.parent
    )


def digest_of_sources(folder: Path) -> str:
    digest = hashlib.sha256()
    for root, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if name != "node_modules" and name[0] != ".")
        for path in sorted(Path(root, name) for name in files if name.endswith(JAVASCRIPT)):
            digest.update(path.read_bytes() if path.is_file() else b"")
    return digest.hexdigest()


def _explain(error: JavaScriptError) -> str:
    """One line, with the first place in the project's own code."""
    text = " ".join(str(error).partition("\nRequire stack:")[0].split())
    places = re.findall(r"(/[^\s():]+:\d+)", error.stack)
    own = [
        place for place in places if "node_modules" not in place and "runwire_worker" not in place
    ]
    return f"{text} ({own[0]})" if own and own[0] not in text else text


def _with_tsx(file: Path) -> Path | None:
    return next((folder for folder in file.parents if (folder / "node_modules/tsx").is_dir()), None)


async def _own_tsx(file: Path) -> Path:
    """Install a TypeScript loader into the cache. Projects for LangGraph's CLI often have none."""
    folder = Path(os.getenv("XDG_CACHE_HOME") or Path.home() / ".cache", "runwire", _TSX)
    if (folder / "node_modules/.package-lock.json").exists():
        return folder
    if npm := shutil.which("npm"):
        log.info("The project has no TypeScript loader. Installing %s into %s", _TSX, folder)
        command = (npm, "install", "--silent", "--no-audit", "--prefix", str(folder), _TSX)
        if await (await asyncio.create_subprocess_exec(*command)).wait() == 0:
            return folder
    raise SetupError(f"{file} needs a TypeScript loader. Run `npm install tsx` in its project.")
