"""Saves all that a NATS server holds to a file, and puts it back into another server.

The file does not depend on a release of NATS, and its messages do not expire. It has each message
at its sequence, each stream's configuration, and how far each durable consumer had come.
"""

import gzip
import json

import msgspec
import nats

from tests.support.network import ask, numbered

_MESSAGES, _CONFIGS = "streams.msgpack.gz", "streams.json"


async def save(url, folder):
    client, messages, configs = await nats.connect(url), {}, {}
    for stream in (await ask(client, "STREAM.LIST"))["streams"]:
        name = stream["config"]["name"]
        kind = name.removeprefix("runwire_")
        consumers = (await ask(client, f"CONSUMER.LIST.{name}"))["consumers"]
        messages[kind] = await numbered(url, kind)
        configs[kind] = {
            "stream": stream["config"],
            "consumers": [
                {"config": found["config"], "acknowledged": found["ack_floor"]["stream_seq"]}
                for found in consumers
                if "durable_name" in found["config"]
            ],
        }
    await client.close()
    (folder / _MESSAGES).write_bytes(gzip.compress(msgspec.msgpack.encode(messages)))
    (folder / _CONFIGS).write_text(json.dumps(configs, indent=1, sort_keys=True) + "\n")


async def restore(url, folder):
    """Create the streams and their consumers in an empty server, and fill them."""
    client, configs = await nats.connect(url), json.loads((folder / _CONFIGS).read_text())
    for kind, saved in configs.items():
        assert "error" not in await ask(client, f"STREAM.CREATE.runwire_{kind}", saved["stream"])
    await client.close()
    await restore_messages(url, folder)
    client = await nats.connect(url)
    for saved in configs.values():
        for consumer in saved["consumers"]:
            await _create_consumer(client, saved["stream"], **consumer)
    await client.close()


async def create_stream(url, kind):
    client, config = await nats.connect(url), {"subjects": [f"runwire.{kind}.>"]}
    name = f"runwire_{kind}"
    assert "error" not in await ask(client, f"STREAM.CREATE.{name}", config | {"name": name})
    await client.close()


async def restore_messages(url, folder):
    """Fill streams that exist and are empty. Each message gets the sequence that it had."""
    client = await nats.connect(url)
    streams = msgspec.msgpack.decode(gzip.decompress((folder / _MESSAGES).read_bytes()))
    for kind, messages in streams.items():
        last = 0
        for seq, subject, headers, body in messages:
            for missing in range(last + 1, seq):
                await client.request(subject)
                await ask(client, f"STREAM.MSG.DELETE.runwire_{kind}", {"seq": missing})
            ours = {key: value for key, value in headers.items() if not key.startswith("Nats-")}
            last = json.loads((await client.request(subject, body, headers=ours)).data)["seq"]
            assert last == seq
    await client.close()


async def _create_consumer(client, stream, config, acknowledged):
    # A stream that is a work queue holds only what is not acknowledged.
    if stream["retention"] != "workqueue":
        start = max(acknowledged + 1, config.get("opt_start_seq", 1))
        config = config | {"deliver_policy": "by_start_sequence", "opt_start_seq": start}
    subject = f"CONSUMER.DURABLE.CREATE.{stream['name']}.{config['durable_name']}"
    answer = await ask(client, subject, {"stream_name": stream["name"], "config": config})
    assert "error" not in answer, answer
