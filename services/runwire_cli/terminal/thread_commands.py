"""The commands of the terminal client that find and manage threads."""

import itertools
from datetime import datetime
from typing import Any, get_args

import click

from runwire.client import Client
from runwire.core.run import RunStatus
from runwire.sanitize import json_line, one_line, sanitize
from runwire_cli.terminal.commands import JsonObject, client_command, failure_text


def _print(item: dict[str, Any], as_json: bool, *cells: object) -> None:
    row = "\t".join(one_line(str(cell), 1000) for cell in cells)
    click.echo(json_line(item) if as_json else row)


def _when(milliseconds: int) -> str:
    return f"{datetime.fromtimestamp(milliseconds / 1000):%Y-%m-%d %H:%M}"


@client_command
@click.argument("agent", required=False)
@click.option("--limit", type=click.IntRange(1), default=50, help="Threads of each agent.")
@click.option("--status", type=click.Choice(get_args(RunStatus)), help="Only those with it.")
@click.option("--user", help="Only those that this user started. For admins.")
@click.option("--search", "-q", "q", help="Words of the title.")
@click.option("--metadata", type=JsonObject(), help="Values that their metadata must have.")
@click.option("--sort", type=click.Choice(["created", "updated"]), help="Default created.")
def threads(client: Client, agent: str | None, limit: int, as_json: bool, **filters: Any) -> None:
    """List threads, newest first: those of one agent, or of each."""
    for name in [agent] if agent else [known["name"] for known in client.agents()]:
        for thread in itertools.islice(client.agent(name).threads(**filters), limit):
            cells = (thread["threadId"], thread["status"], _when(thread["updatedAt"]))
            _print({"agent": name, **thread}, as_json, name, *cells, thread["title"])


@client_command
def inbox(client: Client, as_json: bool) -> None:
    """List what waits for your answer, oldest first."""
    for item in client.inbox():
        asks = "; ".join(
            f"{interrupt.get('message') or interrupt['reason']} ({interrupt['id']})"
            for interrupt in item["interrupts"]
        )
        _print(
            item,
            as_json,
            item["agent"],
            item["threadId"],
            _when(item["since"]),
            item["title"],
            f"{item['userId']} asks: {asks}" if "userId" in item else asks,
        )


@client_command
@click.argument("agent")
@click.argument("thread")
@click.argument("run_id", metavar="[RUN]", required=False)
def runs(client: Client, agent: str, thread: str, run_id: str | None, as_json: bool) -> None:
    """List a thread's runs, newest first. With a RUN, show that one and why it failed."""
    target = client.agent(agent)
    for run in [target.run(thread, run_id)] if run_id else target.runs(thread):
        _print(run, as_json, run["runId"], run["status"], _when(run["acceptedAt"]))
        if run_id and "error" in run and not as_json:
            click.echo(sanitize(f"Error ({run['error']['code']}): {run['error']['message']}"))
            click.echo(failure_text(run), nl=False)


@client_command
@click.argument("agent")
@click.argument("thread")
@click.argument("title", required=False)
@click.option("--metadata", type=JsonObject(), help="Keys to merge into its metadata.")
def rename(
    client: Client,
    agent: str,
    thread: str,
    title: str | None,
    metadata: dict[str, Any] | None,
    as_json: bool,
) -> None:
    """Set a thread's title, or merge keys into its metadata."""
    if title is None and metadata is None:
        raise click.UsageError("Give a TITLE, --metadata or both.")
    changed = client.agent(agent).update_thread(thread, title=title, metadata=metadata)
    _print(changed, as_json, changed["title"])


@client_command
@click.argument("agent")
@click.argument("thread")
@click.argument("to", required=False)
def copy(client: Client, agent: str, thread: str, to: str | None, as_json: bool) -> None:
    """Copy a thread, and print the id of the copy."""
    thread_id = client.agent(agent).copy_thread(thread, to)
    _print({"threadId": thread_id}, as_json, thread_id)


@client_command
@click.argument("agent")
@click.argument("thread")
def delete(client: Client, agent: str, thread: str, as_json: bool) -> None:
    """Stop a thread's runs, and delete it for good."""
    client.agent(agent).delete_thread(thread)
    _print({"threadId": thread, "deleted": True}, as_json, f"Deleted {thread}")


@client_command
@click.argument("agent")
@click.argument("thread")
@click.option("--ttl", type=click.IntRange(1), help="Seconds that it lasts. Default 900.")
def token(client: Client, agent: str, thread: str, ttl: int | None, as_json: bool) -> None:
    """Print a token that can only read this thread."""
    minted = client.agent(agent).read_token(thread, ttl=ttl)
    click.echo(json_line(minted) if as_json else minted["token"])


@client_command
@click.argument("agent")
@click.argument("thread")
@click.argument("run_id", metavar="RUN")
@click.option("--score", type=float, help="Any number, such as 1 for good and 0 for bad.")
@click.option("--comment", help="A text to go with it.")
def feedback(
    client: Client,
    agent: str,
    thread: str,
    run_id: str,
    score: float | None,
    comment: str | None,
    as_json: bool,
) -> None:
    """Give feedback on a run, for analytics."""
    rated = client.agent(agent).feedback(thread, run_id, score, comment)
    _print(rated, as_json, f"Stored the feedback on {run_id}")
