"""The metrics of all of a worker's graph processes, as one page."""

from collections.abc import Iterable

from prometheus_client import Metric, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector


class _Merged(Collector):
    def __init__(self, pages: dict[str, str]) -> None:
        self._pages = pages

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for process, page in self._pages.items():
            for family in text_string_to_metric_families(page):
                empty = Metric(family.name, family.documentation, family.type)
                merged = families.setdefault(family.name, empty)
                label = {"process": process} if process else {}
                merged.samples += [s._replace(labels=s.labels | label) for s in family.samples]
        return families.values()


def merge_pages(pages: dict[str, str]) -> bytes:
    """Each key becomes the `process` label of its page's samples, unless it is empty."""
    return generate_latest(_Merged(pages))
