"""The commands of the terminal client."""

import base64
import functools
import json
import mimetypes
import shlex
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import click

from runwire.agui import events as ev
from runwire.agui.input import media_kind
from runwire.client import Agent, Client, Run, RunwireError
from runwire.client.asynchronous import DEFAULT_URL
from runwire.client.body import Options
from runwire.errors import quote
from runwire.sanitize import json_line, one_line, sanitize
from runwire_cli.terminal.prompts import ask, describe
from runwire_cli.terminal.screens import Screen, screen_for

EXIT_CODES = {"success": 0, "error": 1, "interrupted": 3, "cancelled": 130}

_QUEUE_PATIENCE = 2.0

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class JsonObject(click.ParamType):  # type: ignore[type-arg]  # It is generic only from click 8.4.
    name = "json"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(parsed := json_or_text(value), dict):
            self.fail('It must be a JSON object, such as \'{"region": "eu"}\'.', param, ctx)
        return parsed


def client_command(command: Callable[..., None]) -> click.Command:
    @click.command()
    @click.option("--url", envvar="RUNWIRE_URL", default=DEFAULT_URL, help="The edge.")
    @click.option("--token", envvar="RUNWIRE_TOKEN", help="A JWT or an API key.")
    @click.option("--json", "as_json", is_flag=True, envvar="RUNWIRE_JSON", help="JSON lines.")
    @functools.wraps(command)
    def with_client(url: str, token: str | None, **values: Any) -> None:
        try:
            client = Client(url, token=token)
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint="--url") from None
        try:
            with client:
                command(client, **values)
        except RunwireError as error:
            raise click.ClickException(sanitize(str(error))) from None
        except (KeyboardInterrupt, click.Abort):
            sys.exit(EXIT_CODES["cancelled"])

    return with_client


@client_command
@click.argument("agent")
@click.argument("prompt", required=False)
@click.option("--thread", envvar="RUNWIRE_THREAD", help="Continue this thread, or start it.")
@click.option("--approve", multiple=True, metavar="ID", help="Approve an open interrupt.")
@click.option("--reject", multiple=True, metavar="ID", help="Reject one.")
@click.option("--answer", type=(str, str), multiple=True, metavar="ID VALUE", help="Answer one.")
@click.option("--context", type=JsonObject(), help="The run's context, as a JSON object.")
@click.option("--config", type=JsonObject(), help="Its config, as a JSON object.")
@click.option("--state", type=JsonObject(), help="State or input keys, as a JSON object.")
@click.option("--attach", type=_FILE, multiple=True, help="A file to send with the prompt.")
@click.option("--retry", is_flag=True, help="Go on with the thread's failed or stopped run.")
@click.option("--steer", is_flag=True, help="Reach a running agent before its next model call.")
def run(
    client: Client,
    agent: str,
    prompt: str | None,
    thread: str | None,
    approve: tuple[str, ...],
    reject: tuple[str, ...],
    answer: tuple[tuple[str, str], ...],
    context: dict[str, Any] | None,
    config: dict[str, Any] | None,
    state: dict[str, Any] | None,
    attach: tuple[Path, ...],
    retry: bool,
    steer: bool,
    as_json: bool,
) -> None:
    """Send a prompt to an agent and show its run. A PROMPT of - is read from standard input.

    Exits with 0 on success, 1 on an error, 3 if it waits for an answer, and 130 if cancelled.
    """
    if prompt is None and thread is None and state is None:
        raise click.UsageError("Give a PROMPT, a --state, or the --thread to go on with.")
    if attach and prompt is None:
        raise click.UsageError("--attach needs a PROMPT to go with the file.")
    if steer and None in (prompt, thread):
        raise click.UsageError("--steer needs a PROMPT, and the --thread that is running.")
    if prompt == "-":
        prompt = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace")
    answers: dict[str, Any] = {key: json_or_text(value) for key, value in answer}
    answers |= {key: {"approved": key not in reject} for key in (*approve, *reject)}
    target, screen = client.agent(agent), screen_for(as_json)
    interactive = not as_json and sys.stdin.isatty() and sys.stdout.isatty()
    message = {"role": "user", "content": [prompt, *map(_attachment, attach)] if attach else prompt}
    run_input = (state or {}) | ({} if prompt is None else {"messages": [message]})
    options = Options(thread_id=thread, context=context or {}, retry=retry)
    if steer:
        options["if_busy"] = "steer"
    while True:
        current = _show_run(
            client, target, screen, run_input, config, options | {"resume": answers}
        )
        run_input, config, options = {}, None, Options(thread_id=current.thread_id)
        if not (current.interrupts and interactive):
            break
        answers = {interrupt.id: ask(interrupt) for interrupt in current.interrupts}
    _conclude(target, current)
    sys.exit(EXIT_CODES[current.status])


