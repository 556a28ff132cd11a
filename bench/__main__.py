"""The figures of the performance page, as tables. It needs Linux, and fails on a missed target."""

import argparse
import contextlib
import io
import resource
import shutil
import sys
from pathlib import Path

import uvloop

from bench import (
    console,
    cost,
    data,
    earlier,
    frames,
    growth,
    index,
    javascript,
    langgraph_api,
    protocols,
    rehearsal,
    round_trips,
    scaling,
    store,
    syncing,
    telemetry,
    viewers,
)
from bench.figures import Report

COSTS = {
    "cost": cost.measure,
    "viewers": viewers.measure,
    "round-trips": round_trips.measure,
    "javascript": javascript.measure,
    "api-turns": langgraph_api.turns,
    "protocols": protocols.turns,
    "api-viewers": frames.viewers,
}
GROWTH = {
    "stored-bytes": frames.stored,
    "long-threads": growth.long_threads,
    "many-threads": growth.many_threads,
    "cold-workers": growth.cold_workers,
    "index": index.pages,
    "index-cost": index.cost,
    "large-states": growth.large_states,
    "many-runs": growth.many_runs,
    "store": store.measure,
    "workers": scaling.workers,
    "paced-runs": scaling.paced_runs,
    "writes": scaling.writes,
    "one-stream": scaling.one_stream,
    "shards": scaling.shards,
    "console": console.measure,
    "tracing": telemetry.tracing,
    "sink": telemetry.sink,
    "syncing": syncing.measure,
    "rehearsal": rehearsal.measure,
    "moving-data": data.moving,
    "erasing": data.erasing,
    "crons": langgraph_api.crons,
}
PARTS = COSTS | GROWTH | {"langgraph-api": langgraph_api.measure, "earlier": earlier.measure}


def command(name):
    """It is run in another folder, so its path must be absolute."""
    if found := shutil.which(name):
        return str(Path(found).absolute())
    raise argparse.ArgumentTypeError(f"no such command: {name}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"Some of: {', '.join(PARTS)}.")
    parser.add_argument("--growth", action="store_true", help="The parts of `make bench-growth`.")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, help="Draw the part `cost` into this SVG file.")
    parser.add_argument(
        "--langgraph", type=command, help="The command of LangGraph's CLI, for `langgraph-api`."
    )
    parser.add_argument(
        "--langgraphjs", type=command, help="That of its JavaScript CLI, for `javascript`."
    )
    parser.add_argument("--against", metavar="COMMIT", help="Add the part `earlier`, with that.")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"no such part: {', '.join(unknown)}")
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    parts = options.parts or (GROWTH if options.growth else COSTS)
    report = Report(sys.stdout)
    for name in dict.fromkeys([*parts, *(["earlier"] if options.against else [])]):
        # A stack prints its logs as it ends.
        with contextlib.redirect_stdout(io.StringIO()):
            uvloop.run(PARTS[name](report, options))
    sys.exit(f"\nMissed: {'; '.join(report.missed)}" if report.missed else 0)
