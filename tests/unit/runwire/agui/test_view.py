"""Seeded properties of the fold, judged by the official client."""

import itertools
import json
import random

import jsonpatch
import pytest

from runwire.agui import catchup, patch
from runwire.agui import events as ev
from runwire.agui.catchup import align, catch_up
from runwire.agui.closing import close_run
from runwire.agui.view import View
from tests.support.random_runs import Generator, changed, plain, random_value, terminals


def fold(events):
    return View(state={}).apply_all(events)


def held(view):
    return plain([view.messages, view.state, view.interrupts])


async def official_view(official, events, **start):
    run = await official.fold(plain(events), **start)
    return [run.messages, run.state, run.interrupts]


def join_points(events):
    return [at for at in range(1, len(events)) if fold(events[:at]).run]


def test_catch_up_plus_tail_is_the_whole_at_every_join_point():
    for seed in range(150):
        events = Generator(seed).thread()
        whole = fold(events)
        for at in join_points(events):
            joined = fold([*catch_up(fold(events[:at])), *events[at:]])
            assert held(joined)[:2] == held(whole)[:2], (seed, at)


@pytest.mark.parametrize("seed", range(40))
async def test_the_official_client_agrees_with_the_fold(official, seed):
    events = Generator(seed).thread(runs=3, moves=40)
    whole = held(fold(events))
    assert await official_view(official, events) == whole
    points = join_points(events)
    for at in random.Random(seed).sample(points, min(6, len(points))):
        joined = [*catch_up(fold(events[:at])), *events[at:]]
        assert (await official_view(official, joined))[:2] == whole[:2], at


@pytest.mark.parametrize("seed", range(8))
async def test_closing_from_any_prefix_is_valid(official, seed):
    events = Generator(seed).thread(runs=1, moves=45)
    for at in join_points(events):
        view = fold(events[:at])
        terminal = terminals(view.run.run_id)[at % 4]
        closed = [*events[:at], *close_run(view, terminal)]
        assert await official_view(official, closed) == held(fold(closed)), at


async def test_the_judge_can_fail(official):
    events = [ev.run_started("t", "r"), ev.StepStarted(step_name="open"), terminals("r")[0]]
    with pytest.raises(AssertionError, match="still active"):
        await official.fold(plain(events))


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("frame", [catchup.FRAME_BYTES, 400], ids=["whole", "in parts"])
async def test_a_client_that_holds_anything_is_brought_in_line(official, monkeypatch, seed, frame):
    monkeypatch.setattr(catchup, "FRAME_BYTES", frame)
    rng, thread = random.Random(seed), fold(Generator(seed).thread())
    foreign = fold(Generator(seed + 1000).thread(runs=1)).messages if seed % 3 == 0 else []
    pool = {m.id: m for m in (*foreign, *thread.messages)}
    mine = [message for message in pool.values() if rng.random() < 0.7]
    if seed % 2:
        rng.shuffle(mine)
    started, state = ev.run_started("t", "r"), {"k": random_value(rng)}
    before, after = align(View(mine, state), thread.fork(), [started])
    events = [*before, started, *after, terminals("r")[0]]
    ended = await official_view(official, events, messages=plain(mine), state=state)
    assert ended[:2] == held(thread)[:2]


def canonical(value):
    return json.dumps(value, sort_keys=True)


def test_a_patch_reproduces_the_state_and_changes_nothing_in_place():
    rng = random.Random(0)
    for _ in range(4000):
        old = {"k": random_value(rng)}
        new, untouched = {"k": changed(rng, old["k"])}, canonical(old)
        steps = patch.diff(old, new)
        assert canonical(patch.apply(old, steps)) == canonical(new)
        assert canonical(jsonpatch.apply_patch(old, steps)) == canonical(new)
        assert canonical(old) == untouched


@pytest.mark.parametrize("length", [200, 20_000])
def test_a_small_change_to_a_long_list_is_a_small_patch(length):
    old = [{"row": n} for n in range(length)]
    same = json.loads(json.dumps(old))
    for new, steps in (
        ([*same[:50], "new", *same[50:]], 1),
        ([{"row": -1}, *same[1:-1], {"row": -2}], 2),
        ([*same[1:], "new"], 2),
    ):
        assert len(found := patch.diff(old, new)) == steps
        assert patch.apply(old, found) == new


async def test_the_official_client_applies_our_patches(official):
    rng, states = random.Random(1), [{}]
    for _ in range(300):
        states.append({"k": changed(rng, states[-1].get("k"))})
    for number in (1, 2):
        states.append({"k": [{"constructor": {"prototype": number}}, "padding" * 50]})
    for old, new in itertools.pairwise(states):
        delta = ev.StateDelta(delta=patch.diff(old, new))
        events = [ev.run_started("t", "r"), ev.StateSnapshot(snapshot=old), delta]
        assert canonical((await official.fold(plain(events))).state) == canonical(new)
