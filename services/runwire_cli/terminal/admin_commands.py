"""The commands of the terminal client that only admins can use."""

import json
import math
from typing import Any

import click

from runwire.client import Client
from runwire.errors import quote
from runwire.sanitize import json_line, one_line, sanitize
from runwire_cli.terminal.commands import client_command

_WHOLE_WEIGHT = 100


@client_command
@click.argument("agent", required=False)
def versions(client: Client, agent: str | None, as_json: bool) -> None:
    """List the versions of one agent, or of each, and what still depends on them."""
    names = [agent] if agent else [known["name"] for known in client.agents()]
    _print_versions({name: client.agent(name).versions() for name in names}, as_json)


@client_command
@click.argument("agent")
@click.argument("weights", nargs=-1, metavar="[VERSION[=WEIGHT]]...")
@click.option("--end", is_flag=True, help="End the rollout, so that any version takes new threads.")
def rollout(client: Client, agent: str, weights: tuple[str, ...], end: bool, as_json: bool) -> None:
    """Share an agent's new threads among its versions, as in v1=90 v2=10.

    One VERSION alone gets them all, and the other versions' threads at their next turn. That is
    also how to roll back.
    """
    if bool(weights) == end:
        raise click.UsageError("Give either weights, such as v1=90 v2=10, or --end.")
    _print_versions({agent: client.agent(agent).roll_out(_weights_of(weights))}, as_json)


def _weights_of(arguments: tuple[str, ...]) -> dict[str, float]:
    if len(arguments) == 1 and "=" not in arguments[0]:
        return {arguments[0]: _WHOLE_WEIGHT}
    weights = {}
    for argument in arguments:
        version, _, number = argument.removesuffix(",").rpartition("=")
        try:
            weight = float(number.removesuffix("%"))
        except ValueError:
            weight = math.nan
        if not (version and 0 <= weight < math.inf):
            raise click.UsageError(f"{quote(argument)} is not a VERSION=WEIGHT, such as v2=10.")
        if version in weights:
            raise click.UsageError(f"{quote(version)} has two weights.")
        weights[version] = weight
    return weights


def _print_versions(by_agent: dict[str, list[dict[str, Any]]], as_json: bool) -> None:
    if not as_json:
        click.echo("agent\tversion\tworkers\tweight\trunning\twaiting")
    for agent, listed in by_agent.items():
        for version in listed:
            weight = "-" if version["weight"] is None else f"{version['weight']:g}"
            cells = [agent, version["version"], version["workers"], weight]
            cells += [version["running"], version["waiting"], *_advice(version)]
            row = "\t".join(one_line(str(cell), 1000) for cell in cells)
            click.echo(json_line({"agent": agent, **version}) if as_json else row)


def _advice(version: dict[str, Any]) -> list[str]:
    if not version["workers"]:
        return ["has no worker"]
    is_needed = version["weight"] != 0 or version["running"] or version["waiting"]
    return [] if is_needed else ["can be stopped"]


@client_command
@click.argument("agent")
@click.argument("thread")
@click.argument("run_id", metavar="RUN")
def prompts(client: Client, agent: str, thread: str, run_id: str, as_json: bool) -> None:
    """Print what each model call of a run was sent. Its worker needs --record-prompts."""
    for prompt in client.agent(agent).prompts(thread, run_id):
        readable = json.dumps(prompt, indent=2, ensure_ascii=False)
        click.echo(json_line(prompt) if as_json else sanitize(readable))


@client_command
@click.argument("user")
@click.option(
    "--namespace",
    "namespaces",
    multiple=True,
    help="Also the store items under it, as in memories.ann. Repeat it for more.",
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
def erase_user(
    client: Client, user: str, namespaces: tuple[str, ...], dry_run: bool, as_json: bool
) -> None:
    """Remove a user's threads, crons, webhooks, usage, feedback and analytics rows.

    It is safe to repeat. Once it has begun, the edges finish it even if this command is stopped.
    """

    def show_progress(report: dict[str, Any]) -> None:
        if not report["done"]:
            waits = f" It waits: {report['waitsFor']}" if report["waitsFor"] else ""
            click.echo(sanitize(f"So far: {_counts(report)}.{waits}"), err=True)

    labels = [namespace.split(".") for namespace in namespaces]
    report = client.erase_user(user, namespaces=labels, dry_run=dry_run, progress=show_progress)
    if as_json:
        click.echo(json_line(report))
        return
    click.echo(f"{'Would remove' if dry_run else 'Removed'} for {quote(user)}: {_counts(report)}.")
    no_items = [] if namespaces else ["The store was left alone. Name items with --namespace."]
    for note in [*no_items, *report["notes"]]:
        click.echo(sanitize(note))


def _counts(report: dict[str, Any]) -> str:
    names = {"feedback": "ratings", "usageDays": "days of usage", "items": "store items"}
    return ", ".join(
        f"{count} {names.get(kind, kind)}" for kind, count in report["removed"].items()
    )
