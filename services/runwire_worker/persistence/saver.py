"""LangGraph's checkpointer interface over a checkpoint log."""

import asyncio
import itertools
import random
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import (
    WRITES_IDX_MAP,
    BaseCheckpointSaver,
    ChannelVersions,
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    DeltaChannelHistory,
    get_checkpoint_id,
    get_checkpoint_metadata,
)
from langgraph.checkpoint.serde.base import SerializerProtocol

from runwire.storage.checkpoints.index import (
    CheckpointNamespace,
    Forget,
    Put,
    Stored,
    Typed,
    Writes,
)
from runwire.storage.checkpoints.splice import splice
from runwire_worker.persistence.checkpoint_log import CheckpointLog


def _place(config: RunnableConfig) -> tuple[str, str]:
    options = config["configurable"]
    return str(options["thread_id"]), options.get("checkpoint_ns", "")


def _config(put: Put, checkpoint: str) -> RunnableConfig:
    place = {"thread_id": put.thread, "checkpoint_ns": put.ns, "checkpoint_id": checkpoint}
    return {"configurable": place}


class JetStreamSaver(BaseCheckpointSaver[str]):
    def __init__(self, log: CheckpointLog, serde: SerializerProtocol | None = None) -> None:
        super().__init__(serde=serde)
        self.log = log

    def get_next_version(self, current: str | None, channel: None) -> str:
        """A version has a random part, so that two branches never give it two values."""
        number = int(str(current or 0).partition(".")[0])
        return f"{number + 1:09}.{random.getrandbits(32):08x}"

    def get_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        space = self._namespace(config)
        put = space.puts.get(get_checkpoint_id(config) or space.latest)
        return self._tuple(space, put) if put else None

    def list(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        wanted = config["configurable"] if config else {}
        newest = get_checkpoint_id(before) if before else None
        checkpoints = [
            (put, space)
            for (thread, ns), space in self.log.index.namespaces.items()
            if thread == wanted.get("thread_id", thread) and ns == wanted.get("checkpoint_ns", ns)
            for put in space.puts.values()
            if put.id == (wanted.get("checkpoint_id") or put.id)
            and not (newest and put.id >= newest)
        ]
        checkpoints.sort(key=lambda pair: pair[0].id, reverse=True)
        matches = (
            self._tuple(space, put)
            for put, space in checkpoints
            if not filter or filter.items() <= self._load(put.metadata).items()
        )
        return itertools.islice(matches, limit)

    def get_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        return {channel: self._history(config, channel) for channel in channels}

    def put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        put = self._put(config, checkpoint, metadata, new_versions)
        self.log.save_soon(put)
        return _config(put, put.id)

    def put_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self.log.save_soon(self._writes(config, writes, task_id, task_path))

    async def aget_tuple(self, config: RunnableConfig) -> CheckpointTuple | None:
        checkpoint = self.get_tuple(config)
        if checkpoint is None and get_checkpoint_id(config):
            await self.log.load_older()
            checkpoint = self.get_tuple(config)
        return checkpoint

    async def alist(
        self,
        config: RunnableConfig | None,
        *,
        filter: dict[str, Any] | None = None,
        before: RunnableConfig | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        # The records behind a snapshot are read only if the caller goes on that far.
        yielded = set()
        for _ in range(2 if self.log.index.first_seq else 1):
            for checkpoint in self.list(config, filter=filter, before=before, limit=limit):
                if (
                    key := (*_place(checkpoint.config), checkpoint.checkpoint["id"])
                ) not in yielded:
                    yielded.add(key)
                    yield checkpoint
            if len(yielded) == limit:
                return
            await self.log.load_older()

    async def aget_delta_channel_history(
        self, *, config: RunnableConfig, channels: Sequence[str]
    ) -> Mapping[str, DeltaChannelHistory]:
        history: dict[str, DeltaChannelHistory] = {}
        for channel in channels:
            history[channel] = self._history(config, channel)
            # A channel can hold megabytes, and other runs wait meanwhile.
            await asyncio.sleep(0)
        return history

    async def aput(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> RunnableConfig:
        put = self._put(config, checkpoint, metadata, new_versions)
        if metadata.get("source") == "input":
            # The step that follows only unpacks the input, and then saves again.
            self.log.save_with_next(put)
        else:
            await self.log.save(put)
        return _config(put, put.id)

    async def aput_writes(
        self,
        config: RunnableConfig,
        writes: Sequence[tuple[str, Any]],
        task_id: str,
        task_path: str = "",
    ) -> None:
        self.log.save_with_next(self._writes(config, writes, task_id, task_path))

    async def adelete_thread(self, thread_id: str) -> None:
        await self.log.save(Forget(thread_id))

    def _namespace(self, config: RunnableConfig) -> CheckpointNamespace:
        return self.log.index.namespace(*_place(config))

    def _load(self, value: Stored) -> Any:
        return self.serde.loads_typed((value[0], self.log.index.shared.join(value[1])))

    def _shorten(self, value: Typed) -> Stored:
        shared = self.log.index.shared
        return value[0], shared.split(bytes(value[1]))  # A `bytearray` comes as itself.

    def _history(self, config: RunnableConfig, channel: str) -> DeltaChannelHistory:
        space = self._namespace(config)
        history = space.history(get_checkpoint_id(config) or space.latest, channel)
        writes = [(task, channel, self._load(value)) for task, value in history.writes]
        return (
            {"writes": writes, "seed": self._load(history.seed)}
            if history.seed
            else {"writes": writes}
        )

    def _put(
        self,
        config: RunnableConfig,
        checkpoint: Checkpoint,
        metadata: CheckpointMetadata,
        new_versions: ChannelVersions,
    ) -> Put:
        dump, values = self.serde.dumps_typed, checkpoint["channel_values"]
        rest = {
            k: v for k, v in checkpoint.items() if k not in ("channel_values", "channel_versions")
        }
        versions = dict(checkpoint["channel_versions"])
        space, whole, splices = self._namespace(config), {}, {}
        for channel in new_versions.keys() & values.keys() & versions.keys():
            kind, data = dump(values[channel])
            old = space.value(channel, space.newest.get(channel))
            if old and (difference := splice(old[1], bytes(data), space.shared)):
                splices[channel] = space.newest[channel], kind, difference
            else:
                whole[channel] = self._shorten((kind, data))
        return Put(
            *_place(config),
            id=checkpoint["id"],
            parent=get_checkpoint_id(config),
            checkpoint=dump(rest),
            metadata=self._shorten(dump(get_checkpoint_metadata(config, metadata))),
            versions=versions,
            values=whole,
            splices=splices,
        )

    def _writes(
        self, config: RunnableConfig, writes: Sequence[tuple[str, Any]], task: str, path: str
    ) -> Writes:
        dumped = [
            (
                WRITES_IDX_MAP.get(channel, number),
                channel,
                self._shorten(self.serde.dumps_typed(value)),
            )
            for number, (channel, value) in enumerate(writes)
        ]
        return Writes(*_place(config), config["configurable"]["checkpoint_id"], task, path, dumped)

    def _tuple(self, space: CheckpointNamespace, put: Put) -> CheckpointTuple:
        load = self._load
        checkpoint = load(put.checkpoint)
        checkpoint["channel_versions"] = dict(put.versions)
        checkpoint["channel_values"] = {
            channel: load(value)
            for channel, version in put.versions.items()
            if (value := space.value(channel, version))
        }
        return CheckpointTuple(
            config=_config(put, put.id),
            checkpoint=checkpoint,
            metadata=load(put.metadata),
            parent_config=_config(put, put.parent) if put.parent else None,
            pending_writes=[(w.task, w.channel, load(w.value)) for w in space.writes(put.id)],
        )
