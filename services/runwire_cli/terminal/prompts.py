"""Asking the person at the terminal about a run's interrupts."""

import json
from typing import Any

import click

from runwire.agui.approvals import MAY_HAVE_RUN, origin
from runwire.agui.messages import Interrupt
from runwire.sanitize import json_line, one_line, sanitize


def describe(interrupt: Interrupt) -> str:
    """All of an action's arguments, since that is what is approved."""
    about = origin(interrupt)
    deadline = f" It expires at {one_line(interrupt.expires_at)}." if interrupt.expires_at else ""
    if about.kind == "question":
        return sanitize(interrupt.message or json_line(about.value)) + deadline
    warning = f"{MAY_HAVE_RUN} " if about.may_have_run else ""
    return f"{warning}Allow {one_line(about.tool or '')} {json_line(about.args)}?{deadline}"


def ask(interrupt: Interrupt) -> Any:
    click.echo(describe(interrupt), err=True)
    about = origin(interrupt)
    if about.budget:
        return {"approved": click.confirm("Go on", default=None, err=True)}
    if about.kind == "question":
        if interrupt.response_schema:
            click.echo(f"As JSON that fits {json_line(interrupt.response_schema)}", err=True)
            return click.prompt("Answer", value_proc=_json, err=True)
        return click.prompt("Answer", err=True)
    editable = about.decisions is None or "edit" in about.decisions
    choices = click.Choice(["y", "yes", "n", "no", *["e", "edit"] * editable], case_sensitive=False)
    question = "[y]es, [n]o or [e]dit" if editable else "[y]es or [n]o"
    match click.prompt(question, type=choices, show_choices=False, err=True)[0]:
        case "y":
            return {"approved": True}
        case "e":
            edited = click.prompt("All arguments, as JSON", value_proc=_json, err=True)
            return {"approved": True, "editedArgs": edited}
    return {"approved": False}


def _json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:
        raise click.UsageError(f"That is not JSON: {error}.") from None
