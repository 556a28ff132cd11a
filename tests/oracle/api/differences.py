"""The accepted differences from LangGraph's own servers. The manual shows this table."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

_JOIN = re.compile(r"pair\d+")
_NAMES_QUESTION = re.compile(r'"resume": {"[0-9a-f]{32}"')

BOTH, PYTHON, JAVASCRIPT = ("python", "javascript"), ("python",), ("javascript",)


@dataclass
class Answers:
    """What the two servers have answered to one request."""

    kind: str
    sent: str
    ours: Any
    theirs: Any
    earlier: "list[Answers]"
    has_stale_status: bool = False
    """The reference's thread has a status that its state does not bear out."""

    @property
    def both(self):
        return self.ours, self.theirs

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

    @property
    def last_run(self):
        newest_first = reversed([*self.earlier, self])
        return next((one for one in newest_first if one.kind in ("frames", "output")), self)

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


_SERVERS_KEYS = ("langgraph_api_url", "langgraph_api_version", "langgraph_host", "langgraph_plan")
_SERVERS_KEYS += ("langgraph_version", "langgraph_request_id", "langgraph_auth_user_id", "user_id")
_SERVERS_KEYS += ("created_by", "langsmith_session_name")
_OPTIONAL = ("name", "usage_metadata", "artifact", "chunk_position", "checkpoint_map", "state")
_OPTIONAL += ("response_schema", "parent_config", "metadata", "__interrupt__", "input", "command")
_OPTIONAL += ("interrupt_before", "interrupt_after", "webhook")
_NUMBERS = {"1.50": 1.5, "PT90S": 90.0}
_PLACE = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


@accepted(
    "A graph that a node calls can be streamed in any mode, and a copy can be updated",
    "The reference fails some of these with a `KeyError` or a `TypeError` of its own, or with 500",
)
def _(answers):
    failures = ({"error": "KeyError"}, {"error": "TypeError"}, {"refused": 500})
    return any(f.items() <= one.items() for one in _objects([answers.theirs]) for f in failures)


@accepted(
    "A checkpoint's metadata has other keys of the server. No metadata names a plan, a host or a"
    " version of the server",
    "They describe LangGraph's own server",
)
def _(answers):
    answers.drop(*_SERVERS_KEYS)
    for one in answers.objects():
        if isinstance(about := one.get("metadata"), dict) and "source" in about:
            one["metadata"] = {key: about.get(key) for key in ("source", "step", "parents")}


@accepted(
    "The config and the metadata in a frame, and a thread's `config`, lack the run's"
    " `configurable`",
    "It can hold secrets",
)
def _(answers):
    for one in answers.objects() if answers.kind != "assistant" else ():
        if isinstance(options := one.get("configurable"), dict):
            one["configurable"] = {key: options[key] for key in _PLACE if key in options}
    if answers.kind == "frames":
        answers.drop("flavour", "size")
    if answers.kind in ("thread", "search"):
        answers.drop("config")


@accepted(
    "A run's `kwargs` lack the server's own keys, and say `sync` and `resumable`. A cancelled run"
    " has `cancel_reason`",
    "Every run is saved at each step, and can be rejoined",
)
def _(answers):
    saving = ("durability", "resumable", "checkpoint_during")
    answers.drop("config", "context", "feedback_keys", "stream_mode", *saving, under=["kwargs"])
    answers.drop("cancel_reason")


@accepted(
    "An answer, a command or a run with no input keeps the context of the run before it, beneath"
    " its own. New input starts afresh, as on the reference",
    "A gate that the context has set up must still be there when it is answered",
)
def _(answers):
    """A session sends the context again."""


@accepted("A refusal has another text", "It names the cause in Runwire's terms")
def _(answers):
    answers.drop("detail")


