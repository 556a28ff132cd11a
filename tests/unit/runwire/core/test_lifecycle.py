"""The phases of a run, and what a worker or an edge does next."""

import random

import pytest

from runwire.core.lifecycle import (
    AsEdge,
    AsWorker,
    Claim,
    CloseRun,
    ForceEnd,
    Leave,
    Probe,
    ProbeOwner,
    RunPhase,
    ending_grace,
    next_step,
    phase_of,
)
from tests.support.thread_logs import QUEUE_TIMEOUT, RUN_TIMEOUT, Log


def queued():
    return Log().accept()


def running():
    return queued().claim()


def ending():
    return running().abort().claim(at=2, lease=None)


def describe(step):
    match step:
        case ForceEnd(run, terminal):
            return f"end {run.id}: {getattr(terminal, 'code', 'cancelled')}"
        case Leave():
            return step.name.lower()
    return f"{type(step).__name__} {step.run.id}"


@pytest.mark.parametrize(
    ("log", "phase"),
    [
        (queued(), RunPhase.QUEUED),
        (queued().abort(), RunPhase.QUEUED),
        (running(), RunPhase.RUNNING),
        (running().release(), RunPhase.RELEASED),
        (running().release().claim(), RunPhase.RUNNING),
        (ending(), RunPhase.ENDING),
        (running().end(), RunPhase.ENDED),
        (running().end().close(), RunPhase.CLOSED),
    ],
)
def test_the_phase_of_a_run(log, phase):
    assert phase_of(log.thread, log.thread.runs[0]) is phase


@pytest.mark.parametrize(
    ("log", "given", "expected"),
    [
        (Log(), {}, "acknowledge"),
        (queued(), {}, "Claim a"),
        (queued().accept("b"), {"delivery": 2}, "Claim a"),
        (queued(), {"stopping": True}, "give_back"),
        (queued(), {"now": QUEUE_TIMEOUT}, "end a: queue_timeout"),
        (queued().abort(), {"stopping": True}, "end a: cancelled"),
        (queued().accept("b", at=1, supersedes="interrupt"), {}, "end a: cancelled"),
        (running(), {}, "ProbeOwner a"),
        (running(), {"holds_run": True}, "keep_delivery"),
        (running().accept("b"), {"holds_run": True, "delivery": 3}, "acknowledge"),
        (running(), {"holds_run": False}, "Claim a"),
        (running(), {"holds_run": False, "now": RUN_TIMEOUT}, "end a: run_timeout"),
        (running().abort(), {"holds_run": True}, "keep_delivery"),
        (running().abort(), {"holds_run": False}, "end a: cancelled"),
        (running().claim().claim(), {"holds_run": False}, "end a: too_many_attempts"),
        (running().claim().claim().release(), {"delivery": 5}, "Claim a"),
        (running().release(), {"delivery": 1}, "acknowledge"),
        (ending(), {}, "ProbeOwner a"),
        (ending(), {"holds_run": False}, "end a: cancelled"),
        (running().accept("b").end(), {"delivery": 3}, "CloseRun a"),
        (running().accept("b").end().close(), {"delivery": 3}, "Claim b"),
        (running().accept("b").end().close(), {"delivery": 1}, "acknowledge"),
    ],
)
def test_a_workers_next_step(log, given, expected):
    run = next(iter(log.thread.pending), None)
    probe = Probe(run, run.epoch, given["holds_run"]) if "holds_run" in given else None
    worker = AsWorker(given.get("delivery", 1), 3, given.get("stopping", False), probe)
    assert describe(next_step(log.thread, given.get("now", 5), worker)) == expected


def test_a_probe_of_an_earlier_owner_does_not_count():
    log = running()
    run = log.thread.runs[0]
    probe = Probe(run, run.epoch, holds_run=False)
    assert next_step(log.claim().thread, 5, AsWorker(1, 3, probe=probe)) == ProbeOwner(run)


@pytest.mark.parametrize(
    ("log", "now", "expected"),
    [
        (queued(), QUEUE_TIMEOUT - 1, "idle"),
        (queued(), QUEUE_TIMEOUT, "end a: queue_timeout"),
        (queued().abort(), 1, "end a: cancelled"),
        (running().accept("b").abort("b"), 1, "end b: cancelled"),
        (running().abort(), 1.9, "idle"),
        (running().abort(), 2, "end a: cancelled"),
        (running().release().abort(), 1, "end a: cancelled"),
        (running(), RUN_TIMEOUT + 0.9, "idle"),
        (running(), RUN_TIMEOUT + 1, "end a: run_timeout"),
        (ending(), 4.9, "idle"),
        (ending(), 5, "end a: cancelled"),
        (running().end(), 0.9, "idle"),
        (running().end(), 1.1, "CloseRun a"),
        (running().end().close(), 1000, "idle"),
    ],
)
def test_an_edges_next_step(log, now, expected):
    assert describe(next_step(log.thread, now, AsEdge())) == expected


def test_whatever_dies_runs_start_in_order_and_each_ends():
    for seed in range(300):
        rng, log, started = random.Random(seed), Log(), []
        for number in range(rng.randint(1, 5)):
            log.accept(str(number), at=1, supersedes=rng.choice([None, None, None, "interrupt"]))
            if rng.random() < 0.2:
                log.abort(str(number))
        thread, probe = log.thread, None
        for now in range(2, 300):
            actor = rng.choice([AsEdge(), AsWorker(1000 + now, 3, probe=probe)])
            match next_step(thread, now, actor):
                case Claim(run):
                    assert not run.abort_at and not thread.unclosed and run.counted_attempts <= 3, (
                        seed
                    )
                    started.append(run.number)
                    log.claim(run.id, at=now, lease=actor.delivery)
                    rng.choice([log.end, log.release, lambda _: "its worker dies"])(run.id)
                case ProbeOwner(run):
                    probe = Probe(run, run.epoch, holds_run=False)
                case ForceEnd(run):
                    log.end(run.id, at=now)
                case CloseRun(run):
                    log.close(run.id)
        assert started == sorted(started), seed
        assert {phase_of(thread, run) for run in thread.runs} == {RunPhase.CLOSED}, seed


def test_each_process_that_tries_to_end_a_run_gets_longer():
    log, graces = ending(), []
    for _ in range(9):
        graces.append(ending_grace(log.thread.runs[0]))
        log.claim(at=2, lease=None)
    assert graces == [3, 6, 12, 24, 48, 96, 192, 192, 192]
