"""The plan of a graph, from a seed. It is JSON, so that either language can build it."""

import itertools
import random

_BLOCKS = ("note", "note", "speak", "speak", "ask", "ask", "pair", "send", "odd", "settings")
_BLOCKS += ("agent", "subgraph", "subgraph", "subgraph")
_ONLY_IN_PYTHON = ("remote", "generated")
_AT_ONCE = {"pair", "send", "generated"}


def plan_of(seed, language):
    choose, numbers = random.Random(f"plan {seed}"), itertools.count()
    kinds = _BLOCKS + (_ONLY_IN_PYTHON if language == "python" else ())

    def block(depth):
        kind = choose.choice([kind for kind in kinds if kind != "subgraph" or depth < 2])
        made = {"kind": kind, "name": f"{kind}{next(numbers)}", "variant": choose.randrange(1000)}
        return made | chain(depth + 1) if kind == "subgraph" else made

    def chain(depth):
        blocks = [block(depth) for _ in range(choose.randint(1, 3 - (depth > 0)))]
        before, after = (
            [choose.choice(blocks)["name"]] if choose.random() < chance else []
            for chance in (0.2, 0.08)
        )
        return {"blocks": blocks, "before": before, "after": after}

    root = choose.choices(["graph", "factory", "entrypoint"], [7, 2, 1])[0]
    if root == "entrypoint":
        return {"root": root, "asks": choose.random() < 0.7, "blocks": []}
    return {"root": root} | chain(0)


def blocks_in(plan):
    for block in plan["blocks"]:
        yield block
        if block["kind"] == "subgraph":
            yield from blocks_in(block)


def has_parallel_tasks(plan):
    """The order of their frames is a matter of chance."""
    return any(block["kind"] in _AT_ONCE for block in blocks_in(plan))
