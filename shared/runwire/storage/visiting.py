"""Connects a command that reads or fills a deployment, and then ends."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from runwire.errors import Refusal, SetupError, quote
from runwire.nats.connection import StoreFull
from runwire.nats.journal import Conflict
from runwire.settings import BusSettings
from runwire.storage.bus import Bus

_CONNECT_TIMEOUT = 10.0


@asynccontextmanager
async def visiting(bus: Bus) -> AsyncIterator[None]:
    """With `BusSettings` it creates missing streams. Without, it fails if there is no deployment.

    Unlike a service, a command does not wait for ever at an address that may be wrong.
    """
    try:
        await _connect(bus)
        yield
    except StoreFull:
        message = "The store of NATS is full. Give it more room, and run the command again."
        raise SetupError(message) from None
    except Conflict:
        raise SetupError("The command was held up for too long. Run it again.") from None
    except Refusal as refusal:
        raise SetupError(str(refusal)) from None
    finally:
        await bus.close()


async def _connect(bus: Bus) -> None:
    try:
        async with asyncio.timeout(_CONNECT_TIMEOUT):
            if isinstance(bus.settings, BusSettings):
                await bus.open()
                return
            await bus.connect()
            if not await bus.has_stream("checkpoints"):
                prefix = quote(bus.settings.prefix)
                raise SetupError(f"This NATS has no deployment with the --prefix {prefix}.")
            await bus.find_shards("checkpoints")
    except TimeoutError:
        message = f"No JetStream has answered at --nats for {_CONNECT_TIMEOUT:g} s."
        raise SetupError(message) from None
