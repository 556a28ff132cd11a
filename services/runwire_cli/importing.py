"""`runwire import`."""

import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, redirect_stdout
from typing import TYPE_CHECKING, Any

import click

from runwire.errors import SetupError, quote
from runwire.settings import BusSettings
from runwire.storage.bus import Bus
from runwire.storage.visiting import visiting
from runwire_cli.options import need_worker_extra, options_of, settings_from
from runwire_cli.progress import progress_bar
from runwire_cli.service import run_to_the_end
from runwire_cli.tally import Tally

if TYPE_CHECKING:
    from runwire_worker.graphs.langgraph.served_graph import ServedGraph


@click.command()
@click.argument("targets", nargs=-1, required=True, metavar="TARGET")
@click.option("--from", "url", envvar="RUNWIRE_FROM", help="The URL of a LangGraph server.")
@click.option("--from-key", envvar="RUNWIRE_FROM_KEY", help="Its API key, sent as x-api-key.")
@click.option("--from-header", multiple=True, metavar="'NAME: VALUE'", help="A header for it.")
@click.option("--agent", envvar="RUNWIRE_AGENT", help="Only this agent.")
@click.option("--owner", envvar="RUNWIRE_OWNER", help="The `sub` that will own the threads.")
@click.option("--owner-key", envvar="RUNWIRE_OWNER_KEY", help="A metadata key that names it.")
@click.option("--thread", "threads", envvar="RUNWIRE_THREAD", multiple=True, help="Only this one.")
@click.option("--json", "as_json", is_flag=True, envvar="RUNWIRE_JSON", help="JSON lines.")
@options_of(BusSettings)
def import_(
    targets: tuple[str, ...],
    url: str | None,
    agent: str | None,
    owner: str | None,
    owner_key: str | None,
    threads: tuple[str, ...],
    as_json: bool,
    **values: Any,
) -> None:
    """Bring in the data of a LangGraph server, or else the threads of a graph's own checkpointer.

    It runs no node, and is safe to repeat. It lists what it could not bring, and then exits with 1.
    """
    need_worker_extra()
    headers = _headers_of(values.pop("from_key"), values.pop("from_header"))
    if url is None and headers:
        raise click.UsageError("--from-key and --from-header need --from.")
    if url is None and not (owner or owner_key):
        raise click.UsageError("Each thread needs an owner. Give --owner, --owner-key or both.")
    settings, tally = settings_from(BusSettings, values), Tally(as_json=as_json)

    async def bring_in(resources: AsyncExitStack) -> None:
        from runwire_cli.projects import read_project

        project = read_project(targets)
        from runwire_worker.importing.from_checkpointer import import_threads
        from runwire_worker.importing.from_server import Choice, ServerImport
        from runwire_worker.importing.server import Server
        from runwire_worker.importing.threads import UserSource
        from runwire_worker.loading.loader import load
        from runwire_worker.persistence.store.store import JetStreamStore

        bus, users = Bus(settings, "worker"), UserSource(owner_key, owner)
        agents = _chosen(await load(project, resources, JetStreamStore(bus)), agent, url)
        await resources.enter_async_context(visiting(bus))
        if url is None:
            async for outcome in import_threads(bus, agents[0], users, threads):
                tally.tell(outcome)
        else:
            resources.push_async_callback((server := Server(url, headers)).close)
            choice = Choice(users, agent, threads)
            await ServerImport(bus, server, agents, choice, tally.tell).run(progress_bar)

    async def bring_in_and_report() -> None:
        with redirect_stdout(sys.stderr):  # What a project prints must not get into the report.
            async with AsyncExitStack() as resources:
                await bring_in(resources)
        tally.finish()

    run_to_the_end(settings, bring_in_and_report, "The import was stopped. Run it again.")


def _headers_of(key: str | None, lines: Sequence[str]) -> dict[str, str]:
    headers = {"x-api-key": key.strip()} if key else {}
    for line in lines:
        name, colon, value = line.partition(":")
        if not (colon and name.strip()):
            raise click.UsageError("Write --from-header as 'Authorization: Bearer TOKEN'.")
        headers[name.strip()] = value.strip()
    return headers


def _chosen(agents: "list[ServedGraph]", name: str | None, url: str | None) -> "list[ServedGraph]":
    chosen = [agent for agent in agents if name in (None, agent.name)]
    choices = ", ".join(agent.name for agent in agents)
    if not chosen:
        raise SetupError(f"The project has no agent {quote(str(name))}. It has: {choices}.")
    if url is None and len(chosen) > 1:
        raise SetupError(f"A thread belongs to one agent. Name it with --agent: {choices}.")
    return chosen
