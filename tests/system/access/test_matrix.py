"""The access matrix: each route, for each kind of caller, of guard and of thread.

All that the owner stores has a mark in it. Nobody else may get that mark, or change what is stored.
"""

import asyncio
import json
import uuid
from contextlib import AsyncExitStack, suppress

import aiohttp
import pytest

from runwire.core.records import Identity, Principal
from runwire.rpc.graph_client import GraphClient, acting_for
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire_edge.access.permissions import Permission
from tests.support.access import with_token
from tests.support.guarded import ADMIN_KEY, KEY, PROJECTS, ok, signed_in
from tests.support.network import numbered
from tests.support.processes import eventually
from tests.support.requests import requests_about
from tests.support.sdk import saying
from tests.support.webhooks import Receiver

_SLOW_STATES = ["empty", "running", "copied", "temporary", "deleted"]
STATES = ["waiting", *(pytest.param(state, marks=pytest.mark.slow) for state in _SLOW_STATES)]
pytestmark = [
    pytest.mark.parametrize("state", STATES),
    pytest.mark.parametrize("project", PROJECTS),
]


class Owned:
    """What one user has: a thread in some state, a cron on it, an assistant and an item."""

    def __init__(self, stack):
        self.name, self.mark = f"owner-{uuid.uuid4().hex[:8]}", f"MARK{uuid.uuid4().hex[:8]}"
        self.stack, self.owner, self.admin = (
            stack,
            signed_in(stack, self.name),
            with_token(stack, ADMIN_KEY),
        )
        self.ids = dict.fromkeys(
            ("run_id", "cron_id", "assistant_id", "interrupt"), str(uuid.uuid4())
        )
        self.ids |= {"agent": "vault", "items": [self.name, "notes"], "user": self.name}
        self.path = self.read_token = None

    async def plant(self, state):
        marked = {"metadata": {"note": self.mark}}
        if state == "temporary":
            run = await ok(self.owner, "POST", "/runs", self._run(self.mark))
            self._name_thread(run["thread_id"], run["run_id"])
            await ok(self.owner, "GET", f"{self.path}/runs/{run['run_id']}/join")
        else:
            self._name_thread((await ok(self.owner, "POST", "/threads", marked))["thread_id"])
        if state not in ("empty", "temporary"):
            await self._run_once({"running": "wait ", "waiting": "ask "}.get(state, "") + self.mark)
        if state == "copied":
            self._name_thread(
                (await ok(self.owner, "POST", f"{self.path}/copy"))["thread_id"], "copied"
            )
        if state != "empty":
            path = f"/agents/vault{self.path}"
            self.read_token = (await ok(self.owner, "POST", f"{path}/tokens"))["token"]
            for interrupt in (await ok(self.owner, "GET", path))["interrupts"]:
                self.ids["interrupt"] = interrupt["id"]
        await self._plant_catalog(marked)
        if state == "deleted":
            await ok(self.owner, "DELETE", self.path)
        return self

    def _run(self, text):
        return {"assistant_id": "vault", "input": saying(text), "context": {"note": self.mark}}

    def _name_thread(self, thread_id, run_id=None):
        self.path = f"/threads/{thread_id}"
        self.ids |= {"thread_id": thread_id, "run_id": run_id or self.ids["run_id"]}

    async def _run_once(self, text):
        run = await ok(self.owner, "POST", f"{self.path}/runs", self._run(text))
        self.ids["run_id"] = run["run_id"]

        async def has_come_far_enough():
            if text.startswith("wait"):
                return (await ok(self.owner, "GET", self.path + "/state"))["values"]
            return (await ok(self.owner, "GET", self.path))["status"] != "busy"

        await eventually(has_come_far_enough)

    async def _plant_catalog(self, marked):
        """Under Runwire's own tokens only admins have these."""
        keeper = self.admin if self.stack.project == "tokens" else self.owner
        cron = self._run(self.mark) | {"schedule": "0 0 1 1 *"}
        self.ids["cron_id"] = (await ok(keeper, "POST", f"{self.path}/runs/crons", cron))["cron_id"]
        if self.stack.project != "threads":  # That project leaves these two open to all its users.
            assistant = await ok(keeper, "POST", "/assistants", {"graph_id": "vault", **marked})
            self.ids["assistant_id"] = assistant["assistant_id"]
            item = {"namespace": self.ids["items"], "key": "note", "value": {"text": self.mark}}
            await ok(keeper, "PUT", "/store/items", item)

    async def stored(self):
        """All messages in NATS that are about these things."""
        places = {"threads": f"*.{self.ids['thread_id']}", "crons": self.ids["cron_id"]}
        if self.stack.project != "threads":
            places |= {"assistants": self.ids["assistant_id"], "store": f"{self.name}.>"}
        return {
            kind: await numbered(self.stack.nats.url, kind, place) for kind, place in places.items()
        }

    async def stop(self):
        await ok(self.admin, "POST", "/runs/cancel", {"status": "all"})


