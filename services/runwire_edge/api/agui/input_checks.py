"""The checks that an AG-UI input passes before it is stored."""

import asyncio
import itertools
import logging
from contextlib import suppress
from functools import cache
from typing import Any

import jsonschema
import msgspec
import referencing
from msgspec.structs import replace

from runwire.agui.input import RunInput, invalid
from runwire.core.config import RunConfig
from runwire.core.planning.client_changes import client_changes, to_turn
from runwire.core.requests import Turn
from runwire.core.thread import Thread
from runwire.errors import Refusal, quote
from runwire.storage.catalog.agents import AgentInfo
from runwire_edge.api.agui.legacy_interrupts import legacy_answers
from runwire_edge.runs.orders import MAX_NEW_BYTES
from runwire_edge.value_checks import check_values, too_deep

_ERRORS_COMPARED = 100

# What clients call the fields of a stored request.
_FIELDS = {"props": "forwardedProps", "config": "forwardedProps", "input": "state"}


log = logging.getLogger("runwire.edge")


def turn_of(
    agent: AgentInfo,
    thread: Thread,
    run_input: RunInput,
    config: RunConfig | None,
    legacy_interrupts: bool,
    depth: int,
    checked: "CheckedState",
) -> Turn:
    """Check an input, and reduce it to the request that is stored.

    State keys that a client may not set are dropped, and so are tools that the agent has itself.
    """
    legacy = legacy_answers(thread, run_input) if legacy_interrupts and not run_input.resume else []
    tools = [tool for tool in run_input.tools if tool.name not in agent.tools]
    run_input = replace(run_input, tools=tools, resume=run_input.resume or legacy)
    sent = run_input.state if isinstance(run_input.state, dict) else {}
    state = {key: value for key, value in sent.items() if key in agent.state}
    if run_input.unknown:
        log.warning(
            "Left out of an input as unknown: %s", ", ".join(sorted({*run_input.unknown})[:5])
        )
    try:
        request = replace(
            _without_closed_keys(
                agent,
                thread,
                to_turn(thread, run_input, state, retry=_is_marked(run_input, "retry")),
            ),
            partial=bool(legacy),
            config=config,
            input={k: v for k, v in sent.items() if agent.open_input or k in agent.input},
            invokes=not agent.needs_message
            or (agent.provisional and bool(sent) and not run_input.messages),
            edit=_is_marked(run_input, "edit"),
        )
        plain = msgspec.to_builtins(request)
    except RecursionError:
        raise too_deep("The input", depth) from None
    for field, value in plain.items():
        check_values(_FIELDS.get(field, field), value, depth)
    for key, value in request.input.items():
        checked.check(key, value, agent.input.get(key, {}))
    for key, value in request.state.items():
        if key not in thread.state.values or thread.state.values[key] != value:
            checked.check(key, value, agent.state[key], thread.state.values.get(key))
    if (size := len(msgspec.json.encode(request.messages))) > MAX_NEW_BYTES:
        message = (
            f"The new `messages` take {size} bytes, and one run takes {MAX_NEW_BYTES}."
            " Send large attachments by URL."
        )
        raise Refusal(413, "too_large", message)
    return request


def _without_closed_keys(agent: AgentInfo, thread: Thread, turn: Turn) -> Turn:
    """The run's first events then put the sender's copy of those keys right."""
    closed = {key: value for key, value in turn.state.items() if not agent.lets_clients_set(key)}
    if not closed:
        return turn
    for key in client_changes(thread, replace(turn, state=closed), thread.state.values):
        _warn_of_closed_key(agent.name, key)
    return replace(turn, state={k: v for k, v in turn.state.items() if k not in closed})


@cache
def _warn_of_closed_key(agent: str, key: str) -> None:
    log.warning(
        "A client changed the state key %s, which is undone: the input of %s lacks it. To let"
        " clients set it, list it under `client_state` in the graph's metadata",
        quote(key),
        quote(agent),
    )


class CheckedState:
    """Checks state values against their schemas, each one once."""

    def __init__(self) -> None:
        self._fit: dict[str, Any] = {}

    def check(self, key: str, value: Any, schema: dict[str, Any], shown: Any = None) -> None:
        """`shown` is the value that the thread has now."""
        if key not in self._fit or self._fit[key] != value:
            _check_state(key, value, schema, shown)
            self._fit[key] = value

    async def check_ahead(self, agent: AgentInfo, thread: Thread, run_input: RunInput) -> None:
        """Do the work for a large input off the event loop, since it can take seconds."""
        sent, state = (
            run_input.state if isinstance(run_input.state, dict) else {},
            thread.state.values,
        )
        for key, schema in (agent.input | agent.state).items():
            if key in sent and sent[key] != state.get(key) and agent.lets_clients_set(key):
                with suppress(RecursionError):  # `turn_of` names the limit.
                    await asyncio.to_thread(self.check, key, sent[key], schema, state.get(key))


def _is_marked(run_input: RunInput, mark: str) -> bool:
    match run_input.forwarded_props:
        case {"runwire": dict() as marks}:
            return marks.get(mark) is True
    return False


def _check_state(key: str, value: Any, schema: dict[str, Any], shown: Any) -> None:
    if isinstance(value, dict) and "__overwrite__" in value:
        raise invalid(f"`state` {quote(key)} holds `__overwrite__`. Send the value itself.")
    validator = jsonschema.Draft202012Validator(schema, registry=referencing.Registry())

    def errors_of(checked: Any) -> list[jsonschema.ValidationError]:
        return list(itertools.islice(validator.iter_errors(checked), _ERRORS_COMPARED))

    if (errors := errors_of(value)) and isinstance(shown, dict | list):
        # The JSON of a value can break a rule of its own schema, as with an alias or a computed
        # field. The worker, which has the value itself, decides about those rules.
        broken = list(map(_rule_of, errors_of(shown)))
        errors = [error for error in errors if _rule_of(error) not in broken]
    if error := jsonschema.exceptions.best_match(errors):
        where = f"state.{key}{error.json_path[1:]}"[:200]
        raise invalid(f"`{where}` does not fit the agent's state: {error.message[:200]}.")


def _rule_of(error: jsonschema.ValidationError) -> object:
    """Identify the rule that an error is about. For a missing key, only the message names it."""
    return error.schema_path, error.validator == "required" and error.message