@accepted(
    "A thread's `values`, `interrupts` and `status` always agree with its state, and a cancel is"
    " no `error`",
    "On the reference, a copy has none of them, a thread that waits in a subgraph has the"
    " subgraph's, and an update can leave `error`",
)
def _(answers):
    is_odd = any(one.sent.startswith(("copy", "cancel")) for one in (*answers.earlier, answers))
    thread = answers.last("thread")
    if (is_odd or (thread and thread.has_stale_status)) and '"status": "' in answers.sent:
        answers.ours = answers.theirs = []
    if answers.kind not in ("thread", "search"):
        return
    look = answers.last("state")
    state = look.theirs if look else {}
    for ours, theirs in zip(*map(_listed, (answers.ours, answers.theirs)), strict=False):
        if answers.kind == "thread":
            theirs["values"] = state.get("values") or None
            ours["values"] = ours["values"] or None
            _compare_questions(ours, theirs, state)
            if _has_jumped(answers) and set(theirs["interrupts"]) <= set(ours["interrupts"]):
                theirs["interrupts"] = ours["interrupts"]
        else:
            for key in ("values", "interrupts"):
                ours[key] = theirs[key] = None
        if answers.kind == "thread" and theirs["status"] != ours["status"]:
            _settle_status(theirs, state, answers)
        if is_odd or (answers.kind == "search" and thread and thread.has_stale_status):
            theirs |= {"status": ours["status"], "error": ours["error"]}
        theirs.setdefault("error", None)


def _settle_status(thread, state, answers):
    reads = ("state", "thread", "search", "count")
    last_write = next(a for a in reversed(answers.earlier) if a.kind not in reads)
    if thread["status"] in ("idle", "interrupted") or last_write.kind == "update":
        answers.has_stale_status = True
        thread |= {"status": "interrupted" if state.get("next") else "idle", "error": None}


def _has_jumped(answers):
    return any('"goto": "' in one.sent for one in answers.earlier)


def _listed(answer):
    return answer if isinstance(answer, list) else [answer]


def _compare_questions(ours, theirs, state):
    tasks = state.get("tasks", ())
    open_tasks = [task for task in tasks if not task.get("result")]
    theirs["interrupts"] = sorted(_question(one) for t in open_tasks for one in t["interrupts"])
    by_task = ours["interrupts"].get("ID", ())
    ours["interrupts"] = sorted(_question(one) for asked in by_task for one in asked)


def _question(interrupt):
    value = interrupt["value"]
    return str(value.get("actionRequests", value) if isinstance(value, dict) else value)


@accepted(
    "The question of a node that `goto` began is open like any other: an answer must name it, and"
    " new input ends its step",
    "LangGraph asks it, and then leaves it out of the state",
)
def _(answers):
    thread, state = answers.last("thread"), answers.last("state")
    listed = (
        [one for task in state.theirs.get("tasks", ()) for one in task["interrupts"]]
        if state
        else []
    )
    if _has_jumped(answers) and answers.ours == {"refused": 422}:
        return True
    is_hidden = _has_jumped(answers) and len(thread.ours["interrupts"]) > len(listed)
    return is_hidden and answers.kind not in ("state", "thread", "history", "runs")


@accepted(
    "An answer that names no question goes only to the one that is open",
    "LangGraph can give it again to a later question of the same subgraph",
)
def _(answers):
    resumes = [one.sent for one in answers.earlier if '"resume": ' in one.sent]
    is_unnamed = any(not _NAMES_QUESTION.search(sent) for sent in resumes)
    ours, theirs = (max(map(len, _logs_in(answer)), default=0) for answer in answers.both)
    return is_unnamed and '"resume": ' in answers.last_run.sent and theirs > ours


def _logs_in(answer):
    return [one["log"] for one in _objects([answer]) if isinstance(one.get("log"), list)]


@accepted(
    "A node that waits for several others is in `next` and `tasks` once they have ended",
    "It is in plain LangGraph. The reference leaves it out",
    PYTHON,
)
def _(answers):
    states = [one for one in answers.objects() if "next" in one and "tasks" in one]
    joins = [one for one in states if any(_JOIN.fullmatch(t["name"]) for t in one["tasks"])]
    if answers.kind in ("state", "history"):
        for state in joins:
            state["next"] = [name for name in state["next"] if not _JOIN.fullmatch(name)]
            state["tasks"] = [task for task in state["tasks"] if not _JOIN.fullmatch(task["name"])]
    return answers.kind == "state" and bool(joins)


