"""A run that crashes or stalls its graph process fails alone."""

import os
import re
import signal
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.support.processes import eventually, free_port
from tests.support.script import call, script

AGENT = "harmful=tests.agents.harmful:harmful"


async def start(stack, *flags, workers=2):
    await stack.start(workers=0)
    for _ in range(workers):
        await stack.add_worker(AGENT, *flags)


async def waiting_runs(stack, count, tool="wait"):
    threads = [stack.thread("harmful") for _ in range(count)]
    runs = [await thread.post(script(call(tool, gate="g"), "done")) for thread in threads]
    for thread in threads:
        await thread.at_gate("g")
    return list(zip(threads, runs, strict=True))


async def all_succeed(waiting):
    for thread, _ in waiting:
        thread.ledger.open("g")
    assert [(await run).outcome for _, run in waiting] == ["success"] * len(waiting)


@pytest.mark.parametrize(
    ("tool", "how", "others"),
    [
        ("harm", "exit", "wait"),
        ("harm_sync", "exit", "wait_sync"),
        ("harm_sync", "segfault", "wait"),
        ("harm", "killed for memory", "wait_sync"),
        ("harm_unseen", "exit", "wait"),
        ("harm_sync", "endless regex", "wait"),
    ],
)
@pytest.mark.slow
async def test_a_harmful_run_fails_and_its_neighbours_do_not(own, tool, how, others):
    await start(own, "--stall-timeout", "1.5" if "regex" in how else "60")
    waiting, thread = await waiting_runs(own, 20, others), own.thread("harmful")
    assert (await thread.run(script(call(tool, how=how)))).outcome == "too_many_attempts"
    await all_succeed(waiting)
    assert (await thread.run("the thread still works")).outcome == "success"
    await eventually(lambda: [len(worker.graph_processes) for worker in own.workers] == [1, 1])


async def test_neighbours_of_a_crash_run_their_tool_again_only_once(own):
    await start(own, workers=1)
    waiting, thread = await waiting_runs(own, 5), own.thread("harmful")
    await thread.run(script(call("harm", how="exit")))
    await all_succeed(waiting)
    assert [len(thread.ledger.read("wait")) for thread, _ in waiting] == [2] * 5
    assert len(thread.ledger.read("harm")) == 3


@pytest.mark.parametrize("tool", ["harm", "harm_sync"])
async def test_sys_exit_fails_its_run_and_no_process(own, tool):
    await start(own, workers=1)
    waiting, before = await waiting_runs(own, 2), own.workers[0].graph_processes
    run = await own.thread("harmful").run(script(call(tool, how="sys.exit")))
    assert run.outcome == "agent_error"
    await all_succeed(waiting)
    assert own.workers[0].graph_processes == before


async def test_a_tool_that_holds_the_gil_causes_no_takeover(own):
    await start(own, "--lease", "0.5")
    waiting = await waiting_runs(own, 4)
    run = await own.thread("harmful").run(script(call("harm_sync", how="holds the GIL")))
    assert run.outcome == "success"
    await all_succeed(waiting)
    assert "Taking over" not in own.logs()


async def test_a_dead_process_is_taken_over_before_its_leases_lapse(own):
    await start(own, "--lease", "600", "--processes", "2", "--max-attempts", "1", workers=1)
    waiting = await waiting_runs(own, 6)
    pids = Counter([(await thread.at_gate("g"))["pid"] for thread, _ in waiting])
    assert set(pids) == set(own.workers[0].graph_processes)
    os.kill(pids.most_common(1)[0][0], signal.SIGKILL)
    await own.workers[0].says("It counts against")
    # A run that happens to be looking at its gate is the only one executing, and gets the blame.
    blamed = re.findall(r"It counts against run '(.+?)'", own.logs())
    spared = [(thread, run) for thread, run in waiting if run.id not in blamed]
    assert len(spared) >= 5
    await all_succeed(spared)


async def test_graph_processes_end_with_their_supervisor(own):
    await start(own, "--processes", "2", workers=1)
    children = [psutil.Process(pid) for pid in own.workers[0].graph_processes]
    os.kill(own.workers[0].pid, signal.SIGKILL)

    def has_ended(child):
        with suppress(psutil.NoSuchProcess):
            return child.status() == psutil.STATUS_ZOMBIE
        return True

    await eventually(lambda: len(children) == 2 and all(map(has_ended, children)))


async def test_one_page_has_the_metrics_of_all_processes(own):
    port = free_port()
    await start(own, "--processes", "2", "--metrics-port", port, workers=1)
    await all_succeed(await waiting_runs(own, 6))
    page = (await own.request("GET", f"http://127.0.0.1:{port}/metrics")).body.decode()
    counts = re.findall(
        r'^runwire_run_duration_seconds_count\{.*process="(\d)".*\} (\S+)', page, re.M
    )
    assert sorted(process for process, _ in counts) == ["1", "2"]
    assert sum(float(count) for _, count in counts) == 6
    assert page.count("# TYPE runwire_run_duration_seconds ") == 1
