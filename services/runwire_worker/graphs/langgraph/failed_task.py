"""Finds the node that an invocation's error came from, by the `tasks` parts of its stream."""

from collections.abc import Iterable
from typing import Any

from runwire_worker.graphs.parts import Namespace


class FailedTask:
    def __init__(self) -> None:
        self._errors: dict[Namespace, object] = {}
        """For each task that has not ended well, by its namespace: its error, or None so far."""

    @property
    def open_tasks(self) -> Iterable[Namespace]:
        return self._errors.keys()

    def take(self, ns: Namespace, task: dict[str, Any]) -> None:
        own = (*ns, f"{task['name']}:{task['id']}")
        if "input" in task or task["error"] is not None:
            self._errors[own] = task.get("error")
        else:
            self._errors.pop(own, None)

    def path(self, error: BaseException) -> list[str]:
        """The node's name, after those of the nodes that it is nested in."""
        raising = [task for task, raised in self._errors.items() if raised is error]
        task = max(raising, key=len) if raising else self._open_task(error)
        return [segment.partition(":")[0] for segment in task if ":" in segment]

    def _open_task(self, error: BaseException) -> Namespace:
        """A task can fail with no part that says so. Go inwards while only one task is open."""
        task_id, task = getattr(error, "task_id", None), Namespace()
        inner: list[Namespace] = [
            own for own in self._errors if len(own) == 1 and own[0].endswith(task_id or "")
        ]
        while len(inner) == 1:
            task = inner[0]
            inner = [own for own in self._errors if own[:-1] == task]
        return task
