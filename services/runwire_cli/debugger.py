"""Lets an editor attach to a graph process, by the Debug Adapter Protocol."""

import asyncio
import logging
import os

from runwire.errors import SetupError
from runwire.settings import WorkerSettings

log = logging.getLogger("runwire.worker")


async def await_debugger(settings: WorkerSettings) -> None:
    """Listen on `--debug-port`. With `--wait-for-client`, return once an editor is attached."""
    # debugpy would warn that Python's own frozen modules take no breakpoints.
    os.environ.setdefault("PYDEVD_DISABLE_FILE_VALIDATION", "1")
    try:
        import debugpy
    except ImportError:
        raise SetupError("--debug-port needs debugpy. Run `pip install debugpy`.") from None
    debugpy.configure(subProcess=False)
    try:
        # Whoever attaches can run any code, so this is loopback whatever `--host` says.
        debugpy.listen(("127.0.0.1", settings.debug_port))
    except RuntimeError as error:
        raise SetupError(f"Cannot listen on --debug-port {settings.debug_port}: {error}") from None
    waits = ", and the agents load once it has" if settings.wait_for_client else ""
    log.info("A debugger can attach to 127.0.0.1:%d%s", settings.debug_port, waits)
    if settings.wait_for_client:
        await asyncio.to_thread(debugpy.wait_for_client)
