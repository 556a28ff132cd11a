"""The demo's model: a script that needs no network and no key."""

import asyncio
import json
import re
import uuid
from collections.abc import AsyncIterator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

from langchain_core.language_models.chat_models import BaseChatModel, generate_from_stream
from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage
from langchain_core.outputs import ChatGenerationChunk, ChatResult

_TASKS = ("Gather benefits and risks", "Write the report", "Publish it")


@dataclass(frozen=True)
class _Turn:
    text: str = ""
    calls: Sequence[tuple[str, dict[str, Any]]] = ()
    reasoning: str = ""


class ScriptedResearcher(BaseChatModel):
    pace: float = 0.03
    """Seconds between tokens."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _get_ls_params(self, stop: list[str] | None = None, **kwargs: Any) -> Any:
        return {"ls_provider": "runwire", "ls_model_name": "scripted", "ls_model_type": "chat"}

    def bind_tools(self, tools: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        return generate_from_stream(_chunks(messages))

    async def _astream(
        self, messages: list[BaseMessage], *args: Any, **kwargs: Any
    ) -> AsyncIterator[ChatGenerationChunk]:
        for chunk in _chunks(messages):
            await asyncio.sleep(self.pace)
            yield chunk


def _chunks(messages: list[BaseMessage]) -> Iterator[ChatGenerationChunk]:
    turn = _next_turn(messages)
    fields: list[dict[str, Any]] = [
        *({"additional_kwargs": {"reasoning_content": word}} for word in _words(turn.reasoning)),
        *({"content": word} for word in _words(turn.text)),
    ]
    for index, (name, args) in enumerate(turn.calls):
        start = {"id": f"call_{uuid.uuid4().hex[:12]}", "name": name}
        pieces = ({"args": piece} for piece in re.findall(".{1,24}", json.dumps(args)))
        fields += [{"tool_call_chunks": [{"index": index, **part}]} for part in (start, *pieces)]
    read = sum(len(message.text.split()) for message in messages)
    usage = {"input_tokens": read, "output_tokens": len(fields), "total_tokens": read + len(fields)}
    for chunk_fields in (*fields, {"usage_metadata": usage}):
        yield ChatGenerationChunk(
            message=AIMessageChunk.model_validate({"content": "", **chunk_fields})
        )


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*", text)


def _next_turn(messages: list[BaseMessage]) -> _Turn:
    last_question = max(
        n for n, message in enumerate(messages) if isinstance(message, HumanMessage)
    )
    topic, since = (
        " ".join(messages[last_question].text.split())[:120],
        messages[last_question + 1 :],
    )
    step = sum(isinstance(message, AIMessage) for message in since)
    for name, side in (("advocate", "benefits"), ("skeptic", "risks")):
        if f"You are the {name}." in messages[0].text:
            if step == 0:
                return _Turn(f"Looking up the {side}.", [("search_library", {"side": side})])
            return _Turn(f"**The {side}:** " + " ".join(since[-1].text.splitlines()))
    return _lead(topic, step, since)


def _lead(topic: str, step: int, since: list[BaseMessage]) -> _Turn:
    if step == 0:
        return _Turn(
            "I am a scripted demo model, so my findings are the same for any topic. My plan:",
            [_todos(0)],
            reasoning="Two sides should look at this at the same time. Then I write it up and ask.",
        )
    if step == 1:
        sides = (("advocate", "benefits"), ("skeptic", "risks"))
        tasks = [{"subagent_type": n, "description": f"Find the {s} of: {topic}"} for n, s in sides]
        return _Turn("Two subagents will research it in parallel.", [("task", t) for t in tasks])
    path = f"/reports/{'-'.join(re.findall(r'[a-z0-9]+', topic.lower()))[:40] or 'report'}.md"
    if step == 2:
        report = "\n\n".join([f"# {topic}", *(message.text for message in since[-2:])]) + "\n"
        write = ("write_file", {"file_path": path, "content": report})
        return _Turn("Both are back. I will write the report.", [write, _todos(2)])
    if step == 3:
        publish = ("publish_report", {"path": path, "audience": "the team"})
        return _Turn("The report is ready. Publishing it needs your approval.", [publish])
    if step == 4:
        return _Turn(calls=[_todos(3)])
    return _Turn(f"The report is in `{path}`. About publishing it: {since[-3].text}")


def _todos(done: int) -> tuple[str, dict[str, Any]]:
    statuses = [*["completed"] * done, "in_progress", *["pending"] * len(_TASKS)]
    todos = [{"content": task, "status": s} for task, s in zip(_TASKS, statuses, strict=False)]
    return "write_todos", {"todos": todos}
