"""What 0.1.0 stored opens whole, and goes on."""

import json
import shutil
from pathlib import Path

from tests.storage.comparing import differences
from tests.storage.streams import create_stream, restore_messages
from tests.support.access import SECRET, as_user
from tests.support.official import user
from tests.support.script import approve, call, said, script
from tests.support.sink import holds, rows, start_sink
from tests.support.stack import targets

# Never made again: every later release must open it as it is.
FORMAT_1 = Path(__file__).parent / "format-1"


async def test_format_1(quick):
    await quick.start(workers=0, edge=["--jwt-secret", SECRET])
    await create_stream(quick.nats.url, "listing")  # Only 0.1.0 made it.
    await restore_messages(quick.nats.url, FORMAT_1)
    ann, shown = as_user(quick, "ann"), json.loads((FORMAT_1 / "threads.json").read_text())
    assert {listed["threadId"] for listed in await ann.listing()} == set(shown)
    for thread_id, wanted in shown.items():
        thread = ann.thread(id=thread_id)
        assert differences(await thread.get(), wanted) == []
        replay = await (await thread.watch(f"/runs/{wanted['runs'][0]['runId']}/events"))
        assert said((await quick.official.fold(replay.events)).messages, "user")
    await quick.add_worker(*targets("deep", "plain"))
    talk, waits, spliced = (
        ann.thread(id="talk é"),
        ann.thread(id="waits"),
        ann.thread("plain", "spliced"),
    )
    await talk.run(script([call("read_file", file_path="/a"), call("memory", key="k")]))
    assert {"edited", "half", "remembered"} <= set(talk.model_saw()) and "kept" in talk.model_saw()[
        -2
    ]
    await talk.run(messages=[user("edited again", "second")])
    assert talk.model_saw()[-2:] == ["Done.", "edited again"]
    await waits.run(resume=list(map(approve, shown["waits"]["interrupts"])))
    assert len(waits.ledger.read("send")) == 1
    await spliced.run("next")
    assert spliced.model_saw()[::2] == ["0 " * 300, "1 " * 300, "2 " * 300, "next"]

    folder = shutil.copytree(FORMAT_1 / "analytics", quick.folder / "analytics")
    await start_sink(quick, folder)
    await holds(folder, 13)
    assert rows(folder, "SELECT count(*), count(DISTINCT run_id) FROM runs") == [(13, 13)]