class Exchange:
    """One request. A response that does not end is read until the test closes it."""

    def __init__(self, request, pieces):
        self.request, self.status, self.data = request, None, b""
        self._has_begun = asyncio.Event()
        self._task = asyncio.create_task(self._read(pieces))

    async def _read(self, pieces):
        with suppress(OSError, aiohttp.ClientError):
            async for status, data in pieces:
                self.status, self.data = self.status or status, self.data + data
                self._has_begun.set()

    async def answered(self):
        await asyncio.wait_for(self._has_begun.wait(), 30)
        await asyncio.wait([self._task], timeout=0.3)
        return self

    async def close(self):
        self._task.cancel()
        await asyncio.wait([self._task])

    @property
    def is_refused(self):
        return self.status in (401, 403, 404) or self.data.startswith(b'{"type":"error"')

    def __repr__(self):
        return f"{self.request} gave {self.status}: {self.data[:200]}"


def over_http(stack):
    async def pieces(request):
        url, how = stack.edges[0].url + request.target, request.route.method
        async with stack.http.request(
            how, url, json=request.body, headers=stack.headers | request.headers
        ) as response:
            yield response.status, b""
            async for data in response.content.iter_any():
                yield response.status, data

    return pieces


def from_a_graph(bus, name, project):
    principal = Principal(identity=Identity(sub=name), by_project=project != "tokens")

    async def pieces(request):
        body = b"" if request.body is None else json.dumps(request.body).encode()
        with acting_for(principal, {}):
            async for piece in GraphClient(bus).send(
                request.route.method, request.target, {}, body
            ):
                yield piece.status, piece.data

    return pieces


@pytest.fixture
async def owned(deployment, state):
    owned = await Owned(deployment).plant(state)
    yield owned
    await owned.stop()


@pytest.fixture
async def exits():
    async with AsyncExitStack() as exits:
        yield exits


async def ask_all(exits, send, requests):
    exchanges = [Exchange(request, send(request)) for request in requests]
    for exchange in exchanges:
        exits.push_async_callback(exchange.close)
    return await asyncio.gather(*(exchange.answered() for exchange in exchanges))


def is_open_to_users(request, project):
    """Runwire's own tokens let every user read the assistants."""
    permissions = request.route.permissions
    reads_assistants = {Permission.READ_ASSISTANT, Permission.SEARCH_ASSISTANTS}
    return project == "tokens" and permissions and permissions <= reads_assistants


def is_for_admins(request):
    path, needs = request.route.path, request.route.permissions
    ends = ("/versions", "/rollout", "/prompts", "/users/{user}", "/deployment")
    return path.endswith(ends) and Permission.OPERATE in needs


def names_the_thread(request):
    return "{thread" in request.route.path and "copilotkit" not in request.route.path


