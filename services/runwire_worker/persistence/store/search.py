"""Searches a mirror."""

from collections.abc import Awaitable, Callable, Iterator, Sequence

from langgraph.store.base import SearchOp

from runwire_worker.persistence.store.filters import value_filter
from runwire_worker.persistence.store.items import LEVELS, StoredItem
from runwire_worker.persistence.store.mirror import Held, Mirror

_PAGE_BYTES = 128 << 20

Match = tuple[StoredItem, float | None]


async def search(
    mirror: Mirror,
    op: SearchOp,
    query: Sequence[float] | None,
    now: float,
    read: Callable[[StoredItem], Awaitable[StoredItem | None]],
) -> list[Match]:
    """One page of items with their scores: the nearest to `query` first, or else the newest.

    `read` gives an item that the mirror holds without its value.
    """
    prefix, passes = tuple(op.namespace_prefix), value_filter(op.filter) if op.filter else None
    is_deep, to_skip = len(prefix) > LEVELS, op.offset
    if query or passes or is_deep or mirror.has_expiring:
        ranked = _ranked(mirror, query)
    else:
        # Paging through all items, as a listing of files does, then takes linear time.
        newest = mirror.newest_first()[op.offset : op.offset + op.limit]
        ranked, to_skip = ((entry, None) for entry in newest), 0
    page: list[Match] = []
    size = 0
    for entry, score in ranked if op.limit else ():
        item: StoredItem | None = entry.item
        if not entry.item.is_live(now) or (
            is_deep and entry.item.namespace[: len(prefix)] != prefix
        ):
            continue
        if not entry.has_value and (passes or not to_skip):
            item = await read(entry.item)
        if item is None or (passes and not passes(item.value)):
            continue
        if to_skip:
            to_skip -= 1
            continue
        if (size := size + entry.stored_size) > _PAGE_BYTES and page:
            raise ValueError(f"The items found are over {_PAGE_BYTES} bytes. Give a lower `limit`.")
        page.append((item, score))
        if len(page) == op.limit:
            break
    return page


def _ranked(mirror: Mirror, query: Sequence[float] | None) -> Iterator[tuple[Held, float | None]]:
    scored = set()
    for subject, seq, score in mirror.vectors(len(query)).nearest(query) if query else ():
        entry = mirror.held.get(subject)
        if entry and entry.seq == seq and subject not in scored:
            scored.add(subject)
            yield entry, score
    for entry in mirror.newest_first():
        if entry.subject not in scored:
            yield entry, None
