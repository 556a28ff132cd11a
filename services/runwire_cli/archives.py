"""`runwire export` and `runwire restore`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from runwire.archive import exporting
from runwire.archive.restoring import Restore, check_archive
from runwire.archive.selection import Selection
from runwire.settings import BusSettings, ConnectionSettings
from runwire.storage.bus import Bus
from runwire.storage.visiting import visiting
from runwire_cli.options import options_of, settings_from
from runwire_cli.progress import progress_bar
from runwire_cli.service import run_to_the_end
from runwire_cli.tally import Tally

_SELECTORS = {
    "user": "Only what this user has started.",
    "agent": "Only what belongs to this agent.",
    "thread": "Only the thread with this id.",
    "namespace": "The store items under it, as in memories.ann.",
}


def _selecting(command: Callable[..., None]) -> Callable[..., None]:
    for name, text in reversed(_SELECTORS.items()):
        command = click.option(f"--{name}", f"{name}s", multiple=True, help=text)(command)
    as_json = click.option(
        "--json", "as_json", is_flag=True, envvar="RUNWIRE_JSON", help="JSON lines."
    )
    return as_json(command)


def _take_selection(values: dict[str, Any]) -> Selection:
    selection = Selection(**{f"{name}s": values.pop(f"{name}s") for name in _SELECTORS})
    if not selection.has_items:
        click.echo("The store is left out. Name its items with --namespace.", err=True)
    return selection


@click.command()
@click.argument("path", type=click.Path(dir_okay=False, path_type=Path))
@_selecting
@options_of(ConnectionSettings)
def export(path: Path, as_json: bool, **values: Any) -> None:
    """Write threads, assistants, crons and the store to the file PATH, while runs go on."""
    selection, tally = _take_selection(values), Tally(as_json=as_json)
    settings = settings_from(ConnectionSettings, values)

    async def write() -> None:
        async with visiting(bus := Bus(settings, "worker")):
            await exporting.export(bus, path.expanduser(), selection, progress_bar, tally.tell)
        tally.finish()

    run_to_the_end(settings, write, "The export was stopped, and has written no archive.")


@click.command()
@click.argument("path", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@_selecting
@click.option("--overwrite", is_flag=True, help="Also replace what is newer in the deployment.")
@options_of(BusSettings)
def restore(path: Path, overwrite: bool, as_json: bool, **values: Any) -> None:
    """Bring back what `runwire export` wrote to PATH. It is safe to repeat."""
    selection, tally = _take_selection(values), Tally(as_json=as_json)
    settings = settings_from(BusSettings, values)

    async def read() -> None:
        with path.open("rb") as file:
            archive = check_archive(file, str(path), selection, progress_bar)
            async with visiting(bus := Bus(settings, "worker")):
                await Restore(bus, archive, tally.tell, overwrite=overwrite).run(progress_bar)
        tally.finish()

    run_to_the_end(settings, read, "The restore was stopped. Run it again to finish it.")
