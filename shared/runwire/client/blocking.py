"""The sync client: the async one on a thread of its own, so that it also works in a notebook."""

import asyncio
import atexit
import os
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cache
from typing import Any, Self, TypeVar, Unpack

from runwire.agui import events as ev
from runwire.agui.messages import Interrupt
from runwire.client.asynchronous import DEFAULT_URL, AsyncAgent, AsyncClient, Json, ThreadFilters
from runwire.client.body import Input, Options
from runwire.client.handles import Scope, Sub, SubagentScope, Values
from runwire.client.projection import RunScope
from runwire.client.streams import Source
from runwire.client.transport import close_requests

Result = TypeVar("Result")


@cache
def _loop(pid: int) -> asyncio.AbstractEventLoop:
    """By process, because a fork does not inherit the thread."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="runwire-client", daemon=True).start()
    atexit.register(lambda: pid == os.getpid() and _block(close_requests()))
    return loop


def _block(work: Awaitable[Result]) -> Result:
    async def awaited() -> Result:
        return await work

    future = asyncio.run_coroutine_threadsafe(awaited(), _loop(os.getpid()))
    try:
        return future.result()
    finally:
        future.cancel()


def _each(items: AsyncGenerator[Result, None]) -> Iterator[Result]:
    """The loop closes a generator that is dropped half read."""

    async def next_item() -> Result | None:
        return await anext(items, None)

    while (item := _block(next_item())) is not None:
        yield item


class _Waited(Scope[Sub]):
    @property
    def output(self) -> Values:
        """The final messages and state. Raises `RunFailed` if it failed."""
        self._source.wait(self._ended)
        return self._output()


class Subagent(SubagentScope["Subagent"], _Waited["Subagent"]):
    pass


class Run(RunScope[Subagent], _Waited[Subagent]):
    def __init__(self, agent: "Agent", source: Source, thread_id: str, run_id: str) -> None:
        super().__init__(source, thread_id, run_id, Subagent)
        self._agent = agent

    @property
    def interrupts(self) -> list[Interrupt]:
        self._source.wait(self._ended)
        return self._interrupts

    @property
    def result(self) -> Any:
        """The run's structured response, or its declared output."""
        self._source.wait(self._ended)
        return self._result

    @property
    def interrupted(self) -> bool:
        return bool(self.interrupts)

    def resume(self, answers: Mapping[str, Any]) -> "Run":
        """Answer this run's interrupts, by their ids. The answer is a new run."""
        return self._agent.stream_events(thread_id=self.thread_id, resume=answers)

    def abort(self, *, children: bool = False) -> None:
        self._agent.abort(self.thread_id, self.run_id, children=children)

    def close(self) -> None:
        """Stop reading. The run goes on."""
        _block(self._source.close())

    def __iter__(self) -> Iterator[ev.Event]:
        return iter(self.events)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Agent:
    """As `AsyncAgent`, without `await`."""

    def __init__(self, inner: AsyncAgent) -> None:
        self.name = inner.name
        self._inner = inner

    def stream_events(
        self,
        input: Input = None,
        config: Mapping[str, Any] | None = None,
        **options: Unpack[Options],
    ) -> Run:
        return Run(self, *_block(self._inner._start(input, config, options, _block)))

    def watch(self, thread_id: str, run_id: str | None = None) -> Run:
        return Run(self, *_block(self._inner._watch(thread_id, run_id, _block)))

    def events(self, thread_id: str, *, follow: bool = True) -> Iterator[ev.Event]:
        return _each(self._inner.events(thread_id, follow=follow))

    def abort(self, thread_id: str, run_id: str | None = None, *, children: bool = False) -> Json:
        return _block(self._inner.abort(thread_id, run_id, children=children))

    def thread(self, thread_id: str) -> Json:
        return _block(self._inner.thread(thread_id))

    def threads(self, **filters: Unpack[ThreadFilters]) -> Iterator[Json]:
        return _each(self._inner.threads(**filters))

    def runs(self, thread_id: str) -> Iterator[Json]:
        return _each(self._inner.runs(thread_id))

    def run(self, thread_id: str, run_id: str) -> Json:
        return _block(self._inner.run(thread_id, run_id))

    def prompts(self, thread_id: str, run_id: str) -> list[Json]:
        return _block(self._inner.prompts(thread_id, run_id))

    def versions(self) -> list[Json]:
        return _block(self._inner.versions())

    def roll_out(self, weights: Mapping[str, float]) -> list[Json]:
        return _block(self._inner.roll_out(weights))

    def update_thread(
        self, thread_id: str, *, title: str | None = None, metadata: Mapping[str, Any] | None = None
    ) -> Json:
        return _block(self._inner.update_thread(thread_id, title=title, metadata=metadata))

    def copy_thread(self, thread_id: str, to: str | None = None) -> str:
        return _block(self._inner.copy_thread(thread_id, to))

    def delete_thread(self, thread_id: str) -> None:
        _block(self._inner.delete_thread(thread_id))

    def read_token(self, thread_id: str, *, ttl: int | None = None) -> Json:
        return _block(self._inner.read_token(thread_id, ttl=ttl))

    def feedback(
        self, thread_id: str, run_id: str, score: float | None = None, comment: str | None = None
    ) -> Json:
        return _block(self._inner.feedback(thread_id, run_id, score, comment))


class Client:
    """As `AsyncClient`, without `await`."""

    def __init__(
        self,
        url: str = DEFAULT_URL,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        patience: float = 60,
    ) -> None:
        self._inner = AsyncClient(url, token=token, headers=headers, patience=patience)

    def agent(self, name: str) -> Agent:
        return Agent(self._inner.agent(name))

    def agents(self) -> list[Json]:
        return _block(self._inner.agents())

    def inbox(self) -> Iterator[Json]:
        return _each(self._inner.inbox())

    def erase_user(
        self,
        user: str,
        *,
        namespaces: Sequence[Sequence[str]] = (),
        dry_run: bool = False,
        progress: Callable[[Json], None] = lambda report: None,
    ) -> Json:
        return _block(
            self._inner.erase_user(user, namespaces=namespaces, dry_run=dry_run, progress=progress)
        )

    def close(self) -> None:
        _block(self._inner.close())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()
