"""The limit on open files, of which every connection takes one."""

import asyncio
import errno
import logging
import os
import resource
from contextlib import ExitStack

log = logging.getLogger("runwire")

# macOS reports no hard limit, yet can refuse a soft limit above this one.
_WITH_NO_HARD_LIMIT = 10_240
# At the limit some connection is always closing, so one free file proves nothing.
_SPARE = 4
_CHECK_EVERY = 1.0
_QUIET_FOR = 60.0


def raise_limit() -> None:
    """Raise the soft limit to the hard one. Many shells and containers set it to 256 or 1,024."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY:
        most = max(soft, _WITH_NO_HARD_LIMIT) if hard == resource.RLIM_INFINITY else hard
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


async def report_exhaustion() -> None:
    """Log when the files run out. The event loop then resets connections in silence."""
    while True:
        await asyncio.sleep(_CHECK_EVERY)
        try:
            with ExitStack() as opened:
                for _ in range(_SPARE):
                    opened.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        except OSError as error:
            if error.errno not in (errno.EMFILE, errno.ENFILE):
                raise
            log.error(
                "This process cannot open more files, so it resets new connections. Its limit is"
                " %d. Raise the hard limit (`ulimit -Hn`), or add processes.",
                resource.getrlimit(resource.RLIMIT_NOFILE)[0],
            )
            await asyncio.sleep(_QUIET_FOR)
