"""The records of a checkpoint log, and the index in memory that they add up to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import msgspec

from runwire_worker.persistence.splice import Splice

Typed = tuple[str, bytes]
"""A value as LangGraph's serializer gives it."""
Version = str | int | float


class Put(msgspec.Struct, tag="put", frozen=True):
    thread: str
    ns: str
    id: str
    parent: str | None
    checkpoint: Typed
    metadata: Typed
    versions: dict[str, Version]
    values: dict[str, Typed]
    """The channels that changed and have a value, but for those in `splices`."""
    splices: dict[str, tuple[Version, str, Splice]]
    """Each with the version that it applies to, and the serializer's name for the type."""


class Writes(msgspec.Struct, tag="writes", frozen=True):
    thread: str
    ns: str
    checkpoint: str
    task: str
    path: str
    writes: list[tuple[int, str, Typed]]


class Revert(msgspec.Struct, tag="revert", frozen=True):
    """Makes every record after the sequence `to` void."""

    to: int


class Forget(msgspec.Struct, tag="forget", frozen=True):
    thread: str


Change = Put | Writes | Revert | Forget

encode_changes = msgspec.msgpack.Encoder().encode
decode_changes = msgspec.msgpack.Decoder(list[Change]).decode


class Write(NamedTuple):
    path: str
    task: str
    number: int
    channel: str
    value: Typed


@dataclass(slots=True, eq=False)
class _Value:
    kind: str
    data: bytes | Splice
    base: "_Value | None" = field(default=None, repr=False)


@dataclass
class CheckpointNamespace:
    """The checkpoints of the root graph, or of one subgraph call."""

    puts: dict[str, Put] = field(default_factory=dict)
    latest: str = ""
    newest: dict[str, Version] = field(default_factory=dict)
    """For each channel, the last version that has a value."""
    _values: dict[tuple[str, Version], _Value] = field(default_factory=dict)
    _joined: dict[str, tuple[_Value, bytes]] = field(default_factory=dict)
    _writes: dict[str, dict[tuple[str, int], Write]] = field(default_factory=dict)

    def add(self, change: Put | Writes) -> None:
        if isinstance(change, Put):
            self.puts[change.id] = change
            self.latest = max(self.latest, change.id)
            values = {channel: _Value(*value) for channel, value in change.values.items()}
            for channel, (base, kind, splice) in change.splices.items():
                values[channel] = _Value(kind, splice, self._values[channel, base])
            for channel in values:
                self.newest[channel] = change.versions[channel]
                self._values[channel, self.newest[channel]] = values[channel]
            return
        writes = self._writes.setdefault(change.checkpoint, {})
        for number, channel, value in change.writes:
            # The first of a task's ordinary writes stands. Errors and interrupts are replaced.
            if number < 0 or (change.task, number) not in writes:
                writes[change.task, number] = Write(
                    change.path, change.task, number, channel, value
                )

    def value(self, channel: str, version: Version | None) -> Typed | None:
        wanted = self._values.get((channel, "" if version is None else version))
        if wanted is None or isinstance(wanted.data, bytes):
            return (wanted.kind, cast(bytes, wanted.data)) if wanted else None
        joined, data = self._joined.get(channel, (None, b""))
        value, splices = wanted, []
        while value is not joined and isinstance(value.data, Splice) and value.base:
            splices.append(value.data)
            value = value.base
        data = value.data if isinstance(value.data, bytes) else data
        for splice in reversed(splices):
            data = splice.apply(data)
        self._joined[channel] = wanted, data
        return wanted.kind, data

    def writes(self, checkpoint: str) -> Iterable[Write]:
        return self._writes.get(checkpoint, {}).values()

    def ancestors(self, checkpoint: str) -> Iterator[Put]:
        put = self.puts.get(checkpoint)
        while put and (put := self.puts.get(put.parent or "")):
            yield put


class CheckpointIndex:
    def __init__(self) -> None:
        self.namespaces: dict[tuple[str, str], CheckpointNamespace] = defaultdict(
            CheckpointNamespace
        )
        self._records: list[tuple[int, list[Change]]] = []

    @property
    def seq(self) -> int:
        return self._records[-1][0] if self._records else 0

    def apply(self, change: Change) -> None:
        match change:
            case Put() | Writes():
                self.namespaces[change.thread, change.ns].add(change)
            case Forget():
                for key in [key for key in self.namespaces if key[0] == change.thread]:
                    del self.namespaces[key]
            case Revert():
                self._revert(change.to)

    def stored(self, seq: int, changes: list[Change]) -> None:
        """Note where changes that were applied have been stored."""
        self._records.append((seq, changes))

    def _revert(self, limit: int) -> None:
        counting: list[Change] = []
        for seq, changes in reversed(self._records):
            for change in reversed(changes) if seq <= limit else ():
                if isinstance(change, Revert):
                    limit = change.to
                    break
                counting.append(change)
        self.namespaces.clear()
        for change in reversed(counting):
            self.apply(change)
