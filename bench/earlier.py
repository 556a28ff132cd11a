"""Today's code beside an earlier commit's, in turns, so that no slowdown goes unnoticed."""

import subprocess
import sys
from contextlib import AsyncExitStack

from bench import cost, langgraph_api
from bench.figures import median, samples
from bench.reply import Reply
from bench.servers import in_turns, runwire
from tests.support.processes import ROOT

# Rounds differ by a tenth on a shared machine.
TOLERANCE = 1.1


def install(commit):
    """Give the Python of an environment with that commit's code, and with today's libraries."""

    def run(*command, **options):
        return subprocess.run(command, check=True, capture_output=True, cwd=ROOT, **options).stdout

    name = run("git", "rev-parse", "--short", f"{commit}^{{commit}}", text=True).strip()
    folder, uv = ROOT / ".tools" / "commits" / name, [sys.executable, "-m", "uv"]
    python = folder / "venv" / "bin" / "python"
    if not (folder / "installed").exists():
        folder.mkdir(parents=True, exist_ok=True)
        run("tar", "-x", "-C", folder, input=run("git", "archive", name))
        run(*uv, "venv", "--clear", "--python", sys.executable, folder / "venv")
        wanted = ["-c", "constraints.txt", "--compile-bytecode", f"{folder}[all]"]
        run(*uv, "pip", "install", "--python", python, *wanted)
        (folder / "installed").touch()
    return python


def over_agui(load):
    return lambda server: server.load(*load)


LOADS = {title: (over_agui(load), unit) for title, (load, unit, _) in cost.LOADS.items()}
API_LOADS = {
    "CPU per minimal turn with `threads.create` (ms)": (
        lambda server: langgraph_api.load(server, Reply(), langgraph_api.CHAT, 50, 1),
        1e3 / 50,
    ),
    "CPU per minimal `runs.wait` (ms)": (lambda server: langgraph_api.waits(server, 50), 1e3 / 50),
}


async def measure(report, options):
    assert options.against, "name the earlier commit with --against"
    python = install(options.against)
    report.table("Median (least to most)", "Today", options.against, "Ratio", "Target")
    for loads, env in ((LOADS, {}), (API_LOADS, {"RUNWIRE_LANGGRAPH_API": "true"})):
        async with AsyncExitStack() as exits:
            today = await exits.enter_async_context(runwire(**env))
            earlier = await exits.enter_async_context(runwire(python=python, **env))
            if not env or await langgraph_api.is_served(earlier):
                await compare(report, today, earlier, loads, options.rounds)


async def compare(report, today, earlier, loads, rounds):
    found = samples()
    for title, (load, unit) in loads.items():
        for number, server in enumerate(in_turns([today, earlier], rounds + 1)):
            async with server.metered() as used:
                await load(server)
            if number > 1:  # The first round warms both up.
                found[title][server].append(used.total() * unit)
        now, then = found[title][today], found[title][earlier]
        report.judged(title, now, then, value=median(now) / median(then), most=TOLERANCE)
