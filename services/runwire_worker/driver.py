"""The calls into LangGraph that one attempt at a run makes."""

import copy
from contextlib import aclosing
from typing import Any

import msgspec
from langchain_core.runnables import RunnableConfig
from langgraph.channels import LastValue
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.constants import END
from langgraph.runtime import RunControl
from langgraph.store.base import BaseStore
from langgraph.types import Command, Overwrite

from runwire.protocol.approvals import origin
from runwire.protocol.closing import missing_results
from runwire.protocol.messages import Interrupt
from runwire.protocol.plan import Plan
from runwire.protocol.records import Mark
from runwire.protocol.thread import Run, Thread
from runwire.protocol.view import View
from runwire_worker.agent import Agent
from runwire_worker.middleware import FRONTEND, Frontend
from runwire_worker.persistence.log import CheckpointLog
from runwire_worker.persistence.own import STAMP, root_of
from runwire_worker.persistence.saver import JetStreamSaver
from runwire_worker.tap import Tap
from runwire_worker.translation import parts
from runwire_worker.translation.convert import to_langchain
from runwire_worker.translation.recovery import Saved, show_missing, take_over
from runwire_worker.translation.translator import Translator


class Driver:
    def __init__(
        self,
        agent: Agent,
        thread: Thread,
        run: Run,
        plan: Plan,
        checkpoints: CheckpointLog,
        store: BaseStore,
    ) -> None:
        self.control = RunControl()
        self._agent = agent
        self._thread = thread
        self._run = run
        self._plan = plan
        self._checkpoints = checkpoints
        self._saver: BaseCheckpointSaver[Any] = agent.own_saver or JetStreamSaver(checkpoints)
        self._graph = copy.copy(agent.graph)
        self._graph.checkpointer = self._saver
        self._graph.store = agent.own_store or store
        options = {"thread_id": thread.id, FRONTEND: Frontend(run.tools, run.context)}
        self._stamp = {STAMP: thread.incarnation} if agent.own_saver else {}
        self._config: RunnableConfig = {"configurable": options, "metadata": self._stamp}
        self._unsaved = plan.mark.messages

    async def align(self, opened: View) -> None:
        """Bring the checkpoint to where the log says it stands. It is safe to repeat."""
        await self._go_to(self._plan.mark)
        # An update from outside would void an open interrupt, so a resume carries it instead.
        if self._plan.mark.keys and self._plan.verdict is None:
            try:
                await self._update(opened)
            except Exception:
                await self._go_to(self._plan.mark)
                raise

    async def recover(self, translator: Translator, opened: View) -> None:
        take_over(translator, opened, await self._saved())

    async def drive(
        self, translator: Translator, opened: View, again: bool, tap: Tap
    ) -> list[Interrupt] | None:
        """Run the graph until it ends or waits. None if its turn was dismissed."""
        accepted = self._run.accepted
        identity = msgspec.structs.asdict(accepted.identity) if accepted.identity else None
        context = {"forwarded_props": accepted.request.props or {}, "identity": identity}

        async def leg(given: Any, name: str, *, pause: bool = False) -> list[Interrupt]:
            # LangGraph ignores the input when the newest checkpoint has this run_id, so the same
            # call starts a leg and takes it over.
            stream = self._graph.astream(
                given,
                self._config | {"metadata": {**self._stamp, "run_id": name}, "callbacks": [tap]},
                context=self._agent.context(**copy.deepcopy(context)),
                stream_mode=parts.STREAM_MODES,
                subgraphs=True,
                version="v2",
                durability="sync",
                control=self.control,
                interrupt_before=["model"] if pause else None,
            )
            async with aclosing(stream):  # type: ignore[type-var]
                async for raw in stream:
                    if part := parts.parse(raw):
                        translator.feed(part)
                        tap.emitted()
            return translator.finish_leg()

        verdict, name = self._plan.verdict, self._run.id
        if verdict is not None:
            held, name = bool(self._unsaved), f"{self._run.key}:held"
            head = await self._saver.aget_tuple(self._config) if again else None
            if head is None or head.metadata.get("run_id") != name:
                pause = held and "model" in self._graph.nodes
                answers, waiting = verdict.values, self._thread.standing.interrupts
                if (
                    again
                    and pause
                    and (await self._graph.aget_state(self._config)).next == ("model",)
                ):
                    answers, waiting = {}, []
                elif again:
                    # An answer that was used must not be sent again: it would answer the tool's
                    # next question. So go on without any, and answer only what is still asked.
                    waiting = await leg(None, self._run.id, pause=pause)
                    asked = {origin(interrupt).source for interrupt in waiting}
                    answers = {key: value for key, value in answers.items() if key in asked}
                if answers:
                    resume: Command[Any] = Command(
                        resume=answers, update=self._state(opened) or None
                    )
                    waiting = await leg(resume, self._run.id, pause=pause)
                if any(origin(interrupt).source not in verdict.dismissed for interrupt in waiting):
                    return waiting
                if not held:
                    return None if waiting else []
                if waiting:
                    await self._seal()
                translator.out.emit_all(missing_results(translator.out.view))
            self._unsaved = [*self._unsaved, *_stopped_results(translator.out.view, opened)]
        messages = to_langchain(translator.out.view.messages, self._unsaved)
        waiting = await leg({"messages": messages}, name)
        self._unsaved = []
        return waiting

    async def mark(self) -> Mark:
        """Where the checkpoints stand after the graph ended or came to wait."""
        await self._checkpoints.flush()
        index = self._checkpoints.index
        if self._agent.own_saver:
            head = await self._saver.aget_tuple(self._config)
            checkpoint = head.checkpoint["id"] if head else None
        else:
            checkpoint = index.namespaces[self._thread.id, ""].latest or None
        return Mark(position=index.position, checkpoint=checkpoint, messages=self._unsaved)

    async def settle(self, translator: Translator, opened: View) -> Mark:
        """After a stop or a failure: keep and show all that finished, and drop the rest."""
        translator.finish_leg()
        saved = await self._saved()
        show_missing(translator, saved)
        await self._seal()
        translator.states.show(None, (await self._graph.aget_state(self._config)).values)
        have = {m.id for write in saved if not write.ns for m in write.written.messages}
        self._unsaved = [
            m.id
            for m in translator.out.view.messages
            if m.for_model and m.id not in have and (m.id in self._unsaved or not opened.get(m.id))
        ]
        return await self.mark()

    async def _go_to(self, mark: Mark) -> None:
        if self._agent.own_saver:
            await self._fork_to(mark.checkpoint)
        else:
            await self._checkpoints.revert(mark.position)
        if mark.unsealed:
            await self._seal()

    async def _seal(self) -> None:
        """Keep the results of the tasks that finished, and drop the tasks that did not."""
        if await self._saver.aget_tuple(self._config):
            await self._graph.aupdate_state(self._config, None, as_node=END)

    async def _update(self, opened: View) -> None:
        nodes = [name for name in self._graph.nodes if not name.startswith("__")]
        node = "model" if "model" in nodes else "__start__"
        await self._graph.aupdate_state(self._config, self._state(opened), as_node=node)

    def _state(self, opened: View) -> dict[str, Any]:
        """The update that gives the graph the log's value of each key that it lacks."""
        update = {}
        for key in set(self._plan.mark.keys) & set(self._agent.keys.own) & set(opened.state):
            value = copy.deepcopy(opened.state[key])
            if self._agent.holds_files(key):
                # Last, where a patch adds it: states with one order of keys compare quickly.
                for file in value.values():
                    file.setdefault("encoding", "utf-8")
            plain = isinstance(self._graph.channels[key], LastValue)
            update[key] = value if plain else Overwrite(value)
        return update

    async def _saved(self) -> list[Saved]:
        """The messages that were written since the run's start, oldest first."""
        since = self._plan.mark.checkpoint or ""
        saved: list[Saved] = []
        async with aclosing(self._saver.alist(self._config)) as newest_first:  # type: ignore[type-var]
            async for found in newest_first:
                if found.checkpoint["id"] < since:
                    break
                path = found.config["configurable"]["checkpoint_ns"]
                ns = tuple(path.split("|")) if path else ()
                call = dict(found.metadata).get("lc_tool_call_id")
                for task, channel, value in reversed(found.pending_writes or []):
                    if channel == "messages":
                        saved.append(
                            Saved(ns, str(call) if call else None, parts.written(value, task))
                        )
        return saved[::-1]

    async def _fork_to(self, checkpoint: str | None) -> None:
        """A graph's own checkpointer cannot be reverted, so an old checkpoint is copied."""
        head = await self._saver.aget_tuple(root_of(self._thread.id))
        if head is None or head.checkpoint["id"] == checkpoint:
            return
        if checkpoint is None:
            first = [found async for found in self._saver.alist(root_of(self._thread.id))][-1]
            checkpoint = first.checkpoint["id"]
        config = root_of(self._thread.id, checkpoint) | {"metadata": self._stamp}
        await self._graph.aupdate_state(config, None, as_node="__copy__")


def _stopped_results(view: View, opened: View) -> list[str]:
    """The results that stand in for calls that will get none."""
    ids = (result.message_id for result in missing_results(opened))
    return [message_id for message_id in ids if (m := view.get(message_id)) and m.for_model]
