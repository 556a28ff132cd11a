"""A nats-server on loopback, for `runwire dev` and for tests."""

import asyncio
import shutil
import socket
from contextlib import suppress
from pathlib import Path

from runwire.errors import SetupError
from runwire.http_server import cannot_listen
from runwire_cli.children import Child

# Only root has this folder on PATH.
_DEBIAN_PROGRAM = "/usr/sbin/nats-server"
_MISSING = (
    "nats-server is not on PATH. Install it with `brew install nats-server` on macOS, or with"
    " `apt install nats-server` on Debian or Ubuntu. Other systems:"
    " https://nats.io/download/"
)


def find_nats() -> str:
    program = shutil.which("nats-server") or shutil.which(_DEBIAN_PROGRAM)
    if program is None:
        raise SetupError(_MISSING)
    return program


async def start_nats(folder: Path, port: int) -> Child:
    """Start a server that keeps its data and its log in a folder."""
    options = ("--jetstream", "--addr", "127.0.0.1", "--port", str(port))
    files = ("--store_dir", str(folder), "--log", str(folder / "nats.log"))
    return await Child.start("nats-server", find_nats(), *options, *files)


async def until_listening(server: Child, port: int) -> None:
    """Also returns if the server has exited."""
    while not server.exited:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        await asyncio.sleep(0.01)


def free_port(host: str = "127.0.0.1", port: int = 0) -> int:
    """The given port if it is free, or for 0 any free one."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        with socket.create_server((host, port), family=family) as probe:
            return int(probe.getsockname()[1])
    except OSError as error:
        raise cannot_listen(host, port, error) from None
