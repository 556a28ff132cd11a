"""The records of a checkpoint log, and the index in memory that they add up to."""

import itertools
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from runwire.differences.rope import Rope
from runwire.storage.checkpoints.shared_bytes import Pieces, SharedBytes
from runwire.storage.checkpoints.splice import Splice

Typed = tuple[str, bytes]
"""A value as LangGraph's serializer gives it."""
Stored = tuple[str, bytes | Pieces]
"""The same, but a large one may refer to earlier values. That needs format 2."""
Version = str | int | float


class Put(msgspec.Struct, tag="put", frozen=True):
    thread: str
    ns: str
    id: str
    parent: str | None
    checkpoint: Typed
    metadata: Stored
    versions: dict[str, Version]
    values: dict[str, Stored]
    """The channels that changed and have a value, but for those in `splices`."""
    splices: dict[str, tuple[Version, str, Splice]]
    """Each with the version that it applies to, and the serializer's name for the type."""


class Writes(msgspec.Struct, tag="writes", frozen=True):
    thread: str
    ns: str
    checkpoint: str
    task: str
    path: str
    writes: list[tuple[int, str, Stored]]


class Revert(msgspec.Struct, tag="revert", frozen=True):
    """Makes every record after the sequence `to` void."""

    to: int


class Forget(msgspec.Struct, tag="forget", frozen=True):
    thread: str


class History(msgspec.Struct, frozen=True):
    """What a channel with no value of its own is built from."""

    seed: Stored | None
    writes: list[tuple[str, Stored]]
    """Each with its task, oldest first."""


class Ancestors(msgspec.Struct, tag="ancestors", frozen=True):
    """All that a checkpoint needs of those before it, which were pruned or were not loaded."""

    thread: str
    ns: str
    checkpoint: str
    histories: dict[str, History]


Change = Put | Writes | Revert | Forget | Ancestors

encode_changes = msgspec.msgpack.Encoder().encode
decode_changes = msgspec.msgpack.Decoder(list[Change]).decode


def values_in(change: Change) -> list[bytes | Pieces]:
    if isinstance(change, Put):
        middles = (splice.middle for _, _, splice in change.splices.values())
        return [change.metadata[1], *(data for _, data in change.values.values()), *middles]
    return [data for _, _, (_, data) in change.writes] if isinstance(change, Writes) else []


class Write(NamedTuple):
    path: str
    task: str
    number: int
    channel: str
    value: Stored


class Head(msgspec.Struct, frozen=True):
    """A namespace's latest checkpoint, with all that it needs of its ancestors."""

    put: Put
    writes: list[Writes]
    histories: dict[str, History]

    def as_changes(self) -> list[Change]:
        put = self.put
        return [put, *self.writes, Ancestors(put.thread, put.ns, put.id, self.histories)]


class Snapshot(msgspec.Struct, frozen=True):
    """Stands for all records up to `seq`, in a run that does not go back further."""

    seq: int
    heads: list[Head]
    shared: dict[bytes, bytes] = {}
    """Some large values of those records, by digest. The heads and later records refer to them."""


def _in_order(writes: Iterable[Write]) -> list[Write]:
    """Sort writes as the graph applied them, which is not the order in which they arrived."""
    return sorted(writes, key=lambda write: (write.path, write.task, write.number))


@dataclass(slots=True, eq=False)
class _Value:
    kind: str
    data: bytes | Pieces | Splice
    base: "_Value | None" = field(default=None, repr=False)


@dataclass
class CheckpointNamespace:
    """The checkpoints of the root graph, or of one subgraph call."""

    shared: SharedBytes = field(default_factory=SharedBytes)
    base: Ancestors | None = None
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
        if wanted is None:
            return None
        if not isinstance(wanted.data, Splice):
            return wanted.kind, self.shared.join(wanted.data)
        joined, data = self._joined.get(channel, (None, b""))
        value, splices = wanted, []
        while value is not joined and isinstance(value.data, Splice) and value.base:
            splices.append(value.data)
            value = value.base
        data = data if isinstance(value.data, Splice) else self.shared.join(value.data)
        rope = Rope.of(data)
        for splice in reversed(splices):
            rope = splice.apply(rope, self.shared)
        data = bytes(rope)
        self._joined[channel] = wanted, data
        return wanted.kind, data

    def can_splice(self, put: Put) -> bool:
        return all((channel, base[0]) in self._values for channel, base in put.splices.items())

    def writes(self, checkpoint: str) -> list[Write]:
        return _in_order(self._writes.get(checkpoint, {}).values())

    def history(self, checkpoint: str, channel: str) -> History:
        """The nearest ancestor's whole value, and every write since."""
        writes: list[tuple[str, Stored]] = []
        put = self.puts.get(checkpoint)
        while put:
            if self.base and put.id == self.base.checkpoint:
                older = self.base.histories.get(channel, History(None, []))
                return History(older.seed, older.writes + writes[::-1])
            if put := self.puts.get(put.parent or ""):
                own = [w for w in self._writes.get(put.id, {}).values() if w.channel == channel]
                writes += [(write.task, write.value) for write in reversed(_in_order(own))]
                if seed := self.value(channel, put.versions.get(channel)):
                    return History(seed, writes[::-1])
        return History(None, writes[::-1])

    def head(self, kept: SharedBytes) -> Head:
        """Its values refer only to those in `kept`."""

        def alone(value: Stored) -> Stored:
            return value[0], kept.split(self.shared.join(value[1]))

        put = self.puts[self.latest]
        values = {
            channel: alone(value)
            for channel, version in put.versions.items()
            if (value := self.value(channel, version))
        }
        writes = [
            Writes(
                put.thread, put.ns, put.id, w.task, w.path, [(w.number, w.channel, alone(w.value))]
            )
            for w in self.writes(put.id)
        ]
        histories = {}
        for channel in put.versions.keys() - values:
            history = self.history(put.id, channel)
            histories[channel] = History(
                history.seed and alone(history.seed),
                [(task, alone(value)) for task, value in history.writes],
            )
        put = replace(put, metadata=alone(put.metadata), values=values, splices={})
        return Head(put, writes, histories)


