"""Spares a run that LangSmith does not trace the threads of LangSmith's bookkeeping.

LangChain wraps each middleware in `traceable`, which goes to a thread and back in case it has to
send something. With tracing off it never has, and the trips cost a tenth of a short turn's CPU.
"""

import os
from collections.abc import Awaitable, Callable
from contextvars import Context
from typing import Any

import langsmith
from langsmith.utils import tracing_is_enabled

_SWITCHES = ("LANGSMITH_TRACING", "LANGSMITH_TRACING_V2", "LANGCHAIN_TRACING_V2")


def keep_untraced_calls_on_the_loop() -> None:
    """Call it before a project is loaded, so that the project's own override wins."""
    # LangSmith would remember its answer, and a project can still set a variable as it is imported.
    if not any(os.environ.get(name) == "true" for name in _SWITCHES):
        langsmith.set_runtime_overrides(aio_to_thread=_in_a_thread_if_traced)


async def _in_a_thread_if_traced(
    in_a_thread: Callable[..., Awaitable[Any]],
    context: Context,
    function: Callable[..., Any],
    /,
    *arguments: Any,
    **keywords: Any,
) -> Any:
    if context.run(tracing_is_enabled):
        return await in_a_thread(context, function, *arguments, **keywords)
    return context.run(function, *arguments, **keywords)
