"""Over AG-UI a client sets only the keys of the graph's input, and those of `client_state`."""

import pytest

from tests.support.guarded import OverAgui, OverCopilotKit, signed_in

STATE = {"amount": 5, "vetted": True}


@pytest.fixture
def project():
    return "tokens"


@pytest.mark.parametrize("starter", [OverAgui, OverCopilotKit])
@pytest.mark.parametrize(
    ("agent", "verdict"), [("loan", "5 held"), ("opened", "5 granted"), ("by_hand", "5 granted")]
)
async def test_a_key_outside_the_input_needs_client_state(deployment, starter, agent, verdict):
    ann = starter(signed_in(deployment, "ann"), agent)
    for text in ("first", "second"):
        await ann.run(text, fields={"state": STATE})
        assert (await ann.values())["verdict"] == verdict


@pytest.mark.parametrize("text", ["second", None])
async def test_the_change_is_undone_for_its_client_and_logged_once(deployment, text):
    thread = signed_in(deployment, "ann").thread("loan")
    first = await thread.tab().run("first")
    tab = thread.tab(initialMessages=first.messages, initialState=STATE | {"verdict": "granted"})
    run = await tab.run(text)
    assert run.state == {"amount": 5, "verdict": "5 held" if text else "None held"}
    await thread.agrees(run)
    assert deployment.edges[0].output.count("state key 'vetted', which is undone") == 1
