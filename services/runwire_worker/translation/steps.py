"""Shows a graph's running nodes as AG-UI steps. Parallel tasks of one node share a step."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass

from runwire.agui import events as ev
from runwire_worker.graphs.parts import Namespace
from runwire_worker.translation.scopes import Scope, is_middleware
from runwire_worker.translation.transcript import Transcript


@dataclass(slots=True)
class Task:
    ns: Namespace
    name: str
    scope: Scope

    @property
    def is_step(self) -> bool:
        return not self.scope.hidden and not is_middleware(self.name)


class Steps:
    def __init__(self, transcript: Transcript) -> None:
        self.tasks: dict[str, Task] = {}
        """The tasks that are running, by id."""
        self._transcript = transcript
        self._counts: Counter[tuple[str | None, str]] = Counter()

    def start(self, task_id: str, task: Task) -> None:
        self.tasks[task_id], subagent_id = task, task.scope.subagent_id
        if task.is_step:
            self._counts[subagent_id, task.name] += 1
            if self._counts[subagent_id, task.name] == 1:
                self._transcript.emit(
                    ev.StepStarted(step_name=task.name, subagent_run_id=subagent_id)
                )

    def finish(self, task_id: str) -> None:
        task = self.tasks.pop(task_id, None)
        if task and task.is_step:
            subagent_id = task.scope.subagent_id
            self._counts[subagent_id, task.name] -= 1
            if not self._counts[subagent_id, task.name]:
                self._transcript.emit(
                    ev.StepFinished(step_name=task.name, subagent_run_id=subagent_id)
                )

    def finish_where(self, condition: Callable[[Task], bool]) -> None:
        for task_id in [key for key, task in reversed(self.tasks.items()) if condition(task)]:
            self.finish(task_id)