def _attachment(file: Path) -> dict[str, Any]:
    """A LangChain content block, which the client turns into an AG-UI part."""
    mime_type = mimetypes.guess_type(file)[0] or "application/octet-stream"
    data = base64.b64encode(file.read_bytes()).decode()
    kind = media_kind(mime_type)
    return {"type": kind, "base64": data, "mime_type": mime_type, "filename": file.name}


def _show_run(
    client: Client,
    agent: Agent,
    screen: Screen,
    run_input: dict[str, Any],
    config: dict[str, Any] | None,
    options: Options,
) -> Run:
    with _aborting_on_ctrl_c() as started:
        started(current := agent.stream_events(run_input, config, **options))
        notice = threading.Timer(_QUEUE_PATIENCE, _say_why_it_waits, (client, agent, current))
        notice.daemon = True
        notice.start()
        screen.show(current)
        notice.cancel()
    for event in current:
        if isinstance(event, ev.Custom) and event.name == ev.RESUME_REFUSED and options["resume"]:
            for problem in event.value:
                click.echo(sanitize(f"{problem['interruptId']}: {problem['message']}"), err=True)
    return current


def _say_why_it_waits(client: Client, agent: Agent, current: Run) -> None:
    with suppress(RunwireError):  # The stream meets the same trouble, and reports it.
        open_runs = list(takewhile(lambda run: "endedAt" not in run, agent.runs(current.thread_id)))
        if not any(
            run["runId"] == current.run_id and run["status"] == "queued" for run in open_runs
        ):
            return
        if not any(
            listed["name"] == agent.name and listed["workers"] for listed in client.agents()
        ):
            why = f"a worker. None serves {quote(agent.name)} now"
        elif open_runs[-1]["runId"] != current.run_id:
            why = "an earlier run of this thread to end"
        else:
            why = "a worker to have a free slot"
        click.echo(f"Waiting for {why}. Ctrl-C cancels the run.", err=True)


@contextmanager
def _aborting_on_ctrl_c() -> Iterator[Callable[[Run], None]]:
    """The first Ctrl-C stops the run, even one that is still being sent. The second leaves."""
    known: Future[Run] = Future()

    def abort() -> None:
        with suppress(RunwireError):  # The stream meets the same trouble, and reports it.
            known.result().abort()

    def pressed(*_: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Thread(target=abort, daemon=True).start()

    before = signal.signal(signal.SIGINT, pressed)
    try:
        yield known.set_result
    finally:
        signal.signal(signal.SIGINT, before)


def failure_text(run: dict[str, Any]) -> str:
    """The node and the traceback, which a run has only for admins."""
    if not (failure := run.get("failure")):
        return ""
    where = f"In the node {quote('/'.join(failure['path']))}:\n" if failure["path"] else ""
    return sanitize(where + failure["traceback"])


def _conclude(agent: Agent, current: Run) -> None:
    last = current.events.items[-1]
    if isinstance(last, ev.RunError):
        click.echo(sanitize(f"Error ({last.code}): {last.message}"), err=True)
        with suppress(RunwireError):
            click.echo(
                failure_text(agent.run(current.thread_id, current.run_id)), err=True, nl=False
            )
    elif current.status == "cancelled":
        click.echo("The run was stopped.", err=True)
    for interrupt in current.interrupts:
        click.echo(f"Waiting: {describe(interrupt)} ({one_line(interrupt.id)})", err=True)
    again = sanitize(shlex.join(["runwire", "run", agent.name, "--thread", current.thread_id]))
    how = "--approve ID, --reject ID or --answer ID VALUE" if current.interrupts else "PROMPT"
    click.echo(f"To go on: {again} {how}", err=True)


def json_or_text(value: str) -> Any:
    with suppress(ValueError):
        return json.loads(value)
    return value


@client_command
@click.argument("agent")
@click.argument("thread")
@click.option("--follow/--no-follow", default=True, help="Stay for later runs.")
def watch(client: Client, agent: str, thread: str, follow: bool, as_json: bool) -> None:
    """Show a thread, and its runs as they happen. Ctrl-C leaves them going."""
    target = client.agent(agent)
    target.thread(thread)  # A mistyped id is refused here. Its stream would only be silent.
    screen_for(as_json, history=True).show(target.events(thread, follow=follow))


@client_command
@click.argument("agent")
@click.argument("thread")
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--children", is_flag=True, help="Also stop the runs that it has started.")
def abort(
    client: Client, agent: str, thread: str, run_id: str | None, children: bool, as_json: bool
) -> None:
    """Stop a run: by default, the thread's run in progress."""
    ended = client.agent(agent).abort(thread, run_id, children=children)
    click.echo(json_line(ended) if as_json else f"{one_line(ended['runId'])}: {ended['status']}")
