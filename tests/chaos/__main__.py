"""Seeded, bounded chaos on loopback. It fails if a promise is broken."""

import argparse
import asyncio
import contextlib
import io
import shutil
import sys
import tempfile
from pathlib import Path

from tests.chaos.campaign import campaign
from tests.support.fork_client import ForkServer
from tests.support.stack import Stack


async def main(options, folder, fork_server):
    async with Stack(folder, fork_server=fork_server) as stack:
        return await campaign(
            stack,
            options.runs,
            options.seed,
            fencing=not options.no_fencing,
            cluster=options.cluster,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-fencing", action="store_true", help="show that the checker can fail")
    parser.add_argument("--cluster", action="store_true", help="use three NATS nodes")
    parser.add_argument("--keep", type=Path, help="a new folder for the logs and the broker's data")
    options = parser.parse_args()
    folder = options.keep or Path(tempfile.mkdtemp(prefix="runwire-chaos-"))
    folder.mkdir(exist_ok=True)
    print(f"The logs and the broker's data are in {folder}. They stay if a promise is broken.")
    with ForkServer() as fork_server, contextlib.redirect_stdout(io.StringIO()):
        broken, counts = asyncio.run(main(options, folder.resolve(), fork_server))
    if not (broken or options.keep):
        shutil.rmtree(folder)
    for name, count in sorted(counts.items()):
        print(f"{count:5} {name}")
    for promise, why in broken:
        print(f"promise {promise}: {why}")
    print(f"{len(broken)} broken promises in {options.runs} runs, seed {options.seed}")
    sys.exit(bool(broken))
