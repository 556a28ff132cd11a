import jsonschema

from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.mcp.tools import thread_in, tool_of


def agent_with(**state):
    return AgentInfo(name="a", state=state, tools=[], capabilities={})


def list_of(kind):
    return {"type": "array", "items": {"$ref": "#/$defs/Item"}, "$defs": {"Item": {"type": kind}}}


def test_two_keys_can_define_one_name_in_different_ways():
    tool = tool_of(agent_with(words=list_of("string"), counts=list_of("integer")))
    fits = jsonschema.Draft202012Validator(tool.input_schema).is_valid
    assert fits({"words": ["a"], "counts": [1]})
    assert not fits({"words": [1]}) and not fits({"counts": ["a"]})


def test_a_graph_keeps_its_own_key_thread_id():
    arguments, meta = {"thread_id": "theirs"}, {"runwire/thread_id": "ours"}
    assert thread_in(agent_with(thread_id={}), arguments, meta) == ("ours", arguments)
    assert thread_in(agent_with(), arguments, {}) == ("theirs", {})
