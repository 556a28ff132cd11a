"""Writing scripts for the scripted model, and reading events."""

import json
import uuid

REPORTS = [
    f"runwire.{name}"
    for name in ("model_call", "tool_started", "tool_raised", "continues", "takeover")
]


def script(*turns):
    return json.dumps([turn if isinstance(turn, list) else [turn] for turn in turns])


def call(name, id=None, **args):
    return {"call": name, "args": args, "id": id}


def task(*turns, id=None, agent="helper"):
    return call("task", id, subagent_type=agent, description=script(*turns))


def gate(name):
    return {"gate": name}


def tokens(count, size=1, pause=0):
    return {"tokens": count, "size": size, "pause": pause}


def answer(interrupt, payload):
    return {"interruptId": interrupt["id"], "status": "resolved", "payload": payload}


def approve(interrupt):
    return answer(interrupt, {"approved": True})


def tool_result(call_id, content, **fields):
    message = {"id": f"result-{uuid.uuid4().hex[:8]}", "role": "tool", "toolCallId": call_id}
    return {**message, "content": content, **fields}


def of_type(events, kind):
    return [event for event in events if event["type"] == kind]


def types(events):
    """The event types, with each run of deltas as one: how many there are depends on the tick."""
    kinds = [event["type"] for event in events if event.get("name") not in REPORTS]
    return [
        kind
        for kind, before in zip(kinds, [None, *kinds], strict=False)
        if kind != before or not kind.endswith(("_CONTENT", "_ARGS"))
    ]


def said(messages, role="assistant", owner=None):
    return [
        message["content"]
        for message in messages
        if message["role"] == role
        and message.get("subagentRunId") == owner
        and "content" in message
    ]


def results(messages):
    return {m["toolCallId"]: m["content"] for m in messages if m["role"] == "tool"}


def failed(message):
    return message.get("metadata") == {"runwire": {"status": "error"}}
