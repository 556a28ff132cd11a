"""Stores that a release wrote, as files. To add one: python -m tests.storage.snapshots FOLDER"""

import asyncio
import gzip
import json
import sys
import tempfile
from pathlib import Path

import msgspec
import nats

from tests.harness.access import SECRET, as_user
from tests.harness.network import ask, numbered
from tests.harness.official import user
from tests.harness.script import call, script, task
from tests.harness.stack import Stack
from tests.operating.test_sink import holds, start_sink

KINDS = ("threads", "events", "checkpoints", "store", "agents", "listing", "keys")
THREADS = ("talk é", "waits", "used again")


async def restore(url, folder):
    """Into empty streams, at the same sequences."""
    client = await nats.connect(url)
    streams = msgspec.msgpack.decode(gzip.decompress((folder / "streams.msgpack.gz").read_bytes()))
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


async def record(folder, scratch):
    async with Stack(scratch) as stack:
        ann = as_user(await stack.start(edge=["--jwt-secret", SECRET]), "ann")
        talk, waits, again = (ann.thread(id=name) for name in THREADS)
        await again.run("deleted")
        await again.delete()
        await again.run("anew")
        write = call("write_file", file_path="/a", content="kept")
        remember = call("memory", key="k", text="remembered")
        await talk.run(script([{"think": "Hm."}, write, task("aside")], remember, "Done."))
        await talk.run(messages=[user("draft", "second")])
        await talk.run(messages=[user("edited", "second")])
        stopped = await talk.submit(script(["half", call("wait", gate="g")]))
        await talk.at_gate("g")
        await talk.abort(stopped)
        await waits.run(script(task(call("send", to="a"))))
        await stack.add_worker("plain=tests.agents.graphs:plain")
        spliced = ann.thread("plain", "spliced")
        for turn in range(3):
            await spliced.run(f"{turn} " * 300)
        await talk.request("POST", "/tokens")
        sink = await start_sink(stack, folder / "analytics")
        await holds(folder / "analytics", 9)
        sink.kill()
        (folder / "analytics/_lock").unlink()
        shown = {thread.id: await thread.get() for thread in (talk, waits, again)}
        (folder / "threads.json").write_text(json.dumps(shown, indent=1) + "\n")
        streams = {kind: await numbered(stack.nats.url, kind) for kind in KINDS}
        (folder / "streams.msgpack.gz").write_bytes(gzip.compress(msgspec.msgpack.encode(streams)))


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(target, Path(scratch)))
