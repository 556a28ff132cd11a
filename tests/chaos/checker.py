"""Counts broken promises from what viewers received and what tools did.

It shares no code with Runwire: it has its own reading of AG-UI, and its own fold.
"""

import json
from collections import Counter
from itertools import islice, zip_longest

import jsonpatch

PAIRS = {
    "TEXT_MESSAGE": "messageId",
    "REASONING_MESSAGE": "messageId",
    "REASONING": "messageId",
    "TOOL_CALL": "toolCallId",
    "STEP": "stepName",
    "SUBAGENT": "subagentRunId",
}
TERMINAL = ("RUN_FINISHED", "RUN_ERROR")


def invalid(events):
    """Why a stream is not valid AG-UI, if it is not."""
    running, open_items, subagents = False, set(), set()
    for number, event in enumerate(events):
        kind = event["type"]
        family, _, phase = kind.rpartition("_")
        if (kind == "RUN_STARTED") == running:
            return f"{kind} at {number} is {'inside' if running else 'outside'} a run"
        if kind == "RUN_FINISHED" and open_items:
            return f"{open_items} is open at RUN_FINISHED"
        if family == "RUN":
            running, open_items, subagents = kind == "RUN_STARTED", set(), set()
        elif family in PAIRS and phase != "RESULT":
            item = (family, event[PAIRS[family]], event.get("subagentRunId"))
            starts = phase in ("START", "STARTED")
            if starts == (item in open_items) or (starts and item in subagents):
                return f"{kind} at {number} does not fit {item}"
            if starts:
                open_items.add(item)
                subagents |= {item} if family == "SUBAGENT" else set()
            elif phase not in ("CONTENT", "ARGS"):
                open_items.remove(item)
    return "it ends inside a run" if running else None


def fold(events):
    messages, state = [], {}

    def message(id, **fields):
        if not any(m["id"] == id for m in messages):
            owner = {k: v for k, v in event.items() if k == "subagentRunId"}
            messages.append({"id": id, **fields, **owner})
        return next(m for m in messages if m["id"] == id)

    def issuer(call):
        return next(m for m in messages if call in [c["id"] for c in m.get("toolCalls", ())])

    for event in json.loads(json.dumps(events)):
        match event["type"]:
            case "RUN_STARTED":
                known = {m["id"] for m in messages}
                messages += [
                    m for m in event.get("input", {}).get("messages", ()) if m["id"] not in known
                ]
            case "TEXT_MESSAGE_START" | "REASONING_MESSAGE_START":
                message(event["messageId"], role=event["role"], content="")
            case "TEXT_MESSAGE_CONTENT" | "REASONING_MESSAGE_CONTENT":
                found = message(event["messageId"])
                found["content"] = found.get("content", "") + event["delta"]
            case "TOOL_CALL_START":
                function = {"name": event["toolCallName"], "arguments": ""}
                calls = message(event["parentMessageId"], role="assistant").setdefault(
                    "toolCalls", []
                )
                calls.append({"id": event["toolCallId"], "type": "function", "function": function})
            case "TOOL_CALL_ARGS":
                for call in issuer(event["toolCallId"])["toolCalls"]:
                    call["function"]["arguments"] += event["delta"] * (
                        call["id"] == event["toolCallId"]
                    )
            case "TOOL_CALL_RESULT":
                at = messages.index(issuer(event["toolCallId"])) + 1
                while at < len(messages) and messages[at]["role"] == "tool":
                    at += 1
                kept = ("toolCallId", "content", "subagentRunId", "metadata")
                fields = {key: event[key] for key in kept if key in event}
                messages.insert(at, {"id": event["messageId"], "role": "tool", **fields})
            case "MESSAGES_SNAPSHOT":
                given = {m["id"]: m for m in event["messages"]}
                reasons = any(m["role"] == "reasoning" for m in given.values())
                stay = [
                    m
                    for m in messages
                    if m["id"] in given or (m["role"] == "reasoning" and not reasons)
                ]
                messages = [given.pop(m["id"], m) for m in stay] + list(given.values())
            case "STATE_SNAPSHOT":
                state = event["snapshot"]
            case "STATE_DELTA":
                state = jsonpatch.apply_patch(state, event["delta"])
    return messages, state


