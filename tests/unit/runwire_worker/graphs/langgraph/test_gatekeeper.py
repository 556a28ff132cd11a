"""Which calls the gatekeeper refuses."""

import pytest
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, LLMResult

from runwire_worker.graphs.interface import CallRule
from runwire_worker.graphs.langgraph.gatekeeper import Gatekeeper, refusal_for

REJECTED = CallRule("c", "send", {"to": "a"}, "no")
EDITED = CallRule("c", "send", {"to": "b"}, None)
WITH_NO_ID = CallRule(None, "send", {"to": "a"}, "no")


@pytest.mark.parametrize(
    ("rules", "call_id", "tool", "to", "refusal"),
    [
        ([REJECTED], "c", "send", "a", "no"),
        ([REJECTED], "c", "send", "changed by a middleware", "no"),
        ([REJECTED], "other", "send", "a", None),
        ([REJECTED], "c", "other", "a", None),
        ([REJECTED, EDITED], "c", "send", "b", None),
        ([WITH_NO_ID], "any", "send", "a", "no"),
        ([WITH_NO_ID], "any", "send", "b", None),
    ],
)
def test_the_refusal_of_a_call(rules, call_id, tool, to, refusal):
    assert refusal_for(rules, call_id, tool, {"to": to}) == refusal


def test_a_new_call_with_an_old_id_is_not_refused():
    gatekeeper = Gatekeeper([REJECTED])
    assert gatekeeper.refusal("send", "c", {"to": "a"}) == "no"
    reply = AIMessage("", tool_calls=[{"id": "c", "name": "send", "args": {}}])
    gatekeeper.on_llm_end(LLMResult(generations=[[ChatGeneration(message=reply)]]))
    assert gatekeeper.refusal("send", "c", {"to": "a"}) is None
