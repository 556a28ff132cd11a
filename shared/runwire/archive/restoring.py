"""Restores from an archive, into a deployment that may be live.

The whole file is read and checked before anything is written. Each thread, assistant, cron and item
is then one write, by compare-and-swap, so a restore can be cut short and run again.

| The deployment has                                   | The restore                              |
|------------------------------------------------------|------------------------------------------|
| Nothing under that id, or it was deleted             | Writes it                                |
| The same, or an earlier state of it                  | Leaves it, or brings it up to date       |
| Something newer or different, or has erased its user | Keeps that, unless told to overwrite     |
"""

import itertools
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, TypeVar

import msgspec

from runwire.archive.erasures import ERASED, PastErasures
from runwire.archive.file import (
    AgentPart,
    AssistantPart,
    CheckpointPart,
    CronPart,
    Header,
    ItemPart,
    Part,
    ThreadPart,
    read_parts,
)
from runwire.archive.items import ItemName
from runwire.archive.outcomes import Kind, Outcome, Stage, Tell
from runwire.archive.selection import Selection
from runwire.core.formats import decode_record
from runwire.core.records import Record
from runwire.core.rewriting import relocated
from runwire.core.thread import Thread, thread_from
from runwire.errors import SetupError
from runwire.nats.journal import Assembler, Conflict, Journal
from runwire.nats.key_value import KeyValue
from runwire.storage.bus import Bus
from runwire.storage.catalog.agents import AgentInfo
from runwire.storage.catalog.assistants import Assistant
from runwire.storage.catalog.crons import Cron
from runwire.storage.catalog.documents import Documents
from runwire.storage.checkpoints.copying import with_moved_reverts
from runwire.storage.checkpoints.staging import Staging
from runwire.storage.runs.takeover import end_all_runs
from runwire.storage.threads.log import ThreadLog
from runwire.storage.threads.placing import announce_scheduled, has_moved_on, place_thread

_Document = TypeVar("_Document", Assistant, Cron)

_RESTORED, _UNCHANGED = "restored", "there already"
_NEWER = "kept", "The deployment has a newer or a different one. --overwrite replaces it."
_ERASED = f"{ERASED} after the export", ""


@dataclass(frozen=True)
class CheckedArchive:
    file: IO[bytes]
    name: str
    header: Header
    selection: Selection


def check_archive(file: IO[bytes], name: str, selection: Selection, stage: Stage) -> CheckedArchive:
    """Read all of it. That also tells the selection which agents and assistants are used."""
    if not file.seekable():
        raise SetupError(f"{name} is a pipe. A restore reads its archive twice, so name a file.")
    parts = _with_progress(file, name, "Checking the archive", stage)
    if not isinstance(header := next(parts, None), Header):
        raise SetupError(f"{name} is damaged: it has no header.")
    try:
        for part in parts:
            match part:
                case ThreadPart():
                    selection.takes_thread(_thread_in(part, header)[0])
                case CronPart():
                    selection.takes_cron(msgspec.json.decode(part.json, type=Cron))
                case AssistantPart():
                    selection.takes_assistant(msgspec.json.decode(part.json, type=Assistant))
                case ItemPart():
                    selection.takes_item(msgspec.json.decode(part.json, type=ItemName).namespace)
    except SetupError:
        raise
    except Exception as error:  # The checksum, which comes last, has not been read yet.
        raise SetupError(f"{name} is damaged: {error!r}.") from None
    for flag, value in selection.unmatched():
        raise SetupError(f"{flag} {value!r} selects nothing of {name}, so nothing was restored.")
    return CheckedArchive(file, name, header, selection)


def _with_progress(file: IO[bytes], name: str, label: str, stage: Stage) -> Iterator[Part]:
    with stage(label, file.seek(0, 2)) as advance:
        read = 0
        for part in read_parts(file, name):
            advance(file.tell() - read)
            read = file.tell()
            yield part


def _thread_in(part: ThreadPart, header: Header) -> tuple[Thread, list[Record]]:
    records = [decode_record(data, header.stored_format) for data in part.records]
    return thread_from(part.agent, part.thread_id, records), records


def _wanted(archive: CheckedArchive) -> Selection:
    """To restore the archive of a single user or thread is to name that one."""
    header, selection = archive.header, archive.selection
    return Selection(
        users=[*selection.users, *(header.users if len(header.users) == 1 else ())],
        threads=[*selection.threads, *(header.threads if len(header.threads) == 1 else ())],
        namespaces=selection.namespaces,
    )


