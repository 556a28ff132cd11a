"""An approval holds when the agent's code changes between the question and the answer."""

import signal
from functools import partial

import pytest

from tests.support.projects import target
from tests.support.script import answer, approve, call, of_type, said, script, task

CALLS = [call("send", "s", to="ann"), call("pay", "p", amount=1)]
NO, YES = {"approved": False}, {"approved": True}


class Deployment:
    def __init__(self, stack, agent):
        self.stack, self.agent = stack, agent
        self.thread = stack.thread(agent)
        self.tab = self.thread.tab()

    async def deploy(self, *flags, **env):
        for worker in self.stack.workers:
            worker.signal(signal.SIGTERM)
            await worker.exited()
        self.stack.workers.clear()
        await self.stack.add_worker(target(self.agent), *flags, env=env)

    def ran(self):
        return [
            entry["kind"] for entry in self.thread.ledger.read() if entry["kind"] in ("send", "pay")
        ]

    async def decide(self, run, **decisions):
        """The run must be asking about exactly these tools."""
        asked = {one["metadata"]["runwire"]["tool"]: one for one in run.interrupts}
        assert asked.keys() == decisions.keys()
        return await self.tab.run(resume=[answer(asked[tool], d) for tool, d in decisions.items()])


@pytest.fixture
async def agent(quick):
    return Deployment(await quick.start(workers=0), "deployed")


@pytest.mark.parametrize("inside", [False, True], ids=["the agent's", "a subagent's"])
@pytest.mark.parametrize("gates", ["pay", "pay send"])
async def test_a_rejected_call_never_runs_and_a_newly_gated_one_is_asked_about(
    agent, gates, inside
):
    await agent.deploy(GATES="send")
    first = await agent.tab.run(script(task(CALLS)) if inside else script(CALLS))
    await agent.deploy(GATES=gates)
    second = await agent.decide(first, send=NO)
    assert agent.ran() == []
    stale = await agent.thread.run(resume=[approve(first.interrupts[0])])
    assert stale.outcome == "interrupt" and agent.ran() == []
    run = await agent.decide(second, pay=YES)
    assert (run.outcome, agent.ran()) == ("success", ["pay"])
    await agent.thread.agrees(run)
    assert (await agent.tab.run("next")).outcome == "success"


@pytest.mark.parametrize("old", ["batched", "per_call"])
@pytest.mark.parametrize(
    "new",
    [
        {"GATES": ""},
        {"GATES": "pay"},
        {"GATES": "send pay"},
        {"GATES": "send pay", "MODE": "per_call"},
    ],
)
async def test_each_decision_stays_with_its_call(agent, old, new):
    await agent.deploy(GATES="send pay", MODE=old)
    asked = await agent.tab.run(script(CALLS, "end"))
    await agent.deploy(**new)
    run = await agent.decide(asked, send=NO, pay=YES)
    assert (run.outcome, agent.ran(), said(run.messages)) == ("success", ["pay"], ["end"])


async def test_an_edited_call_never_runs_as_the_model_made_it(agent):
    await agent.deploy(GATES="send")
    asked = await agent.tab.run(script(CALLS[0]))
    await agent.deploy(GATES="pay")
    run = await agent.decide(asked, send={"approved": True, "editedArgs": {"to": "bob"}})
    assert agent.ran() == [] and "bob" in said(run.messages, "tool")[0]


async def test_a_call_that_got_past_the_old_gates_does_not_run_unasked(agent):
    await agent.deploy(GATES="send")
    asked = await agent.tab.run(script(call("ask_age", "a")))
    await agent.deploy(GATES="ask_age")
    run = await agent.tab.run(resume=[answer(asked.interrupts[0], {"years": 7})])
    assert "needs approval" in said(run.messages, "tool")[0]


async def test_an_answer_does_not_go_to_another_question(quick):
    agent = Deployment(await quick.start(workers=0), "renamed")
    await agent.deploy(NODE="a", ASKS="Keep it?")
    asked = await agent.tab.run("hi")
    await agent.deploy("--agent-version", "2", NODE="a", ASKS="Delete it?")
    again = await agent.tab.run(resume=[answer(asked.interrupts[0], "yes")])
    assert again.interrupts[0]["message"] == "Delete it?"
    assert again.interrupts[0]["id"] != asked.interrupts[0]["id"]
    await agent.deploy(NODE="b", ASKS="Delete it?")
    gone = await agent.tab.run(resume=[answer(again.interrupts[0], "yes")])
    assert gone.outcome == "step_gone"
    asked = await agent.tab.run("next", resume=[cancel(again.interrupts[0])])
    assert said((await agent.tab.run(resume=[answer(asked.interrupts[0], "no")])).messages) == [
        "no"
    ]


