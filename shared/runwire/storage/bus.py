"""The bus: a connection to NATS that also creates Runwire's streams."""

import logging
import math
from typing import Any

from runwire.errors import SetupError
from runwire.nats.jetstream import JetStream
from runwire.nats.subjects import Subjects
from runwire.settings import BusSettings

log = logging.getLogger("runwire.bus")

_SAFE_REPLICAS = (2, 10, 27)
_LEFT_AS_IT_IS = (
    "The stream %s was made with another %s, and stays so. `nats stream edit` changes it."
)


class Bus(JetStream):
    retention = math.inf
    """Seconds that the stream keeps events, which an operator may have changed."""

    async def open(self) -> None:
        """Connect, and create the missing streams. Without `BusSettings`, only wait for them."""
        await self.connect()
        if (
            isinstance(self.settings, BusSettings)
            and self.settings.replicas > 1
            and self.server_version < _SAFE_REPLICAS
        ):
            found = ".".join(map(str, self.server_version))
            raise SetupError(
                f"Replicas need nats-server 2.10.27 or newer, and this is {found}. On older servers"
                " two writers can both win a compare-and-swap on a replicated stream, which breaks"
                " the lock on a thread. Upgrade, or use one replica."
            )
        await self.wait_for_streams()

    async def ensure_streams(self) -> None:
        if not isinstance(self.settings, BusSettings):
            await self.call(f"$JS.API.STREAM.INFO.{self.subjects.stream('events')}")
            return
        for config in _stream_configs(self.subjects, self.settings):
            found = await self.find_or_create_stream(config)
            if "max_age" in config:
                self.retention = found["max_age"] / 1e9 or math.inf
            for key, flag in (("max_age", "--retention"), ("num_replicas", "--replicas")):
                if found[key] != config.get(key, found[key]):
                    log.warning(_LEFT_AS_IT_IS, config["name"], flag)


def _stream_configs(subjects: Subjects, settings: BusSettings) -> list[dict[str, Any]]:
    def stream(kind: str, republish: str | None = None, **limits: int) -> dict[str, Any]:
        source = subjects.under(kind)
        return {
            "name": subjects.stream(kind),
            "subjects": [source],
            "storage": "file",
            "num_replicas": settings.replicas,
            "republish": republish and {"src": source, "dest": subjects.under(republish)},
            **limits,
        }

    return [
        stream("threads", republish="log"),
        stream("events", republish="live", max_age=int(settings.retention * 1e9)),
        stream("checkpoints"),
        stream("store"),
        stream("agents"),
        stream("listing"),
        stream("keys"),
    ]
