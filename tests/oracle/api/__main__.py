"""Plays generated sessions on Runwire and on LangGraph's own server, and compares every answer."""

import argparse
import asyncio
import hashlib
import json
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil
from langgraph_sdk import get_client

from tests.oracle.api import servers
from tests.oracle.api.plans import has_parallel_tasks, plan_of
from tests.oracle.api.session import Session
from tests.oracle.api.transcripts import first_fault
from tests.support.processes import ROOT

_BATCH, _AT_ONCE, _PATIENCE = 100, 25, 90


async def play_all(server, plans):
    """Give each seed's transcript, and stop the server."""
    slots = asyncio.Semaphore(_AT_ONCE)

    async def play(client, seed):
        session = Session(client, seed, plans[seed])
        try:
            async with slots, asyncio.timeout(_PATIENCE):
                await session.play()
        except Exception as error:
            session.transcript.append(("crash", "", f"{server.url}: {error!r}"))
        return seed, session.transcript

    try:
        await servers.until_it_serves(server, f"seed_{max(plans)}")
        async with get_client(url=server.url, api_key=None) as client:
            return dict(await asyncio.gather(*(play(client, seed) for seed in plans)))
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(server.pid).children(recursive=True):
                child.kill()
        server.kill()


async def play_batch(folder, plans, options):
    """Give both servers' transcripts. The reference's are played only once, and then kept."""
    language, references = options.language, options.references.resolve()
    kept = references / "transcripts" / _generator_digest()
    kept.mkdir(parents=True, exist_ok=True)

    async def transcripts(side, start, *arguments):
        file = kept / f"{min(plans)}-{max(plans)}-{side}.json"
        if side == "runwire" or not file.exists():
            project = servers.write_project(folder / side, plans, language, references)
            played = await play_all(start(project, *arguments), plans)
            file.write_text(json.dumps(played))
        return {int(seed): answers for seed, answers in json.loads(file.read_text()).items()}

    return await asyncio.gather(
        transcripts("runwire", servers.start_runwire, sys.executable, options.source.resolve()),
        transcripts("reference", servers.start_reference, language, references),
    )


def _generator_digest():
    """It changes with the code that makes the graphs and the sessions."""
    names = ("plans.py", "graphs.py", "graphs.mjs", "session.py", "../graphs.py", "../model.py")
    code = b"".join((Path(__file__).parent / name).read_bytes() for name in names)
    return hashlib.sha256(code).hexdigest()[:12]


async def main(options):
    seeds, counts = range(options.seed, options.seed + options.sessions), Counter()
    for start in range(0, len(seeds), _BATCH):
        plans = {seed: plan_of(seed, options.language) for seed in seeds[start : start + _BATCH]}
        with tempfile.TemporaryDirectory() as folder:
            ours, theirs = await play_batch(Path(folder), plans, options)
        for seed, plan in plans.items():
            agreeing, fault = first_fault(
                ours[seed], theirs[seed], options.language, in_any_order=has_parallel_tasks(plan)
            )
            counts["answers agree"] += agreeing
            if not isinstance(fault, list):
                counts["sessions end at an accepted difference" if fault else "sessions agree"] += 1
                continue
            counts["sessions differ"] += 1
            path, our, their = (json.dumps(part)[:200] for part in fault[0])
            print(f"seed {seed}, answer {agreeing}, at {path}: {our}, and not {their}", flush=True)
    for name, count in sorted(counts.items()):
        print(f"{count:6} {name}")
    return bool(counts["sessions differ"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--language", choices=("python", "javascript"), default="python")
    parser.add_argument("--references", type=Path, required=True, help="Where they are installed.")
    parser.add_argument("--sessions", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0, help="The first session's seed.")
    parser.add_argument("--source", type=Path, default=ROOT, help="Judge this other checkout.")
    sys.exit(asyncio.run(main(parser.parse_args())))