async def test_each_run_records_its_agents_version(agent):
    for flags, gates in (
        ((), "send"),
        ((), "send"),
        ((), "pay"),
        (("--agent-version", "v7"), "pay"),
    ):
        await agent.deploy(*flags, GATES=gates)
        await agent.tab.run("hi")
    first, same, other, named = [run["agentVersion"] for run in (await agent.thread.get())["runs"]]
    assert first == same != other and named == "v7"


@pytest.mark.parametrize("new", [{"GATES": ""}, {"GATES": "pay"}, {"GATES": "send pay"}])
async def test_a_cancelled_call_that_could_not_be_rejected_never_runs(agent, new):
    await agent.deploy(GATES="send pay", DECISIONS="approve")
    send, pay = (await agent.tab.run(script(CALLS, "end"))).interrupts
    await agent.deploy(**new)
    await agent.tab.run(resume=[{"interruptId": send["id"], "status": "cancelled"}, approve(pay)])
    assert (await agent.tab.run("next")).outcome == "success"
    assert agent.ran() == []


async def test_a_middleware_does_not_carry_out_a_rejected_call(quick):
    agent = Deployment(await quick.start(workers=0), "remote")
    await agent.deploy(GATES="send pay")
    asked = await agent.tab.run(script(CALLS, "end"))
    await agent.deploy(GATES="")
    run = await agent.decide(asked, send=NO, pay=YES)
    assert (run.outcome, agent.ran()) == ("success", ["pay"])


def cancel(interrupt):
    return {"interruptId": interrupt["id"], "status": "cancelled"}


@pytest.mark.parametrize(
    ("name", "asks", "reply", "outcome", "ran", "is_told"),
    [
        ("own_gate", "", partial(answer, payload=NO), "success", [], False),
        ("own_gate", "", cancel, "cancelled", [], False),
        ("own_gate", "yes", partial(answer, payload=YES), "success", ["send"], False),
        ("own_gate_in_node", "", cancel, "cancelled", [], False),
        ("own_gate_in_node", "yes", partial(answer, payload=NO), "success", [], False),
        ("own_gate_in_node", "", partial(answer, payload=YES), "success", ["send"], True),
    ],
)
async def test_a_question_of_the_graphs_own_may_be_gone(
    quick, name, asks, reply, outcome, ran, is_told
):
    agent = Deployment(await quick.start(workers=0), name)
    await agent.deploy(ASKS="yes")
    [asked] = (await agent.tab.run(script(call("send"), "end"))).interrupts
    await agent.deploy("--agent-version", "2", ASKS=asks)
    run = await agent.tab.run(resume=[reply(asked)])
    assert (run.outcome, agent.ran()) == (outcome, ran)
    assert ("without asking" in str(of_type(run.events, "CUSTOM"))) is is_told
    assert (await agent.tab.run("next")).outcome in ("success", "interrupt")


async def test_a_cancelled_node_does_not_run_with_an_answered_one(quick):
    agent = Deployment(await quick.start(workers=0), "own_gate_beside_a_question")
    await agent.deploy(ASKS="yes")
    asked = {one["message"]: one for one in (await agent.tab.run("go")).interrupts}
    await agent.deploy("--agent-version", "2", ASKS="")
    run = await agent.tab.run(
        resume=[cancel(asked["Send it?"]), answer(asked["Which colour?"], "red")]
    )
    assert (run.outcome, agent.ran()) == ("cancelled", [])
    assert "another question" in str(of_type(run.events, "CUSTOM"))


async def test_a_narrower_gate_lets_no_rejected_call_through(quick):
    agent = Deployment(await quick.start(workers=0), "remote")
    await agent.deploy(GATES="send")
    calls = [call("send", "no", to="ann"), call("send", "yes", to="bob")]
    first, second = (await agent.tab.run(script(calls, "end"))).interrupts
    await agent.deploy(GATES="send", ONLY_CALL="yes")
    run = await agent.tab.run(resume=[answer(first, NO), answer(second, YES)])
    assert (run.outcome, agent.ran()) == ("success", ["send"])
