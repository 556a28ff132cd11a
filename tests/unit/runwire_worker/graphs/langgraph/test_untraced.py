"""LangSmith's bookkeeping leaves the event loop only for a call that is traced."""

import contextvars
import threading

import langsmith
import pytest
from langsmith._internal._aiter import aio_to_thread

from runwire_worker.graphs.langgraph.untraced import keep_untraced_calls_on_the_loop


@pytest.mark.parametrize("traced", [False, True])
async def test_only_a_traced_call_goes_to_a_thread(traced):
    keep_untraced_calls_on_the_loop()
    try:
        with langsmith.tracing_context(enabled=traced):
            thread = await aio_to_thread(contextvars.copy_context(), threading.get_ident)
    finally:
        langsmith.set_runtime_overrides()
    assert (thread != threading.get_ident()) is traced
