"""A feed gives each viewer every line once, whatever kind of stream it is."""

import asyncio
from dataclasses import dataclass

import pytest

from runwire.core.cursor import Cursor
from runwire.storage.runs.streams import EventsGone, RunStream, StreamKind
from runwire.storage.runs.writers import LineWriter
from runwire_edge.fanout.feed import RunFeed
from tests.support.thread_logs import Log


@dataclass(frozen=True)
class Numbering:
    """A framer that remembers how many lines it has framed."""

    count: int = 0

    def frame(self, lines, start):
        numbered = [b"%d=%b " % pair for pair in enumerate(lines, self.count)]
        return b"".join(numbered), Numbering(self.count + len(lines))


class Sink:
    """A viewer. While it is `slow`, it takes nothing that is only offered."""

    def __init__(self, slow=False):
        self.pieces, self.slow = [], slow

    async def send(self, data):
        self.pieces.append(data)

    async def offer(self, data):
        self.pieces += [] if self.slow else [data]
        return not self.slow


class Playing:
    def __init__(self, bus):
        self.bus, self.log, self.feed = bus, Log().accept().claim(), RunFeed()
        self.stream = RunStream(bus, self.log.thread, self.log.thread.runs[0], StreamKind.FRAMES)
        self.writer = LineWriter(self.stream, 1, None)

    async def join(self, sink, seen=0):
        task = asyncio.create_task(self.feed.play(sink, Cursor("key-a", 0, seen), Numbering(seen)))
        await asyncio.sleep(0)
        return task

    def end(self):
        self.log.end()
        self.feed.thread_changed()


@pytest.fixture
async def playing(bus):
    playing = Playing(bus)
    await bus.subscribe("runwire.liveframes.>", playing.feed.receive)
    await playing.feed.bind(playing.stream)
    return playing


@pytest.mark.parametrize("lost", range(4))
async def test_early_late_and_slow_viewers_get_the_same_despite_a_lost_message(playing, lost):
    sinks, tasks = [Sink(), Sink(slow=True), Sink()], []
    tasks += [await playing.join(sink) for sink in sinks[:2]]
    for number, lines in enumerate([b"a\n", b"b\nc\n", b"d\n"]):
        playing.bus.drops_live_messages = number == lost
        await playing.writer.write(lines)
    playing.end()
    await asyncio.gather(*tasks, await playing.join(sinks[2]))
    assert {b"".join(sink.pieces) for sink in sinks} == {b"0=a 1=b 2=c 3=d "}


async def test_a_cursor_can_be_inside_a_batch(playing):
    await playing.writer.write(b"a\nb\nc\n")
    playing.end()
    await (await playing.join(sink := Sink(), seen=2))
    assert sink.pieces == [b"2=c "]


async def test_viewers_with_equal_framers_share_the_bytes(playing):
    sinks = [Sink(), Sink()]
    tasks = [await playing.join(sink) for sink in sinks]
    await playing.writer.write(b"a\nb\n")
    playing.end()
    await asyncio.gather(*tasks)
    assert sinks[0].pieces[0] is sinks[1].pieces[0]


async def test_a_viewer_is_told_if_nats_has_lost_lines_that_it_has(playing):
    task = await playing.join(Sink())
    await playing.writer.write(b"a\n")
    playing.bus.lose_after("frames", 0)
    await playing.feed.check_tail()
    with pytest.raises(EventsGone):
        await task
