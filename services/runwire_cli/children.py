"""Child processes that never outlive their parent."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE, Process
from contextlib import suppress

# Waits until its input closes, which happens however the parent ends, then stops the child.
_GUARD = 'read _; kill -TERM "$1" 2>/dev/null'


class Child:
    def __init__(self, name: str, process: Process, guard: Process) -> None:
        self.name = name
        self.process = process
        self._guard = guard

    @classmethod
    async def start(cls, name: str, *command: str, env: dict[str, str] | None = None) -> "Child":
        """In a session of its own, so that Ctrl-C reaches the parent, which stops all in order."""
        process = await asyncio.create_subprocess_exec(
            *command,
            env=os.environ | (env or {}),
            stdin=None if name == "worker" else DEVNULL,  # For a `breakpoint()` in the agent.
            start_new_session=True,
        )
        guard = await asyncio.create_subprocess_exec(
            "/bin/sh", "-c", _GUARD, "guard", str(process.pid), stdin=PIPE, start_new_session=True
        )
        return cls(name, process, guard)

    @classmethod
    async def runwire(cls, *arguments: str, env: dict[str, str]) -> "Child":
        # -P: a file in the user's folder must not stand in for a module that Runwire imports.
        command = (sys.executable, "-P", "-m", "runwire_cli", *arguments)
        return await cls.start(arguments[0], *command, env=env)

    @property
    def exited(self) -> bool:
        return self.process.returncode is not None

    async def stop(self, patience: float) -> None:
        with suppress(ProcessLookupError):
            self.process.terminate()
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), patience)
        # The group also holds whatever the agent's tools started.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        with suppress(ProcessLookupError):
            self._guard.kill()
        await asyncio.gather(self.process.wait(), self._guard.wait())