@accepted(
    "The history of a copy is read with the graph that its factory gave for the last run",
    "The reference calls the factory with no config",
)
def _(answers):
    is_copy = any(one.sent.startswith("copy") for one in answers.earlier)
    return is_copy and "taste" in str(answers.ours) and "taste" not in str(answers.theirs)


@accepted(
    "A cancel, or new input on a thread with unfinished tasks, ends the open step with a"
    " checkpoint of its own. What those tasks had finished stays, and an open tool call gets a"
    " result",
    "What viewers have seen stays in the thread, and no model is given a call without a result",
)
def _(answers):
    ended = [one for one in (*answers.earlier, answers) if _ends_open_step(one)]
    if not ended:
        return False
    answers.drop("step", "langgraph_step", "tags")
    before = ended[-1].last("state")
    tasks = before.theirs.get("tasks", ()) if before else ()
    has_finished = any(task.get("result") or task.get("state") for task in tasks)
    if answers.kind == "history":
        answers.ours = answers.theirs
    return has_finished or "checkpoint_id" in answers.sent


def _ends_open_step(answers):
    if answers.kind == "cancel":
        return True
    state = answers.last("state")
    has_input = answers.kind in ("frames", "output") and '"input": {' in answers.sent
    is_fork = "checkpoint_id" in answers.sent
    return has_input and not is_fork and state is not None and bool(state.theirs.get("tasks"))


@accepted(
    "`runs.wait` gives the values beside several questions, with what their step has finished",
    "Plain LangGraph does. The reference gives only `__interrupt__`, and in JavaScript only the"
    " last question, or none if another task ends after it",
)
def _(answers):
    asked = [(one or {}).get("__interrupt__") for one in answers.both if answers.kind == "output"]
    if (
        asked
        and all(asked)
        and len(asked[1]) == 1
        and _question(asked[1][0]) in map(_question, asked[0])
    ):
        asked[0][:] = asked[1]
    if asked and all(asked) and all("log" in answer for answer in answers.both):
        del answers.ours["log"][len(answers.theirs["log"]) :]
    if asked and asked[0] and not asked[1]:  # The state that is read next has the questions too.
        del answers.ours["__interrupt__"]
    if answers.kind == "output" and list(answers.theirs or ()) == ["__interrupt__"]:
        answers.ours = {"__interrupt__": (answers.ours or {}).get("__interrupt__")}


@accepted(
    "A rejoined run has its `error` and its `messages` frames. `messages` and `messages-tuple`"
    " work together",
    "The reference leaves them out",
)
def _(answers):
    is_rejoined = answers.sent.startswith("rejoin")
    if answers.kind == "frames" and (is_rejoined or '"messages-tuple"' in answers.sent):
        answers.keep(lambda frame: not frame["event"].startswith("messages/"))
    if answers.kind == "frames" and is_rejoined:
        answers.keep(lambda frame: frame["event"] != "error")


@accepted(
    "A rejoined run has all its frames",
    "The reference can end that stream early, above all on a copy of a thread",
)
def _(answers):
    if answers.sent.startswith("rejoin") and all(isinstance(one, list) for one in answers.both):
        ours, theirs = ([frame["event"].split(":")[0] for frame in one] for one in answers.both)
        if ours[: len(theirs)] == theirs:
            answers.ours = answers.ours[: len(theirs)]


@accepted(
    "A node that `goto` began beside one that fails can have come more or less far",
    "They run at the same time",
)
def _(answers):
    return '"goto": "' in answers.sent and _has_failed(answers)


def _has_failed(answers):
    state = answers.last("state")
    return bool(state) and any(task["error"] for task in state.theirs.get("tasks", ()))


@accepted(
    "With `--show-errors`, an error in `events` has its own text, whatever its class",
    "The reference gives the text of only some classes",
    PYTHON,
)
def _(answers):
    for one in answers.objects() if answers.kind == "frames" else ():
        error = one.get("error")
        if isinstance(error, dict) and error.get("error") not in ("ValueError", "GraphInterrupt"):
            error["message"] = ""