class Restore:
    def __init__(self, bus: Bus, archive: CheckedArchive, tell: Tell, *, overwrite: bool) -> None:
        self._bus, self._archive, self._selection = bus, archive, archive.selection
        self._tell, self._overwrite = tell, overwrite
        self._assistants = Documents(bus, "assistants", Assistant)
        self._crons = Documents(bus, "crons", Cron)
        self._erasures = PastErasures(_wanted(archive))

    async def run(self, stage: Stage) -> None:
        archive = self._archive
        if not self._overwrite:
            await self._erasures.read(self._bus, after=archive.header.at)
        parts = _with_progress(archive.file, archive.name, "Restoring", stage)
        for part in parts:
            match part:
                case AgentPart():
                    await self._agent(part)
                case ThreadPart():
                    await self._thread(part, itertools.islice(parts, part.checkpoints))
                case AssistantPart():
                    assistant = msgspec.json.decode(part.json, type=Assistant)
                    if self._selection.takes_assistant(assistant):
                        await self._document("assistant", self._assistants, assistant)
                case CronPart():
                    await self._cron(msgspec.json.decode(part.json, type=Cron))
                case ItemPart():
                    await self._item(part)

    async def _agent(self, part: AgentPart) -> None:
        """An edge serves an agent's threads, and applies its guards, only if it knows the agent."""
        name = msgspec.json.decode(part.json, type=AgentInfo).name
        if self._selection.takes_agent(name):
            subject = self._bus.subjects.of("agents", name)
            await KeyValue(self._bus, "agents").create(subject, part.json)

    async def _thread(self, part: ThreadPart, checkpoints: Iterator[Part]) -> None:
        thread, records = _thread_in(part, self._archive.header)
        if not self._selection.takes_thread(thread):
            return None
        name, log = f"{thread.agent}/{thread.id}", ThreadLog(self._bus, thread.agent, thread.id)
        as_of = self._archive.header.at
        if self._erasures.has_thread(thread.id, thread.origin.at, thread.holders, as_of):
            return self._tell(Outcome("thread", name, *_ERASED))
        times = {record.at for record in records}

        def is_earlier_state(current: Thread) -> bool:
            is_same_thread = bool(current.runs) and current.origin == thread.origin
            return is_same_thread and current.last_record_at in times

        def may_replace(current: Thread) -> bool:
            return self._overwrite or is_earlier_state(current)

        current = await log.refresh()
        if is_earlier_state(current) and current.last_record_at == thread.last_record_at:
            await announce_scheduled(log)  # The last restore may have been cut short here.
            return self._tell(Outcome("thread", name, _UNCHANGED))
        if (current.exists and not may_replace(current)) or await has_moved_on(self._bus, thread):
            return self._tell(Outcome("thread", name, *_NEWER))
        await self._bus.capacity.admit_copy(part.checkpoint_bytes + sum(map(len, part.records)))
        staging, seqs = Staging(self._bus, thread.agent, thread.id), {0: 0}
        for checkpoint in checkpoints:
            assert isinstance(checkpoint, CheckpointPart)
            seqs[checkpoint.seq] = await staging.append(with_moved_reverts(checkpoint.data, seqs))
        if self._overwrite and current.runs:
            await end_all_runs(log, await log.refresh(), "restore")
        if not await place_thread(log, staging, relocated(records, staging.key, seqs), may_replace):
            return self._tell(Outcome("thread", name, *_NEWER))
        await announce_scheduled(log)
        return self._tell(Outcome("thread", name, _RESTORED))

    async def _cron(self, cron: Cron) -> None:
        if not self._selection.takes_cron(cron):
            return
        if self._erasures.has_cron(cron, self._archive.header.at):
            self._tell(Outcome("cron", cron.id, *_ERASED))
        else:
            await self._document("cron", self._crons, cron)

    async def _document(self, kind: Kind, stored: Documents[_Document], new: _Document) -> None:
        outcome = _RESTORED, ""

        def decide(old: _Document | None) -> _Document | None:
            nonlocal outcome
            outcome = self._outcome(old.updated if old else None, new.updated)
            return new if outcome[0] == _RESTORED else old

        await stored.change(new.id, decide)
        self._tell(Outcome(kind, new.id, *outcome))

    async def _item(self, part: ItemPart) -> None:
        item = _decode_item(part.json)
        if not self._selection.takes_item(item.namespace):
            return None
        if self._erasures.has_item(item.namespace, self._archive.header.at):
            return self._tell(Outcome("item", str(item), *_ERASED))
        journal = Journal(self._bus, "store", f"{self._bus.subjects.of('store')}.{part.subject}")
        while True:
            messages = await journal.read(0)
            entries = list(filter(None, map(Assembler().feed, messages)))
            old_at = _decode_item(entries[-1].data).updated_at.timestamp() if entries else None
            outcome = self._outcome(old_at, item.updated_at.timestamp())
            with suppress(Conflict):
                if outcome[0] == _RESTORED:
                    await self._bus.capacity.admit_item(len(part.json))
                    await journal.append(
                        part.json, messages[-1].seq if messages else 0, part.headers
                    )
                    await journal.delete_each([stored.seq for stored in messages])
                return self._tell(Outcome("item", str(item), *outcome))

    def _outcome(self, old_at: float | None, new_at: float) -> tuple[str, str]:
        if old_at == new_at:
            return _UNCHANGED, ""
        return (_RESTORED, "") if old_at is None or old_at < new_at or self._overwrite else _NEWER


_decode_item: Callable[[bytes], ItemName] = msgspec.json.Decoder(ItemName).decode
