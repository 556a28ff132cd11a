"""The async client."""

import asyncio
import json
import uuid
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import aclosing
from typing import Any, Literal, Self, TypedDict, Unpack
from urllib.parse import urlencode
from weakref import WeakSet

from runwire.agui import events as ev
from runwire.agui.messages import Interrupt
from runwire.client.body import Input, Options, to_start
from runwire.client.handles import Scope, Sub, SubagentScope, Values
from runwire.client.projection import RunScope
from runwire.client.streams import Blocking, Source
from runwire.client.transport import Transport, path_of

DEFAULT_URL = "http://127.0.0.1:8420"

Json = dict[str, Any]


class ThreadFilters(TypedDict, total=False):
    status: str | None
    user: str | None
    """For admins: the id of the user who started them."""
    q: str | None
    """Words of the title."""
    metadata: Mapping[str, Any] | None
    sort: Literal["created", "updated"] | None


class _Awaited(Scope[Sub]):
    async def output(self) -> Values:
        """The final messages and state. Raises `RunFailed` if it failed."""
        await self._source.until(self._ended)
        return self._output()


class AsyncSubagent(SubagentScope["AsyncSubagent"], _Awaited["AsyncSubagent"]):
    pass


class AsyncRun(RunScope[AsyncSubagent], _Awaited[AsyncSubagent]):
    def __init__(self, agent: "AsyncAgent", source: Source, thread_id: str, run_id: str) -> None:
        super().__init__(source, thread_id, run_id, AsyncSubagent)
        self._agent = agent

    async def interrupts(self) -> list[Interrupt]:
        await self._source.until(self._ended)
        return self._interrupts

    async def result(self) -> Any:
        """The run's structured response, or its declared output."""
        await self._source.until(self._ended)
        return self._result

    async def interrupted(self) -> bool:
        return bool(await self.interrupts())

    async def resume(self, answers: Mapping[str, Any]) -> "AsyncRun":
        """Answer this run's interrupts, by their ids. The answer is a new run."""
        return await self._agent.stream_events(thread_id=self.thread_id, resume=answers)

    async def abort(self, *, children: bool = False) -> None:
        await self._agent.abort(self.thread_id, self.run_id, children=children)

    async def close(self) -> None:
        """Stop reading. The run goes on."""
        await self._source.close()

    def __aiter__(self) -> AsyncIterator[ev.Event]:
        return aiter(self.events)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()