@accepted(
    "`messages/partial` comes once for each `--tick`, and not for each token",
    "Each such frame has the whole message so far",
)
def _(answers):
    for frames in (answers.ours, answers.theirs) if answers.kind == "frames" else ():
        partial = [f for f in _listed(frames) if f.get("event") == "messages/partial"]
        # The sessions' replies have two words, and differ in the second.
        last = {frame["data"][0]["content"]: frame for frame in partial}
        for frame in partial:
            text = frame["data"][0]["content"]
            if last[text] is not frame or text == "from ":
                del frames[next(n for n, other in enumerate(frames) if other is frame)]


@accepted(
    "A subgraph's message that comes without subgraphs has no step, path, name or place in its"
    " metadata. The frames of a `RemoteGraph` name their own graph, and have all fields of a"
    " message",
    "Runwire streams with subgraphs, and passes on what each graph gave",
)
def _(answers):
    for frames in (answers.ours, answers.theirs) if answers.kind == "frames" else ():
        for frame in _listed(frames):
            is_message = frame.get("event", "").startswith("messages")
            of_message = ("langgraph_step", "langgraph_path", "thread_id", "ls_integration")
            of_message += ("checkpoint_ns", "checkpoint_id")
            if frame.get("event") == "messages/partial" and frame["data"][0]["type"] != "ai":
                frame["data"][0] |= {"type": "ai", "usage_metadata": None}  # From a `RemoteGraph`.
            for one in _objects(frame):
                if is_message and "langgraph_node" in one:
                    one.pop("name", None)
                for key in ("graph_id", "assistant_id", *of_message * is_message):
                    one.pop(key, None)
                for key in ("tool_calls", "invalid_tool_calls") * is_message:
                    if not one.get(key):
                        one.pop(key, None)


@accepted(
    "A message's `additional_kwargs` stay as they were",
    "The reference moves empty fields there when it reads a message again",
    PYTHON,
)
def _(answers):
    answers.drop("invalid_tool_calls", "usage_metadata", under=["additional_kwargs"])


@accepted(
    "A message of the input has an id before the graph starts. In `events`, the root's input is"
    " what Runwire gave LangGraph",
    "Other viewers see the message at once, and an answer is sent by its question's id",
)
def _(answers):
    for one in answers.objects():
        if "role" in one:
            one.pop("id", None)
        if one.get("parent_ids") == [] and isinstance(one.get("data"), dict):
            one["data"].pop("input", None)


@accepted(
    "A `Decimal` is a string, and so are a `timedelta` and a date in a model",
    "A JSON number would lose digits. The reference gives the others in two forms each",
    PYTHON,
)
def _(answers):
    for one in answers.objects():
        one.update({key: 90.0 for key, value in one.items() if value == [0, 90, 0]})
        if one.get("day") == [2020, 1, 2]:
            one["day"] = "2020-01-02"
        one.update({k: _NUMBERS[v] for k, v in one.items() if isinstance(v, str) and v in _NUMBERS})
        for entry in one["log"] if isinstance(one.get("log"), list) else ():
            if isinstance(entry, list) and entry[-1:] == [[0, 90, 0]]:
                entry[-1] = 90.0
            if isinstance(entry, list) and entry[-1:] in (["1.50"], ["PT90S"]):
                entry[-1] = _NUMBERS[entry[-1]]


@accepted(
    "Answers, messages and errors have the fields of the Python server. A stream has no `end`"
    " event, runs are listed newest first, and an approval has its keys in both spellings",
    "One API serves both languages, and both SDKs read these shapes",
    JAVASCRIPT,
)
def _(answers):
    if answers.kind in ("cancel", "assistant", "update") and "refused" not in str(answers.theirs):
        answers.ours = answers.theirs = "refused" in str(answers.ours)
    if answers.kind in ("thread", "search"):
        answers.drop("error")
    if answers.kind == "runs":
        answers.theirs.reverse()
        answers.drop("status")
    answers.keep(lambda frame: frame.get("event") not in ("end", "messages/complete"))
    answers.drop("action_requests", "review_configs", "state_updated_at", "tool_call_chunks")
    answers.drop("checkpoint_id", "parent_checkpoint_id", "parent_ids", "tags")
    answers.drop("thread_id", "checkpoint_ns", "versions", under=["metadata"])
    answers.drop("metadata", "recursion_limit", under=["config", "parent_config"])
    for one in answers.objects():
        if one.get("type") == "AIMessageChunk":
            one["type"] = "ai"
        if "tool_call_id" in one:
            one.pop("id", None)
            one.pop("metadata", None)
        if "next" in one:
            one.pop("interrupts", None)
        if one.get("error") and "name" in one:
            one["error"] = "as planned" in str(one["error"])
        if "__error__" in one:
            one["__error__"] = "as planned" in str(one["__error__"])
        for key in [key for key in _OPTIONAL if key in one and not one[key]]:
            del one[key]


