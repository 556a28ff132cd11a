"""The owner and the first record of a thread that comes from elsewhere."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langgraph.types import StateSnapshot

from runwire.agui.view import View
from runwire.core.records import Accepted, Identity
from runwire.core.requests import Turn
from runwire.telemetry.spans import new_trace
from runwire_worker.graphs.interface import GraphShape
from runwire_worker.graphs.langgraph.messages import history_of, items_of
from runwire_worker.translation.retention import Provenance
from runwire_worker.translation.transcript import Transcript
from runwire_worker.translation.translator import Translator

_RUN = "imported"


@dataclass(frozen=True)
class UserSource:
    """Where to find the user that an imported thread belongs to."""

    key: str | None
    """A key of its metadata."""
    default: str | None

    def of(self, metadata: Mapping[str, Any] | None) -> str | None:
        named = (metadata or {}).get(self.key or "")
        return self.default if named in (None, "") else str(named)

    def as_metadata(self, user: str) -> dict[str, Any]:
        """The thread's metadata, which a project's auth filters on. `owner` is the usual key."""
        return dict.fromkeys(("owner", self.key or "owner"), user)


def first_run(key: str, at: float, user: str | None, metadata: dict[str, Any]) -> Accepted:
    return Accepted(
        run=_RUN,
        at=at,
        key=key,
        request=Turn(),
        start_by=at,
        trace=new_trace(),
        identity=None if user is None else Identity(sub=user),
        thread_metadata=metadata,
    )


def view_of(shape: GraphShape, snapshot: StateSnapshot) -> View:
    known = Provenance(doubtful=set(), opened=set(), turn_over=set())
    translator = Translator(Transcript(View(state={})), shape, known, artifacts=False)
    translator.history.report(history_of(items_of(snapshot.values)))
    translator.history.settle()
    translator.states.show(None, snapshot.values)
    return translator.transcript.view
