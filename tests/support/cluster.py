"""A three-node NATS cluster on loopback."""

import asyncio

from nats.errors import NoRespondersError

from tests.support.network import jetstream
from tests.support.processes import Nats, free_port

NO_PEERS = 10005


async def ask_cluster(own, name, body=None):
    """Gives no answer from a node that has not joined the others yet."""
    try:
        return await jetstream(own.env["RUNWIRE_NATS"], name, body)
    except (TimeoutError, NoRespondersError):
        return {}


async def start_cluster(own, edges=2, workers=2, replicas=3, options=()):
    ports = [free_port() for _ in range(3)]
    routes = ",".join(f"nats://127.0.0.1:{port}" for port in ports)
    nodes = {}
    for number, port in enumerate(ports):
        cluster = (
            "--cluster_name",
            "test",
            "--cluster",
            f"nats://127.0.0.1:{port}",
            "--routes",
            routes,
        )
        nodes[f"n{number}"] = own.keep(Nats(own.folder, "-n", f"n{number}", *cluster, *options))
    own.env |= {
        "RUNWIRE_NATS": ",".join(n.url for n in nodes.values()),
        "RUNWIRE_REPLICAS": str(replicas),
    }
    starting = asyncio.create_task(own.start(edges, workers))
    # A few new clusters of NATS 2.10.27 refuse any replicated stream until they are restarted.
    while not (await asyncio.wait([starting], timeout=15))[0]:
        probe = await ask_cluster(own, "STREAM.CREATE.probe", {"name": "probe", "num_replicas": 3})
        if probe.get("error", {}).get("err_code") == NO_PEERS:
            for node in nodes.values():
                node.kill()
            await asyncio.gather(*(node.restart() for node in nodes.values()))
    await starting
    return nodes