class AsyncAgent:
    def __init__(self, client: "AsyncClient", name: str) -> None:
        self.name = name
        self._transport = client._transport
        self._sources = client._sources

    async def stream_events(
        self,
        input: Input = None,
        config: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> AsyncRun:
        """Start a run. It is accepted when this returns, and goes on whether or not it is read."""
        return AsyncRun(self, *await self._start(input, config, options, None))

    astream_events = stream_events

    async def watch(self, thread_id: str, run_id: str | None = None) -> AsyncRun:
        """A run from its start: by default the one in progress, or else the thread's last."""
        return AsyncRun(self, *await self._watch(thread_id, run_id, None))

    async def events(
        self, thread_id: str, *, follow: bool = True
    ) -> AsyncGenerator[ev.Event, None]:
        """A thread's history as snapshots, the run in progress, and with `follow` later runs."""
        path = self._path("threads", thread_id, "events") + f"?follow={str(follow).lower()}"
        async with aclosing(self._transport.stream(path, endless=follow)) as batches:
            async for batch in batches:
                for event in batch:
                    yield event

    async def abort(
        self, thread_id: str, run_id: str | None = None, *, children: bool = False
    ) -> Json:
        """Stop a run, by default the one in progress, and give it as it has ended.

        With `children`, the runs that it has started stop too, even if it has ended itself.
        """
        run_id = run_id or await self._current(thread_id)
        path = self._path("threads", thread_id, "runs", run_id, "abort")
        return dict(await self._transport.json("POST", path + "?children=true" * children))

    async def thread(self, thread_id: str) -> Json:
        return dict(await self._transport.json("GET", self._path("threads", thread_id)))

    def threads(self, **filters: Unpack[ThreadFilters]) -> AsyncGenerator[Json, None]:
        """Newest first. Pages are fetched as they are needed."""
        wanted: dict[str, Any] = dict(filters)
        metadata = wanted.pop("metadata", None) or {}
        if unknown := wanted.keys() - ThreadFilters.__annotations__.keys():
            raise TypeError(f"threads() takes no {min(unknown)!r}.")
        query = {name: value for name, value in wanted.items() if value is not None}
        for key, value in metadata.items():
            query[f"metadata.{key}"] = value if isinstance(value, str) else json.dumps(value)
        return self._transport.pages(self._path("threads"), "threads", query)

    def runs(self, thread_id: str) -> AsyncGenerator[Json, None]:
        """A thread's runs, newest first."""
        return self._transport.pages(self._path("threads", thread_id, "runs"), "runs", {})

    async def run(self, thread_id: str, run_id: str) -> Json:
        """One run. For an admin it has `failure`, if an exception has failed it."""
        return dict(
            await self._transport.json("GET", self._path("threads", thread_id, "runs", run_id))
        )

    async def prompts(self, thread_id: str, run_id: str) -> list[Json]:
        """For admins: what each model call of a run was sent."""
        path = self._path("threads", thread_id, "runs", run_id, "prompts")
        return list((await self._transport.json("GET", path))["prompts"])

    async def versions(self) -> list[Json]:
        """For admins: each version's workers, weight, runs and waiting threads."""
        return list((await self._transport.json("GET", self._path("versions")))["versions"])

    async def roll_out(self, weights: Mapping[str, float]) -> list[Json]:
        """For admins: set the weights of the versions, or with none end the rollout."""
        body = {"weights": dict(weights)}
        return list((await self._transport.json("PUT", self._path("rollout"), body))["versions"])

    async def update_thread(
        self, thread_id: str, *, title: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Json:
        """Rename a thread, or merge keys into its metadata."""
        body = {"title": title, "metadata": dict(metadata or {})}
        return dict(await self._transport.json("PATCH", self._path("threads", thread_id), body))

    async def copy_thread(self, thread_id: str, to: str | None = None) -> str:
        """Copy a thread, and give the id of the copy."""
        path, body = self._path("threads", thread_id, "copy"), {"threadId": to or str(uuid.uuid4())}
        return str((await self._transport.json("POST", path, body))["threadId"])

    async def delete_thread(self, thread_id: str) -> None:
        await self._transport.json("DELETE", self._path("threads", thread_id))

    async def read_token(self, thread_id: str, *, ttl: int | None = None) -> Json:
        """A `token` that can only read this thread, for `ttl` seconds, and its `expiresAt`."""
        query = "" if ttl is None else f"?ttl={ttl}"
        path = self._path("threads", thread_id, "tokens") + query
        return dict(await self._transport.json("POST", path))

    async def feedback(
        self, thread_id: str, run_id: str, score: float | None = None, comment: str | None = None
    ) -> Json:
        path = self._path("threads", thread_id, "runs", run_id, "feedback")
        return dict(await self._transport.json("PUT", path, {"score": score, "comment": comment}))

    def _path(self, *segments: str) -> str:
        return path_of("agents", self.name, *segments)

    async def _current(self, thread_id: str) -> str:
        runs = (await self.thread(thread_id))["runs"]
        return str(next((run for run in runs if "endedAt" not in run), runs[-1])["runId"])

    async def _start(
        self,
        run_input: Input,
        config: Mapping[str, Any] | None,
        options: Options,
        blocking: Blocking | None,
    ) -> tuple[Source, str, str]:
        start = to_start(run_input, config, options)
        post = (self._path("runs") + start.query, start.body)
        return await self._open(start.thread_id, start.run_id, post, blocking)

    async def _watch(
        self, thread_id: str, run_id: str | None, blocking: Blocking | None
    ) -> tuple[Source, str, str]:
        return await self._open(thread_id, run_id or await self._current(thread_id), None, blocking)

    async def _open(
        self, thread_id: str, run_id: str, post: tuple[str, bytes] | None, blocking: Blocking | None
    ) -> tuple[Source, str, str]:
        path = self._path("threads", thread_id, "runs", run_id, "events") + "?history=true"
        batches = self._transport.stream(path, post)
        await anext(batches)
        self._sources.add(source := Source(batches, blocking))
        return source, thread_id, run_id


class AsyncClient:
    """`patience` is how many seconds it goes on trying once an edge has stopped answering."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        patience: float = 60,
    ) -> None:
        bearer = {"Authorization": f"Bearer {token}"} if token else {}
        self._transport = Transport(url, {**bearer, **(headers or {})}, patience)
        self._sources: WeakSet[Source] = WeakSet()

    def agent(self, name: str) -> AsyncAgent:
        return AsyncAgent(self, name)

    async def agents(self) -> list[Json]:
        return list((await self._transport.json("GET", "/agents"))["agents"])

    def inbox(self) -> AsyncGenerator[Json, None]:
        """The threads that wait for this caller's answer, over all agents, oldest first."""
        return self._transport.pages("/inbox", "waiting", {})

    async def erase_user(
        self,
        user: str,
        *,
        namespaces: Sequence[Sequence[str]] = (),
        dry_run: bool = False,
        progress: Callable[[Json], None] = lambda report: None,
    ) -> Json:
        """For admins: remove a user's data, and the store items under `namespaces`.

        It returns the report once all is removed. `progress` is given the report so far.
        """
        if any(isinstance(labels, str) for labels in namespaces):
            raise ValueError('A namespace is a list of labels: ["memories", "ann"].')
        options = [("namespace", ".".join(labels)) for labels in namespaces]
        path = path_of("users", user) + "?" + urlencode([*options, ("dry_run", int(dry_run))])
        removed = Counter[str]()
        while True:
            report = await self._transport.json("DELETE", path)
            removed.update(report["removed"])
            progress(report := report | {"removed": dict(removed)})
            if report["done"]:
                return dict(report)
            await asyncio.sleep(1 if report["waitsFor"] else 0)

    async def close(self) -> None:
        """Stop reading all runs. They go on."""
        for source in list(self._sources):
            await source.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
