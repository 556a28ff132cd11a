"""Running a service as the whole of a process."""

import asyncio
import gc
import logging
import os
import signal
import sys
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, NoReturn

import click
import uvloop

from runwire.errors import NewerFormat, SetupError
from runwire.settings import LogSettings
from runwire.tasks import Tasks, until_stopped
from runwire.telemetry.logs import set_up_logs
from runwire_cli import open_files
from runwire_worker.library_versions import incompatible

log = logging.getLogger("runwire")


def run_service(logs: LogSettings, service: Callable[[asyncio.Event], Awaitable[None]]) -> NoReturn:
    """Run until a signal stops it. A second signal ends the process at once."""

    async def until_signal() -> None:
        stop = asyncio.Event()

        def signalled(number: int) -> None:
            if stop.is_set():
                _exit(128 + number)
            stop.set()

        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, signalled, number)
        watchers = Tasks()
        watchers.start_loop("watch the open files", open_files.report_exhaustion)
        await service(stop)

    set_up_logs(logs)
    open_files.raise_limit()
    # At Python's 700, the collector visits most objects of a model call while they still live.
    gc.set_threshold(10_000)
    try:
        uvloop.new_event_loop().run_until_complete(until_signal())
    except (SetupError, NewerFormat, click.UsageError) as error:
        if error.args:
            click.echo(f"Error: {error}", err=True)
        _exit(1)
    except Exception as error:
        # A project's own ImportError has become a SetupError.
        if isinstance(error, ImportError) and (error.name or "").startswith("lang"):
            click.echo(f"Error: {incompatible(str(error))}", err=True)
        else:
            log.exception("Stopped by a failure")
        _exit(1)
    _exit(0)


def run_to_the_end(
    logs: LogSettings, command: Callable[[], Coroutine[Any, Any, None]], if_stopped: str
) -> NoReturn:
    """Run a command that must not seem to have succeeded if a signal stops it."""

    async def unless_stopped(stop: asyncio.Event) -> None:
        await until_stopped(command(), stop)
        if stop.is_set():
            raise SetupError(if_stopped)

    run_service(logs, unless_stopped)


def _exit(code: int) -> NoReturn:
    """Exit at once. An ordinary exit would wait for the thread of a sync tool."""
    logging.shutdown()
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
