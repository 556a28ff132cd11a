"""Runs generated graphs under plain LangGraph and through Runwire, and compares the two."""

import argparse
import asyncio
import contextlib
import io
import os
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.oracle.campaign import run_batch
from tests.support.fork_client import ForkServer
from tests.support.official import Official
from tests.support.stack import Stack

_BATCH = 50


async def main(options, fork_server):
    seeds, differing, counts = range(options.seed, options.seed + options.graphs), 0, Counter()
    source = options.source and os.pathsep.join(
        str(options.source / p) for p in ("shared", "services")
    )
    for start in range(0, len(seeds), _BATCH):
        official = await Official().start()
        # A stack prints its logs as it ends.
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
            os.environ["TEST_LEDGER"] = folder
            env = {"PYTHONPATH": source} if source else {}
            async with Stack(
                Path(folder), official, None if source else fork_server, **env
            ) as stack:
                faults, seen = await run_batch(
                    stack, seeds[start : start + _BATCH], kills=options.kill
                )
                problems = stack.logs().count("set aside") + len(official.warnings)
        await official.stop()
        for seed, found in faults.items():
            print(f"seed {seed}: {'; '.join(found)}", flush=True)
        differing, counts = differing + len(faults), counts + seen + Counter(warnings=problems)
    for name, count in sorted(counts.items()):
        print(f"{count:6} {name}")
    print(f"{differing} of {len(seeds)} graphs differ")
    return bool(differing or counts["warnings"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=0, help="The first graph's seed.")
    parser.add_argument("--kill", action="store_true", help="Kill workers in mid-run.")
    parser.add_argument("--source", type=Path, help="Judge the release in this other checkout.")
    with ForkServer() as server:
        sys.exit(asyncio.run(main(parser.parse_args(), server)))
