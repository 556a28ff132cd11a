"""Decides which changed files make `runwire dev` restart its workers.

An agent may write into its own folder: notes, reports, even scripts. So while a run is in progress,
only two things count: the project's settings, and code that was there when the workers started.
"""

import os
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from pathlib import Path

import watchfiles

from runwire.nats.fast_client import Incoming
from runwire.project.config import JAVASCRIPT
from runwire.storage.bus import Bus
from runwire.storage.runs.counts import RunCounts
from runwire_worker.loading.targets import Project

_CODE = frozenset({".py", *JAVASCRIPT})
# Not .txt, .json or .log: people write such files beside an agent that they are trying out.
_PROMPTS = frozenset({".md", ".yaml", ".yml", ".toml", ".j2", ".jinja", ".prompt"})
_FILTER = watchfiles.DefaultFilter(
    ignore_dirs=[*watchfiles.DefaultFilter.ignore_dirs, "site-packages"]
)


class Reloader:
    def __init__(self, bus: Bus, data: Path, has_workers: Callable[[], bool]) -> None:
        self._bus, self._data, self._has_workers = bus, data, has_workers
        self._runs = RunCounts(bus)
        self._last_record_at = 0.0
        self._settings_files: list[Path] = []
        self._known_code: set[Path] = set()

    def note_start(self, project: Project) -> None:
        """Call it whenever the workers start."""
        self._settings_files, self._known_code = project.files, set()
        for top in _folders(project):
            for folder, inner, names in os.walk(top):
                inner[:] = [name for name in inner if name not in _FILTER.ignore_dirs]
                self._known_code |= {Path(folder, n) for n in names if Path(n).suffix in _CODE}

    async def changes(self, project: Project) -> AsyncIterator[Path | None]:
        """Yield a few times a second: a file that calls for a restart, or None."""
        await self._bus.subscribe(self._bus.subjects.under("log"), self._note_record)
        watched = _folders(project) or {self._data / "_lock"}
        async for changes in watchfiles.awatch(
            *watched, watch_filter=self._matters, rust_timeout=250, yield_on_timeout=True
        ):
            paths = sorted(Path(name) for _, name in changes)
            yield next(iter([path for path in paths if await self._counts(path)]), None)

    async def _note_record(self, _: Incoming) -> None:
        self._last_record_at = time.time()

    def _matters(self, change: watchfiles.Change, name: str) -> bool:
        path = Path(name)
        ours = path.suffix in _CODE | _PROMPTS and not path.is_relative_to(self._data)
        return path in self._settings_files or (ours and _FILTER(change, name))

    async def _counts(self, path: Path) -> bool:
        if path in self._settings_files or path in self._known_code or not self._has_workers():
            return True
        await self._runs.update()
        with suppress(OSError):
            # A short run may have ended since it wrote the file.
            return not any(self._runs.running.values()) and (
                path.stat().st_mtime > self._last_record_at
            )
        return False


def _folders(project: Project) -> set[Path]:
    modules = [source.reference.module for source in project.sources]
    files = [module for module in modules if isinstance(module, Path)] + project.files
    return {path for path in (*project.folders, *(file.parent for file in files)) if path.is_dir()}