class CheckpointIndex:
    def __init__(self, snapshot: Snapshot | None = None) -> None:
        self.namespaces: dict[tuple[str, str], CheckpointNamespace] = {}
        self.shared = SharedBytes(snapshot.shared if snapshot else None)
        self.first_seq = snapshot.seq if snapshot else 0
        """It cannot go back to before this sequence."""
        self._heads = snapshot.heads if snapshot else []
        self._records: list[tuple[int, list[Change]]] = []
        self._unstored: list[Change] = []
        self._start_from_heads()

    @property
    def seq(self) -> int:
        return self._records[-1][0] if self._records else self.first_seq

    def namespace(self, thread: str, ns: str) -> CheckpointNamespace:
        return self.namespaces.get((thread, ns)) or CheckpointNamespace(self.shared)

    def has(self, seq: int, checkpoint: str) -> bool:
        """Whether a record and a checkpoint were ever stored, even if they are void now."""
        changes = (change for _, some in reversed(self._records) for change in some)
        stored = itertools.chain(changes, (head.put for head in self._heads))
        return (
            seq == self.first_seq
            or any(seq == record_seq for record_seq, _ in reversed(self._records))
        ) and any(isinstance(change, Put) and change.id == checkpoint for change in stored)

    def needs_older_records(self, change: Change) -> bool:
        if not self.first_seq:
            return False
        if isinstance(change, Revert):
            return change.to < self.first_seq
        if isinstance(change, Put) and not self.namespace(change.thread, change.ns).can_splice(
            change
        ):
            return True
        return not all(map(self.shared.can_join, values_in(change)))

    def prepend(self, older: list[tuple[int, list[Change]]]) -> None:
        """Replace the snapshot by the records that it stands for."""
        self._records[:0], self._heads, self.first_seq = older, [], 0
        for change in (change for _, changes in older for change in changes):
            for data in values_in(change):
                self.shared.add(data)
        self._revert(self.seq)
        for change in self._unstored.copy():
            self._index(change)

    def apply(self, change: Change) -> None:
        for data in values_in(change):
            self.shared.add(data)
        self._unstored.append(change)
        self._index(change)

    def stored(self, seq: int, changes: list[Change]) -> None:
        """Note where changes that were applied have been stored."""
        self._records.append((seq, changes))
        done = set(map(id, changes))
        self._unstored = [change for change in self._unstored if id(change) not in done]

    def snapshot(self) -> Snapshot:
        """The newest checkpoints that a later run can need.

        A subgraph call's namespace names its task, and is never read once that has ended.
        """
        largest, spaces = self.shared.largest(), self.namespaces.items()
        kept = SharedBytes(largest)
        heads = [space.head(kept) for (_, ns), space in spaces if ":" not in ns and space.puts]
        return Snapshot(self.seq, heads, largest)

    def latest_only(self, *, with_subgraph_calls: bool) -> list[Change]:
        """The changes of a new log that has only the newest checkpoint of each namespace."""
        changes: list[Change] = []
        kept = SharedBytes()
        for (_, ns), space in self.namespaces.items():
            if space.puts and (with_subgraph_calls or ":" not in ns):
                head = space.head(kept)
                for change in replace(head, put=replace(head.put, parent=None)).as_changes():
                    changes.append(change)
                    for data in values_in(change):
                        kept.add(data)
        return changes

    def _index(self, change: Change) -> None:
        match change:
            case Put() | Writes():
                key = change.thread, change.ns
                self.namespaces.setdefault(key, self.namespace(*key)).add(change)
            case Ancestors():
                self.namespaces[change.thread, change.ns].base = change
            case Forget():
                for key in [key for key in self.namespaces if key[0] == change.thread]:
                    del self.namespaces[key]
            case Revert():
                self._revert(change.to)

    def _start_from_heads(self) -> None:
        self.namespaces.clear()
        for head in self._heads:
            for change in head.as_changes():
                self._index(change)

    def _revert(self, limit: int) -> None:
        counting: list[Change] = []
        for seq, changes in reversed(self._records):
            for change in reversed(changes) if seq <= limit else ():
                if isinstance(change, Revert):
                    limit = change.to
                    break
                counting.append(change)
        self._start_from_heads()
        for change in reversed(counting):
            self._index(change)
