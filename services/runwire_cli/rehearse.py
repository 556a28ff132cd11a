"""`runwire rehearse`."""

import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from typing import IO, TYPE_CHECKING, Any

import click
import msgspec

from runwire.errors import SetupError, quote
from runwire.sanitize import json_line, one_line
from runwire.settings import ConnectionSettings
from runwire_cli.options import need_worker_extra, options_of, settings_from
from runwire_cli.progress import progress_bar
from runwire_cli.service import run_to_the_end

if TYPE_CHECKING:
    from runwire_worker.rehearsal.rehearse import Rehearsal, Verdict


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@click.option(
    "--sample",
    type=click.IntRange(0),
    default=200,
    show_default=True,
    help="How many finished threads of each agent to open too: the newest.",
)
@click.option("--json", "as_json", is_flag=True, envvar="RUNWIRE_JSON", help="Print one object.")
@options_of(ConnectionSettings)
def rehearse(targets: tuple[str, ...], sample: int, as_json: bool, **values: Any) -> None:
    """Name the stored threads that this code would break, and exit with 1 if there are any.

    It opens each waiting, failed or unfinished thread. It writes nothing, and runs no node.
    """
    need_worker_extra()
    settings = settings_from(ConnectionSettings, values)

    async def open_threads() -> None:
        from runwire_cli.projects import read_project

        project = read_project(targets)
        from runwire_worker.rehearsal.rehearse import rehearsal

        with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
            report = _Report(file, as_json=as_json)
            # What a project prints must not get into the report.
            with redirect_stdout(sys.stderr):
                async with rehearsal(project, settings, sample) as prepared:
                    await _carry_out(prepared, report)
            report.show()

    run_to_the_end(settings, open_threads, "The rehearsal was stopped before its end.")


async def _carry_out(rehearsal: "Rehearsal", report: "_Report") -> None:
    for agent in rehearsal.new_agents:
        click.echo(f"This deployment has never served {quote(agent)}.", err=True)
    last = await rehearsal.last_record()
    with progress_bar("Finding threads", last) as advance:
        await rehearsal.select(advance)
    with progress_bar("Opening threads", len(rehearsal.selection)) as advance:

        def take(verdict: "Verdict") -> None:
            report.add(verdict)
            advance(1)

        await rehearsal.open_each(take)


class _Report:
    """The broken threads wait in a file until the progress bar is done, and not in memory."""

    def __init__(self, file: IO[str], *, as_json: bool) -> None:
        self._file, self._as_json = file, as_json
        self._opened = self._broken = 0

    def add(self, verdict: "Verdict") -> None:
        self._opened += 1
        if not verdict.reasons:
            return
        if self._as_json:
            self._file.write("," * bool(self._broken) + json_line(msgspec.to_builtins(verdict)))
        else:
            about = f"{quote(verdict.agent)} {one_line(verdict.thread_id, 1000)} ({verdict.status})"
            self._file.writelines(
                f"{about}: {one_line(r.message, 1000)}\n" for r in verdict.reasons
            )
        self._broken += 1

    def show(self) -> None:
        counts = f'{{"opened":{self._opened},"broken":{self._broken},"threads":['
        sys.stdout.write(counts if self._as_json else "")
        self._file.seek(0)
        shutil.copyfileobj(self._file, sys.stdout)
        click.echo("]}\n" if self._as_json else "", nl=False)
        if self._broken:
            raise SetupError(f"This code would break {self._broken} of {self._opened} threads.")
        click.echo(
            f"This code breaks none of the {self._opened} threads that were opened.", err=True
        )
