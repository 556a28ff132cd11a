"""Warns, once for each agent, of the parts of an input that its graph does not take."""

import logging
from functools import cache

from runwire.core.run import Run
from runwire.errors import quote
from runwire_worker.graphs.interface import GraphShape

log = logging.getLogger("runwire.worker")

_TOOLS = (
    "A client sent frontend tools, which the agent %s ignores. To offer them to its model, add"
    " runwire_worker.middleware.FrontendMiddleware() to its `middleware`."
)
_MESSAGES = "A client sent messages, which the agent %s ignores. Its input has no `messages`."


def warn_of_ignored_input(agent: str, shape: GraphShape, run: Run) -> None:
    if run.settings.tools and not shape.takes_frontend_tools:
        _warn_once(_TOOLS, agent)
    if run.request.messages and not shape.takes_messages:
        _warn_once(_MESSAGES, agent)


@cache
def _warn_once(message: str, agent: str) -> None:
    log.warning(message, quote(agent))
