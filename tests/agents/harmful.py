"""An agent whose tools harm the process that runs them."""

import asyncio
import contextvars
import ctypes
import os
import re
import resource
import signal
import sys
import threading

from langchain.agents import create_agent
from langchain_core.tools import tool

from tests.agents.model import Scripted, ledger
from tests.agents.tools import TOOLS


def do_harm(how):
    ledger().note("harm", how=how)
    match how:
        case "exit":
            os._exit(3)
        case "segfault":
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            ctypes.string_at(0)
        case "killed for memory":
            os.kill(os.getpid(), signal.SIGKILL)
        case "sys.exit":
            sys.exit(3)
        case "endless regex":
            re.match(r"(a+)+$", "a" * 200 + "b")
        case "holds the GIL":
            ctypes.PyDLL(None).sleep(3)
    return "survived"


@tool
async def harm(how: str) -> str:
    """Do harm on the event loop."""
    return do_harm(how)


@tool
def harm_sync(how: str) -> str:
    """Do harm in a thread."""
    return do_harm(how)


@tool
async def harm_unseen(how: str) -> str:
    """Do harm a little later, from a thread of the tool's own."""
    threading.Timer(0.05, contextvars.copy_context().run, [do_harm, how]).start()
    await asyncio.Event().wait()


def harmful():
    return create_agent(Scripted(), [*TOOLS, harm, harm_sync, harm_unseen])
