"""The checks that a run's input passes before it is stored."""

import asyncio
import itertools
import logging
from contextlib import suppress
from typing import Any

import jsonschema
import msgspec
import referencing
from msgspec.structs import replace

from runwire.agui.input import RunInput, invalid
from runwire.core.records import RunConfig, RunRequest
from runwire.core.request import to_request
from runwire.core.thread import Thread
from runwire.errors import Refusal, quote
from runwire.storage.agent_registry import AgentInfo
from runwire_edge.fanout.legacy_interrupts import legacy_answers

# New messages go to every viewer in one event, and the official client's limit is 10 MB.
MAX_NEW_BYTES = 8 << 20

_METADATA_BYTES = 64 << 10

_ERRORS_COMPARED = 100

# What clients call the fields of a stored request.
_FIELDS = {"props": "forwardedProps", "config": "forwardedProps", "input": "state"}


log = logging.getLogger("runwire.edge")


def admit(
    agent: AgentInfo,
    thread: Thread,
    given: RunInput,
    config: RunConfig | None,
    legacy_interrupts: bool,
    depth: int,
    checked: "CheckedState",
) -> RunRequest:
    """Check an input, and reduce it to the request that is stored.

    State keys that the graph neither shows nor takes are dropped, and so are tools that the agent
    has itself.
    """
    legacy = legacy_answers(thread, given) if legacy_interrupts and not given.resume else []
    tools = [tool for tool in given.tools if tool.name not in agent.tools]
    given = replace(given, tools=tools, resume=given.resume or legacy)
    sent = given.state if isinstance(given.state, dict) else {}
    state = {key: value for key, value in sent.items() if key in agent.state}
    if given.unknown:
        log.warning("Left out of an input as unknown: %s", ", ".join(sorted({*given.unknown})[:5]))
    try:
        request = replace(
            to_request(thread, given, state, retry=_is_marked(given, "retry")),
            partial=bool(legacy),
            config=config,
            input={k: v for k, v in sent.items() if agent.open_input or k in agent.input},
            invokes=not agent.needs_message
            or (agent.provisional and bool(sent) and not given.messages),
            edit=_is_marked(given, "edit"),
        )
        plain = msgspec.to_builtins(request)
    except RecursionError:
        raise _too_deep("The input", depth) from None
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


class CheckedState:
    """Checks state values against their schemas, each one once."""

    def __init__(self) -> None:
        self._fit: dict[str, Any] = {}

    def check(self, key: str, value: Any, schema: dict[str, Any], shown: Any = None) -> None:
        """`shown` is the value that the thread has now."""
        if key not in self._fit or self._fit[key] != value:
            _check_state(key, value, schema, shown)
            self._fit[key] = value

    async def check_ahead(self, agent: AgentInfo, thread: Thread, given: RunInput) -> None:
        """Do the work for a large input in a thread, since it can take seconds."""
        sent, held = given.state if isinstance(given.state, dict) else {}, thread.state.values
        for key, schema in (agent.input | agent.state).items():
            if key in sent and sent[key] != held.get(key):
                with suppress(RecursionError):  # `admit` names the limit.
                    await asyncio.to_thread(self.check, key, sent[key], schema, held.get(key))


def _is_marked(given: RunInput, mark: str) -> bool:
    match given.forwarded_props:
        case {"runwire": dict() as marks}:
            return marks.get(mark) is True
    return False


def _too_deep(field: str, limit: int) -> Refusal:
    return invalid(f"{field} nests deeper than {limit} levels (--max-depth). Flatten it.")


def check_values(field: str, value: Any, limit: int, depth: int = 0) -> None:
    """Refuse what a checkpoint cannot hold, or would take for an instruction."""
    if depth > limit:
        raise _too_deep(f"`{field}`", limit)
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            check_values(field, item, limit, depth + 1)
    elif isinstance(value, int) and not -(1 << 63) <= value < 1 << 64:
        raise invalid(f"`{field}` holds an integer above 64 bits. Send it as a string.")


def check_metadata(metadata: dict[str, Any], depth: int) -> None:
    check_values("metadata", metadata, depth)
    if len(msgspec.json.encode(metadata)) > _METADATA_BYTES:
        raise Refusal(413, "too_large", f"`metadata` can take at most {_METADATA_BYTES} bytes.")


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
    """Only the message tells which of the required keys is missing."""
    return error.schema_path, error.validator == "required" and error.message
