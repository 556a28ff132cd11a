"""What commands check first: their flags and `RUNWIRE_*` variables, and their packages."""

import importlib.util
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click
from pydantic import BaseModel, ValidationError

Command = TypeVar("Command", bound=Callable[..., Any])
Settings = TypeVar("Settings", bound=BaseModel)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def _variable(name: str) -> str:
    return "RUNWIRE_" + name.upper()


def options_of(model: type[BaseModel]) -> Callable[[Command], Command]:
    def add(command: Command) -> Command:
        for name, field in reversed(model.model_fields.items()):
            choices = get_args(field.annotation)
            command = click.option(
                f"{_flag(name)}/{_flag('no_' + name)}" if field.default is True else _flag(name),
                envvar=_variable(name),
                type=click.Choice(choices, case_sensitive=False) if choices else field.annotation,
                is_flag=True if field.annotation is bool else None,
                default=field.default,
                help=field.description,
                show_default=bool(field.default),
                show_envvar=True,
            )(command)
        return command

    return add


def settings_from(model: type[Settings], values: dict[str, Any]) -> Settings:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        name = str(first["loc"][0])
        raise click.UsageError(f"{_flag(name)} ({_variable(name)}): {first['msg']}.") from None


def need_worker_extra() -> None:
    if not all(map(importlib.util.find_spec, ("langchain", "langgraph", "watchfiles"))):
        raise click.ClickException(
            "This needs the worker. Install Runwire with its [worker] extra."
        )
