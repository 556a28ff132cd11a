"""`runwire analytics`."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from runwire.errors import SetupError
from runwire.sanitize import json_line, sanitize
from runwire_analytics.settings import DEFAULT_DIR, SinkSettings
from runwire_cli.options import Command, options_of, settings_from
from runwire_cli.service import run_service

if TYPE_CHECKING:
    from runwire_analytics.report import Report

_folder = click.option(
    "--dir",
    "folder",
    envvar="RUNWIRE_DIR",
    default=DEFAULT_DIR,
    type=click.Path(path_type=Path),
    help="The sink's folder.",
)


@click.group()
def analytics() -> None:
    """Keep finished runs as Parquet, and ask about them."""
    if not all(map(importlib.util.find_spec, ("duckdb", "pyarrow"))):
        raise click.ClickException("This needs DuckDB. Install Runwire with its [all] extra.")


@analytics.command()
@options_of(SinkSettings)
def sink(**values: Any) -> None:
    """Write each finished run to Parquet files."""
    from runwire_analytics.sink import serve

    settings = settings_from(SinkSettings, values)
    run_service(settings, lambda stop: serve(settings, stop))


def _report_options(command: Command) -> Command:
    options = (
        _folder,
        click.option(
            "--since", envvar="RUNWIRE_SINCE", default="7d", help="An age or a date. Default 7d."
        ),
        click.option("--until", envvar="RUNWIRE_UNTIL", default="now", help="An age or a date."),
        click.option(
            "--html",
            envvar="RUNWIRE_HTML",
            type=click.Path(dir_okay=False, path_type=Path),
            is_flag=False,
            flag_value="report.html",
            help="Write one page with charts to this file, or to report.html.",
        ),
    )
    for option in reversed(options):
        command = option(command)
    return command


@analytics.command()
@_report_options
def report(folder: Path, since: str, until: str, html: Path | None) -> None:
    """Outcomes, latency, tokens, cost, tools and approvals of a period."""
    from runwire_analytics.report import build_report

    with _plain_errors():
        _show(build_report(folder.expanduser(), since, until), html)


@analytics.command()
@click.argument("agent")
@click.argument("versions", nargs=-1, metavar="[OLD NEW]")
@_report_options
def compare(
    agent: str, versions: tuple[str, ...], folder: Path, since: str, until: str, html: Path | None
) -> None:
    """Errors, latency, cost and feedback of two versions of an agent, by default its newest."""
    from runwire_analytics.report import compare_versions

    with _plain_errors():
        _show(compare_versions(folder.expanduser(), agent, versions, since, until), html)


def _show(built: "Report", html: Path | None) -> None:
    from runwire_analytics.render import print_report, report_page

    if html:
        html.write_text(report_page(built), "utf-8")
        click.echo(f"Wrote {html}")
    else:
        print_report(built)


@analytics.command()
@_folder
@click.option("--json", "as_json", is_flag=True, envvar="RUNWIRE_JSON", help="An array of rows.")
@click.argument("query")
def sql(folder: Path, as_json: bool, query: str) -> None:
    """Run a DuckDB query over runs, model_calls, tool_calls, subagents, approvals, feedback."""
    from runwire_analytics.query import tables_in
    from runwire_analytics.render import print_rows

    with _plain_errors(), tables_in(folder.expanduser()) as tables:
        columns, rows = tables.query(query)
    if as_json:
        click.echo(json_line(rows))
    else:
        print_rows(columns, rows)


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (SetupError, OSError) as error:
        raise click.ClickException(sanitize(str(error))) from None
