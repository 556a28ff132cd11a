"""The user object that a project's code gets, as LangGraph's `BaseUser` describes it."""

import copy
import functools
import uuid
from typing import Any

from runwire.core.records import Identity


class AttributeDict(dict[str, Any]):
    """A dict whose items are attributes too. Code written for the LangGraph server uses both."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


def user_of(identity: Identity) -> AttributeDict:
    defaults = {"display_name": identity.sub, "is_authenticated": True}
    own = {"identity": identity.sub, "permissions": identity.scopes}
    return AttributeDict(copy.deepcopy(defaults | identity.claims | own))


@functools.lru_cache(1024)
def assistant_id_of(agent: str) -> str:
    """The id that the LangGraph server gives a graph's default assistant."""
    return str(uuid.uuid5(uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), agent))
