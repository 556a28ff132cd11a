"""A journal: one subject used as a log, appended by compare-and-swap.

A write above the server's message limit is stored in pieces. Each piece expects the one before it,
so a finished write is never interleaved with another. Readers drop an unfinished write.

If a write times out, it may have been stored all the same. The writer then reads the message after
the sequence that it expected, and recognises its own by the write id. JetStream's own deduplication
is not used, because its answer to a repeat differs between server versions.
"""

import asyncio
import base64
import itertools
import random
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import msgspec

from runwire.errors import NewerFormat
from runwire.nats.connection import STORE_FAILED, BrokerError, Unavailable
from runwire.nats.fast_client import Incoming, parse_headers
from runwire.nats.headers import (
    AFTER_HEADER,
    FORMAT,
    FORMAT_HEADER,
    PIECE_HEADER,
    WRITE_HEADER,
)
from runwire.nats.jetstream import JetStream

_WRONG_SEQUENCE = 10071
_NOT_FOUND = 10037
_GONE = (_NOT_FOUND, 10043, 10057)
# Creating a consumer costs about eight single reads. Each message then costs a tenth of one.
_SINGLE_READS = 8
_PAGE_BYTES = 4 << 20
_PIECE_POLLS = 10
_DELETES_AT_ONCE = 64
# NATS 2.9.10 counts what was purged from one subject against its limit, until it is restarted.
_PURGE_FREES_ROOM = (2, 10, 27)


class Conflict(Exception):
    """Someone else wrote first."""


class StoredMessage(msgspec.Struct, frozen=True, gc=False):
    """One NATS message of a stream."""

    seq: int
    subject: str
    headers: dict[str, str]
    data: bytes

    @property
    def unfinished(self) -> bool:
        """Whether this is a piece of a write, and not the last piece."""
        number, _, count = self.headers.get(PIECE_HEADER, "").partition("/")
        return number != count


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One whole write."""

    first: int
    seq: int
    headers: dict[str, str]
    data: bytes


def republished(message: Incoming) -> StoredMessage:
    headers = message.headers
    return StoredMessage(int(headers["Nats-Sequence"]), message.subject, headers, message.data)


def delivered(message: Incoming) -> StoredMessage:
    return StoredMessage(
        parse_reply(message.reply).seq, message.subject, message.headers, message.data
    )


class AckInfo(msgspec.Struct, frozen=True, gc=False):
    seq: int
    number: int
    """The count of its consumer's deliveries so far."""
    pending: int
    times_delivered: int


def parse_reply(reply: str) -> AckInfo:
    """Parse a delivery's reply subject. Its long form also names a domain and an account."""
    tokens = reply.split(".")
    times, seq, number, _, pending = tokens[4:9] if len(tokens) == 9 else tokens[6:11]
    return AckInfo(int(seq), int(number), int(pending), int(times))


def format_of(stored: StoredMessage | Entry) -> int:
    return int(stored.headers[FORMAT_HEADER])


def check_format(stored: StoredMessage) -> None:
    if (stored_format := format_of(stored)) > FORMAT:
        raise NewerFormat(
            f"{stored.subject} holds format {stored_format}, and this release of Runwire reads"
            f" up to {FORMAT}. Upgrade it."
        )


class Assembler:
    """Joins the pieces of the writes on one subject."""

    def __init__(self) -> None:
        self._pieces: list[StoredMessage] = []

    def feed(self, stored: StoredMessage) -> Entry | None:
        headers = stored.headers
        check_format(stored)
        if self._pieces and self._pieces[0].headers[WRITE_HEADER] != headers[WRITE_HEADER]:
            self._pieces = []
        if PIECE_HEADER not in headers:
            return Entry(stored.seq, stored.seq, headers, stored.data)
        number, count = map(int, headers[PIECE_HEADER].split("/"))
        if number != len(self._pieces) + 1:
            return None
        self._pieces.append(stored)
        if number < count:
            return None
        pieces, self._pieces = self._pieces, []
        return Entry(pieces[0].seq, stored.seq, headers, b"".join(p.data for p in pieces))