def check_thread(story):
    """Yield (promise, what broke it) for one thread."""
    final = story["final"]
    viewers = {f"follower {n}": events for n, events in enumerate(story["followers"])}
    viewers["reload"] = story["reload"]
    for name, events in viewers.items():
        try:
            if why := invalid(events):
                yield 1, f"{name}: {why}"
            elif fold(events) != (final["messages"], final["state"]):
                yield 3, f"{name} differs from the thread"
        except (StopIteration, jsonpatch.JsonPatchException) as error:
            yield 1, f"{name} cannot be folded: {error!r}"
    for run in story["runs"]:
        yield from ((promise, f"{run['id']}: {why}") for promise, why in check_run(run, story))
    if story["runs"][-1]["status_at_end"] != "success":
        yield 8, "the last turn did not work"
    approved = {run["approves"] for run in story["runs"]}
    for entry in story["ledger"]:
        if entry["kind"] == "send" and entry["to"] not in approved:
            yield 6, f"a mail went to {entry['to']} without approval"
    yield from check_repeats(story["ledger"])


def check_run(run, story):
    stored = run["replay"]
    if why := invalid(stored) or invalid(run["posted"]):
        yield 1, why
    for events in (stored, run["posted"], *run["viewers"]):
        if sum(event["type"] in TERMINAL for event in events) != 1:
            yield 2, "a viewer did not get exactly one terminal event"
    yield from unlike_replay(run["viewers"], stored)
    if run["status_at_end"] in ("queued", "running"):
        yield 7, "it had not ended when its terminal event was seen"
    if run["status_at_end"] not in run["may_end"]:
        yield 2, f"it ended as {run['status_at_end']}"
    if run["status_at_end"] == "success" and run["says"]:
        texts = [m.get("content") for m in story["final"]["messages"] if m["role"] == "assistant"]
        if texts.count(run["says"]) != 1:
            yield 3, "its answer is not in the thread exactly once"


def check_repeats(ledger):
    """Once the model has been given a result, it is saved: no new owner may run that tool."""
    given_by, sent = {}, Counter()
    for number, entry in enumerate(ledger):
        if entry["kind"] == "model":
            for message in entry["messages"]:
                given_by.setdefault(message["content"], number)
        elif entry["kind"] == "echo" and entry["text"] in given_by:
            # A frozen worker's tool was running at the fault, and ends when the worker wakes.
            pids_before = {e["pid"] for e in ledger[: given_by[entry["text"]]]}
            first = next(e for e in ledger if e.get("text") == entry["text"])
            if entry["pid"] not in pids_before or entry["pid"] == first["pid"]:
                yield 9, f"{entry['text']} ran again after its result was saved"
        if entry["kind"] == "send":
            sent[entry["to"]] += 1
    if any(count > 1 for count in sent.values()):
        yield 14, "a call that was approved once ran twice"


def check_writers(messages):
    """On each subject, no write may follow one of a later owner."""
    newest = {}
    for subject, headers, _ in messages:
        epoch = int(headers.get("Runwire-Epoch", 0))  # Snapshots have none.
        if epoch < newest.setdefault(subject, epoch):
            yield 5, f"{subject} was written by a worker that had lost the run"
        newest[subject] = max(epoch, newest[subject])


def unlike_replay(viewers, replay):
    """Yield where each viewer that resumed by cursor first differs from a replay, if it does."""
    for seen in viewers:
        pairs = enumerate(zip_longest(seen, replay))
        for number, (got, stored) in islice(((n, p) for n, p in pairs if p[0] != p[1]), 1):
            yield 4, f"a viewer's event {number} is {got!r:.200}, and a replay's {stored!r:.200}"
