"""Makes requests for any route from the route table, so that a new route needs no test code."""

import re
import typing
import uuid
from typing import NamedTuple
from urllib.parse import urlencode

import msgspec

from runwire_edge.api.a2a.routes import METHODS
from runwire_edge.api.mcp.place import Place
from tests.support.jsonrpc import rpc
from tests.support.routes import all_routes
from tests.support.sdk import saying


class Request(NamedTuple):
    route: typing.Any
    target: str
    body: typing.Any
    headers: dict

    def __str__(self):
        variant = self.body.get("method", "") if isinstance(self.body, dict) else ""
        return f"{self.route.method} {self.route.path} {variant}".strip()


def requests_about(ids, webhook):
    """A request to each route, about the things in `ids`. Those that delete come last."""
    routes = sorted((route for _, route in all_routes()), key=_order)
    return [
        Request(route, _target(route, ids), body, _headers(route, ids))
        for route in routes
        for body in _bodies(route, ids, webhook)
    ]


def _order(route):
    deletes = route.method == "DELETE" or route.path.endswith("/prune")
    return "/users/" in route.path, deletes, deletes and -len(route.path), route.method != "GET"


def _target(route, ids):
    names = ids | {"thread": ids["thread_id"], "run": ids["run_id"]}
    path = re.sub(r"{(\w+)}", lambda match: names.get(match[1], "x"), route.path)
    in_query = {"key": "note", "namespace": ".".join(ids["items"])}
    query = urlencode(_fill(route.query, in_query)) if route.query else ""
    if path.startswith("/.well-known"):
        query = urlencode({"assistant_id": ids["assistant_id"]})
    return f"{path}?{query}" if query else path


def _headers(route, ids):
    if (route.method, route.path) != ("GET", "/mcp"):
        return {}
    return {"Last-Event-ID": str(Place(ids["agent"], ids["thread_id"], ids["run_id"], 7))}


def _fill(struct, values):
    fields = msgspec.structs.fields(struct)
    return {f.encode_name: values[f.encode_name] for f in fields if f.encode_name in values}


def _bodies(route, ids, webhook):
    """The bodies have a value for each field that names a thing, or that changes one."""
    agent, thread_id = ids["agent"], ids["thread_id"]
    turn = {"threadId": thread_id, "runId": str(uuid.uuid4()), "protocolVersion": "1.0"}
    turn["messages"] = [{"id": str(uuid.uuid4()), "role": "user", "content": "theirs"}]
    run = {"assistant_id": agent, "input": saying("theirs"), "webhook": webhook}
    run |= {"if_not_exists": "create", "multitask_strategy": "interrupt"}
    values = turn | run | {"thread_id": thread_id, "thread_ids": [thread_id], "title": "theirs"}
    values |= {"score": 1, "version": 1, "schedule": "0 0 2 1 *", "if_exists": "do_nothing"}
    values |= {"namespace": ids["items"], "key": "note", "value": {"text": "theirs"}}
    values |= {"channels": ["values", "messages", "input"], "as_node": "node", "weights": {}}
    match getattr(route.body, "__name__", None):
        case None:
            return [None]
        case "list":
            return [[run]]
        case "Envelope":
            params = {"agentId": agent, "threadId": thread_id}
            methods = ("agent/connect", "agent/run", "agent/stop")
            return [{"method": method, "params": params, "body": turn} for method in methods]
        case "RpcMessage":
            return _mcp_calls(ids) if route.path == "/mcp" else _a2a_calls(ids, webhook)
        case "CommandRequest":
            params = run | {"interrupt_id": ids["interrupt"], "response": "theirs"}
            return [
                {"id": 1, "method": m, "params": params} for m in ("input.respond", "run.start")
            ]
        case "CancelMany":
            return [{"thread_id": thread_id, "run_ids": [ids["run_id"]]}, {"status": "all"}]
        case "AssistantWrite":
            names = {"graph_id": agent, "assistant_id": ids["assistant_id"], "name": "theirs"}
            return [names | {"if_exists": "do_nothing"}]
        case "CronWrite":
            return [{"webhook": webhook, "schedule": values["schedule"]}]
        case "CopyRequest":
            return [{}]
        case "StateWrite":
            return [{"values": {"seen": "theirs"}, "as_node": "node"}]
    changes = {"metadata": {"theirs": 1}} if route.method == "PATCH" else {}
    return [_fill(route.body, values | changes)]


def _mcp_calls(ids):
    thread = {"thread_id": ids["thread_id"]}
    state = str(Place(ids["agent"], ids["thread_id"], ids["run_id"], 7, asked_by=ids["run_id"]))
    response = {"answers": {"action": "accept", "content": {"answer": "theirs"}}}
    return [
        rpc("tools/list"),
        rpc("tools/call", name=ids["agent"], arguments=thread),
        rpc("tools/call", name=ids["agent"], requestState=state, inputResponses=response),
        rpc("tools/call", name=ids["agent"], arguments=thread | saying("theirs")),
    ]


def _a2a_calls(ids, webhook):
    """Each method gets every field that can name the task."""
    task = f"{ids['thread_id']}:{ids['run_id']}"
    config = {"id": task, "taskId": task, "url": webhook or "http://127.0.0.1:9/hook"}
    message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": "theirs"}]}
    push = {"configuration": {"taskPushNotificationConfig": config}} if webhook else {}
    sent = [
        {"message": message | named, **push}
        for named in ({"taskId": task}, {"contextId": ids["thread_id"]})
    ]
    listings = [{"includeArtifacts": True}, {"contextId": ids["thread_id"]}]
    params = {"SendMessage": sent, "SendStreamingMessage": sent, "ListTasks": listings}
    return [rpc(method, **one) for method in METHODS for one in params.get(method, [config])]
