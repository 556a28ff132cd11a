"""Shows how far a long command has come, on standard error."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import click

_LINE_EVERY = 2.0


@contextmanager
def progress_bar(label: str, length: int) -> Iterator[Callable[[int], None]]:
    """It gives the function that advances it. In a log, it writes a line now and then."""
    done, shown_at = 0, time.monotonic()

    def write_line(steps: int) -> None:
        nonlocal done, shown_at
        done += steps
        if time.monotonic() > shown_at + _LINE_EVERY:
            shown_at = time.monotonic()
            click.echo(f"{label}: {done} of {max(done, length)}", err=True)

    with click.progressbar(length=length, label=label, file=sys.stderr, show_pos=True) as bar:
        yield bar.update if sys.stderr.isatty() else write_line
