"""What one client does on one thread, from a seed. It goes by what its server has answered."""

import json
import random

from langgraph_sdk.errors import APIStatusError

from tests.oracle.api.plans import blocks_in

MODES = ("values", "updates", "messages", "messages-tuple", "custom", "tasks", "checkpoints")
MODES += ("debug", "events")
_STEPS = ("turn",) * 6 + ("update", "update", "command", "fork", "copy", "cancel", "fail", "search")
_ANSWERS = ["yes", False, 0, {"a" * 40: 1}, ["x"], {"approved": True, "by": "ann"}]
_LENGTH = 5


def saying(text):
    return {"messages": [{"role": "user", "content": text}]}


def answer_to(question, choose):
    if isinstance(question, dict) and question.keys() & {"action_requests", "actionRequests"}:
        decision = choose.choice([{"type": "approve"}, {"type": "reject", "message": "No."}])
        return {"decisions": [decision], "reviewer": "ann"}
    return choose.choice(_ANSWERS)


class Session:
    """Each method named in `_STEPS` makes requests, and notes their answers."""

    def __init__(self, client, seed, plan):
        self.transcript = []
        """For each request its kind, what it sent, and its answer."""
        self._client, self._seed, self._plan = client, seed, plan
        self._choose = random.Random(f"session {seed}")
        self._assistant, self._thread, self._state = f"seed_{seed}", None, None
        self._settings = {}
        self._has_dropped_step = False

    async def play(self):
        client, choose = self._client, self._choose
        if choose.random() < 0.3:
            config = {"configurable": {"flavour": choose.choice(["sour", "sweet"])}}
            made = await self._note("assistant", client.assistants.create, self._assistant, config)
            self._assistant = made["assistant_id"]
        made = await self._note("thread", client.threads.create, metadata={"seed": self._seed})
        self._thread = made["thread_id"]
        for step in ["turn", *choose.choices(_STEPS, k=_LENGTH - 1)]:
            await getattr(self, step if self._is_comparable(step) else "turn")()
            await self._look()
        await self._note("history", client.threads.get_history, self._thread, limit=6)
        await self._note("runs", client.runs.list, self._thread)
        return self.transcript

    def _is_comparable(self, step):
        """After these, an accepted difference would leave nothing more to compare."""
        if step == "fork":
            return not self._has_dropped_step
        return step not in ("fail", "cancel") or not self._has_partial_step

    @property
    def _has_partial_step(self):
        """A task of the open step has finished, or is a subgraph."""
        tasks = self._state.get("tasks", ()) if self._state else ()
        return any(task.get("result") or task.get("state") for task in tasks)

    async def turn(self):
        choose, state = self._choose, self._state or {"tasks": [], "next": []}
        asked = [
            one for task in state["tasks"] if not task.get("result") for one in task["interrupts"]
        ]
        asked.sort(key=lambda one: json.dumps(one["value"]))  # Their order is a matter of chance.
        if not (asked or state["next"]) or (choose.random() < 0.1 and not self._has_partial_step):
            await self._run(input=saying(choose.choice(["hello", "more"])))
        elif not asked:
            await self._run(input=None)
        elif len(asked) == 1 and choose.random() < 0.6:
            await self._run(command={"resume": answer_to(asked[0]["value"], choose)})
        else:
            some = choose.sample(asked, choose.randint(1, len(asked)))
            resume = {one["id"]: answer_to(one["value"], choose) for one in some}
            await self._run(command={"resume": resume})

    async def fail(self):
        await self._run(input=saying("fail"))

    async def command(self):
        if names := [block["name"] for block in self._plan["blocks"]]:
            goto = self._choose.choice([None, *names])
            await self._run(command={"update": {"value": "commanded"}, "goto": goto})

    async def update(self):
        if not self._plan["blocks"]:
            return
        inner = [task["state"] for task in self._state["tasks"] if task["state"]]
        where = {"as_node": self._choose.choice([None, "begin", self._plan["blocks"][0]["name"]])}
        if inner and self._choose.random() < 0.7:
            where = {"checkpoint": inner[0]["checkpoint"]}
        values = self._choose.choice([{"value": "new"}, {"log": ["added"]}, saying("edited")])
        await self._note("update", self._client.threads.update_state, self._thread, values, **where)

    async def fork(self):
        threads = self._client.threads
        states = await self._note("history", threads.get_history, self._thread, limit=4)
        if isinstance(states, list) and states[1:]:
            checkpoint_id = self._choose.choice(states[1:])["checkpoint"]["checkpoint_id"]
            given = self._choose.choice([None, saying("instead")])
            await self._run(input=given, checkpoint_id=checkpoint_id)

    async def copy(self):
        copied = await self._note("thread", self._client.threads.copy, self._thread)
        self._thread = copied["thread_id"]

    async def cancel(self):
        action = self._choose.choice(["interrupt", "rollback"])
        self._settings, self._has_dropped_step = {}, True
        runs, thread = self._client.runs, self._thread
        async for part in runs.stream(
            thread, self._assistant, input=saying("wait"), stream_mode="custom"
        ):
            if part.event == "metadata":
                run_id = part.data["run_id"]
            elif part.data == "waiting":
                await self._note("cancel", runs.cancel, thread, run_id, wait=True, action=action)

    async def search(self):
        status = self._choose.choice([None, "idle", "interrupted", "error"])
        wanted = {
            "metadata": {"seed": self._seed, "graph_id": f"seed_{self._seed}"},
            "status": status,
        }
        await self._note("search", self._client.threads.search, sort_by="created_at", **wanted)
        await self._note("count", self._client.threads.count, **wanted)

    async def _look(self):
        threads = self._client.threads
        self._state = await self._note("state", threads.get_state, self._thread, subgraphs=True)
        await self._note("thread", threads.get, self._thread)

    async def _run(self, **body):
        choose, runs, settings = self._choose, self._client.runs, {}
        if choose.random() < 0.2:
            sent = choose.choice([{"flavour": "sweet"}, {"size": 2}])
            settings = choose.choice([{"context": sent}, {"config": {"configurable": sent}}])
        # Only Runwire keeps the settings for a run that goes on, so the session sends them again.
        self._settings = settings if body.get("input") else self._settings
        body |= self._settings
        if body.get("input") and "checkpoint_id" not in body:
            self._has_dropped_step |= bool(self._state and self._state.get("tasks"))
        if choose.random() < 0.05 and (names := [b["name"] for b in blocks_in(self._plan)][:1]):
            body[choose.choice(["interrupt_before", "interrupt_after"])] = names
        way = choose.choice(["stream", "stream", "stream", "wait", "rejoin"])
        if way == "wait":
            await self._note(
                "output", runs.wait, self._thread, self._assistant, raise_error=False, **body
            )
            return
        body["stream_mode"] = choose.sample(MODES, choose.randint(1, 2))
        body["stream_subgraphs"] = choose.random() < 0.5
        await self._note("frames", self._stream if way == "stream" else self._rejoin, **body)

    async def _stream(self, **body):
        parts = self._client.runs.stream(self._thread, self._assistant, **body)
        return [{"event": part.event, "data": part.data} async for part in parts]

    async def _rejoin(self, **body):
        runs = self._client.runs
        run = await runs.create(self._thread, self._assistant, stream_resumable=True, **body)
        await runs.join(self._thread, run["run_id"])
        parts = runs.join_stream(self._thread, run["run_id"], last_event_id="-1")
        return [{"event": part.event, "data": part.data} async for part in parts]

    async def _note(self, kind, request, *given, **named):
        try:
            answer = await request(*given, **named)
        except APIStatusError as error:
            answer = {"refused": error.status_code, "detail": error.message}
        sent = f"{request.__name__.strip('_')} {json.dumps([*given[1:], named])}"
        self.transcript.append((kind, sent, json.loads(json.dumps(answer))))
        return answer
