"""A graph process. Only a supervisor starts it, with the descriptors of a socket and of memory."""

import asyncio
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from runwire.settings import WorkerSettings
from runwire_cli.projects import read_project
from runwire_cli.service import run_service
from runwire_worker.execution.supervisor_link import SupervisorLink


def main(descriptors: Sequence[int]) -> NoReturn:
    supervisor = SupervisorLink(*descriptors)
    settings = WorkerSettings(**supervisor.launch.settings)

    async def serve_targets(stop: asyncio.Event) -> None:
        # A terminal or an init system may signal the whole group. The supervisor alone decides
        # what Ctrl-C or a second signal means.
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, lambda: None)
        loop.add_signal_handler(signal.SIGTERM, stop.set)
        project = read_project(supervisor.launch.targets)
        from runwire_worker.serve import serve

        await serve(project, settings, supervisor, stop)

    run_service(settings, serve_targets)


if __name__ == "__main__":
    main([int(argument) for argument in sys.argv[1:]])
