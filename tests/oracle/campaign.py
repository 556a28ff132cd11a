"""Compares a batch of graphs on one deployment, whose workers may be killed meanwhile."""

import asyncio
import random
from collections import Counter

from tests.oracle.compare import compare

_AT_ONCE = 8
_MOST_ROUNDS = 10


async def run_batch(stack, seeds, *, kills):
    """Return the faults by seed, and counts of what happened."""
    faults, counts = {}, Counter(graphs=len(seeds))
    arguments = [f"seed_{seed}=tests.oracle.graphs:seed_{seed}" for seed in seeds]
    arguments += ["--lease", "0.5", "--max-attempts", "100"] if kills else []
    await stack.start(workers=0, edge=("--max-rate", "0"))
    await stack.add_worker(*arguments)

    async def play(left):
        for seed in left:
            try:
                found = await compare(stack, seed, counts, kills=kills)
            except AssertionError as error:
                found = [f"a client refused a stream, or a reload differs: {error}"]
            faults.update({seed: found} if found else {})

    async def kill():
        choose = random.Random(seeds[0])
        while True:
            victim = stack.workers[-1]
            await asyncio.sleep(choose.uniform(0.2, 1))
            await stack.add_worker(*arguments)
            victim.kill()
            counts["killed workers"] += 1
            await asyncio.sleep(1.5)

    async with asyncio.TaskGroup() as group:
        killer = group.create_task(kill() if kills else asyncio.sleep(0))
        # A quick machine can end a round before a kill has hit any run. It then plays again.
        for _ in range(_MOST_ROUNDS):
            left = iter(seeds)
            await asyncio.gather(*(play(left) for _ in range(_AT_ONCE)))
            if counts["takeovers"] or not kills:
                break
        killer.cancel()
    return faults, counts
