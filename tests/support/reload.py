"""Print the state that a thread's stored checkpoints give. usage: NATS_URL THREAD_ID"""

import asyncio
import json
import sys

from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.storage.checkpoints.journals import checkpoint_journal
from runwire.storage.threads.log import ThreadLog
from runwire_worker.persistence.checkpoint_log import CheckpointLog, LoadedCheckpoints
from runwire_worker.persistence.saver import JetStreamSaver
from tests.agents.graphs import deep


def comparable(values):
    return {
        "messages": [[m.type, m.content, getattr(m, "tool_calls", [])] for m in values["messages"]],
        "files": {path: file["content"] for path, file in values["files"].items()},
    }


async def main(url, thread_id):
    bus = Bus(BusSettings(nats=url), "reload")
    await bus.open()
    thread = await ThreadLog(bus, "deep", thread_id).refresh()
    log = CheckpointLog(
        checkpoint_journal(bus, thread), thread.incarnation, sys.maxsize, LoadedCheckpoints()
    )
    await log.load()
    graph = deep().copy({"checkpointer": JetStreamSaver(log)})
    state = await graph.aget_state({"configurable": {"thread_id": thread_id}})
    print(json.dumps(comparable(state.values)))
    await bus.close()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
