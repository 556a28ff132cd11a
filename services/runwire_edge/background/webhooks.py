"""Delivers webhooks, each at least once.

A webhook stays in its stream until a receiver has answered with 2xx, or it is given up. Any edge
takes it, and another does if that edge dies. Only a few requests go to one receiver at a time, and
the rest are put back, so a slow receiver holds up nobody else's.
"""

import asyncio
import email.utils
import io
import logging
import math
import random
import re
import time
import urllib.parse
from collections import Counter
from contextlib import suppress
from typing import Any, NamedTuple

import aiohttp
import msgspec
from aiohttp.abc import AbstractResolver
from yarl import URL

from runwire.core.run import Run
from runwire.core.thread import Thread
from runwire.errors import Refusal, SetupError, quote
from runwire.extras import is_installed
from runwire.nats.fast_client import Incoming
from runwire.nats.journal import check_format, delivered
from runwire.nats.pulling import Puller, consumer_info, delete_durable, ensure_durable, is_ahead
from runwire.nats.receipts import Receipt
from runwire.storage.outbox.webhooks import DueWebhook
from runwire.tasks import Tasks
from runwire.telemetry import metrics, names
from runwire_edge.access.caller import UNRESTRICTED, Caller
from runwire_edge.access.permissions import Permission
from runwire_edge.access.webhook_rules import GuardedResolver, WebhookRules
from runwire_edge.api.agui.serializers import run_body
from runwire_edge.api.langgraph.answers import RunFailure, api_run, error_of, iso
from runwire_edge.background.signing import signers_of
from runwire_edge.edge import Edge
from runwire_edge.threads.values import read_values

log = logging.getLogger("runwire.edge")

_CONSUMER = "edges"
_LEASE = 5.0
_TIMEOUT = aiohttp.ClientTimeout(total=15)
_PER_RECEIVER, _AT_ONCE, _READ_AT_ONCE = 8, 512, 4
# Bodies above the first size together take at most the second. So they never delay a small one.
_LARGE_BODY, _BODY_BYTES = 64 << 10, 64 << 20
_LONGEST_DELAY = 3600.0
_URL_CHARACTERS = "%/?:@!$&'()*+,;=[]"
_GIVE_UP_AFTER = 86_400.0


class Failure(NamedTuple):
    reason: str
    wait: float = 0
    """The seconds that the receiver has asked for. Infinite if it wants no further try."""


def failure_of(status: int, retry_after: str, now: float) -> Failure | None:
    """What an answer means, as Standard Webhooks says."""
    if 200 <= status < 300:
        return None
    wait = math.inf if status == 410 else 0.0
    if re.fullmatch(r"[0-9]{1,9}", retry_after.strip()):
        wait = max(wait, float(retry_after))
    elif date := email.utils.parsedate_tz(retry_after):
        with suppress(OverflowError, ValueError):
            wait = max(wait, email.utils.mktime_tz(date) - now)
    return Failure(f"it answered with {status}", wait)


def retry_delay(age: float) -> float:
    """Seconds until the next try. They grow with the time since the run ended: 1, 1, 2, 4."""
    return min(max(1.0, age), _LONGEST_DELAY)


def as_written(text: str) -> URL:
    """A receiver may have signed its URL, so an escape such as %2F stays as it is."""
    url, (_, _, path, query, _) = URL(text), urllib.parse.urlsplit(text)
    path, query = (urllib.parse.quote(part, safe=_URL_CHARACTERS) for part in (path, query))
    return URL.build(
        scheme=url.scheme, authority=url.raw_authority, path=path, query_string=query, encoded=True
    )


def guarded_session(rules: WebhookRules, resolver: AbstractResolver) -> aiohttp.ClientSession:
    connector = aiohttp.TCPConnector(resolver=GuardedResolver(rules, resolver), limit=0)
    return aiohttp.ClientSession(
        connector=connector, timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar()
    )


