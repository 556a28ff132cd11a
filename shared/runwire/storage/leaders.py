"""Spreads the leaders of the shards over a cluster. A leader does most of a stream's work."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

from runwire.nats.connection import BrokerError, Unavailable
from runwire.storage.bus import Bus

_MOST_MOVES = 6
_ELECTION_WAIT = 0.3


def stream_to_move(leaders: dict[str, str], nodes: set[str]) -> str | None:
    """A stream on the busiest node, if that leads two more than some other node."""
    counts = Counter(leaders.values())
    busiest = max(nodes, key=counts.__getitem__)
    if counts[busiest] - min(counts[node] for node in nodes) < 2:
        return None
    return random.choice([stream for stream, leader in leaders.items() if leader == busiest])


async def spread_leaders(bus: Bus) -> None:
    """Move only the leaders of empty shards, so that no run waits for an election."""
    for shards in bus.shards.values():
        for _ in range(_MOST_MOVES * (len(shards) - 1)):
            infos = [await bus.api(f"STREAM.INFO.{bus.subjects.stream(shard)}") for shard in shards]
            if any(info["state"]["last_seq"] or "cluster" not in info for info in infos):
                break
            leaders = {i["config"]["name"]: i["cluster"].get("leader", "") for i in infos}
            replicas = {peer["name"] for i in infos for peer in i["cluster"].get("replicas", ())}
            if all(leaders.values()):
                if not (stream := stream_to_move(leaders, replicas | {*leaders.values()})):
                    break
                with suppress(Unavailable, BrokerError):
                    await bus.call(f"$JS.API.STREAM.LEADER.STEPDOWN.{stream}")
            await asyncio.sleep(_ELECTION_WAIT * random.uniform(1, 2))
