"""Keeps a copy of a journal current, by reading only the messages that are new."""

from collections.abc import Awaitable, Callable

from runwire.nats.journal import Journal, StoredMessage
from runwire.nats.positions import START, Bookmark, Position

TakePage = Callable[[list[StoredMessage]], Awaitable[None]]


class Tail:
    """Use it from one task at a time."""

    def __init__(
        self,
        journal: Journal,
        take: TakePage,
        start_over: Callable[[], Awaitable[None]],
        *,
        after: Position = START,
        page_size: int = 1000,
        bodies: bool = True,
        expires: bool = False,
    ) -> None:
        """`take` gets each page in order. If it fails or is cancelled, it gets that page again.

        If NATS has lost the last message that was read, `start_over` is called to empty the copy,
        and reading begins again at the start. `positions.is_lost` explains `expires`.
        """
        self.seq = after.seq
        """Every message up to this sequence has been taken."""
        self._journal = journal
        self._take, self._start_over = take, start_over
        self._page_size, self._bodies = page_size, bodies
        self._bookmark = Bookmark(journal, after, expires=expires)

    @property
    def needs_check(self) -> bool:
        """The copy may hold what NATS has lost. The next `catch_up` finds out."""
        return self._bookmark.needs_check

    def start_again(self) -> None:
        """Read from the start, because the owner has emptied its copy."""
        self.seq, self._bookmark.position = 0, START

    async def catch_up(
        self,
        end: int | None = None,
        *,
        skip_to: int = 0,
        progressed: Callable[[], None] = lambda: None,
    ) -> None:
        """Take all new messages. `progressed` is called each time that `seq` has moved.

        `end` is the stream's last sequence, if the caller has it. It saves a read, and keeps the
        next call from passing over the messages of other subjects again. The messages up to
        `skip_to` are not needed.
        """
        while True:
            if self.needs_check or (end is not None and end < self.seq):
                await self._check()
                end = None if end is None else await self._journal.last_seq()
                skip_to = min(skip_to, end or 0)
                continue
            self.seq = max(self.seq, skip_to)
            if end is not None and self.seq >= end:
                return
            page, more = await self._journal.page(
                self.seq, self._page_size, bodies=self._bodies, until=end
            )
            if self.needs_check:
                continue
            await self._take(page)
            if page:
                self._bookmark.position = Position.of(page[-1])
            self.seq = max(self.seq, self._bookmark.position.seq, 0 if more else end or 0)
            progressed()
            if not more:
                return

    async def _check(self) -> None:
        # The sequences that were skipped since the last message may have been given out again.
        self.seq = self._bookmark.position.seq
        if not await self._bookmark.check():
            self.start_again()
            await self._start_over()
