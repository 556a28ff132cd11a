"""Plays a graph through Runwire with the official client, and compares each turn's end."""

import itertools
from collections import Counter

from tests.oracle.reference import Reference, model_calls
from tests.support.ledger import Ledger
from tests.support.official import user
from tests.support.script import answer, approve, of_type


def plain(message):
    """A call whose id was used before has a suffix, which is left out."""
    calls = [call["id"] for call in message.get("toolCalls", ())] or [message.get("toolCallId")]
    ids = [call.partition("~")[0] for call in calls if call]
    return (message["role"], message.get("content", ""), *ids)


def sort_results(messages):
    """The results of parallel calls come in any order."""
    groups = itertools.groupby(messages, key=lambda message: message[0] == "tool")
    return [m for results, group in groups for m in (sorted(group) if results else group)]


def view_faults(expected, messages):
    shown = [plain(m) for m in messages if m.get("metadata") != {"runwire": {"displayOnly": True}}]
    rest = iter(sort_results(shown))
    if not all(message in rest for message in sort_results(expected.messages)):
        yield f"the view lacks or misplaces a message of {expected.messages}: {shown}"
    extra = Counter(shown) - Counter(expected.messages)
    if unwanted := extra - expected.may_stay:
        yield f"the view keeps {list(unwanted)}"
    if lost := expected.must_stay - extra:
        yield f"the view lost the trimmed {list(lost)}"


def call_faults(expected, calls, *, repeats):
    """A call that was in progress when its worker was killed is made again."""
    wanted, made = (Counter(map(repr, some)) for some in (expected.model_calls, calls))
    if (set(wanted) != set(made)) if repeats else (wanted != made):
        yield f"models were given {list(made - wanted)[:1]}, and not {list(wanted - made)[:1]}"


async def compare(stack, seed, counts, *, kills):
    """Return the differences between Runwire and plain LangGraph for one graph."""
    thread = stack.thread(f"seed_{seed}")
    other = f"plain-{thread.id}"
    turns = await Reference(seed, other, Ledger(stack.folder, other)).play()
    tab, state, stale = thread.tab(), {}, []
    for number, expected in enumerate(turns):
        asked = user(f"turn {number}", f"turn-{number}")
        runs = [
            await tab.run(add=[asked], state=state | {"turn": {"number": number}}, resume=stale)
        ]
        while runs[-1].outcome == "interrupt" and len(runs) <= expected.interrupts:
            await thread.agrees(runs[-1])
            answers = [
                approve(i) if i["reason"] == "tool_call" else answer(i, "yes")
                for i in runs[-1].interrupts
            ]
            runs.append(await tab.run(resume=answers))
        run, state = runs[-1], runs[-1].state
        # After an error the stock client still holds its interrupts, and insists on answering them.
        stale = list(map(approve, run.interrupts))
        for one in runs:
            counts[f"runs that ended as {one.outcome}"] += 1
            counts["takeovers"] += sum(
                e["name"] == "runwire.takeover" for e in of_type(one.events, "CUSTOM")
            )
        faults = [
            *view_faults(expected, run.messages),
            *call_faults(expected, model_calls(thread.ledger), repeats=kills),
        ]
        if (run.outcome, len(runs) - 1) != (expected.outcome, expected.interrupts):
            faults.insert(0, f"it ended as {run.outcome} after {len(runs) - 1} interrupts")
        if (state.get("log", []), state["turn"]) != (expected.log, {"number": number}):
            faults.append(f"the state is {state}, and its log should be {expected.log}")
        if faults:
            return [f"turn {number}: {fault}" for fault in faults]
        await thread.agrees(run)
    return []
