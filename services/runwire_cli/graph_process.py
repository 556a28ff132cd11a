"""A graph process. Only a supervisor starts it, with the descriptors of a socket and of memory."""

import asyncio
import ctypes
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from runwire.settings import WorkerSettings
from runwire.tasks import until_stopped
from runwire_cli.debugger import await_debugger
from runwire_cli.projects import read_project
from runwire_cli.service import run_service
from runwire_worker.execution.supervisor_link import SupervisorLink

_PR_SET_PDEATHSIG = 1


def main(descriptors: Sequence[int]) -> NoReturn:
    if sys.platform == "linux":
        # This works even while a tool holds the GIL. Elsewhere the closed socket ends us.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    socket, memory = descriptors
    supervisor = SupervisorLink(socket, memory, on_lost=lambda: os._exit(1))
    settings = WorkerSettings(**supervisor.launch.settings)

    async def serve_targets(stop: asyncio.Event) -> None:
        # A terminal or an init system may signal the whole group. The supervisor alone decides
        # what Ctrl-C or a second signal means.
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        if settings.debug_port and not supervisor.launch.isolated:
            await until_stopped(await_debugger(settings), stop)
        project = read_project(supervisor.launch.targets)
        from runwire_worker.serve import serve

        await serve(project, settings, supervisor, stop)

    run_service(settings, serve_targets)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]])
