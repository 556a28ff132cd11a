"""The accepted differences from LangGraph's own servers. The manual shows this table."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

BOTH, PYTHON, JAVASCRIPT = ("python", "javascript"), ("python",), ("javascript",)


@dataclass
class Answers:
    """What the two servers have answered to one request."""

    kind: str
    sent: str
    ours: Any
    theirs: Any
    earlier: "list[Answers]"

    def objects(self):
        yield from _objects([self.ours, self.theirs])

    def drop(self, *keys, under=None):
        """Remove keys from all objects, or from those that are the value of a key in `under`."""
        for one in self.objects():
            for holder in [one] if under is None else [one.get(key) for key in under]:
                for key in keys if isinstance(holder, dict) else ():
                    holder.pop(key, None)

    def keep(self, wanted):
        """Filter both answers, if they are lists."""
        if isinstance(self.ours, list) and isinstance(self.theirs, list):
            self.ours, self.theirs = (list(filter(wanted, x)) for x in (self.ours, self.theirs))

    def last(self, kind):
        return next((one for one in reversed(self.earlier) if one.kind == kind), None)


def _objects(value):
    if isinstance(value, dict):
        yield value
    for part in list(value.values()) if isinstance(value, dict) else value:
        if isinstance(part, dict | list):
            yield from _objects(part)


@dataclass(frozen=True)
class Difference:
    what: str
    why: str
    languages: tuple[str, ...]
    apply: Callable[[Answers], bool | None]
    """Takes the difference out of both answers. True says that the threads differ from here on."""


DIFFERENCES = []


def accepted(what, why, languages=BOTH):
    return lambda apply: DIFFERENCES.append(Difference(what, why, languages, apply))


@accepted("keys", "")
def _(answers):
    answers.drop(
        *("langgraph_api_url", "langgraph_api_version", "langgraph_host", "langgraph_plan"),
        *("langgraph_version", "langgraph_request_id", "langgraph_auth_user_id", "created_by"),
        "user_id",
        "langsmith_session_name",
    )
    for one in answers.objects():
        if isinstance(about := one.get("metadata"), dict) and "source" in about:
            one["metadata"] = {key: about.get(key) for key in ("source", "step", "parents")}
    answers.drop("flavour", "size", under=["metadata"])


@accepted("config", "")
def _(answers):
    place = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")
    for one in answers.objects():
        if answers.kind != "assistant" and isinstance(options := one.get("configurable"), dict):
            one["configurable"] = {key: options[key] for key in place if key in options}
    if answers.kind in ("thread", "search"):
        answers.drop("config")


@accepted("kwargs", "")
def _(answers):
    answers.drop(
        "config",
        "durability",
        "resumable",
        "checkpoint_during",
        "feedback_keys",
        "stream_mode",
        "context",
        under=["kwargs"],
    )
    answers.drop("cancel_reason")


@accepted("empty", "")
def _(answers):
    for one in answers.objects() if answers.kind in ("thread", "search") else ():
        for key in ("error", "interrupts", "values"):
            if "status" in one and not one.get(key):
                one.pop(key, None)


@accepted("refusal text", "")
def _(answers):
    answers.drop("detail")
