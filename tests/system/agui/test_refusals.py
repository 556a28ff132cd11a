"""A bad request gets the JSON error before any stream starts, and changes nothing."""

import json

import pytest

from tests.support.official import user
from tests.support.script import said


def nested(depth):
    return json.loads('{"a":' * depth + "1" + "}" * depth)


def message(**fields):
    return {"messages": [user("hi") | fields]}


BAD_FIELDS = [
    ({"threadId": ""}, "threadId"),
    ({"threadId": ".."}, "threadId"),
    ({"threadId": 7}, "threadId"),
    ({"runId": "."}, "runId"),
    ({"runId": None}, "runId"),
    ({"runId": "x" * 257}, "256"),
    ({"messages": "hi"}, "messages"),
    ({"messages": [{"role": "user", "content": "hi"}]}, "id"),
    (message(id=""), "messages[0].id"),
    (message(role=7), "role"),
    (message(content=None), "messages[0].content"),
    (message(content=5), "content"),
    (message(content=[{"type": 7}]), "messages[0].content[0]"),
    (message(content=[{"type": "text"}]), "text"),
    (message(content=[{"type": "image"}]), "source"),
    (message(content=[{"type": "image", "source": {"type": "data", "value": ""}}]), "mimeType"),
    (message(role="tool"), "toolCallId"),
    (message(role="assistant", content=[]), "string"),
    (message(metadata=nested(100)), "deeper"),
    ({"resume": [{"interruptId": "i", "status": "done"}]}, "status"),
    ({"resume": {"approved": True}}, "resume"),
    ({"resume": [{"interruptId": "i", "status": "resolved", "payload": 2**70}]}, "64 bits"),
    ({"tools": "none"}, "tools"),
    ({"state": {"files": None}}, "state.files"),
    ({"state": {"files": []}}, "state.files"),
    ({"state": {"files": {"/a": {}}}}, "content"),
    ({"state": {"files": {"__overwrite__": {"content": ""}}}}, "__overwrite__"),
    ({"state": {"todos": "all"}}, "state.todos"),
]


def check(response, status, code, names):
    assert (response.status, response.content_type) == (status, "application/json")
    assert response.body["error"]["code"] == code
    assert names in response.body["error"]["message"]


@pytest.mark.parametrize(("fields", "names"), BAD_FIELDS)
async def test_a_bad_field_is_named(thread, fields, names):
    response = await thread.stack.request(
        "POST", thread.runs_url(), json=thread.body("hi", **fields)
    )
    check(response, 400, "invalid_input", names)
    check(await thread.stack.request("GET", thread.url()), 404, "unknown_thread", thread.id)


@pytest.mark.parametrize(
    "body", [b"", b"{", b"threadId=t", b'{"threadId":"\xff"}', b'{"x":' + b"[" * 100_000]
)
async def test_a_body_that_is_not_json(thread, body):
    check(
        await thread.stack.request("POST", thread.runs_url(), data=body),
        400,
        "invalid_json",
        "JSON",
    )


@pytest.mark.parametrize("size", [9 << 20, 33 << 20])
async def test_too_large(thread, size):
    response = await thread.stack.request("POST", thread.runs_url(), json=thread.body("x" * size))
    check(response, 413, "too_large", "bytes")


async def test_unknown_things_and_bad_options(thread):
    run, request, url = await thread.run("hi"), thread.stack.request, thread.url()
    body, base = thread.body("no"), thread.stack.edges[0].url
    check(
        await request("POST", base + "/agents/nobody/runs", json=body),
        404,
        "unknown_agent",
        "nobody",
    )
    check(await request("POST", base + "/agents/*/runs", json=body), 404, "unknown_agent", "*")
    check(await request("GET", base + "/nothing"), 404, "unknown_route", "/nothing")
    check(await request("GET", thread.runs_url()), 405, "method_not_allowed", "POST")
    for option in ("if_busy", "on_disconnect"):
        response = await request("POST", f"{thread.runs_url()}?{option}=maybe", json=body)
        check(response, 400, "invalid_option", option)
    check(await request("GET", url + "/events?follow=maybe"), 400, "invalid_option", "follow")
    for method, path in (("GET", ""), ("GET", "/events"), ("POST", "/abort")):
        check(await request(method, f"{url}/runs/none{path}"), 404, "unknown_run", "none")
    key, after, _ = run.cursors[0].split("-")
    for path in ("/events", f"/runs/{run.id}/events"):
        for cursor, status, code, names in (
            ("12", 400, "invalid_cursor", "Last-Event-ID"),
            ("abc-1-1", 410, "cursor_expired", "Reload"),
            (f"{key}-{after}-999", 410, "cursor_expired", "Reload"),
            (f"{key}-99999999-1", 410, "cursor_expired", "Reload"),
        ):
            response = await request("GET", url + path, headers={"Last-Event-ID": cursor})
            check(response, status, code, names)
    assert len((await thread.get())["runs"]) == 1


async def test_a_request_as_people_really_write_it(thread):
    nulls = dict.fromkeys(("state", "tools", "context", "forwardedProps", "resume", "parentRunId"))
    binary = {"type": "binary", "mimeType": "image/png", "data": "aGk=", "filename": "a.png"}
    messages = [
        {"id": "a", "role": "activity", "activityType": "plan", "content": {}},
        {"id": "g", "role": "assistant", "content": "Hello!", "toolCalls": None, "name": None},
        user([{"type": "text", "text": "hi"}, binary]) | {"createdAt": "today", "toolCallId": "x"},
    ]
    body = json.dumps(thread.body(messages=messages, extra=1, **nulls), indent=2)
    data = b"\xef\xbb\xbf" + body.replace("\n", "\r\n").encode()
    run = await (await thread.stack.stream("POST", thread.runs_url(), data=data))
    assert said((await thread.agrees(run)).messages) == ["Hello!", "ok"]
    assert thread.model_saw()[1][1] == {"type": "image", "base64": "aGk=", "mime_type": "image/png"}
