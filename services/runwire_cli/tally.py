"""Sums up what a command has done with each thread, assistant, cron and item."""

import sys
from collections import Counter

import click

from runwire.archive.outcomes import Outcome
from runwire.errors import SetupError
from runwire.sanitize import json_line, one_line


class Tally:
    def __init__(self, *, as_json: bool) -> None:
        self._as_json = as_json
        self._counts = Counter[tuple[str, str]]()
        self._failures = 0

    def tell(self, outcome: Outcome) -> None:
        self._counts[outcome.kind, outcome.result] += 1
        self._failures += outcome.is_failure
        if outcome.detail:
            kind, name, result, detail, _ = outcome
            line = f"The {kind} {one_line(name, 1000)} was {result}: {one_line(detail, 1000)}"
            named = {"kind": kind, "name": name, "result": result, "detail": detail}
            # What a project prints goes to standard error, by way of `sys.stdout`.
            click.echo(json_line(named) if self._as_json else line, sys.__stdout__)

    def finish(self) -> None:
        """Print the counts. Raises `SetupError` if anything has failed."""
        for (kind, result), count in self._counts.items():
            line = f"{count} {kind}{'s' * (count != 1)} {result}"
            counted = {"kind": kind, "result": result, "count": count}
            click.echo(json_line(counted) if self._as_json else line, sys.__stdout__)
        if not self._counts:
            click.echo("There was nothing to move.", err=True)
        if self._failures:
            raise SetupError(f"{self._failures} could not be moved. The lines above name them.")
