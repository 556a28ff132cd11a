"""Decides whether NATS can overwrite a deleted message without harm to other messages.

NATS overwrites a message only if it is deleted singly. Before 2.11.7 it does that at the place that
the message would have in a block that is not compressed. In a compressed block, that destroys the
other messages. So on those releases Runwire creates no compressed stream, and overwrites only in
streams that have never been compressed.
"""

import asyncio
import re
from collections.abc import Iterable
from contextlib import closing, suppress
from typing import Any

import msgspec

Version = tuple[int, int, int]

_COMPRESSES: Version = (2, 10, 0)
OVERWRITES_COMPRESSED: Version = (2, 11, 7)
COMPRESSIBLE = ("threads", "events", "frames", "checkpoints", "store")
"""The kinds of stream that Runwire compresses, or that an earlier release did."""

_NEVER_COMPRESSED = {"runwire.compressed": "never"}
_GREETING_TIMEOUT = 1.0


def compression_options(server: Version) -> dict[str, Any]:
    """A part of the configuration of a new stream that is `COMPRESSIBLE`."""
    if server >= OVERWRITES_COMPRESSED:
        return {"compression": "s2"}
    return {"metadata": _NEVER_COMPRESSED} if server >= _COMPRESSES else {}


def depends_on_stream(oldest_server: Version) -> bool:
    return _COMPRESSES <= oldest_server < OVERWRITES_COMPRESSED


def has_plain_blocks(kind: str, config: dict[str, Any]) -> bool:
    """Turning compression off leaves the old blocks as they are, so that alone proves nothing."""
    if config.get("compression", "none") != "none":
        return False
    is_marked = _NEVER_COMPRESSED.items() <= (config.get("metadata") or {}).items()
    return is_marked or kind.partition("-")[0] not in COMPRESSIBLE


class _Greeting(msgspec.Struct):
    version: str


async def versions_of(addresses: Iterable[tuple[str, int]]) -> list[Version]:
    """The releases of those servers that answer. Each names its own as a client connects."""

    async def ask(host: str, port: int) -> Version | None:
        with suppress(OSError, TimeoutError, ValueError):
            async with asyncio.timeout(_GREETING_TIMEOUT):
                reader, writer = await asyncio.open_connection(host, port)
                with closing(writer):
                    line = await reader.readline()
            greeting = msgspec.json.decode(line.removeprefix(b"INFO"), type=_Greeting)
            major, minor, patch = map(int, re.findall(r"\d+", greeting.version)[:3])
            return major, minor, patch
        return None

    return list(filter(None, await asyncio.gather(*(ask(*address) for address in addresses))))