@accepted(
    "Frames have the shapes of the Python server. `checkpoints` has the whole checkpoint, `values`"
    " has the state beside a question, and `events` names the root after its graph. A frame shows"
    " a task or a message as it was at that moment",
    "One API serves both languages",
    JAVASCRIPT,
)
def _(answers):
    if answers.kind != "frames" or not isinstance(answers.ours, list):
        return
    answers.keep(lambda frame: not frame["event"].startswith("checkpoints"))
    answers.keep(lambda f: not (f["event"].startswith("values") and f["data"] in ({}, None)))
    for frames in (answers.ours, answers.theirs):
        frames[:] = [
            frame
            for number, frame in enumerate(frames)
            if frame["event"] != "values" or frame not in frames[:number]
        ]
    for one in answers.objects():
        if "__interrupt__" in one:
            for key in one.keys() - {"__interrupt__"}:
                del one[key]
        if one.get("type") == "checkpoint":
            for task in one["payload"]["tasks"]:
                task |= dict.fromkeys(("result", "error", "interrupts"))
        if one.get("event") == "on_chat_model_end":
            one["data"]["output"].pop("name", None)
        if one.get("name") in ("LangGraph", "write") or str(one.get("name")).startswith("seed_"):
            one["name"] = "root"
            one.get("data", {}).pop("input", None)


@accepted(
    "`messages` has the same messages as `messages-tuple`: also those that no model made, and"
    " without subgraphs a subgraph's whole, as its node ends",
    "Plain LangGraph does. In this mode the reference follows the calls of models instead",
    JAVASCRIPT,
)
def _(answers):
    if answers.kind == "frames" and '"stream_subgraphs": false' in answers.sent:
        answers.keep(lambda frame: not frame["event"].startswith("messages/"))
    if answers.kind == "frames":
        answers.keep(lambda f: f["event"] != "messages/metadata" or "ls_model_type" in str(f))


@accepted("`messages-tuple` has every token", "The reference can lose a run's last", JAVASCRIPT)
def _(answers):
    if answers.kind == "frames" and all(isinstance(one, list) for one in answers.both):
        ours, theirs = ([f for f in one if f["event"] == "messages"] for one in answers.both)
        if theirs and len(ours) == len(theirs) + 1:
            answers.ours = [frame for frame in answers.ours if frame is not ours[-1]]


@accepted(
    "A thread's state no longer lists a question that has its answer. Its history does",
    "A client would ask it again",
    JAVASCRIPT,
)
def _(answers):
    for one in answers.objects() if answers.kind == "state" else ():
        if one.get("result") and "interrupts" in one:
            one["interrupts"] = []


@accepted(
    "`context` and `configurable` mirror each other, and neither carries over to new input",
    "So it is on the Python server",
    JAVASCRIPT,
)
def _(answers):
    has_context = any('"context": {' in one.sent for one in (*answers.earlier, answers))
    has_context |= any('"config": {' in one.sent for one in answers.earlier)
    return has_context and _settings_seen(answers.ours) != _settings_seen(answers.theirs)


def _settings_seen(answer):
    return [entry for log in _logs_in(answer) for entry in log if isinstance(entry, list)]


def table():
    """The rows of the manual's table."""
    names = {BOTH: "Both", PYTHON: "Python", JAVASCRIPT: "JavaScript"}
    return [f"| {names[one.languages]} | {one.what} | {one.why} |" for one in DIFFERENCES]