class Webhooks:
    def __init__(self, edge: Edge) -> None:
        settings = edge.settings
        self._client_signer, self._operator_signer = signers_of(settings)
        if settings.webhook_url and not re.match(r"https?://[^/\s]", settings.webhook_url):
            raise SetupError("--webhook-url must be a URL, such as https://example.com/hook.")
        self._edge = edge
        self._sending: Counter[str] = Counter()
        self._reading = asyncio.Semaphore(_READ_AT_ONCE)
        self._body_bytes = 0
        self._tasks = Tasks()
        self._guarded: aiohttp.ClientSession
        self._open: aiohttp.ClientSession
        """For the operator's own address, which may be a private one."""

    async def run(self) -> None:
        bus = self._edge.resources.bus
        config: dict[str, Any] = {
            "durable_name": _CONSUMER,
            "ack_policy": "explicit",
            "ack_wait": int(_LEASE * 1e9),
        }
        config |= {"max_ack_pending": -1}

        async def from_the_start() -> dict[str, Any]:
            return {"deliver_policy": "all"}

        async def ensure() -> None:
            info = await consumer_info(bus, "webhooks", _CONSUMER)
            if info and await is_ahead(bus, "webhooks", info):
                await delete_durable(bus, "webhooks", _CONSUMER)
            await ensure_durable(bus, "webhooks", config, from_the_start)

        puller = Puller(bus, "webhooks", _CONSUMER, ensure, self._take)
        async with (
            guarded_session(
                self._edge.guards.webhook_rules, aiohttp.ThreadedResolver()
            ) as self._guarded,
            aiohttp.ClientSession(timeout=_TIMEOUT) as self._open,
        ):
            try:
                await puller.open()
                while True:
                    await puller.pull(16)
            finally:
                await puller.close()
                await self._tasks.cancel()

    async def _take(self, message: Incoming) -> None:
        check_format(delivered(message))
        due = msgspec.json.decode(message.data, type=DueWebhook)
        receipt = Receipt(self._edge.resources.bus, message.reply)
        url = due.url or self._edge.settings.webhook_url
        receiver = str(URL(url).origin()) if url else ""
        if self._sending[receiver] >= _PER_RECEIVER or len(self._tasks) >= _AT_ONCE:
            await receipt.give_back(
                min(retry_delay(time.time() - due.ended_at), 30) * random.random()
            )
        else:
            self._sending[receiver] += 1
            self._tasks.start("deliver a webhook", self._deliver(receipt, due, url, receiver))

    async def _deliver(self, receipt: Receipt, due: DueWebhook, url: str, receiver: str) -> None:
        sending = asyncio.create_task(self._send(due, url))
        try:
            while not (await asyncio.wait([sending], timeout=_LEASE / 3))[0]:
                await receipt.extend()
        finally:
            sending.cancel()
            self._sending -= Counter([receiver])
        failure, age = sending.result(), time.time() - due.ended_at
        wait = failure.wait if failure else 0
        is_hopeless = age + wait > _GIVE_UP_AFTER
        outcome = "delivered" if failure is None else "given_up" if is_hopeless else "failed"
        metrics.webhooks.add(1, {names.AGENT_NAME: due.agent, names.OUTCOME: outcome})
        if failure:
            then = "is given up" if outcome == "given_up" else "will be tried again"
            log.warning(
                "The webhook of run %s to %s %s: %s",
                quote(due.run_id),
                quote(receiver),
                then,
                failure.reason,
            )
        if outcome == "failed":
            await receipt.give_back(max(retry_delay(age), wait))
        else:
            await receipt.acknowledge()

    async def _send(self, due: DueWebhook, url: str) -> Failure | None:
        edge, now = self._edge, int(time.time())
        if not url:
            return Failure("this edge has no --webhook-url")
        if due.url and edge.guards.webhook_rules.disabled:
            return None
        if due.url and (problem := edge.guards.webhook_rules.problem_with(url)):
            return Failure(problem)
        if due.of_chain and not is_installed("a2a"):
            return Failure("this edge lacks Runwire's [a2a] extra")
        held = 0
        try:
            if (content := await self._content(due)) is None:
                return None
            body, own_headers = content
            if len(body) > _LARGE_BODY:
                if self._body_bytes and self._body_bytes + len(body) > _BODY_BYTES:
                    return Failure(f"this edge is sending {_BODY_BYTES} bytes of other webhooks")
                self._body_bytes += (held := len(body))
            signer = self._client_signer if due.url else self._operator_signer
            headers = {"Content-Type": "application/json"} | signer.headers(due.id, now, body)
            session = self._guarded if due.url else self._open
            if due.url:
                headers = own_headers | edge.guards.webhook_rules.headers | headers
            async with session.post(
                as_written(url), data=io.BytesIO(body), headers=headers, allow_redirects=False
            ) as response:
                retry_after = response.headers.get("Retry-After", "")
                return failure_of(response.status, retry_after, time.time())
        except (aiohttp.ClientError, Refusal, TimeoutError, ValueError) as error:
            return Failure(str(error) or "it did not answer in time")
        finally:
            self._body_bytes -= held

    async def _content(self, due: DueWebhook) -> tuple[bytes, dict[str, str]] | None:
        """The JSON and the headers that its client wants. None if it is no longer wanted."""
        edge = self._edge
        grant = await edge.threads.authorize(UNRESTRICTED, Permission.READ_THREAD, due.thread_id)
        async with self._reading, edge.threads.open(grant, due.agent, due.thread_id) as access:
            await access.refresh()
            thread = access.thread
        run = thread.by_id.get(due.run_id)
        if run is None or run.key != due.run_key or run.ended is None:
            return None
        if due.of_chain:
            # Only an edge that serves A2A needs its package.
            from runwire_edge.api.a2a.push import notification

            first, webhook_id = due.of_chain
            webhook = thread.webhooks.get(first, {}).get(webhook_id)
            if webhook is None or webhook.url != due.url:
                return None
            return notification(await edge.agents.get(thread.agent), thread, webhook)
        if due.url is None:
            return msgspec.json.encode(_for_operator(thread, run)), {}
        return await self._for_client(thread, run), {}

    async def _for_client(self, thread: Thread, run: Run) -> bytes:
        assert run.ended is not None
        caller = Caller.acting_as(run.accepted.principal)
        values = await read_values(self._edge.resources.bus, caller, thread, run)
        cancelled = RunFailure("Cancelled", "The run was cancelled.")
        error = cancelled if run.status == "cancelled" else error_of(run)
        more = {
            "values": msgspec.Raw(values.json),
            "interrupts": values.all_interrupts if run.status == "interrupted" else [],
            "run_started_at": iso(run.starts[0]) if run.starts else None,
            "run_ended_at": iso(run.ended.at),
            "webhook_sent_at": iso(time.time()),
        }
        described = msgspec.to_builtins(api_run(thread, run))
        return msgspec.json.encode(described | more | ({"error": error} if error else {}))


def _for_operator(thread: Thread, run: Run) -> dict[str, Any]:
    return {
        "type": "run.failed" if run.status == "error" else "run.interrupted",
        "agent": thread.agent,
        "title": thread.title,
        "userId": run.user,
        "interrupts": run.after.interrupts,
        **msgspec.to_builtins(run_body(thread.id, run)),
    }
