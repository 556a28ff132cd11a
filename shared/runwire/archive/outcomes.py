"""What a command that moves data tells its caller."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Literal, NamedTuple

Kind = Literal["thread", "assistant", "cron", "item", "store"]

Stage = Callable[[str, int], AbstractContextManager[Callable[[int], None]]]
"""Given a label and a count of steps, it gives the function that is told of the steps done."""


class Outcome(NamedTuple):
    kind: Kind
    name: str
    result: str
    """A few words that are the same for all with this fate, such as "restored"."""
    detail: str = ""
    """A sentence, if the user must hear of this one by name."""
    is_failure: bool = False


Tell = Callable[[Outcome], None]