async def test_an_outsider_learns_nothing_and_changes_nothing(owned, project, state, exits):
    stack, receiver = owned.stack, await exits.enter_async_context(Receiver())
    bus = Bus(BusSettings(nats=stack.nats.url), "worker")
    exits.push_async_callback(bus.close)
    await bus.open()
    other = await Owned(stack).plant("temporary")
    outsiders = {
        "nobody": over_http(stack),
        "the reader of another thread": over_http(with_token(stack, other.read_token)),
        "an API key": over_http(with_token(stack, KEY)),
        "a stranger": over_http(signed_in(stack, "stranger")),
        "a stranger's graph": from_a_graph(bus, "stranger", project),
    }
    before, exchanges = await owned.stored(), {}
    for who, send in outsiders.items():
        requests = requests_about(owned.ids, receiver.url)
        if who != "nobody":
            requests = [request for request in requests if not is_open_to_users(request, project)]
        if who.endswith("graph") and project == "tokens":  # A graph has the whole store anyway.
            requests = [request for request in requests if "/store/" not in request.target]
        exchanges[who] = await ask_all(exits, send, requests)

    if state != "deleted":  # The id of a deleted thread is free for anyone to take.
        assert all(before.values()) and await owned.stored() == before
        # The streams that are still open must not get what the owner does next either.
        next_run = {
            "assistant_id": "vault",
            "input": saying(owned.mark),
            "multitask_strategy": "interrupt",
        }
        await ok(owned.owner, "POST", f"{owned.path}/runs/wait", next_run)
    mark = owned.mark.encode()
    assert [(who, e) for who, some in exchanges.items() for e in some if mark in e.data] == []
    assert not [body for _, _, body in receiver.got if mark in body]
    assert [e for some in exchanges.values() for e in some if e.status >= 500] == []
    assert [
        e for e in exchanges["nobody"] if e.status != 401 and not e.request.route.is_public
    ] == []
    if state not in ("deleted", "empty"):
        about_it = [e for some in exchanges.values() for e in some if names_the_thread(e.request)]
        assert [exchange for exchange in about_it if not exchange.is_refused] == []


async def test_a_read_only_token_reads_its_thread_and_nothing_else(owned, state, exits):
    if owned.read_token is None:  # A thread gets one only once it has an agent.
        owned.read_token = (await Owned(owned.stack).plant("temporary")).read_token
    before, send = await owned.stored(), over_http(with_token(owned.stack, owned.read_token))
    exchanges = await ask_all(exits, send, requests_about(owned.ids, None))
    served = {str(e.request) for e in exchanges if e.status < 400 and not e.request.route.is_public}
    reads = {
        str(e.request)
        for e in exchanges
        if str(e.request).startswith("GET /agents/{agent}/threads/")
        and not is_for_admins(e.request)
    }
    assert served == (set() if state in ("empty", "deleted") else reads)
    if state != "deleted":
        assert await owned.stored() == before


@pytest.mark.parametrize("who", ["owner", "admin"])
async def test_the_owner_and_an_admin_are_served(owned, project, state, who, exits):
    """This also shows that the requests are valid, and that they can reach the marks."""
    send = over_http(getattr(owned, who))
    requests = requests_about(owned.ids, None)
    reads = await ask_all(exits, send, [r for r in requests if r.route.method == "GET"])
    writes = []
    for request in requests:
        writes += await ask_all(exits, send, [request] * (request.route.method != "GET"))
    needs_admin = project == "tokens" and who == "owner"
    for exchange in (*reads, *writes):
        resources = {permission.resource for permission in exchange.request.route.permissions}
        if who == "owner" and is_for_admins(exchange.request):
            assert exchange.status == 403
        elif needs_admin and resources - {"threads"} and exchange.status == 403:
            assert b"needs an admin" in exchange.data
        else:
            assert exchange.status not in (401, 403, 422) and exchange.status < 500, exchange
    showing = {str(exchange.request) for exchange in reads if owned.mark.encode() in exchange.data}
    thread = {"GET /threads/{thread_id}"} | (
        {"GET /agents/{agent}/threads/{thread}"} if state != "empty" else set()
    )
    assert showing & thread == (set() if state == "deleted" else thread)
