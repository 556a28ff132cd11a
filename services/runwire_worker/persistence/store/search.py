"""Searches a mirror."""

import itertools
from collections.abc import Iterator, Sequence

from langgraph.store.base import SearchOp

from runwire_worker.persistence.store.filters import value_filter
from runwire_worker.persistence.store.items import LEVELS, StoredItem
from runwire_worker.persistence.store.mirror import Mirror


def search(
    mirror: Mirror, op: SearchOp, query: Sequence[float] | None, now: float
) -> list[tuple[StoredItem, float | None]]:
    """One page of items with their scores: the nearest to `query` first, or else the newest."""
    prefix, passes = tuple(op.namespace_prefix), value_filter(op.filter) if op.filter else None
    is_deep = len(prefix) > LEVELS

    def matches(item: StoredItem) -> bool:
        if not item.is_live(now) or (is_deep and item.namespace[: len(prefix)] != prefix):
            return False
        return passes is None or passes(item.value)

    def ranked() -> Iterator[tuple[StoredItem, float | None]]:
        scored = set()
        for subject, seq, score in mirror.vectors(len(query)).nearest(query) if query else ():
            entry = mirror.held.get(subject)
            if entry and entry.seq == seq and id(entry.item) not in scored:
                scored.add(id(entry.item))
                if matches(entry.item):
                    yield entry.item, score
        for item in mirror.newest_first():
            if id(item) not in scored and matches(item):
                yield item, None

    if not (query or passes or is_deep or mirror.has_expiring):
        # Paging through all items, as a listing of files does, then takes linear time.
        return [(item, None) for item in mirror.newest_first()[op.offset : op.offset + op.limit]]
    return list(itertools.islice(ranked(), op.offset, op.offset + op.limit))
