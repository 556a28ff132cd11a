"""Filling the store quickly, with copies of a real thread's messages under other ids."""

import uuid
from contextlib import asynccontextmanager

import nats
from nats.js.errors import NotFoundError

from runwire.nats.headers import AFTER_HEADER, KEY_HEADER
from runwire.storage.headers import WAKE_HEADER
from tests.support.processes import eventually

KINDS = ("checkpoints", "events", "threads")


@asynccontextmanager
async def broker(stack):
    connection = await nats.connect(stack.nats.url, pending_size=1 << 26)
    try:
        yield connection
    finally:
        await connection.close()


async def last_sequence(connection, kind):
    return (await connection.jetstream().stream_info(f"runwire_{kind}")).state.last_seq


async def copy_thread(ours, connection, prompt, count, agent="bench", kinds=KINDS):
    """Gives the ids of the copies."""
    before = {kind: await last_sequence(connection, kind) for kind in kinds}
    model = uuid.uuid4().hex
    await ours.run(prompt, agent, model)
    ids = [uuid.uuid4().hex for _ in range(count)]
    stored = {kind: await read_after(connection, kind, before[kind]) for kind in kinds}
    key = stored["events"][0].headers[KEY_HEADER]
    last = {kind: before[kind] + len(stored[kind]) for kind in kinds}
    step = max(1, 2000 // max(map(len, stored.values())))
    for start in range(0, count, step):
        for kind, messages in stored.items():
            for thread in ids[start : start + step]:
                for message in messages:
                    moved = last[kind] - before[kind]
                    await publish(connection, message, {model: thread, key: thread[:12]}, moved)
                last[kind] += len(messages)

            async def all_stored(kind=kind):
                return await last_sequence(connection, kind) == last[kind]

            await eventually(all_stored)

    async def all_delivered():
        queue = await connection.jetstream().consumer_info("runwire_threads", f"workers_{agent}")
        return not queue.num_pending and not queue.num_ack_pending

    await eventually(all_delivered, 600)
    return ids


async def read_after(connection, kind, sequence):
    messages = []
    while True:
        try:
            get = connection.jetstream().get_msg(f"runwire_{kind}", sequence + len(messages) + 1)
            messages.append(await get)
        except NotFoundError:
            return messages


async def publish(connection, message, renamed, moved):
    """`moved` is how much later in its stream the copy stands."""
    subject, data = message.subject, message.data or b""
    headers = {k: v for k, v in message.headers.items() if k != WAKE_HEADER and k[:5] != "Nats-"}
    for old, new in renamed.items():
        subject, data = subject.replace(old, new), data.replace(old.encode(), new.encode())
        headers = {name: value.replace(old, new) for name, value in headers.items()}
    if headers.get(AFTER_HEADER, "0") != "0":
        headers[AFTER_HEADER] = str(int(headers[AFTER_HEADER]) + moved)
    await connection.publish(subject, data, headers=headers)
