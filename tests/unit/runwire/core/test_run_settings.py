"""What a run takes over from the run before it."""

import pytest

from runwire.agui.input import Answer, Tool
from runwire.core.config import RunConfig
from runwire.core.requests import GraphCommand, GraphInput, StateUpdate, Turn
from runwire.core.run_settings import RunSettings, settings_for

BEFORE = RunSettings(RunConfig(context={"a": 1}), [Tool(name="t")], props={"p": 1}, input={"i": 1})
OWN = RunConfig(context={"b": 2})
YES = [Answer(interrupt_id="q", status="resolved", payload=True)]


@pytest.mark.parametrize(
    ("request_", "context", "has_tools", "props"),
    [
        (Turn(), {}, True, None),
        (Turn(tools=[], config=OWN), {"b": 2}, False, None),
        (Turn(resume=YES), {"a": 1}, True, {"p": 1}),
        (Turn(retry=True, props={"runwire": 1}), {"a": 1}, True, {"p": 1, "runwire": 1}),
        (Turn(resume=YES, props={"q": 2}, config=OWN), {"b": 2}, True, {"q": 2}),
        (GraphInput(input={}, config=OWN), {"b": 2}, False, None),
        (GraphInput(config=OWN), {"a": 1, "b": 2}, True, {"p": 1}),
        (GraphCommand(resume=1, config=OWN), {"a": 1, "b": 2}, True, {"p": 1}),
        (StateUpdate(supersteps=[]), {"a": 1}, True, {"p": 1}),
    ],
)
def test_only_a_request_that_continues_a_turn_keeps_its_settings(
    request_, context, has_tools, props
):
    settings = settings_for(request_, BEFORE)
    assert (settings.config.context, bool(settings.tools)) == (context, has_tools)
    assert settings.props == props
