"""Reports a name in `--needs-approver` that no agent has."""

import asyncio
import logging
from collections.abc import Collection
from contextlib import suppress

from runwire.errors import Refusal, quote
from runwire_edge.agents import Agents

log = logging.getLogger("runwire.edge")

_LOOK_EVERY = 10.0


async def report_unknown_tools(agents: Agents, tools: Collection[str]) -> None:
    """A name that is misspelt guards nothing. Workers can start later, so this keeps looking."""
    reported: set[str] = set()
    while True:
        with suppress(Refusal):
            served = await agents.all(fresh=True)
            gated = (layout.gated or () for agent in served for layout in agent.layouts)
            unknown = set(tools).difference(*(agent.tools for agent in served), *gated)
            for tool in sorted(unknown - reported) if served else ():
                log.warning(
                    "--needs-approver names %s, and no agent shows such a tool", quote(tool)
                )
                reported.add(tool)
        await asyncio.sleep(_LOOK_EVERY)
