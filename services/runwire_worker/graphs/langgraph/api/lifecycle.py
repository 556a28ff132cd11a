"""When each subgraph starts and ends, from the parts of LangGraph's stream."""

from collections.abc import Iterator
from typing import Any

from runwire_worker.graphs.langgraph import internals
from runwire_worker.graphs.langgraph.api.shapes import error_json
from runwire_worker.graphs.parts import Namespace

Json = dict[str, Any]


class SubgraphLifecycle:
    def __init__(self, show_errors: bool) -> None:
        self._show_errors = show_errors
        self._calls: dict[str, str] = {}
        """The tool call that each task runs."""
        self._started: set[Namespace] = set()

    def take(self, part: Any) -> Iterator[Json]:
        """Yield the data of the events that the stream mode `lifecycle` has for a part."""
        ns, data = part["ns"], part["data"]
        if ns and ns not in self._started:
            self._started.add(ns)
            yield self._change("started", ns)
        if part["type"] != "tasks":
            return
        inner = (*ns, f"{data['name']}:{data['id']}")
        if "input" in data:
            if call := internals.tool_call_of_task(data["input"])[0]:
                self._calls[data["id"]] = call
        elif inner in self._started:
            self._started.remove(inner)
            error, end = data["error"], "interrupted" if data["interrupts"] else "completed"
            change = self._change("failed" if error else end, inner)
            if isinstance(error, BaseException):
                change["error"] = error_json(error, shown=self._show_errors)
            yield change

    def _change(self, event: str, ns: Namespace) -> Json:
        call = self._calls.get(ns[-1].partition(":")[2])
        return {"event": event, "namespace": ns} | ({"tool_call_id": call} if call else {})
