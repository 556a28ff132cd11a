"""Content as the providers' JavaScript packages give it, and what viewers get of it."""

import json

import pytest
from langchain_core.messages import HumanMessage

from runwire_worker.graphs.json_values import to_json
from runwire_worker.graphs.langgraph.content import text_and_reasoning
from runwire_worker.graphs.langgraph.messages import from_langchain
from runwire_worker.graphs.node.values import Decoder, encode

SAID = {"type": "text", "text": "Hi"}
PICTURE = {"type": "image", "mimeType": "image/png", "data": "aW1n"}
SHOWN = {"type": "image", "source": {"type": "data", "value": "aW1n", "mimeType": "image/png"}}
THOUGHT = {"type": "text", "text": "Hm", "thought": True}


def from_node(provider, content, aside=None, tag="message", **about):
    fields = {"type": "ai", "content": content, "additional_kwargs": aside}
    fields["response_metadata"] = {"model_provider": provider, **about}
    return Decoder().decode(json.dumps({"\0": tag, "number": 1, "fields": fields}).encode())


@pytest.mark.parametrize(
    ("provider", "content", "aside"),
    [
        (
            "openai",
            [{"type": "reasoning", "reasoning": "Hm"}],
            {"reasoning": {"summary": [{"type": "summary_text", "text": "Hm"}]}},
        ),
        ("google", [THOUGHT], None),
        ("google", "Hm", {"originalTextContentBlock": THOUGHT}),
        ("google-genai", [{"type": "thinking", "thinking": "Hm"}], None),
        ("bedrock-converse", [{"type": "reasoning_content", "reasoningText": {"text": "Hm"}}], {}),
        ("deepseek", "", {"reasoning_content": "Hm"}),
    ],
)
def test_reasoning_is_read_once_and_is_not_text(provider, content, aside):
    assert text_and_reasoning(from_node(provider, content, aside, "chunk")) == ("", "Hm")
    whole = from_langchain(from_node(provider, content, aside), "m")
    assert (whole.content, whole.reasoning, whole.extras) == ("", "Hm", {})


@pytest.mark.parametrize(
    ("provider", "block", "aside"),
    [
        (
            "openai",
            PICTURE,
            {"tool_outputs": [{"type": "image_generation_call", "id": "i", "result": "aW1n"}]},
        ),
        (
            "google-genai",
            {"type": "inlineData", "inlineData": {"mimeType": "image/png", "data": "aW1n"}},
            None,
        ),
        ("google-vertexai", PICTURE | {"type": "media"}, None),
    ],
)
def test_a_generated_image_is_shown_once_and_stays_as_it_came(provider, block, aside):
    message = from_node(provider, [SAID, block], aside)
    assert from_langchain(message, "m").extras == {"parts": [SHOWN]}
    assert to_json(message)["content"] == encode(message)["content"] == [SAID, block]


def test_a_citation_has_the_keys_that_it_has_in_python():
    cited = {"type": "citation", "url": "https://example.org"}
    message = from_node("openai", [SAID | {"annotations": [cited | {"startIndex": 1}]}])
    assert from_langchain(message, "m").extras == {"citations": [cited | {"start_index": 1}]}


def test_a_providers_own_tool_has_its_result():
    blocks = [
        {"type": "server_tool_call", "id": "s", "name": "web_search", "args": {}},
        {"type": "server_tool_call_result", "toolCallId": "s", "output": "found"},
    ]
    found = from_langchain(from_node("anthropic", blocks, output_version="v1"), "m")
    assert ([call.result for call in found.provider_calls], found.extras) == (["found"], {})


def test_a_call_among_the_content_is_not_shown_again():
    block = {"type": "functionCall", "functionCall": {"name": "echo", "args": {}}}
    assert from_langchain(from_node("google-genai", [block]), "m").extras == {}


def test_an_attachment_goes_to_node_as_a_standard_block():
    sent = encode(HumanMessage([{"type": "image", "mime_type": "image/png", "base64": "aW1n"}]))
    assert (sent["content"], sent["response_metadata"]) == ([PICTURE], {"output_version": "v1"})


def test_the_leftover_of_a_providers_own_tool_is_no_call():
    message = from_node("anthropic", [SAID])
    message.invalid_tool_calls = [{"id": None, "name": None, "args": '{"query": "a"}'}]
    assert from_langchain(message, "m").tool_calls == []


@pytest.mark.new_libraries
def test_a_refusal_of_anthropic():
    aside = {"stop_reason": "refusal", "stop_details": {"explanation": "No."}}
    found = from_langchain(from_node("anthropic", [], aside), "m")
    assert (found.content, found.extras) == ("No.", {"refusal": True})


def test_a_late_or_failed_result_of_a_providers_tool_is_kept():
    late = {"type": "web_search_tool_result", "tool_use_id": "earlier", "content": "found"}
    [block] = from_langchain(from_node("anthropic", [late]), "m").extras["blocks"]
    assert block["output"] == "found"
    failed = {"type": "mcp_call", "id": "c", "name": "echo", "arguments": "{}", "error": "Down."}
    [call] = from_langchain(from_node("openai", [failed]), "m").provider_calls
    assert (call.failed, call.result) == (True, "Down.")