class Journal:
    """Every method waits out an outage. A caller that cannot wait sets a timeout."""

    def __init__(self, bus: JetStream, kind: str, subject: str) -> None:
        self.bus = bus
        self.subject = subject
        self.last_write = ""
        """The id of the write that `append` stored last."""
        self._kind, self._stream = kind, bus.subjects.stream(kind)
        # On NATS 2.9 a wildcard filter gets slower with each subject in the stream, so none is used
        # to read a whole stream.
        self._whole = subject == bus.subjects.under(kind)

    @classmethod
    def of_stream(cls, bus: JetStream, kind: str) -> "Journal":
        """All subjects of a stream, in the order that their messages were stored."""
        return cls(bus, kind, bus.subjects.under(kind))

    def beside(self, token: str) -> "Journal":
        """The journal whose subject has one more token."""
        return Journal(self.bus, self._kind, f"{self.subject}.{token}")

    async def replace(
        self, data: bytes, headers: dict[str, str], *, overwrites: bool = False
    ) -> None:
        """Store a write, and remove the earlier ones once it is complete."""
        waited_for = None
        while True:
            last = await self.last()
            if last and last.unfinished and last.seq != waited_for:
                # To write now would spoil another writer's pieces, and it would spoil ours in turn.
                waited_for = last.seq
                await self.is_followed(last.seq)
                continue
            try:
                await self.append(data, last.seq if last else 0, headers)
            except Conflict:
                await asyncio.sleep(random.uniform(0, 0.02))
                continue
            if last and overwrites:
                await self.overwrite_each(await self.seqs_before(last.seq + 1))
            elif last:
                await self.purge(before=last.seq + 1)
            return

    async def is_followed(self, seq: int) -> bool:
        """Wait for the next piece of a write. Return False if its writer seems to be dead."""
        for _ in range(_PIECE_POLLS):
            await asyncio.sleep(random.uniform(0.05, 0.15))
            if await self.next(seq):
                return True
        return False

    async def append(self, data: bytes, after: int, headers: dict[str, str]) -> int:
        """Store a write if `after` is still the subject's last sequence. Return its sequence."""
        size = self.bus.max_body
        count = max(1, -(-len(data) // size))
        headers = self.bus.stamped(headers)
        for number in range(count):
            if count > 1:
                headers[PIECE_HEADER] = f"{number + 1}/{count}"
            headers[AFTER_HEADER] = headers["Nats-Expected-Last-Subject-Sequence"] = str(after)
            after = await self._publish(data[number * size : (number + 1) * size], after, headers)
        self.last_write = headers[WRITE_HEADER]
        return after

    async def _publish(self, data: bytes, after: int, headers: dict[str, str]) -> int:
        unsure = False
        while True:
            try:
                return int((await self.bus.call(self.subject, data, headers))["seq"])
            except (Unavailable, BrokerError) as error:
                if getattr(error, "code", 0) == _WRONG_SEQUENCE:
                    break
                # A server that is shutting down gives the code of a full stream. A second try
                # tells the two apart.
                if getattr(error, "code", 0) == STORE_FAILED and not unsure:
                    error = Unavailable(str(error))
                unsure = True
                await self.bus.pause_before_retry(error)
        # An earlier try may have been stored, with only its acknowledgement lost.
        following = await self.next(after) if unsure else None
        if following and following.headers[WRITE_HEADER] == headers[WRITE_HEADER]:
            return following.seq
        raise Conflict(self.subject)

    async def stream_state(self) -> dict[str, Any]:
        state: dict[str, Any] = (await self.bus.api(f"STREAM.INFO.{self._stream}"))["state"]
        return state

    async def last_seq(self) -> int:
        """The last sequence of the whole stream, whichever subject it was given to."""
        return int((await self.stream_state())["last_seq"])

    async def count_subjects(self) -> int:
        """How many matching subjects hold a message. With this offset, none is listed."""
        return int((await self._subjects_from(1 << 31)).get("total", 0))

    async def subjects(self) -> set[str]:
        """The matching subjects that hold a message."""
        subjects: set[str] = set()
        while True:
            info = await self._subjects_from(len(subjects))
            page = info["state"].get("subjects") or {}
            subjects.update(page)
            if not page or len(subjects) >= info.get("total", 0):
                return subjects

    async def _subjects_from(self, offset: int) -> dict[str, Any]:
        query = {"subjects_filter": self.subject, "offset": offset}
        return await self.bus.api(f"STREAM.INFO.{self._stream}", query)

    async def at(self, seq: int) -> StoredMessage | None:
        return await self._get({"seq": seq})

    async def last(self) -> StoredMessage | None:
        return await self._get({"last_by_subj": self.subject})

    async def next(self, after: int) -> StoredMessage | None:
        return await self._get({"seq": after + 1, "next_by_subj": self.subject})

    async def page(
        self, after: int, size: int = 1000, *, bodies: bool = True, until: int | None = None
    ) -> tuple[list[StoredMessage], bool]:
        """Some messages that follow `after`, and whether there may be more.

        Size 0 gives a few. `until` is the last sequence that the caller needs, if it knows one.
        """
        page: list[StoredMessage] = []
        is_far = until is not None and until - after > _SINGLE_READS
        if is_far and size and not bodies:
            with suppress(Unavailable, BrokerError, TimeoutError):
                await self._pull(after, page, size, bodies)
            if page:
                return page, True
        for _ in range(1 if is_far else _SINGLE_READS):
            stored = await self.next(after)
            if stored is None:
                return page, False
            page.append(stored)
            after = stored.seq
            if after == until:
                return page, False
        if size:
            with suppress(Unavailable, BrokerError, TimeoutError):
                await self._pull(after, page, size, bodies)
        # A consumer may be on a replica that lags, so only a direct read from the leader can tell
        # that there is no more.
        return page, True

    async def read(self, after: int) -> list[StoredMessage]:
        messages, more = await self.page(after)
        while more:
            page, more = await self.page(messages[-1].seq)
            messages += page
        return messages

    async def whole(self, last_piece: StoredMessage) -> Entry | None:
        """The write that a message ends, with any earlier pieces. None if one of them is gone."""
        pieces, assembler = [last_piece], Assembler()
        for _ in range(int(last_piece.headers.get(PIECE_HEADER, "1").partition("/")[0]) - 1):
            if (earlier := await self.at(int(pieces[-1].headers[AFTER_HEADER]))) is None:
                return None
            pieces.append(earlier)
        return [assembler.feed(piece) for piece in reversed(pieces)][-1]

    async def seqs_before(self, before: int) -> list[int]:
        seqs: list[int] = []
        after, more = 0, True
        while more and after < before - 1:
            # Most subjects have one earlier message, and a single read finds that.
            page, more = await self.page(
                after, 1000 if after else 0, bodies=False, until=before - 1
            )
            seqs += [stored.seq for stored in page if stored.seq < before]
            after = page[-1].seq if page else after
        return seqs

    async def all_seqs(self) -> list[int]:
        return await self.seqs_before(last.seq + 1) if (last := await self.last()) else []

    async def overwrite(self, seq: int) -> bool:
        """Remove one message, and where that is safe its bytes on disk. False if it was gone.

        NATS may write a block of 8 MB for it, and holds up the stream's other writers meanwhile.
        """
        return await self.delete(seq, overwrites=await self.bus.can_overwrite(self._kind))

    async def overwrite_each(self, seqs: Sequence[int]) -> None:
        for seq in seqs:
            await self.overwrite(seq)

    async def delete(self, seq: int, *, overwrites: bool = False) -> bool:
        """Remove one message. False if it was gone."""
        request = {"seq": seq, "no_erase": not overwrites}
        try:
            await self.bus.api(f"STREAM.MSG.DELETE.{self._stream}", request)
        except BrokerError as error:
            if error.code not in _GONE:
                raise
            return False
        return True

    async def delete_each(self, seqs: Sequence[int]) -> None:
        """Unlike a purge, this makes no durable consumer on NATS 2.9 skip messages."""
        for start in range(0, len(seqs), _DELETES_AT_ONCE):
            await asyncio.gather(*map(self.delete, seqs[start : start + _DELETES_AT_ONCE]))

    async def purge(self, before: int) -> None:
        """Remove the messages before a sequence. Their bytes stay on disk for some time."""
        if self.bus.server_version >= _PURGE_FREES_ROOM:
            request = {"filter": self.subject, "seq": before}
            await self.bus.api(f"STREAM.PURGE.{self._stream}", request)
        else:
            await self.delete_each(await self.seqs_before(before))

    async def clear(self) -> None:
        """Remove and overwrite every message."""
        await self.overwrite_each(await self.all_seqs())

    async def _get(self, query: dict[str, Any]) -> StoredMessage | None:
        """Read from the leader. Direct gets are faster, and now and then stale."""
        try:
            message = (await self.bus.api(f"STREAM.MSG.GET.{self._stream}", query))["message"]
        except BrokerError as error:
            if error.code == _NOT_FOUND:
                return None
            raise
        headers = parse_headers(base64.b64decode(message.get("hdrs", "")))
        data = base64.b64decode(message.get("data", ""))
        return StoredMessage(message["seq"], message["subject"], headers, data)

    async def _pull(self, after: int, page: list[StoredMessage], size: int, bodies: bool) -> None:
        config = {
            "filter_subject": "" if self._whole else self.subject,
            "headers_only": not bodies,
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": after + 1,
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": 5_000_000_000,
        }
        create = msgspec.json.encode({"stream_name": self._stream, "config": config})
        info = await self.bus.call(f"$JS.API.CONSUMER.CREATE.{self._stream}", create)
        consumer = f"{self._stream}.{info['name']}"
        numbers, done = itertools.count(1), asyncio.Event()

        async def receive(message: Incoming) -> None:
            if done.is_set():
                return
            if message.status or (ack_info := parse_reply(message.reply)).number != next(numbers):
                done.set()
                return
            # On a replica that lags, a consumer starts at the replica's end, which is too early.
            if ack_info.seq > after:
                page.append(
                    StoredMessage(ack_info.seq, message.subject, message.headers, message.data)
                )
            if ack_info.pending == 0 or ack_info.number == size:
                done.set()

        inbox = self.bus.new_inbox()
        unsubscribe = await self.bus.subscribe(inbox, receive)
        try:
            pull = msgspec.json.encode({"batch": size, "max_bytes": _PAGE_BYTES, "no_wait": True})
            await self.bus.publish(f"$JS.API.CONSUMER.MSG.NEXT.{consumer}", pull, inbox)
            async with asyncio.timeout(2):
                await done.wait()
        finally:
            done.set()
            await unsubscribe()
            await self.bus.publish(f"$JS.API.CONSUMER.DELETE.{consumer}", reply=inbox)
