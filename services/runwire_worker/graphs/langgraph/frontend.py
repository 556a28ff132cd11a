"""How a run's frontend tools and context reach the middleware that offers them to a model."""

from collections.abc import Sequence
from dataclasses import dataclass

from runwire.agui.input import Context, Tool
from runwire_worker.graphs.langgraph.internals import PRIVATE_CONFIG_PREFIX

FRONTEND = f"{PRIVATE_CONFIG_PREFIX}runwire_frontend"
"""The `configurable` key of the run's `Frontend`."""

MIDDLEWARE_NAME = "FrontendMiddleware"


@dataclass(frozen=True)
class Frontend:
    tools: Sequence[Tool] = ()
    context: Sequence[Context] = ()
