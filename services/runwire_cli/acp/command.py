"""`runwire acp`."""

import asyncio
from contextlib import suppress
from typing import Any

import click

from runwire.client import AsyncClient
from runwire.client.asynchronous import DEFAULT_URL
from runwire.errors import SetupError
from runwire.extras import require
from runwire_cli.terminal.commands import JsonObject


@click.command()
@click.argument("agent")
@click.option("--url", envvar="RUNWIRE_URL", default=DEFAULT_URL, help="The edge.")
@click.option("--token", envvar="RUNWIRE_TOKEN", help="A JWT or an API key.")
@click.option("--context", type=JsonObject(), help="The context of each run, as a JSON object.")
def acp(agent: str, url: str, token: str | None, context: dict[str, Any] | None) -> None:
    """Let an editor talk to an agent, by the Agent Client Protocol on standard input and output."""
    try:
        require("acp")
    except SetupError as error:
        raise click.ClickException(str(error)) from None
    from runwire_cli.acp.agent import serve

    async def connect_and_serve() -> None:
        try:
            client = AsyncClient(url, token=token)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--url") from None
        async with client:
            await serve(client, agent, context or {})

    with suppress(KeyboardInterrupt):
        asyncio.run(connect_and_serve())
