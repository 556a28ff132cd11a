"""Makes the test data of a stored format: python -m tests.storage.record FOLDER

Run it once, with the code of the release that introduces the format. It uses each feature that
stores something, stops the deployment with work under way, and saves what NATS holds. Beside that
it saves what the release answered, which every later release must answer too.
"""

import asyncio
import json
import signal
import sys
import tempfile
from pathlib import Path

from runwire.consumer import Consumer, events
from tests.storage import deployment, streams
from tests.support.official import user
from tests.support.processes import eventually
from tests.support.script import call, script, task
from tests.support.sdk import collect, reaches, saying, sdk_for
from tests.support.sink import holds, start_sink
from tests.support.stack import Stack
from tests.support.webhooks import Receiver

_MODES = ["values", "updates", "messages-tuple"]
_WRITE = call("write_file", file_path="/a", content="kept")


class Recording:
    def __init__(self, stack):
        self.stack = stack
        self.ann, self.admin = deployment.users(stack)
        self.notes = {"settled": [], "busy": [], "cursors": [], "runs": {}}
        """What the test needs to know. A thread is noted as its agent and its id."""

    def thread(self, agent, thread_id, kind="settled"):
        self.notes[kind].append([agent, thread_id])
        return self.ann.thread(agent, thread_id)

    async def conversations(self):
        """Over AG-UI, in both languages."""
        for agent in ("deep", "js"):
            talk = self.thread(agent, f"{agent} talk é")
            remember = call("memory", key=agent, text="remembered")
            first = await talk.run(script([_WRITE, task("aside")], remember, "Done."))
            self.notes["cursors"].append([agent, talk.id, first.id, first.cursors[2]])
            await talk.run(messages=[user("draft", "second")])
            await talk.run(messages=[user("edited", "second")])
            stopped = await talk.submit(script(["half", call("wait", gate="g")]))
            await talk.at_gate("g")
            await talk.abort(stopped)
            await talk.request("PATCH", json={"title": "Renamed", "metadata": {"team": "red"}})
            await talk.request("PUT", f"/runs/{first.id}/feedback", json={"score": 1})
            await talk.request("POST", "/copy", json={"threadId": f"{agent} copy"})
            self.thread(agent, f"{agent} copy")
            await self.thread(agent, f"{agent} approval").run(script(task(call("send", to="a"))))
            await self.thread(agent, f"{agent} question").run(script(call("ask", questions=["?"])))
        again = self.thread("deep", "used again")
        await again.run("deleted")
        await again.delete()
        await again.run("anew")
        await self.thread("deep", "failed").run(script(call("explode")))
        # A thread gets its snapshot and its first segment after 16 runs.
        long = self.thread("plain", "long")
        for turn in range(18):
            await long.run(f"{turn} " * 300)
        minted = await talk.request("POST", "/tokens")
        assert minted.status == 201

    async def api_threads(self, sdk):
        """Over the LangGraph API, in both languages."""
        for agent in ("deep", "js"):
            for name, text in (("said", script(_WRITE, "Done.")), ("gated", _gated())):
                thread = self.thread(agent, f"api {agent} {name}")
                await sdk.threads.create(thread_id=thread.id, metadata={"team": "blue"})
                stream = sdk.runs.stream(thread.id, agent, input=saying(text), stream_mode=_MODES)
                await collect(stream)
        forked = self.thread("steps", "forked").id
        await sdk.runs.wait(forked, "steps", input={"trail": ["a"]}, if_not_exists="create")
        earlier = (await sdk.threads.get_history(forked))[-2]["checkpoint"]
        fork = await sdk.threads.update_state(forked, {"trail": ["fork"]}, checkpoint=earlier)
        await sdk.runs.wait(forked, "steps", checkpoint=fork["checkpoint"])
        self.notes["copy"] = (await sdk.threads.copy(forked))["thread_id"]
        self.thread("steps", self.notes["copy"])
        asks, stops = self.thread("steps", "asks").id, self.thread("steps", "breakpoint").id
        await sdk.runs.wait(asks, "steps", input={"asks": True}, if_not_exists="create")
        options = {"interrupt_before": ["last"], "if_not_exists": "create"}
        await sdk.runs.wait(stops, "steps", input={"trail": []}, **options)
        await sdk.threads.create(thread_id="empty", metadata={"team": "green"})
        await sdk.runs.wait(None, "steps", input={"trail": []})
        commands = f"{self.stack.edges[0].url}/threads/{self.thread('deep', 'commands').id}"
        start = {"assistant_id": "deep", "input": saying("hi")}
        command = {"id": 1, "method": "run.start", "params": start}
        started = await self.ann.request("POST", commands + "/commands", json=command)
        await sdk.runs.join("commands", started.body["result"]["run_id"])

    async def catalog(self, admin):
        made = await admin.assistants.create("steps", name="Mine", context={"tone": "dry"})
        await admin.assistants.update(made["assistant_id"], context={"tone": "warm"})
        self.notes["assistant"] = made["assistant_id"]
        paused = await admin.crons.create_for_thread(
            "forked", "steps", schedule="0 9 * * 1", input={"trail": ["cron"]}, enabled=False
        )
        self.notes["paused_cron"] = paused["cron_id"]
        for fruit in ("apple", "pear", "plum"):
            await admin.store.put_item(["fruit"], fruit, {"text": fruit})
        await admin.store.put_item(["fruit"], "gone", {"text": "gone"})
        await admin.store.delete_item(["fruit"], "gone")

    async def undelivered_webhook(self, sdk, receiver):
        options = {"if_not_exists": "create", "webhook": receiver.url}
        run = await sdk.runs.create("hooked", "steps", input={"trail": []}, **options)
        self.thread("steps", "hooked")
        await eventually(lambda: any(path == "/hook" for path, _, _ in receiver.got))
        self.notes["runs"]["hooked"] = run["run_id"]

    async def readers(self, folder):
        """A consumer group that has acknowledged its first run, and the sink's files."""
        async with Consumer("group", nats=self.stack.nats.url, agent="plain") as consumer:
            while not isinstance((item := await anext(consumer)).event, events.Terminal):
                await item.ack()
            await item.ack()
        sink = await start_sink(self.stack, folder / "analytics")
        await holds(folder / "analytics", 40)
        await eventually(lambda: list((folder / "analytics").glob("feedback/*/*.parquet")))
        sink.signal(signal.SIGTERM)
        await sink.exited()
        (folder / "analytics/_lock").unlink(missing_ok=True)

    async def answers(self):
        """The answers about all that is settled, by the path and the body of each request."""
        requests = [("GET", "/inbox", None), ("GET", "/threads/empty", None)]
        for agent, thread_id in self.notes["settled"]:
            thread = self.ann.thread(agent, thread_id)
            own = thread.url().removeprefix(self.stack.edges[0].url)
            api = "/threads/" + own.rpartition("/")[2]
            requests += [("GET", path, None) for path in (own, api, f"{api}/state", f"{api}/runs")]
            requests.append(("POST", f"{api}/history", {"limit": 3}))
        assistant = f"/assistants/{self.notes['assistant']}"
        requests += [("GET", assistant, None), ("POST", f"{assistant}/versions", {})]
        requests.append(("GET", f"/runs/crons/{self.notes['paused_cron']}", None))
        requests.append(("POST", "/store/namespaces", {}))
        search = {"namespace_prefix": ["fruit"], "query": "pear"}
        requests.append(("POST", "/store/items/search", search))
        found = []
        for method, path, body in requests:
            answer = await self.admin.request(method, self.stack.edges[0].url + path, json=body)
            assert answer.status == 200, (path, answer.body)
            found.append([method, path, body, answer.body])
        return found

    async def work_under_way(self, sdk, admin, workers):
        """Leave runs that are running, handed over, queued and delayed, and a cron that is due."""
        runs, text = self.notes["runs"], script(call("echo", text="once"), call("wait", gate="g"))
        for agent in ("deep", "js", "plain"):
            thread = self.thread(agent, f"{agent} running", "busy")
            stream = await thread.post(text)
            await thread.at_gate("g")
            await stream.until("TOOL_CALL_RESULT")
            self.notes["cursors"].append([agent, thread.id, stream.id, stream.cursors[2]])
            runs[thread.id] = stream.id
            runs[f"{agent} behind"] = await thread.submit("behind")
        thread = self.thread("deep", "api running", "busy")
        options = {"if_not_exists": "create", "stream_mode": _MODES}
        run = await sdk.runs.create(thread.id, "deep", input=saying(text), **options)
        await thread.at_gate("g")
        await reaches(sdk, run, "running")
        runs[thread.id] = run["run_id"]
        crashing, draining = workers
        crashing.kill()
        draining.signal(signal.SIGTERM)
        await draining.exited()
        runs["queued"] = await self.thread("deep", "queued", "busy").submit("queued")
        for name, delay in (("api queued", None), ("soon", 5), ("later", deployment.YEARS)):
            self.thread("deep", name, "busy")
            run = await sdk.runs.create(
                name, "deep", input=saying(name), after_seconds=delay, **options
            )
            runs[name] = run["run_id"]
        await sdk.threads.create(thread_id="scheduled")
        await admin.crons.create_for_thread(
            "scheduled", "deep", schedule="* * * * *", input=saying("cron")
        )

    async def frames(self, sdk):
        """A run's frames, each with its id."""
        [run] = await sdk.runs.list("api deep said")
        parts = await collect(sdk.runs.join_stream(run["thread_id"], run["run_id"]))
        self.notes["runs"]["framed"] = run["run_id"]
        return [[part.id, part.event, part.data] for part in parts]


def _gated():
    return script(call("send", to="a"))


async def record(folder, scratch):
    refusals = [500] * 1000
    async with (
        Stack(scratch) as stack,
        Receiver(*refusals, port=deployment.RECEIVER_PORT) as receiver,
    ):
        deployment.configure(stack)
        await stack.start(edges=0, workers=0)
        edge = await deployment.add_edge(stack)
        await deployment.add_worker(stack, "steps")
        workers = [
            await deployment.add_worker(stack, "deep", "js"),
            await deployment.add_worker(stack, "plain"),
        ]
        recording = Recording(stack)
        async with sdk_for(recording.ann) as sdk, sdk_for(recording.admin) as admin:
            await recording.conversations()
            await recording.api_threads(sdk)
            await recording.catalog(admin)
            await recording.undelivered_webhook(sdk, receiver)
            await recording.readers(folder)
            expected = {"answers": await recording.answers(), "frames": await recording.frames(sdk)}
            await recording.work_under_way(sdk, admin, workers)
        edge.kill()
        await streams.save(stack.nats.url, folder)
        expected |= recording.notes
        (folder / "expected.json").write_text(json.dumps(expected, sort_keys=True) + "\n")


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    target.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(target, Path(scratch)))
