"""The command line. Each command imports its service late, so that an edge needs no LangGraph."""

import asyncio
import importlib.util
import keyword
import sys
from contextlib import redirect_stdout
from functools import partial
from typing import Any

import click

from runwire.errors import SetupError, quote
from runwire.settings import BusSettings, EdgeSettings, LogSettings, WorkerSettings
from runwire.tasks import until_stopped
from runwire_cli.options import need_worker_extra, options_of, settings_from
from runwire_cli.service import run_service
from runwire_cli.settings import DevSettings

_ELSEWHERE = {
    "acp": "runwire_cli.acp.command",
    "analytics": "runwire_cli.analytics",
    "rehearse": "runwire_cli.rehearse",
    **dict.fromkeys(
        ("versions", "rollout", "prompts", "erase-user"), "runwire_cli.terminal.admin_commands"
    ),
    **dict.fromkeys(("export", "restore"), "runwire_cli.archives"),
    "import": "runwire_cli.importing",
    **dict.fromkeys(("run", "watch", "abort"), "runwire_cli.terminal.commands"),
    **dict.fromkeys(
        ("threads", "inbox", "runs", "rename", "copy", "delete", "token", "feedback"),
        "runwire_cli.terminal.thread_commands",
    ),
}


class _LazyGroup(click.Group):
    """Imports a command's module only when it is used. That keeps a supervisor small."""

    def list_commands(self, context: click.Context) -> list[str]:
        return sorted({*self.commands, *_ELSEWHERE})

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name in _ELSEWHERE:
            function = name.replace("-", "_") + "_" * keyword.iskeyword(name)
            self.add_command(getattr(importlib.import_module(_ELSEWHERE[name]), function), name)
        return self.commands.get(name)


@click.group(cls=_LazyGroup)
@click.version_option(package_name="runwire")
def main() -> None:
    """Serve LangGraph agents to AG-UI and LangGraph clients, durably, over NATS."""


@main.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@options_of(DevSettings)
def dev(targets: tuple[str, ...], **values: Any) -> None:
    """Run a nats-server, an edge and workers on this machine.

    With no TARGET it serves ./langgraph.json, or else the demo agent.
    """
    need_worker_extra()
    from runwire_cli.dev import serve

    settings = settings_from(DevSettings, values)
    run_service(LogSettings(), lambda stop: serve(list(targets), settings, stop))


@main.command()
@options_of(EdgeSettings)
def edge(**values: Any) -> None:
    """Serve runs over HTTP and SSE."""
    settings = settings_from(EdgeSettings, values)

    async def serve_edge(stop: asyncio.Event) -> None:
        from runwire.telemetry.variables import drop_unknown_values

        drop_unknown_values()
        from runwire_edge.serve import serve

        await serve(settings, stop)

    run_service(settings, serve_edge)


@main.command()
@click.argument("targets", nargs=-1, required=True, metavar="TARGET...")
@options_of(WorkerSettings)
def worker(targets: tuple[str, ...], **values: Any) -> None:
    """Run agents.

    A TARGET is a langgraph.json, name=path/to/file.py:attr or name=package.module:attr.
    """
    need_worker_extra()
    settings = settings_from(WorkerSettings, values)

    if settings.debug_port and settings.processes > 1:
        raise click.UsageError("--debug-port needs --processes 1, since only one can listen on it.")
    if settings.wait_for_client and not settings.debug_port:
        raise click.UsageError("--wait-for-client needs --debug-port.")
    if "ws" not in {url.strip()[:2] for url in settings.nats.split(",")}:
        _import_nats_without_websockets()
    from runwire_worker.supervisor.graph_process import spawn
    from runwire_worker.supervisor.supervisor import supervise

    # -P: a file in the user's folder must not stand in for a module that Runwire imports.
    command = (sys.executable, "-P", "-m", "runwire_cli.graph_process")
    start = partial(spawn, command)
    run_service(settings, lambda stop: supervise(start, list(targets), settings, stop))


@main.command()
@click.argument("targets", nargs=-1, metavar="[TARGET]...")
@click.option("--json", "as_json", is_flag=True, envvar="RUNWIRE_JSON", help="Print one object.")
def check(targets: tuple[str, ...], as_json: bool) -> None:
    """Load a project without NATS, and say how it will be served.

    With no TARGET it checks ./langgraph.json.
    """
    need_worker_extra()

    async def report() -> None:
        import msgspec

        from runwire_cli.projects import read_project

        project = read_project(targets or ["."])
        from runwire_edge.access.project import load_project
        from runwire_worker.check import check as check_project

        # What a project prints as it loads must not get into the report.
        with redirect_stdout(sys.stderr):
            checked = await check_project(project)
            if config := project.edge_config:
                load_project(settings_from(EdgeSettings, {"project": str(config.path)}))
        click.echo(msgspec.json.encode(checked) if as_json else "\n".join(checked.lines()))

    run_service(LogSettings(log_level="error"), lambda stop: until_stopped(report(), stop))


@main.command("scope-store")
@click.argument("targets", nargs=-1, required=True, metavar="TARGET")
@click.option("--namespace", default="", help="Only the items under this one, with dots.")
@click.option("--user", help="The user who gets the items of --namespace.")
@click.option("--dry-run", is_flag=True, help="Only say what would move.")
@options_of(BusSettings)
def scope_store(
    targets: tuple[str, ...], namespace: str, user: str | None, dry_run: bool, **values: Any
) -> None:
    """Move items of the store to where the project's `@auth.on.store` has graphs look for them."""
    need_worker_extra()
    if user and not namespace:
        raise click.UsageError("--user needs --namespace, or that user would get everyone's items.")
    settings = settings_from(BusSettings, values)

    async def move() -> None:
        from runwire_cli.projects import read_project

        project = read_project(targets)
        from runwire_worker import store_scoping

        prefix, left = tuple(namespace.split(".")) if namespace else (), 0
        choice = store_scoping.Choice(prefix, user, dry_run)
        async for outcome in store_scoping.scope_store(project, settings, choice):
            click.echo(f"{quote('.'.join(outcome.namespace))}: {outcome.text}")
            left += outcome.is_left
        if left:
            raise SetupError(f"{left} of the namespaces have items that graphs do not see.")

    run_service(settings, lambda stop: until_stopped(move(), stop))


def _import_nats_without_websockets() -> None:
    """nats-py imports aiohttp if it can, which would add a third to a supervisor's memory."""
    if "aiohttp" not in sys.modules:
        sys.modules["aiohttp"] = None  # type: ignore[assignment]
        try:
            importlib.import_module("runwire.nats.connection")
        finally:
            del sys.modules["aiohttp"]
