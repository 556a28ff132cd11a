"""Deployments of the projects in tests/system/access/guarded, and their users."""

import uuid

from tests.support.access import SECRET, as_user, with_token
from tests.support.jsonrpc import modern_headers, modern_meta, rpc
from tests.support.processes import ROOT
from tests.support.sdk import API, PROTOCOLS, saying

GUARDED = ROOT / "tests/system/access/guarded"
PROJECTS = ["tokens", "threads", "all"]
"""Runwire's own tokens, an `Auth` with handlers only for threads, and one with all handlers."""
KEY, ADMIN_KEY = "a-key", "an-admins-key"


async def start_guarded(stack, project):
    stack.project = project
    flags = ["--project", GUARDED / f"{project}.json", "--client-keys", "*", "--max-rate", "0"]
    flags += ["--api-keys", f"ci:{KEY},ops:{ADMIN_KEY}:admin"]
    flags += ["--jwt-secret", SECRET] if project == "tokens" else []
    await stack.start(workers=0, edge=(*API, *PROTOCOLS, *flags))
    await stack.add_worker(GUARDED / f"{project}.json")
    return stack


def signed_in(stack, name, **claims):
    return as_user(stack, name, **claims) if stack.project == "tokens" else with_token(stack, name)


async def send(stack, method, path, body=None, **headers):
    return await stack.request(method, stack.edges[0].url + path, headers, json=body)


async def ok(stack, method, path, body=None, **headers):
    response = await send(stack, method, path, body, **headers)
    assert response.status < 300, response.body
    return response.body


class Starter:
    """Starts runs of one agent on one thread, over one API. `run` gives a status, and waits."""

    def __init__(self, stack, agent, thread_id=None):
        self.stack, self.thread = stack, stack.thread(agent, thread_id or str(uuid.uuid4()))
        self.path = f"/threads/{self.thread.id}"

    def for_user(self, stack):
        return type(self)(stack, self.thread.agent, self.thread.id)

    async def values(self):
        return (await ok(self.stack, "GET", self.path))["values"]

    async def seen(self, text="hi", **options):
        assert await self.run(text, **options) == 200
        return (await self.values())["seen"]


class OverAgui(Starter):
    route = "/agents/{}/runs"

    async def run(self, text=None, headers=None, fields=None, **props):
        body = self.thread.body(text, forwardedProps=props, **fields or {})
        path = self.route.format(self.thread.agent)
        return (await send(self.stack, "POST", path, body, **headers or {})).status

    async def answer(self, payload):
        [interrupt] = (await self.thread.get())["interrupts"]
        resume = [{"interruptId": interrupt["id"], "status": "resolved", "payload": payload}]
        return await self.run(fields={"resume": resume})


class OverCopilotKit(OverAgui):
    route = "/copilotkit/agent/{}/run"


class OverLegacyAgui(OverAgui):
    route = "/agents/{}/runs?interrupts=legacy"

    async def answer(self, payload):
        return await self.run(command={"resume": payload})


class OverLangGraph(Starter):
    async def run(self, text=None, headers=None, **fields):
        body = {"assistant_id": self.thread.agent, "input": text and saying(text), **fields}
        body["if_not_exists"] = "create"
        path = f"{self.path}/runs/wait"
        return (await send(self.stack, "POST", path, body, **headers or {})).status

    async def answer(self, payload):
        return await self.run(command={"resume": payload})


class OverCommands(Starter):
    async def run(self, text=None, headers=None, **fields):
        params = {"assistant_id": self.thread.agent, "input": text and saying(text), **fields}
        return await self._command("run.start", params, headers or {})

    async def answer(self, payload):
        [interrupt] = (await self.thread.get())["interrupts"]
        params = {"interrupt_id": interrupt["id"], "response": payload}
        return await self._command("input.respond", params, {})

    async def _command(self, method, params, headers):
        command = {"id": 1, "method": method, "params": params}
        body = await ok(self.stack, "POST", f"{self.path}/commands", command, **headers)
        if body["type"] == "error":
            return {"permission_denied": 403, "no_such_run": 404}.get(body["error"], 422)
        await ok(self.stack, "GET", f"{self.path}/runs/{body['result']['run_id']}/join")
        return 200


class OverA2a(Starter):
    async def run(self, text=None, headers=None, **props):
        return await self._send(
            {"contextId": self.thread.id, "parts": [{"text": text}]}, headers, props
        )

    async def answer(self, payload):
        first = (await self.thread.get())["runs"][-1]["runId"]
        return await self._send(
            {"taskId": f"{self.thread.id}:{first}", "parts": [{"data": payload}]}
        )

    async def _send(self, fields, headers=None, props=None):
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", **fields}
        body = rpc("SendMessage", message=message, metadata=props or {})
        response = await send(
            self.stack, "POST", f"/a2a/{self.thread.agent}", body, **headers or {}
        )
        code = response.body.get("error", {}).get("code")
        return {-32001: 404, -32602: 400}.get(code, response.status)


class OverMcp(Starter):
    async def run(self, text=None, headers=None, **props):
        meta = {f"runwire/{key}": value for key, value in props.items()}
        return await self._call(saying(text), meta, headers)

    async def answer(self, payload):
        """The question takes a string."""
        meta = modern_meta({"elicitation": {}})
        headers = modern_headers("tools/call", self.thread.agent)
        if (status := await self._call({}, meta, headers)) != 200:
            return status
        response = {"action": "accept", "content": {"answer": str(payload)}}
        more = {
            "requestState": self._result["requestState"],
            "inputResponses": {"answers": response},
        }
        return await self._call({}, meta, headers, **more)

    async def _call(self, arguments, meta, headers=None, **more):
        arguments |= {"thread_id": self.thread.id}
        body = rpc("tools/call", name=self.thread.agent, arguments=arguments, _meta=meta, **more)
        self._result = (await ok(self.stack, "POST", "/mcp", body, **headers or {}))["result"]
        code = self._result.get("_meta", {}).get("runwire/code")
        return {"forbidden": 403, "unknown_thread": 404, "invalid_input": 400}.get(code, 200)


STARTERS = [OverAgui, OverCopilotKit, OverLegacyAgui, OverLangGraph, OverCommands, OverA2a, OverMcp]
