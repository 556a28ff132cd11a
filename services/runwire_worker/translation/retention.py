"""Decides which of the agent's messages viewers keep, and in which order.

Viewers hold the graph's messages. They also keep what the graph trimmed or summarized, so that a
conversation does not vanish from the screen. A message that is not in the graph's state stays if:

1. a client sent it, or it is from before the last turn; or
2. a model read it, and the agent answered with the message still in place; or
3. it went together with the message before it, and either a model had read it or its turn was over.
   That is how trimming takes a last answer, whereas a guard takes one message and leaves the rest.

Anything else is withdrawn: what a guard removed, and what never reached the graph's state.
"""

import math
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

from msgspec.structs import replace

from runwire.agui.messages import Message, reasoning_id
from runwire.agui.view import View


@dataclass
class Provenance:
    """What is known of the agent's messages. Each field is a set of ids."""

    doubtful: set[str]
    """Those from before this run that do not stay by rule 1."""
    opened: Set[str]
    """All those that viewers had once the run had opened."""
    turn_over: Set[str]
    replaced: Set[str] = frozenset()
    """The doubtful ones that this run replaces. No model of this run has read them."""
    saved: set[str] = field(default_factory=set)
    """Those that were in the graph's state at some time."""
    read: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)
    trimmed: set[str] = field(default_factory=set)
    """Those that have left the graph's state and stayed. That is not decided a second time."""

    def stays_anyway(self, message_id: str) -> bool:
        if message_id in self.opened and message_id not in self.doubtful:
            return True
        if message_id in self.trimmed:
            return True
        return message_id in self.answered and message_id in self.saved


def withdrawn(messages: list[Message], kept: Set[str], known: Provenance) -> set[str]:
    """The ids of the messages to withdraw. `kept` is the graph's, and any others that must stay."""
    gone, follows_kept = set(), False
    for message in messages:
        if not message.for_model:
            continue
        if message.id not in kept and not known.stays_anyway(message.id):
            read = message.id in known.read and message.id in known.saved
            if follows_kept or not (read or message.id in known.turn_over):
                gone.add(message.id)
        follows_kept = message.id in kept
    return gone


def with_paired_calls(messages: list[Message], kept: Set[str]) -> list[Message]:
    """Withdraw trimmed calls that have no result, since nobody may answer them any more."""
    answered = {message.tool_call_id for message in messages}
    paired = []
    for message in messages:
        if message.tool_calls and message.for_model and message.id not in kept:
            calls = [c for c in message.tool_calls if c.id in answered or c.display_only]
            if not (calls or message.content):
                continue
            if calls != message.tool_calls:
                message = replace(message, tool_calls=calls or None)
        paired.append(message)
    return paired


def in_order(messages: list[Message], ranks: Mapping[str, int], *, exact: bool) -> list[Message]:
    """Sort messages into the graph's order. Any other message follows the one that it followed.

    Results of parallel calls are shown as they finish. Their order among themselves means nothing,
    so it alone causes no sorting, unless `exact` is set.
    """
    order = [ranks[m.id] for m in messages if m.id in ranks and (exact or m.role != "tool")]
    if order == sorted(order):
        return messages
    # A trimmed message is older than all that followed it, wherever its predecessor has moved.
    limits, limit = {}, math.inf
    for message in reversed(messages):
        limit = limits[message.id] = min(limit, ranks.get(message.id, limit))
    keys, key = {}, -1.0
    for message in messages:
        if message.for_model:
            key = ranks.get(message.id, min(key, limits[message.id] - 0.5))
        keys[message.id] = key
    keys |= {reasoning_id(message_id): rank for message_id, rank in ranks.items()}
    view = View()
    for message in sorted(messages, key=lambda message: keys[message.id]):
        view.add(message)
    return view.messages
