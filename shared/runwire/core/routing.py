"""Which version of an agent does a thread's work, while several versions have workers.

| Work                                      | Goes to                                             |
|-------------------------------------------|-----------------------------------------------------|
| An answer, a retry, a takeover, an update | The thread's version                                |
| A new turn                                | The same, unless a rollout gives it the weight 0    |
| A new thread, or one that must move       | A version by the weights and a hash of the thread   |

A version that has no worker is passed over. If none is left, any worker does the work.
"""

import hashlib
import math
from collections.abc import Mapping

from runwire.core.requests import StateUpdate, Turn, goes_on
from runwire.core.run import Run
from runwire.core.thread import Thread


def versions_for(thread: Thread, run: Run, weights: Mapping[str, float]) -> list[str]:
    """The versions that should run a thread's next run, the best first."""
    own, weighted = thread.version, by_weight(thread.id, weights)
    if own is None:
        return weighted
    others = [version for version in weighted if version != own]
    stays = own in weighted or not _is_new_turn(thread, run)
    return [own, *others] if stays else [*others, own]


def by_weight(thread_id: str, weights: Mapping[str, float]) -> list[str]:
    """The versions that have a weight, in an order that depends only on the thread and on those.

    Each version draws a time of arrival at the rate of its weight. So it comes first for its share
    of all threads, and without one version the others share its threads by their weights.
    """

    def arrival(version: str) -> float:
        digest = hashlib.sha256(f"{version}\0{thread_id}".encode()).digest()
        return -math.log((int.from_bytes(digest[:6]) + 1) / (1 << 48)) / weights[version]

    return sorted((version for version, weight in weights.items() if weight > 0), key=arrival)


def _is_new_turn(thread: Thread, run: Run) -> bool:
    request = run.request
    if run.starts or isinstance(request, StateUpdate) or goes_on(request):
        return False
    return not (isinstance(request, Turn) and (thread.state.interrupts or request.retry))
