"""Counts broken promises from what clients of the LangGraph API were told, and read later."""

import json

from tests.chaos.checker import unlike_replay


def texts(messages):
    return [message.get("content") for message in messages]


def check_api_story(story):
    """Yield (promise, what broke it) for one thread."""
    for run in story["runs"]:
        yield from ((promise, f"{run['kind']}: {why}") for promise, why in check_api_run(run))
    values = story["thread"]["values"]
    for name, messages in (("values", values["messages"]), ("view", story["view"]["messages"])):
        for text in story["kept"]:
            if text not in texts(messages):
                yield 3, f"the acknowledged {text[:30]!r} is not in the thread's {name}"
            elif texts(messages).count(text) > 1 and not story["unsure"]:
                yield 9, f"{text[:30]!r} is in the thread's {name} twice"
        if set(story["dropped"]).intersection(filter(None, map(str, texts(messages)))):
            yield 3, f"a reply that a fork replaced is in the thread's {name}"
    if not story["unsure"]:
        others = [story["state"]["values"], story["runs"][-1]["output"]]
        if any(other != values for other in (*others, *(t["values"] for t in story["found"]))):
            yield 3, "the thread, its state, a search and the last run's output differ"
    if len(story["found"]) != 1:
        yield 3, "a search does not find the thread once"
    if any(original != copy for original, copy in story["copies"]):
        yield 3, "a copy differs from its original"
    for stored, possible in story["items"]:
        if stored not in possible:
            yield 3, f"an item is {stored}, although {possible[0]} was acknowledged last"
    if cron := story["cron"]:
        if cron["id"] not in cron["before"] or set(cron["before"]) & set(cron["after"]):
            yield 3, "a cron was lost, or came back after it was deleted"
        if set(cron["statuses"]) != {"success"}:
            yield 2, f"the runs of a cron ended as {cron['statuses']}"


def check_api_run(run):
    if run["status"] not in ("success", "interrupted" if run["may_stop"] else "success"):
        yield 2, f"it was {run['status']} at the end of its stream"
    yield from unlike_replay(run["viewers"], run["replay"])
    if run["status"] == "success":
        states = [json.loads(data) for event, data in run["replay"] if event == "values"]
        if texts(run["output"]["messages"])[-1] != run["says"]:
            yield 3, "its output does not end with its answer"
        if states[-1:] != [run["output"]]:
            yield 3, "its last `values` frame differs from its output"
