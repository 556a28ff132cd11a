"""What a run is given besides its request, and which of that it takes over from the run before."""

from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from runwire.agui.input import Context, Tool
from runwire.core.config import RunConfig
from runwire.core.requests import Request, StateUpdate, Turn, goes_on

# Clients add these props by themselves.
_TRANSPORT_PROPS = ("runwire", "command")


@dataclass(frozen=True, slots=True)
class RunSettings:
    config: RunConfig = field(default_factory=RunConfig)
    tools: list[Tool] = field(default_factory=list)
    """The tools of the frontend."""
    context: list[Context] = field(default_factory=list)
    """What the frontend tells the model. The graph's own context is in `config`."""
    props: Any = None
    """The `forwardedProps` of AG-UI."""
    input: dict[str, Any] = field(default_factory=dict)
    """The values that the graph takes as input, and that viewers are not shown."""


def settings_for(request: Request, previous: RunSettings) -> RunSettings:
    """The settings of a run. One that continues a turn keeps those that it does not send again."""
    config = request.config or RunConfig()
    if isinstance(request, Turn):
        return _for_turn(request, previous)
    if isinstance(request, StateUpdate):
        config = request.config or previous.config
    elif goes_on(request):
        config = replace(config, context=previous.config.context | config.context)
    else:
        return RunSettings(config)
    return RunSettings(config, previous.tools, previous.context, previous.props)


def _for_turn(turn: Turn, previous: RunSettings) -> RunSettings:
    tools = previous.tools if turn.tools is None else turn.tools
    context = previous.context if turn.context is None else turn.context
    if not (turn.resume or turn.retry):
        return RunSettings(turn.config or RunConfig(), tools, context, turn.props, turn.input)
    values = previous.input | turn.input if turn.retry else turn.input
    props = _props_or_previous(turn.props, previous.props)
    return RunSettings(turn.config or previous.config, tools, context, props, values)


def _props_or_previous(props: Any, previous: Any) -> Any:
    """An answer or a retry that brings no props of its own keeps those of the run before it."""
    sent = props or {}
    if not isinstance(sent, dict) or any(map(_is_own_prop, sent)):
        return props
    return previous | sent if isinstance(previous, dict) else previous or props


def _is_own_prop(name: str) -> bool:
    return name not in _TRANSPORT_PROPS and not name.startswith("__")
