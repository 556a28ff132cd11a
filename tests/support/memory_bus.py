"""A bus that keeps its streams in memory, for tests that need a journal and no server.

It answers the few JetStream requests that a `Journal` makes, so the real journal runs on it.
tests/storage/test_journal_contract.py holds it to a real server.
"""

import asyncio
import base64
import json
import re
from collections import Counter, defaultdict

from runwire.nats.connection import BrokerError
from runwire.nats.fast_client import Incoming
from runwire.nats.journal import StoredMessage
from runwire.settings import BusSettings
from runwire.storage.bus import Bus

_REPUBLISHED = {"threads": "log", "events": "live", "frames": "liveframes"}


def _matches(pattern, subject):
    return re.fullmatch(re.escape(pattern).replace(r"\*", "[^.]+").replace(">", ".+"), subject)


class MemoryBus(Bus):
    connected, max_body, server_version = True, 1000, (2, 10, 27)

    def __init__(self):
        super().__init__(BusSettings(), "test")
        self.shards = {kind: [kind] for kind in ("events", "frames", "checkpoints")}
        self.connects = 1
        self.stored = defaultdict(dict)
        """For each kind of stream, its messages by sequence."""
        self.subscriptions = []
        self.drops_live_messages = False
        self._last_seq = Counter()

    def lose_after(self, kind, seq):
        """Come back from a power cut without the newest messages of a stream."""
        self.stored[kind] = {n: message for n, message in self.stored[kind].items() if n <= seq}
        self._last_seq[kind] = seq
        self.connects += 1
        for callback in list(self.on_reconnect):
            callback()

    async def subscribe(self, subject, receive, queue=""):
        await asyncio.sleep(0)
        self.subscriptions.append(subscription := (subject, receive))

        async def unsubscribe():
            self.subscriptions.remove(subscription)

        return unsubscribe

    async def call(self, subject, data=b"", headers=None):
        await asyncio.sleep(0)
        if not subject.startswith("$JS.API."):
            return await self._store(subject, data, dict(headers))
        operation, _, kind = subject.removeprefix("$JS.API.").partition(".runwire_")
        messages, query = self.stored[kind], json.loads(data or "{}")
        match operation:
            case "STREAM.MSG.GET":
                return {"message": self._get(messages, query)}
            case "STREAM.INFO":
                wanted = self._matching(messages, query.get("subjects_filter", ">"))
                subjects = Counter(message.subject for message in wanted)
                state = {"last_seq": self._last_seq[kind], "subjects": subjects}
                return {"config": {}, "state": state, "total": len(subjects)}
            case "STREAM.MSG.DELETE":
                messages.pop(query["seq"], None)
                return {}
            case "STREAM.PURGE":
                for message in self._matching(messages, query["filter"]):
                    if message.seq < query["seq"]:
                        del messages[message.seq]
                return {}
            case "INFO":
                return {"storage": 0}
            case "STREAM.UPDATE":
                return {}
        raise BrokerError({"err_code": 10014, "description": "this bus has no consumers"})

    async def _store(self, subject, data, headers):
        _, kind, rest = subject.split(".", 2)
        last = max((m.seq for m in self._matching(self.stored[kind], subject)), default=0)
        if int(headers.get("Nats-Expected-Last-Subject-Sequence", last)) != last:
            raise BrokerError({"err_code": 10071, "description": "wrong last sequence"})
        seq = self._last_seq[kind] = self._last_seq[kind] + 1
        self.stored[kind][seq] = StoredMessage(seq, subject, headers, data)
        live = f"runwire.{_REPUBLISHED.get(kind)}.{rest}"
        for pattern, receive in [] if self.drops_live_messages else list(self.subscriptions):
            if _matches(pattern, live):
                await receive(Incoming(live, "", data, headers | {"Nats-Sequence": str(seq)}))
        return {"seq": seq}

    def _get(self, messages, query):
        pattern = query.get("last_by_subj") or query.get("next_by_subj")
        if pattern:
            wanted = [m for m in self._matching(messages, pattern) if m.seq >= query.get("seq", 0)]
        else:
            wanted = [messages[query["seq"]]] if query["seq"] in messages else []
        if not wanted:
            raise BrokerError({"err_code": 10037, "description": "no message found"})
        message = wanted[-1 if "last_by_subj" in query else 0]
        block = "\r\n".join(["NATS/1.0", *map(": ".join, message.headers.items())]).encode()
        encoded = {"hdrs": base64.b64encode(block), "data": base64.b64encode(message.data)}
        return {"seq": message.seq, "subject": message.subject, **encoded}

    def _matching(self, messages, pattern):
        return [message for message in messages.values() if _matches(pattern, message.subject)]
