"""The bus: a connection to NATS that also creates Runwire's streams.

Events, frames and checkpoints can be spread over several streams, or shards, by thread. The first
shard has the plain name, and its description holds the count. So all processes agree, whatever
their flags.
"""

import asyncio
import logging
import math
import re
import zlib
from typing import Any

from runwire.errors import SetupError
from runwire.nats.capacity import Capacity
from runwire.nats.jetstream import JetStream
from runwire.nats.journal import Journal
from runwire.nats.overwriting import compression_options
from runwire.nats.positions import Reconnects
from runwire.nats.subjects import Subjects
from runwire.nats.versions import LiveVersions
from runwire.settings import BusSettings, ConnectionSettings

log = logging.getLogger("runwire.bus")

_SAFE_REPLICAS = (2, 10, 27)

TICKET_SECONDS = 3600
"""How long a ticket is kept, and the queue of a version that has no worker."""
DIAGNOSTICS_SLACK = 0.25
"""A prompt can refer to one that is older by this share of the retention, so both stay as long."""

_USAGE_DAYS = 90
_SHARDED = ("events", "frames", "checkpoints")
_SHARD_COUNT = "shards="
_LEFT_AS_IT_IS = (
    "The stream %s was made with another %s, and stays so. `nats stream edit` changes it."
)


_SHARDS_STAY = "The streams for %s were made with --shards %d, and stay so."


class Bus(JetStream):
    retention = math.inf
    """Seconds that the stream keeps events, which an operator may have changed."""

    def __init__(self, settings: ConnectionSettings, role: str, *, quiet: bool = False) -> None:
        super().__init__(settings, role, quiet=quiet)
        self.capacity = Capacity(self)
        self.versions = LiveVersions(self)
        self.streams: list[str] = []
        """The names of the streams, in a process that creates them."""
        self.shards: dict[str, list[str]] = {}
        """For what is sharded, each shard's kind: `events`, `events-1` and so on."""
        self.queue_check: tuple[Reconnects, asyncio.Task[None]] | None = None
        """The latest check of the work queues. `threads/audit.py` says why writes wait for it."""

    def thread_log(self, agent: str, thread_id: str) -> Journal:
        return Journal(self, "threads", self.subjects.of("threads", agent, thread_id))

    def shard_of(self, kind: str, agent: str, thread_id: str) -> str:
        shards = self.shards[kind]
        return shards[zlib.crc32(f"{agent}.{thread_id}".encode()) % len(shards)]

    def journal(self, kind: str, agent: str, thread_id: str, *ids: str) -> Journal:
        """The journal for some of a thread's events or checkpoints, in that thread's shard."""
        shard = self.shard_of(kind, agent, thread_id)
        return Journal(self, shard, self.subjects.of(shard, agent, thread_id, *ids))

    async def open(self) -> None:
        """Connect, and create the missing streams. Without `BusSettings`, only wait for them."""
        await self.connect()
        if (
            isinstance(self.settings, BusSettings)
            and self.settings.replicas > 1
            and self.server_version < _SAFE_REPLICAS
        ):
            server = ".".join(map(str, self.server_version))
            raise SetupError(
                f"Replicas need nats-server 2.10.27 or newer, not {server}. On older servers"
                " two writers can both win a compare-and-swap on a replicated stream, which breaks"
                " the lock on a thread. Upgrade, or use one replica."
            )
        await self.wait_for_streams()

    async def ensure_streams(self) -> None:
        settings = self.settings
        if not isinstance(settings, BusSettings):
            await self.find_shards("events")
            return
        streams: list[str] = []
        for kind, options in _stream_options(self.subjects, settings, self.server_version).items():
            count = {"description": f"{_SHARD_COUNT}{settings.shards}"} if kind in _SHARDED else {}
            shards = _shards_of(kind, await self._ensure_stream(kind, options | count, settings))
            for shard in shards[1:]:
                await self._ensure_stream(shard, options, settings)
            if kind in _SHARDED:
                self.shards[kind] = shards
                if len(shards) != settings.shards:
                    log.warning(_SHARDS_STAY, kind, len(shards))
            streams += map(self.subjects.stream, shards)
        self.streams = streams

    async def find_shards(self, kind: str) -> None:
        """Learn of the shards that other processes have created."""
        info = await self.call(f"$JS.API.STREAM.INFO.{self.subjects.stream(kind)}")
        self.shards[kind] = _shards_of(kind, info["config"])

    async def _ensure_stream(
        self, kind: str, options: dict[str, Any], settings: BusSettings
    ) -> dict[str, Any]:
        source = self.subjects.under(kind)
        config = options | {
            "name": self.subjects.stream(kind),
            "subjects": [source],
            "storage": "file",
            "num_replicas": settings.replicas,
        }
        if "republish" in options:
            config["republish"] = {"src": source, "dest": options["republish"]}
        existing = await self.find_or_create_stream(config)
        if kind == "events":
            self.retention = existing["max_age"] / 1e9 or math.inf
        for key, flag in (("max_age", "--retention"), ("num_replicas", "--replicas")):
            if existing[key] != config.get(key, existing[key]):
                log.warning(_LEFT_AS_IT_IS, config["name"], flag)
        return existing


def _shards_of(kind: str, config: dict[str, Any]) -> list[str]:
    match = re.search(rf"{_SHARD_COUNT}(\d+)", config.get("description", ""))
    return [kind, *(f"{kind}-{number}" for number in range(1, int(match[1]) if match else 1))]


def _stream_options(
    subjects: Subjects, settings: BusSettings, server: tuple[int, int, int]
) -> dict[str, dict[str, Any]]:
    compressed = compression_options(server)
    max_age = int(settings.retention * 1e9)
    return {
        "threads": {**compressed, "republish": subjects.under("log")},
        "events": {**compressed, "republish": subjects.under("live"), "max_age": max_age},
        "frames": {**compressed, "republish": subjects.under("liveframes"), "max_age": max_age},
        "checkpoints": compressed,
        "assistants": {},
        "crons": {"republish": subjects.under("cronlog")},
        "webhooks": {"retention": "workqueue"},
        "store": compressed,
        "agents": {},
        "feedback": {"max_age": max_age},
        "usage": {"max_age": _USAGE_DAYS * 86_400 * 10**9},
        "keys": {},
        "erasures": {},
        "erased": {},
        "rollouts": {"republish": subjects.under("rolloutlog")},
        "tickets": {
            "retention": "workqueue",
            "republish": subjects.under("ticketlog"),
            "max_age": TICKET_SECONDS * 10**9,
        },
        "diagnostics": {"max_age": int(max_age * (1 + DIAGNOSTICS_SLACK))},
    }
